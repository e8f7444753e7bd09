"""Which kind of table a header is taken for, and which columns its names stand for."""

import re
import subprocess

import pytest

from data.core.errors import GridboardError
from data.ingest.load import table_feeds
from data.registry import FEEDS
from tests.support.programs import GRIDBOARD

TIMES = "2026-06-15,2026-06-16"


def loaded(report):
    return {name: counts["loaded"] for name, counts in report.feeds.items() if counts.total()}


@pytest.mark.parametrize(
    ("header", "row", "feed"),
    [
        ("start,end,src,dst,bytes,site", f"{TIMES},A,B,1,A", "aggregated"),
        ("site,start,end", f"A,{TIMES}", "downtimes"),
        ("start,end,site,description,ticket", f"{TIMES},A,Work,7", "downtimes"),
        ("site,start,end,description,entered by", f"A,{TIMES},Work,night shift", "downtimes"),
        ("instance,pipeline,namespace,checked", "i,p,n,yes", "pipeline-registry"),
        ("Site name,Hostname,From,To,Reason,Comment", f"A,a.example,{TIMES},Work,Soon", "downtimes"),
        ("collection,site,status,bytes,owner", "c,A,imported,1,x", "replicas"),
        ("collection,site,status,stream,run,bytes", "c,A,imported,s,1,1", "replicas"),
        ("site,hosts,collection,stream,release", "A,a.example,c,s,1", "topology"),
        ("Site,Hostname,Tier", "A,a.example,1", "topology"),
        ("pipeline,instance,status", "p,i,active", "pipeline-registry"),
        ("pipeline,run_id,status,start,end,instance,namespace", f"p,1,FAILED,{TIMES},i,n", "runs"),
        ("dag_id,run_id,state,start_date,end_date,run_type,site", f"p,1,failed,{TIMES},manual,A", "runs"),
    ],
)
def test_a_header_that_leaves_no_doubt(ingest, header, row, feed):
    assert loaded(ingest(f"{header}\n{row}\n")) == {feed: 1}


@pytest.mark.parametrize(
    ("header", "row", "offered"),
    [
        ("site,start,end,wall_hours", f"A,{TIMES},5", ["downtimes"]),
        ("site,start,end,description,used", f"A,{TIMES},June,1.5 PB", ["downtimes"]),
        ("site,start,end,on call", f"A,{TIMES},night shift", ["downtimes"]),
        ("site,service,start,end,state", f"A,SRM,{TIMES},OK", ["downtimes"]),
        ("instance,pipeline,namespace,start", "i,p,n,2026-06-15", ["pipeline-registry"]),
        ("site,start,end,comment,pledge", f"A,{TIMES},fine,5", ["downtimes"]),
        ("start,end,site,bytes,succeeded,failed", f"{TIMES},A,1,1,1", ["downtimes"]),
        ("instance,pipeline,cost", "i,p,5", ["pipeline-registry"]),
        ("site,host,load", "A,a.example,5", ["topology"]),
        ("site,hosts,start,end", f"A,a.example,{TIMES}", ["topology", "downtimes"]),
        ("collection,site,status,stream,events", "c,A,imported,s,1", ["collections", "replicas"]),
    ],
)
def test_a_doubtful_header_is_refused_and_each_kind_that_is_offered_loads(ingest, header, row, offered):
    report = ingest(f"{header}\n{row}\n")
    assert not report.total("loaded")
    assert re.findall(r"--as ([\w-]+)", report.examples[0]["reason"]) == offered
    for kind in offered:
        assert loaded(ingest(f"{header}\n{row}\n", kind=kind)) == {kind: 1}


@pytest.mark.parametrize(
    ("header", "kind", "reason"),
    [
        ("start,end,site,bytes,succeeded,failed", "", "aggregated transfers table, but lacks src, dst"),
        ("job,run_id,status,start,end,site", "", "runs table, but lacks pipeline"),
        ("site,start,end", "runs", "runs table, but lacks pipeline, run_id, status"),
        ("start,end,src,dst,Volume (TB)", "", "lacks bytes"),
    ],
)
def test_a_refusal_names_what_is_missing(ingest, header, kind, reason):
    [example] = ingest(f"{header}\n", kind=kind).examples
    assert reason in example["reason"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("start,end,src,dst,bytes,succeeded,failures", f"{TIMES},A,B,5,1,3"),
        ("start,end,Source SE,Destination SE,bytes,success_count,error_count", f"{TIMES},A,B,5,1,3"),
        ("start,end,src,dst,bytes,good,Failed (%),Failed,error", f"{TIMES},A,B,5,1,75,3,timeout"),
        ("From,To,Source,Destination,Size,Successful,Errors", f"{TIMES},A,B,5,1,3"),
        ("From,To,Start time,End time,Volume,# OK,Failed transfers", f"A,B,{TIMES},5,1,3"),
        ("finished,n_failed,period_start,period_end,src_site,dest_site,total_bytes", f"1,3,{TIMES},A,B,5"),
        ("start,end,src,dst,bytes,succeeded,failed,source,failures,failure_rate", f"{TIMES},A,B,5,1,3,X,9,0.75"),
    ],
)
def test_synonyms(ingest, query_rows, header, row):
    ingest(f"{header}\n{row}\n")
    [found] = query_rows("transfers", "from=2026-06-15&to=2026-06-15&by=src,dst")
    assert [found[name] for name in ("src", "dst", "bytes", "succeeded", "failed")] == ["A", "B", 5, 1, 3]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("collection,site,status,stream,run,bytes\nc,A,imported,s,1,1\n", "the collections table would need events"),
        ("", "input is empty"),
        (f"start,end,Source,dst,bytes\n{TIMES},A,B,1\n", "read 'Source' as src"),
        (f"start,end,src,dst,bytes,succeeded,broken\n{TIMES},A,B,1,1,1\n", "none for failed"),
    ],
)
def test_a_note_says_what_was_assumed(ingest, content, note):
    assert note in str(ingest(content).notes)


@pytest.mark.parametrize("columns", ["succeeded,attempts", "succeeded,Failed %", "failed,total", "ok,error"])
def test_a_success_rate_is_not_made_of_half_its_counts(ingest, columns):
    table = f"start,end,src,dst,bytes,{columns}\n{TIMES},A,B,5,1,3\n"
    assert "the success rate would be wrong" in ingest(table).examples[0]["reason"]
    assert loaded(ingest(table, kind="aggregated-transfers")) == {"aggregated": 1}


def test_xml_in_utf_16(ingest):
    times = "<START_DATE>1781525100</START_DATE><END_DATE>1781528700</END_DATE>"
    downtime = f"<DOWNTIME><HOSTED_BY>A</HOSTED_BY>{times}</DOWNTIME>"
    text = f'<?xml version="1.0" encoding="UTF-16"?><results>{downtime}</results>'
    assert loaded(ingest(text.encode("utf-16"))) == {"downtimes": 1}


def test_the_names_of_kinds():
    for kind in ("pipeline-registry", "Pipeline registry", "registry"):
        assert [feed.name for feed in table_feeds(FEEDS, kind)] == ["pipeline-registry"]
    with pytest.raises(GridboardError, match=r"no kind of table 'outages'.* downtimes"):
        table_feeds(FEEDS, "outages")


def test_the_command_takes_a_kind(tmp_path):
    (tmp_path / "table").write_text(f"site,start,end,jobs lost\nA,{TIMES},5\n")
    command = [*GRIDBOARD, "ingest", "--store", tmp_path / "store", "--as", "downtimes", tmp_path / "table"]
    assert "Read as: downtimes\n1 loaded" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
