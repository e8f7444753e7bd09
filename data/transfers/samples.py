"""Samples of the identities of each day's records, by which a federation tells that two members hold the same ones.

A sample is the smallest fingerprints of a technology, instance and VO. Every store picks the same ones of the same
records, so samples can be compared. Those of finished days are stored, and outlive pruning.
"""

from collections.abc import Iterable

import pyarrow as pa

from ..core.clock import DAY, Window
from ..core.sql import Sql
from ..rollup.fields import scan
from ..store import File, Transaction, db
from ..store.reader import Reader
from .schema import RAW, RECORD, SPAN
from .write.frozen import FINGERPRINT

TABLE = "transfers/samples"
SIZE = 32  # enough to tell "most records are shared" from "few are"
SCHEMA = pa.schema(
    {"time": pa.timestamp("us")}
    | dict.fromkeys(("technology", "instance", "vo"), pa.string())
    | {"fingerprint": pa.int64()}
)
_FEED_DAY = "time, technology, instance, vo"


def _sample_sql(rows: Sql) -> Sql:
    """Keeps each feed's and day's smallest fingerprints."""
    smallest = f"SELECT {_FEED_DAY}, min(fingerprint, {SIZE}) AS smallest FROM ($rows) GROUP BY ALL"
    return Sql(f"SELECT {_FEED_DAY}, unnest(smallest) AS fingerprint FROM ({smallest})", rows=rows)


def _sample_records_sql(paths: list[str]) -> Sql:
    """Returns SQL that samples records.

    A record is sampled for each day that its span touches, since it has bytes in each.
    """
    days = f"generate_series({DAY.floor_sql(SPAN[0])}, {SPAN[1]}, {DAY.interval_sql})"
    sql = f"SELECT technology, instance, vo, unnest({days}) AS time, {FINGERPRINT} AS fingerprint FROM ($records)"
    return _sample_sql(Sql(sql, records=scan(RECORD, paths)))


def store_missing(transaction: Transaction, days: Iterable[str]) -> None:
    """Samples those of the days that have records and no sample. Whatever changes a day's records drops its sample."""
    missing = [day for day in days if transaction.partition(RAW, day) and not transaction.partition(TABLE, day)]
    for day, files in zip(missing, transaction.map(_write, [(day,) for day in missing], "Sampling"), strict=True):
        transaction.put(TABLE, day, files)


def _write(transaction: Transaction, day: str) -> list[File]:
    return transaction.write(TABLE, day, _sample_records_sql(transaction.partition_paths(RAW, day)), ("time", "time"))


def read(reader: Reader, days: Window) -> pa.Table:
    """Returns the samples of the days."""
    snapshot, parts = reader.snapshot, []
    if stored := snapshot.paths(TABLE, days):
        parts.append(reader.table(f"FROM {db.parquet('paths')}", paths=stored))
    for day, files in snapshot.tables.get(RAW, {}).items():
        if not snapshot.partition(TABLE, day):  # It is still filling, and file by file most of the work is cached.
            own = (file for file in files if file.span and file.span.overlaps(days))
            parts += [reader.table(_sample_records_sql([snapshot.path(file)])) for file in own]
    rows = pa.concat_tables([SCHEMA.empty_table(), *(part.cast(SCHEMA) for part in parts)])
    return db.table(_sample_sql(Sql("FROM rows WHERE time >= $start AND time < $end", rows=rows, **vars(days))))
