"""A report in words: its summary, and the notes on how to read it."""

import math

from ..core import units
from ..core.clock import DAY
from ..transfers.schema import LABELS
from .failures import Failures, TracedFiles
from .figures import ReportFigures
from .query import Line, attempts

COUNTS_ATTEMPTS = (
    "Success rates count attempts, not files: a file that fails twice and then arrives counts three times."
)
_FULL_COVERAGE = 0.99  # coverage below this is worth a mention in the summary


def target(ratio: float) -> str:
    return f"{ratio * 100:.10g} %"


def rate(line: Line, sign: str = " %") -> str:
    """Formats a success rate, with a second decimal where one would round it to the other side of its target."""
    text, meets = units.percent(line["efficiency"], ""), line.get("meets_target")
    if meets is not None and (round(float(text) / 100, 12) >= line["target"]) != meets:
        text = f"{math.floor(round(line['efficiency'] * 10_000, 6)) / 100:.2f}"
    return text if line["efficiency"] is None else text + sign


def title(figures: ReportFigures) -> str:
    return f"Report for {figures.period.name}"


def no_transfers(figures: ReportFigures) -> str:
    transfers = "matching transfers" if figures.query.filters() else "transfers"
    return f"No {transfers} are recorded for {figures.period.name}"


def summary(figures: ReportFigures, bits: bool = False) -> list[str]:
    """Returns three sentences: the success rate, the volume, and the sites."""
    return [_rate(figures), _volume(figures, bits), _sites(figures)]


def _rate(figures: ReportFigures) -> str:
    total = figures.total
    when = f"{_within(figures).title()} {figures.period.name}{' so far' if figures.is_unfinished else ''}"
    if total["efficiency"] is None:
        return f"{when}, no success or failure was recorded, so there is no success rate."
    count = units.counted(attempts(total), "transfer attempt")
    verdict = f"{'meets' if total['meets_target'] else 'misses'} the target of {target(total['target'])}"
    change = total["efficiency_change"]
    against = "" if change is None else f" and is {_points(change)} {figures.before_name}"
    return f"{when}, {rate(total)} of {count} succeeded, which {verdict}{against}."


def _within(figures: ReportFigures) -> str:
    return "on" if figures.period.unit is DAY else "in"


def _points(change: float) -> str:
    if abs(change) < 0.0005:
        return "level with"
    return f"{abs(change) * 100:.1f} points {'above' if change > 0 else 'below'}"


def _volume(figures: ReportFigures, bits: bool) -> str:
    total, before = figures.total, figures.before_name
    moved = f"Transfers moved {units.volume(total['bytes'])} at an average of {units.rate(total['throughput'], bits)}"
    if (change := total["bytes_change"]) is not None:
        amount = f"{abs(change) * 100:,.1f} % {'more' if change > 0 else 'less'} data than"
        moved += f", {'as much data as' if abs(change) < 0.0005 else amount} {_within(figures)} {before}"
    elif total["previous_bytes"]:
        moved += f", not comparable with {before}, since the feeds cover the two unequally"
    else:
        moved += f", with nothing from {before} to compare"
    return f"{moved}{_gaps(figures)}."


def _gaps(figures: ReportFigures) -> str:
    share = figures.total["coverage"]
    if share is not None and share < _FULL_COVERAGE:
        return f"; only {units.percent(share)} of the period has data"
    feed = min(figures.section("technology"), key=lambda line: line["coverage"] or 0)
    if share is not None and (feed["coverage"] or 0) < _FULL_COVERAGE:
        return f"; the {feed['name']} feed has data for only {units.percent(feed['coverage'] or 0)} of the period"
    return ""


def _sites(figures: ReportFigures) -> str:
    lines = figures.section("site")
    rated = {line["name"] for line in lines if line["efficiency"] is not None}
    if not rated:
        busiest = max(lines, key=lambda line: line["bytes"] or 0)
        return f"The busiest site was {busiest['name']}, with {units.volume(busiest['bytes'])} {busiest['direction']}."
    below = len({line["name"] for line in lines if line["meets_target"] is False})
    sites = units.counted(len(rated), "site")
    verdict = f"{below:,} of {sites} missed the target inbound or outbound" if below else "No site missed its target"
    moves = [_move(line, verb) for sign, verb in ((-1, "fell"), (1, "rose")) for line in figures.movers(sign)[:1]]
    return f"{verdict}; {', and '.join(moves)}." if moves else f"{verdict}."


def _move(line: Line, verb: str) -> str:
    points = f"{abs(line['efficiency_change']) * 100:.1f} points"
    return f"{line['name']} {verb} most ({line['direction']}, by {points} to {rate(line)})"


def warnings(figures: ReportFigures) -> list[str]:
    """Returns what must stay with the figures wherever they are copied to."""
    return (["Simulated data"] if figures.simulated else []) + incomplete(figures.missing)


def incomplete(missing: tuple[str, ...]) -> list[str]:
    return [f"No answer from {', '.join(missing)}. These figures are incomplete."] if missing else []


def method(figures: ReportFigures) -> list[str]:
    before = units.period(figures.before) if figures.before.length else "nothing, as this period has only just begun"
    narrowed = ["With this filter, a site's figures cover only its traffic that matches."]
    return [
        f"{COUNTS_ATTEMPTS} The rate is succeeded ÷ (succeeded + failed). Aborted attempts, and file closes from feeds "
        "that cannot report a failure, are left out of it.",
        f"× marks a missed target. Changes are against {before}. Volume and throughput are not compared "
        "where the periods' coverage differs by more than a tenth.",
        f"Coverage is the share of {figures.coverage_by}s that have data. Throughput is averaged over all of the "
        "period that has passed, with data or not. A dash means no data, not zero.",
        "Every transfer counts as outbound at its source and as inbound at its destination, whichever was at fault. "
        "Times are UTC, and 1 GB is 10⁹ bytes.",
        *(narrowed if figures.query.filters().keys() - set(LABELS) else []),
        *figures.notes,
    ]


def limits(failures: Failures) -> list[str]:
    """Says what the adjusted rates could not take into account."""
    count = failures.downtimes
    downtimes = (
        f"{units.counted(count, 'declared downtime')}: "
        "attempts that ended in one, at a host that it covers, are left out."
        if count
        else "No downtime is declared in this period."
    )
    if not failures.unexplained:
        return [downtimes]
    aggregated = " Aggregated rows are left out only for whole hours or days of downtime." if count else ""
    unknown = f"{failures.unexplained:,} failures have no message, so users' own errors among them cannot be told."
    return [downtimes + aggregated, unknown]


def traced(files: TracedFiles | None) -> str:
    if files is None:
        return "The share of files that got through in the end needs raw FTS records, and none could be traced here."
    sample = f", a sample of one in {files.one_in:,}," if files.one_in > 1 else ""
    return (
        f"Of {files.files:,} files{sample} that FTS tried to copy ({units.period(files.days)}), {files.arrived:,} "
        "arrived, counting retries up to a day later."
    )
