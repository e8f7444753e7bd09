"""The sums of the selected transfers in a window, from raw records' rollups and from aggregated rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from itertools import pairwise

import pyarrow as pa

from ...core.clock import Bin, Window, merged
from ...core.errors import QueryError
from ...core.sql import Sql
from ...rollup.fields import Measure, Sum, scan
from ...rollup.filters import fold_case
from ...rollup.planner import Plan
from ...rollup.reader import MAX_ROWS, TOO_MANY_ROWS, Grouping, RollupReader
from ...store import Snapshot
from ...store.columns import Columns, DictionaryColumn, sum_by
from ...store.reader import Reader
from .. import coverage
from ..endpoints import DERIVED
from ..schema import AGGREGATED_SUMS, IMPORTED, RAW, RESOLUTIONS, SHOWN_MEASURES, SUMS_OF, fraction_sql
from .filter import TransferFilter

MAX_PRORATED = 100_000_000  # aggregated rows times bins, which is some seconds of work


def read(
    reader: Reader,
    transfer_filter: TransferFilter,
    window: Window,
    by: Sequence[str],
    bin: Bin | None,
    base_tables: Sequence[str] = (RAW, IMPORTED),
    measures: tuple[str, ...] = SHOWN_MEASURES,
) -> Columns:
    """Returns the sums by `time`, if there is a bin, and then by the dimensions. They may be narrowed and shared."""
    grouping, frames = Grouping(tuple(by), bin, measures), []
    for base_table in base_tables:
        if SUMS_OF[base_table].span(reader.snapshot):
            rollups = RollupReader(reader, SUMS_OF[base_table], transfer_filter.row_filter(reader.snapshot, base_table))
            plan = rollups.plan(window, by, bin)
            if plan.segments:
                frames.append(rollups.sum(plan, grouping))
            if base_table == IMPORTED:
                frames += _prorate(reader, transfer_filter, plan, grouping)
    return add_up(frames, grouping.keys, measures)


def add_up(frames: Sequence[Columns], keys: Sequence[str], measures: Sequence[str]) -> Columns:
    """Adds up frames that each have one row for a set of keys. Labels that differ only in case become one."""
    sums = frames[0] if len(frames) == 1 else sum_by(frames, keys, measures)
    respelled = {key: column for key in keys if key != "time" and (column := unify_spellings(sums[key])) is not None}
    return sum_by([Columns(sums, **respelled)], keys, measures) if respelled else sums


def regroup(sums: pa.Table, keys: Sequence[str], measures: Sequence[str] = SHOWN_MEASURES) -> pa.Table:
    """Adds rows up by fewer dimensions, or across stores."""
    return add_up([sum_by([Columns.of(sums.select([*keys, *measures]))], keys, measures)], keys, measures).table()


def unify_spellings(column: DictionaryColumn) -> DictionaryColumn | None:
    """Gives labels that differ only in letter case the first of their spellings. Returns None if none do."""
    labels = sorted(filter(None, set(column.values)), reverse=True)
    spellings = dict(zip(map(fold_case, labels), labels, strict=True))
    return column.map(lambda label: label and spellings[fold_case(label)]) if len(spellings) < len(labels) else None


def _prorate(reader: Reader, transfer_filter: TransferFilter, plan: Plan, grouping: Grouping) -> list[Columns]:
    """Prorates aggregated rows over the bins that are finer than they are, since no rollup that fine has them."""
    snapshot, prorated = reader.snapshot, []
    breaks = transfer_filter.row_filter(snapshot, IMPORTED).breaks()
    for resolution in RESOLUTIONS[1:]:
        spans = merged([span for finer, span in plan.spans if finer < resolution])
        # Without bins the spans are a window's two edges, and the files between those are not needed.
        for group in [[span] for span in spans] if len(spans) <= 2 else [spans]:
            if rows := _select_prorated(snapshot, transfer_filter, resolution, _cut(group, breaks), grouping):
                prorated.append(rows)
    if not prorated:
        return []
    keys = [f'"{name}"' for name in grouping.by]
    if grouping.bin:
        keys.insert(0, f"{grouping.bin.floor_sql('cut_start')} AS time")
    stored = {measure.name for measure in AGGREGATED_SUMS.measures}
    sums = [f"coalesce(sum({name if name in stored else 0}), 0) AS {name}" for name in grouping.measures]
    rows = Sql.join("UNION ALL", prorated)
    table = reader.table(f"SELECT {', '.join(keys + sums)} FROM ($rows) GROUP BY ALL LIMIT {MAX_ROWS + 1}", rows=rows)
    if table.num_rows > MAX_ROWS:
        raise QueryError(TOO_MANY_ROWS)
    return [sum_by([Columns.of(table)], grouping.keys, grouping.measures)]  # which sorts them


def _cut(spans: Iterable[Window], breaks: Sequence[datetime]) -> list[Window]:
    edges = (
        sorted({span.start, span.end, *(time for time in breaks if span.start < time < span.end)}) for span in spans
    )
    return [Window(start, end) for own in edges for start, end in pairwise(own)]


def _select_prorated(
    snapshot: Snapshot, transfer_filter: TransferFilter, resolution: Bin, spans: list[Window], grouping: Grouping
) -> Sql | None:
    """Returns a row for each selected aggregated row of this resolution and each bin of the spans that it overlaps."""
    files, bin = list(snapshot.files(coverage.table(resolution), *spans)), grouping.bin
    if not files or not (rows := coverage.counted_rows(snapshot, resolution, spans[0].join(spans[-1]))):
        return None
    if bin and sum(file.rows for file in files) * (resolution.width / bin.width) > MAX_PRORATED:
        raise QueryError(f"bin: the window has too many rows of a {resolution.noun} to cut so finely. Use a wider bin.")
    reach = reduce(Window.join, (file.span for file in files if file.span))
    cuts = [cut for span in spans for cut in (bin.cut(span) if bin else [span]) if cut.overlaps(reach)]
    # Rows are selected before they are cut, which multiplies them. Only an exclusion depends on the cut's time.
    row_filter = transfer_filter.row_filter(snapshot, IMPORTED)
    with_sites = bool({*grouping.by, *row_filter.columns()} & set(DERIVED))
    rows = transfer_filter.model_copy(update={"without": ()}).select(snapshot, rows, "start", IMPORTED, with_sites)
    # Counts go to the cut in which a row ends, so only a spread measure needs the other cuts.
    is_spread = any(isinstance(m, Sum) and m.spread and m.name in grouping.measures for m in AGGREGATED_SUMS.measures)
    overlap = '"end" > cut_start AND ' + ("start < cut_end" if is_spread else '"end" <= cut_end')
    # The cut's edges are in milliseconds from the row's start.
    edges = """
        epoch_ms("end") - epoch_ms(start) AS length, "end" <= cut_end AS is_last,
        greatest(epoch_ms(cut_start) - epoch_ms(start), 0) AS since,
        least(epoch_ms(cut_end) - epoch_ms(start), length) AS until"""
    if len(cuts) == 1:  # a window's edge, which needs no join
        text = f"SELECT *, {edges} FROM (SELECT *, $first AS cut_start, $last AS cut_end FROM ($rows)) WHERE {overlap}"
    else:  # Thousands of rows have the same period, so the periods are cut first.
        text = f"""
            WITH periods AS (SELECT DISTINCT start, "end" FROM ($stored)),
                 cuts AS (SELECT unnest($starts) AS cut_start, unnest($ends) AS cut_end)
            FROM ($rows) JOIN (SELECT *, {edges} FROM periods, cuts WHERE {overlap}) USING (start, "end")"""
    starts, ends = [cut.start for cut in cuts], [cut.end for cut in cuts]
    stored = scan((), list(map(snapshot.path, files)))
    return Sql(
        f"SELECT * REPLACE ({', '.join(map(_prorate_measure, AGGREGATED_SUMS.measures))}) FROM ($pairs) WHERE $counts",
        pairs=Sql(text, rows=rows, stored=stored, starts=starts, ends=ends, first=starts[0], last=ends[0]),
        counts=replace(row_filter, conditions=()).sql("cut_start"),
    )


def _prorate_measure(measure: Measure) -> str:
    name = measure.name
    if isinstance(measure, Sum) and measure.spread:
        return f"{fraction_sql(name, 'until', 'length')} - {fraction_sql(name, 'since', 'length')} AS {name}"
    return f"{name} * is_last::INTEGER AS {name}"
