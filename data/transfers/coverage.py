"""What each aggregated row adds to the figures: only what finer data of the same link and labels lacks.

Finer data is records, shorter rows, and rows of the same period that another load or table gave with more labels.

A row that `claims` some of it has its *residual* stored beside it. The periods table lists the periods of all rows.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from operator import itemgetter

import pyarrow as pa

from ..core import units
from ..core.clock import BINS, DAY, HOUR, MONTH, TEN_MINUTES, Bin, Window, merged
from ..core.sql import Sql
from ..rollup.fields import Attribute, scan
from ..rollup.spec import partition_name
from ..store import Snapshot, Transaction, db
from ..store.reader import Reader
from ..topology.sites import UNKNOWN, topology
from .claims import LABEL_FIELDS, LABELS, Amount, compute_residuals
from .overlaps import SERVICES, THIRD_PARTY
from .schema import (
    COUNTS,
    FULL,
    IMPORTED,
    PERIODS,
    RAW,
    RECORD,
    RECORD_SUMS,
    REPLACED,
    RESOLUTIONS,
    SUMS,
    longest,
    prorated_sql,
    resolution_sql,
)
from .write import frozen

SPAN = ("start", '"end" - INTERVAL 1 MILLISECOND')  # of a row
IDENTITY = f'start, "end", src, dst, {", ".join(LABELS)}'
# A stored row also has its period, `src`, `dst`, the sums and `loads`. See `write/aggregated.py`.
ROW_FIELDS = (
    *LABEL_FIELDS,
    Attribute("load_order", type="BIGINT"),
    Attribute("other_cells", type="UBIGINT"),
    Attribute("label_columns", default=""),
)
_MAX_ROWS = 200_000  # that are reviewed at once, unless their periods overlap; they take about 200 MB
_RESIDUALS = "transfers/residuals"
_TOTALS = ", ".join(f"sum({name})::BIGINT AS {name}" for name in SUMS)
_ADDS_SOMETHING = f"greatest({', '.join(SUMS)}) > 0"


def table(resolution: Bin) -> str:
    return f"{IMPORTED}/{resolution.name}"


def replaced_table(resolution: Bin) -> str:
    return f"{REPLACED}/{resolution.name}"


def _residual_table(resolution: Bin) -> str:
    return f"{_RESIDUALS}/{resolution.name}"


def counted_rows(snapshot: Snapshot, resolution: Bin, window: Window) -> Sql | None:
    """Returns a query of the aggregated rows kept at a resolution that touch the window, or None if there are none.

    It has `start`, `end`, every dimension, and the summed measures, less what finer data accounts for.
    """
    paths = snapshot.paths(table(resolution), window)
    if not paths:
        return None
    touches = Sql('start < $end AND "end" > $start', start=window.start, end=window.end)
    rows = Sql(
        f"SELECT {IDENTITY}, '' AS superseded_by, {_TOTALS} FROM ($rows) WHERE $touches GROUP BY ALL",
        rows=scan(ROW_FIELDS, paths),
        touches=touches,
    )
    if residuals := snapshot.paths(_residual_table(resolution), window):
        rows = Sql(
            f"""
            WITH residuals AS (SELECT {IDENTITY}, superseded_by, {", ".join(SUMS)} FROM ($residuals) WHERE $touches)
            FROM ($rows) ANTI JOIN residuals USING ({IDENTITY})
            UNION ALL BY NAME FROM residuals WHERE {_ADDS_SOMETHING}""",
            rows=rows,
            residuals=scan(LABEL_FIELDS, residuals),
            touches=touches,
        )
    return Sql("SELECT * RENAME (src AS src_endpoint, dst AS dst_endpoint) FROM ($rows)", rows=rows)


def finest_bin(reader: Reader, window: Window) -> Bin:
    """Returns the finest bin that is no shorter than any counted row in the window."""
    spans = [span for periods in reader.snapshot.paths(PERIODS) for span in _list_counted_spans(periods)]
    return max((bin for bin, span in spans if span.overlaps(window)), default=TEN_MINUTES)


@lru_cache(maxsize=4)
def _list_counted_spans(periods: str) -> list[tuple[Bin, Window]]:
    """Returns the spans of time with counted rows, each with the finest bin that its rows fit."""
    fitting = defaultdict(list)
    for period in sorted({period for period, _, is_left_out in _read_periods(periods) if not is_left_out}):
        fitting[next((bin for bin in BINS.values() if period.length <= longest(bin)), MONTH)].append(period)
    return [(bin, span) for bin, windows in fitting.items() for span in merged(windows)]


def rows_left_out(reader: Reader) -> int:
    """Counts the rows that add nothing, since finer data accounts for all of them."""
    periods = (period for path in reader.snapshot.paths(PERIODS) for period in _read_periods(path))
    return sum(rows for _, rows, is_left_out in periods if is_left_out)


@lru_cache(maxsize=4)
def _read_periods(path: str) -> list[tuple[Window, int, bool]]:
    rows = db.rows(f'SELECT start, "end", rows, left_out FROM {db.parquet("path")}', path=path)
    return [(Window(start, end), count, is_left_out) for start, end, count, is_left_out in rows]


def look_up_sites(snapshot: Snapshot, rows: Sql) -> pa.Table:
    """Returns each `name` in the rows' `src` and `dst`, with its `site` and its `key`.

    Both are the same for all spellings and aliases of a site. Two hosts of one site differ in their keys.
    """
    sites = topology(snapshot)
    sql = "SELECT DISTINCT unnest([src, dst]) FROM (SELECT DISTINCT src, dst FROM ($rows))"
    names = [name for (name,) in db.rows(sql, rows=rows)]
    columns = {
        "name": names,
        "key": [(name if "." in name else sites.of_name(name).name).lower() for name in names],
        "site": [sites.of_host(name).name.lower() for name in names],
    }
    return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))


def clear(transaction: Transaction) -> None:
    """Drops the residuals and the periods, which a `review` of all time makes again."""
    for name in (PERIODS, *map(_residual_table, RESOLUTIONS)):
        transaction.drop(name)


def review(transaction: Transaction, touched: Sequence[Window]) -> tuple[list[Window], list[str]]:
    """Works out the residuals where rows or records changed. The rollups of records must be up to date.

    Returns the periods whose residuals changed, and notes for the user.
    """
    changed, reduced = [], 0
    for window in _find_affected(transaction, touched) if touched else ():
        rows = _read_rows(transaction, table, window)
        residuals = _find_residuals(transaction, rows, window) if rows else _RESIDUAL_SCHEMA.empty_table()
        periods, count = _store_residuals(transaction, residuals, window)
        _store_periods(transaction, rows, residuals, window)
        changed += periods
        reduced += count
    note = (
        f"Records or finer rows have the same link, labels and time as {units.counted(reduced, 'aggregated row')}, "
        "so only the difference counts."
    )
    return changed, [note] if reduced else []


def _find_affected(snapshot: Snapshot, touched: Sequence[Window]) -> list[Window]:
    """Returns windows that cut no row, and together hold every row that the change can affect."""
    periods = [period for path in snapshot.paths(PERIODS) for period, *_ in _read_periods(path)]
    periods += [file.span for bin in RESOLUTIONS for file in snapshot.files(table(bin), *touched) if file.span]
    clusters: list[Window] = []
    for period in sorted(periods):
        if clusters and clusters[-1].overlaps(period):
            clusters[-1] = clusters[-1].join(period)
        else:
            clusters.append(period)
    touched = merged(sorted(touched))
    files = [file for bin in RESOLUTIONS for file in snapshot.files(table(bin))]
    sizes = sorted((file.span.start, file.rows) for file in files if file.span)
    starts, totals = [start for start, _ in sizes], [0, *accumulate(rows for _, rows in sizes)]
    affected = (cluster for cluster in clusters if any(map(cluster.overlaps, touched)))
    batches = groupby(affected, key=lambda cluster: totals[bisect_left(starts, cluster.start)] // _MAX_ROWS)
    return [window for _, own in batches for window in merged(list(own))]


def _read_rows(transaction: Transaction, name_table: Callable[[Bin], str], window: Window) -> Sql | None:
    """Returns a query of the rows that start in the window, from the tables that the function names."""
    paths = [path for resolution in RESOLUTIONS for path in transaction.paths(name_table(resolution), window)]
    if not paths:
        return None
    sql = "FROM ($rows) WHERE start >= $start AND start < $end"
    rows = Sql(sql, rows=scan(ROW_FIELDS, paths), start=window.start, end=window.end)
    transaction.verify_inputs(rows)
    return rows


_RESIDUAL_SCHEMA = pa.schema(
    dict.fromkeys(("start", "end"), pa.timestamp("us"))
    | dict.fromkeys(("src", "dst", *LABELS, "superseded_by"), pa.string())
    | dict.fromkeys(SUMS, pa.int64())
)
_WITH_SITES = "JOIN sites AS source ON source.name = src JOIN sites AS destination ON destination.name = dst"
_FOLDED = ", ".join(f"lower({name})" for name in LABELS)
# An end that names a whole site leaves its host unknown, so it agrees with each host of that site.
_HOSTS = ", ".join(f"if({end}_key = {end}_site, '{UNKNOWN}', {end}_key)" for end in ("src", "dst"))
# The loads that ever gave an identity, each with the label columns of its table. Rows that came together in tables of
# one layout are parts of one whole, and claim nothing of each other. A table with other labels is another witness.
_LOADS = "string_split(trim(coalesce(loads, load_order::VARCHAR, '0')), ' ')"
_ORIGINS = f"list_sort(list_distinct(flatten(list([mark || label_columns FOR mark IN {_LOADS}]))))"
_ROWS = f"""
    WITH totals AS (SELECT {IDENTITY}, {_TOTALS}, max(coalesce(load_order, 0)) AS load_order FROM ($rows) GROUP BY ALL),
    origins AS (SELECT {IDENTITY}, {_ORIGINS} AS origins FROM ($versions) GROUP BY ALL)
    SELECT totals.*, origins, source.site AS src_site, destination.site AS dst_site,
           source.key AS src_key, destination.key AS dst_key
    FROM totals JOIN origins USING ({IDENTITY}) {_WITH_SITES}"""
_WITNESS = f"if(technology IN {SERVICES}, technology, (lower(activity) = '{THIRD_PARTY}')::VARCHAR)"


def _select_contested(rows: Sql, link: str) -> Sql:
    """Returns a query of the links on which rows of other periods, origins or witnesses share some time."""
    return Sql(
        f"""
        SELECT {link} FROM (SELECT DISTINCT {link}, start, "end", origins, {_WITNESS} FROM ($rows))
        QUALIFY start < max("end") OVER (
            PARTITION BY {link} ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )""",
        rows=rows,
    )


def _find_residuals(transaction: Transaction, current: Sql, window: Window) -> pa.Table:
    # Most stores have nothing to claim, which shows quickly if all links are taken for one.
    as_one = Sql(
        "SELECT *, concat(coalesce(loads, load_order::VARCHAR), label_columns) AS origins, 0 AS link FROM ($rows)",
        rows=current,
    )
    has_records = any(transaction.paths(name, window) for name in (RECORD_SUMS.base, RECORD_SUMS.head))
    if not (has_records or db.rows("FROM ($links) LIMIT 1", links=_select_contested(as_one, "link"))):
        return _RESIDUAL_SCHEMA.empty_table()
    replaced = _read_rows(transaction, replaced_table, window)
    versions = Sql.join("UNION ALL BY NAME", [current, replaced] if replaced else [current])
    rows = db.table(_ROWS, rows=current, versions=versions, sites=look_up_sites(transaction, current))
    amounts = Sql(f"SELECT *, [{_FOLDED}, {_HOSTS}] AS labels, '' AS superseded_by FROM rows", rows=rows)
    links = _select_contested(Sql("FROM rows", rows=rows), "src_site, dst_site")
    if records := _sum_records(transaction, rows, window):
        amounts = Sql("$amounts UNION ALL BY NAME FROM records", amounts=amounts, records=records)
        links = Sql("($links) UNION ALL SELECT src_site, dst_site FROM records", links=links, records=records)
    contested = db.table(
        f"""FROM ($amounts) SEMI JOIN ($links) USING (src_site, dst_site)
            ORDER BY src_site, dst_site, start, "end", labels, superseded_by, src, dst, {", ".join(LABELS)}""",
        amounts=amounts,
        links=links,
    )
    found = (row for batch in contested.to_batches(10_000) for row in batch.to_pylist())
    by_link = groupby(found, key=itemgetter("src_site", "dst_site"))
    residuals = [residual for _, own in by_link for residual in compute_residuals(list(map(Amount.of, own)))]
    return pa.Table.from_pylist(residuals, _RESIDUAL_SCHEMA)


def _sum_records(snapshot: Snapshot, rows: pa.Table, window: Window) -> pa.Table | None:
    """Sums the records of each link that has rows, by label, from each start or end of such a row to the next."""
    records = _read_records(snapshot, rows, window)
    if not records:
        return None
    in_step = "last >= step_start AND last < step_end"
    sql = f"""
        WITH edges AS (SELECT DISTINCT src_site, dst_site, unnest([start, "end"]) AS step_start FROM rows),
        steps AS (
            SELECT *, lead(step_start) OVER (PARTITION BY src_site, dst_site ORDER BY step_start) AS step_end FROM edges
        ), daily_steps AS (  -- Joining day by day keeps the work from growing with the square of the window.
            SELECT *, unnest(range(date_trunc('day', step_start)::TIMESTAMP, step_end, INTERVAL 1 DAY)) AS day
            FROM steps
        ), daily_records AS (
            SELECT records.*, source.site AS src_site, destination.site AS dst_site,
                   unnest(generate_series(date_trunc('day', start)::TIMESTAMP, last, INTERVAL 1 DAY)) AS day
            FROM ($records) AS records {_WITH_SITES}
        )
        SELECT src_site, dst_site, step_start AS start, step_end AS "end", superseded_by,
            [{_FOLDED}, '{UNKNOWN}', '{UNKNOWN}'] AS labels,
            {", ".join(f"sum(if({in_step}, {name}, 0))::BIGINT AS {name}" for name in COUNTS)},
            sum(if(start = "end", bytes, {prorated_sql("step_start", "step_end")}))::BIGINT AS bytes
        FROM daily_records JOIN daily_steps USING (src_site, dst_site, day)
        WHERE start < step_end AND last >= step_start AND day = date_trunc('day', greatest(start, step_start))
        GROUP BY ALL"""
    return db.table(sql, rows=rows, records=records, sites=look_up_sites(snapshot, records))


def _read_records(snapshot: Snapshot, rows: pa.Table, window: Window) -> Sql | None:
    """Returns a query of the records, or of their sums in the widest bins that no row's edge cuts.

    Pruned days have only sums, which an edge within a bin then prorates.
    """
    edges = [edge for (edge,) in db.rows('SELECT DISTINCT unnest([start, "end"]) FROM rows', rows=rows)]
    fitting = [bin for bin in (DAY, HOUR, TEN_MINUTES) if all(bin.floor(edge) == edge for edge in edges)]
    columns = f"src_endpoint AS src, dst_endpoint AS dst, {', '.join((*LABELS, 'superseded_by', *SUMS))}"
    if any(map(window.overlaps, frozen.list_spans(snapshot))):
        fitting = [TEN_MINUTES]
    if not fitting:
        paths = snapshot.paths(RAW, window)
        sql = f'SELECT coalesce(start, "end") AS start, "end", "end" AS last, {columns} FROM ($rows)'
        return Sql(sql, rows=scan(RECORD, paths)) if paths else None
    parts = [
        Sql(
            f"""SELECT time AS start, time + {bin.interval_sql} AS "end", {SPAN[1]} AS last, {columns}
                FROM ($rows) WHERE time >= $start AND time < $end""",
            rows=scan(RECORD_SUMS.fields, paths),
            start=bin.floor(window.start),
            end=window.end,
        )
        for name, bin in ((RECORD_SUMS.table(FULL, fitting[0]), fitting[0]), (RECORD_SUMS.head, TEN_MINUTES))
        if (paths := snapshot.paths(name, window))
    ]
    return Sql.join("UNION ALL", parts) if parts else None


def _store_residuals(transaction: Transaction, residuals: pa.Table, window: Window) -> tuple[list[Window], int]:
    """Replaces those of the window. Returns the periods that changed, and how many rows had no residual before."""
    stored = _read_rows(transaction, _residual_table, window)
    if not (stored or residuals.num_rows):
        return [], 0
    columns = ", ".join(f'"{name}"' for name in _RESIDUAL_SCHEMA.names)
    old = (
        Sql(f"SELECT {columns} FROM ($rows)", rows=stored)
        if stored
        else Sql("FROM residuals LIMIT 0", residuals=residuals)
    )
    differing = db.rows(
        f"""SELECT DISTINCT {resolution_sql()}, start, "end"
            FROM ((FROM ($old) EXCEPT FROM residuals) UNION ALL (FROM residuals EXCEPT FROM ($old)))""",
        old=old,
        residuals=residuals,
    )
    sql = f"SELECT count(*) FROM residuals ANTI JOIN ($old) USING ({IDENTITY}) WHERE superseded_by = ''"
    [(added,)] = db.rows(sql, old=old, residuals=residuals)
    for resolution, day in {(BINS[name], DAY.floor(start)) for name, start, _ in differing}:
        name, partition = _residual_table(resolution), partition_name(DAY, day)
        rows = Sql(
            f"FROM residuals WHERE {resolution_sql()} = $resolution AND date_trunc('day', start) = $day",
            residuals=residuals,
            resolution=resolution.name,
            day=day,
        )
        transaction.replace(
            name, partition, _with_rest(rows, transaction.partition_paths(name, partition), window), SPAN
        )
    return merged(sorted(Window(start, end) for _, start, end in differing)), added


def _store_periods(transaction: Transaction, rows: Sql | None, residuals: pa.Table, window: Window) -> None:
    """Lists the window's periods again, with how many rows each has that are `left_out` and that are not."""
    periods = Sql(
        'SELECT start, "end", false AS left_out, 0::BIGINT AS rows FROM residuals LIMIT 0', residuals=residuals
    )
    if rows:
        periods = Sql(
            f"""
            WITH reduced AS (SELECT {IDENTITY}, NOT bool_or({_ADDS_SOMETHING}) AS is_empty FROM residuals GROUP BY ALL)
            SELECT start, "end", coalesce(is_empty, false) AS left_out, count(*) AS rows
            FROM ($rows) LEFT JOIN reduced USING ({IDENTITY}) GROUP BY ALL""",
            rows=rows,
            residuals=residuals,
        )
    transaction.replace(PERIODS, "all", _with_rest(periods, transaction.paths(PERIODS), window), SPAN)


def _with_rest(fresh: Sql, paths: list[str], window: Window) -> Sql:
    """Adds to a window's new rows the stored ones that start outside it."""
    rest = f"UNION ALL BY NAME FROM {db.parquet('paths')} WHERE start < $start OR start >= $end" if paths else ""
    return Sql(f"FROM (($fresh) {rest}) ORDER BY ALL", fresh=fresh, paths=paths, start=window.start, end=window.end)
