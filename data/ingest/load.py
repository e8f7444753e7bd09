"""Recognises each input by its content, parses it on all cores, and commits in steps."""

import io
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa

from ..core import clock
from ..core.errors import InputError
from ..feeds.feed import LOAD, SKIP, Feed, FileFeed, MessageFeed, TableFeed
from ..store import Store, db, loads
from ..store.workers import Workers
from . import inputs, rejects
from .framing import Framer, holds_messages
from .history import Entry
from .messages import Parsed, parse, with_origin
from .staging import UNRECOGNISED, Keep, LoadReport, StagedBatch, Stager
from .tabular import read_table

_PARSE_BYTES = 96 << 20  # planning a feed's query costs as much as parsing 5 MB
# Each step is published, so an interrupted load keeps what it did and other writers get their turn.
STEP_RECORDS = 4_000_000
_THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class Options:
    feeds: Sequence[Feed]
    vo: str = ""
    instance: str = ""
    date_order: Literal["dmy", "mdy"] | None = None
    # Given each feed's good rows, as mapped. Those that it drops count as skipped.
    keep: Keep | None = None
    entry: Entry | None = None  # lists the load, so that it can be withdrawn
    # Told what is being done, and how many more bytes of input were read.
    progress: Callable[[str, int], None] = lambda doing, read: None


def load_files(store: Store, paths: Iterable[Path], options: Options) -> LoadReport:
    with loading(store, options) as load:
        for path in paths:
            load.file(path)
    return load.report


@contextmanager
def loading(store: Store, options: Options) -> Iterator["Load"]:
    """Gives a `Load` that commits to a store. Its `report` is complete when the block ends."""
    store.snapshot()  # a store that cannot be opened should fail before hours of parsing

    def commit(batch: StagedBatch) -> None:
        load.report.add(batch.commit(store, Workers(options.progress), options.entry))

    with store.scratch() as scratch, Load(scratch, options, commit) as load:
        yield load
    load.report.check_hits()


class Load:
    """Stages its inputs, and hands them to `deliver` in steps, the last when its block ends well."""

    def __init__(self, scratch: Path, options: Options, deliver: Callable[[StagedBatch], None], first: int = 0) -> None:
        """`first` is the place of its first input among those of the whole load."""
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
        self._source, self._name = self._source + 1, name  # even a file that is named twice is two inputs
        try:
            with inputs.open_input(path) as raw:
                stream = inputs.decompressed(raw)
                blocks = self._counted(inputs.blocks(stream), raw, name)
                head = next(blocks, b"")
                whole = itertools.chain([head], blocks)
                own = next((f for f in self._options.feeds if isinstance(f, FileFeed) and f.claims(head)), None)
                if not own and holds_messages(head):
                    self.messages(name, whole)
                    return
                plain = path if stream is raw and path.is_file() else self._spooled(whole)
                if own:
                    self._own_format(name, own, plain)
                elif inputs.is_message_parquet(head, plain):
                    self.messages(name, inputs.parquet_as_json_lines(plain))
                else:
                    self._table(name, plain)
                    self._stager.batch.simulated |= inputs.is_simulated(head, plain)
        except InputError as error:
            self.reject(UNRECOGNISED, [{"file": name, "line": None, "reason": str(error), "text": ""}])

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
                self.reject(parsed.feed.name if parsed.feed else UNRECOGNISED, parsed.rejected)
                if parsed.feed and parsed.rows is not None:
                    self._stager.add(parsed.feed, parsed.rows)
                if parsed.feed and parsed.skipped:
                    self._stager.skip(parsed.feed, parsed.skipped)

    def reject(self, feed: str, records: list[dict[str, Any]]) -> None:
        if records:
            self._stager.batch.reject(feed, "FROM rejected", rejected=pa.Table.from_pylist(records, rejects.SCHEMA))

    def _table(self, name: str, path: Path) -> None:
        feeds = {feed.spec: feed for feed in self._options.feeds if isinstance(feed, TableFeed)}
        table = read_table(path, list(feeds), self._scratch, self._options.date_order)
        feed, batch = feeds[table.spec], self._stager.batch
        batch.report.notes += [f"{name}: {note}" for note in table.notes]
        values = {**self._values(), "path": table.path, "name": name, "source": self._numbered(name)}
        judged = f"""
            WITH rows AS (SELECT line AS n, * FROM {db.parquet("path")} WHERE problem IS NULL) FROM ({feed.sql})"""
        self._add_judged(feed, judged, values)
        cells = ", ".join(f'"{column.name}"' for column in table.spec.columns)
        rejected = f"""
            SELECT $name AS file, line, coalesce(problem, verdict) AS reason,
                   coalesce(text, to_json(struct_pack({cells}))::VARCHAR) AS text
            FROM {db.parquet("path")}
            LEFT JOIN (SELECT n AS line, verdict FROM ({judged}) WHERE verdict NOT IN ('{LOAD}', '{SKIP}')) USING (line)
            WHERE reason IS NOT NULL"""
        batch.reject(feed.name, rejected, **values)
        table.path.unlink()

    def _own_format(self, name: str, feed: FileFeed, path: Path) -> None:
        values = {"name": name, "source": self._numbered(name)}
        for rows in feed.read(path, {**self._values(), "name": name}):
            self._add_judged(feed, "SELECT line AS n, * EXCLUDE (line, text) FROM rows", {**values, "rows": rows})
            rejected = f"""
                SELECT $name AS file, line::BIGINT AS line, verdict AS reason, text::VARCHAR AS text
                FROM rows WHERE verdict NOT IN ('{LOAD}', '{SKIP}')"""
            self._stager.batch.reject(feed.name, rejected, name=name, rows=rows)

    def _add_judged(self, feed: Feed, judged: str, values: dict[str, Any]) -> None:
        verdicts = dict(db.rows(f"SELECT verdict, count(*) FROM ({judged}) GROUP BY ALL", **values))
        good = f"SELECT * EXCLUDE (n, verdict), $source AS source FROM ({judged}) WHERE verdict = '{LOAD}'"
        self._stager.add_query(feed, verdicts.get(LOAD, 0), good, **values)
        self._stager.skip(feed, verdicts.get(SKIP, 0))

    def _step(self) -> None:
        self._parse(leave_running=0)
        batch, self._stager = self._stager.close(), self._new_stager()
        batch.report.max_hits = self._framer.max_hits
        self._deliver(batch)

    def _new_stager(self) -> Stager:
        entry = self._options.entry
        return Stager(self._scratch, self._pool, self._options.keep, loads.mark(entry.id if entry else None))

    def _counted(self, blocks: Iterator[bytes], raw: io.BufferedReader, name: str) -> Iterator[bytes]:
        counted = 0
        for block in blocks:
            position = raw.tell() if raw.seekable() else counted + len(block)
            self._options.progress(f"Reading {Path(name).name}", position - counted)
            counted = position
            yield block

    def _spooled(self, blocks: Iterable[bytes]) -> Path:
        path = self._scratch / "table"
        with path.open("wb") as file:
            file.writelines(blocks)
        return path
