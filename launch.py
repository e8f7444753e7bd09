"""The installed `gridboard` command."""

import sys
from pathlib import Path


def main() -> None:
    # The wheel nests our top-level modules in one package; they import each other by their plain names.
    sys.path.insert(0, str(Path(__file__).parent))
    from cli import start

    start.main()
