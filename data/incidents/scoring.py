"""What may be blamed, and how evidence against it is weighed."""

from typing import NamedTuple

import numpy as np

from .cells import CONDITIONS, END_CONDITIONS, ENDS, SHARED_CONDITIONS, Suspect

# With enough traffic any difference is significant, so a fault must also matter: twice the usual odds of failing.
MIN_ODDS_RATIO = 2
PRIOR_PIECES = 10  # the weight of a guess at a failure rate, against that of the traffic's own past
MIN_USUAL = 0.005  # no traffic is trusted to fail less often than this
MAX_CONDITIONS = 2

Grouping = tuple[str, ...]
OF_PLACES: tuple[Grouping, ...] = (("src",), ("dst",), ENDS)
OF_NO_PLACE: tuple[Grouping, ...] = ((), *((name,) for name in SHARED_CONDITIONS))
OF_ALL: tuple[Grouping, ...] = (
    *OF_PLACES,
    *OF_NO_PLACE,
    *((end, name) for end in ENDS for name in CONDITIONS if name not in END_CONDITIONS or name.startswith(end)),
)


class Rules(NamedTuple):
    """What one kind of trouble may be blamed on, and how much of it matters."""

    groupings: tuple[Grouping, ...]  # the slices that are screened
    min_excess: float  # the share of attempts that must fail, beyond the usual
    min_failed: int  # attempts, not pieces

    def allows(self, suspect: Suspect) -> bool:
        names = {name for grouping in self.groupings for name in grouping}
        conditions = [name for name in suspect.conditions if suspect.ends or name != "instance"]
        return (
            len(conditions) <= MAX_CONDITIONS
            and all(name in names for name, _ in suspect.terms)
            and all(name[:3] in suspect.ends for name in conditions if name in END_CONDITIONS)
            and bool(suspect.ends or () in self.groupings)
        )


def weigh_evidence(
    good: np.ndarray, bad: np.ndarray, rate: np.ndarray | float, usual: np.ndarray | float
) -> np.ndarray:
    """Returns the binomial log likelihood ratio of failing at `rate` to failing at the `usual` rate."""
    rate = np.clip(rate, 1e-9, 1 - 1e-9)
    return np.asarray(bad * np.log(rate / usual) + good * np.log((1 - rate) / (1 - usual)))


def score(good: np.ndarray, bad: np.ndarray, usual: np.ndarray, rules: Rules) -> np.ndarray:
    """Returns the evidence that the counts are worse than usual, or 0 where the difference does not matter."""
    rate, scores = bad / np.maximum(good + bad, 1e-9), np.zeros(bad.shape)
    matters = (rate >= usual + rules.min_excess) & (rate * (1 - usual) >= MIN_ODDS_RATIO * usual * (1 - rate))
    scores[matters] = weigh_evidence(good[matters], bad[matters], rate[matters], usual[matters])
    return scores


def share_causes(one: dict[str, float], other: dict[str, float]) -> bool:
    """Says whether two counts of failures by error class have at least half in common."""
    totals = max(sum(one.values()), 1e-9), max(sum(other.values()), 1e-9)
    return sum(min(count / totals[0], other.get(cause, 0) / totals[1]) for cause, count in one.items()) >= 0.5
