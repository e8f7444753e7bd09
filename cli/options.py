"""Options that several commands share, and opening what they name."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.terminal import progress, tell
from data.core.errors import GridboardError, QueryError, StoreError

if TYPE_CHECKING:
    from data.core.settings import Settings
    from data.store import Store


def folder_path(text: str | Path) -> Path:
    if not str(text).strip():
        # A script's empty variable must not make the current folder a store.
        raise typer.BadParameter("it is blank")
    try:
        path = Path(text).expanduser()
        path.resolve()
    except RuntimeError as error:  # an unknown user's home, or a loop of links
        raise typer.BadParameter(str(error)) from error
    return path


StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store",
        metavar="DIR",
        parser=folder_path,
        help="The store's folder. Also GRIDBOARD_STORE, or gridboard.toml.",
    ),
]
Upstream = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=URL", help="A member of a federation, in place of a store. Repeatable."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and change nothing.")]


def open_store(folder: Path | None, must_exist: bool = True) -> "Store":
    """Returns the configured store, or the one in this folder, upgraded if an earlier version wrote it."""
    from data.core.settings import load_settings
    from data.store import Store

    store = Store(load_settings(store=folder).store_path())
    upgrade(store)
    if must_exist and not store.snapshot().id:
        raise StoreError(f"There is no store at {store.root}. `gridboard ingest` creates one.")
    return store


def upgrade(store: "Store") -> None:
    """Upgrades a store that needs it, and shows how far that has got."""
    from data import client

    if not client.needs_upgrade(store):
        return
    tell(f"Upgrading the store {store.root}. If this is interrupted, the next command goes on with it.")
    shown = 0.0
    with progress(total=1) as advance:

        def show(doing: str, share: float) -> None:
            nonlocal shown
            advance(doing, share - shown)
            shown = share

        client.open_store(store.root, show)
    tell("The store is upgraded.")


@contextmanager
def rehearsed(store: "Store", dry_run: bool) -> Iterator["Store"]:
    """Yields the store to write to. In a dry run it is a temporary copy."""
    if not dry_run:
        yield store
        return
    with tempfile.TemporaryDirectory() as folder:
        yield store.rehearsal(Path(folder))
    print("This was a dry run: nothing was written.")


def reading_settings(store: Path | None, upstream: list[str] | None) -> "Settings":
    """Returns the settings for a command that reads a store or a federation."""
    from data.core.settings import load_settings

    settings = load_settings(store=store, upstream=members(upstream, store))
    if not settings.upstream:
        open_store(store)  # refuses a mistyped folder, which would pass for an empty store
    return settings


def pairs(parameters: Iterable[str] | None) -> list[tuple[str, str]]:
    """Splits arguments of the form `key=value`."""
    if bad := next((text for text in parameters or () if "=" not in text), None):
        raise QueryError(f"{bad}: write parameters as key=value")
    return [text.partition("=")[::2] for text in parameters or ()]


def members(options: list[str] | None, store: Path | None) -> dict[str, str] | None:
    """Parses the `--upstream` options into addresses by name."""
    if options and store:
        raise GridboardError(
            "Give --store or --upstream, not both. To include a store, serve it and name it as a member."
        )
    found: dict[str, str] = {}
    for text in options or []:
        name, equals, url = text.partition("=")
        if not equals or "/" in name:
            raise GridboardError(f"--upstream {text}: write NAME=URL, such as fts=http://host:8050")
        if name in found:
            raise GridboardError(f"--upstream: two members are called {name}")
        found[name] = url
    return found or None
