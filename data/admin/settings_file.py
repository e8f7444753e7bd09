"""The commented settings file, written from the settings' own fields and descriptions."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from ..core.settings import Settings

_OPENING = """\
## Gridboard's settings. Commands read this file from the current folder.
## Remove the # before a setting to change it, and before the [section] that it stands in.
## A variable such as GRIDBOARD_PORT or GRIDBOARD_COLLECT__MIN_FREE_GB overrides this file, and an option both.
"""


def render_settings(**chosen: Any) -> str:
    """Returns the text of a settings file in which all but the chosen settings are commented out."""
    return "\n".join([_OPENING, *_render_section(Settings, "", chosen)])


def _render_section(model: type[BaseModel], prefix: str, chosen: Mapping[str, Any]) -> Iterator[str]:
    # What must be given comes first, and TOML wants a section's own keys before its subsections.
    fields = sorted(
        model.model_fields.items(), key=lambda item: (bool(_section_model(item[1])), not item[1].is_required())
    )
    for name, field in fields:
        if inner := _section_model(field):
            is_repeated = get_origin(field.annotation) in (list, tuple)
            path = f"{prefix}{name}.NAME" if get_origin(field.annotation) is dict else f"{prefix}{name}"
            yield "\n".join(
                ["", *_to_comment(field.description), f"# [[{path}]]" if is_repeated else f"# [{path}]", ""]
            )
            yield from _render_section(inner, f"{path}.", {})
        elif name in chosen:
            yield "\n".join([*_to_comment(field.description), f"{name} = {_to_toml(chosen[name])}", ""])
        else:
            note, value = _describe_default(field)
            yield "\n".join([*_to_comment(f"{field.description or ''} {note}"), f"# {name} = {value}", ""])


def _section_model(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _describe_default(field: FieldInfo) -> tuple[str, str]:
    """Returns a note, and the default or else an example."""
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if default not in (None, "", [], (), {}):
        return "", _to_toml(default)
    note = "Required." if field.is_required() else "Unset by default."
    return note, _to_toml(field.examples[0] if field.examples else "" if default is None else default)


def _to_comment(text: str | None) -> list[str]:
    return textwrap.wrap(text or "", 110, initial_indent="## ", subsequent_indent="## ")


def _to_toml(value: Any) -> str:
    value = to_jsonable_python(value)
    if isinstance(value, dict):
        pairs = (f"{key if key.isidentifier() else _to_toml(key)} = {_to_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_to_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
