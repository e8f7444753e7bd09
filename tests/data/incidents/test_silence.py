import numpy as np
import pytest

from data.incidents.cells import Suspect
from data.incidents.silence import find_gaps, mark_outages

DAY = 144  # bins
SPELL = 18


def series(*runs):
    """Makes a series from the lengths of its runs, which are busy and idle by turns."""
    return np.concatenate([np.full(length, 0 if number % 2 else 50) for number, length in enumerate(runs)])


def list_silent(rows):
    """Returns the rows that are silent at the end, where each is a site in both its roles."""
    counts = np.array(rows, np.float32)
    sites = [Suspect.of([("src", f"site-{number}")], both=True) for number in range(len(counts))]
    return [gap.series for gap in find_gaps(counts, sites, counts.shape[1] - 6, DAY)]


@pytest.mark.parametrize(
    ("history", "late_starters", "expected"),
    [(SPELL, 0, [0]), (SPELL, 1, [0]), (SPELL, 2, []), (DAY, 2, [0])],
)
def test_a_few_steady_hours_are_enough_only_where_no_sites_work_in_spells(history, late_starters, expected):
    late = series(0, history, SPELL)
    assert list_silent([series(history, SPELL), series(history + SPELL), *[late] * late_starters]) == expected


@pytest.mark.parametrize(("cycles", "expected"), [(3, []), (15, [0])])
def test_a_past_of_few_spells_cannot_show_that_a_long_gap_is_unusual(cycles, expected):
    assert list_silent([series(*[2 * SPELL + 1, SPELL] * cycles, SPELL, 9 * SPELL)]) == expected


@pytest.mark.parametrize(("others", "gap", "expected"), [(0, 8, [0]), (1000, 8, []), (1000, 11, [0])])
def test_a_gap_must_be_longer_among_many_sites(others, gap, expected):
    patchy = series(*[28, 1] * 8, 28, gap)
    assert list_silent([patchy, *[series(len(patchy))] * others]) == expected


def test_sites_that_work_in_random_spells_are_seldom_called_silent():
    counts = np.random.default_rng(1).integers(2, size=(40, 56)).repeat(SPELL, axis=1) * 50
    assert len({site for end in range(12, counts.shape[1], 6) for site in list_silent(counts[:, :end])}) <= 1


@pytest.mark.parametrize(("second", "expected"), [(series(36, 6, 18), 6), (series(18, 24, 18), 0)])
def test_a_gap_in_the_feed_is_an_outage_only_if_the_sites_stopped_together(second, expected):
    first = series(36, 6, 18)
    suspects = [Suspect(), Suspect.of([("src", "first")]), Suspect.of([("src", "second")])]
    assert mark_outages(np.array([first + second, first, second]), suspects, DAY).sum() == expected
