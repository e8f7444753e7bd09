"""A federation's own ledger, which it keeps in its state folder and updates when it is asked for incidents.

Members do not say what changed, so their totals by day, and lately by hour, are compared with those last seen.
"""

from datetime import datetime
from typing import Any

from ..core import clock
from ..core.clock import ALL_TIME, DAY, HOUR, INSTANT, Bin, Window
from ..query.result import Result
from ..query.session import Session
from ..store import Snapshot, Store, Transaction
from ..transfers.read.choices import Choices
from ..transfers.read.extent import Extent
from ..transfers.read.transfers import Transfers
from ..transfers.schema import COUNTS
from . import ledger
from .traffic import Traffic

FOLDER = "ledger"
_HOURLY = 2 * DAY.width  # the newest time, which is compared by the hour

_Seen = dict[str, Any]


def update_ledger(session: Session) -> Snapshot:
    """Brings the ledger up to date with the members, and returns it."""
    store = Store(session.state_folder / FOLDER)
    [row] = session.query(Extent()).records()
    span = Window(DAY.floor(row["start"]), DAY.ceil(row["end"])) if row["end"] else None
    seen: _Seen = {
        "days": _read_totals(session, DAY, span),
        "hours": _read_totals(session, HOUR, span and Window(span.end - _HOURLY, span.end)),
        "sites": [choice["value"] for choice in session.query(Choices()).records() if choice["dimension"] == "site"],
        "missing": list(session.missing),
    }
    if store.snapshot().metadata.get("latest") != seen:
        with store.transaction() as transaction:
            if transaction.metadata.get("latest") != seen:  # Another request may have been first.
                _update(transaction, session, span, seen)
    return store.snapshot()


def _update(transaction: Transaction, session: Session, span: Window | None, seen: _Seen) -> None:
    missing = set(seen["missing"])

    def read(query: Traffic, window: Window) -> Result:
        # A session keeps all that it reads, which here can be the whole history.
        result = session.source.session(session.settings).query(query.within(window))
        missing.update(result.missing)
        return result

    metadata, ends = transaction.metadata, ledger.list_ends(transaction).values()
    if missing:
        # What was found while every member answered stands. Only new time is examined, and not for silences.
        touched: list[Window] | None = [Window(max(ends) - INSTANT, ALL_TIME.end)] if ends else None
    else:
        touched = _find_changes(metadata.get("whole"), seen)
        if touched is not None and "doubtful" in metadata:
            touched.append(Window(datetime.fromisoformat(metadata["doubtful"]), ALL_TIME.end))
    ledger.update_from(transaction, read, span, touched, with_silences=not missing)
    metadata["latest"] = seen | {"missing": sorted(missing)}
    if missing:  # That time is examined again once all are back.
        first = min(touched).start if touched else ALL_TIME.start
        metadata["doubtful"] = min(clock.iso(first), metadata.get("doubtful", clock.iso(first)))
    else:
        metadata["whole"] = seen
        metadata.pop("doubtful", None)


def _find_changes(before: _Seen | None, now: _Seen) -> list[Window] | None:
    """Lists the days and hours whose totals differ. None stands for all time."""
    if before is None or set(before["sites"]) - set(now["sites"]):  # Hosts have been given to other sites.
        return None
    days, hours = (
        {time for time in before[name].keys() | now[name] if before[name].get(time) != now[name].get(time)}
        for name in ("days", "hours")
    )
    by_hour = {time[:10] for time in before["hours"]} & {time[:10] for time in now["hours"]}
    changed = [(DAY, time) for time in days if time[:10] not in by_hour]
    changed += [(HOUR, time) for time in hours if time[:10] in by_hour]
    return [Window(start := datetime.fromisoformat(time), bin.after(start)) for bin, time in changed]


def _read_totals(session: Session, bin: Bin, window: Window | None) -> dict[str, list[int]]:
    rows = session.query(Transfers.parse([("bin", bin.name)]).within(window)).records() if window else []
    return {clock.iso(row["time"]): counts for row in rows if any(counts := [row[name] for name in COUNTS])}
