"""The process that `gridboard demo` starts to keep its store moving: `python -m cli.feeder STORE`."""

import sys
from pathlib import Path

from data.registry import FEEDS
from data.simulation import demo
from data.store import Store

if __name__ == "__main__":
    demo.run(Store(Path(sys.argv[1])), FEEDS)
