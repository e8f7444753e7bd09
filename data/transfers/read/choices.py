"""The `choices` resource: the values that filters can take."""

import pyarrow as pa

from ...core.clock import Window
from ...query.query import CHOICE_ORDER, Choice, ChoiceQuery
from ...query.result import Result
from ...rollup.reader import list_values
from ...store import db
from ...store.reader import Reader
from ..endpoints import site_columns
from ..schema import DIMENSIONS, ENDS, SUMS_OF


class Choices(ChoiceQuery):
    """Every label in the data, whatever its age. A `dimension` has no `src_` or `dst_`. The window is ignored."""

    resource = "choices"

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot, rows = reader.snapshot, list[tuple[str, str, str | None]]()
        labels = [each.name for each in DIMENSIONS if each.title and each.public and each.name not in ENDS]
        for base_table, table in SUMS_OF.items():
            endpoints = site_columns(snapshot, base_table, self.names).lookup(snapshot).table
            for name in ("site", "tier", "country", "endpoint"):
                rows += [(name, value, None) for value in endpoints[name].unique().to_pylist()]
            for name in labels:
                dimension = name.removeprefix("src_").removeprefix("dst_")
                if name == "instance":
                    rows += [(name, value, kind) for value, kind in list_values(snapshot, table, (name, "technology"))]
                else:
                    rows += [(dimension, value, None) for (value,) in list_values(snapshot, table, (name,))]
        columns = {name: pa.array([row[n] for row in rows], pa.string()) for n, name in enumerate(Choice.model_fields)}
        # Values that differ only in letter case are one.
        sql = "SELECT dimension, min(value) AS value, kind FROM found GROUP BY dimension, kind, lower(value)"
        return Result(window, db.table(f"FROM ({sql}) {CHOICE_ORDER}", found=pa.table(columns)))
