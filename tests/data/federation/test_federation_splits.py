"""A federation answers as one store with all its members' records would."""

import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from data.core import clock
from data.query.source import LocalSource
from data.registry import FEEDS, RESOURCES
from data.simulation import demo
from data.store import Store
from tests.support import closes
from tests.support.ingest import open_load
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import at, message
from tests.support.programs import ROOT

HOSTS = ["storm.cr.cnaf.infn.it", "grid002.ft.uam.es", "a.example"]
MIDNIGHT = at("2026-07-01 00:00")  # so that records fall on both sides of an hour, a day and a month
WINDOW = "from=2026-06-30&to=2026-07-01"
QUESTIONS = [
    ("transfers", ""),
    ("transfers", f"{WINDOW}&by=src,dst"),
    ("transfers", f"{WINDOW}&by=vo,technology,activity&bin=1d"),
    ("transfers", "from=2026-06-30T23:30&to=2026-07-01T01:10&by=src_tier&bin=1h&vo=cms"),
    ("transfers", f"{WINDOW}&site=INFN-T1&bin=1mo"),
    ("transfers", f"{WINDOW}&technology=eos"),
    *(("attempts", f"{WINDOW}&limit=4&offset={offset}") for offset in (0, 4, 8)),
    ("errors", WINDOW),
    ("errors", f"{WINDOW}&limit=1&offset=1"),
    ("error_trends", WINDOW),
    ("incidents", WINDOW),
    ("choices", ""),
    ("extent", ""),
]


def fts(minutes, length, size, vo, src, dst, error):
    end = MIDNIGHT + timedelta(minutes=minutes)
    return json.dumps(message(end, end - timedelta(minutes=length), size, vo=vo, src=src, dst=dst, error=error))


def copy_in_eos(minutes, size):
    """Its link has no FTS records. If it had, a federation would leave it out, since it cannot match records."""
    end = int(MIDNIGHT.timestamp()) + 60 * minutes
    return closes.report(ots=end - 900, cts=end, rb=0, wb=size, sec_app="tpc", tpc_src="elsewhere.example").strip()


minutes, sizes, hosts = st.sampled_from([-95, -10, -1, 0, 7, 65]), st.integers(1, 10**12), st.sampled_from(HOSTS)
errors = st.sampled_from(["", "", "Connection timed out", "No space left on /pool/1", "No space left on /pool/2"])
records = st.builds(
    fts, minutes, st.integers(0, 200), sizes, st.sampled_from(["atlas", "cms"]), hosts, hosts, errors
) | st.builds(copy_in_eos, minutes, sizes)
# No member alone has enough failures for an incident.
ONLY_TOGETHER = [(0, fts(7, 1, 5, "cms", *HOSTS[:2], "")), (1, copy_in_eos(7, 5)), (1, copy_in_eos(-95, 5))] + [
    (number % 3, fts(65, 1, 5, "atlas", *HOSTS[1:], "Connection timed out")) for number in range(24)
]


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    """Stops the clock, since default windows follow the present and must not move between two results."""
    now = clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)


def loaded(folder, lines):
    store = Store(folder)
    if lines:
        with open_load(store) as load:
            load.messages("test", ["".join(f"{line}\n" for line in lines).encode()])
    return LocalSource(store)


def summary(result):
    metadata = {name: value for name, value in result.metadata.items() if name not in ("version", "members")}
    return result.window, result.records(), result.next, result.missing, json.dumps(metadata, sort_keys=True)


def test_any_split_of_the_messages_gives_the_single_stores_results(members, tmp_path):  # noqa: F811
    together = federation(a=members[0], b=members[1], c=members[2])

    @settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
    @given(st.lists(st.tuples(st.integers(0, 2), records), min_size=12, max_size=40))
    @example(ONLY_TOGETHER)
    def check(placed):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        single = loaded(folder / "single", [line for _, line in placed])
        for number, member in enumerate(members):
            member.source = loaded(folder / str(number), [line for place, line in placed if place == number])
        for resource, parameters in QUESTIONS:
            query = RESOURCES[resource].parse(parse_qsl(parameters))
            assert summary(together.query(query)) == summary(single.query(query)), (resource, parameters)

    check()


def test_every_resource_can_be_queried_in_a_federation(members, monkeypatch):  # noqa: F811
    disk = shutil.disk_usage(ROOT)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    full, empty, _ = members
    demo.step(demo.claim(full.store.root), FEEDS)
    together = federation(empty=empty, full=full)
    for name, kind in RESOURCES.items():
        window, rows, *rest = summary(together.query(kind()))
        own_window, own_rows, *own_rest = summary(full.source.query(kind()))
        assert (window, rest) == (own_window, own_rest), name
        if name == "incidents":  # each ledger gives an id when it first finds the incident, and keeps it
            rows, own_rows = ([row | {"id": "", "former_ids": []} for row in each] for each in (rows, own_rows))
        assert in_order(rows) == in_order(own_rows), name  # only lists promise an order


def in_order(rows):
    """The last digits of a sum of floats depend on the order in which threads add them."""
    return sorted(
        str([round(value, 6) if isinstance(value, float) else value for value in row.values()]) for row in rows
    )
