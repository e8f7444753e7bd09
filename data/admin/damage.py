"""Finding the damaged files of a store, and giving them up."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..store import File, Snapshot, Store, checksums


class Defect(NamedTuple):
    text: str  # follows the file's name
    is_lost: bool = True  # False if the file is only out of reach, as without permission


@dataclass(frozen=True)
class DamagedFile:
    table: str
    partition: str
    file: File
    defect: Defect


def check_file(snapshot: Snapshot, file: File, deep: bool = False) -> Defect | None:
    """Says what is wrong with a listed file, if anything.

    It reads the footer, and with `deep` also compares the checksum. A file that has none is decoded instead.
    """
    path = snapshot.path(file)
    try:
        if deep and file.checksum and checksums.compute(path) == file.checksum:
            return None
        with pq.ParquetFile(path) as parquet:
            if deep and file.checksum:
                return Defect("does not match its checksum")
            rows = sum(map(len, parquet.iter_batches())) if deep else parquet.metadata.num_rows
    except FileNotFoundError:
        return Defect("is missing")
    except PermissionError:
        return Defect("may not be read by this user", is_lost=False)
    except (pa.ArrowException, OSError, ValueError) as error:
        if getattr(error, "errno", None):  # Arrow's complaints about the content are OSErrors without one.
            return Defect(f"cannot be read ({error})", is_lost=False)
        return Defect("is truncated or damaged")
    return None if rows == file.rows else Defect(f"has {rows:,} rows and should have {file.rows:,}")


def find_damaged(store: Store, deep: bool = False) -> list[DamagedFile]:
    snapshot = store.snapshot()
    found = [
        DamagedFile(table, partition, file, defect)
        for table, partitions in snapshot.tables.items()
        for partition, files in partitions.items()
        for file in files
        if (defect := check_file(snapshot, file, deep))
    ]
    latest = store.snapshot()  # A writer may have replaced and deleted files meanwhile.
    return [damaged for damaged in found if damaged.file in latest.partition(damaged.table, damaged.partition)]


def forget_lost(store: Store, deep: bool = False) -> list[DamagedFile]:
    """Takes lost files off the manifest, so that the rest can be read and their records loaded again."""
    lost = [damaged for damaged in find_damaged(store, deep) if damaged.defect.is_lost]
    if lost:
        # The damage may be what holds up a migration.
        with store.transaction(is_migrating=True) as transaction:
            for damaged in lost:
                files = transaction.partition(damaged.table, damaged.partition)
                transaction.put(damaged.table, damaged.partition, (file for file in files if file != damaged.file))
    return lost
