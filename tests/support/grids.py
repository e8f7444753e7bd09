"""Small grids with known faults."""

import itertools
import random
from datetime import timedelta

from tests.support.messages import at, message

SITES = [f"{name}.example" for name in "abcdef"]
A, B, C = SITES[:3]
START = at("2026-06-15 08:00")
WINDOW = "from=2026-06-15T08:00&to=2026-06-15T12:00"
TIMEOUT = "Operation timed out after 300 seconds"


def traffic(fails=lambda **_: 0, start=START, minutes=240, error=TIMEOUT, background=0.03):
    """Makes two attempts on each link in each 10 minutes.

    `fails` gives an attempt's chance to fail, or None for silence.
    """
    chance = random.Random(1)
    for minute, (src, dst) in itertools.product(range(2, minutes, 5), itertools.permutations(SITES, 2)):
        instance = chance.choice(["fts1.example", "fts2.example"])
        rate = fails(src=src, dst=dst, instance=instance, minute=minute)
        if rate is not None:
            text = error if chance.random() < rate else "HTTP 500 : Oops" if chance.random() < background else ""
            end = start + timedelta(minutes=minute)
            yield message(end, end - timedelta(seconds=10), 10**9, src=src, dst=dst, endpnt=instance, error=text)
