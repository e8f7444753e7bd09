import re

import typer

from cli.main import app
from data.registry import RESOURCES
from scripts import reference
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tables_of_settings_and_resources_are_current():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "Run `python -m scripts.reference`"


def test_every_setting_and_resource_is_described():
    table = (ROOT / "docs/settings.md").read_text()
    names = [name for name, _, is_section in reference.settings() if not is_section]
    assert "collect.brokers[].url" in names
    assert [name for name in names if f"| `{name}` |" not in table] == []
    assert [name for name, kind in RESOURCES.items() if not kind.__doc__] == []


def commands(group, name):
    for word, command in getattr(group, "commands", {}).items():
        yield f"{name} {word}"
        yield from commands(command, f"{name} {word}")


def test_every_command_is_in_the_manual():
    manual = " ".join(" ".join(page.read_text().split()) for page in PAGES)
    names = list(commands(typer.main.get_command(app), "gridboard"))
    assert "gridboard serve" in names
    assert [name for name in names if not re.search(rf"{name}\b", manual)] == []
