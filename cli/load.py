"""Commands that write to a store."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.options import DryRun, StoreOption, open_store, rehearsed
from cli.terminal import plain, progress
from data.core.errors import GridboardError

if TYPE_CHECKING:
    from data.ingest.staging import LoadReport

Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, which shares the file system.")
]


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")],
    store: StoreOption = None,
    vo: Annotated[str, typer.Option(metavar="NAME", help="The VO of records that name none.")] = "",
    instance: Annotated[str, typer.Option(metavar="NAME", help="The instance of records that name none.")] = "",
    dates: Annotated[DateOrder | None, typer.Option(help="How a table means 01/02/2026, if it does not show.")] = None,
    kind: Annotated[
        str,
        typer.Option("--as", metavar="KIND", help="The kind of the tables, if a header leaves doubt."),
    ] = "",
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
) -> None:
    """Load messages and tables, recognised by their content.

    Creates the store if need be. Loading something again is harmless. Exits with 1 if anything was set
    aside as unreadable; the rest is loaded.
    """
    from data.registry import FEEDS

    if dry_run and scheduler:
        raise GridboardError("A dry run is made on this machine: leave out --scheduler.")
    order = dates and dates.value
    _load(paths, store, dry_run, scheduler, feeds=FEEDS, vo=vo, instance=instance, date_order=order, kind=kind)


def topology(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Tables of sites, CRIC JSON or VO feed XML.")],
    store: StoreOption = None,
    dry_run: DryRun = False,
) -> None:
    """Load sites and their hosts. All history is relabelled at once."""
    from data.registry import TOPOLOGY_FEEDS

    _load(files, store, dry_run, feeds=TOPOLOGY_FEEDS)


def rebuild(store: StoreOption = None, scheduler: Scheduler = None) -> None:
    """Recompute all rollups from the stored records. Those of pruned days are kept."""
    from data.admin import upgrade
    from data.pipelines import partitions
    from data.store.transaction import Workers

    target = open_store(store)
    with progress() as advance, ExitStack() as stack:
        workers = Workers(advance)
        if scheduler:
            from data.ingest import cluster

            workers = stack.enter_context(cluster.connected(scheduler, target, advance))
        with target.transaction(workers) as transaction:
            upgrade.rebuild(transaction)
            partitions.rebuild(transaction)
    print("Rebuilt all rollups.")


def _load(paths: list[Path], folder: Path | None, dry_run: bool, scheduler: str | None = None, **given: Any) -> None:
    from data.ingest import history
    from data.ingest.inputs import find_files, printable
    from data.ingest.load import Options, load_files

    store, files = open_store(folder, must_exist=False), find_files(paths)
    size = sum(file.stat().st_size for file in files) if all(file.is_file() for file in files) else None
    more = [f"and {len(paths) - 1:,} more"] if len(paths) > 1 else []
    flags = {"vo": "--vo", "instance": "--instance", "kind": "--as"}
    labels = [f"{flag} {given[name]}" for name, flag in flags.items() if given.get(name)]
    entry = history.entry_for(" ".join([printable(paths[0]), *more, *labels]), files, (labels, given.get("date_order")))
    with rehearsed(store, dry_run) as target:
        with progress(size) as advance:
            options = Options(progress=advance, entry=entry, **given)
            if scheduler:
                from data.ingest import cluster

                with cluster.connected(scheduler, target, advance) as workers:
                    report = cluster.load_files(workers, target, files, options)
            else:
                report = load_files(target, files, options)
        if not files:
            print("Note: there are no files to load.")
        _print(report)
    if report.total("set_aside"):
        raise typer.Exit(1)


def _print(report: "LoadReport") -> None:
    for example in report.examples:
        place = example["file"] + (f", line {example['line']}" if example["line"] else "")
        print(plain(f"Set aside: {place}: {example['reason']}"))
    if (more := report.total("set_aside") - len(report.examples)) > 0:
        print(f"... and {more:,} more. `gridboard query set_aside` lists them.")
    for note in report.notes:
        print(plain(f"Note: {note}"))
    if kinds := [feed for feed, counts in report.feeds.items() if counts["loaded"] or counts["repeated"]]:
        print(f"Read as: {', '.join(sorted(kinds))}")
    words = {"loaded": "loaded", "repeated": "already known", "skipped": "skipped", "set_aside": "set aside"}
    print(", ".join(f"{report.total(tally):,} {word}" for tally, word in words.items()))
