"""Storing and withdrawing raw records. They are kept by the day on which they ended, each one once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...core import clock
from ...core.clock import ALL_TIME, DAY, INSTANT, Window
from ...core.sql import Sql
from ...rollup.fields import scan
from ...rollup.spec import partition_name
from ...store import File, Snapshot, Transaction, db, loads
from ...store.staged import GROUP_ROWS, Outcome, Staged, Target, Withdrawn
from .. import coverage, overlaps, samples
from ..schema import ENDS, LONGEST_SPAN, RAW, RECORD, SPAN, SUPERSEDED_VERSIONS
from . import aggregated, dedup, frozen, pruning, rollups

LARGEST_SIZE = 10**15  # bytes; no file is a petabyte
_SMALL_FILE_ROWS = 200_000  # a larger file is never merged; writing one takes about a second
_MAX_SMALL_FILES = 6  # in a day that is still filling, since a query opens each
_YEAR_2000_MS = 946_684_800_000


def plausible_time(milliseconds: str) -> str:
    """Returns SQL that is false for seconds taken for milliseconds, and for a producer's wrong clock."""
    return f"coalesce({milliseconds} BETWEEN {_YEAR_2000_MS} AND epoch_ms($now + INTERVAL 1 DAY), false)"


def plausible_start(start_ms: str, end_ms: str) -> str:
    """Returns SQL for the start, which is NULL if it is missing, after the end or too early."""
    return f"CASE WHEN {start_ms} BETWEEN {end_ms} - {LONGEST_SPAN // INSTANT} AND {end_ms} THEN {start_ms} END"


def span_columns(start_ms: str, end_ms: str) -> str:
    """Returns SQL for `start` and `end`."""
    valid = plausible_time(end_ms)
    return f"""
        CASE WHEN {valid} THEN epoch_ms({plausible_start(start_ms, end_ms)}) END AS start,
        CASE WHEN {valid} THEN epoch_ms({end_ms}) END AS "end\""""


def _read(snapshot: Snapshot, files: Sequence[File]) -> Sql:
    return scan(RECORD, list(map(snapshot.path, files)))


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    paths = [path for own in staged.values() for path in own]
    sql = f"SELECT bool_or(simulated), {overlaps.WITNESSES_SQL} FROM {db.parquet('paths')}"
    [(is_simulated, witnesses)] = db.rows(sql, paths=paths)
    overlaps.note_witnesses(transaction, witnesses)
    outcome, mark = Outcome(simulated=is_simulated), loads.mark_of(paths[:1])
    new: dict[str, list[File]] = defaultdict(list)
    for day, own in staged.items():
        for path in own:
            admitted, refused = frozen.admit(transaction, day, path)
            outcome.refused += refused
            for file in admitted:
                new[day].append(transaction.adopt(RAW, day, file, SPAN))
    outcome.add(add(transaction, new, mark))
    return outcome


def add(transaction: Transaction, new: Mapping[str, list[File]], mark: str | None) -> Outcome:
    """Lists files of one load under their days, without the records that are already known."""
    total = Outcome()
    results = transaction.map(_add_day, [(day, files, mark) for day, files in new.items()], "Storing records")
    for day, (files, superseded, outcome) in zip(new, results, strict=True):
        transaction.put(RAW, day, files)
        transaction.put(SUPERSEDED_VERSIONS, day, superseded)
        if outcome.added:
            transaction.put(samples.TABLE, day, ())
        total.add(outcome)
    return total


def _add_day(
    transaction: Transaction, day: str, new: list[File], mark: str | None
) -> tuple[list[File], list[File], Outcome]:
    """Returns the day's files of records and of superseded copies, and what changed."""
    old, superseded = transaction.partition(RAW, day), list(transaction.partition(SUPERSEDED_VERSIONS, day))
    result = dedup.deduplicate(transaction, day, old, new, mark)
    outcome = Outcome(sum(file.rows for file in result.kept) - sum(file.rows for file in old))
    if result.added:
        outcome.added = result.added
        changed = result.added + result.superseded  # A copy that lost to a new one may have had another start.
        outcome.touched = [file.span for file in changed if file.span]
        sql = 'SELECT failed > 0, min("end"), max("end") FROM ($records) GROUP BY ALL'
        for has_failed, first, last in db.rows(sql, records=_read(transaction, changed)):
            outcome.ended.append(Window(first, last + INSTANT))
            if has_failed:
                outcome.failed.append(outcome.ended[-1])
    if result.superseded:
        copies = _read(transaction, superseded + result.superseded)
        sql = "SELECT DISTINCT * REPLACE (0 AS source) FROM ($copies)"
        superseded = transaction.write(SUPERSEDED_VERSIONS, day, sql, SPAN, copies=copies)
    return result.kept, superseded, outcome


def _finish(transaction: Transaction, outcome: Outcome) -> list[str]:
    marked = overlaps.match(transaction, _read(transaction, outcome.added)) if outcome.added else []
    _compact(transaction)
    _sample_finished_days(transaction)
    pruning.keep_reserve(transaction)
    # The head can only add, so it is of no use once a stored record was superseded or any has new marks.
    only_adds = outcome.added and not marked and sum(file.rows for file in outcome.added) == outcome.loaded
    if not (only_adds and rollups.try_adding_to_head(transaction, outcome.added, bool(outcome.failed))):
        rollups.refresh(transaction, raw=outcome.touched + marked, failed=outcome.failed + marked)
    reduced, notes = aggregated.refresh(transaction, records=outcome.touched + marked)
    outcome.ended += marked + reduced
    return notes


def _find_filling_day(snapshot: Snapshot) -> str:
    """Returns the newest day with records, or today if a record is dated tomorrow."""
    return min(max(snapshot.tables.get(RAW, ()), default=""), partition_name(DAY, clock.now()))


def _sample_finished_days(transaction: Transaction) -> None:
    filling = _find_filling_day(transaction)
    samples.store_missing(transaction, [day for day in transaction.tables.get(RAW, ()) if day < filling])


def _compact(transaction: Transaction) -> None:
    """Merges small files. Once a new day has begun, the one before is as good as finished, and is merged in full."""
    days, filling = transaction.tables.get(RAW, {}), _find_filling_day(transaction)
    jobs = [(day, list(files), day >= filling) for day, files in days.items() if _choose_merge(files, day >= filling)]
    for (day, *_), files in zip(jobs, transaction.map(_compact_day, jobs, "Storing records"), strict=True):
        transaction.put(RAW, day, files)


def _choose_merge(files: Sequence[File], is_filling: bool) -> list[File]:
    """Returns the files to merge next. In a filling day they are of like size, so that no record is rewritten often."""
    small = sorted((file for file in files if file.rows < _SMALL_FILE_ROWS), key=lambda file: file.rows)
    if len(small) <= (_MAX_SMALL_FILES if is_filling else 1):
        return []
    group: list[File] = []
    rows = 0
    for file in small:
        if len(group) > 1 and (rows >= _SMALL_FILE_ROWS or (is_filling and file.rows > 2 * rows)):
            break
        group.append(file)
        rows += file.rows
    return group


def _compact_day(transaction: Transaction, day: str, files: list[File], is_filling: bool) -> list[File]:
    sql = f"""FROM ($records) ORDER BY date_trunc('hour', "end"), {", ".join(ENDS)}, "end\""""
    while group := _choose_merge(files, is_filling):
        records = _read(transaction, group)
        merged = transaction.write(RAW, day, sql, SPAN, f"ROW_GROUP_SIZE {GROUP_ROWS}", records=records)
        files = [*(file for file in files if file not in group), *merged]
    return files


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    """Takes out a load's records, except those that are fixed by a frozen day. Versions that they superseded return."""
    result, mark, holding = Withdrawn(), loads.mark(load), []
    for day in list(transaction.tables.get(RAW, ())):
        own = Withdrawn()
        holding += _unmark(transaction, RAW, day, mark, own)
        _unmark(transaction, SUPERSEDED_VERSIONS, day, mark, Withdrawn())
        if own.removed:
            transaction.put(samples.TABLE, day, ())
            restored = _restore(transaction, day)
            own.add(Withdrawn(restored=restored.loaded, touched=restored.touched))
        result.add(own)
    if result.removed:
        gone = Sql("FROM ($records) WHERE loads = $mark", records=_read(transaction, holding), mark=mark)
        result.touched += overlaps.match(transaction, gone)
        _sample_finished_days(transaction)
        rollups.refresh(transaction, raw=result.touched)
        result.touched += aggregated.refresh(transaction, records=result.touched)[0]
    return result


def _unmark(transaction: Transaction, table: str, day: str, mark: str | None, result: Withdrawn) -> list[File]:
    """Takes a load's mark off a partition's records, and drops those left with none. Returns the files that had it."""
    kept, holding = [], []
    is_own = Sql("contains(loads, $mark) AND NOT ($is_fixed)", mark=mark, is_fixed=frozen.is_fixed_sql(transaction))
    for file in transaction.partition(table, day):
        values = {"records": _read(transaction, [file]), "is_own": is_own, "mark": mark}
        sql = "SELECT count(*), count(*) FILTER (loads = $mark) FROM ($records) WHERE $is_own"
        [(marked, removed)] = db.rows(sql, **values)
        if not marked:
            kept.append(file)
            continue
        sql = """
            FROM (SELECT * REPLACE (if($is_own, replace(loads, $mark, ''), loads) AS loads) FROM ($records))
            WHERE loads IS DISTINCT FROM ''"""
        kept += transaction.write(table, day, sql, SPAN, f"ROW_GROUP_SIZE {GROUP_ROWS}", **values)
        holding.append(file)
        result.add(Withdrawn(removed, marked - removed, touched=[file.span] if removed and file.span else []))
    transaction.put(table, day, kept)
    return holding


def _restore(transaction: Transaction, day: str) -> Outcome:
    """Lets a day's superseded copies compete again, load by load, as when they arrived."""
    outcome = Outcome()
    if files := transaction.partition(SUPERSEDED_VERSIONS, day):
        transaction.put(SUPERSEDED_VERSIONS, day, ())
        copies = Sql(
            r"SELECT * REPLACE (unnest(coalesce(regexp_extract_all(loads, '\S+ '), [NULL])) AS loads) FROM ($copies)",
            copies=_read(transaction, files),
        )
        for (mark,) in db.rows("SELECT DISTINCT loads FROM ($copies)", copies=copies):
            own = Sql("FROM ($copies) WHERE loads IS NOT DISTINCT FROM $mark", copies=copies, mark=mark)
            outcome.add(add(transaction, {day: transaction.write(RAW, day, own, SPAN)}, mark))
    return outcome


def follow_topology(transaction: Transaction, before: Snapshot) -> None:
    """Judges again what counts twice, since a new topology can make two links one, or one link two."""
    rollups.refresh(transaction, raw=overlaps.match_moved(transaction, before))
    aggregated.refresh(transaction, records=[ALL_TIME])


def rebuild(transaction: Transaction) -> None:
    """Works out again all that follows from the records and the aggregated rows: twins, samples, residuals, rollups."""
    overlaps.match_all(transaction)
    for day in transaction.tables.get(RAW, ()):
        transaction.put(samples.TABLE, day, ())
    _sample_finished_days(transaction)
    coverage.clear(transaction)
    rollups.rebuild(transaction)
    aggregated.refresh(transaction, records=[ALL_TIME])


def holds_simulated(snapshot: Snapshot) -> bool:
    files = list(snapshot.files(RAW))
    return bool(files and db.rows("SELECT 1 FROM ($all) WHERE simulated LIMIT 1", all=_read(snapshot, files)))


TARGET = Target(_commit, day_column="end", finish=_finish, withdraw=withdraw, grouped_by=ENDS, subject="transfers")
