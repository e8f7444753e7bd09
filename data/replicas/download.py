"""A whole job set in one step, as the page offers it: select, index, job files, zip."""

from typing import Literal

from pydantic import field_validator

from ..core import units
from ..core.errors import GridboardError, QueryError
from ..query.source import Source
from . import brokers, inputs, jobs, jobsets, splitting
from .completeness import Completeness
from .selection import EventCount, Selection

MAX_COLLECTIONS, MAX_JOBS = 50_000, 10_000
_NAME = "jobs"


class JobSet(Selection):
    events_per_file: EventCount | None = None
    language: Literal["htcondor", "edg", "dirac"] = "htcondor"
    executable: str = jobs.EXECUTABLE
    avoid_trouble: bool = False

    @field_validator("executable")
    @classmethod
    def _check_executable(cls, name: str) -> str:
        if not jobs.SAFE_FILE.fullmatch(name):
            raise ValueError(jobs.SAFE_FILE_RULE)
        return name

    def outline(self, source: Source, matching: int) -> str:
        """What the zip would hold, given how many collections match the filters. Quick enough for each redraw."""
        if matching > MAX_COLLECTIONS:
            raise QueryError(
                f"Narrow the selection to {MAX_COLLECTIONS:,} collections, or use `gridboard replicas select`."
            )
        rows = source.query(self.convert_to(Selection)).rows.select(["selected_events", "sites"])
        selected = list(zip(*(column.to_pylist() for column in rows.columns), strict=True))
        held = [events or 0 for events, sites in selected if sites]
        if not held:
            raise QueryError("No site has any of these on disk.")
        if self.events_per_file and sum(held) > self.events_per_file * MAX_JOBS:
            raise QueryError(f"That makes over {MAX_JOBS:,} jobs. Allow more events in each.")
        words = f"{units.counted(len(held), 'collection')} with {sum(held):,} events, in one version of each run."
        if nowhere := len(selected) - len(held):
            words += f" It leaves out {nowhere:,} that no site has on disk."
        if self.events and sum(events for events, _ in selected) < self.events:
            words += f" There are not {self.events:,} events."
        return words

    def zipped(self, source: Source) -> bytes:
        whole = source.query(self.convert_to(Completeness))
        outline = self.outline(source, sum(row["collections"] for row in whole.records() if row["site"] is None))
        result = source.query(self.convert_to(Selection))
        if result.missing:
            raise GridboardError(f"{', '.join(result.missing)} did not answer, so the job set would be incomplete.")
        known = {row["collection"]: row for row in result.rows.to_pylist()}
        entries = [inputs.of_row(row) for row in known.values()]
        plan = splitting.plan(entries, brokers.as_resources(brokers.naming_of(source), known), self.events_per_file)
        named = {f"{_NAME}-{job.number}": job.sites for job in plan.jobs}
        sites, remarks = brokers.restricted(source, named, self.avoid_trouble)
        descriptions = jobs.descriptions(sites, self.language, self.executable)
        report = [self.caption() or "The whole catalogue", outline, *remarks, *map(": ".join, plan.left_out)]
        texts = {
            "README.txt": "".join(f"{line}\n" for line in report),
            "selection.tcl": inputs.script(entries, f"Selected {inputs.summary(entries)}", report[0]),
        }
        return jobsets.zipped(_NAME, texts | jobsets.files(_NAME, plan.jobs) | descriptions)
