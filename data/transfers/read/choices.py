"""The values that filters can take."""

from ...core.clock import MONTH, Window
from ...query.choices import ORDER, ChoiceQuery
from ...query.result import Result
from ...store import db
from ...store.reader import Reader
from ..endpoints import places
from ..schema import BY_LABEL, IMPORTED, LABELS, RAW, rollup


class Choices(ChoiceQuery):
    """Every label in the data, whatever its age. The window is ignored."""

    resource = "choices"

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
        sql = f"FROM ({' UNION '.join(selects)}) {ORDER}"
        return Result(window, reader.table(sql, places=places(snapshot, names=self.names), months=months))
