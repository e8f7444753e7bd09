"""The process that `gridboard demo` starts to keep its store moving: `python -m cli.feeder STORE`."""

import sys
from pathlib import Path

from data.registry import FEEDS
from data.simulation.demo import feeder
from data.store import Store

if __name__ == "__main__":
    feeder.run(Store(Path(sys.argv[1])), FEEDS)
