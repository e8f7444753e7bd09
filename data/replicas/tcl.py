"""Tcl's syntax: cutting a script into commands and words without running any of it, and writing a word."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ESCAPE = r"\\(?:\n[ \t]*|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-3][0-7]{2}|[0-7]{1,2}|[\s\S]|\Z)"
_BLANKS = r"[ \t\v\f\r]"
_BETWEEN_COMMANDS = re.compile(rf"(?:{_BLANKS}+|[\n;]+|\\\n)*+")
_BETWEEN_WORDS = re.compile(rf"(?:{_BLANKS}+|\\\n)*+")
_COMMENT = re.compile(r"#(?:[^\\\n]+|\\[\s\S]?)*+")
# Nearly every line of a real file is this plain, and is split in one step.
_PLAIN_COMMAND = re.compile(r'[^\n;\\"{$\[\v\f\r]++(?=\n|\Z)')
_BARE = re.compile(r"(?:[^ \t\v\f\r\n;\\\[]+|\\[^\n]|\\\Z)*+")
_QUOTED = re.compile(r'(?:[^"\\\[]+|\\[\s\S])*+')
_NESTING = {"{": re.compile(r"\\[\s\S]|[{}]"), "[": re.compile(r"\\[\s\S]|[\[\]]")}
_WORD_END = re.compile(rf"{_BLANKS}|[\n;]|\\\n|\Z")
_SUBSTITUTION = re.compile(r"(?:[^\\$\[]+|\\[\s\S]|\$(?![A-Za-z0-9_{(]|::))*+[$\[]")
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SPECIAL = re.compile(r'[\x00-\x20\x7f\\"{}$\[\];]')


class TclError(ValueError):
    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line}: {fault}")


class Computed(str):
    """A word, as written, whose value only running the script would give."""


class Command(NamedTuple):
    line: int
    words: list[str]
    comment: str  # the one just before it


def commands(script: str, line: int = 1) -> Iterator[Command]:
    at, counted, comment = 0, 0, ""
    while (at := _end(_BETWEEN_COMMANDS, script, at)) < len(script):
        line, counted = line + script.count("\n", counted, at), at
        if script[at] == "#":
            start, at = at, _end(_COMMENT, script, at)
            comment = script[start:at]
            continue
        if plain := _PLAIN_COMMAND.match(script, at):
            words, at = [word for word in plain[0].replace("\t", " ").split(" ") if word], plain.end()
        else:
            words, at = _words(script, at, line)
        yield Command(line, words, comment)
        comment = ""


def word(text: str) -> str:
    """Quotes text as one word that Tcl takes literally."""
    return _SPECIAL.sub(lambda m: f"\\{m[0]}" if m[0].isprintable() else f"\\u{ord(m[0]):04x}", text) or "{}"


def comment(text: str) -> str:
    """Returns text as a comment, without backslashes, which would continue it, or braces, which would end a block."""
    return "# " + re.sub(r"[\x00-\x1f\x7f\\{}]", "?", text)


def _end(pattern: re.Pattern[str], script: str, at: int) -> int:
    found = pattern.match(script, at)
    return found.end() if found else at


def _words(script: str, at: int, line: int) -> tuple[list[str], int]:
    words: list[str] = []
    while (at := _end(_BETWEEN_WORDS, script, at)) < len(script) and script[at] not in "\n;":
        start = at
        if script.startswith("{*}", at) and not _WORD_END.match(script, at + 3):
            start = at = at + 3
            words.append(Computed("{*}"))
        if script[at] == "{":
            at = _closing(script, at, line)
            words.append(re.sub(r"\\\n[ \t]*|(\\.)", lambda m: m[1] or " ", script[start + 1 : at - 1]))
        elif script[at] == '"':
            at = _through_brackets(_QUOTED, script, at + 1, line) + 1
            if script[at - 1 : at] != '"':
                raise TclError(line, 'a " is never closed')
            words.append(_value(script[start + 1 : at - 1]))
        else:
            at = _through_brackets(_BARE, script, at, line)
            words.append(_value(script[start:at]))
        if not _WORD_END.match(script, at):
            raise TclError(line, f"there is more straight after a closing {script[at - 1]}")
    return words, at


def _through_brackets(pattern: re.Pattern[str], script: str, at: int, line: int) -> int:
    while script.startswith("[", at := _end(pattern, script, at)):
        at = _closing(script, at, line)
    return at


def _closing(script: str, at: int, line: int) -> int:
    depth, opening = 0, script[at]
    for found in _NESTING[opening].finditer(script, at):
        if len(found[0]) == 1:
            depth += 1 if found[0] == opening else -1
            if not depth:
                return found.end()
    raise TclError(line, f"a {opening} is never closed")


def _value(written: str) -> str:
    return Computed(written) if _SUBSTITUTION.match(written) else re.sub(_ESCAPE, _unescaped, written)


def _unescaped(found: re.Match[str]) -> str:
    text = found[0][1:]
    if len(text) > 1 and text[0] in "xu":
        return chr(int(text[1:], 16)).encode(errors="replace").decode()
    if text and text[0] in "01234567":
        return chr(int(text, 8))
    return " " if text.startswith("\n") else _CONTROLS.get(text, text or "\\")
