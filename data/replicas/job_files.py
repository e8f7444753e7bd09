"""Writes the job files that hold a job to the sites with its data, in each broker's language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..core import units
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
    """Returns a JDL text. An executable with an absolute path is already on the worker, and any other is sent."""
    is_there = executable.startswith("/")
    return f"""\
// {MARK}
Executable = "{executable if is_there else executable.rpartition("/")[2]}";
Arguments = "{name}.tcl";
StdOutput = "{name}.out";
StdError = "{name}.err";
InputSandbox = {_quoted([f"{name}.tcl"] if is_there else [executable, f"{name}.tcl"])};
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
    """Returns each job file's text by its name. A job is named as its tcl file is, without `.tcl`."""
    for name in (executable, *jobs):
        if not SAFE_FILE.fullmatch(name):
            raise QueryError(f"{name!r}: a name in a job file {SAFE_FILE_RULE}")
    for site in {site for sites in jobs.values() for site in sites}:
        if not _SAFE_SITE.fullmatch(site):
            raise QueryError(f"A job file cannot name the site {site!r}. Give it a `resource` in the topology.")
    chosen = LANGUAGES[language]
    return {f"{name}.{chosen.extension}": chosen.write(name, executable, sites) for name, sites in jobs.items()}


Naming = Callable[[str], str]


def read_naming(session: Session) -> Naming:
    """Returns a function from a site to its `resource`. A name that is already one, or has none, stays as it is."""
    by_site = {row["site"].lower(): row["resource"] for row in session.query(KnownSites()).records() if row["resource"]}
    taken = set(by_site.values())

    @cache
    def name(site: str) -> str:
        try:
            return parse_site(site if site in taken else by_site.get(site.lower(), site))
        except ValueError as error:
            raise QueryError(f"resource: {error}") from error

    return name


def as_resources(name: Naming, known: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Returns rows of collections with their `sites` as a broker names them."""
    return {collection: {**row, "sites": _rename(row["sites"], name)} for collection, row in known.items()}


def restrict_sites(
    jobs: Mapping[str, Sites], name: Naming, avoid: Mapping[str, str]
) -> tuple[dict[str, Sites], list[str]]:
    """Returns where each job may run, and remarks for the user. `avoid` says what is wrong with each site to avoid."""
    trouble = {name(site).lower(): why for site, why in avoid.items()}
    allowed, avoided, kept = {}, Counter[str](), Counter[str]()
    for job, listed in jobs.items():
        sites = _rename(listed, name)
        healthy = tuple(site for site in sites if site.lower() not in trouble)
        (avoided if healthy else kept).update(site for site in sites if site not in healthy)
        allowed[job] = healthy or sites
    outcomes = ((avoided, "left out of {}"), (kept, "kept for {} whose data is at no healthy site"))
    return allowed, [
        f"{site} {trouble[site.lower()]}, and is {outcome.format(units.counted(count, 'job'))}."
        for counts, outcome in outcomes
        for site, count in sorted(counts.items())
    ]


def _rename(sites: Iterable[str], name: Naming) -> Sites:
    return tuple(sorted(set(map(name, sites))))
