"""The probe: one line for a monitoring system, and whether all is well."""

from collections.abc import Sequence
from datetime import timedelta

from ..core import units
from ..core.errors import GridboardError
from ..query.session import Session
from ..transfers.health import Health, deciding_feeds, judge_freshness


def probe(session: Session, feeds: Sequence[str] = (), minutes: float | None = None) -> tuple[bool, str]:
    """Without `feeds` it judges as the pages do. With them, each one must be fresh."""
    try:
        health = session.query(Health())
    except GridboardError as error:
        return False, str(error)
    if health.missing:
        return False, f"No answer from {', '.join(health.missing)}"
    rows = {row["feed"]: row for row in health.records() if row["age"] is not None}
    if absent := [feed for feed in feeds if feed not in rows]:
        return False, f"No data from {', '.join(absent)}"
    state = judge_freshness(health)
    if not feeds and minutes is None:
        return bool(state.newest) and not state.stale, state.label()
    freshest = sorted(deciding_feeds(list(rows.values())), key=lambda row: row["age"])[:1]
    chosen = [rows[feed] for feed in feeds] or freshest
    is_well = bool(chosen) and not any(row["stale"] if minutes is None else row["age"] > minutes * 60 for row in chosen)
    ages = ", ".join(f"{row['feed']} {units.duration(timedelta(seconds=row['age']))} old" for row in chosen)
    return is_well, ages or state.label()
