"""How much better a fault explains some attempts than ordinary failure does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_HIGHEST_RATE = 0.99
# One success must not prove a recovery, even of a site that was quite dead.
_HIGHEST_RATE_TO_RECOVER_FROM = 0.8
RECOVERY = np.log(1000)


@dataclass(frozen=True)
class Rates:
    ordinary: float  # the most that fails on a healthy link
    faulty: float  # the least that fails in a fault

    @classmethod
    def around(cls, background: float) -> "Rates":
        """Healthy links differ, so the ordinary rate is set well above the typical one."""
        ordinary = background + min(1.5 * background, 0.12) + 0.02
        return cls(ordinary, max(ordinary + 0.1, 0.3))


def log_ratio(succeeded: ArrayLike, failed: ArrayLike, rate: ArrayLike, ordinary: float) -> np.ndarray:
    rate = np.minimum(rate, _HIGHEST_RATE)
    return np.multiply(failed, np.log(rate / ordinary)) + np.multiply(succeeded, np.log((1 - rate) / (1 - ordinary)))


def evidence(succeeded: ArrayLike, failed: ArrayLike, rates: Rates) -> np.ndarray:
    """The log likelihood ratio at the observed rate, or 0 where too little failed to call it a fault."""
    rate = np.divide(failed, np.maximum(np.add(succeeded, failed), 1))
    return np.where(
        rate >= rates.faulty, log_ratio(succeeded, failed, np.maximum(rate, rates.faulty), rates.ordinary), 0
    )


def most_evidence(succeeded: np.ndarray, failed: np.ndarray, rates: Rates) -> np.ndarray:
    """For each row of counts by bin, a bound on any span's evidence: that of each bin at its own rate, added up."""
    rows, bins = np.nonzero(failed > succeeded * rates.ordinary)
    good, bad = succeeded[rows, bins], failed[rows, bins]
    own = log_ratio(good, bad, np.maximum(bad / (good + bad), rates.faulty), rates.ordinary)
    return np.bincount(rows, np.maximum(own, 0), len(failed))


def best_spans(succeeded: np.ndarray, failed: np.ndarray, rates: Rates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of counts by bin, the first bin, the end and the evidence of its likeliest fault."""
    rows, bins = np.arange(len(failed)), np.arange(failed.shape[1] + 1)
    good, bad = (np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) for counts in (succeeded, failed))
    best = np.zeros((3, len(failed)))
    # At a fixed rate the best span is a largest subarray, which takes one pass instead of every pair of bins.
    for rate in np.linspace(rates.faulty, 0.97, 4):
        total = log_ratio(good, bad, rate, rates.ordinary)
        lowest = np.minimum.accumulate(total, axis=1)
        end = (total - lowest).argmax(axis=1)
        first = np.where((total == lowest) & (bins <= end[:, None]), bins, 0).max(axis=1)
        score = evidence(good[rows, end] - good[rows, first], bad[rows, end] - bad[rows, first], rates)
        best = np.where(score > best[2], [first, end, score], best)
    return best[0].astype(int), best[1].astype(int), best[2]


def shows_recovery(succeeded: float, failed: float, fault_rate: float, rates: Rates) -> bool:
    rate = min(fault_rate, _HIGHEST_RATE_TO_RECOVER_FROM)
    return bool(-log_ratio(succeeded, failed, rate, rates.ordinary) >= RECOVERY)
