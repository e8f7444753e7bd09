"""Synthetic replica catalogues for tests."""

import csv
import io
import subprocess

from typer.testing import CliRunner

from cli.main import app
from data.core.errors import GridboardError
from tests.support.ingest import load_files
from tests.support.programs import program

COLLECTIONS = """\
collection,stream,events,input_events,run,period,release,tag,condalias,quality,kind,bytes
/tau/1,Tau,100,1000,1,Run1,10.2.3,V00,Feb2000,good,micro,10
/tau/2-old,Tau,200,2000,2,Run1,9.9.9,V07,Feb2000,good,micro,20
/tau/2,Tau,210,2000,2,Run1,10.2.3,V00,Feb2000,good,micro,30
/tau/3,Tau,300,3000,3,Run2,10.2.3,V00,Dec2002,flawed,pointer,40
/tau/mc-a,Tau,40,400,,SP4,10.2.3,V00,Jun2000,good,mini,50
/tau/mc-b,Tau,50,500,,SP4,8.8.0,V00,Jun2000,good,mini,60
/mu/1,Mu,7,1000,1,Run1,8.0.0,V00,Feb2000,good,micro,70
"""
REPLICAS = """\
collection,site,status,pfn,filesystem
/tau/1,RAL,imported,root://ral.example//d1/tau/1,/d1
/tau/1,RHUL,backed up,/rhul/tau/1,/a
/tau/2-old,QMW,imported,,
/tau/2,RAL,backed up,root://ral.example//d2/tau/2,/d2
/tau/2,QMW,selected,,
/tau/3,RAL,imported,root://ral.example//d1/tau/3,/d1
/tau/3,RHUL,imported,/rhul/tau/3,/a
/tau/mc-a,QMW,imported,,
/tau/mc-b,RAL,deleted,root://ral.example//d1/tau/mc-b,/d1
/mu/1,QMW,imported,,
"""


def fill(store, *tables):
    """Loads tables, given as text, in one batch."""
    paths = [store.root.with_name(f"{store.root.name}-{number}.csv") for number in range(len(tables))]
    for path, text in zip(paths, tables, strict=True):
        path.write_text(text)
    report = load_files(store, paths)
    assert not report.examples
    return report


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def replicas(store, *arguments, exit_code=0):
    """Runs `gridboard replicas` in this process. A `GridboardError` is raised as it is."""
    result = CliRunner().invoke(app, ["replicas", *map(str, arguments), "--store", str(store.root)])
    if isinstance(result.exception, GridboardError) or not isinstance(result.exception, SystemExit | None):
        raise result.exception
    assert result.exit_code == exit_code, result.output
    return result


_DRIVER = """
encoding system utf-8
proc talkto {module body} { uplevel #0 $body }
proc input {verb args} { uplevel #0 [list lappend inputList {*}$args] }
while {[gets stdin path] >= 0} {
    set inputList {}
    set condAlias {}
    if {[catch {source -encoding utf-8 $path}]} { puts failed; continue }
    set line {}
    foreach text [list $condAlias {*}$inputList] { lappend line x[binary encode hex [encoding convertto utf-8 $text]] }
    puts $line
}
"""


def run_tcl(folder, paths):
    """Returns what tclsh makes of each file: its last condition alias and its input list, or None if it fails."""
    (folder / "driver").write_text(_DRIVER)
    command, names = [program("tclsh"), folder / "driver"], "".join(f"{path}\n" for path in paths)
    lines = subprocess.run(command, input=names, capture_output=True, text=True, check=True, cwd=folder).stdout
    decoded = [
        line != "failed" and [bytes.fromhex(x[1:]).decode() for x in line.split()] for line in lines.splitlines()
    ]
    return [(words[0], words[1:]) if words else None for words in decoded]
