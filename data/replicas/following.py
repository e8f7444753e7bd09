"""Reading another Gridboard's catalogue from where we last stopped."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from ..federation.client import Client, RemoteError, base_url
from .changes import COLUMNS, MAX_ROWS, Changes

_TYPES = {"BIGINT": pa.int64(), "BOOLEAN": pa.bool_(), "VARCHAR": pa.string()}
SCHEMA = pa.schema([(name, _TYPES[kind]) for name, kind in COLUMNS.items()])


class OtherCatalogueError(RemoteError):
    """Our place means nothing there: it is another store, or was restored from a backup."""


@dataclass(frozen=True)
class Place:
    catalogue: str = ""
    after: int = 0


def connect(url: str, token: SecretStr | None, token_url: str | None, timeout: float = 30) -> Client:
    """A token that was set for one address is never sent to another."""
    is_meant = token_url is None or base_url(token_url) == base_url(url)
    return Client(url, token.get_secret_value() if token and is_meant else None, timeout)


def changes(
    client: Client, place: Place, site: str | None = None, page_rows: int = MAX_ROWS
) -> Iterator[tuple[pa.Table, Place]]:
    """Pages of changes, one at least, each with the place that follows it."""
    while True:
        result = client.get(Changes.resource, Changes(after=place.after, site=site, limit=page_rows).pairs())
        if result.get("missing"):
            raise RemoteError(client.url, "it is a federation, and a member did not answer")
        try:
            rows, catalogue = pa.Table.from_pylist(result["rows"], SCHEMA), "".join(result["catalogues"])
            latest, more = int(result["latest"]), bool(result["next"])
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise RemoteError(client.url, "its reply is not a catalogue's list of changes") from error
        if place.after and (catalogue != place.catalogue or latest < place.after):
            raise OtherCatalogueError(client.url, "it is not the catalogue that was read before, or was set back")
        # A list that did not move on would be asked for again for ever.
        is_stuck = (pc.min(rows["change"]).as_py() or 0) <= place.after if rows.num_rows else more
        if is_stuck or any(rows[name].null_count for name in ("change", "removed", "collection")):
            raise RemoteError(client.url, "its list of changes is garbled")
        place = Place(catalogue, pc.max(rows["change"]).as_py() if more else latest)
        yield rows, place
        if not more:
            return


def newest(rows: str, keys: str) -> str:
    """SQL. A row that changes while the pages are being read comes a second time."""
    return f"FROM {rows} SEMI JOIN (SELECT max(change) AS change FROM {rows} GROUP BY {keys}) USING (change)"
