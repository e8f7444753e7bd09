"""Job descriptions that hold a job to the sites that have its data."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ..core.errors import QueryError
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
class Language:
    title: str
    extension: str
    write: Callable[[str, str, Sites], str]


LANGUAGES = {
    "htcondor": Language("HTCondor", "sub", _htcondor),
    "edg": Language("EDG JDL", "jdl", _edg),
    "dirac": Language("DIRAC JDL", "dirac.jdl", _dirac),
}


def descriptions(jobs: Mapping[str, Sites], language: str, executable: str = EXECUTABLE) -> dict[str, str]:
    """The texts by file name, for jobs named as their tcl files are without `.tcl`."""
    for name in (executable, *jobs):
        if not SAFE_FILE.fullmatch(name):
            raise QueryError(f"{name!r}: a name in a job file {SAFE_FILE_RULE}")
    for site in {site for sites in jobs.values() for site in sites}:
        if not _SAFE_SITE.fullmatch(site):
            raise QueryError(f"A job file cannot name the site {site!r}. Give it a `resource` in the topology.")
    chosen = LANGUAGES[language]
    return {f"{name}.{chosen.extension}": chosen.write(name, executable, sites) for name, sites in jobs.items()}
