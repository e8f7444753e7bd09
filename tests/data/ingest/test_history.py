"""Any load can be withdrawn, whatever its kind."""

import json

import pytest

from data.ingest import history
from data.registry import FEEDS
from tests.support import closes, pipeline_entries
from tests.support.ingest import withdraw
from tests.support.messages import json_lines, message

TIMES = "2026-06-15 10:00,2026-06-15 11:00"
_DOWNTIME = """<results><DOWNTIME ID="1" PRIMARY_KEY="1G0"><HOSTNAME>a.example</HOSTNAME><HOSTED_BY>A</HOSTED_BY>
    <SEVERITY>OUTAGE</SEVERITY><START_DATE>1781517600</START_DATE><END_DATE>1781532000</END_DATE></DOWNTIME></results>"""
_RUN = {"runid": "r", "status": "RUNNING", "start": 1781517600, "instance": "i", "pipeline": "p", "streaming": False}
# For each feed's name, inputs in each of its formats.
SAMPLES = {
    "fts": [json_lines([message(), message(error="no space")])],
    "aggregated": [f"start,end,src,dst,bytes\n{TIMES},A,B,1\n"],
    "topology": [
        "site,hosts\nA,a.example\n",
        json.dumps({"A_SE": {"rcsite": "A", "protocols": {"x": {"endpoint": "root://a.example"}}}}),
        '<root><vo>CMS</vo><atp_site name="A"><service hostname="a.example"/></atp_site></root>',
    ],
    "downtimes": [f"site,start,end\nA,{TIMES}\n", _DOWNTIME],
    "xrootd": [json_lines([closes.wlcg()])],
    "eos": [closes.report()],
    "alice": [json_lines([closes.rates({"There_OUT": 1.0, "There_OUT_freq": 0.5})])],
    "pipeline-logs": [json_lines(pipeline_entries.whole_run("2026-06-15 10:00", "2026-06-15 11:00"))],
    "cdap": [json_lines([_RUN])],
    "pipeline-registry": ["instance,pipeline\ni,p\n"],
    "runs": [f"pipeline,run_id,status,start,end\np,1,FAILED,{TIMES}\n"],
    "collections": ["collection,stream,events\n/c,s,1\n"],
    "replicas": ["collection,site,status\n/c,A,imported\n"],
    "rucio": ["A_DISK\tscope\tname\t0a\t1\t2026-06-15 10:00:00\t/path\t2026-06-15 10:00:00\n"],
    "agc": [json.dumps({"ttbar": {"nominal": {"files": [{"path": "root://a.example//f.root", "nevts": 1}]}}})],
}


def entry(name):
    return history.entry_for(name, [], name)


def answers(query_rows):
    """Asks a resource of each subject for all that it has."""
    timed = {
        name: query_rows(name, "from=2026-06-01&to=2026-06-30")
        for name in ("transfers", "attempts", "errors", "downtimes", "runs", "pipelines")
    }
    timed["runs"] = [row | {"elapsed": None} for row in timed["runs"]]  # An open run's grows with the clock.
    return timed | {name: query_rows(name) for name in ("sites", "collections", "replicas", "health")}


@pytest.mark.parametrize("name", sorted({feed.name for feed in FEEDS}))
def test_a_load_of_any_feed_goes_once_no_other_has_delivered_it(store, ingest, query_rows, name):
    assert len(SAMPLES[name]) == sum(feed.name == name for feed in FEEDS)
    first, second, before = entry("first"), entry("second"), answers(query_rows)
    for content in SAMPLES[name]:
        assert ingest(content, entry=first).feeds[name]["loaded"]
        loaded = answers(query_rows) | {"health": []}
        assert loaded != before
        assert not ingest(content, entry=second).total("loaded")
        assert not withdraw(store, first.id).removed
        assert answers(query_rows) | {"health": []} == loaded
        assert withdraw(store, second.id).removed
        assert answers(query_rows) == before


def test_rejects_go_with_the_last_load_that_delivered_them(store, ingest, query_rows):
    first, second = entry("first"), entry("second")
    ingest('{"a": 1}\n{"b": 1}\n{"c": 1}\n', entry=first)
    ingest('{"a": 1}\n', entry=second)
    ingest('\n{"b": 1}\n')  # as from a collector, whose work cannot be withdrawn
    assert withdraw(store, first.id).notes == ["deleted 1 of the records that were set aside."]
    assert [record["line"] for record in query_rows("set_aside")] == [1, 2]
    withdraw(store, second.id)
    assert [record["line"] for record in query_rows("set_aside")] == [2]
