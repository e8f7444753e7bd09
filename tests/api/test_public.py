import re

import pytest
from playwright.sync_api import expect

from app import create_app
from callbacks import PAGES
from data.core.settings import Settings
from data.registry import RESOURCES
from tests.support import closes
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import json_lines, message

DAY = "from=2026-06-15&to=2026-06-15"
SECRET = "confidential"


@pytest.fixture
def filled(ingest):
    """The secret is in every kind of path and raw text."""
    urls = {f"{end}_url": f"davs://{end}.example/user/{SECRET}/file.root" for end in ("src", "dst")}
    failure = message(error=f"No such file /user/{SECRET}/file.root", **urls)
    close = closes.wlcg(file_lfn=f"/store/user/{SECRET}/file.root")
    unreadable = [{"note": SECRET}, message(tr_timestamp_complete=SECRET)]
    ingest(json_lines([message(**urls), failure, close, *unreadable]), name=f"{SECRET}.jsonl")
    ingest(f"collection,site,status,pfn\n/store/run1,SLAC,imported,/disk/{SECRET}/run1.root\n", name=f"{SECRET}.csv")


def leaks(source):
    """The resources whose answer, or whose share for a federation, shows the secret."""
    client = create_app(source).server.test_client()
    found = {
        name for name in RESOURCES for window in (DAY, "") if SECRET in client.get(f"/api/v1/{name}?{window}").text
    }
    assert SECRET not in client.get("/poll").text + client.get("/metrics").text
    return found


def test_no_resource_shows_a_path_or_raw_text(filled, source, members):  # noqa: F811
    assert leaks(source) >= {"attempts", "errors", "set_aside"}
    assert leaks(source.session(redact=True)) == set()
    members[0].source, members[0].redact = source, True
    assert leaks(federation(public=members[0])) == set()
    members[0].source = source
    assert leaks(federation(private=members[0]).session(redact=True)) == set()


def test_the_figures_stay_and_a_search_is_refused(filled, source):
    client = create_app(source, Settings(public=True)).server.test_client()
    rows = client.get(f"/api/v1/attempts?{DAY}&technology=fts").json["rows"]
    assert {(row["src_url"], row["error"]) for row in rows} == {("(hidden)", None), ("(hidden)", "(hidden)")}
    assert [row["count"] for row in client.get(f"/api/v1/errors?{DAY}").json["rows"]] == [1]
    reply = client.get(f"/api/v1/attempts?{DAY}&search=conf")
    assert (reply.status_code, reply.json["error"][:7]) == (403, "search:")


def test_it_shows_everything_when_told_to(filled, source):
    client = create_app(source, Settings(public=True, show_private=True)).server.test_client()
    assert SECRET in client.get(f"/api/v1/attempts?{DAY}&search=conf").text


def test_the_path_of_a_damaged_store_goes_only_to_the_log(filled, store, source, caplog):
    (store.root / "manifest.json").write_text("{")
    client = create_app(source, Settings(public=True)).server.test_client()
    for path in ("/api/v1/transfers", "/poll", "/healthz", "/metrics"):
        assert str(store.root) not in client.get(path).text
    assert str(store.root) in caplog.text


def test_every_page_draws_without_the_secret(filled, source, serve, page):
    address, replies = serve(create_app(source, Settings(public=True)).server), []
    page.route(re.compile("_dash-update-component"), lambda route: _recorded(route, replies))
    for shown in PAGES:
        page.goto(f"{address}{shown.path}?{DAY}&site=src.example&src=src.example&dst=dst.example")
        expect(page.locator("[id$=-body]:not([hidden]), .notice").first, shown.path).to_be_attached()
        expect(page.locator("#failure")).to_be_empty()
        assert "public server does not" not in " ".join(page.locator(".notice.trouble").all_inner_texts()), shown.path
    page.unroute_all(behavior="wait")
    assert any("(hidden)" in reply for reply in replies) and not any(SECRET in reply for reply in replies)


def _recorded(route, replies):
    reply = route.fetch()
    replies.append(reply.text())
    route.fulfill(response=reply)
