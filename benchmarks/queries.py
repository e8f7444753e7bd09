"""Transfers over HTTP and in Chromium, at grid size and uncached: `python -m benchmarks.queries STORE`.

The store is `FOLDER/grid`, which `python -m benchmarks.loading FOLDER batches` makes.
"""

import sys
from pathlib import Path

from benchmarks import grid
from benchmarks.harness import browser_page, report_timing, serving, time_get, time_paint
from data.core.clock import iso

# As on a live dashboard: the window ends with the newest data, and begins in the middle of a day.
NOW = f"to={iso(grid.MESSAGES.end)}"
MATRICES = {
    "a whole day": ("from=2027-01-02&to=2027-01-02", 40),
    "7 whole days": ("from=2026-12-28&to=2027-01-03", 40),
    "a calendar year": ("from=2026-01-01&to=2026-12-31", 90),
    "the last 24 hours": (f"last=1d&{NOW}", 40),
    "the last 7 days": (f"last=7d&{NOW}", 40),
    "7 days that cut a daily row": ("last=7d&to=2026-12-31T08:00", 40),
    "the last 365 days": (f"last=365d&{NOW}", 90),
}
OTHERS = {
    "One VO's matrix, 365 days": f"by=src,dst&vo=atlas&last=365d&{NOW}",
    "Timeline by VO, 3 days by hour": f"by=vo&bin=1h&last=3d&{NOW}",
    "Timeline by VO, 365 days by week": f"by=vo&bin=1w&last=365d&{NOW}",
    "One site's timeline by VO, 3 days by hour": f"by=vo&bin=1h&site=CERN-PROD&last=3d&{NOW}",
    "One site's timeline by VO, 30 days by day": f"by=vo&bin=1d&site=CERN-PROD&last=30d&{NOW}",
    "One site's timeline by VO, 365 days by week": f"by=vo&bin=1w&site=CERN-PROD&last=365d&{NOW}",
    "Timeline by source, 365 days by week": f"by=src&bin=1w&last=365d&{NOW}",
    "One site's timeline by VO, 180 days by day": f"by=vo&bin=1d&site=CERN-PROD&last=180d&{NOW}",
    "One VO by source, 180 days by day": f"by=src&bin=1d&vo=atlas&last=180d&{NOW}",
    "One quiet link, 365 days by week": f"by=vo&bin=1w&src=GLOW&dst=SPRACE&last=365d&{NOW}",
    "Timeline by VO, 7 days by hour, 4 of daily rows": "by=vo&bin=1h&last=7d&to=2026-12-31T08:00",
}


def main(store: Path) -> None:
    with serving(store) as url:
        for name, (window, target) in MATRICES.items():
            report_timing(f"Matrix, {name}", time_get(f"{url}/api/v1/transfers?by=src,dst&{window}"), median=target)
        for name, query in OTHERS.items():
            report_timing(name, time_get(f"{url}/api/v1/transfers?{query}", repeats=10), p95=150)
        with browser_page(f"{url}/?last=4h&{NOW}") as page:
            changes = [{"vo": vo} for vo in ("atlas", "cms", "lhcb", "alice") * 2]
            report_timing("Filter to paint, Overview", time_paint(page, changes), median=400)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
