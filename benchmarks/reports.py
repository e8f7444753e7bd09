"""How long a report takes through the page, the API, the downloads and the command.

python -m benchmarks.reports STORE [PERIOD ...]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Timing, browser_page, report, report_timing, run_gridboard, serving, time_get
from components.report_tables import window_parameters
from data.core.clock import MONTH
from data.reports.periods import Period

_REPEATS = 5
# From the click on "Reports" to the frame that shows the figures, and to the one that has the failures too.
_OPEN = """async (changes) => {
  const painted = async (selector) => {
    while (!document.querySelector(selector)) await new Promise((wake) => setTimeout(wake, 5));
    await new Promise((wake) => requestAnimationFrame(() => setTimeout(wake)));
    return performance.now();
  };
  gridboard.go({}, "./nowhere?refresh=0");
  await painted("#page > .notice");
  const began = performance.now();
  gridboard.go(changes, "./reports?refresh=0");
  const figures = await painted(".body:not([hidden]) .by-site");
  return [figures - began, (await painted("#report-failures[aria-busy=false]")) - began];
}"""


def main(store: Path, names: list[str]) -> None:
    periods = [Period.parse(name) for name in names]
    with serving(store) as url:
        with browser_page(f"{url}/reports?refresh=0") as page:
            for period in periods:
                samples = [page.evaluate(_OPEN, window_parameters(period.window)) for _ in range(_REPEATS + 1)][1:]
                figures, whole = (Timing(times) for times in zip(*samples, strict=True))
                report_timing(f"{period.name}: page, figures", figures, 1000 if period.unit is MONTH else None)
                report_timing(f"{period.name}: page, with the failures", whole)
        query = "from={from}&to={to}".format_map(window_parameters(periods[0].window))
        for path in ("api/v1/report", "reports.xlsx"):
            report_timing(f"{periods[0].name}: /{path}", time_get(f"{url}/{path}?{query}", 3))
    with tempfile.TemporaryDirectory() as folder:
        run = run_gridboard("report", "--store", store, "--period", names[0], "--out", folder)
        size = Path(run.output.strip()).stat().st_size / 1000
        report(f"{periods[0].name}: gridboard report", run.seconds, "s", note=f"{size:.0f} kB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["last-month", "this-month", "last-year"])
