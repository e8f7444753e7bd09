"""Tables. A cell holds its value, for sorting, and beside it the text to show and any link."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import dash_ag_grid as dag
from dash import html

from components.page import View, data
from data.core import units
from data.query.query import ListQuery
from data.query.result import Result

REST_OF_SCREEN = "max(360px, 100vh / var(--zoom) - 230px)"
Row = dict[str, Any]
Link = Callable[[Row], str | None]


@dataclass(frozen=True)
class Column:
    field: str
    title: str
    width: int = 110  # pixels; with `grow`, the minimum
    grow: int = 0
    is_number: bool = False
    wraps: bool = False
    loud_below: float | None = None  # a value below this is shown in red

    @property
    def kind(self) -> str:
        return "number" if self.is_number else "grow" if self.grow else ""

    def definition(self) -> dict[str, Any]:
        size = {"flex": self.grow, "minWidth": self.width} if self.grow else {"width": self.width}
        kind = {"type": "rightAligned", "sortingOrder": ["desc", "asc", None]} if self.is_number else {}
        wrapping = {"wrapText": True, "autoHeight": True} if self.wraps else {}
        rule = f"params.value !== null && params.value < {self.loud_below}"
        loudness = {"cellClassRules": {"worse": rule}} if self.loud_below else {}
        return {"field": self.field, "headerName": self.title, **size, **kind, **wrapping, **loudness}


def table(name: str, columns: Iterable[Column], height: str) -> dag.AgGrid:
    return dag.AgGrid(
        id=name,
        columnDefs=[column.definition() for column in columns],
        rowData=[],
        defaultColDef={
            "cellRenderer": "Cell",
            "cellDataType": False,
            "valueFormatter": {"function": "cellContent(params)"},
        },
        # With ids, a refresh changes rows in place and keeps the scroll position.
        getRowId="params.data.key",
        dashGridOptions={
            "rowHeight": 30,
            "headerHeight": 32,
            "animateRows": False,
            "enableCellTextSelection": True,
            "ensureDomOrder": True,
            "suppressContentVisibilityAuto": True,  # or a table below the fold is empty to a screen reader
            "localeText": {"noRowsToShow": "Nothing to show"},
        },
        style={"height": height},
    )


def rows(
    records: Iterable[Row],
    columns: Iterable[Column],
    links: Mapping[str, Link],
    bits: bool = False,
    texts: Mapping[str, Callable[[Row], str]] | None = None,
) -> list[Row]:
    """Returns a grid's rows. `links` and `texts` give, by field, a cell's address and any special text."""
    fields, texts = [column.field for column in columns], texts or {}
    return [
        {
            "key": str(place),
            **{field: _sortable(record[field]) for field in fields},
            "texts": {
                field: texts[field](record) if field in texts else units.show(field, record[field], bits)
                for field in fields
            },
            "links": {field: link(record) for field, link in links.items()},
        }
        for place, record in enumerate(records)
    ]


def _sortable(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def plain(
    records: Iterable[Row],
    columns: Sequence[Column],
    links: Mapping[str, Link] | None = None,
    bits: bool = False,
    cells: Mapping[str, Callable[[Row], Any]] | None = None,
    nothing: str = "Nothing to show",
) -> html.Div:
    """Returns a short table that is as tall as its rows and prints well. `assets/sorting.js` sorts it.

    `cells` gives, by field, a cell's content where that is not the usual text.
    """

    def cell(record: Row, column: Column) -> html.Td:
        field = column.field
        content = cells[field](record) if cells and field in cells else units.show(field, record[field], bits)
        address = links[field](record) if links and field in links else None
        key = "" if record.get(field) is None else str(record[field])
        return html.Td(html.A(content, href=address) if address else content, className=column.kind, **data(sort=key))

    head = html.Tr(
        [html.Th(column.title and html.Button(column.title), className=column.kind, scope="col") for column in columns]
    )
    body = [html.Tr([cell(record, column) for column in columns]) for record in records]
    if not body:
        return html.Div(nothing, className="nothing")
    tracks = " ".join(f"minmax({c.width}px, {c.grow}fr)" if c.grow else "max-content" for c in columns)
    grid = html.Table([html.Thead(head), html.Tbody(body)], style={"gridTemplateColumns": tracks})
    return html.Div(grid, className="plain", tabIndex=0)


def pager(view: View, query: ListQuery, result: Result, parameter: str = "offset") -> list[Any]:
    """Says which rows are shown, and leads to the rest."""
    first, count = query.offset, result.rows.num_rows
    parts: list[Any] = [
        html.Span(f"Rows {first + 1:,} to {first + count:,}" if first or result.next else units.counted(count, "row"))
    ]
    if first:
        parts.append(
            html.A("Previous", href=view.link(**{parameter: str(max(first - query.limit, 0))}), className="button")
        )
    if result.next:
        parts.append(html.A("Next", href=view.link(**{parameter: str(first + query.limit)}), className="button"))
    return parts
