"""The success of pipeline runs by instance, against the period before."""

from ..core.clock import Window
from ..pipelines.counts import RunCounts
from ..pipelines.selection import RunSelection
from ..query.source import Source
from .lines import Row, compared
from .periods import EARLIEST


def pipeline_lines(source: Source, runs: RunSelection, window: Window, before: Window) -> list[Row]:
    """A run belongs to the period in which it ended. Killed and rejected runs count as `aborted`."""
    query = runs.convert_to(RunCounts, by=("instance",), ended=True)
    current = _by_instance(source, query.within(window))
    previous = _by_instance(source, query.within(before)) if EARLIEST <= before.start < before.end else {}
    nothing = dict.fromkeys(("succeeded", "failed", "aborted", "efficiency", "efficiency_change"))
    return [
        nothing | compared(current.get(name, {}), previous.get(name, {}), False) | {"name": name}
        for name in sorted({*current, *previous})
    ]


def _by_instance(source: Source, query: RunCounts) -> dict[str, Row]:
    return {
        row["instance"]: {
            "succeeded": row["succeeded"],
            "failed": row["failed"],
            "aborted": row["killed"] + row["rejected"],
            "efficiency": row["success_rate"],
        }
        for row in source.query(query).records()
        if row["runs"] > row["executing"]
    }
