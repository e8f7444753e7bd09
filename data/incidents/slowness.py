"""Turning speeds into evidence, so that slow traffic is found in the same way as failing traffic."""

from collections.abc import Sequence

import numpy as np

from ..store.columns import groups
from ..transfers.schema import LOG_STEPS
from .cells import ENDS, Cells, join
from .detector import mask_any
from .fault import Fault, list_taken
from .traffic import Interval

MIN_SLOWDOWN = 2.5
_FULL_WEIGHT_AGE = 72  # bins
MIN_BINS = 6  # with a success, before a link has a usual speed: one job can be fast by luck
_TIMED_A_BIN = 5  # a guess, for days that are known only as a whole


def _sum_links(interval: Interval) -> Cells:
    """Returns the mean logarithms of rate and size for each link and bin."""
    if interval.links is None:
        cells = interval.cells.where(interval.cells["timed"] > 0)
        keys = [cells["time"] - interval.start, cells["src"], cells["dst"]]
        link, examples = groups([(codes, int(codes.max(initial=0)) + 1) for codes in keys])
        timed, rate, size = (
            np.bincount(link, cells[name], len(examples)) for name in ("timed", "log_rate", "log_size")
        )
        columns = {name: cells[name][examples] for name in ("time", *ENDS)}
        columns |= {"timed": timed, "rate": rate / timed / LOG_STEPS, "file_size": size / timed / LOG_STEPS}
        interval.links = Cells(cells.vocabulary, len(timed), lambda _: np.zeros(len(timed), np.int32), **columns)
    return interval.links


def vote_on_speeds(intervals: Sequence[Interval], known: Sequence[Fault], step: int) -> dict[int, Cells]:
    """Makes each bin of each link one piece of evidence, which is bad if the link was far slower than its usual.

    Small files have a lower rate, and large ones take longer. So a link is slow only if its rate fell *and* its
    files took longer, which holds however rate depends on size.
    """
    tables = list(map(_sum_links, intervals))
    links, code = join(tables), tables[0].vocabulary.code
    sites = len(links.vocabulary.values("src"))
    link, examples = groups([(links["src"], sites), (links["dst"], sites)])
    is_taken = [mask_any(table, list_taken(known, interval)) for table, interval in zip(tables, intervals, strict=True)]
    timed = links["timed"] * ((links["time"] < step) & ~np.concatenate(is_taken))
    # The last hours count least, since they may hold the start of the very fault that is looked for.
    weights = np.sqrt(timed) * np.minimum(step - links["time"], _FULL_WEIGHT_AGE) ** 2
    usual = np.array([np.bincount(link, weights * links[name], len(examples)) for name in ("rate", "file_size")])
    usual = usual / np.bincount(link, weights, len(examples)).clip(min=1)
    is_pooled = np.repeat([own.is_pooled for own in intervals], [table.size for table in tables])
    bins = np.where(is_pooled, timed / _TIMED_A_BIN, timed > 0)
    usual[:, np.bincount(link, bins, len(examples)) < MIN_BINS] = np.nan
    ends = [links[end][examples] for end in ENDS]
    for fault in known:  # A long fault outlasts the memory of its links' usual speeds.
        for name, speed in fault.speeds.items() if fault.recovered is None else ():
            src, dst = name.split("\t")
            usual[:, (ends[0] == code("src", src)) & (ends[1] == code("dst", dst))] = np.array(speed)[:, None]
    rate, size = usual[:, link]
    slowdown = rate - links["rate"]
    is_slow = np.minimum(slowdown, slowdown + links["file_size"] - size) >= np.log2(MIN_SLOWDOWN)
    columns = {"slowdown": slowdown, "usual_rate": rate, "usual_size": size}
    votes = links.replace(good=1.0 - is_slow, bad=1.0 * is_slow, failed=links["timed"] * is_slow, **columns)
    owners = np.repeat([-1 if own.is_pooled else own.start for own in intervals], [table.size for table in tables])
    owners[np.isnan(rate)] = -1
    return {interval.start: votes.where(owners == interval.start) for interval in intervals}


def list_usual_speeds(votes: Cells) -> dict[str, tuple[float, float]]:
    sites = votes.vocabulary.values("src")
    rows = zip(*(votes[name].tolist() for name in ("src", "dst", "usual_rate", "usual_size")), strict=True)
    return {f"{sites[src]}\t{sites[dst]}": (round(rate, 4), round(size, 4)) for src, dst, rate, size in rows}
