"""The values that the filters of runs can take."""

from typing import Any

from ..core.clock import Window
from ..query.result import Result
from ..store.reader import Reader
from ..transfers.read.choices import Choices
from .layout import KEY, LATEST, OPEN, RUNS, partition_paths, scan
from .standing import inventory
from .states import STATUSES


class RunChoices(Choices):
    """Every instance, project, namespace, pipeline and status of runs, whatever its age. The window is ignored."""

    resource = "run_choices"

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        going = partition_paths(snapshot, RUNS, OPEN)
        values: dict[str, Any] = {"latest": snapshot.paths(LATEST), "going": going}
        sql = f"""
            WITH pipelines AS (
                SELECT {KEY} FROM {scan(LATEST, "latest", values["latest"])}
                UNION ALL SELECT {KEY} FROM {scan(RUNS, "going", going)}
                UNION ALL ({inventory(snapshot, values)})
            ), choices AS (
                SELECT DISTINCT * FROM (UNPIVOT pipelines ON {KEY} INTO NAME dimension VALUE value)
                UNION ALL SELECT 'status', unnest({list(STATUSES)}) WHERE EXISTS (FROM pipelines)
            )
            SELECT dimension, value, CASE WHEN dimension = 'instance' THEN 'pipelines' END AS kind
            FROM choices ORDER BY dimension, lower(value), value"""
        return Result(window, reader.table(sql, **values))
