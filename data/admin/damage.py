"""Finding the files of a store that cannot be read."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from ..store import File, Snapshot, Store


@dataclass(frozen=True)
class Damage:
    table: str
    partition: str
    file: File
    problem: str
    is_lost: bool = True  # as opposed to out of reach, as without permission


def fault(snapshot: Snapshot, file: File, deep: bool = False) -> tuple[str, bool] | None:
    """What is wrong with a file, and whether its content is lost. Only `deep` reads more than the footer."""
    try:
        with pq.ParquetFile(snapshot.path(file)) as parquet:
            rows = sum(map(len, parquet.iter_batches())) if deep else parquet.metadata.num_rows
    except FileNotFoundError:
        return "is missing", True
    except PermissionError:
        return "may not be read by this user", False
    except (pa.ArrowException, OSError) as error:
        errno = getattr(error, "errno", None)
        return (f"cannot be read ({error})", False) if errno else ("is truncated or damaged", True)
    return None if rows == file.rows else (f"has {rows:,} rows and should have {file.rows:,}", True)


def damaged(store: Store, deep: bool = False) -> list[Damage]:
    snapshot = store.snapshot()
    found = [
        Damage(table, partition, file, *problem)
        for table, partitions in snapshot.tables.items()
        for partition, files in partitions.items()
        for file in files
        if (problem := fault(snapshot, file, deep))
    ]
    latest = store.snapshot()  # a writer may have replaced and deleted files meanwhile
    return [damage for damage in found if damage.file in latest.partition(damage.table, damage.partition)]


def forget(store: Store, deep: bool = False) -> list[Damage]:
    """Takes lost files off the manifest, so that the rest can be read and their records loaded again."""
    lost = [damage for damage in damaged(store, deep) if damage.is_lost]
    if lost:
        with store.transaction() as transaction:
            for damage in lost:
                files = transaction.partition(damage.table, damage.partition)
                transaction.put(damage.table, damage.partition, (file for file in files if file != damage.file))
    return lost
