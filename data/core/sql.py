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

    text: str
    params: dict[str, Any]

    def __init__(self, text: "str | Sql", /, **values: Any) -> None:
        if isinstance(text, Sql):
            values, text = text.params | values, text.text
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


def matches_sql(text: str, pattern: str) -> str:
    """Returns SQL that is true where a regular expression matches any part of the text."""
    return f"regexp_matches({text}, {quote(pattern)})"


def let_sql(name: str, value: str, body: str) -> str:
    """Returns SQL for `body`, in which `name` stands for `value`. The value is written and computed only once."""
    return f"[{body} FOR {name} IN [{value}]][1]"


def mask_sql(text: str, before: str, target: str, mask: str, *, unless: str = "", unless_after: str = "") -> str:
    """Returns SQL that replaces each `target` that follows a `before`. Neither pattern may have a group.

    A target stays if `unless` matches all of it, or if it directly follows a match of `unless_after`. RE2 cannot look
    ahead or behind, so all targets are first put between two control characters, and those that stay are freed.
    """
    marked = replace_sql(text, f"({before})({target})", "\\1\x01\\2\x02")
    exceptions = [rf"()\x01({unless})\x02"] if unless else []
    if unless_after:
        exceptions.append(rf"({unless_after})\x01([^\x01\x02]*)\x02")
    freed = replace_sql(marked, "|".join(exceptions), r"\1\2\3\4" if len(exceptions) == 2 else r"\1\2")
    return replace_sql(freed, r"\x01[^\x01\x02]*\x02", mask)
