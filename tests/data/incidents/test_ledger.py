"""The ledger is the same however its data arrived, and keeps its ids."""

import random
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

import pytest

from data.core.clock import iso
from data.incidents import ledger
from data.incidents.query import Incidents, incidents
from data.query.source import LocalSource
from data.store import Store
from data.transfers.write.pruning import prune
from tests.support.grids import START, WINDOW, A, B, C, traffic
from tests.support.ingest import open_load
from tests.support.members import federation, members  # noqa: F401
from tests.support.messages import at, json_lines
from tests.support.withdrawing import Loads


def three_faults(src, dst, minute, **_):
    if minute > 170 and "f.example" in (src, dst):
        return None
    return (src == A and 60 < minute < 130) or ((src, dst) == (B, C) and minute > 40)


def list_incidents(source, query=WINDOW):
    return incidents(source.query(Incidents.parse(parse_qsl(query))))


def without_ids(found):
    return [incident.model_dump(exclude={"id", "former_ids", "earlier"}) for incident in found]


def add(store, messages):
    with open_load(store) as load:
        load.messages("test", [json_lines(messages)])


def daily_rows(days, is_down):
    lines = ["start,end,src,dst,bytes,succeeded,failed"]
    for day in days:
        start = at("2025-01-01") + timedelta(days=day)
        lines += [
            f"{iso(start)},{iso(start + timedelta(days=1))},{src},{dst},1,{'5,95' if is_down(dst, day) else '98,2'}"
            for src in "AB"
            for dst in "XYZ"
        ]
    return "\n".join(lines)


@pytest.mark.parametrize("order", ["in time", "shuffled"])
def test_batches_give_the_same_incidents_as_one_load(load, source, tmp_path, order):
    messages = list(traffic(three_faults))
    load(messages)
    if order == "shuffled":
        random.Random(1).shuffle(messages)
    batched = Store(tmp_path / "batched")
    for first in range(0, len(messages), 230):
        add(batched, messages[first : first + 230])
    whole = list_incidents(source)
    assert {incident.kind for incident in whole} == {"site", "link", "silence"}
    assert without_ids(list_incidents(LocalSource(batched))) == without_ids(whole)


def test_a_late_day_changes_only_its_own_incidents_and_agrees_with_a_rebuild(ingest, store, source):
    def is_down(dst, day):
        return (dst, day) in {("X", 20), ("X", 21), ("X", 22), ("X", 130), ("Y", 140)}

    ingest(daily_rows((day for day in range(150) if day != 20), is_down))
    year = "from=2025-01-01&to=2025-12-31"
    before = {incident.id: incident.since for incident in list_incidents(source, year)}
    ingest(daily_rows([20], is_down))
    after = list_incidents(source, year)
    assert {one.id: before[one.id] - one.since for one in after if before[one.id] != one.since} == {
        after[0].id: timedelta(days=1)
    }
    assert [[earlier.id for earlier in one.earlier] for one in after if one.site == "X"] == [[], [after[0].id]]
    with store.transaction() as transaction:
        ledger.update(transaction, None)
    assert list_incidents(source, year) == after


def test_late_data_that_joins_two_incidents_keeps_both_ids_working(ingest, source):
    ingest(daily_rows(range(10), lambda dst, day: dst == "X" and day in (4, 6)))
    ids = {incident.id for incident in list_incidents(source, "from=2025-01-01&to=2025-01-31")}
    ingest(daily_rows([5], lambda dst, day: dst == "X"))
    [joined] = list_incidents(source, "from=2025-01-01&to=2025-01-31")
    assert len(ids) == 2 and {joined.id, *joined.former_ids} == ids
    assert [[one.id for one in list_incidents(source, f"id={id}")] for id in ids] == [[joined.id]] * 2


def test_an_incident_is_the_same_in_every_window_but_for_ongoing(load, source):
    load(traffic(lambda src, minute, **_: src == A and 60 < minute < 180))
    [whole], [early] = (
        list_incidents(source, f"from=2026-06-15T09:30&to=2026-06-15T{end}") for end in ("12:00", "10:00")
    )
    assert (whole.ongoing, whole.failed_here, early.ongoing, early.failed_here) == (False, 90, True, 30)
    varying = {"ongoing", "failed_here"}
    assert whole.model_dump(exclude=varying) == early.model_dump(exclude=varying)
    assert list_incidents(source, "from=2026-06-15T11:00&to=2026-06-15T12:00") == []
    assert list_incidents(source, "id=nothing") == []


def test_the_filters_of_an_incident_reproduce_its_counts(load, source, query_rows):
    load(
        traffic(lambda src, dst, instance, minute, **_: A in (src, dst) and instance == "fts1.example" and minute > 60)
    )
    [incident] = list_incidents(source)

    def total(filters):
        span = {"from": iso(incident.span.start), "to": iso(incident.span.end)}
        return query_rows("transfers", urlencode(filters | span, doseq=True))[0]

    own = total(incident.filters())
    assert (incident.role, incident.failed, incident.succeeded) == ("both", own["failed"], own["succeeded"])
    assert incident.complement == pytest.approx(total(incident.complement_filters())["efficiency"])


def test_a_topology_renames_incidents_and_a_view_only_shows_other_names(load, ingest, source):
    load(traffic(lambda src, minute, **_: src == A and minute > 60))
    [before] = list_incidents(source)
    ingest(f"site,hosts,cms_name\nALDER,{A},T2_Alder\n")
    [after] = list_incidents(source)
    [shown] = list_incidents(source, f"{WINDOW}&names=cms&site=t2_alder")
    assert (before.site, after.site, shown.site) == (A, "ALDER", "T2_Alder")
    assert before.id == after.id == shown.id
    assert (shown.title, shown.failed_here) == ("T2_Alder fails as a source", 180)


def test_a_withdrawn_load_takes_its_incident_with_it(store, source):
    loads = Loads(store)
    loads.add(json_lines(traffic(minutes=120)))
    later = START + timedelta(hours=2)
    faulty = loads.add(json_lines(traffic(lambda src, **_: src == A, later, minutes=120)))
    assert [incident.site for incident in list_incidents(source)] == [A]
    loads.withdraw(faulty)
    assert [incident.kind for incident in list_incidents(source, "from=2026-06-15T08:00&to=2026-06-15T10:00")] == []


def test_a_federation_judges_its_members_together_and_follows_them(members, load, source, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    messages = list(traffic(three_faults))
    joined = federation(first=members[0], second=members[1])
    for part in (messages[:800], messages[800:]):
        load(part)
        for member, instance in zip(members, ("fts1.example", "fts2.example"), strict=False):
            add(member.store, [message for message in part if message["endpnt"] == instance])
        assert without_ids(list_incidents(joined)) == without_ids(list_incidents(source)) != []


def test_rows_that_records_account_for_make_no_second_incident(load, ingest, source):
    load(traffic(lambda src, minute, **_: src == A and minute > 60))
    ingest(f"start,end,src,dst,bytes,succeeded,failed\n2026-06-15,2026-06-16,{A},{B},0,0,30\n")
    assert [(one.kind, one.site) for one in list_incidents(source)] == [("site", A)]


def test_a_pruned_day_gives_the_same_incident_from_its_rollups(load, store, source):
    load(traffic(lambda src, minute, **_: src == A and minute > 60))
    before = list_incidents(source)
    assert prune(store, timedelta(days=2)).records
    with store.transaction() as transaction:
        ledger.update(transaction, None)
    fields = {"id", "site", "role", "since", "failed", "cause"}
    assert [one.model_dump(include=fields) for one in list_incidents(source)] == [before[0].model_dump(include=fields)]


def test_monthly_rows_have_incidents_of_whole_months(ingest, source):
    rows = [
        f"2025-{month:02}-01,2025-{month + 1:02}-01,{src},{dst},1,{'50,950' if (dst, month) == ('X', 2) else '980,20'}"
        for month in range(1, 5)
        for src in "AB"
        for dst in "XY"
    ]
    ingest("\n".join(["start,end,src,dst,bytes,succeeded,failed", *rows]))
    [found] = list_incidents(source, "from=2025-02-10&to=2025-02-11")
    assert (found.site, found.since, found.until, found.failed) == ("X", at("2025-02-01"), at("2025-03-01"), 1900)


def test_a_federation_keeps_its_incidents_while_a_member_is_missing(members, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    messages = list(traffic(lambda src, minute, **_: src == A and 30 < minute < 90))
    add(members[0].store, [message for message in messages if A in message["src_url"]])
    add(members[1].store, [message for message in messages if A not in message["src_url"]])
    joined = federation(first=members[0], second=members[1])
    before = list_incidents(joined)
    members[0].fault = lambda reply: ("", 500)
    result = joined.query(Incidents.parse(parse_qsl(WINDOW)))
    assert (incidents(result), result.missing) == (before, ("first",))
    assert [incident.site for incident in before] == [A]
