"""`gridboard query`: the API's results without a server."""

import shlex
import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qsl

import typer

from cli.options import StoreOption, Upstream, pairs, reading_settings
from cli.terminal import plain, tell
from data.core.errors import QueryError

if TYPE_CHECKING:
    from data.query.query import Query
    from data.query.result import Result


def query(
    resource: Annotated[str | None, typer.Argument(metavar="RESOURCE", help="Leave it out to list them.")] = None,
    parameters: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in the API.")] = None,
    store: StoreOption = None,
    upstream: Upstream = None,
    describe: Annotated[bool, typer.Option("--describe", help="List the resource's parameters.")] = False,
) -> None:
    """Print a result of the API, with no server.

    A terminal gets a table, and anything else JSON.

    \b
    For example: gridboard query transfers last=24h by=src,dst vo=atlas format=csv
    """
    from data.client import open_source
    from data.query.formats import FORMATS, split_format
    from data.query.query import listed
    from data.registry import RESOURCES

    if resource is None:
        _print_terms({name: _summary(kind) for name, kind in listed(RESOURCES).items()})
        return
    if resource not in RESOURCES:
        raise QueryError(f"{resource}: no such resource. There are {', '.join(listed(RESOURCES))}.")
    if describe:
        _describe(RESOURCES[resource])
        return
    format, given = split_format(pairs(parameters))
    parsed = RESOURCES[resource].parse(given)
    result = open_source(reading_settings(store, upstream)).query(parsed)
    if format or not sys.stdout.isatty():
        sys.stdout.buffer.writelines(FORMATS[format or "json"].stream(result))
    else:
        _print_table(result, parsed.caption())
    if result.next:
        rest = shlex.join(f"{name}={value}" for name, value in parse_qsl(result.next))
        tell(f"The list is cut. For the rest: {rest}")
    tell(*result.metadata.get("notes", ()))
    if result.missing:
        tell(f"No answer from {', '.join(result.missing)}. These figures are incomplete: `health` says why.")


def _summary(kind: "type[Query]") -> str:
    return " ".join((kind.__doc__ or "").split("\n\n")[0].split())


def _describe(kind: "type[Query]") -> None:
    terms = {}
    for name, field in kind.model_json_schema()["properties"].items():
        forms = [field.get("items", field), *field.get("anyOf", ())]
        choices = ", ".join(str(choice) for form in forms for choice in form.get("enum", ()))
        meaning = field.get("description") or (f"{kind.FILTERS[name]}." if name in kind.FILTERS else "")
        repeats = "Repeatable." if kind.parameters()[name] else ""
        terms[name] = " ".join(filter(None, [meaning, choices and f"From: {choices}.", repeats]))
    print(f"{_summary(kind)}\n")
    _print_terms(terms | {"format": "json, csv or xml."})


def _print_terms(terms: dict[str, str]) -> None:
    width = max(map(len, terms)) + 2
    for name, text in terms.items():
        print(
            textwrap.fill(f"{name:<{width}}{text}", shutil.get_terminal_size().columns, subsequent_indent=" " * width)
        )


def _print_table(result: "Result", caption: str) -> None:
    from data.core import units
    from data.query.formats import printable

    rows = printable(result.rows)
    columns = []
    for name in rows.column_names:
        values = rows[name].to_pylist()
        cells = [name, *(plain(units.show(name, value)) for value in values)]
        width = max(map(len, cells))
        align = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        columns.append([align(cell, width) for cell in cells])
    print(plain(f"{units.period(result.window)}  {caption}".strip()))
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))
