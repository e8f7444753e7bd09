"""The `attempts` resource: raw records, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from time import monotonic
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, create_model

from ...core.clock import DAY, HOUR, TEN_MINUTES, Window, merged
from ...core.sql import Sql
from ...query.query import CommaList, ListQuery
from ...query.result import Result
from ...query.session import Session
from ...rollup.fields import scan
from ...rollup.filters import Scanner
from ...store import File, Snapshot, db
from ...store.columns import Columns
from ...store.reader import Reader
from ...store.row_groups import row_groups
from ..endpoints import SiteColumns, site_columns
from ..error_patterns import id_sql, with_patterns
from ..schema import COUNTS, RATE, RAW, RECORD
from . import sums
from .errors import PatternIds
from .filter import TransferFilter

Outcome = Literal["succeeded", "failed", "aborted", "unrated"]

_FIRST_REACH = 6 * HOUR.width
# How long `first_found` searches further back for someone who waits, once it has rows and while it has none.
SECONDS_WITH_ROWS, SECONDS_WITHOUT = 0.25, 6
_MAX_BINS, _FIRST_SEARCHED = 200, 10_000
# File names keep their letter case: folding millions of them would take longer than reading them.
_SEARCH = """contains(src_url, $search) OR contains(dst_url, $search)
             OR contains(lower(job_id), $folded) OR contains(lower(error), $folded)"""

_SHOWN = {field.name: field for field in RECORD if field.title and field.name not in COUNTS}
# The columns that are not fields of the schema as they stand, each with its declaration and its SQL.
_DERIVED: dict[str, tuple[Any, str]] = {
    "start": ((datetime | None, Field(description="Null if the record had no credible start.")), "start"),
    "end": (datetime, '"end"'),
    "outcome": (Outcome, f"CASE {' '.join(f'WHEN {count} > 0 THEN {count!r}' for count in COUNTS)} ELSE 'unrated' END"),
    "bytes": ((int, Field(description="0 unless it succeeded or is unrated.")), "bytes"),
    "src": (str, "src_endpoint"),
    "dst": (str, "dst_endpoint"),
    # An alias that is no host name gives no address. The checks keep a message from bending the link.
    "log_link": (
        (str | None, Field(description="The job's page on its FTS server.")),
        r"""CASE WHEN technology = 'fts' AND regexp_full_match(instance, '[\w-]+(\.[\w-]+)+')
                 THEN 'https://' || instance || ':8449/fts3/ftsmon/#/job/' || url_encode(job_id) END""",
    ),
    "rate": ((float | None, Field(description="A success's bytes a second, over the time of its copy.")), RATE),
}
# A script may count on the places of these in a CSV file, so new fields go after them.
_FIRST = (
    *("start", "end", "outcome", "bytes", "vo", "technology", "instance", "activity", "src", "dst"),
    *("src_endpoint", "dst_endpoint", "src_url", "dst_url", "job_id", "file_id", "error", "log_link"),
)
_NAMES = list(dict.fromkeys([*_FIRST, *_SHOWN, *_DERIVED]))
_DECLARATIONS: dict[str, Any] = {n: _DERIVED[n][0] if n in _DERIVED else _SHOWN[n].model_field for n in _NAMES}
Attempt = create_model("Attempt", **_DECLARATIONS)
_TYPES = {"start": pa.timestamp("us"), "end": pa.timestamp("us"), "rate": pa.float64()}
SCHEMA = pa.schema({n: _SHOWN[n].arrow_type if n in _SHOWN else _TYPES.get(n, pa.string()) for n in _NAMES})
_NONE = SCHEMA.empty_table()


class Attempts(TransferFilter, ListQuery):
    """Single attempts that ended in the window, newest first. Aggregated rows have none."""

    resource = "attempts"
    Row = Attempt
    PUBLIC = ("pattern", "log_link", *(name for name, field in _SHOWN.items() if field.public))

    outcome: Annotated[tuple[Outcome, ...], CommaList] = ()
    pattern: PatternIds = ()
    search: Annotated[
        str,
        Field(max_length=1000, description="Text in a file's URL or, in any letter case, its job id or error."),
    ] = ""

    def read(self, reader: Reader, window: Window) -> Result:
        """Reads file by file, the latest first. Each file's rows are cached, so a refresh reads little."""
        rows = _NONE
        for bins in self._slices(reader, window):
            found = [
                (times, file)
                for file in reader.snapshot.files(RAW, *bins)
                if (times := _find_end_times(reader, file, bins))
            ]
            for times, file in sorted(found, key=lambda pair: pair[0].end, reverse=True):
                if not self._is_complete(rows, times.end):
                    newest = self._read_newest(reader, reader.snapshot.path(file), times)
                    rows = self._take_newest(pa.concat_tables([rows, newest])) if newest.num_rows else rows
            if rows.num_rows >= self.needed:
                break
        return Result(window, rows)

    def _is_complete(self, rows: pa.Table, end: datetime) -> bool:
        """Tells whether nothing that ended before this time could be among the rows."""
        return rows.num_rows >= self.needed and bool(db.aware(rows["end"][-1].as_py()) >= end)

    def _kinds(self) -> Sequence[str]:
        return ("failed",) if self.pattern else self.outcome or COUNTS

    def _slices(self, reader: Reader, window: Window) -> Iterator[list[Window]]:
        """Yields the bins in which the rollups count such attempts: the newest that hold enough, then ever more."""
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
        return replace(partials, rows=self._take_newest(partials.rows))

    def _take_newest(self, rows: pa.Table) -> pa.Table:
        # By what is shown, so that the pages of a federation fit together like those of one store.
        order = [("end", "descending"), *((name, "ascending") for name in SCHEMA.names if name != "end")]
        return rows.take(pc.sort_indices(rows, order)[: self.needed])

    def _read_newest(self, reader: Reader, path: str, times: Window) -> pa.Table:
        snapshot = reader.snapshot

        def read() -> pa.Table:
            find = self._search_text if self.search or self.pattern else self._scan_labels
            numbers = find(snapshot, path, times)
            return _fetch(path, numbers, site_columns(snapshot, RAW, self.names)) if len(numbers) else _NONE

        wanted = self.row_filter(snapshot), self.outcome, self.pattern, self.search, self.needed
        return reader.results.get((wanted, path, times), read)

    def _scan_labels(self, snapshot: Snapshot, path: str, times: Window) -> np.ndarray:
        """Returns the numbers of the latest rows that are needed, and of any that are as late."""
        scanner = Scanner(RECORD, self.row_filter(snapshot), "end", use_cache=False)
        numbers, ends = np.zeros(0, np.intp), np.zeros(0, "M8[us]")
        for group, rows in scanner.select([path], [times]):
            if len(ends) >= self.needed and group.span.end <= db.aware(ends.min().item()):
                break
            found = Columns(scanner.read(group, ["end", *self.outcome], rows), number=group.first + group.numbers(rows))
            found = found.rows(np.any([found[kind] for kind in self.outcome], axis=0)) if self.outcome else found
            numbers, ends = np.append(numbers, found["number"]), np.append(ends, found["end"])
            if len(ends) > self.needed:
                is_late = ends >= np.partition(ends, -self.needed)[-self.needed]
                numbers, ends = numbers[is_late], ends[is_late]
        return numbers

    def _search_text(self, snapshot: Snapshot, path: str, times: Window) -> np.ndarray:
        """Does what `_scan_labels` does, for a query that must read URLs or errors."""
        conditions = [
            '"end" >= $start AND "end" < $end',
            " OR ".join(f"{outcome} > 0" for outcome in self.outcome),
            _SEARCH if self.search else "",
            "failed > 0" if self.pattern else "",
        ]
        rows = f"""
            SELECT file_row_number AS number, "end" {", error, error_scope" if self.pattern else ""}
            FROM ($records) WHERE ({") AND (".join(filter(None, conditions))})"""
        if self.pattern:
            rows = f"FROM ({with_patterns(rows)}) WHERE {id_sql('pattern')} IN $ids"
        sql = Sql(
            f'SELECT number FROM ({rows}) QUALIFY rank() OVER (ORDER BY "end" DESC) <= $count',
            records=self.select(snapshot, scan(RECORD, [path], numbered=True)),
            start=times.start,
            end=times.end,
            search=self.search,
            folded=self.search.lower(),
            ids=self.pattern,
            count=self.needed,
        )
        return np.asarray(db.table(sql)["number"])


def _fetch(path: str, numbers: np.ndarray, sites: SiteColumns) -> pa.Table:
    """Reads rows of a file by their numbers. Only their row groups are unpacked."""
    columns = ", ".join(f'{_DERIVED[name][1] if name in _DERIVED else name} AS "{name}"' for name in _NAMES)
    sql = f"SELECT {columns} FROM ($records) WHERE file_row_number IN $numbers"
    rows = db.table(sql, records=scan(RECORD, [path], numbered=True), numbers=numbers.tolist())
    for end in ("src", "dst"):
        rows = rows.set_column(_NAMES.index(end), end, [list(map(sites.find_site, rows[end].to_pylist()))])
    return rows.cast(SCHEMA)


def _find_end_times(reader: Reader, file: File, bins: list[Window]) -> Window | None:
    """Returns when a file's attempts in these bins can have ended, by its footer."""
    spans = [group.span for group in row_groups(reader.snapshot.path(file), "end", bins)]
    return reduce(Window.join, spans).clip(bins[0].join(bins[-1])) if spans else None


def first_found(session: Session, query: Attempts) -> Result:
    """Searches ever further back, and stops early with what it has, since someone waits. The result has the window."""
    window, began, reach = query.window(session), monotonic(), _FIRST_REACH
    while query.search and reach < window.length:
        result = session.query(query.within(Window(window.end - reach, window.end)))
        if result.next or monotonic() - began > (SECONDS_WITH_ROWS if result.rows.num_rows else SECONDS_WITHOUT):
            return result
        reach *= 2
    return session.query(query)


def every_page(session: Session, query: Attempts) -> Iterator[Result]:
    """Yields all of a query's attempts. Each page narrows the window, since a growing offset would read ever more."""
    window, offset = query.window(session), 0
    while True:
        result = session.query(query.convert_to(Attempts, limit=10_000, offset=offset).within(window))
        yield result
        if not result.next:
            return
        ends = [db.aware(end) for end in result.rows["end"].to_pylist()]
        rest = Window(window.start, TEN_MINUTES.after(ends[-1]))
        window, offset = rest, (offset if rest == window else 0) + sum(end < rest.end for end in ends)
