import pytest
from typer.testing import CliRunner

from cli.main import app


@pytest.fixture
def run(store, tmp_path, monkeypatch):
    """Runs a command on the store, in the test's folder. Returns its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDBOARD_COLLECT__MIN_FREE_GB", "0")

    def run(command, *arguments):
        done = CliRunner().invoke(
            app, [command, "--store", str(store.root), *map(str, arguments)], catch_exceptions=False
        )
        return done.exit_code, done.output

    return run
