"""Building SQL. Anything from a user is bound as a value; only the project's own constants are written in."""

import re
from collections.abc import Iterable
from typing import Any

_PLACEHOLDER = re.compile(r"\$([A-Za-z_]\w*)")


class Sql:
    """A statement or a part of one, with the values of its `$name` placeholders.

    A value that is itself a `Sql` is written in at its placeholder. Its own values are renamed, so parts never
    clash. An Arrow table is read by its bare name, which therefore stays. Values that the text lacks are dropped.
    """

    def __init__(self, text: "str | Sql", /, **values: Any) -> None:
        if isinstance(text, Sql):
            text, values = text.text, text.params | values
        self.params = {name: value for name, value in values.items() if hasattr(value, "__arrow_c_stream__")}

        def fill(placeholder: re.Match[str]) -> str:
            name = placeholder[1]
            if isinstance(values.get(name), Sql):
                return self._include(values[name], prefix=f"{name}__")
            if name in values:
                self.params[name] = values[name]
            return placeholder[0]

        self.text: str = _PLACEHOLDER.sub(fill, text)

    @classmethod
    def join(cls, separator: str, parts: Iterable["str | Sql"]) -> "Sql":
        """Puts the parts in brackets, with the separator between them."""
        named = {f"p{number}": Sql(part) for number, part in enumerate(parts)}
        return cls(f" {separator} ".join(f"(${name})" for name in named), **named)

    def _include(self, part: "Sql", prefix: str) -> str:
        renamed = set(_PLACEHOLDER.findall(part.text)) & part.params.keys()
        self.params |= {prefix + name if name in renamed else name: value for name, value in part.params.items()}
        return _PLACEHOLDER.sub(lambda found: f"${prefix}{found[1]}" if found[1] in renamed else found[0], part.text)


def replace_sql(text: str, pattern: str, replacement: str) -> str:
    """Returns SQL that replaces every match of a regular expression."""
    return f"regexp_replace({text}, {quote(pattern)}, {quote(replacement)}, 'g')"


def extract_sql(text: str, pattern: str) -> str:
    """Returns SQL for what the pattern's first group matches, or NULL."""
    return f"nullif(regexp_extract({text}, {quote(pattern)}, 1), '')"


def quote(text: str) -> str:
    """Returns a constant as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"
