import pytest

from data.core.clock import Window
from data.topology.downtimes import Cover, Failing, judge_cover
from tests.support.messages import at

DISK, OTHER, TAPE = "dav.elm.example", "dav2.elm.example", "tape.elm.example"


def hour(number):
    return at(f"2026-06-15 {number:02}:00")


def down(host=None, service="disk", start=8, end=20, site="Elm"):
    return {"site": site, "host": host, "service": service, "start": hour(start), "end": hour(end)}


@pytest.mark.parametrize(
    ("declared", "endpoints", "media", "is_excused"),
    [
        ([down()], [DISK], None, True),
        ([down()], [TAPE], None, True),
        ([down(site="Oak")], [DISK], None, False),
        ([down(DISK)], [DISK], None, True),
        ([down(DISK)], [], None, True),
        ([down(OTHER)], [DISK], None, False),
        ([down(DISK)], [DISK, OTHER], None, False),
        ([down(DISK), down(OTHER)], [DISK, OTHER], None, True),
        ([down("alias.elm.example")], [DISK], None, True),
        ([down("alias.elm.example")], [TAPE], None, False),
        ([down(TAPE, "tape")], [DISK], None, False),
        ([down(TAPE, "tape")], [], None, False),
        ([down(TAPE, "tape")], [TAPE], None, True),
        ([down(DISK, "tape")], [DISK], None, False),
        ([down(DISK, "tape")], [DISK], "tape", True),
        ([down(None, "tape")], [DISK], None, False),
        ([down("cache.elm.example", "cache")], [DISK], None, False),
    ],
)
def test_a_downtime_excuses_only_its_own_hosts_and_kind_of_service(declared, endpoints, media, is_excused):
    failing = Failing(["ELM"], endpoints, media, [DISK, OTHER, TAPE])
    assert judge_cover(declared, failing, Window(hour(9), hour(12)), True) == Cover(is_excused)


@pytest.mark.parametrize(
    ("hours", "is_ongoing", "cover"),
    [
        ([(8, 11)], True, Cover(False, hour(11))),
        ([(8, 11), (11, 12)], True, Cover(True)),
        ([(11, 14)], True, Cover(True)),
        ([(8, 11)], False, Cover(True, hour(11))),
        ([(11, 14)], False, Cover(False)),
        ([(6, 9)], True, Cover(False)),
    ],
)
def test_an_overrun_says_when_the_downtime_ended(hours, is_ongoing, cover):
    declared = [down(start=start, end=end) for start, end in hours]
    assert judge_cover(declared, Failing(["Elm"]), Window(hour(9), hour(12)), is_ongoing) == cover


def test_either_ends_downtime_excuses_a_link():
    failing = Failing(["Oak", "Elm"], ["se.oak.example", DISK], None, [OTHER])
    found = [judge_cover([down(host)], failing, Window(hour(9), hour(12)), True).in_downtime for host in (DISK, OTHER)]
    assert found == [True, False]
