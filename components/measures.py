"""Short tables of transfers' measures."""

from collections.abc import Mapping, Sequence

from dash import html

from components import matrix, tables
from components.tables import Column, Row
from data.core import units

_MEASURES = (
    Column("efficiency", "Efficiency", is_number=True),
    Column("succeeded", "Succeeded", is_number=True),
    Column("failed", "Failed", is_number=True),
    Column("throughput", "Throughput", is_number=True),
)


def table(rows: Sequence[Row], field: str, title: str, links: Mapping[str, tables.Link], bits: bool) -> html.Div:
    columns = (Column(field, title, 130, grow=1), *_MEASURES)
    return tables.plain(rows, columns, links, bits, {"efficiency": _efficiency}, nothing="No transfers")


def _efficiency(row: Row) -> html.Span:
    """Renders an efficiency beside the colour that the matrix gives it."""
    if row["efficiency"] is None:
        return html.Span("not reported" if row["unrated"] else units.NOTHING)
    band = matrix.band_of(row["efficiency"], matrix.EFFICIENCY)
    swatch = html.I(style={"background": band.colour, "opacity": band.strength * matrix.confidence(row)})
    return html.Span([units.percent(row["efficiency"]), swatch], className="rated")
