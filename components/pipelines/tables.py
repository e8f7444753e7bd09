"""The tables of runs and of pipelines."""

import dash_ag_grid as dag

from components import tables
from components.page import View
from components.pipelines.figures import STATUS_COLOURS, format_seconds
from components.tables import Column, Row
from data.pipelines.summary import TROUBLES

RUN_COLUMNS = (
    Column("start", "Started (UTC)", 165),
    Column("status", "Status", 135),
    Column("pipeline", "Pipeline", 190, grow=1),
    Column("namespace", "Namespace", 110),
    Column("instance", "Instance", 120),
    Column("end", "Ended (UTC)", 165),
    Column("duration", "Duration", 140, is_number=True),
    Column("cause", "Cause", 240, grow=2),
)
PIPELINE_COLUMNS = (
    Column("pipeline", "Pipeline", 190, grow=1),
    Column("namespace", "Namespace", 110),
    Column("instance", "Instance", 120),
    Column("state", "Now", 160),
    Column("strip", "Latest runs, by duration", 200),
    Column("usual", "Usually takes", 115, is_number=True),
    Column("runs", "Runs", 80, is_number=True),
    Column("failed", "Failed", 80, is_number=True),
    Column("cause", "Cause", 200, grow=2),
)


def height(rows: int) -> str:
    """Returns a grid's height: room for the header, a scroll bar and up to twelve rows."""
    return f"{50 + 30 * min(max(rows, 2), 12)}px"


def pipeline_table(name: str) -> dag.AgGrid:
    grid = tables.table(name, PIPELINE_COLUMNS, height(0))
    strip = next(column for column in grid.columnDefs if column["field"] == "strip")
    strip |= {"cellRenderer": "RunStrip", "sortable": False, "cellRendererParams": {"colours": STATUS_COLOURS}}
    return grid


def run_link(view: View, key: str | None) -> str:
    """Returns an address that opens a run beside the page, or closes it, and leaves the tables where they are."""
    return view.link(offset=view.get("offset"), skip=view.get("skip"), details=key)


def pipeline_link(view: View, row: Row, status: str | None = None) -> str:
    return view.link(pipeline=row["pipeline"], namespace=row["namespace"], status=status, state=None, details=None)


def status_text(run: Row) -> str:
    return f"{run['status']}, stuck" if run["stuck"] else run["status"]


def duration_text(run: Row) -> str:
    return format_seconds(run["duration"]) if run["elapsed"] is None else f"{format_seconds(run['elapsed'])} so far"


def run_rows(runs: list[Row], view: View) -> list[Row]:
    links: dict[str, tables.Link] = {
        "start": lambda run: run_link(view, run["key"]),
        "pipeline": lambda run: pipeline_link(view, run),
    }
    texts = {"status": status_text, "duration": duration_text, "cause": lambda run: run["cause"] or ""}
    return tables.rows(runs, RUN_COLUMNS, links, texts=texts)


def pipeline_rows(pipelines: list[Row], view: View) -> list[Row]:
    records = [pipeline | {"state": _state(pipeline), "strip": _strip(pipeline["recent"])} for pipeline in pipelines]
    links: dict[str, tables.Link] = {
        "pipeline": lambda row: pipeline_link(view, row),
        "runs": lambda row: pipeline_link(view, row),
        "failed": lambda row: pipeline_link(view, row, "FAILED") if row["failed"] else None,
        "strip": lambda _: run_link(view, "-").removesuffix("-"),
    }
    texts = {
        "usual": lambda row: format_seconds(row["usual"]),
        "cause": lambda row: row["cause"] or "",
        "strip": lambda _: "",
    }
    return tables.rows(records, PIPELINE_COLUMNS, links, texts=texts)


def _state(pipeline: Row) -> str:
    words = [name for name in TROUBLES if pipeline[name]]
    if pipeline["executing"] and not pipeline["stuck"]:
        words.append("streaming" if pipeline["streaming"] else "executing")
    return ", ".join(words).capitalize() or ("" if pipeline["recent"] else "Never ran")


def _strip(recent: list[Row]) -> list[tuple[str, str, int, str]]:
    """Returns each run's key, status, height in per cent and description, oldest first."""
    longest = max((run["duration"] or 0 for run in recent), default=0) or 1
    return [
        (
            run["key"],
            run["status"],
            round((run["duration"] or 0) / longest * 100),
            f"{run['start'][:16].replace('T', ' ')} UTC, {format_seconds(run['duration'])}",
        )
        for run in reversed(recent)
    ]
