"""A report's figures, judged against their targets. The page, the file and the exports all show these."""

from dataclasses import dataclass
from datetime import datetime
from math import sqrt

from ..core import clock
from ..core.clock import BINS, EPOCH, Bin, Window
from ..core.settings.sections import ReportsSettings
from ..pipelines.runs import RunCounts, RunFilter
from ..query.session import Session
from ..transfers.health import freshness
from .periods import STEPS, Period
from .query import Line, Report, attempts, compare

_MAX_MOVERS = 5
_MIN_CHANGE = 0.001
_MIN_DEVIATIONS = 3  # standard errors, so that chance at a quiet site is not reported


@dataclass(frozen=True)
class ReportFigures:
    query: Report  # with its window fixed
    period: Period
    before: Window
    step: Bin
    steps: list[Bin]  # that could have been chosen
    coverage_by: str
    lines: list[Line]  # those of `report`, with `target` and `meets_target`
    least_attempts: int
    simulated: bool
    missing: tuple[str, ...]
    notes: list[str]

    @property
    def total(self) -> Line:
        return self.lines[0]

    @property
    def is_empty(self) -> bool:
        return self.total["bytes"] is None

    @property
    def is_unfinished(self) -> bool:
        return self.period.window.end > clock.now()

    @property
    def before_name(self) -> str:
        whole = self.period.shifted(-1)
        if not whole.unit:
            return "the period before"
        return whole.name if whole.window == self.before else f"the same part of {whole.name}"

    def section(self, name: str) -> list[Line]:
        return [line for line in self.lines if line["section"] == name and not line["step"]]

    def stepped(self, section: str) -> list[Line]:
        return [line for line in self.lines if line["section"] == section and line["step"]]

    def movers(self, sign: int) -> list[Line]:
        """Returns the sites whose success rate rose (1) or fell (-1) most, each direction by itself."""
        moved = [
            line for line in self.section("site") if self._has_moved(line) and line["efficiency_change"] * sign > 0
        ]
        return sorted(moved, key=lambda line: -abs(line["efficiency_change"]))[:_MAX_MOVERS]

    def _has_moved(self, line: Line) -> bool:
        now, before = attempts(line), attempts(line, "previous_")
        if min(now, before) < self.least_attempts:
            return False
        pooled = (line["succeeded"] + line["previous_succeeded"]) / (now + before)
        noise = sqrt(pooled * (1 - pooled) * (1 / now + 1 / before))
        return bool(abs(line["efficiency_change"]) >= max(_MIN_DEVIATIONS * noise, _MIN_CHANGE))


def read_figures(session: Session, query: Report, settings: ReportsSettings) -> ReportFigures:
    result = session.query(query)
    metadata, period, lines = result.metadata, Period(result.window), result.records()
    tiers = {line["name"]: line["tier"] for line in lines if line["tier"]}
    for line in lines:
        section, name = line["section"], line["name"]
        tier = name if section == "tier" else tiers.get(name) if section == "site" else None
        line["target"] = settings.target_for([name] if section == "vo" else query.vo, tier)
        line["meets_target"] = None if line["efficiency"] is None else line["efficiency"] >= line["target"]
    return ReportFigures(
        query=query.within(result.window),
        period=period,
        before=Window(*(datetime.fromisoformat(metadata[f"previous_{edge}"]) for edge in ("from", "to"))),
        step=STEPS[metadata["step"]],
        steps=period.steps(BINS[metadata["finest_bin"]]),
        coverage_by=metadata["coverage_by"],
        lines=lines,
        least_attempts=settings.least_attempts,
        simulated=freshness(session).simulated,
        missing=result.missing,
        notes=metadata.get("notes", []),
    )


def read_pipeline_lines(session: Session, runs: RunFilter, window: Window, before: Window) -> list[Line]:
    """Counts the runs that ended in each period, by instance. Killed and rejected ones count as `aborted`."""
    query = runs.convert_to(RunCounts, by=("instance",), ended=True)
    current = _by_instance(session, query.within(window))
    previous = _by_instance(session, query.within(before)) if EPOCH <= before.start < before.end else {}
    nothing = dict.fromkeys(("succeeded", "failed", "aborted", "efficiency", "efficiency_change"))
    return [
        nothing | compare(current.get(name, {}), previous.get(name, {}), False) | {"name": name}
        for name in sorted({*current, *previous})
    ]


def _by_instance(session: Session, query: RunCounts) -> dict[str, Line]:
    return {
        row["instance"]: {
            "succeeded": row["succeeded"],
            "failed": row["failed"],
            "aborted": row["killed"] + row["rejected"],
            "efficiency": row["success_rate"],
        }
        for row in session.query(query).records()
        if row["runs"] > row["executing"]
    }
