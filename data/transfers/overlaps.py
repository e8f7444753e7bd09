"""Matching the witnesses of one copy, so that its bytes count once.

FTS, Rucio and the storage at each end may all report the same copy. Their records are *twins*. Each twin's
`superseded_by` names the technologies of the better ones, and each gains the labels that only worse ones have.

The marks follow from the stored records and the topology alone. Whenever either changes, they are worked out afresh
for the times around the change, so they do not depend on the order of loading.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import combinations

import pyarrow as pa

from ..core.clock import ALL_TIME, DAY, INSTANT, TEN_MINUTES, Window, merged
from ..core.sql import Sql
from ..rollup.fields import scan
from ..rollup.spec import partition_name
from ..store import File, Snapshot, Transaction, db
from ..store.staged import GROUP_ROWS
from ..topology.sites import UNKNOWN, Topology, network, topology
from .schema import ENDS, LONGEST_SPAN, RAW, RECORD, SPAN, SUPERSEDING
from .write import frozen

SERVICES = ("fts", "rucio")  # they order copies; every other witness is a storage at one end
THIRD_PARTY = "tpc"  # the activity of a storage that knows that it took part in a copy
# The kinds of witness, the best first. A copy has at most one of each. A destination knows whether the file arrived.
_KINDS = (*SERVICES, "eos dst", "dcache dst", "eos src", "dcache src", "xrootd dst", "xrootd src")
# The fields that a record gains from a worse twin. `instance` means something else in each technology.
_LENT = (
    *("vo", "activity", "protocol", "ip_version", "auth"),
    *("src_rse", "dst_rse", "src_media", "dst_media", "name", "dataset"),
)
_MARKS = ("superseded_by", "borrowed", *_LENT)
_DEFAULTS = {field.name: field.default_sql for field in RECORD}

# How far two clocks may differ. XRootD's collectors stamp a close with the time of a report, a minute or so apart.
_SLACK = timedelta(minutes=5)
# How long after a storage's close FTS may finish. It waits up to half an hour for a checksum, by default.
_MAX_LAG = timedelta(hours=1)
REACH = _MAX_LAG + _SLACK  # how far apart twins can end, unless they share a request
_MAX_REQUEST_LAG = LONGEST_SPAN  # Rucio reports a copy to tape only once the file is archived
_MAX_ROWS = 750_000  # records that are matched at once; they take about 200 MB

_WITNESSES_KEY = "witnesses"  # in the manifest's metadata: every `_WITNESS_TYPE` that the store has seen
# It tells kinds of witness apart without reading a URL.
_WITNESS_TYPE = f"if(technology IN {SERVICES}, technology, technology || ' ' || activity)"
_IS_WITNESS = f"technology IN {SUPERSEDING}"
WITNESSES_SQL = f"coalesce(list(DISTINCT {_WITNESS_TYPE}) FILTER ({_IS_WITNESS}), [])"


def note_witnesses(transaction: Transaction, types: Sequence[str]) -> None:
    """Remembers what `WITNESSES_SQL` gave for new records. A store with one type of witness never looks for twins."""
    transaction.metadata[_WITNESSES_KEY] = sorted({*transaction.metadata.get(_WITNESSES_KEY, ()), *types})


def strip_marks(records: Sql) -> Sql:
    """Returns a query of the records as their feeds gave them."""
    own = (f"if(contains(' ' || borrowed || ' ', ' {name} '), {_DEFAULTS[name]}, {name}) AS {name}" for name in _LENT)
    return Sql(f"SELECT * REPLACE ('' AS superseded_by, '' AS borrowed, {', '.join(own)}) FROM ($all)", all=records)


def match(transaction: Transaction, changed: Sql) -> list[Window]:
    """Marks the twins near records that came or went. Returns the spans of the records whose marks changed."""
    if not _has_rivals(transaction):
        return []
    ends = _find_end_times(changed)
    if ends and _has_requests(transaction):
        around = _widen(ends[0].join(ends[-1]), _MAX_REQUEST_LAG)
        if records := _read(transaction, around):
            partners = "FROM ($records) WHERE request_id IN (SELECT request_id FROM ($changed))"
            ends += _find_end_times(Sql(partners, records=records, changed=changed))
    return _match_during(transaction, [_widen(window, REACH) for window in ends])


def match_all(transaction: Transaction) -> list[Window]:
    """Marks all twins afresh. Returns the spans of the records whose marks changed."""
    if records := _read(transaction, ALL_TIME):
        note_witnesses(transaction, db.rows(f"SELECT {WITNESSES_SQL} FROM ($records)", records=records)[0][0])
    span = transaction.span(RAW)
    return _match_during(transaction, [span]) if span and _has_rivals(transaction) else []


def match_moved(transaction: Transaction, before: Snapshot) -> list[Window]:
    """Marks the twins afresh at the endpoints that the topology has moved to another site."""
    records = _read(transaction, ALL_TIME) if _has_rivals(transaction) else None
    if not records:
        return []
    old, new = topology(before), topology(transaction)
    moved = [name for name in _list_endpoints(records) if _place(old, name) != _place(new, name)]
    sql = Sql("FROM ($records) WHERE src_endpoint IN $moved OR dst_endpoint IN $moved", records=records, moved=moved)
    return match(transaction, sql) if moved else []


def list_twins(snapshot: Snapshot, window: Window) -> Iterator[Sql]:
    """Yields queries of each `record` that ended in the window with each `twin`. Both are `id`, `start` and `end`."""
    sql = """
        WITH keys AS (SELECT n, {'id': id, 'start': start, 'end': "end"} AS key FROM candidates)
        SELECT one.key AS record, other.key AS twin
        FROM (SELECT better, worse FROM pairs UNION ALL SELECT worse, better FROM pairs)
        JOIN keys AS one ON one.n = better JOIN keys AS other ON other.n = worse"""
    for piece in _cut(snapshot, window) if _has_rivals(snapshot) else ():
        if candidates := _find_candidates(snapshot, piece):
            yield Sql(sql, candidates=candidates, pairs=_find_pairs(snapshot, candidates))


def _has_rivals(snapshot: Snapshot) -> bool:
    """Tells whether any records can be twins.

    Both ends of a copy may call it third-party, so that type alone is enough.
    """
    types = snapshot.metadata.get(_WITNESSES_KEY, ())
    return len(types) > 1 or any(name.endswith(THIRD_PARTY) for name in types)


def _has_requests(snapshot: Snapshot) -> bool:
    return set(SERVICES) <= set(snapshot.metadata.get(_WITNESSES_KEY, ()))


def _widen(window: Window, margin: timedelta) -> Window:
    return Window(window.start - margin, window.end + margin)


def _find_end_times(records: Sql) -> list[Window]:
    bins = db.rows(f"""SELECT DISTINCT {TEN_MINUTES.floor_sql('"end"')} FROM ($records) ORDER BY 1""", records=records)
    return merged([Window(time, time + TEN_MINUTES.width) for (time,) in bins])


def _read(snapshot: Snapshot, window: Window) -> Sql | None:
    """Returns a query of the witnesses that ended in the window and whose marks may still change."""
    paths = snapshot.paths(RAW, window)
    if not paths:
        return None
    return Sql(
        f'FROM ($records) WHERE "end" >= $start AND "end" < $end AND {_IS_WITNESS} AND NOT ($is_fixed)',
        records=scan(RECORD, paths),
        start=window.start,
        end=window.end,
        is_fixed=frozen.is_fixed_sql(snapshot),
    )


def _cut(snapshot: Snapshot, window: Window) -> Iterator[Window]:
    """Cuts a window into pieces whose records fit in memory."""
    for day in DAY.cut(window):
        rows = sum(file.rows for file in snapshot.partition(RAW, partition_name(DAY, day.start)))
        count = math.ceil(rows * (day.length / DAY.width) / _MAX_ROWS)
        for number in range(count):
            yield Window(day.start + day.length * number / count, day.start + day.length * (number + 1) / count)


def _match_during(transaction: Transaction, windows: list[Window]) -> list[Window]:
    by_day = defaultdict(list)
    for window in merged(sorted(windows)):
        for piece in _cut(transaction, window):
            by_day[partition_name(DAY, piece.start)].append(piece)
    touched = []
    results = transaction.map(_match_day, list(by_day.items()), "Matching records")
    for day, (files, spans) in zip(by_day, results, strict=True):
        transaction.put(RAW, day, files)
        touched += spans
    return touched


def _match_day(transaction: Transaction, day: str, pieces: list[Window]) -> tuple[list[File], list[Window]]:
    """Returns the day's files with the right marks, and the spans of the records that changed."""
    files = list(transaction.partition(RAW, day))
    found = [changes for piece in pieces if (changes := _find_changes(transaction, piece))]
    if not found:
        return files, []
    changes, marked = pa.concat_tables(found), []
    for file in files:
        records = scan(RECORD, [transaction.path(file)], numbered=True)
        probe = 'SELECT 1 FROM ($records) SEMI JOIN changes USING (id, "end") LIMIT 1'
        if file.span and any(map(file.span.overlaps, pieces)) and db.rows(probe, records=records, changes=changes):
            sql = Sql(_MARKED, records=records, changes=changes)
            marked += transaction.write(RAW, day, sql, SPAN, f"ROW_GROUP_SIZE {GROUP_ROWS}")
        else:
            marked.append(file)
    spans = (db.rows(f"SELECT min({SPAN[0]}), max({SPAN[1]}) FROM changes", changes=own)[0] for own in found)
    return marked, [Window(start, end + INSTANT) for start, end in spans]


_MARKED = f"""
    SELECT records.* EXCLUDE (file_row_number) REPLACE (
        {", ".join(f"if(changes.id IS NULL, records.{name}, changes.{name}) AS {name}" for name in _MARKS)}
    )
    FROM ($records) AS records LEFT JOIN changes ON changes.id = records.id AND changes."end" = records."end"
    ORDER BY file_row_number"""


def _find_changes(snapshot: Snapshot, window: Window) -> pa.Table | None:
    """Returns the key and the right marks of each record that ended in the window and has other marks now."""
    candidates = _find_candidates(snapshot, window)
    if not candidates:
        return None
    pairs = _find_pairs(snapshot, candidates)
    return db.table(_CHANGES, candidates=candidates, pairs=pairs, start=window.start, end=window.end)


def _lend_sql(name: str) -> str:
    """Returns SQL for the value that a record passes on to a better twin.

    A storage's activity is only the direction of the traffic, so it is not passed on.
    """
    is_lent = f"{name} IS DISTINCT FROM {_DEFAULTS[name]}" + (" AND side IS NULL" if name == "activity" else "")
    return f"arg_min({name}, (kind, id)) FILTER ({is_lent}) AS lent_{name}"


def _is_borrowed_sql(name: str) -> str:
    return f"{name} IS NOT DISTINCT FROM {_DEFAULTS[name]} AND lent_{name} IS NOT NULL"


_TECHNOLOGIES = ", ".join(f"if(technologies & {2 << bit}, '{name}', NULL)" for bit, name in enumerate(SUPERSEDING))
_CHANGES = f"""
    WITH betters AS (
        SELECT worse AS n, bit_or(1 << list_position({list(SUPERSEDING)}, technology)) AS technologies
        FROM pairs JOIN candidates ON n = better GROUP BY ALL
    ), lenders AS (
        SELECT better AS n, {", ".join(map(_lend_sql, _LENT))} FROM pairs JOIN candidates ON n = worse GROUP BY better
    ), marks AS (
        SELECT id, start, "end", stored,
            concat_ws(' ', {_TECHNOLOGIES}) AS superseded_by,
            concat_ws(' ', {", ".join(f"if({_is_borrowed_sql(name)}, '{name}', NULL)" for name in _LENT)}) AS borrowed,
            {", ".join(f"if({_is_borrowed_sql(name)}, lent_{name}, {name}) AS {name}" for name in _LENT)}
        FROM candidates LEFT JOIN betters USING (n) LEFT JOIN lenders USING (n)
        WHERE "end" >= $start AND "end" < $end
    )
    SELECT * EXCLUDE (stored) FROM marks WHERE stored != hash({", ".join(_MARKS)})"""


def _find_candidates(snapshot: Snapshot, window: Window) -> pa.Table | None:
    """Returns the records in and around the window that have marks or may have a twin, numbered by `n`."""
    context = _widen(window, REACH)
    near = _read(snapshot, context)
    if not near:
        return None
    # Most records share their size with no other witness's, and this finds that out without reading their URLs.
    sizes = db.table(
        f"""
        SELECT key FROM (
            SELECT unnest([bytes, size]) AS key, if(activity = '{THIRD_PARTY}', id, hash({_WITNESS_TYPE})) AS witness,
                   superseded_by != '' OR borrowed != '' AS is_marked
            FROM ($near)
        )
        WHERE key IS NOT NULL GROUP BY key HAVING min(witness) != max(witness) OR bool_or(is_marked)""",
        near=near,
    )
    chosen = Sql("FROM ($near) WHERE bytes IN (FROM sizes) OR size IN (FROM sizes)", near=near, sizes=sizes)
    if _has_requests(snapshot):
        chosen = Sql(
            """FROM ($chosen) WHERE request_id IS NULL
               UNION ALL FROM ($wide) WHERE request_id IN (SELECT request_id FROM ($near))""",
            chosen=chosen,
            wide=_read(snapshot, _widen(context, _MAX_REQUEST_LAG)),
            near=near,
        )
    elif not sizes.num_rows:
        return None
    stored = Sql(f"SELECT *, hash({', '.join(_MARKS)}) AS stored FROM ($chosen)", chosen=chosen)
    return db.table(_CANDIDATES, records=strip_marks(stored))


def _file_name_sql(url: str) -> str:
    """Returns SQL for the file name by which twins are compared.

    Older records of storage have `<user>` in place of the account in a name such as user.jdoe.17.root.
    """
    name = f"string_split({url}, '/')[-1]"
    decoded = f"if(contains({url}, '%'), coalesce(try(url_decode({name})), {name}), {name})"
    return rf"nullif(regexp_replace({decoded}, '^user\.[^.]+', 'user'), '')"


_CANDIDATES = f"""
    SELECT row_number() OVER () - 1 AS n, id, start, "end", technology, stored, {", ".join(_LENT)},
        CASE WHEN technology NOT IN {SERVICES} THEN if(dst_url IS NULL, 'src', 'dst') END AS side,
        list_position({list(_KINDS)}, concat_ws(' ', technology, side)) AS kind,
        src_endpoint, dst_endpoint, if(side = 'src', dst_host, src_host) AS client,
        {_file_name_sql("src_url")} AS src_file, {_file_name_sql("dst_url")} AS dst_file,
        bytes, size, failed + aborted > 0 AS has_failed, request_id
    FROM ($records)"""


def _list_endpoints(records: Sql) -> list[str]:
    ends = ", ".join(ENDS)
    sql = f"SELECT DISTINCT unnest([{ends}]) FROM (SELECT DISTINCT {ends} FROM ($all))"
    return [endpoint for (endpoint,) in db.rows(sql, all=records)]


def _place(sites: Topology, endpoint: str) -> tuple[str, str]:
    """Returns an endpoint's site, and the site of its domain, which places a disk server that no topology lists."""
    site = sites.of_host(endpoint).name.lower()
    if site != endpoint.lower():
        return site, site
    if network(endpoint):
        return UNKNOWN, UNKNOWN
    return site, sites.of_host(endpoint.partition(".")[2]).name.lower() if endpoint.count(".") > 1 else site


def _find_pairs(snapshot: Snapshot, candidates: pa.Table) -> pa.Table:
    """Returns the numbers of each two twins, as `better` and `worse`."""
    sites, endpoints = topology(snapshot), _list_endpoints(Sql("FROM candidates", candidates=candidates))
    own, wider = zip(*(_place(sites, endpoint) for endpoint in endpoints), strict=True)
    places = pa.table({"endpoint": endpoints, "site": own, "wider": wider})
    links = db.table(_LINKS, candidates=candidates, places=places)
    copies = _group(
        zip(links["better"].to_pylist(), links["worse"].to_pylist(), strict=True), candidates["kind"].to_pylist()
    )
    pairs = [pair for copy in copies for pair in combinations(copy, 2)]
    grouped = pa.table([pa.array([pair[end] for pair in pairs], pa.int64()) for end in (0, 1)], ["better", "worse"])
    # One request can take FTS several attempts, and each gains its labels.
    return db.table("FROM grouped UNION SELECT better, worse FROM links WHERE by_request", grouped=grouped, links=links)


def _group(links: Iterator[tuple[int, int]], kinds: list[int]) -> list[list[int]]:
    """Joins linked records into copies, the likeliest link first, unless a copy would get two witnesses of one kind.

    Returns the records of each copy that has several, the best first.
    """
    copies: dict[int, dict[int, int]] = {}  # for each record, the witnesses of its copy by kind
    for one, other in links:
        first, second = copies.get(one) or {kinds[one]: one}, copies.get(other) or {kinds[other]: other}
        if first.keys().isdisjoint(second):
            joined = first | second
            copies.update(dict.fromkeys(joined.values(), joined))
    return [[copy[kind] for kind in sorted(copy)] for record, copy in copies.items() if copy[min(copy)] == record]


def _ends_agree_sql(end: str) -> str:
    """Returns the condition that two records have the same end.

    A client that no topology places is known by its domain, and a storage's door and disk servers share one.
    """
    one, other = f"a.{end}_site", f"b.{end}_site"
    return f"""({one} = {other} OR ends_with({one}, '.' || {other}) OR ends_with({other}, '.' || {one})
        OR a.{end}_wider = b.{end}_wider AND (a.side IS NOT DISTINCT FROM '{end}') != (b.side = '{end}'))"""


def _milliseconds(length: timedelta) -> int:
    return length // INSTANT


# Each two records that may be twins, the likeliest first. `a` is the better witness.
_LINKS = f"""
    WITH placed AS (
        SELECT n, id, kind, side, activity, bytes, size, has_failed, request_id, src_file, dst_file,
            source.site AS src_site, source.wider AS src_wider,
            destination.site AS dst_site, destination.wider AS dst_wider,
            -- Feeds may name one machine by its first label or by its address.
            CASE WHEN NOT regexp_matches(client, '^({UNKNOWN}|[0-9.]+$)|:') THEN split_part(client, '.', 1) END
                AS client_name,
            epoch_ms(coalesce(start, "end")) AS began, epoch_ms("end") AS ended,
            -- A twin ends during the copy that a service reports, but together with a storage's record.
            if(side IS NULL, greatest(began, ended - {_milliseconds(_MAX_LAG)}), ended) - {_milliseconds(_SLACK)}
                AS earliest,
            ended + {_milliseconds(_SLACK)} AS latest
        FROM candidates
        JOIN places AS source ON source.endpoint = src_endpoint
        JOIN places AS destination ON destination.endpoint = dst_endpoint
    ), named AS (
        SELECT *, unnest(list_distinct([src_file, dst_file])) AS file FROM placed
    ), keyed AS (
        SELECT *, split_part(file, '.', 1) AS stem, unnest(list_distinct([bytes, size])) AS key FROM named
    ), binned AS (  -- With a bin in the join's key, a file that is read all day is not compared with all its reads.
        SELECT *, unnest(generate_series(earliest // 600_000, latest // 600_000)) AS bin
        FROM keyed WHERE kind < (SELECT max(kind) FROM candidates)
    ), by_file AS (
        SELECT a.n AS better, b.n AS worse, a.id AS better_id, b.id AS worse_id, false AS by_request,
            (a.has_failed != b.has_failed)::INTEGER + (a.bytes != b.bytes)::INTEGER + (a.file != b.file)::INTEGER
                + (a.src_site != b.src_site)::INTEGER + (a.dst_site != b.dst_site)::INTEGER AS doubts,
            abs(a.ended - b.ended) + abs(a.began - b.began) AS distance
        FROM binned AS a JOIN keyed AS b ON a.stem = b.stem AND a.key = b.key AND a.bin = b.ended // 600_000
        WHERE a.kind < b.kind AND b.ended BETWEEN a.earliest AND a.latest
            -- A storage may add an ending to a name, as for an upload in progress.
            AND (starts_with(a.file || '.', b.file || '.') OR starts_with(b.file, a.file || '.'))
            -- A client with a bare address may be anywhere.
            AND CASE
                WHEN {_ends_agree_sql("src")}
                    THEN {_ends_agree_sql("dst")} OR '{UNKNOWN}' IN (a.dst_site, b.dst_site)
                ELSE {_ends_agree_sql("dst")} AND '{UNKNOWN}' IN (a.src_site, b.src_site)
            END
            AND CASE
                WHEN b.side IS NULL THEN a.bytes = b.bytes AND (a.request_id IS NULL OR b.request_id IS NULL)
                WHEN a.side IS NULL THEN a.bytes = b.bytes OR a.has_failed AND a.size = b.bytes
                -- One close, in a log and in XRootD's stream. EOS leaves vector reads out of its stream.
                WHEN a.side = b.side THEN coalesce(a.client_name = b.client_name, true) AND (
                    a.bytes = b.bytes
                    OR a.size = b.size AND (a.has_failed OR a.bytes > b.bytes)
                        AND abs(a.ended - b.ended) < 2000 AND abs(a.began - b.began) < 2000
                )
                -- The two ends. Within one site, a read and a write are a job's unless an end says otherwise.
                ELSE a.bytes = b.bytes AND (
                    '{THIRD_PARTY}' IN (a.activity, b.activity)
                    OR a.src_site != a.dst_site AND '{UNKNOWN}' NOT IN (a.src_site, a.dst_site, b.src_site, b.dst_site)
                )
            END
    ), by_request AS (
        SELECT a.n, b.n, a.id, b.id, true, (a.has_failed != b.has_failed)::INTEGER, abs(a.ended - b.ended)
        FROM placed AS a JOIN placed AS b USING (request_id)
        WHERE a.kind < b.kind AND abs(a.ended - b.ended) <= {_milliseconds(_MAX_REQUEST_LAG)}
    )
    SELECT better, worse, by_request FROM (FROM by_file UNION ALL FROM by_request)
    -- Ties are broken by a mix of both ids. In time order, one choice could decide a whole day of others.
    ORDER BY by_request DESC, doubts, distance, xor(better_id, worse_id), better_id"""
