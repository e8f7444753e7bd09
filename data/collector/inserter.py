"""Loads the spool into the store by each source's rules. A crash repeats a load, which counts nothing twice."""

import re
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import Timeout

from ..core.errors import StoreError
from ..core.settings.collect import LoadRules
from ..feeds.feed import Feed
from ..ingest import framing
from ..ingest.load import Options, open_load
from ..ingest.staging import LoadReport
from ..store import Store
from .jobs import Job, log
from .spool import Spool, read_batch

_MAX_LOAD_BYTES = 128 << 20
_PARSE_ROWS = 8000
_quiet_until: dict[str, float] = {}


def job(store: Store, spool: Spool, feeds: Sequence[Feed], seconds: float) -> Job:
    def run(job: Job, stop: threading.Event) -> None:
        while True:
            is_last, began = stop.is_set(), time.monotonic()
            count, is_behind = insert(store, spool, feeds)
            job.works("catching up" if is_behind else "up to date", count)
            if is_last:
                return
            if not is_behind:
                stop.wait(began + seconds - time.monotonic())

    return Job("inserter", run)


def insert(store: Store, spool: Spool, feeds: Sequence[Feed]) -> tuple[int, bool]:
    """Loads the oldest batches. Returns how many messages they had, and whether more were waiting."""
    try:
        with spool.inserter_lock():
            return _insert(store, spool, feeds)
    except Timeout:
        return 0, False  # another collector is loading, our batches too


def _insert(store: Store, spool: Spool, feeds: Sequence[Feed]) -> tuple[int, bool]:
    spool.delete_abandoned()
    batches: dict[bytes, dict[Path, pa.Table]] = defaultdict(dict)
    size = count = 0
    for waiting in spool.waiting():
        if size > _MAX_LOAD_BYTES:
            break
        if batch := read_batch(waiting.path):
            batches[batch[0]][waiting.path] = batch[1]
            size += waiting.size
        else:
            log.error("%s is damaged and cannot be loaded. Run `gridboard doctor`.", waiting.path)
    for text, tables in batches.items():
        rules, messages = LoadRules.model_validate_json(text), pa.concat_tables(tables.values())
        try:
            report = _load(store, feeds, rules, messages)
        except (StoreError, OSError, MemoryError):
            raise
        except Exception:
            log.exception("%s: a batch failed to load; looking for the message at fault", rules.name)
            report = _load(store, feeds, rules, _with_poison_marked(feeds, rules, messages))
        log_rejects(rules.name, report)
        count += messages.num_rows
        for path in tables:
            path.unlink()
    return count, size > _MAX_LOAD_BYTES


def _load(store: Store, feeds: Sequence[Feed], rules: LoadRules, messages: pa.Table) -> LoadReport:
    """Loads messages. Each is line 1 of its source, so a bad one that is delivered again is rejected once."""
    place = {"file": rules.name, "line": 1}
    problems = messages.filter(messages["problem"].is_valid()).to_pylist()
    texts = (messages.filter(messages["problem"].is_null()) if problems else messages)["text"]
    is_bundle = _is_bundle(texts)
    bundles = texts.filter(is_bundle).to_pylist()
    texts = texts.filter(pc.invert(is_bundle)) if bundles else texts
    with open_load(store, options(rules, feeds)) as load:
        load.reject([place | {"reason": row["problem"], "text": row["text"]} for row in problems])
        for first in range(0, len(texts), _PARSE_ROWS):
            some = texts.slice(first, _PARSE_ROWS)
            load.records(rules.name, pa.table([pa.repeat(1, len(some)), some], schema=framing.SCHEMA))
        for bundle in bundles:
            load.messages(rules.name, [bundle.encode()])
    return load.report


def _is_bundle(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Marks the messages that may hold many records, and are read like files. An indented object is one record."""
    has_lines = pc.and_not(pc.match_substring_regex(texts, "\n"), pc.match_substring_regex(texts, r"^\{\r?\n"))
    return pc.or_(has_lines, pc.greater(pc.binary_length(texts), framing.MAX_RECORD))


def _with_poison_marked(feeds: Sequence[Feed], rules: LoadRules, messages: pa.Table) -> pa.Table:
    """Finds, by halving, the messages that break even an empty store. If none does, the store is at fault."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            _load(Store(Path(folder)), feeds, rules, messages)
        return messages
    except (StoreError, OSError, MemoryError):
        raise
    except Exception as error:
        if messages.num_rows == 1:
            problem = f"broke the loader ({type(error).__name__}), which is a fault in Gridboard: please report it"
            return messages.set_column(1, "problem", pa.array([problem]))
    half = messages.num_rows // 2
    return pa.concat_tables(_with_poison_marked(feeds, rules, part) for part in (messages[:half], messages[half:]))


def log_rejects(source: str, report: LoadReport) -> None:
    """Logs a load's rejects, at most once a minute for a source, since a wrong queue would fill the log."""
    if report.examples and time.monotonic() >= _quiet_until.get(source, 0):
        _quiet_until[source], reason = time.monotonic() + 60, report.examples[0]["reason"]
        log.warning("%s: set aside %s; the first: %r", source, f"{report.total('set_aside'):,}", reason)


_SOURCE, _DESTINATION = ("src_host", "src_endpoint"), ("dst_host", "dst_endpoint")
_COLUMNS = {"src_host": _SOURCE, "dst_host": _DESTINATION, "host": _SOURCE + _DESTINATION}


def options(rules: LoadRules, feeds: Sequence[Feed]) -> Options:
    """Turns a source's filters and labels into the options of a load."""
    keep = partial(_apply_filters, rules) if rules.only or rules.never else None
    return Options(feeds, vo=rules.vo, instance=rules.instance, keep=keep)


def _apply_filters(rules: LoadRules, rows: pa.Table) -> pa.Table:
    """Applies a source's filters. One passes the records that lack its field: `vo` does not empty a feed of runs."""
    for patterns, wanted in ((rules.only, True), (rules.never, False)):
        for field, choices in patterns.items():
            if columns := [name for name in _COLUMNS.get(field, (field,)) if name in rows.column_names]:
                matches = reduce(pc.or_kleene, (_matches(rows[name], choices) for name in columns))
                rows = rows.filter(pc.equal(matches, wanted).fill_null(True))
    return rows


def _matches(column: pa.ChunkedArray, choices: list[str]) -> pa.ChunkedArray:
    either = "|".join(".*".join(map(re.escape, choice.strip().split("*"))) for choice in choices)
    return pc.match_substring_regex(column.cast(pa.string()), f"^(?:{either})$", ignore_case=True)
