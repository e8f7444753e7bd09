"""Simulated attempts with their names, paths and errors spelled out."""

from datetime import datetime

import numpy as np
import pyarrow as pa

from .demand import ACTIVITIES
from .failures import CANCELLED, FAILURES
from .grid import Grid
from .network import INSTANCES, VOS, host_names, links, site_names
from .slots import batches, no_attempts
from .text import fill_each, hexadecimal, pick

TIMESTAMP = pa.timestamp("ms", "UTC")
STATES = ["Ok"] + ["Abort" if failure.code == CANCELLED else "Error" for failure in FAILURES[1:]]
# By VO.
_PATHS = [
    "/atlas/rucio/mc23_13p6TeV/{folder}/{format}.{dataset}._{number}.pool.root.1",
    "/cms/store/mc/Run3Summer24/Sample{dataset}/{format}/{folder}/{number}.root",
    "/lhcb/MC/2024/{format}/{dataset}/{folder}/{dataset}_{number}_1.dst",
    "/alice/sim/LHC24/{dataset}/{folder}/{format}_{number}.root",
]
_FORMATS = ["AOD", "RAW", "HITS", "EVNT", "DAOD", "NTUP"]


def attempts(grid: Grid, start: datetime, end: datetime) -> pa.Table:
    """The attempts that ended in `[start, end)`, in that order."""
    found = list(batches(grid, start, end)) or [no_attempts()]
    return pa.concat_tables(pa.table(describe(grid, batch)) for batch in found)


def link_labels(grid: Grid, link: np.ndarray) -> dict[str, pa.Array]:
    names = {"src": site_names(grid), "dst": site_names(grid), "vo": VOS, "instance": INSTANCES}
    return {column: pick(values, links(grid)[column][link]) for column, values in names.items()}


def describe(grid: Grid, batch: np.ndarray) -> dict[str, pa.Array]:
    hosts = host_names(grid)
    details = {
        "src_host": pick(hosts, batch["src_host"]),
        "dst_host": pick(hosts, batch["dst_host"]),
        "job_id": hexadecimal(batch["job"], "xxxxxxxx-xxxx-11f0-axxx-xxxxxxxxxxxx"),
        "file_id": pa.array(batch["file"]),
        "path": _paths(grid, batch),
        "checksum": hexadecimal(batch["file"] + batch["size"], "xxxxxxxx"),
    }
    return {
        "start": pa.array(batch["start"], TIMESTAMP),
        "end": pa.array(batch["end"], TIMESTAMP),
        **link_labels(grid, batch["link"]),
        "activity": pick(ACTIVITIES, batch["activity"]),
        "state": pick(STATES, batch["failure"]),
        "size": pa.array(batch["size"]),
        "retry": pa.array(batch["retry"]),
        "error": fill_each([failure.text for failure in FAILURES], batch["failure"], details),
        **details,
    }


def _paths(grid: Grid, batch: np.ndarray) -> pa.Array:
    parts = {
        "folder": hexadecimal(batch["file"], "xx/xx"),
        "format": pick(_FORMATS, batch["job"] % len(_FORMATS)),
        "dataset": 30_000_000 + batch["job"] % 9_999_991,
        "number": 100_000 + batch["file"] % 900_000,
    }
    return fill_each(_PATHS, links(grid)["vo"][batch["link"]], parts)
