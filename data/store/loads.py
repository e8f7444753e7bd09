"""SQL for the `loads` column: which loads delivered a row, so that one of them can be withdrawn.

It holds their ids end to end, each followed by a blank. NULL marks a row that stays whatever is withdrawn:
one that came from outside `ingest`, or from more loads than are worth listing.
"""

from pathlib import Path

from . import db

ID_LENGTH = 8
MAX_LOADS = 20


def mark(load: str | None) -> str | None:
    return load and f"{load} "


def mark_of(staged: list[Path]) -> str | None:
    """Returns the mark of the load that staged these files. Staged rows are all of one load."""
    return db.rows(f"SELECT loads FROM {db.parquet('paths')} LIMIT 1", paths=staged)[0][0]


def with_mark(loads: str) -> str:
    return f"""CASE
        WHEN contains({loads}, $mark::VARCHAR) THEN {loads}
        WHEN length({loads}) < {MAX_LOADS * (ID_LENGTH + 1)} THEN {loads} || $mark::VARCHAR
    END"""
