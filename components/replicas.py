"""The parts of the replicas page."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dash import html

from components import colours, tables
from components.figures import Figure, cell_texts, figure, heatmap_axis, heatmap_trace, text
from components.page import View, icon, notice
from components.tables import Column, Row
from components.tiles import tile
from data.core import units

COLLECTION_COLUMNS = (
    Column("collection", "Collection", 420, grow=5),
    Column("run", "Run", 70, is_number=True),
    Column("period", "Period", 70),
    Column("release", "Release", 80),
    Column("events", "Events", 90, is_number=True),
    Column("bytes", "Size", 85, is_number=True),
    Column("copies", "Copies", 72, is_number=True),
    Column("sites", "On disk at", 280, grow=3),
)
_REPLICA_COLUMNS = (
    Column("site", "Site"),
    Column("status", "Status"),
    Column("filesystem", "File system"),
    Column("pfn", "Physical name", 300, grow=1),
    Column("backup_tcl", "Backup"),
)
# The lowest share, its label, and the strength of its blue. Only a whole stream gets the darkest.
_BANDS = ((1, "complete", 1), (0.75, "75 % or more", 0.66), (0.25, "25 % or more", 0.38), (0, "less", 0.16))
MAX_STREAMS, MAX_SITES = 30, 24
_LONGEST_NAME = 72


def no_catalogue() -> html.Div:
    return notice(
        "This store has no replica catalogue yet",
        [
            "Load one with ",
            html.Code("gridboard ingest PATH"),
            ", which reads Rucio replica dumps and these two tables:",
        ],
        html.Code("collection, stream, events"),
        html.Code("collection, site, status"),
        ["Or copy another Gridboard's with ", html.Code("gridboard replicas mirror URL"), "."],
    )


def tiles(streams: Sequence[Row], view: View) -> list[html.A]:
    total = {
        name: sum(row[name] for row in streams) for name in ("collections", "events", "bytes", "one_copy", "no_copy")
    }
    everything = view.link(copies=None)

    def at_risk(name: str, title: str, copies: str, meaning: str) -> html.A:
        note = html.Span(meaning, className="worse" if name == "no_copy" and total[name] else "")
        return tile(name, title, units.count(total[name]), note, view.link(copies=copies))

    return [
        tile(
            "collections",
            "Collections",
            units.count(total["collections"]),
            f"in {units.counted(len(streams), 'stream')}",
            everything,
        ),
        tile("events", "Events", units.count(total["events"]), "in all versions of each run", everything),
        tile("bytes", "Volume", units.volume(total["bytes"] or None), "of one copy each", everything),
        at_risk("one_copy", "One copy", "1", "on disk at a single site"),
        at_risk("no_copy", "No copy", "0", "no job can read these"),
    ]


def axes(shares: Sequence[Row], wanted_sites: Iterable[str]) -> tuple[list[str], list[str], str]:
    """Returns the largest streams and sites, and a remark if there are more."""
    wanted = {part.strip().lower() for site in wanted_sites for part in site.split(",")}
    streams = Counter({row["stream"]: row["collections"] for row in shares if row["site"] is None})
    sites = Counter[str]()
    for row in shares:
        if row["site"] and (not wanted or row["site"].lower() in wanted):
            sites[row["site"]] += row["collections"]
    limits = ((streams, MAX_STREAMS, "streams"), (sites, MAX_SITES, "sites"))
    cuts = [f"{limit} largest of {len(names):,} {what}" for names, limit, what in limits if len(names) > limit]
    return (
        sorted((name for name, _ in streams.most_common(MAX_STREAMS)), key=str.lower),
        [name for name, _ in sites.most_common(MAX_SITES)],
        f"The {' and the '.join(cuts)}. Filter for others; the CSV has all." if cuts else "",
    )


def heatmap(shares: Sequence[Row], streams: list[str], sites: list[str], theme: str) -> Figure:
    columns = [None, *sites]
    cells = {(row["stream"], row["site"]): row for row in shares}
    grid = [[cells.get((stream, site)) for site in columns] for stream in streams]
    z = [[_band(cell["completeness"]) if cell else None for cell in row] for row in grid]
    texts = [[units.percent(cell["completeness"], "") if cell else "" for cell in row] for row in grid]
    tips = [[_tip(cell, row[0]) if cell and row[0] else "" for cell in row] for row in grid]
    trace = heatmap_trace(z, _shades(theme), tips, 2) | cell_texts(texts)
    across, down = ["<b>Any site</b>", *(text(site, 24) for site in sites)], [text(name, 30) for name in streams]
    slanted = len(across) > 6
    return figure(
        [trace],
        xaxis=heatmap_axis(across) | {"side": "top", "tickangle": -35 if slanted else 0},
        yaxis=heatmap_axis(down) | {"range": [len(down) - 0.5, -0.5]},
        margin={"l": 14 + 7.2 * max(map(len, down)), "t": _top(sites), "r": 60 if slanted else 0, "b": 2},
        dragmode=False,
        meta={"x": [{"site": site} for site in columns], "y": [{"stream": stream} for stream in streams]},
    )


def size(streams: list[str], sites: list[str]) -> dict[str, str]:
    return {
        "height": f"{_top(sites) + 2 + len(streams) * (32 if len(streams) <= 6 else 21)}px",
        "minWidth": f"{200 + (len(sites) + 1) * 38}px",
        "maxWidth": f"{200 + (len(sites) + 1) * 150}px",
    }


def legend(theme: str) -> list[Any]:
    return [
        html.Span([html.I(style={"background": shade}), label])
        for shade, (_, label, _) in zip(_shades(theme), _BANDS, strict=True)
    ]


def _shades(theme: str) -> list[str]:
    return [colours.faded(colours.BLUE, strength, theme) for _, _, strength in _BANDS]


def _band(share: float) -> int:
    return next(place for place, (minimum, _, _) in enumerate(_BANDS) if share >= minimum)


def _top(sites: list[str]) -> int:
    return 24 if len(sites) < 6 else 24 + 4 * min(max(map(len, ["Any site", *sites])), 24)


def _tip(cell: Row, whole: Row) -> str:
    held = cell["collections"] - cell["no_copy"]
    return (
        f"<b>{text(cell['stream'])} at {text(cell['site'] or 'any site')}</b><br>"
        f"{held:,} of {whole['collections']:,} collections on disk<br>{cell['one_copy']:,} with no other copy"
    )


def collection_rows(records: Iterable[Row], view: View) -> list[Row]:
    named = [row | {"copies": len(row["sites"]), "sites": ", ".join(row["sites"]) or "nowhere"} for row in records]
    links = {"collection": lambda row: view.link(open=row["collection"], offset=view.get("offset"))}
    texts = {"run": lambda row: _plain(row["run"]), "collection": lambda row: _ending(row["collection"])}
    return tables.rows(named, COLLECTION_COLUMNS, links, texts=texts)


def _ending(name: str) -> str:
    """Shortens a name from the front, since long paths differ at their ends."""
    return name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME:]


def _plain(value: Any) -> str:
    """Formats a run's number, which is a name and has no commas."""
    return units.NOTHING if value is None else str(value)


def detail(collection: Row, replicas: list[Row], view: View) -> list[Any]:
    """Returns the panel of one collection: its metadata and its replicas."""
    details = {
        name.replace("_", " "): _plain(value) if name == "run" else units.show(name, value)
        for name, value in collection.items()
        if value is not None and name not in ("collection", "sites")
    }
    close = html.A(
        [icon("x-lg"), "Close"], href=view.link(open=None, offset=view.get("offset")), className="button quiet"
    )
    return [
        html.Header([html.H2(collection["collection"]), html.Div(close, className="actions")]),
        html.Div([html.Span([html.Span(name), value]) for name, value in details.items()], className="details"),
        tables.plain(replicas, _REPLICA_COLUMNS),
    ]
