import io
import zipfile

import pytest
from playwright.sync_api import expect

from app import create_app
from data.core import clock
from data.core.clock import DAY, Window
from data.core.settings import Settings
from data.simulation.demo import load_replicas
from tests.support.catalogues import COLLECTIONS, REPLICAS, as_csv, fill
from tests.support.ingest import open_load


def test_with_no_catalogue_the_page_is_out_of_the_navigation_and_says_how_to_load_one(page, url, store):
    page.goto(f"{url}/replicas?refresh=2")
    expect(page.locator(".notice")).to_contain_text("gridboard ingest")
    expect(page.locator("nav a", has_text="Replicas")).to_be_hidden()
    fill(store, COLLECTIONS, REPLICAS)
    expect(page.locator("nav a", has_text="Replicas")).to_be_visible()
    expect(page.locator(".tile-collections .value")).to_have_text("7")


def test_from_a_search_to_a_zip_of_jobs(page, url, store):
    odd = "<img src=x onerror=alert(1)>"
    fill(store, COLLECTIONS, REPLICAS, as_csv(("collection", "stream", "events"), (odd, odd, 1)))
    page.goto(f"{url}/replicas")
    page.locator(".tile-no_copy").click()
    expect(page.locator(".cell-collection")).to_have_text(["/tau/mc-b", odd])
    expect(page.locator("#replicas-matrix .ytick")).to_have_text([odd, "Mu", "Tau"])
    page.go_back()
    page.get_by_placeholder("Search collections").fill("TAU/")
    page.keyboard.press("Enter")
    expect(page.locator(".tile-events .value")).to_have_text("900")
    page.get_by_role("link", name="/tau/2", exact=True).click()
    expect(page.locator("#replicas-detail tbody tr")).to_contain_text(["selected", "root://ral.example//d2/tau/2"])

    page.get_by_label("Events a job").fill("many")
    page.keyboard.press("Enter")
    expect(page.locator("#replicas-jobs")).to_contain_text("'many' is not a number")
    page.get_by_label("Events a job").fill("250")
    page.keyboard.press("Enter")
    expect(page.locator("#replicas-jobs")).to_contain_text("4 collections with 650 events")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download zip").click()
    archive = zipfile.ZipFile(download.value.path())
    assert archive.read("jobs/index.txt") == b"RAL, RHUL 0001, 0002, 0003\nRAL 0004\nQMW 0005\n"
    assert b'+DESIRED_Sites = "QMW"' in archive.read("jobs/jobs-0005.sub")
    assert b"Held nowhere: /tau/mc-b" in archive.read("jobs/README.txt")


def test_a_zip_holds_exactly_the_requested_events(client, store):
    fill(store, COLLECTIONS, REPLICAS)
    archive = zipfile.ZipFile(io.BytesIO(client.get("/replicas.zip?stream=Tau&events=5&language=edg").data))
    assert archive.read("jobs/jobs-0001.tcl").endswith(b"lappend inputList /tau/3%selectEventSequence=1-5\n")
    assert [name for name in archive.namelist() if "-000" in name] == ["jobs/jobs-0001.tcl", "jobs/jobs-0001.jdl"]


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("executable=a;b", "executable: may have only"),
        ("copies=0", "No site has any"),
        ("events_per_file=0", "1 or more"),
    ],
)
def test_a_zip_that_cannot_be_made_says_why(client, store, query, fault):
    fill(store, COLLECTIONS, REPLICAS)
    reply = client.get(f"/replicas.zip?{query}")
    assert (reply.status_code, reply.mimetype) == (400, "text/plain")
    assert fault in reply.text


def test_jobs_cannot_be_cut_by_events_that_are_not_known(client, store):
    fill(store, REPLICAS)
    assert "does not say how many events" in client.get("/replicas.zip?events_per_file=10").text


def test_a_public_server_gives_no_physical_names(source, store):
    fill(store, COLLECTIONS, REPLICAS)
    client = create_app(source, Settings(public=True)).server.test_client()
    assert {row["pfn"] for row in client.get("/api/v1/replicas?site=RAL").json["rows"]} == {"(hidden)"}
    for refused in ("/api/v1/replica_changes", "/api/v1/collections?filesystem=/d1", "/replicas.zip?filesystem=/d1"):
        assert client.get(refused).status_code in (400, 403), refused


def test_the_demo_loads_its_catalogue_once_and_after_the_first_view(store, query_rows):
    now = clock.now().replace(microsecond=0)
    loaded = []
    for spans in ([], [[clock.iso(now - DAY.width), clock.iso(now)]], [[clock.iso(now - DAY.width), clock.iso(now)]]):
        with store.transaction() as transaction:
            transaction.metadata["demo"] = {"loaded": spans}
        with open_load(store) as load:
            load_replicas(load, store.snapshot(), Window(now, now + DAY.width))
        loaded.append(load.report.total("loaded") + load.report.total("repeated"))
    assert loaded == [0, 56_000, 0]
    assert query_rows("collections", "copies=0")
