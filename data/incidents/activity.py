"""How busy each site, instance and feed has been: what a silence is judged against."""

from datetime import timedelta

from ..core import clock
from ..core.clock import DAY, HOUR, TEN_MINUTES, Bin, Window
from ..query.session import Session
from ..store.columns import Columns
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from ..transfers.schema import COUNTS
from .resolution import fine_part
from .silence import Activity

# Ten-minute bins notice a silence soon; hours remember what was usual before a long one.
_RECENT, _HISTORY = timedelta(hours=4), timedelta(days=4)
_LONGEST, _BEFORE = timedelta(days=7), timedelta(days=1)


def activity(session: Session, grid: TransferFilter, window: Window, finest: Bin) -> list[Activity]:
    end = min(window.end, clock.now())
    if finest >= DAY or end <= window.start:
        return []
    spans = {HOUR: Window(min(max(window.start, end - _LONGEST) - _BEFORE, end - _HISTORY), end)}
    if finest is TEN_MINUTES:
        spans = {TEN_MINUTES: Window(end - _RECENT, end), **spans}
    else:  # an hour's row is written only after that hour
        spans[HOUR] = Window(spans[HOUR].start, min(end, clock.now() - 2 * HOUR.width))
    spans = {bin: fine_part(session, Window(bin.floor(span.start), span.end), bin) for bin, span in spans.items()}
    return [_read(session, grid, span, bin) for bin, span in spans.items() if span.length]


def _read(session: Session, grid: TransferFilter, window: Window, bin: Bin) -> Activity:
    whole = grid.within(TEN_MINUTES.widen(window))
    groups = {"labels": ("technology", "instance"), "sources": ("src",), "destinations": ("dst",)}
    queries = {name: whole.convert_to(Transfers, by=by, bin=bin.name) for name, by in groups.items()}
    session.query_many(queries.values())
    # Not `ask`, which leaves out a feed whose records another repeats: that feed is not silent.
    sums = {
        name: Columns.of(session.read(query, whole.window(session)).rows.select(["time", *query.by, *COUNTS]))
        for name, query in queries.items()
    }

    def counts(group: str, dimension: str) -> Columns:
        rows = sums[group]
        return Columns(name=rows[dimension], time=rows["time"], count=sum(rows[count] for count in COUNTS))

    rows = {subject: [counts("labels", subject)] for subject in groups["labels"]}
    rows["site"] = [counts("sources", "src"), counts("destinations", "dst")]
    return Activity(rows, list(bin.cut(window)))
