"""The topology as a store keeps it: what each kind of input last said of each site."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from ..store import Transaction, db
from ..store.journal import replayed_target
from ..store.staged import Outcome, Staged
from .sites import DETAILS, KINDS, TABLE

# `hosts` and `other_names` are separated by blanks.
SCHEMA = pa.schema([(name, pa.string()) for name in ("kind", "site", "hosts", *DETAILS, "other_names")])

Row = dict[str, Any]


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    before = transaction.paths(TABLE)
    old = db.read_small(before)
    files = defaultdict(list)
    for row in db.read_small(staged["all"]):
        files[row.pop("source")].append(row)
    rows = old
    for _, new in sorted(files.items()):
        rows = _replace_rows(rows, new)
    if rows != old:
        transaction.replace(TABLE, "all", "FROM sites", sites=pa.Table.from_pylist(rows, SCHEMA))
    changed = {_key(row) for row in rows} - {_key(row) for row in old}
    return Outcome(sum(_key(row) in changed for new in files.values() for row in new))


def _replace_rows(old: list[Row], new: list[Row]) -> list[Row]:
    """Replaces each site that is loaded again, and takes each host that moves from its old site."""
    sites = {(row["kind"], row["site"].lower()) for row in new}
    hosts = {(row["kind"], host) for row in new for host in row["hosts"].split()}
    kept = [
        row | {"hosts": " ".join(host for host in row["hosts"].split() if (row["kind"], host) not in hosts)}
        for row in old
        if (row["kind"], row["site"].lower()) not in sites
    ]
    return sorted(kept + new, key=lambda row: ((*KINDS, row["kind"]).index(row["kind"]), _key(row)))


def _key(row: Row) -> tuple[str, ...]:
    return tuple(row.get(name) or "" for name in SCHEMA.names)


TARGET = replayed_target("topology", [TABLE], _commit)
