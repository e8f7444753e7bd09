"""What the catalogue's commands share: the options that pick collections, and their settings and output."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.terminal import plain
from data.core.errors import GridboardError

if TYPE_CHECKING:
    from data.core.settings.sections import ReplicasSettings

Pairs = list[tuple[str, str]]
# By the API's parameter: the option's names and its help.
_FILTERS = {
    "stream": ("--stream -s", "The stream."),
    "run": ("--run --runs", "A run, or a range with both ends included: 100-200, 100- or -200."),
    "period": ("--period", "The data period, such as Run2 or SP4."),
    "release": ("--release", "The release that made it."),
    "tag": ("--tag", "Its tag."),
    "quality": ("--quality", "The data quality."),
    "condalias": ("--condalias", "The condition alias."),
    "kind": ("--kind", "micro, mini, pointer or non-pointer."),
    "input_release": ("--input-release", "The release of its input."),
    "subfederation": ("--subfederation", "Its subfederation."),
    "filesystem": ("--filesystem", "The file system that it is on."),
    "collection": ("--collection", "An exact name."),
    "q": ("--name", "Text in the name; * stands for anything."),
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's first parameter with the filters' options, which it gets as the API's pairs."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        pairs = [(name, value) for name in _FILTERS for value in options.pop(name) or ()]
        if blank := next((name for name, value in pairs if not value.strip()), None):
            # A script's empty variable must not widen a selection to everything.
            raise GridboardError(f"{_FILTERS[blank][0].split()[0]}: is blank")
        command(pairs, **options)

    filters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[list[str] | None, typer.Option(*flags.split(), metavar="TEXT", help=text)],
        )
        for name, (flags, text) in _FILTERS.items()
    ]
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *filters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def count(text: str) -> int:
    from data.replicas.filter import parse_event_count

    try:
        return parse_event_count(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def settings() -> "ReplicasSettings":
    from data.core.settings import load_settings

    return load_settings().replicas


def own_site(given: str | None) -> str:
    from data.replicas.filter import parse_site

    site = settings().site if given is None else given
    if site is None:
        raise GridboardError("No site is named. Add --site NAME, or set `site` in [replicas].")
    try:
        return parse_site(site)
    except ValueError as error:
        raise GridboardError(f"--site: {error}") from error


def print_rows(rows: Iterable[Iterable[object]]) -> None:
    sys.stdout.write("".join("\t".join(plain(cell or "") for cell in row) + "\n" for row in rows))
