"""Pages in Chromium, with no results cached. `python -m benchmarks.pages STORE [--to TIME]`"""

import argparse
from pathlib import Path
from urllib.parse import urlencode

import httpx
from playwright.sync_api import Page

from benchmarks import harness

_VOS = [{"vo": vo} for vo in ("atlas", "cms", "lhcb", None) * 2]
_PAINTED = "document.querySelector('#matrix .hm image') && performance.now()"


def first_load(page: Page, url: str) -> float:
    """Times the first view with an empty browser cache, until the matrix is there."""
    assert page.context.browser
    with page.context.browser.new_context() as context:
        fresh = context.new_page()
        fresh.goto(url, wait_until="commit")
        return float(fresh.wait_for_function(_PAINTED).json_value())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--to", default="", help="the end of the windows")
    given = parser.parse_args()
    with harness.serving(given.store) as url:
        window = {"last": "4h", "to": given.to, "refresh": 0}
        links = httpx.get(
            f"{url}/api/v1/transfers", params={"last": "4h", "to": given.to, "by": "src,dst"}, trust_env=False
        )
        busiest = max(links.json()["rows"], key=lambda row: row["failed"])
        with harness.browser_page(f"{url}/?{urlencode(window)}") as page:
            loads = harness.Timing([first_load(page, page.url) for _ in range(3)])
            harness.report_timing("First load", loads, median=2500)
            harness.report_timing("Overview, filter to matrix", harness.time_paint(page, _VOS, "#matrix"), median=400)
            harness.report_timing("Overview, filter to last panel", harness.time_paint(page, _VOS), median=400)
            for path, places in {
                "links": {},
                "errors": {},
                "attempts": {},
                "link": {"src": busiest["src"], "dst": busiest["dst"]},
                "site": {"site": busiest["dst"]},
            }.items():
                page.goto(f"{url}/{path}?{urlencode(window | places)}")
                page.wait_for_selector(".body:not([hidden])")
                page.wait_for_timeout(1500)
                windows = [{"last": last, "to": given.to} for last in ("3h", "4h") * 2]
                harness.report_timing(
                    f"/{path}, new window to last panel", harness.time_paint(page, windows), median=400
                )


if __name__ == "__main__":
    main()
