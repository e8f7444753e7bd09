"""Writes the manual's tables of settings, resources, fields and error classes: `python -m scripts.reference`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from data.core.settings import Settings
from data.query.query import ListQuery, Query, listed
from data.registry import RESOURCES
from data.transfers import error_classes
from data.transfers.read.filter import TransferFilter
from data.transfers.schema import RECORD

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = re.compile(r"(?<=<!-- python -m scripts.reference -->\n).*(?=<!-- end -->)", re.DOTALL)
_FAMILIES = {"list": ListQuery, "transfer filters": TransferFilter}


def settings(model: type[BaseModel] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo, bool]]:
    """Yields each setting's full name, its field, and whether it is a section."""
    for name, field in model.model_fields.items():
        section = _section(field.annotation)
        name += {list: "[]", dict: ".NAME"}.get(get_origin(field.annotation), "") if section else ""
        yield prefix + name, field, section is not None
        if section:
            yield from settings(section, f"{prefix}{name}.")


def _section(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, get_args(annotation))), None)


def _settings_table() -> list[list[str]]:
    rows = [["Setting", "Default", "Meaning"]]
    for name, field, is_section in settings():
        example = f" Example: `{_toml(field.examples[0])}`" if field.examples and not is_section else ""
        if field.description:
            rows.append([f"`{name}`", "" if is_section else _default(field), field.description + example])
    return rows


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    # A factory's value depends on the machine, so its description says what it is.
    return "" if field.default_factory or field.default in (None, "", [], {}, ()) else f"`{_toml(field.default)}`"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


def _resources_table() -> list[list[str]]:
    rows = [["Resource", "What it gives", "Parameters", "Fields of a row"]]
    for name, kind in listed(RESOURCES).items():
        families = {title: family for title, family in _FAMILIES.items() if issubclass(kind, family)}
        shared = {parameter for family in (Query, *families.values()) for parameter in family.parameters()}
        own = [f"`{parameter}`" for parameter in kind.parameters() if parameter not in shared]
        summary = (kind.__doc__ or "").split("\n\n")[0] + (" Not on a public server." if kind.is_private else "")
        fields = ", ".join(f"`{field.alias or name}`" for name, field in kind.Row.model_fields.items())
        rows.append([f"`{name}`", summary, ", ".join([*families, *own]), fields])
    return rows


def _error_classes_table() -> list[list[str]]:
    rows = [["Class", "Side", "What to check first"]]
    for cause, check in error_classes.CLASSES.items():
        sides = {rule.side for rule in error_classes.RULES if rule.cause == cause} or {None}
        side = "By the message" if None in sides else " or ".join(f"`{side}`" for side in sorted(map(str, sides)))
        rows.append([f"`{cause}`", side, check])
    return rows


def _fields_table() -> list[list[str]]:
    rows = [["Field", "Kind", "On a public server", "Meaning"]]
    for field in (field for field in RECORD if field.title):
        kind = {"Sum": "measure"}.get(type(field).__name__, type(field).__name__.lower())
        meaning = f"{field.title}. {field.description}"
        rows.append([f"`{field.name}`", kind, "Shown" if field.public else "Hidden", meaning])
    return rows


def pages() -> dict[Path, str]:
    """Returns each page as it should be."""
    tables = {
        DOCS / "settings.md": _settings_table(),
        DOCS / "api.md": _resources_table(),
        DOCS / "store.md": _fields_table(),
        DOCS / "errors.md": _error_classes_table(),
    }
    return {path: _markdown(rows).join(_GENERATED.split(path.read_text())) for path, rows in tables.items()}


def _markdown(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(' '.join(cell.replace('|', '&#124;').split()) for cell in row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
