"""`gridboard replicas`: the commands for those who run jobs."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import replica_keeping
from cli.options import StoreOption, open_store
from cli.replica_options import Pairs, count, own_site, print_rows, settings, with_filters
from cli.terminal import tell
from data.core.errors import GridboardError

if TYPE_CHECKING:
    from data.query.session import Session
    from data.replicas.queries import SelectedCollections


class Language(StrEnum):
    htcondor = "htcondor"
    edg = "edg"
    dirac = "dirac"


@with_filters
def select(
    filters: Pairs,
    events: Annotated[
        int | None, typer.Option(parser=count, metavar="N", help="Exactly this many events, such as 100k.")
    ] = None,
    site: Annotated[list[str] | None, typer.Option(help="Only what this site has on disk.")] = None,
    local: Annotated[bool, typer.Option("--local", help="The same, for the site in the settings.")] = False,
    prefer: Annotated[list[str] | None, typer.Option(help="A release or tag to pick before the newest.")] = None,
    store: StoreOption = None,
) -> None:
    """Print a tcl file of the matching collections.

    A filter may be repeated, or list values with commas. Where a stream has a run in several versions, one is
    picked: --prefer, else the newest release, the highest tag, and micro before mini before pointer.
    Exits with 1 if nothing matches, or there are fewer than --events.
    """
    from data.query.source import LocalSource
    from data.replicas import input_list
    from data.replicas.queries import SelectedCollections

    sites = [own_site(name) for name in site or ()] + ([own_site(None)] if local else [])
    others = {"site": sites, "prefer": prefer or settings().prefer, "events": [str(events)] if events else []}
    query = SelectedCollections.parse(
        [*filters, *((name, value) for name, values in others.items() for value in values)]
    )
    session = LocalSource(open_store(store)).session()
    rows = session.query(query).rows.to_pylist()
    if not rows:
        tell("No collection matches.", *_suggest_spellings(session, query))
        raise typer.Exit(1)
    entries = [input_list.entry_from_row(row) for row in rows]
    summary = f"Selected {input_list.summarise(entries)}"
    sys.stdout.buffer.write(
        input_list.write_script(entries, summary, query.caption() or "The whole catalogue").encode()
    )
    tell(f"{summary}.")
    if nowhere := sum(not row["sites"] for row in rows):
        tell(f"No site has {nowhere:,} of them on disk.")
    if events and (found := sum(row["selected_events"] for row in rows)) < events:
        tell(f"There are only {found:,} of the {events:,} events that you asked for.")
        raise typer.Exit(1)


def _suggest_spellings(session: "Session", query: "SelectedCollections") -> list[str]:
    from difflib import get_close_matches

    from data.replicas.queries import ReplicaChoices

    hints, choices = [], session.query(ReplicaChoices()).records()
    for name, wanted in query.filters().items():
        known = {row["value"].lower(): row["value"] for row in choices if row["dimension"] == name}
        for value in (part.strip() for text in wanted for part in text.split(",")):
            if known and value.lower() not in known:
                nearest = (known[key] for key in get_close_matches(value.lower(), known, 5, cutoff=0))
                hints.append(f"The catalogue has no {name} {value}. The nearest: {', '.join(nearest)}.")
    return hints


def index(
    file: Annotated[Path, typer.Argument(metavar="FILE.tcl", help="Parsed, and never run.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files. An earlier set is replaced.")],
    events_per_file: Annotated[
        int | None, typer.Option(parser=count, metavar="N", help="The most events in one file, such as 100k.")
    ] = None,
    keep_whole: Annotated[bool, typer.Option("--keep-whole", help="Cut only a collection larger than N.")] = False,
    confirm: Annotated[bool, typer.Option(help="Have the location index's sites confirm their copies.")] = True,
    store: StoreOption = None,
) -> None:
    """Split a tcl file by the sites that hold its collections.

    Writes DIR/FILE-0001.tcl, ... and DIR/index.txt, which says where each can run. Collections that are unknown
    or held nowhere are listed, the rest are written, and the exit status is 1.
    """
    from data.core import units
    from data.query.source import LocalSource
    from data.replicas import input_list, job_files, job_sets, splitting
    from data.replicas.catalogue import indexed_sites

    listed, source = job_sets.read_inputs(file), LocalSource(open_store(store))
    session, snapshot = source.session(), source.store.snapshot()
    known = job_sets.look_up(session, listed.entries)
    if confirm and indexed_sites(snapshot):
        from data.replicas import location

        tell(*location.confirm(snapshot, settings(), known))
    naming = job_files.read_naming(session)
    plan = splitting.plan_jobs(listed.entries, job_files.as_resources(naming, known), events_per_file, keep_whole)
    job_sets.replace_set(out, file.stem, job_sets.write_tcl_files(file.stem, plan.jobs))
    if listed.others:
        line, words, _ = listed.others[0]
        tell(f"Note: {len(listed.others):,} other commands were not copied, from `{words[0][:30]}` on line {line}.")
    tell(*plan.remarks())
    placed, groups = [entry for job in plan.jobs for entry in job.entries], len({job.sites for job in plan.jobs})
    files = units.counted(len(plan.jobs), "file")
    print(f"Wrote {input_list.summarise(placed)} to {out}: {files}, for {units.counted(groups, 'group')} of sites.")
    if plan.left_out:
        tell(*(f"{reason}: {name}" for reason, name in plan.left_out), f"{len(plan.left_out):,} left out.")
        raise typer.Exit(1)


def jobs(
    path: Annotated[Path, typer.Argument(metavar="INDEX", help="An index, or the folder that has index.txt.")],
    format: Annotated[Language, typer.Option(help="The broker's language.")] = Language.htcondor,
    executable: Annotated[str, typer.Option(help="What to run. Its one argument is the tcl file.")] = "run.sh",
    avoid_trouble: Annotated[
        bool, typer.Option("--avoid-trouble", help="Leave out sites with an incident or downtime, if others remain.")
    ] = False,
    name: Annotated[str | None, typer.Option(help="The tcl files' name, if the folder has several sets.")] = None,
    store: StoreOption = None,
) -> None:
    """Write a job file beside each tcl file of an index.

    Each is restricted to the sites that hold its data.
    It needs a store only for --avoid-trouble, and to turn sites' names into the topology's resources.
    """
    from data.core.settings import load_settings
    from data.incidents.avoidance import find_sites_to_avoid
    from data.query.source import LocalSource
    from data.replicas import job_files, job_sets
    from data.replicas.splitting import INDEX_FILE

    path = path / INDEX_FILE if path.is_dir() else path
    sites = job_sets.read_set(path, name)
    if avoid_trouble or load_settings(store=store).store:
        session = LocalSource(open_store(store)).session()
        avoid = find_sites_to_avoid(session) if avoid_trouble else {}
        sites, remarks = job_files.restrict_sites(sites, job_files.read_naming(session), avoid)
        tell(*remarks)
    texts = job_files.write_job_files(sites, format, executable)
    job_sets.write_files(path.parent, texts)
    print(f"Wrote {len(texts):,} job files to {path.parent}, from {min(texts)}. Submit them from that folder.")


def locate(
    collections: Annotated[list[str], typer.Argument(metavar="COLLECTION...", help="Their names in the catalogue.")],
    store: StoreOption = None,
) -> None:
    """Print each copy on disk of some collections.

    A line has the collection, the site and the physical name, with tabs.
    A hit in the location index is first confirmed at its site. Exits with 1 if a collection has no copy.
    """
    from data.query.source import LocalSource
    from data.replicas import location
    from data.replicas.catalogue import BACKED_UP, IMPORTED
    from data.replicas.filter import logical_name
    from data.replicas.queries import Replicas

    source = LocalSource(open_store(store))
    result = source.query(Replicas(collection=tuple(collections), status=(IMPORTED, BACKED_UP), limit=10_000))
    if result.next:
        raise GridboardError("These have over 10,000 copies. Name fewer at a time.")
    copies, failures = location.physical_names(source.store.snapshot(), settings(), result.records())
    print_rows((copy["collection"], copy["site"], copy["pfn"]) for copy in copies)
    tell(*(f"{site} cannot confirm its copies: {error}" for site, error in failures.items()))
    if nowhere := {logical_name(name) for name in collections} - {copy["collection"] for copy in copies}:
        tell(*(f"No copy on disk: {name}" for name in sorted(nowhere)))
        raise typer.Exit(1)


GROUP = typer.Typer(help="Find collections, and write jobs that run where they are.", no_args_is_help=True)
for command in (select, index, jobs, locate, *replica_keeping.COMMANDS):
    GROUP.command()(command)
