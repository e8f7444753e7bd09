"""Takes the manual's pictures from a running demo: `python -m scripts.screenshots http://127.0.0.1:8050`"""

import sys

import httpx
from playwright.sync_api import sync_playwright

from data.core.clock import DAY, WEEK, now
from tests.support.programs import ROOT, program


def pictures(url: str) -> dict[str, tuple[str, str, int]]:
    """Returns each picture's address, theme and height."""
    rows = httpx.get(f"{url}/api/v1/incidents", trust_env=False).json()["rows"]
    fault = next(row for row in rows if row["kind"] == "site")
    ends = (fault["site"], fault["peers"][0])[:: -1 if fault["role"] == "destination" else 1]
    monday = WEEK.floor(now())
    return {
        "overview": ("/", "light", 1100),
        "wall": ("/wall", "dark", 810),
        "link": ("/link?src={}&dst={}".format(*ends), "light", 960),
        "incidents": ("/incidents?last=24h", "light", 900),
        "incident": (f"/incident?id={fault['id']}", "dark", 900),
        "reports": (f"/reports?from={monday - WEEK.width:%F}&to={monday - DAY.width:%F}", "light", 1100),
        "pipelines": ("/pipelines", "dark", 1000),
        "replicas": ("/replicas", "light", 900),
    }


def main(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"))
        for name, (address, theme, height) in pictures(url).items():
            page = browser.new_page(viewport={"width": 1440, "height": height}, color_scheme=theme)
            page.goto(url + address)
            page.wait_for_selector("[id$=-body]:not([hidden])")
            page.wait_for_timeout(5000)
            page.screenshot(path=ROOT / "docs" / "images" / f"{name}.png")
            page.close()


if __name__ == "__main__":
    main(sys.argv[1].rstrip("/"))
