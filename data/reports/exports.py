"""A report for a spreadsheet: numbers stay numbers, and text never becomes a formula."""

import io
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import xlsxwriter

from ..core import clock, units
from ..core.clock import Window
from ..incidents.incident import Incident
from ..query import formats
from ..query.result import Result
from . import words
from .failures import Failures
from .figures import ReportFigures
from .query import SCHEMA, Line

SHEETS = {
    "total": "Total",
    "time": "Over time",
    "vo": "VOs",
    "technology": "Technologies",
    "instance": "Instances",
    "tier": "Tiers",
    "country": "Countries",
    "site": "Sites",
    "mover": "Movers",
    "rate": "Adjusted rates",
    "files": "Files",
    "cause": "Error causes",
    "incident": "Incidents",
    "pipeline": "Pipelines",
}
OF_FAILURES = ("rate", "files", "cause", "incident")
_SCHEMA = pa.schema([*SCHEMA, ("target", pa.float64()), ("meets_target", pa.bool_()), ("note", pa.string())])
_TITLES = {
    "efficiency": "success rate",
    "bytes": "volume (bytes)",
    "throughput": "throughput (B/s)",
    "start": "from (UTC)",
    "end": "to (UTC, excluded)",
    "efficiency_change": "success rate, difference",
    "bytes_change": "volume, change",
    "throughput_change": "throughput, change",
}


def sections(figures: ReportFigures, failures: Failures | None, pipelines: list[Line]) -> dict[str, list[Line]]:
    """Returns all of a report as lines with the same columns, under the keys of `SHEETS`."""
    found = {name: figures.section(name) for name in SHEETS}
    found["time"] = [line for line in figures.lines if line["step"]]
    found["mover"] = [line | {"section": "mover"} for sign in (-1, 1) for line in figures.movers(sign)]
    others = {"pipeline": pipelines, **(_of_failures(failures) if failures else {})}
    whole = _during(figures.period.window)
    return found | {name: [{"section": name, **whole, **row} for row in rows] for name, rows in others.items()}


def _during(window: Window) -> Line:
    return {"start": window.start, "end": window.end}


def _of_failures(failures: Failures) -> dict[str, list[Line]]:
    limits, files = " ".join(words.limits(failures)), []
    if traced := failures.files:
        counts = {"succeeded": traced.arrived, "failed": traced.files - traced.arrived}
        text = {"name": "Files that got through in the end", "note": words.traced(traced)}
        files.append(text | counts | _during(traced.days) | {"efficiency": traced.arrived / traced.files})
    return {
        "rate": [failures.rates[0], *(rate | {"note": limits} for rate in failures.rates[1:])],
        "files": files,
        "cause": [cause | {"note": f"side: {cause['side']}"} for cause in failures.causes],
        "incident": [
            {"name": one.title, "start": one.since, "end": one.until, "failed": one.failed_here, "note": _describe(one)}
            for one in failures.incidents
        ],
    }


def _describe(incident: Incident) -> str:
    downtime = " In a declared downtime." if incident.in_downtime else ""
    return f"{incident.evidence}{downtime} Incident {incident.id}."


def as_csv(rows: list[Line], figures: ReportFigures) -> bytes:
    """Writes one long table. It has no room for a heading, so every line of simulated data says that it is."""
    table = pa.Table.from_pylist(rows, _SCHEMA)
    if figures.simulated:
        table = table.append_column("simulated", pa.repeat(True, table.num_rows))
    return b"".join(formats.as_csv(Result(figures.period.window, table)))


def as_xlsx(found: dict[str, list[Line]], figures: ReportFigures, warnings: Sequence[str]) -> bytes:
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "remove_timezone": True}) as book:
        _write_summary(book, figures, warnings)
        for name, title in SHEETS.items():
            if found.get(name):
                _write_lines(book, book.add_worksheet(title), found[name], has_sections=name == "time")
    return output.getvalue()


def _write_summary(book: Any, figures: ReportFigures, warnings: Sequence[str]) -> None:
    sheet = book.add_worksheet("Summary")
    sheet.set_column(0, 0, 120, book.add_format({"text_wrap": True, "valign": "top"}))
    sheet.write_string(0, 0, words.title(figures), book.add_format({"bold": True, "font_size": 14}))
    scope = [units.period(figures.period.window), figures.query.caption(), f"Made {units.moment(clock.now())} UTC"]
    summary = [words.no_transfers(figures)] if figures.is_empty else words.summary(figures)
    texts = [" · ".join(filter(None, scope)), *warnings, "", *summary, "", *words.method(figures)]
    for number, text in enumerate(texts, 1):
        sheet.write_string(number, 0, text)


def _write_lines(book: Any, sheet: Any, rows: list[Line], has_sections: bool) -> None:
    """Fills a sheet, leaving out the columns in which no line has a value."""
    offered = _SCHEMA.names if has_sections else _SCHEMA.names[1:]
    names = [name for name in offered if any(row.get(name) is not None for row in rows)]
    heading = book.add_format({"bold": True, "text_wrap": True, "valign": "top", "bottom": 1})
    for column, name in enumerate(names):
        width, style = _style(name)
        sheet.set_column(column, column, width, book.add_format({"num_format": style}))
        sheet.write_string(0, column, _title(name), heading)
    for number, row in enumerate(rows, 1):
        for column, name in enumerate(names):
            _write_cell(sheet, number, column, row.get(name))
    sheet.set_row(0, 32)
    sheet.freeze_panes(1, names.index("name") + 1 if "name" in names else 0)
    sheet.autofilter(0, 0, len(rows), len(names) - 1)


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Writes a value by its type. The library's plain `write` takes some text for a formula or a link."""
    match value:
        case str():
            sheet.write_string(row, column, value)
        case bool():
            sheet.write_boolean(row, column, value)
        case datetime():
            sheet.write_datetime(row, column, value)
        case int() | float() | Decimal():
            sheet.write_number(row, column, float(value))


def _title(name: str) -> str:
    measure = name.removeprefix("previous_")
    title = _TITLES.get(measure, measure.replace("_", " "))
    return units.capitalise(title) if measure == name else f"Previous {title}"


def _style(name: str) -> tuple[int, str]:
    """Returns a column's width and number format."""
    measure = name.removeprefix("previous_")
    if name.endswith("_change"):
        return 13, "+0.0%;-0.0%;0.0%"
    if measure in ("efficiency", "coverage", "target"):
        return 13, "0.00%"
    if name in ("start", "end"):
        return 17, "yyyy-mm-dd hh:mm"
    if pa.types.is_string(_SCHEMA.field(name).type):
        return {"name": 34, "note": 90}.get(name, 11), "General"
    return {"bytes": 25, "throughput": 17}.get(measure, 13), "#,##0"
