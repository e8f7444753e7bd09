"""Writes the job files that hold a job to the sites with its data, in each broker's language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..core import clock, units
from ..core.errors import QueryError
from ..query.session import Session
from ..topology.query import Sites as KnownSites
from .filter import parse_site
from .splitting import Sites

MARK = "Written by Gridboard"
EXECUTABLE = "run.sh"
# The three languages quote in three ways, DIRAC's not at all, and a broker hands arguments to a shell.
SAFE_FILE = re.compile(r"[\w+./@][\w+./@=-]*")
SAFE_FILE_RULE = "may have only letters, digits and . _ - + / @ ="
_SAFE_SITE = re.compile(r"[\w+./@:=-][\w+./@:= -]*")


def _quoted(names: Iterable[str]) -> str:
    return "{" + ", ".join(f'"{name}"' for name in names) + "}"


def _jdl(name: str, executable: str, restriction: str) -> str:
    """An executable with an absolute path is already on the worker. Any other travels with the job."""
    is_there = executable.startswith("/")
    return f"""\
// {MARK}
Executable = "{executable if is_there else executable.rpartition("/")[2]}";
Arguments = "{name}.tcl";
StdOutput = "{name}.out";
StdError = "{name}.err";
InputSandbox = {_quoted([executable] * (not is_there) + [f"{name}.tcl"])};
OutputSandbox = {_quoted([f"{name}.out", f"{name}.err"])};
{restriction}
"""


def _edg(name: str, executable: str, sites: Sites) -> str:
    # The value comes first in Member, and the brackets keep the group whole when the broker adds its own terms.
    tests = (f'Member("{site}", other.GlueHostApplicationSoftwareRunTimeEnvironment)' for site in sites)
    return _jdl(name, executable, "Requirements = (" + "\n    || ".join(tests) + ");")


def _dirac(name: str, executable: str, sites: Sites) -> str:
    # DIRAC's parser knows no comments.
    return _jdl(name, executable, f'JobName = "{name}";\nSite = {_quoted(sites)};').partition("\n")[2]


def _htcondor(name: str, executable: str, sites: Sites) -> str:
    # DESIRED_Sites steers glideins, whose frontend splits on bare commas. Only `requirements` restricts the match.
    return f"""\
# {MARK}
executable = {executable}
transfer_executable = {str(not executable.startswith("/")).lower()}
arguments = {name}.tcl
transfer_input_files = {name}.tcl
should_transfer_files = YES
when_to_transfer_output = ON_EXIT
output = {name}.out
error = {name}.err
log = {name}.log
+DESIRED_Sites = "{",".join(sites)}"
requirements = stringListMember(GLIDEIN_Site, DESIRED_Sites, ",")
queue
"""


@dataclass(frozen=True)
class JobLanguage:
    title: str
    extension: str
    write: Callable[[str, str, Sites], str]


LANGUAGES = {
    "htcondor": JobLanguage("HTCondor", "sub", _htcondor),
    "edg": JobLanguage("EDG JDL", "jdl", _edg),
    "dirac": JobLanguage("DIRAC JDL", "dirac.jdl", _dirac),
}


def write_job_files(jobs: Mapping[str, Sites], language: str, executable: str = EXECUTABLE) -> dict[str, str]:
    """The texts by file name, for jobs named as their tcl files are without `.tcl`."""
    for name in (executable, *jobs):
        if not SAFE_FILE.fullmatch(name):
            raise QueryError(f"{name!r}: a name in a job file {SAFE_FILE_RULE}")
    for site in {site for sites in jobs.values() for site in sites}:
        if not _SAFE_SITE.fullmatch(site):
            raise QueryError(f"A job file cannot name the site {site!r}. Give it a `resource` in the topology.")
    chosen = LANGUAGES[language]
    return {f"{name}.{chosen.extension}": chosen.write(name, executable, sites) for name, sites in jobs.items()}


Naming = Callable[[str], str]
_INCIDENT_WINDOW = "4h"  # the Overview's, so that the two agree


def resource_namer(resources: Iterable[tuple[str, str | None]]) -> Naming:
    """From sites and their resources. A name that is already a resource, or has none, stays as it is."""
    by_site = {site.lower(): resource for site, resource in resources if resource}
    taken = set(by_site.values())

    @cache
    def name(site: str) -> str:
        try:
            return parse_site(site if site in taken else by_site.get(site.lower(), site))
        except ValueError as error:
            raise QueryError(f"resource: {error}") from error

    return name


def naming_of(session: Session) -> Naming:
    return resource_namer((row["site"], row["resource"]) for row in session.query(KnownSites()).records())


def as_resources(name: Naming, known: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Rows of collections, with their `sites` as a broker names them."""
    return {collection: {**row, "sites": _renamed(row["sites"], name)} for collection, row in known.items()}


def restrict_sites(
    session: Session, jobs: Mapping[str, Sites], avoid_trouble: bool
) -> tuple[dict[str, Sites], list[str]]:
    """Where each job may run, and what to tell the user of that."""
    name = naming_of(session)
    trouble = {name(site).lower(): why for site, why in _troubles(session).items()} if avoid_trouble else {}
    allowed, avoided, kept = {}, Counter[str](), Counter[str]()
    for job, listed in jobs.items():
        sites = _renamed(listed, name)
        healthy = tuple(site for site in sites if site.lower() not in trouble)
        (avoided if healthy else kept).update(site for site in sites if site not in healthy)
        allowed[job] = healthy or sites
    outcomes = ((avoided, "left out of {}"), (kept, "kept for {} whose data is at no healthy site"))
    return allowed, [
        f"{site} has {trouble[site.lower()]}, and is {outcome.format(units.counted(count, 'job'))}."
        for counts, outcome in outcomes
        for site, count in sorted(counts.items())
    ]


def _renamed(sites: Iterable[str], name: Naming) -> Sites:
    return tuple(sorted(set(map(name, sites))))


def _troubles(session: Session) -> dict[str, str]:
    # Imported here, since finding incidents needs libraries that would slow every `replicas index`.
    from ..incidents.query import Incidents
    from ..topology.downtimes import Downtimes

    incidents, downtimes = Incidents(last=_INCIDENT_WINDOW), Downtimes(last="10m")
    found = {
        row["site"]: "an ongoing incident"
        for row in session.query(incidents).records()
        if row["ongoing"] and row["kind"] == "site"
    }
    declared = session.query(downtimes).records()
    return found | {row["site"]: "a downtime" for row in declared if row["start"] <= clock.now() < row["end"]}
