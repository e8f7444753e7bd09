import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from callbacks.pipelines import summary
from components.page import View
from components.pipelines import figures
from data.core import clock
from data.query.query import recent
from tests.support.messages import message
from tests.support.pipeline_entries import as_v2, entry, whole_run

CAUSE = "Table <b>sales</b> was not found"


@pytest.fixture
def runs(load):
    """Loads runs. `orders` has just failed twice after two successes, and `leads` is silent. FTS has data too."""
    hours = [clock.now() - timedelta(hours=back) for back in range(12)]
    entries = [
        *(one for n in (8, 9) for one in whole_run(hours[n + 1], hours[n], run=f"good{n}")),
        *(one for n in (1, 3) for one in whole_run(hours[n + 1], hours[n], "failed", run=f"bad{n}")),
        entry(hours[1], f"Spark program 'phase-1' failed with error: {CAUSE}", run="bad1"),
    ]
    silent = entry(hours[11], "running", run="lost", pipeline="leads", namespace="crm")
    load([*map(as_v2, entries), as_v2(silent, "<i>test</i>"), message("2026-06-01 10:00")])


def column(page, table, field):
    return page.locator(f"#{table}-table .cell-{field}")


def test_from_the_failed_slice_to_one_runs_cause(runs, page, url):
    page.goto(f"{url}/pipelines")
    expect(page.locator("#run-tiles .value")).to_have_text(["2", "2", "1", "1", "1", "0"])
    expect(page.locator("#runs-by-instance .legendtext").last).to_contain_text("<i>test</i>")
    expect(page.get_by_role("link", name="Pipelines", exact=True)).to_be_visible()
    expect(page.locator("#runs-by-status .legendtext").first).to_contain_text("FAILED")
    failed = page.locator("#runs-by-status .slice").first
    box = failed.bounding_box()
    page.mouse.click(box["x"] + box["width"] - 8, box["y"] + box["width"])
    expect(page).to_have_url(re.compile(r"\?status=FAILED$"))
    expect(column(page, "runs", "status")).to_have_text(["FAILED", "FAILED"])
    column(page, "runs", "start").first.click()
    expect(page.locator("#run .cause")).to_have_text(CAUSE)
    expect(page.locator("#run")).to_contain_text("bad1")
    page.keyboard.press("Escape")
    expect(page.locator("#run")).to_be_hidden()


def test_tiles_legends_lists_and_strips_click_through(runs, page, url):
    page.goto(f"{url}/pipelines")
    page.locator("#pipelines-stuck a").click()
    expect(page.locator("#run .cause")).to_contain_text("Silent since")
    page.locator("#run .close").click()
    page.locator(".tile-failing").click()
    expect(column(page, "pipelines", "pipeline")).to_have_text(["orders"])
    expect(page.locator("#pipelines-table")).to_be_in_viewport()
    page.locator(".run-strip a").first.click()
    expect(page.locator("#run")).to_contain_text("good9")
    page.get_by_text("All runs of this pipeline").click()
    expect(page.locator("#run-durations .point")).not_to_have_count(0)
    page.goto(f"{url}/pipelines")
    page.locator("#runs-by-instance .legendtoggle").last.click()
    expect(column(page, "runs", "status")).to_have_text(["RUNNING, stuck"])
    expect(page.locator("#runs-by-instance .slice")).to_have_count(1)


def test_both_tables_are_paged_on_the_server(ingest, page, url):
    rows = (f"p{n:03},r,ok,2026-06-01 {n // 60}:{n % 60:02},2026-06-01 05:00\n" for n in range(130))
    ingest("pipeline,run_id,status,start,end\n" + "".join(rows))
    page.goto(f"{url}/pipelines")
    page.locator("#runs-pager").get_by_text("Next").click()
    expect(page.locator("#runs-pager")).to_contain_text("Rows 101 to 130 of 130")
    expect(column(page, "runs", "pipeline").first).to_have_text("p029")
    page.locator("#pipelines-pager").get_by_text("Next").click()
    expect(column(page, "pipelines", "pipeline").first).to_have_text("p050")


def test_the_page_explains_what_is_empty_and_which_filters_do_not_apply(request, query_rows, page, url):
    page.goto(f"{url}/pipelines")
    expect(page.locator(".notice")).to_contain_text("gridboard ingest")
    expect(page.locator("nav a", has_text="Pipelines")).to_be_hidden()
    request.getfixturevalue("runs")
    [fts] = [choice["value"] for choice in query_rows("choices") if choice["dimension"] == "instance"]
    page.goto(f"{url}/pipelines?vo=atlas&instance={fts}&instance=prod")
    expect(page.locator(".caption")).to_contain_text(f"Does not apply here: VO atlas, Instance {fts}")
    expect(column(page, "runs", "pipeline")).to_have_text(["orders"] * 4)
    page.goto(f"{url}/pipelines?pipeline=nothing")
    expect(page.locator(".notice")).to_contain_text("No matching runs")


def test_the_summary_for_other_pages(request, source):
    view, window = View("/", (("vo", "cms"),)), recent(timedelta(minutes=10))
    assert summary(source, view, window) is None
    request.getfixturevalue("runs")
    found = summary(source, view, window)
    assert (found.failing, found.ignored, found.figure["data"][0]["values"]) == (1, ["VO cms"], [1])
    assert re.fullmatch(r"\./pipelines\?vo=cms&from=.*&to=.*&status=RUNNING", *found.figure["layout"]["meta"]["slices"])


def test_a_pie_folds_its_smallest_slices_and_loses_no_run():
    pie = figures.label_pie("cluster", {f"a-very-long-cluster-name-{n}": 1 + (n < 7) for n in range(10)}, View("/p"))
    assert pie["data"][0]["values"] == [2] * 7 + [3]
    assert len(set(pie["data"][0]["labels"])) == 8
    assert pie["layout"]["meta"]["slices"][-1].count("cluster=") == 3


@pytest.mark.parametrize(
    ("seconds", "text"), [(50, "50 s"), (59.7, "1 min 00 s"), (3725, "1 h 02 min"), (200_000, "2 d 7 h"), (None, "–")]
)
def test_lengths(seconds, text):
    assert figures.format_seconds(seconds) == text


def test_the_wall_names_the_failing_pipelines(runs, page, url):
    page.goto(f"{url}/wall")
    expect(page.locator("#wall-failing")).to_have_text("Pipelines failing: orders")
