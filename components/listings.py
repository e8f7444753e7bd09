"""The tables of transfers: links, single attempts, and short tables of measures."""

from collections.abc import Mapping, Sequence
from typing import Any

from dash import html

from components import matrix, tables
from components.page import View
from components.tables import Column, Row
from data.core import units
from data.query.result import Result
from data.rollup.fields import Dimension, Field
from data.transfers import schema
from data.transfers.read.attempts import Attempt
from data.transfers.read.filter import DIMENSIONS

_OF_ONE_SITE = {"src", "dst", "src_endpoint", "dst_endpoint"}
_LINK_MEASURES = (
    Column("efficiency", "Efficiency", 100, is_number=True, loud_below=matrix.EFFICIENCY[-2].minimum),
    Column("succeeded", "Succeeded", 120, is_number=True),
    Column("failed", "Failed", is_number=True),
    Column("aborted", "Aborted", is_number=True),
    Column("bytes", "Volume", is_number=True),
    Column("throughput", "Throughput", 125, is_number=True),
)
_ATTEMPT = (
    Column("end", "Ended (UTC)", 155),
    Column("outcome", "Outcome", 95),
    Column("src", "Source", 135),
    Column("dst", "Destination", 135),
)
_SUMMARY = (
    Column("vo", "VO", 65),
    Column("size", "Size", 80, is_number=True),
    Column("rate", "Rate", 95, is_number=True),
    Column("error", "Error", 300, grow=2, wraps=True),
    Column("file", "File", 160, grow=1),
    Column("log_link", "Log", 75),
)
_WIDTHS = {"src_url": 420, "dst_url": 420, "job_id": 290, "request_id": 270, "name": 460, "dataset": 300}
_LEADING = {"protocol", "ip_version", "auth", "src_rse", "dst_rse", "job_id", "name"}  # in view without scrolling
ATTEMPT_TABLES = {"summary": "Summary", "labels": "Protocol and storage", "files": "Files and ids"}


def attempt_columns(table: str) -> tuple[Column, ...]:
    """Returns the columns of one of `ATTEMPT_TABLES`. Any text field of the schema is in one of them."""
    if table == "summary":
        return (*_ATTEMPT, *_SUMMARY)
    summarised = {column.field for column in _SUMMARY}
    fields = [
        field
        for field in (schema.DIMENSIONS if table == "labels" else schema.ATTRIBUTES)
        if field.name in Attempt.model_fields and field.type == "VARCHAR" and field.name not in summarised
    ]
    return (*_ATTEMPT, *map(_column_for, sorted(fields, key=lambda field: field.name not in _LEADING)))


def _column_for(field: Field) -> Column:
    """Returns a field's column. A code, such as a protocol, needs no more room than its title."""
    is_short = isinstance(field, Dimension) and field.is_code
    return Column(field.name, field.title, 30 + 7 * len(field.title) if is_short else _WIDTHS.get(field.name, 200))


def link_columns(source: str, destination: str) -> tuple[Column, ...]:
    """Returns the columns of a table that is grouped by these two dimensions."""
    return (
        Column("source", DIMENSIONS[source], 120, grow=1),
        Column("destination", DIMENSIONS[destination], 120, grow=1),
        *_LINK_MEASURES,
    )


def link_rows(records: list[Row], source: str, destination: str, view: View) -> list[Row]:
    def behind(path: str, outcome: str | None = None) -> tables.Link:
        return lambda row: view.link(path, **{source: row[source], destination: row[destination]}, outcome=outcome)

    named = [record | {"source": record[source], "destination": record[destination]} for record in records]
    links: dict[str, Any] = {
        "efficiency": behind("/link" if {source, destination} <= _OF_ONE_SITE else "/"),
        **{
            end: lambda row, end=end: view.focus("/site", site=row[end])
            for end, dimension in (("source", source), ("destination", destination))
            if dimension in ("src", "dst")
        },
        **{name: behind("/attempts", name) for name in ("succeeded", "failed", "aborted")},
    }
    return tables.rows(named, link_columns(source, destination), links, view.bits)


def attempt_rows(result: Result, columns: Sequence[Column], bits: bool) -> list[Row]:
    records = [
        record | {"size": record["size"] or record["bytes"] or None, "file": _file_name(record)}
        for record in result.records()
    ]
    texts = {"log_link": lambda row: "FTS log" if row["log_link"] else ""}
    return tables.rows(records, columns, {"log_link": lambda row: row["log_link"]}, bits, texts)


def _file_name(attempt: Row) -> str | None:
    url = attempt["dst_url"] or attempt["src_url"]
    return url.rstrip("/").rpartition("/")[2] if url else None


_MEASURES = (
    Column("efficiency", "Efficiency", is_number=True),
    Column("succeeded", "Succeeded", is_number=True),
    Column("failed", "Failed", is_number=True),
    Column("throughput", "Throughput", is_number=True),
)


def measures_table(
    rows: Sequence[Row], field: str, title: str, links: Mapping[str, tables.Link], bits: bool
) -> html.Div:
    """Returns a short table of the measures of transfers, with `field` as its first column."""
    columns = (Column(field, title, 130, grow=1), *_MEASURES)
    return tables.plain(rows, columns, links, bits, {"efficiency": _efficiency}, nothing="No transfers")


def _efficiency(row: Row) -> html.Span:
    """Renders an efficiency beside the colour that the matrix gives it."""
    if row["efficiency"] is None:
        return html.Span("not reported" if row["unrated"] else units.NOTHING)
    band = matrix.band_of(row["efficiency"], matrix.EFFICIENCY)
    swatch = html.I(style={"background": band.colour, "opacity": band.strength * matrix.confidence(row)})
    return html.Span([units.percent(row["efficiency"]), swatch], className="rated")
