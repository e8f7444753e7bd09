"""The `attempts` resource: raw records, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from time import monotonic
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ...core.clock import DAY, HOUR, TEN_MINUTES, Window, merged
from ...query.query import CommaList, ListQuery
from ...query.redaction import PRIVATE
from ...query.result import Result
from ...query.session import Session
from ...store import File, db
from ...store.columns import Columns
from ...store.db import Lookup
from ...store.reader import Reader
from ...store.row_groups import blocks
from ..endpoints import JOIN_ONE, directory, places
from ..error_patterns import id_sql, with_patterns
from ..schema import COUNTS, RAW
from . import sums
from .attempt import SCHEMA, Attempt, Outcome, fetched
from .errors import PatternIds
from .filter import TransferFilter
from .picking import Picker

_FIRST_REACH, _SECONDS_WITH_ROWS, _SECONDS_WITHOUT = 6 * HOUR.width, 0.25, 6
_MAX_BINS, _FIRST_SEARCHED = 200, 10_000
# File names keep their letter case: folding millions of them would take longer than reading them.
_SEARCH = """contains(src_url, $search) OR contains(dst_url, $search)
             OR contains(lower(job_id), $folded) OR contains(lower(error), $folded)"""
_NONE = SCHEMA.empty_table()


class Attempts(TransferFilter, ListQuery):
    """Single attempts that ended in the window, newest first. Aggregated rows have none."""

    resource = "attempts"
    Row = Attempt

    outcome: Annotated[tuple[Outcome, ...], CommaList] = ()
    pattern: PatternIds = ()
    search: Annotated[
        str,
        PRIVATE,
        Field(max_length=1000, description="Text in a file's URL or, in any letter case, its job id or error."),
    ] = ""

    def read(self, reader: Reader, window: Window) -> Result:
        """File by file, the latest first. Each file's share is cached, so a refresh reads little."""
        rows = _NONE
        for bins in self._slices(reader, window):
            found = [
                (times, file) for file in reader.snapshot.files(RAW, *bins) if (times := _times(reader, file, bins))
            ]
            for times, file in sorted(found, key=lambda pair: pair[0].end, reverse=True):
                if not self._is_complete(rows, times.end):
                    newest = self._newest(reader, reader.snapshot.path(file), times)
                    rows = self._first(pa.concat_tables([rows, newest])) if newest.num_rows else rows
            if rows.num_rows >= self.needed:
                break
        return Result(window, rows)

    def _is_complete(self, rows: pa.Table, end: datetime) -> bool:
        """Whether nothing that ended before this time could be among the rows."""
        return rows.num_rows >= self.needed and bool(db.aware(rows["end"][-1].as_py()) >= end)

    def _kinds(self) -> Sequence[str]:
        return ("failed",) if self.pattern else self.outcome or COUNTS

    def _slices(self, reader: Reader, window: Window) -> Iterator[list[Window]]:
        """The bins that have such attempts, by the rollups: the newest that hold enough, then ever more."""
        stored = reader.snapshot.span(RAW)
        if not (stored and stored.overlaps(window)):
            return
        window = TEN_MINUTES.widen(window.clip(stored))
        bin = next((bin for bin in (TEN_MINUTES, HOUR) if window.length / bin.width <= _MAX_BINS), DAY)
        kinds, wanted = self._kinds(), max(self.needed, _FIRST_SEARCHED * bool(self.search or self.pattern))
        count, bins = 0, list[Window]()
        for row in reversed(db.records(sums.read(reader, self, window, (), bin, [RAW], (*COUNTS, "active")).table())):
            found = sum(row[kind] for kind in kinds)
            if found or (row["active"] and "unrated" in kinds):
                bins, count = [Window(row["time"], bin.after(row["time"])).clip(window), *bins], count + found
            if count >= wanted:
                yield merged(bins)
                wanted, count, bins = 4 * wanted, 0, []
        if bins:
            yield merged(bins)

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=self._first(partials.rows))

    def _first(self, rows: pa.Table) -> pa.Table:
        # By what is shown, so that the pages of a federation fit together like those of one store.
        order = [("end", "descending"), *((name, "ascending") for name in SCHEMA.names if name != "end")]
        return rows.take(pc.sort_indices(rows, order)[: self.needed])

    def _newest(self, reader: Reader, path: str, times: Window) -> pa.Table:
        known = places(reader.snapshot, RAW, names=self.names)

        def read() -> pa.Table:
            is_plain = not (self.search or self.pattern)
            numbers = self._picked(reader, path, times) if is_plain else self._searched(known, path, times)
            return fetched(path, numbers, directory(known)["site"]) if len(numbers) else _NONE

        wanted = self.timeless(), self.outcome, self.pattern, self.search, self.needed
        return reader.results.get((wanted, path, times, known), read)

    def _picked(self, reader: Reader, path: str, times: Window) -> np.ndarray:
        """The numbers of the latest rows that are needed, and of any that are as late."""
        picker = Picker(reader.snapshot, self, RAW, "end", keep=False)
        numbers, ends = np.zeros(0, np.intp), np.zeros(0, "M8[us]")
        for block, rows in picker.picked([path], [times]):
            if len(ends) >= self.needed and block.span.end <= db.aware(ends.min().item()):
                break
            found = Columns(
                picker.columns(block, ["end", *self.outcome], rows), number=block.first + block.numbers(rows)
            )
            found = found.rows(np.any([found[kind] for kind in self.outcome], axis=0)) if self.outcome else found
            numbers, ends = np.append(numbers, found["number"]), np.append(ends, found["end"])
            if len(ends) > self.needed:
                is_late = ends >= np.partition(ends, -self.needed)[-self.needed]
                numbers, ends = numbers[is_late], ends[is_late]
        return numbers

    def _searched(self, known: Lookup, path: str, times: Window) -> np.ndarray:
        """The same, where text must be read to tell."""
        values: dict[str, Any] = {"path": path, "start": times.start, "end": times.end, "count": self.needed}
        sql = f'SELECT number FROM ({self._matching(values)}) QUALIFY rank() OVER (ORDER BY "end" DESC) <= $count'
        return np.asarray(db.table(sql, places=known, **values)["number"])

    def _matching(self, values: dict[str, Any]) -> str:
        values |= {"search": self.search, "folded": self.search.lower(), "ids": list(self.pattern)}
        conditions = [
            self.where(values, '"end"'),
            " OR ".join(f"{outcome} > 0" for outcome in self.outcome),
            _SEARCH if self.search else "",
            "failed > 0" if self.pattern else "",
        ]
        sql = f"""
            SELECT file_row_number AS number, "end" {", error, error_scope" * bool(self.pattern)}
            FROM {db.parquet("path")} {JOIN_ONE.format(places="places")}
            WHERE "end" >= $start AND "end" < $end AND ({") AND (".join(filter(None, conditions))})"""
        return f"FROM ({with_patterns(sql)}) WHERE {id_sql('pattern')} IN $ids" if self.pattern else sql


def _times(reader: Reader, file: File, bins: list[Window]) -> Window | None:
    """When a file's attempts in these bins can have ended, by its footer."""
    spans = [block.span for block in blocks(reader.snapshot.path(file), "end", bins)]
    return reduce(Window.join, spans).clip(bins[0].join(bins[-1])) if spans else None


def first_found(session: Session, query: Attempts) -> Result:
    """For someone who waits: a search goes ever further back, and ends early with what it has. See its window."""
    window, began, reach = query.window(session), monotonic(), _FIRST_REACH
    while query.search and reach < window.length:
        result = session.query(query.within(Window(window.end - reach, window.end)))
        if result.next or monotonic() - began > (_SECONDS_WITH_ROWS if result.rows.num_rows else _SECONDS_WITHOUT):
            return result
        reach *= 2
    return session.query(query)


def every_page(session: Session, query: Attempts) -> Iterator[Result]:
    """All of a query's attempts. Each page narrows the window, since a growing offset would read ever more."""
    window, offset = query.window(session), 0
    while True:
        result = session.query(query.convert_to(Attempts, limit=10_000, offset=offset).within(window))
        yield result
        if not result.next:
            return
        ends = [db.aware(end) for end in result.rows["end"].to_pylist()]
        rest = Window(window.start, TEN_MINUTES.after(ends[-1]))
        window, offset = rest, (offset if rest == window else 0) + sum(end < rest.end for end in ends)
