"""`gridboard replicas`: the commands for those who keep a catalogue."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import DryRun, StoreOption, open_store, rehearsed
from cli.replica_options import Pairs, own_site, print_rows, settings, with_filters
from cli.terminal import plain, progress, tell
from data.core.errors import GridboardError

if TYPE_CHECKING:
    from data.replicas.catalogue import CatalogueUpdate
    from data.replicas.filter import CollectionFilter

Site = Annotated[str | None, typer.Option(help="The site.  [default: `site` in the settings]")]
Tcl = Annotated[Path | None, typer.Option(metavar="FILE", help="Only the collections that this tcl file lists.")]
Everything = Annotated[bool, typer.Option("--all", help="Every collection. Needed if there is no filter.")]


@with_filters
def status(
    filters: Pairs,
    new: Annotated[list[str], typer.Argument(metavar="STATUS", help="selected, imported, backed-up or deleted.")],
    site: Site = None,
    tcl: Tcl = None,
    everything: Everything = False,
    backup_tcl: Annotated[str | None, typer.Option(help="Record the tcl file that the backup belongs to.")] = None,
    to_filesystem: Annotated[str | None, typer.Option(help="Record the file system that they go to.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Set it whatever the status was, or if there was none.")
    ] = False,
    dry_run: DryRun = False,
    store: StoreOption = None,
) -> None:
    """Change the status of a site's matching replicas.

    What is absent or deleted can be selected, what is selected can be imported, what is imported can be backed
    up, and any replica can be deleted. Exits with 1 if none could take the status.
    """
    from data.replicas.catalogue import BACKED_UP
    from data.replicas.filter import parse_status
    from data.replicas.upkeep import StatusChange, change_status

    try:
        change = StatusChange(parse_status(" ".join(new)), own_site(site), to_filesystem, backup_tcl, force)
    except ValueError as error:
        raise GridboardError(str(error)) from error
    if backup_tcl and change.status != BACKED_UP:
        raise GridboardError("--backup-tcl goes with the status backed-up.")
    which = _matching(filters, tcl, everything)
    with _changing(store, dry_run) as update:
        counts = change_status(update, which, change)
        print(plain(f"{counts.changed:,} now {change.status} at {counts.site}, {counts.unchanged:,} already so."))
        if counts.refused:
            print(f"Left as they were: {', '.join(f'{count:,} {was}' for was, count in counts.refused.items())}.")
    if not counts.changed and not counts.unchanged:
        tell("None can take that status without --force." if counts.refused else "No collection matches.")
        raise typer.Exit(1)


@with_filters
def remove(
    filters: Pairs,
    site: Annotated[str | None, typer.Option(help="Remove this site's replicas.")] = None,
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="Remove the collections, with all their replicas.")
    ] = False,
    tcl: Tcl = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    store: StoreOption = None,
) -> None:
    """Take rows out of the catalogue, and so out of its mirrors. No file is touched.

    For a copy that has left a disk, `status deleted` keeps its history.
    """
    from data.replicas import upkeep

    if (site is not None) == everywhere:
        raise GridboardError("Give either --site NAME or --everywhere.")
    which = _matching(filters, tcl, everything)
    with _changing(store, dry_run) as update:
        collections, replicas = upkeep.remove(update, which, None if everywhere else own_site(site))
        print(f"Removed {collections:,} collections and {replicas:,} replicas.")


def _matching(filters: Pairs, tcl: Path | None, everything: bool) -> "CollectionFilter":
    from data.replicas.filter import CollectionFilter
    from data.replicas.job_sets import read_inputs

    if not (filters or tcl or everything):
        raise GridboardError("That would be every collection. Add a filter such as --stream, or --all.")
    listed = [("collection", entry.collection) for entry in read_inputs(tcl).entries] if tcl else []
    return CollectionFilter.parse([*filters, *listed])


@contextmanager
def _changing(folder: Path | None, dry_run: bool) -> Iterator["CatalogueUpdate"]:
    from data.replicas.catalogue import updating

    with (
        rehearsed(open_store(folder), dry_run) as store,
        store.transaction() as transaction,
        updating(transaction) as update,
    ):
        yield update


def check(
    listing: Annotated[Path, typer.Argument(metavar="LISTING", help="One path a line, as from `find -type f`.")],
    site: Site = None,
    prefix: Annotated[str, typer.Option(help="A leading folder that only one of the two sides has.")] = "",
    filesystem: Annotated[list[str] | None, typer.Option(help="The listing covers only this file system.")] = None,
    store: StoreOption = None,
) -> None:
    """Compare the catalogue with a listing of a site's files.

    Prints, with tabs, each collection that is `missing` from the listing and each file that is `unlisted` in
    the catalogue. Exits with 1 if there is any.
    """
    from data.replicas.upkeep import check_listing

    found = check_listing(open_store(store).snapshot(), own_site(site), listing, prefix, filesystem or ())
    print_rows([*(("missing", *row) for row in found.missing), *(("unlisted", *row) for row in found.unlisted)])
    tell(
        f"{len(found.missing):,} of {found.expected:,} collections are missing, "
        f"and {len(found.unlisted):,} of {found.files:,} files are unlisted."
    )
    if found.unlisted and len(found.missing) == found.expected > 0:
        tell("Nothing matched. If one side's paths begin with an extra folder, name it with --prefix.")
    if found.missing or found.unlisted:
        raise typer.Exit(1)


def mirror(
    url: Annotated[str | None, typer.Argument(help="The central Gridboard.  [default: the last one]")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Replace all that was mirrored before.")] = False,
    store: StoreOption = None,
) -> None:
    """Copy what has changed in a central catalogue. If it is interrupted, run it again.

    Creates the store if need be. Replicas that were loaded or changed here are left as they are.
    """
    from data.replicas.mirror import Mirror, connect, last_central

    target, configured = open_store(store, must_exist=False), settings()
    url = url or configured.central or last_central(target.snapshot())
    if not url:
        raise GridboardError("No catalogue is named. Give its URL, or set `central` in [replicas].")
    with closing(connect(url, configured.central_token, configured.central)) as client, progress() as advance:
        copy = Mirror(target, client, restart)
        copy.run(lambda received: advance(f"Received {received:,} changes", 0))
    changed = "{collections:,} collections and {replicas:,} replicas".format_map(copy.counts)
    print(f"Received {copy.counts['received']:,} changes: {changed} are new or different.")
    if copy.counts["kept"]:
        print(f"Kept {copy.counts['kept']:,} replicas that have another status there, since they were set here.")


def refresh(
    sites: Annotated[list[str] | None, typer.Argument(metavar="[SITE=URL]...", help="These are remembered.")] = None,
    forget: Annotated[list[str] | None, typer.Option(metavar="SITE", help="Take a site out of the index.")] = None,
    store: StoreOption = None,
) -> None:
    """Refresh the location index from the sites' own Gridboards.

    It asks those named, or else all that it knows.
    Exits with 1 if a site does not answer. Its copies stop counting when `expire_hours` have passed.
    """
    from data.replicas import location

    if bad := next((text for text in sites or () if "=" not in text), None):
        raise GridboardError(f"{bad}: write a site as NAME=URL")
    given = {own_site(name): url for name, _, url in (text.partition("=") for text in sites or ())}
    if forget:
        location.forget(open_store(store), forget)
        print(plain(f"The location index has forgotten {', '.join(forget)}."))
    if given or not forget:
        outcomes = location.refresh(open_store(store, must_exist=False), settings(), given)
        print_rows((site, f"{said:,} changes" if isinstance(said, int) else said) for site, said in outcomes.items())
        if not all(isinstance(said, int) for said in outcomes.values()):
            raise typer.Exit(1)


COMMANDS = (status, remove, check, mirror, refresh)
