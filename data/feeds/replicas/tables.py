"""The tables of collections and of replicas."""

from ...replicas.names import SQUEEZED_STATUSES
from ...replicas.tables import COLLECTIONS, COPY, METADATA, REPLICAS, SELECTED, STATUSES, Keyed
from ...replicas.updates import updating
from ...store import Transaction
from ...store.staged import Outcome, Staged, Target
from ..feed import TableFeed
from ..table_spec import Column, TableSpec
from .loading import STAGED, load, verdict


def _target(table: Keyed) -> Target:
    def commit(transaction: Transaction, staged: Staged) -> Outcome:
        with updating(transaction) as update:
            return Outcome(load(update, table, f"FROM {STAGED}", staged))

    return Target(commit)


def _spec(table: Keyed, columns: dict[str, str], *required: str) -> TableSpec:
    others = (Column(name, "count" if kind == "BIGINT" else "text", name in required) for name, kind in columns.items())
    return TableSpec(table.name, (*(Column(name, required=True) for name in table.key), *others))


_COLLECTIONS = rf"""
    SELECT n, {verdict(has_site=False)} AS verdict, n AS place, collection,
        {", ".join(name for name in METADATA if name != "kind")},
        regexp_replace(lower(kind), '^non[ _]?pointer$', 'non-pointer') AS kind
    FROM rows"""

_SPELLINGS = {**SQUEEZED_STATUSES, "selectedforimport": SELECTED}
_UNKNOWN = f"WHEN known IS NULL THEN 'status ' || left(status, 40) || ' is none of {', '.join(STATUSES)}'"
_REPLICAS = rf"""
    SELECT n, {verdict(_UNKNOWN)} AS verdict, n AS place,
        collection, site, known AS status, pfn, filesystem, backup_tcl
    FROM (
        SELECT *, CASE WHEN status IN {STATUSES} THEN status ELSE
            CASE regexp_replace(lower(status), '[\s_-]', '', 'g')
                {" ".join(f"WHEN '{squeezed}' THEN '{status}'" for squeezed, status in _SPELLINGS.items())}
            END
        END AS known
        FROM rows
    )"""

COLLECTIONS_FEED = TableFeed(
    "collections", _target(COLLECTIONS), _spec(COLLECTIONS, METADATA, "stream", "events"), _COLLECTIONS
)
REPLICAS_FEED = TableFeed("replicas", _target(REPLICAS), _spec(REPLICAS, COPY, "status"), _REPLICAS)
