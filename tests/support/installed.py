"""Gridboard as users install it. A test module gets the fixture with `from tests.installed import installed`."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.programs import ROOT


@dataclass(frozen=True)
class Installation:
    folder: Path

    @property
    def python(self):
        return self.folder / "bin" / "python"

    @property
    def gridboard(self):
        return self.folder / "bin" / "gridboard"

    @property
    def site_packages(self):
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.folder)}))


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """Installs into a new environment that borrows this one's libraries, which is quick and needs no network."""
    venv.create(folder, symlinks=True)
    made = Installation(folder)
    (made.site_packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--ignore-installed"]
    run(made.python, "-m", "pip", "install", *options, requirement, cwd=folder)
    return made


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def repository(folder):
    """Makes a git repository of the files as they are now, committed or not."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *arguments, cwd=folder)
    return f"git+file://{folder}"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Builds the wheel and installs it."""
    return install(wheel(tmp_path_factory.mktemp("dist")), tmp_path_factory.mktemp("installed"))
