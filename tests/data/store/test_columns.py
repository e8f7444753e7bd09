"""Sums by key of columns in memory, against plain Python."""

import random
from collections import defaultdict

import pyarrow as pa
import pytest

from data.store.columns import Columns, sum_by

MEASURES = ("count", "bytes")
# On both sides of what each width of integer holds.
LARGEST = (0, 1, 127, 128, 255, 32_767, 32_768, 2**31 - 1, 2**31, 2**53 + 1, 2**62 - 1, 2**62, 2**63 - 1)


def frame(rows, keys, coded=False):
    """Rows are their keys, a count and bytes. It has two chunks, which as dictionaries differ."""
    schema = pa.schema({**dict.fromkeys(keys, pa.string()), "count": pa.int64(), "bytes": pa.decimal128(38, 0)})
    halves = []
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
        table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in half], schema)
        for number, key in enumerate(keys if coded else ()):
            table = table.set_column(number, key, table[key].dictionary_encode())
        halves.append(table)
    return Columns.of(pa.concat_tables(halves))


def plainly(rows, keys):
    sums = defaultdict(lambda: [0, 0], {} if keys else {(): [0, 0]})
    for *labels, count, size in rows:
        sums[tuple(labels)][0] += count
        sums[tuple(labels)][1] += size
    order = sorted(sums, key=lambda labels: [(label is None, label) for label in labels])
    return [(*labels, *sums[labels]) for labels in order]


def listed(sums, coded=False):
    return [tuple(row.values()) for row in sums.table(coded).to_pylist()]


@pytest.mark.parametrize("seed", range(5))
def test_sums_are_exact_and_in_order(seed):
    chance = random.Random(seed)
    for _ in range(30):
        keys = [f"key_{number}" for number in range(chance.choice([0, 1, 1, 2, 3, 14]))]
        values = [None, "", "a", "A", "é", *map(str, range(chance.choice([0, 3, 300])))]
        every, frames = [], []
        for _ in range(chance.randrange(4)):
            most = chance.choice(LARGEST), chance.choice([*LARGEST, 10**30])
            rows = [
                (*chance.choices(values, k=len(keys)), *(chance.choice([top, chance.randint(0, top)]) for top in most))
                for _ in range(chance.choice([0, 1, 2, 20, 300]))
            ]
            made = frame(rows, keys, coded=chance.random() < 0.5)
            frames.append(made.narrowed() if chance.random() < 0.5 else made)
            every += rows
        sums, wanted = sum_by(frames, keys, MEASURES), plainly(every, keys)
        assert listed(sums) == wanted
        assert listed(sums.narrowed(), coded=True) == wanted
        assert listed(sum_by([sums.narrowed()] * 2, keys, MEASURES)) == plainly(every * 2, keys)


@pytest.mark.parametrize("largest", LARGEST)
@pytest.mark.parametrize("keys", [[], ["key"]])
def test_a_narrowed_column_is_widened_before_it_is_summed(largest, keys):
    rows = [(*keys, largest, largest)] * 5
    assert listed(sum_by([frame(rows, keys).narrowed()], keys, MEASURES)) == [(*keys, 5 * largest, 5 * largest)]


def test_nothing_sums_to_one_row_of_zeros_or_to_no_groups():
    assert listed(sum_by([], [], MEASURES)) == [(0, 0)]
    assert listed(sum_by([], ["key"], MEASURES)) == []
    assert sum_by([], ["time", "key"], MEASURES).table().column_names == ["time", "key", *MEASURES]
