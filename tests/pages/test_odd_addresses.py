"""Whatever stands in an address, a page or a resource answers or refuses it. It never crashes."""

import operator
import os
import re
from urllib.parse import urlencode

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from app import create_app
from callbacks import PAGES
from components import matrix, report, timelines
from data.core.clock import BINS, HOUR, Window
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.simulation import pipelines
from data.store import Store
from tests.support import catalogues, closes
from tests.support.grids import START, A, B, traffic
from tests.support.ingest import open_load
from tests.support.messages import json_lines

DEPTH = int(os.environ.get("FUZZ_DEPTH", 1))  # raise it for a longer search
MARKUP = "<img src=x>"
ODD = (
    *("", " ", ",", "-1", "0", "1", "2", "1.5", "9" * 30, "1e400", "nan", "٣", "²", "true", "all", "any", "auto"),
    *(
        "\0",
        "'",
        '"',
        "%",
        "\\",
        "*",
        "(",
        "$x",
        "{0}",
        "%{x}",
        "!",
        "!*",
        "!a",
        "a\r\nb",
        "İß",
        "😀",
        "x" * 1500,
        MARKUP,
        "/",
        "a/b/c",
    ),
)
TIMES = ("1970-01-01", "2199-12-31", "0001-01-01", "9999-12-31T23:59-12:00", "2026-06-15", "2026-06-15T08:01", "2026")
PLACES = (A, B, A.upper(), "RAL", "unknown")
# Values that get past the first check, so that odd combinations reach the queries.
LIKELY = {
    **dict.fromkeys(("from", "to"), TIMES),
    **dict.fromkeys(("site", "src", "dst", "src_endpoint", "dst_endpoint"), PLACES),
    **dict.fromkeys(("vo", "view", "names", "rotate"), ("atlas", "cms", "vo", "views")),
    **dict.fromkeys(("columns", "rows"), tuple(matrix.COLUMNS)),
    **dict.fromkeys(("metric", "show"), tuple(matrix.METRICS | matrix.RATES)),
    "measure": tuple(timelines.MEASURES),
    **dict.fromkeys(("offset", "skip", "limit", "size", "every", "events", "events_per_file"), ("1", "250", "1000000")),
    **dict.fromkeys(("open", "collection"), ("/tau/1", "/tau/2")),
    "last": ("1m", "4h", "2600w", "9999999w"),
    "step": (*BINS, *report.STEP_CHOICES),
    "stack": tuple(timelines.STACKS),
    "table": ("labels", "files"),
    "units": ("bits",),
    "state": ("failing", "idle"),
    "run": ("1-2", "2-1", "-"),
    "details": ("a",),
    "section": ("time", "cause"),
}
SCHEMAS = [kind.model_json_schema()["properties"] for kind in RESOURCES.values()]
PAGE_PARAMETERS = {*LIKELY, *(name for schema in SCHEMAS for name in schema)}
NEEDED = {"/link": [("src", A), ("dst", B)], "/site": [("site", A)]}
DOWNLOADS = {
    "/attempts.csv": RESOURCES["attempts"].parameters(),
    "/handover.txt": RESOURCES["incidents"].parameters(),
    "/replicas.zip": [*RESOURCES["selection"].parameters(), "events_per_file", "executable", "language"],
    "/reports.html": [*RESOURCES["report"].parameters(), "show", "view", "section"],
    "/reports.xlsx": [*RESOURCES["report"].parameters(), "section"],
    "/healthz": ["feed", "minutes"],
}


def _choices(schema):
    parts = [schema.get("items", {}), *schema.get("anyOf", ())]
    return [*map(str, schema.get("enum", ())), *(choice for part in parts if part for choice in _choices(part))]


def parameters(names, odd):
    """Generates a few of these parameters: with likely values, or with any."""
    fields = [(name, field) for schema in SCHEMAS for name, field in schema.items() if name in names]
    likely = {(name, value) for name, field in fields for value in _choices(field)}
    likely |= {(name, value) for name in names for value in LIKELY.get(name, ())}
    if odd or not likely:
        return st.lists(st.tuples(st.sampled_from(sorted(names)), st.sampled_from(ODD)), max_size=1)
    return st.lists(st.sampled_from(sorted(likely)), max_size=4, unique_by=lambda pair: pair[0])


def addresses(names):
    return st.builds(operator.add, parameters(names, odd=False), parameters(names, odd=True))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("odd") / "store")
    catalogues.fill(store, catalogues.COLLECTIONS, catalogues.REPLICAS)
    with open_load(store) as load:
        load.messages("test", [json_lines([*traffic(lambda src, **_: src == A, minutes=60), closes.wlcg()])])
        load.messages("test", pipelines.entries(Window(START, START + HOUR.width / 4)))
    server = create_app(LocalSource(store, 50)).server
    server.testing = True  # so that a crash reaches the test with its traceback
    return server.test_client()


@pytest.fixture(scope="module")
def panels(client):
    """Dash's description of each callback that the address drives."""
    callbacks = client.get("/_dash-dependencies").json
    return [one for one in callbacks if [source["id"] for source in one["inputs"]] == ["view", "tick"]]


def render(client, callback, path, pairs):
    view = {"path": path, "search": urlencode(pairs), "theme": "light"}
    outputs = [name.rpartition(".") for name in callback["output"].strip(".").split("...")]
    body = {
        "output": callback["output"],
        "outputs": [{"id": name, "property": attribute} for name, _, attribute in outputs],
        "inputs": [source | {"value": value} for source, value in zip(callback["inputs"], (view, 1), strict=True)],
        "changedPropIds": ["view.data"],
    }
    return client.post("/_dash-update-component", json=body)


@pytest.mark.parametrize("path", [shown.path for shown in PAGES])
@settings(max_examples=12 * DEPTH, phases=[Phase.generate])
@given(pairs=addresses(PAGE_PARAMETERS))
def test_pages(client, panels, path, pairs):
    replies = [render(client, callback, path, NEEDED.get(path, []) + pairs) for callback in panels]
    assert {reply.status_code for reply in replies} == {200, 204}
    for reply in replies:
        assert "could not be updated" not in reply.text
        # Dash writes other text as text. Only a report travels as HTML.
        rendered = reply.json["response"].get("report-rendered", {}).get("data", {}) if reply.data else {}
        assert MARKUP not in rendered.get("top", "") + rendered.get("details", "")


@pytest.mark.parametrize("path", [*(f"/api/v1/{name}" for name in RESOURCES), *DOWNLOADS])
@settings(max_examples=6 * DEPTH, phases=[Phase.generate])
@given(data=st.data())
def test_resources_and_downloads(client, path, data):
    pairs = data.draw(addresses(DOWNLOADS.get(path) or RESOURCES[path.rpartition("/")[2]].parameters()))
    pairs += [] if path in DOWNLOADS else [("format", data.draw(st.sampled_from(["json", "csv", "xml"])))]
    reply = client.get(f"{path}?{urlencode(pairs)}")
    assert reply.status_code in ((200, 400, 503) if path == "/healthz" else (200, 400)), reply.text
    assert not (re.search("html|xml$", reply.mimetype) and MARKUP.encode() in reply.data)
