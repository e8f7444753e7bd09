"""The values that filters can take."""

from dataclasses import replace

from pydantic import BaseModel, Field

from ...core.clock import MONTH, Window
from ...query.query import Query
from ...query.result import Result
from ...store import db
from ...store.reader import Reader
from ..endpoints import places
from ..schema import BY_LABEL, IMPORTED, LABELS, RAW, rollup

_ORDER = "ORDER BY dimension, kind, lower(value), value"


class Choice(BaseModel):
    dimension: str = Field(description="vo, instance, technology, activity, site, tier, country or endpoint.")
    value: str
    kind: str | None = Field(description="For an instance, its technology.")


class Choices(Query):
    """Every label in the data, whatever its age. The window is ignored."""

    resource = "choices"
    Row = Choice

    names: str = Field("", max_length=100, description="A VO, whose own names for sites are used.")

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(f"SELECT DISTINCT * FROM partials {_ORDER}", partials=partials.rows))

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        months = [path for source in (RAW, IMPORTED) for path in snapshot.paths(rollup(source, BY_LABEL, MONTH))]
        selects = [
            f"SELECT '{name}' AS dimension, {name} AS value, NULL::VARCHAR AS kind FROM places"
            for name in ("site", "tier", "country", "endpoint")
        ] + [
            f"SELECT '{name}', {name}, {'technology' if name == 'instance' else 'NULL'} FROM {db.parquet('months')}"
            for name in (LABELS if months else ())
        ]
        sql = f"FROM ({' UNION '.join(selects)}) {_ORDER}"
        return Result(window, reader.table(sql, places=places(snapshot, names=self.names), months=months))
