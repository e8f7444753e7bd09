"""SQL for the project's own fixed expressions. Anything from a user is bound, never written in."""


def replace_sql(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {_quoted(pattern)}, {_quoted(replacement)}, 'g')"


def extract_sql(text: str, pattern: str) -> str:
    """What the pattern's first group matches, or NULL."""
    return f"nullif(regexp_extract({text}, {_quoted(pattern)}, 1), '')"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
