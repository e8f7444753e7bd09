"""Commands for running Gridboard day to day."""

from pathlib import Path
from typing import Annotated

import typer

from cli.options import StoreOption, folder_path, open_store, upgrade
from cli.terminal import plain, progress, tell
from data.core.errors import GridboardError, StoreError

_SETTINGS_FILE = Path("gridboard.toml")


def init(
    store: Annotated[
        Path, typer.Option(metavar="DIR", parser=folder_path, help="Where the store is, or will be.")
    ] = Path("store"),
    show: Annotated[bool, typer.Option("--print", help="Print the settings, and write no file.")] = False,
) -> None:
    """Write gridboard.toml here, with every setting explained."""
    from data.admin.settings_file import render_settings

    text = render_settings(store=store.absolute())
    if show:
        print(text, end="")
        return
    try:
        with _SETTINGS_FILE.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise GridboardError(f"{_SETTINGS_FILE} exists already. `gridboard init --print` shows a new one.") from None
    print(f"Wrote {_SETTINGS_FILE}. Name your sources in it, check them with `gridboard doctor`, then run")
    print("`gridboard collect` and `gridboard serve`.")


def doctor(
    store: StoreOption = None,
    deep: Annotated[bool, typer.Option("--deep", help="Read every file in full, and compare its checksum.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Give up the files that are missing or damaged.")] = False,
) -> None:
    """Find what is wrong with an installation, and name each cure.

    Checks the store, disk, clock, brokers and certificates.
    Exits with 1 if there is a problem; warnings do not count.
    """
    from data.admin import damage
    from data.admin.doctor import Check, examine
    from data.core import units
    from data.core.settings import load_settings
    from data.store import Store

    settings, checks = load_settings(store=store), []
    opened = Store(settings.store_path())
    given_up = damage.forget_lost(opened, deep) if forget else []
    for lost in given_up:
        period = f", {units.period(lost.file.span)}" if lost.file.span else ""
        print(f"Gave up {lost.file.rows:,} rows of {lost.table}{period}.")
    if given_up:
        print("Load again any input that they held, then run `gridboard rebuild`.")
    # Damage is what most often stops an upgrade, so the checks must not depend on one.
    try:
        upgrade(opened)
    except StoreError as error:
        checks.append(Check("problem", "store", str(error)))
    with progress(doing="Checking"):
        checks += [check for check in examine(settings, opened, deep) if check not in checks]
    for check in checks:
        colour = {"ok": "green", "warning": "yellow", "problem": "red"}[check.level]
        typer.echo(typer.style(f"{check.level:<9}", colour) + plain(f"{check.subject}: {check.text}"))
        if check.cure:
            typer.echo(" " * 9 + plain(f"Cure: {check.cure}"))
    if any(check.level == "problem" for check in checks):
        raise typer.Exit(1)


def probe(
    store: StoreOption = None,
    feed: Annotated[list[str] | None, typer.Option(help="A feed that must be fresh. May be repeated.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="The age beyond which data is stale.")] = None,
) -> None:
    """Say in one line whether the data is fresh. Exits with 2 if not, as Nagios expects."""
    from data.admin import monitoring
    from data.client import open_source
    from data.core.settings import load_settings

    is_well, text = monitoring.probe(open_source(load_settings(store=store)).session(), feed or (), minutes)
    print(plain(f"{'OK' if is_well else 'CRITICAL'}: {text}"))
    raise typer.Exit(0 if is_well else 2)


def aside(
    store: StoreOption = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Only records whose reason has this text.")] = "",
    file: Annotated[str, typer.Option(metavar="TEXT", help="Only records from a file or source so named.")] = "",
    retry: Annotated[bool, typer.Option("--retry", help="Load those that can now be read.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Delete them for good.")] = False,
    vo: Annotated[str, typer.Option(help="With --retry: as for ingest, where no source in the settings says.")] = "",
    instance: Annotated[str, typer.Option(help="With --retry: the same for the instance.")] = "",
) -> None:
    """Say why records were set aside, or retry or discard them.

    `gridboard query set_aside` lists the records themselves.
    """
    from data.admin import retry as rejects
    from data.core.settings import load_settings
    from data.core.settings.collect import LoadRules
    from data.ingest.rejects import RejectReasons
    from data.query.source import LocalSource
    from data.registry import FEEDS

    opened = open_store(store)
    if retry:
        sources = load_settings(store=store).collect.sources()
        with progress(doing="Reading them again"):
            loaded, left = rejects.retry(opened, FEEDS, sources, LoadRules(vo=vo, instance=instance), reason, file)
        print(f"{loaded:,} could be read now, and {left:,} still cannot.")
    if discard:
        print(f"Discarded {rejects.discard(opened, reason, file):,}.")
    if not retry and not discard:
        wanted = [("reason", reason), ("file", file), ("from", "2000-01-01"), ("to", "2199-01-01")]
        result = LocalSource(opened).query(RejectReasons.parse(wanted))
        for row in result.records():
            print(plain(f"{row['count']:>9,}  {row['reason']} (last {row['last']:%Y-%m-%d %H:%M} UTC, {row['file']})"))
        if result.next:
            tell("There are more reasons. Narrow them with --reason or --file.")
        if not result.rows.num_rows:
            print("Nothing that matches is set aside." if reason or file else "Nothing is set aside.")


def backup(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", parser=folder_path, help="An empty folder, or an earlier backup.")
    ],
    store: StoreOption = None,
) -> None:
    """Copy the store, while it is in use. Every file is checked, and only new ones are copied.

    A backup is a store, with the notes and the queue. To restore it, back it up into an empty folder.
    """
    from data.admin.backup import back_up
    from data.core.settings import load_settings
    from data.store import Store

    # The store is copied as it is, with no upgrade, so it may be read-only.
    settings = load_settings(store=store)
    notes = settings.notes
    with progress(1, doing="Checking and copying") as advance:
        copied = back_up(Store(settings.store_path()), folder, notes and notes.expanduser(), advance)
    print(f"Copied {copied.new_files:,} of {copied.all_files:,} files to {folder}.")
    if copied.notes:
        print(f"Copied the notes in {copied.notes}.")
    else:
        print(f"No notes in {notes or 'the store'}. If they are kept elsewhere, set GRIDBOARD_NOTES.")
