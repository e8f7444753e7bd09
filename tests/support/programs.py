"""Real programs that tests run."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GRIDBOARD = [sys.executable, str(ROOT / "app.py")]


def missing(what):
    """Skips the test, but never in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(*names):
    search = f"{os.environ['PATH']}:/usr/sbin"
    return next(filter(None, (shutil.which(name, path=search) for name in names)), None) or missing(names[0])


def gridboard(*arguments, **options):
    return subprocess.run([*GRIDBOARD, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
