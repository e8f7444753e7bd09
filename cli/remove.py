"""Commands that take data out of a store."""

import re
from datetime import timedelta
from typing import Annotated

import typer

from cli.options import DryRun, StoreOption, open_store
from cli.terminal import plain, progress
from data.core.errors import GridboardError


def loads(store: StoreOption = None, limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20) -> None:
    """List what `ingest` has loaded, the latest first."""
    from data.ingest import history

    entries = history.entries(open_store(store).snapshot())
    if not entries:
        print("`gridboard ingest` has loaded nothing here.")
        return
    print(f"{'ID':<10}{'Time (UTC)':<18}{'Loaded':>13}{'Known':>13}  Input")
    for entry in entries[:limit]:
        state = " (withdrawn)" if entry.withdrawn else ""
        counts = f"{entry.loaded:>13,}{entry.repeated:>13,}"
        print(f"{entry.id:<10}{entry.time:%Y-%m-%d %H:%M}  {counts}  {plain(entry.input)}{state}")
    if len(entries) > limit:
        print(f"... and {len(entries) - limit:,} more. Raise --limit to see them.")


def withdraw(
    load: Annotated[str, typer.Argument(metavar="ID", help="As `gridboard loads` lists it.")], store: StoreOption = None
) -> None:
    """Take one load out again. What another load delivered too stays."""
    from data.ingest import history
    from data.registry import FEEDS
    from data.store.transaction import Workers
    from data.transfers.write import frozen

    target = open_store(store)
    with progress() as advance:
        entry, result = history.withdraw(target, load, FEEDS, Workers(advance))
    if entry.lasting:
        print(f"Note: this load's {', '.join(entry.lasting)} records stay: they were stored without their load's id.")
    for note in result.notes:
        print(plain(f"Note: {note}"))
    if spans := frozen.list_spans(target.snapshot()):
        print(f"Note: records that touch a pruned day (before {spans[-1].end:%Y-%m-%d}) stay in the figures.")
    print(
        f"{result.removed:,} removed, {result.shared:,} kept for another load, "
        f"{result.restored:,} of other loads restored"
    )


def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="In days or weeks, such as 90d or 12w.")],
    store: StoreOption = None,
    dry_run: DryRun = False,
) -> None:
    """Delete old raw records for good. Their figures stay, and their days take no new records."""
    from data.transfers.write import pruning

    age = re.fullmatch(r"([0-9]{1,4})([dw])", older_than.strip().lower())
    if not age:
        raise GridboardError("--older-than: must be a number of days or weeks, such as 90d or 12w.")
    target, length = open_store(store), timedelta(days=int(age[1]) * (7 if age[2] == "w" else 1))
    with progress(doing="Pruning"):
        pruned = pruning.find_prunable(target.snapshot(), length) if dry_run else pruning.prune(target, length)
    if not pruned.days:
        print("No raw records are that old.")
        return
    print(
        f"{'Would prune' if dry_run else 'Pruned'} {pruned.records:,} raw records ({pruned.bytes / 1e6:,.1f} MB) "
        f"from {pruned.days[0]} to {pruned.days[-1]}."
    )
