"""A public server shows no secret marker anywhere. The tests walk the registry, so they cover whatever is added."""

import io
import json
import re
import zipfile
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pytest
from pydantic import BaseModel

from app import create_app
from callbacks import PAGES
from data.core.settings import Settings
from data.federation import wire
from data.query.query import Query, listed
from data.query.redaction import HIDDEN, PrivateError, public_names
from data.query.result import Result
from data.query.source import LocalSource
from data.registry import FEEDS, RESOURCES
from data.store import Store
from data.transfers.read.filter import TransferFilter
from data.transfers.schema import RECORD
from tests.support import grids, markers
from tests.support.ingest import load_files, open_load
from tests.support.markers import SECRET, secrets_in
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import json_lines, message
from tests.support.panels import render_panels

DAY = "from=2026-06-15&to=2026-06-15"
# What a page, resource or download needs in order to show something.
NEEDS = {
    "/site": "site=a.example",
    "/link": "src=a.example&dst=b.example",
    "/replicas.zip": "stream=stream",
    "/api/v1/selection": "stream=stream",
}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    store = Store(folder / "store")
    load_files(store, markers.write_inputs(folder))
    with open_load(store) as load:
        error = f"No such file {markers.marker('incident', 'error')}"
        load.messages("test", [json_lines(grids.traffic(lambda src, **_: src == grids.A, error=error))])
    source = LocalSource(store, 50)
    client = create_app(source).server.test_client()
    incident = client.get(f"/api/v1/incidents?{DAY}").json["rows"][0]
    note = {"id": incident["id"], "note": SECRET, "ticket": f"https://tickets.example/{SECRET}"}
    assert client.post("/notes", json=note).status_code == 204
    return source


@pytest.fixture(scope="module")
def public(marked):
    return create_app(marked, Settings(public=True)).server.test_client()


def text_of(content):
    """Returns a reply's text. A zip or a workbook is unpacked."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content.decode(errors="replace")
    archive = zipfile.ZipFile(io.BytesIO(content))
    return " ".join(name + text_of(archive.read(name)) for name in archive.namelist())


def routes_that_leak(client, prefix="/"):
    """Gets every route that needs no argument: the resources, the downloads, the metrics and the poll."""
    rules = [rule for rule in client.application.url_map.iter_rules() if "GET" in rule.methods and not rule.arguments]
    found = {}
    for path in sorted(rule.rule for rule in rules if rule.rule.startswith(prefix)):
        for window in (DAY, ""):
            reply = client.get(f"{path}?{window}&{NEEDS.get(path, '')}")
            assert reply.status_code != 500, path
            if secrets := secrets_in(text_of(reply.data) + str(reply.headers)):
                found[path] = secrets
    return found


def pages_that_leak(client):
    """Renders every page, and follows one link of each kind, to a page or a download."""
    pages, found = {page.path for page in PAGES}, {}
    waiting, seen = [f".{path}?{DAY}&{NEEDS.get(path, '')}" for path in sorted(pages)], set()
    while waiting:
        address = urlsplit(waiting.pop(0)[1:])
        kind = address.path, frozenset(name for name, _ in parse_qsl(address.query)) - {"from", "to", "last"}
        if kind in seen or len(kind[1]) > 2:
            continue
        seen.add(kind)
        if address.path in pages:
            text = json.dumps(render_panels(client, address.path, address.query))
            assert len(kind[1]) or "cannot be shown" not in text, f"{address.path} is refused as a whole"
            waiting += re.findall(r'"(\./[^"\\]*)"', text)
        else:
            text = text_of(client.get(address.geturl()).data)
        if secrets := secrets_in(text):
            found[address.geturl()] = secrets
    return found


def test_every_feed_loads_its_markers_and_a_private_server_shows_them(marked):
    client = create_app(marked).server.test_client()
    loaded = {row["feed"] for row in client.get("/api/v1/health").json["rows"] if row["loaded"]}
    assert loaded >= {feed.name for feed in FEEDS}
    expected = {f"/api/v1/{name}" for name in ("attempts", "errors", "incidents", "set_aside", "replicas", "runs")}
    assert routes_that_leak(client).keys() >= {*expected, "/attempts.csv"}
    assert secrets_in(json.dumps(render_panels(client, "/attempts", DAY)))


def test_no_resource_or_download_shows_a_secret(public):
    assert routes_that_leak(public) == {}


def test_no_page_shows_a_secret(public):
    assert pages_that_leak(public) == {}


def test_no_partial_for_a_federation_shows_a_secret(public):
    window = Query.parse(parse_qsl(DAY)).given_window()
    request = {"query": {}, "start": window.start.isoformat(), "end": window.end.isoformat(), "via": []}
    replies = {name: public.post(f"/api/v1/{name}/{wire.ROUTE}", json=request) for name in RESOURCES}
    results = {name: wire.decode_partial(r.data, window).result for name, r in replies.items() if r.status_code == 200}
    assert {"attempts", "errors", "runs", "replicas"} <= results.keys()
    leaks = {name: secrets_in(f"{result.rows.to_pylist()} {result.metadata}") for name, result in results.items()}
    assert {name: secrets for name, secrets in leaks.items() if secrets} == {}


def test_a_public_federation_hides_what_its_private_member_sends(marked, members):  # noqa: F811
    members[0].source = marked
    client = create_app(federation(private=members[0]), Settings(public=True)).server.test_client()
    assert routes_that_leak(client, "/api/") == {}


def test_a_public_member_gives_a_federation_the_same_figures(marked, members):  # noqa: F811
    members[0].source, members[0].redact = marked, True
    source = federation(public=members[0])
    for name in ("transfers", "errors", "run_counts"):
        query = RESOURCES[name].parse(parse_qsl(DAY))
        through, direct = source.query(query), marked.session(redact=True).query(query)
        assert (through.missing, through.records()) == ((), direct.records())


@pytest.mark.parametrize("name", RESOURCES)
def test_no_parameter_tells_whether_a_secret_exists(public, name):
    """Each one refuses a secret, or treats it like any text that the store lacks."""
    # The transfer filters are the same code in every resource, so they are tried where single records are listed.
    shared = TransferFilter.parameters() if name != "attempts" and issubclass(RESOURCES[name], TransferFilter) else {}
    for parameter in RESOURCES[name].parameters().keys() - shared.keys():
        for form in ("{}", "*{}*"):
            present, absent = (
                public.get(f"/api/v1/{name}?{DAY}&{parameter}={form.format(word)}") for word in (SECRET, "zqabsent")
            )
            assert present.status_code == absent.status_code, parameter
            if present.status_code != 200:
                break
            assert len(present.json["rows"]) == len(absent.json["rows"]), parameter


def test_attempts_show_exactly_what_the_schema_marks_public():
    shown = [field for field in RECORD if field.name in RESOURCES["attempts"].Row.model_fields]
    public = public_names(RESOURCES["attempts"])
    assert {field.name for field in shown if field.name in public} == {field.name for field in shown if field.public}


def test_no_filter_of_sites_and_labels_is_refused(public):
    for name, kind in listed(RESOURCES).items():
        for parameter in {"vo", "site", "src", "activity", "instance", "names"} & kind.parameters().keys():
            assert kind.is_private or public.get(f"/api/v1/{name}?{parameter}=a").status_code != 403, (name, parameter)


def test_text_that_nobody_listed_is_hidden_and_cannot_be_searched(source):
    class Row(BaseModel):
        PUBLIC: ClassVar = ("site",)
        site: str
        owner: str
        count: int

    class Owners(Query):
        resource = "owners"
        owner: str = ""

        def read(self, reader, window):
            columns = {"site": ["A"], "owner": pa.array(["jo"]).dictionary_encode(), "extra": [["jo"]], "count": [1]}
            return Result(window, pa.table(columns))

    Owners.Row, session = Row, source.session(redact=True)
    assert session.query(Owners()).records() == [{"site": "A", "owner": HIDDEN, "extra": None, "count": 1}]
    with pytest.raises(PrivateError, match=r"^owner: "):
        session.query(Owners(owner="jo"))


def test_the_figures_stay_and_a_search_is_refused(load, source):
    load([message(), message(error="No such file /data/a")])
    client = create_app(source, Settings(public=True)).server.test_client()
    rows = client.get(f"/api/v1/attempts?{DAY}").json["rows"]
    assert {(row["src"], row["src_url"], row["error"]) for row in rows} == {
        ("a.example", HIDDEN, None),
        ("a.example", HIDDEN, HIDDEN),
    }
    assert [row["count"] for row in client.get(f"/api/v1/errors?{DAY}").json["rows"]] == [1]
    reply = client.get(f"/api/v1/attempts?{DAY}&search=data")
    assert (reply.status_code, reply.json["error"][:7]) == (403, "search:")


def test_it_shows_everything_when_told_to(marked):
    client = create_app(marked, Settings(public=True, show_private=True)).server.test_client()
    assert secrets_in(client.get(f"/api/v1/attempts?{DAY}&search={SECRET}").text)


def test_the_path_of_a_damaged_store_goes_only_to_the_log(load, store, source, caplog):
    load([message()])
    (store.root / "manifest.json").write_text("{")
    client = create_app(source, Settings(public=True)).server.test_client()
    for path in ("/api/v1/transfers", "/poll", "/healthz", "/metrics"):
        assert str(store.root) not in client.get(path).text
    assert str(store.root) not in json.dumps(render_panels(client, "/"))
    assert str(store.root) in caplog.text
