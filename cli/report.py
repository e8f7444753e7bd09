"""`gridboard report`: the Reports page as a file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.options import StoreOption, Upstream, pairs, reading_settings
from cli.terminal import plain, progress, tell
from data.core.errors import GridboardError, QueryError

_FORMATS = ("html", "csv", "xlsx")


def report(
    parameters: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in the page's address, such as vo=atlas.")
    ] = None,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="By default the last whole month.")] = None,
    period: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as 2026, 2026-Q2, 2026-W24, 2026-06-15 or last-week.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="PATH", help="A file, a folder, or - for standard output.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="html, csv or xlsx. By default that of --out, else html.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Your Gridboard's address, for the HTML to link to.")
    ] = None,
    store: StoreOption = None,
    upstream: Upstream = None,
) -> None:
    """Write a period's report as HTML, CSV or xlsx.

    Prints the file's name. The HTML is one file that loads nothing.

    \b
    For example: gridboard report --month 2026-06 vo=atlas --out june.html
    """
    given, format = _with_period(pairs(parameters), month, period), _format(format, out)
    if url and not url.startswith(("http://", "https://")):
        raise QueryError("--url: must begin with https:// or http://")

    from callbacks.reports import PARAMETERS, export
    from data.client import open_source
    from data.reports import words

    for name, _ in given:
        if name not in PARAMETERS:
            raise QueryError(f"{name}: no such parameter. There are {', '.join(sorted(PARAMETERS))}.")
    settings = reading_settings(store, upstream)
    with progress(doing="Working out the report"):
        made = export(open_source(settings).session(settings), given, format, url and url.rstrip("/") + "/")
    _write(made.content, out or Path(), made.name)
    if made.figures.is_empty:
        tell(f"{words.no_transfers(made.figures)}.")
    tell(*words.incomplete(made.missing))
    if made.missing:
        raise typer.Exit(1)


def _with_period(given: list[tuple[str, str]], month: str | None, period: str | None) -> list[tuple[str, str]]:
    from data.core.clock import MONTH, iso
    from data.reports.periods import Period

    named = [text for text in (month, period) if text is not None]
    if len(named) + any(name in ("from", "to", "last") for name, _ in given) > 1:
        raise QueryError("Give only one of --month, --period and a window (from=, to=, last=).")
    for chosen in map(Period.parse, named):
        if month and chosen.unit is not MONTH:
            raise QueryError(f"--month: '{month}' is not a month such as 2026-06. Use --period for it.")
        given += [("from", iso(chosen.window.start)), ("to", iso(chosen.window.end))]
    return given


def _format(named: str | None, out: Path | None) -> str:
    suffix = out.suffix[1:].lower() if out and not out.is_dir() else ""
    format = (named or {"htm": "html", "": "html"}.get(suffix, suffix)).lower()
    if format not in _FORMATS:
        way = " For a PDF, print the HTML from a browser." if format == "pdf" else ""
        raise QueryError(f"{'--format' if named else '--out'}: a report is html, csv or xlsx, not {format}.{way}")
    return format


def _write(content: bytes, out: Path, name: str) -> None:
    if str(out) == "-":
        sys.stdout.buffer.write(content)
        return
    path = out / name if out.is_dir() else out
    try:
        path.write_bytes(content)
    except OSError as error:
        raise GridboardError(f"{path} cannot be written: {error.strerror}.") from error
    print(plain(path))
