"""Recognises each input by its content, parses it on all cores, and commits in steps."""

import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import duckdb
import pyarrow as pa

from ..core import clock
from ..core.errors import GridboardError, InputError
from ..core.sql import Sql
from ..feeds.feed import LOAD, SKIP, Feed, FileFeed, MessageFeed, TableFeed
from ..store import Store, db, loads
from ..store.transaction import Workers
from . import inputs, rejects
from .framing import Framer, holds_messages
from .history import Entry
from .inputs import Content
from .messages import Parsed, parse, with_origin
from .staging import UNRECOGNISED, Keep, LoadReport, StagedBatch, Stager
from .tabular import read_table

_PARSE_BYTES = 96 << 20  # planning a feed's query costs as much as parsing 5 MB
# Each step is published, so an interrupted load keeps what it did and other writers get their turn.
STEP_RECORDS = 4_000_000
_THREADS = min(os.cpu_count() or 1, 8)
_MAX_ARCHIVE_DEPTH = 3  # an archive can be made to hold itself
_IS_REJECTED = f"verdict NOT IN ('{LOAD}', '{SKIP}')"


@dataclass(frozen=True)
class Options:
    feeds: Sequence[Feed]
    vo: str = ""
    instance: str = ""
    date_order: Literal["dmy", "mdy"] | None = None
    kind: str = ""  # what every table is, as `--as` names it; else its header says
    # Given each feed's good rows, as mapped. Those that it drops count as skipped.
    keep: Keep | None = None
    entry: Entry | None = None  # lists the load, so that it can be withdrawn
    # Told what is being done, and how many more bytes of input were read.
    progress: Callable[[str, int], None] = lambda doing, read: None


def table_feeds(feeds: Sequence[Feed], kind: str = "") -> list[TableFeed]:
    """Returns the feeds of tables, or the one that `kind` names: by its table's name, a word of that, or its own."""
    tables = [feed for feed in feeds if isinstance(feed, TableFeed)]
    wanted = re.sub(r"[\s_]+", "-", kind.strip().lower())
    named = [feed for feed in tables if wanted in (feed.name, feed.spec.kind, *feed.spec.name.split())]
    if wanted and len(named) != 1:
        kinds = ", ".join(feed.spec.kind for feed in tables)
        raise GridboardError(f"There is no kind of table {kind!r}. The kinds are {kinds}.")
    return named or tables


def load_files(store: Store, paths: Iterable[Path], options: Options) -> LoadReport:
    with open_load(store, options) as load:
        for path in paths:
            load.file(path)
    return load.report


@contextmanager
def open_load(store: Store, options: Options) -> Iterator["Load"]:
    """Yields a `Load` that commits to a store. Its `report` is complete when the block ends."""
    table_feeds(options.feeds, options.kind)  # a wrong kind should fail before anything is read
    store.snapshot()  # a store that cannot be opened should fail before hours of parsing

    def commit(batch: StagedBatch) -> None:
        load.report.add(batch.commit(store, Workers(options.progress), options.entry))

    try:
        with store.scratch() as scratch, Load(scratch, options, commit) as load:
            yield load
    except duckdb.OutOfMemoryException as error:
        raise GridboardError("The input needs more memory than a load may use. Load it in smaller parts.") from error
    load.report.check_hits()


class Load:
    """Stages its inputs, and hands them to `deliver` in steps, the last when its block ends well."""

    def __init__(self, scratch: Path, options: Options, deliver: Callable[[StagedBatch], None], first: int = 0) -> None:
        """Starts an empty load. `first` is the place of its first input among those of the whole load."""
        self.report = LoadReport()
        self._scratch, self._options, self._deliver = scratch, options, deliver
        self._pool = ThreadPoolExecutor(_THREADS)
        self._stager = self._new_stager()
        self._framer = Framer()
        self._source, self._name = first - 1, ""
        self._unparsed: list[pa.Table] = []
        self._unparsed_bytes = 0
        self._parsing: deque[Future[list[Parsed]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._pool:
            if not failure:
                self._step()

    def file(self, path: Path, name: str | None = None) -> None:
        """Takes a file of any supported kind. One that cannot be read becomes a reject."""
        name = name or ("standard input" if path == inputs.STANDARD_INPUT else inputs.printable(path))
        with self._next_input(name), inputs.open_input(path) as raw:
            is_plain = raw.seekable() and path != inputs.STANDARD_INPUT and not inputs.decompressor(raw)
            self._read(name, Content(self._counted(raw, name), path if is_plain else None), depth=0)
            if is_plain:  # A table's reader opens the file by its path, so only the first block was counted.
                self._options.progress(f"Reading {Path(name).name}", max(path.stat().st_size - raw.tell(), 0))

    @contextmanager
    def _next_input(self, name: str) -> Iterator[None]:
        """Numbers a file or an archive's member, and makes a reject of it if it cannot be read."""
        self._source, self._name = self._source + 1, name  # even a file that is named twice is two inputs
        try:
            yield
        except InputError as error:
            self.reject([{"file": name, "line": None, "reason": str(error), "text": ""}])

    def _read(self, name: str, content: Content, depth: int) -> None:
        """Recognises an input by its first bytes. `depth` counts the archives that it is in."""
        content = content.as_unicode()
        head = content.head
        if not head:
            self._stager.batch.report.notes.append(f"{name} is empty")
        if inputs.is_tar(head):
            self._archive(name, inputs.tar_members(content), depth)
            return
        own = next((feed for feed in self._options.feeds if isinstance(feed, FileFeed) and feed.claims(head)), None)
        if not own and holds_messages(head):
            self.messages(name, content.blocks)
            return
        with content.as_file(self._scratch) as path:
            if inputs.is_zip(head, path):
                self._archive(name, inputs.zip_members(path), depth)
            elif own:
                self._own_format(name, own, path)
            elif inputs.is_message_parquet(head, path):
                self.messages(name, inputs.parquet_as_json_lines(path))
            else:
                self._table(name, path)
                self._stager.batch.simulated |= inputs.is_simulated(head, path)

    def _archive(self, name: str, members: Iterable[inputs.Member], depth: int) -> None:
        if depth == _MAX_ARCHIVE_DEPTH:
            raise InputError(f"archives within archives are read {_MAX_ARCHIVE_DEPTH} deep: unpack this one first")
        first = self._source
        for member, open_member in members:
            inner = f"{name}/{inputs.printable(member).removeprefix('./')}"
            with self._next_input(inner), open_member() as raw:
                self._read(inner, Content(inputs.read_blocks(raw)), depth + 1)
        if self._source == first:
            self._stager.batch.report.notes.append(f"{name}: the archive has no files to load")

    def messages(self, name: str, blocks: Iterable[bytes]) -> None:
        """Takes the bytes of JSON messages or EOS reports, in any layout."""
        if not any(isinstance(feed, MessageFeed) for feed in self._options.feeds):
            raise InputError("holds messages, not a list of sites: load it with `gridboard ingest`")
        for frame in self._framer.frames_of_bytes(blocks):
            self.records(name, frame)

    def records(self, name: str, frame: pa.Table) -> None:
        """Takes messages that are already cut apart, as `line` and `text`."""
        # Small files are parsed together: a query costs as much as a thousand records.
        self._unparsed.append(with_origin(frame, name, self._numbered(name)))
        self._unparsed_bytes += frame.nbytes
        if self._unparsed_bytes > _PARSE_BYTES:
            self._parse(leave_running=_THREADS)
        if self._stager.batch.rows.total() > STEP_RECORDS:
            self._step()

    def _numbered(self, name: str) -> int:
        """Returns the input's place in the load, which staged rows carry as `source`."""
        if name != self._name:
            self._source, self._name = self._source + 1, name
        self._stager.batch.names[self._source] = name
        return self._source

    def _values(self) -> dict[str, Any]:
        return {"vo": self._options.vo, "instance": self._options.instance, "now": clock.now()}

    def _parse(self, leave_running: int) -> None:
        if self._unparsed:
            feeds = [feed for feed in self._options.feeds if isinstance(feed, MessageFeed)]
            records, self._unparsed, self._unparsed_bytes = pa.concat_tables(self._unparsed), [], 0
            self._parsing.append(self._pool.submit(parse, records, feeds, self._values(), self._framer))
        while len(self._parsing) > leave_running:
            for parsed in self._parsing.popleft().result():
                self.reject(parsed.rejected, parsed.feed)
                if parsed.feed and parsed.rows is not None:
                    self._stager.add(parsed.feed, parsed.rows)
                if parsed.feed and parsed.skipped:
                    self._stager.skip(parsed.feed, parsed.skipped)

    def reject(self, records: list[dict[str, Any]], feed: MessageFeed | None = None) -> None:
        """Takes records that cannot be loaded, with their `file`, `line`, `reason` and `text`."""
        if records:
            rows = Sql("FROM given", given=pa.Table.from_pylist(records, rejects.SCHEMA))
            self._stager.batch.reject(feed.name if feed else UNRECOGNISED, rows, feed.fields if feed else None)

    def _table(self, name: str, path: Path) -> None:
        feeds = {feed.spec: feed for feed in table_feeds(self._options.feeds, self._options.kind)}
        table = read_table(path, list(feeds), self._scratch, self._options.date_order)
        feed, batch = feeds[table.spec], self._stager.batch
        batch.report.notes += [f"{name}: {note}" for note in table.notes]
        typed = Sql(f"FROM {db.parquet('path')}", path=table.path)
        judged = Sql(
            "WITH rows AS (SELECT line AS n, * FROM ($typed) WHERE problem IS NULL) FROM ($mapped)",
            typed=typed,
            mapped=Sql(feed.sql, name=name, columns=list(table.columns), **self._values()),
        )
        self._add_judged(feed, name, judged)
        cells = ", ".join(f'"{column.name}"' for column in table.spec.columns)
        rejected = f"""
            SELECT $name AS file, line, coalesce(problem, verdict) AS reason,
                   coalesce(text, to_json(struct_pack({cells}))::VARCHAR) AS text
            FROM ($typed) LEFT JOIN (SELECT n AS line, verdict FROM ($judged) WHERE {_IS_REJECTED}) USING (line)
            WHERE reason IS NOT NULL"""
        batch.reject(feed.name, Sql(rejected, name=name, typed=typed, judged=judged))
        table.path.unlink()

    def _own_format(self, name: str, feed: FileFeed, path: Path) -> None:
        rejected = f"""
            SELECT $name AS file, line::BIGINT AS line, verdict AS reason, text::VARCHAR AS text
            FROM rows WHERE {_IS_REJECTED}"""
        for rows in feed.read(path, {**self._values(), "name": name}):
            self._add_judged(feed, name, Sql("SELECT line AS n, * EXCLUDE (line, text) FROM rows", rows=rows))
            self._stager.batch.reject(feed.name, Sql(rejected, name=name, rows=rows))

    def _add_judged(self, feed: Feed, name: str, judged: Sql) -> None:
        """Stages the rows whose verdict is to load them, and counts those to skip."""
        verdicts = dict(db.rows("SELECT verdict, count(*) FROM ($judged) GROUP BY ALL", judged=judged))
        good = f"SELECT * EXCLUDE (n, verdict), $source AS source FROM ($judged) WHERE verdict = '{LOAD}'"
        self._stager.add_query(feed, verdicts.get(LOAD, 0), Sql(good, judged=judged, source=self._numbered(name)))
        self._stager.skip(feed, verdicts.get(SKIP, 0))

    def _step(self) -> None:
        self._parse(leave_running=0)
        batch, self._stager = self._stager.close(), self._new_stager()
        batch.report.max_hits = self._framer.max_hits
        self._deliver(batch)

    def _new_stager(self) -> Stager:
        entry = self._options.entry
        return Stager(self._scratch, self._pool, self._options.keep, loads.mark(entry.id if entry else None))

    def _counted(self, raw: io.BufferedReader, name: str) -> Iterator[bytes]:
        """Yields a file's uncompressed blocks, and reports the progress through it."""
        counted = 0
        for block in inputs.read_blocks(raw):
            position = raw.tell() if raw.seekable() else counted + len(block)
            self._options.progress(f"Reading {Path(name).name}", position - counted)
            counted = position
            yield block
