from datetime import timedelta
from urllib.parse import parse_qsl

import pytest

from data.incidents.verdicts import assess, judge_link, judge_site
from data.transfers.read.filter import TransferFilter
from tests.support.grids import START, A, B, C, traffic
from tests.support.messages import message
from tests.support.shifts import set_clock

EXPIRED, REFUSED = "HTTP 401 : the certificate has expired", "DESTINATION [111] Connection refused"
QUIET = "quiet.example"


def attempts(count, failed=0, error=REFUSED, until=238, every=1, **fields):
    """Attempts from A to a site of their own, of which the last `failed` fail."""
    ends = [START + timedelta(minutes=until - number * every) for number in range(count)]
    return [message(end, dst=QUIET, error=error if n < failed else "", **fields) for n, end in enumerate(ends)]


@pytest.fixture
def assessed(source, monkeypatch):
    set_clock(monkeypatch, "12:00")
    return lambda query: assess(source.session(), TransferFilter.parse(parse_qsl(f"last=4h&{query}")))


@pytest.mark.parametrize(
    ("messages", "sentence", "detail"),
    [
        (attempts(100, 1), f"No fault found at {QUIET}.", "1 of 100 attempts failed, which is within the usual level."),
        (attempts(4), "Too few attempts to tell.", "0 of 4 attempts failed."),
        (attempts(2, 2), "Too few attempts to tell.", "2 of 2 attempts failed."),
        (attempts(100, until=180), "Stale.", "No attempt has ended for 50 min, since 15 Jun 11:10 UTC."),
        ([], "No transfers.", "No attempt succeeded or failed in this window."),
    ],
)
def test_a_site_is_cleared_only_by_enough_fresh_successes(load, assessed, messages, sentence, detail):
    load([*traffic(), *messages])
    assessment = assessed(f"site={QUIET}")
    assert (judge_site(assessment, QUIET).sentence, assessment.finding.detail) == (sentence, detail)


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        (attempts(7, 7), "refused"),
        (attempts(300, 300, EXPIRED, every=0.5), "expired"),
        (attempts(4, 4, "File exists and overwrite is not enabled"), "exists"),
        ([*attempts(200, until=200), *attempts(5, 5)], "refused"),
    ],
)
@pytest.mark.parametrize("query", [f"site={QUIET}", f"src={A}&dst={QUIET}"])
def test_failure_is_never_cleared_and_its_error_is_named(load, assessed, messages, error, query):
    load([*traffic(), *messages])
    assessment = assessed(query)
    verdict = judge_link(assessment, A, QUIET) if "src" in query else judge_site(assessment, QUIET)
    if verdict.incident:
        assert error in verdict.incident.errors[0].pattern
    else:
        assert assessment.finding.level == "failing" and error in assessment.finding.error
        assert assessment.finding.advice.startswith("This is for ")


def test_staleness_does_not_hide_the_last_failures(load, assessed):
    load([*traffic(), *attempts(4, 4, until=100)])
    finding = assessed(f"site={QUIET}").finding
    assert finding.level == "stale" and "4 of 4 attempts failed" in finding.detail and "refused" in finding.error


def test_users_own_errors_are_called_so(load, assessed):
    load([*traffic(), *attempts(4, 4, EXPIRED)])
    assert judge_site(assessed(f"site={QUIET}"), QUIET).sentence == "Users' own errors."


def test_the_usual_level_is_that_of_the_same_traffic_before(load, assessed):
    def spread(start, failing):
        ends = (start + timedelta(seconds=36 * n) for n in range(400))
        return [
            message(end, error=REFUSED if n % 100 in range(0, 6 * failing, 6) else "") for n, end in enumerate(ends)
        ]

    load([*spread(START - timedelta(days=1), 16), *spread(START, 16)])
    assert assessed("").finding.level == "clear"


def test_one_experiment_is_stale_while_another_goes_on(load, assessed):
    load([*traffic(), *(one | {"vo": "cms"} for one in traffic(minutes=120))])
    assert [assessed(f"vo={vo}").finding.headline for vo in ("atlas", "cms")] == ["All clear", "Stale"]


def test_a_sites_failures_are_shared_among_the_incidents_that_explain_them(load, assessed):
    load(
        traffic(lambda src, minute, **_: (src == A and minute > 60) or (src == C and 120 < minute < 180), background=0)
    )
    assessment = assessed(f"site={B}")
    assert [(one.site, one.failed_here) for one in assessment.incidents] == [(A, 36), (C, 12)]
    assert (assessment.failed, assessment.finding.unexplained) == (48, 0)
    assert judge_site(assessment, B).sentence == f"The fault is elsewhere: {A} fails as a source."


def test_a_failure_in_the_traffic_of_two_incidents_is_explained_once(load, assessed):
    def fails(src, dst, minute, **_):
        return (dst == A and minute > 60) or (src == B and 120 < minute < 180) or ((src, minute) == (A, 12))

    load(traffic(fails, background=0))
    for query, failed, unexplained in ((f"site={A}", 185, 5), (f"src={B}&dst={A}", 36, 0)):
        assessment = assessed(query)
        assert {one.site for one in assessment.incidents} == {A, B}
        assert sum(one.failed_here for one in assessment.incidents) == failed - unexplained
        assert (assessment.failed, assessment.finding.unexplained) == (failed, unexplained)
