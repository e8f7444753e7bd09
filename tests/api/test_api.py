import csv
import gzip
import io
import json
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from api import routes
from api.web import STYLESHEETS
from app import create_app
from data.core.settings import Settings
from data.query import formats
from data.query.formats import FORMATS
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.transfers.read.filter import TransferFilter
from tests.support.messages import message

DAY = "from=2026-06-15&to=2026-06-15"
LISTED = [name for name, kind in RESOURCES.items() if not kind.is_internal]


def test_a_result_states_its_window_and_who_is_missing(client, load):
    load([message(), message(), message(size=10**12 + 1), message(error="Timeout")])
    result = client.get("/api/v1/transfers?from=2026-06-15T12:01Z&to=2026-06-15").json
    assert (result["from"], result["to"], result["missing"]) == ("2026-06-15T12:00:00Z", "2026-06-16T00:00:00Z", [])
    [row] = result["rows"]
    assert (row["succeeded"], row["failed"], row["efficiency"], row["bytes"]) == (3, 1, 0.75, 10**12 + 2001)


def test_the_three_formats_hold_the_same_text(client, load):
    error = 'Zürich <b> & "quoted",\nsecond line\r ]]>'
    load([message(error=error)])
    address = f"/api/v1/attempts?{DAY}"
    [as_json] = client.get(address).json["rows"]
    [as_csv] = csv.DictReader(io.StringIO(client.get(f"{address}&format=csv").text))
    [row] = ElementTree.fromstring(client.get(f"{address}&format=xml").data).find("rows")
    texts = {name: "" if value is None else str(value) for name, value in as_json.items()}
    assert as_csv == {field.tag: field.text or "" for field in row} == texts
    assert as_json["error"] == error


@pytest.mark.parametrize("format", FORMATS)
def test_a_result_that_is_written_in_pieces_is_the_same(client, load, monkeypatch, format):
    load([message() for _ in range(5)])
    whole = client.get(f"/api/v1/attempts?{DAY}&format={format}").data
    for module in (formats, routes):
        monkeypatch.setattr(module, "CHUNK_ROWS", 2)
    assert client.get(f"/api/v1/attempts?{DAY}&format={format}").data == whole


def test_text_cannot_break_xml_or_run_in_a_spreadsheet(client, load):
    load([message(error="=1+1\x01")])
    assert """"'=1+1""" in client.get(f"/api/v1/attempts?{DAY}&format=csv").text
    assert (
        ElementTree.fromstring(client.get(f"/api/v1/attempts?{DAY}&format=xml").data).findtext(".//error")[:4] == "=1+1"
    )


@pytest.mark.parametrize(
    ("accept", "parameters", "media_type"),
    [
        ("", "", "application/json"),
        ("*/*", "", "application/json"),
        ("text/csv", "", "text/csv"),
        ("application/xml", "", "application/xml"),
        ("text/xml", "", "application/xml"),
        ("application/json;q=0.5, text/csv", "", "text/csv"),
        ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "", "application/json"),
        ("text/csv", "format=XML", "application/xml"),
    ],
)
def test_the_format_follows_the_parameter_and_then_the_header(client, accept, parameters, media_type):
    assert client.get(f"/api/v1/transfers?{parameters}", headers={"Accept": accept}).mimetype == media_type


def test_a_bad_parameter_is_named(client):
    cases = {
        "transfers?colour=red": "colour",
        "transfers?by=colour": "by",
        "transfers?bin=3h": "bin",
        "transfers?bin=1h&bin=1d": "bin",
        "transfers?bin=10m&last=900w": "bin",
        "transfers?from=yesterday": "from",
        "transfers?from=03/04/2026": "from",
        "transfers?from=2026-06-16&to=2026-06-14": "from",
        "transfers?to=9999-12-31": "to",
        "transfers?last=4": "last",
        "transfers?last=9999999w": "last",
        "transfers?last=4h&from=2026-06-15": "last",
        "transfers?access=near": "access",
        "transfers?format=pdf": "format",
        "transfers?" + "site=a&" * 501: "site",
        "attempts?limit=0": "limit",
        "attempts?limit=10001": "limit",
        "attempts?limit=many": "limit",
        "attempts?offset=-1": "offset",
    }
    for address, name in cases.items():
        reply = client.get(f"/api/v1/{address}")
        assert (reply.status_code, reply.json["error"].partition(":")[0]) == (400, name), address


def test_odd_text_in_any_parameter_is_never_a_server_error(client, load):
    load([message()])
    for resource, kind in RESOURCES.items():
        for name in set(kind.parameters()) - set(TransferFilter.parameters() if resource != "transfers" else ()):
            for value in ("'\"; --\x00$x\\[(*", "-1", "9" * 30):
                reply = client.get(f"/api/v1/{resource}", query_string={name: value})
                assert reply.status_code in (200, 400), (resource, name, value)


def test_a_cut_list_gives_the_way_to_the_rest(client, load):
    load([message() for _ in range(5)])
    jobs, rest = [], f"?{DAY}&limit=2"
    while rest:
        result = client.get(f"/api/v1/attempts{rest}").json
        jobs += [row["job_id"] for row in result["rows"]]
        rest = result["next"]
        assert result["truncated"] == (len(jobs) < 5)
    assert len(jobs) == len(set(jobs)) == 5
    link = client.get(f"/api/v1/attempts?{DAY}&limit=2&format=csv").headers["Link"]
    assert "offset=2" in link and link.endswith('&format=csv>; rel="next"')


def test_wrong_addresses_get_errors_and_not_the_page(client):
    assert set(client.get("/api/v1").json["resources"]) == set(client.get("/api/v1/").json["resources"]) == {*LISTED}
    assert "transfers" in client.get("/api/v1/transfer").json["error"]
    for path in ("/api/v1/transfer", "/api/v2/transfers", "/no/such/page"):
        assert client.get(path).status_code == 404
    assert client.post("/api/v1/transfers").status_code == 405


@pytest.mark.parametrize("body", ["", "[]", '{"query": {"vo": 5}, "start": 0, "end": 1, "via": []}'])
def test_a_garbled_request_for_a_partial_is_a_400(client, body):
    assert client.post("/api/v1/transfers/partial", data=body).status_code == 400


def test_an_unreadable_store_is_a_503(client, load, store):
    load([message()])
    (store.root / "manifest.json").write_text("{")
    reply = client.get("/api/v1/transfers")
    assert reply.status_code == 503 and "damaged" in reply.json["error"]
    assert client.get("/poll").json["stale"]


def test_a_query_past_the_time_limit_is_stopped(store, load):
    load([message()])
    reply = create_app(LocalSource(store, seconds=1e-9)).server.test_client().get(f"/api/v1/transfers?{DAY}")
    assert reply.status_code == 400 and "takes more than" in reply.json["error"]


def test_replies_to_other_machines_are_compressed(source, load):
    load([message() for _ in range(20)])
    client = create_app(source, Settings(public=True)).server.test_client()
    headers = {"Accept-Encoding": "gzip", "X-Forwarded-For": "192.0.2.7"}
    for path in (f"/api/v1/attempts?{DAY}", f"/api/v1/attempts?{DAY}&format=csv", "/"):
        assert gzip.decompress(client.get(path, headers=headers).data)[:60] == client.get(path).data[:60]
    headers["Accept-Encoding"] = "gzip, deflate"
    for path in (STYLESHEETS[0][1:], "/assets/url.js", "/_dash-component-suites/plotly/package_data/plotly.min.js"):
        reply = client.get(path, headers=headers)
        assert reply.content_encoding and reply.data
        assert client.get(path, headers=headers | {"If-None-Match": reply.headers["ETag"]}).status_code == 304


def test_the_description_is_valid_and_every_result_fits_it(client, load):
    load([message(), message(error="Timeout"), "not a message"])
    document = client.get("/api/v1/openapi.json").json
    validate(document)
    assert set(document["paths"]) == {f"/api/v1/{name}" for name in LISTED}
    for path, item in document["paths"].items():
        operation = item["get"]
        assert {p["name"] for p in operation["parameters"]} == {
            *RESOURCES[operation["operationId"]].parameters(),
            "format",
        }
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        reply = client.get(f"{path}?{DAY}")
        if reply.status_code != 400:  # some need a parameter
            Draft202012Validator({**schema, "components": document["components"]}).validate(json.loads(reply.data))
            ElementTree.fromstring(client.get(f"{path}?{DAY}&format=xml").data)
            assert client.get(f"{path}?{DAY}&format=csv").status_code == 200
