"""Random histories, loaded in random ways, against the plain reference."""

import itertools
import random
from datetime import timedelta

import pytest

from data.ingest import history
from data.query.source import LocalSource
from data.registry import FEEDS
from data.transfers.read.transfers import Transfers
from data.transfers.write.records import rebuild
from tests.support import reference
from tests.support.messages import at
from tests.support.reference import Attempt, Row

MIDNIGHT = at("2026-06-01 00:00")  # a Monday and the first of a month, so every kind of bin has an edge here
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
STEPS = (reference.MS, 10 * MINUTE, HOUR, DAY)
SIZES = (0, 1, 7, 10**9 + 7, 10**15)


def some_time(chance, days, steps=STEPS):
    step = chance.choice(steps)
    return MIDNIGHT + chance.randint(-days * DAY // step, days * DAY // step) * step


def some_labels(chance, vos):
    return chance.choice(vos), chance.choice(("a.example", "b.example")), chance.choice(("b.example", "c.example"))


def some_attempts(chance, count, days=1):
    for number in range(count):
        end = some_time(chance, days)
        length = chance.choice((0 * HOUR, -HOUR, 10 * MINUTE, 48 * HOUR, 48 * HOUR + reference.MS))
        length = chance.choice((length, chance.randrange(30_000_000) * reference.MS))
        state = chance.choice(("Ok", "Ok", "Error", "Abort"))
        yield Attempt(number, end - length, end, chance.choice(SIZES), state, *some_labels(chance, ("atlas", "cms")))


def some_rows(chance, attempts, count):
    """Rows around the attempts, most of them on their links. On one link, one period is within another or apart."""
    rows = []
    for attempt in chance.choices(attempts, k=count):
        length = chance.choice((2 * MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 25 * HOUR, 7 * DAY, 40 * DAY))
        step = min(chance.choice((*STEPS[1:], 7 * MINUTE)), length)
        start = MIDNIGHT + (attempt.end - chance.random() * length - MIDNIGHT) // step * step
        labels = chance.choice([(attempt.vo, attempt.src, attempt.dst)] * 2 + [some_labels(chance, ("cms", "lhcb"))])
        row = Row(start, start + length, chance.choice(SIZES), chance.randint(1, 9), *labels)
        rivals = [(row, other) for other in rows if (other.vo, other.src, other.dst) == labels]
        if not any(a.start < b.start < a.end < b.end for pair in rivals for a, b in (pair, pair[::-1])):
            rows.append(row)
    return rows


def check(store, records, chance, questions):
    source = LocalSource(store)
    for _ in range(questions):
        bin, by = (
            chance.choice((None, None, "10m", "1h", "1d", "1w", "1mo")),
            chance.sample(("vo", "src", "dst"), chance.randint(0, 2)),
        )
        reach = 2 if bin == "10m" else chance.choice((1, 2, 45, 45))
        start, end = sorted(some_time(chance, reach, STEPS[1:]) for _ in range(2))
        end += 10 * MINUTE * (start == end)
        vo = chance.choice(((), (), ("cms",)))
        site = chance.choice(((), (), ("a.example",), ("b.example",)))
        query = Transfers(start=start, end=end, bin=bin, by=by, vo=vo, site=site)
        found = {
            (row.get("time"), *(row[label] for label in by)): tuple(row[measure] for measure in reference.MEASURES)
            for row in source.query(query).records()
        }
        wanted = [r for r in records if (not vo or r.vo in vo) and (not site or site[0] in (r.src, r.dst))]
        expected = reference.figures(wanted, start, end, bin, by)
        assert found == (expected or ({} if bin or by else {(None,): (0,) * 5})), query.query_string()


@pytest.mark.parametrize("seed", range(5))
def test_any_order_batching_and_repetition_gives_the_reference_figures(store, load, query_rows, seed):
    chance = random.Random(seed)
    attempts = list(some_attempts(chance, 40))
    arrivals = attempts + chance.choices(attempts, k=30)
    chance.shuffle(arrivals)
    cuts = [0, *sorted(chance.sample(range(1, len(arrivals)), seed)), len(arrivals)]
    reports = [load([attempt.message() for attempt in arrivals[a:b]]) for a, b in itertools.pairwise(cuts)]
    assert [sum(report.total(tally) for report in reports) for tally in ("loaded", "repeated")] == [40, 30]
    check(store, attempts, chance, 25)
    moved = sum(row["bytes"] for row in query_rows("transfers", "from=2026-05-01&to=2026-07-01&bin=10m"))
    assert moved == sum(attempt.size for attempt in attempts if attempt.state == "Ok")


# Over weeks, some bins close, and later loads and withdrawals change those.
@pytest.mark.parametrize(("seed", "days"), [(0, 1), (1, 1), (2, 1), (3, 20), (4, 20)])
def test_aggregated_rows_replacements_and_withdrawals_give_the_reference_figures(store, load, ingest, seed, days):
    chance = random.Random(seed)
    attempts = list(some_attempts(chance, 6, days))
    rows = some_rows(chance, attempts, 14)
    revised = [Row(**vars(row) | {"size": row.size + 1}) for row in rows[:5]]
    inputs = [chance.sample(attempts, 4), chance.sample(attempts, 4), rows + rows[:2], revised + rows[5:7]]
    chance.shuffle(inputs)
    loads = {f"load{number:04}": records for number, records in enumerate(inputs)}
    for id, records in loads.items():
        entry = history.Entry(id, "test", MIDNIGHT)
        if isinstance(records[0], Row):
            ingest(reference.as_csv(records), entry=entry)
        else:
            load([attempt.message() for attempt in records], entry=entry)

    def remaining():
        raw = [record for records in loads.values() for record in records if isinstance(record, Attempt)]
        return reference.counted(raw, [records for records in loads.values() if isinstance(records[0], Row)])

    check(store, remaining(), chance, 15)
    for id in chance.sample(sorted(loads), 2):
        history.withdraw(store, id, FEEDS)
        del loads[id]
        check(store, remaining(), chance, 8)
    with store.transaction() as transaction:
        rebuild(transaction)
    check(store, remaining(), chance, 5)
