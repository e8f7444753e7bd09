"""Raw records, kept by the day on which they ended, each one once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...core import clock
from ...core.clock import DAY, INSTANT, Window
from ...rollup.spec import partition_name
from ...store import File, Transaction, db, loads
from ...store.staged import GROUP_ROWS, Outcome, Staged, Target, Withdrawn
from ..schema import LONGEST_SPAN, OUTRANKED, RAW, SPAN
from . import dedup, frozen, rollups

LARGEST_SIZE = 10**15
_SMALL_FILE_ROWS = 200_000
_MAX_SMALL_FILES = 6
_LINK = ("src_endpoint", "dst_endpoint")
_YEAR_2000_MS = 946_684_800_000


def plausible_time(milliseconds: str) -> str:
    """Catches seconds taken for milliseconds, and a producer's wrong clock."""
    return f"coalesce({milliseconds} BETWEEN {_YEAR_2000_MS} AND epoch_ms($now + INTERVAL 1 DAY), false)"


def span_columns(start_ms: str, end_ms: str) -> str:
    """`start` and `end`. A start that is missing, after the end or too early is NULL."""
    valid = plausible_time(end_ms)
    return f"""
        CASE WHEN {valid} THEN
            CASE WHEN {start_ms} BETWEEN {end_ms} - {LONGEST_SPAN // INSTANT} AND {end_ms}
            THEN epoch_ms({start_ms}) END
        END AS start,
        CASE WHEN {valid} THEN epoch_ms({end_ms}) END AS "end\""""


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    paths = [path for paths in staged.values() for path in paths]
    outcome = Outcome(simulated=db.rows(f"SELECT bool_or(simulated) FROM {db.parquet('paths')}", paths=paths)[0][0])
    mark = loads.mark_of(paths[:1])
    new: dict[str, list[File]] = defaultdict(list)
    for day in staged:
        for path in staged[day]:
            admitted, refused = frozen.sift(transaction, day, path)
            outcome.refused += refused
            for file in admitted:
                new[day].append(transaction.adopt(RAW, day, file, SPAN))
    outcome.add(add(transaction, new, mark))
    return outcome


def add(transaction: Transaction, new: Mapping[str, list[File]], mark: str | None) -> Outcome:
    """Lists files of one load under their days, without the records that are already known."""
    total = Outcome()
    results = transaction.map(_added, [(day, files, mark) for day, files in new.items()], "Storing records")
    for day, (files, outranked, outcome) in zip(new, results, strict=True):
        transaction.put(RAW, day, files)
        transaction.put(OUTRANKED, day, outranked)
        total.add(outcome)
    return total


def _added(
    transaction: Transaction, day: str, new: list[File], mark: str | None
) -> tuple[list[File], list[File], Outcome]:
    old, outranked = list(transaction.partition(RAW, day)), list(transaction.partition(OUTRANKED, day))
    sifted = dedup.sift(transaction, day, old, new, mark) if new else dedup.Sifted(old, [], [])
    outcome = Outcome(sum(file.rows for file in sifted.kept) - sum(file.rows for file in old))
    if changed := sifted.changed:
        outcome.added = changed
        # A copy that lost to one of these may have had another start.
        outcome.touched = [file.span for file in changed + sifted.outranked if file.span]
        [(first, last)] = db.rows(
            f"""SELECT min("end"), max("end") FROM {db.parquet("paths")} WHERE failed > 0""",
            paths=list(map(transaction.path, changed + sifted.outranked)),
        )
        outcome.failed = [Window(first, last + INSTANT)] if first else []
    if sifted.outranked:
        paths = list(map(transaction.path, outranked + sifted.outranked))
        sql = f"SELECT DISTINCT * REPLACE (0 AS source) FROM {db.parquet('paths')}"
        outranked = transaction.write(OUTRANKED, day, sql, SPAN, paths=paths)
    return sifted.kept, outranked, outcome


def _compact(transaction: Transaction) -> None:
    """When a new day begins, the one before is as good as finished and is compacted to the end."""
    days = transaction.tables.get(RAW, {})
    filling = min(max(days, default=""), partition_name(DAY, clock.now()))  # a record may be dated tomorrow
    jobs = [(day, list(files), day >= filling) for day, files in days.items() if _to_merge(files, day >= filling)]
    for (day, *_), files in zip(jobs, transaction.map(_compacted, jobs, "Storing records"), strict=True):
        transaction.put(RAW, day, files)


def _to_merge(files: Sequence[File], is_open: bool) -> list[File]:
    """While a day is filling only files of like size are merged, so that no record is rewritten often."""
    small = sorted((file for file in files if file.rows < _SMALL_FILE_ROWS), key=lambda file: file.rows)
    if len(small) <= (_MAX_SMALL_FILES if is_open else 1):
        return []
    group: list[File] = []
    rows = 0
    for file in small:
        if len(group) > 1 and (rows >= _SMALL_FILE_ROWS or (is_open and file.rows > 2 * rows)):
            break
        group.append(file)
        rows += file.rows
    return group


def _compacted(transaction: Transaction, day: str, files: list[File], is_open: bool) -> list[File]:
    sql = f"""FROM {db.parquet("paths")} ORDER BY date_trunc('hour', "end"), {", ".join(_LINK)}, "end\""""
    while group := _to_merge(files, is_open):
        paths = list(map(transaction.path, group))
        merged = transaction.write(RAW, day, sql, SPAN, f"ROW_GROUP_SIZE {GROUP_ROWS}", paths=paths)
        files = [*(file for file in files if file not in group), *merged]
    return files


def _finish(transaction: Transaction, outcome: Outcome) -> list[str]:
    _compact(transaction)
    only_adds = sum(file.rows for file in outcome.added) == outcome.loaded  # no stored record was outranked
    if not (
        outcome.added and only_adds and rollups.try_adding_to_head(transaction, outcome.added, bool(outcome.failed))
    ):
        rollups.refresh(transaction, raw=outcome.touched, failed=outcome.failed)
    return []


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    """Takes a load's records and aggregated rows out."""
    from . import withdrawal  # which imports this module

    return withdrawal.withdraw(transaction, load)


TARGET = Target(_commit, day_column="end", finish=_finish, withdraw=withdraw, grouped_by=_LINK, subject="transfers")
