"""What the tests of notes, notifications and incident pages share."""

import sqlite3
from contextlib import closing
from pathlib import Path

from data.core import clock
from tests.support.grids import A, B, C, traffic
from tests.support.messages import at

TICKET = "https://tickets.example/42"
TOPOLOGY = f"site,hosts,cms_name\nALDER,{A},T2_XX_Alder\n"


def fails_twice(src, minute, **_):
    """Makes traffic in which A fails as a source from 08:30 to 09:30, and again from 11:20."""
    return src == A and (30 < minute < 90 or minute > 200)


def set_clock(monkeypatch, time, day=15):
    monkeypatch.setattr(clock, "now", lambda: at(f"2026-06-{day} {time}"))


def restore_old_notes(load, ingest, source):
    """Loads the traffic on which version 0.1 wrote `stores/notes-0.1.sql`, and puts those notes beside it."""
    ingest(TOPOLOGY)
    load(traffic(lambda src, dst, minute, **_: fails_twice(src, minute) or (src, dst) == (B, C)))
    with closing(sqlite3.connect(source.session().notes_path)) as database:
        database.executescript((Path(__file__).parents[1] / "stores" / "notes-0.1.sql").read_text())
