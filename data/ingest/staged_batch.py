"""Staged rows of any feeds, from one machine or many, that are committed together."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core import clock
from ..store import Store, Transaction, db, tallies
from ..store.staged import Outcome, Staged, Target, stage
from ..store.workers import Workers
from . import history, rejects
from .derived import update_derived
from .report import EXAMPLES, Report


@dataclass
class StagedBatch:
    scratch: Path
    report: Report = field(default_factory=Report)
    rows: Counter[str] = field(default_factory=Counter)  # by feed
    targets: dict[str, Target] = field(default_factory=dict)
    staged: dict[str, Staged] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # of the inputs, by `source`
    simulated: bool = False

    def add(self, other: "StagedBatch") -> None:
        self.report.add(other.report)
        self.rows += other.rows
        self.targets |= other.targets
        self.names |= other.names
        self.simulated |= other.simulated
        for name, files in other.staged.items():
            self.add_staged(name, files)

    def add_staged(self, name: str, files: Staged) -> None:
        for day, paths in files.items():
            self.staged.setdefault(name, {}).setdefault(day, []).extend(paths)

    def set_aside(self, feed: str, sql: str, /, **values: Any) -> int:
        """`sql` gives `file`, `line`, `reason` and `text`. Returns how many rows it gave."""
        [(count,)] = db.rows(f"SELECT count(*) FROM ({sql})", **values)
        if count:
            sql, values = rejects.scrubbed(sql), {**values, "now": clock.now()}
            self.report.feeds[feed]["set_aside"] += count
            if len(self.report.examples) < EXAMPLES:
                first = f"SELECT file, line, reason FROM ({sql}) ORDER BY file, line LIMIT {EXAMPLES}"
                self.report.examples += db.table(first, **values).to_pylist()
            self.add_staged(rejects.TABLE, stage(rejects.TARGET, self.scratch, sql, **values))
        return int(count)

    def commit(self, store: Store, workers: Workers, entry: history.Entry | None) -> Report:
        with store.transaction(workers) as transaction:
            outcomes: dict[Target, Outcome] = defaultdict(Outcome)
            for name in self.rows:
                outcomes[self.targets[name]].add(self._commit_feed(transaction, name))
            for target, outcome in outcomes.items():
                outcome.simulated |= self.simulated
                self.report.notes += outcome.notes + target.finish(transaction, outcome)
                if outcome.simulated:
                    transaction.metadata["simulated"] = True
            transfers = [outcome for target, outcome in outcomes.items() if target.subject == "transfers"]
            update_derived(transaction, store.snapshot(), [span for outcome in transfers for span in outcome.touched])
            if rejects.TABLE in self.staged:
                rejects.TARGET.commit(transaction, self.staged[rejects.TABLE])
            for name, counts in self.report.feeds.items():
                tallies.note_counts(transaction, name, counts)
            if entry and self.rows:
                lasting = [name for name, target in self.targets.items() if not target.withdraw]
                simulated = any(outcome.simulated for outcome in outcomes.values())
                history.note(transaction, entry, self.report, lasting, simulated)
        return self.report

    def _commit_feed(self, transaction: Transaction, name: str) -> Outcome:
        outcome = self.targets[name].commit(transaction, dict(sorted(self.staged[name].items())))
        refused = 0
        if outcome.refused:
            sql = f"""
                SELECT file, NULL::BIGINT AS line, reason, text FROM {db.parquet("paths")} JOIN names USING (source)"""
            names = pa.table({"source": list(self.names), "file": list(self.names.values())})
            refused = self.set_aside(name, sql, paths=outcome.refused, names=names)
        self.report.feeds[name].update(loaded=outcome.loaded, repeated=self.rows[name] - outcome.loaded - refused)
        tallies.note_events(transaction, name, self.targets[name].subject, outcome.touched)
        return outcome
