"""Which of the tables a header is taken for."""

import pytest

TIMES = "2026-06-15,2026-06-16"


@pytest.mark.parametrize(
    ("header", "row", "feed"),
    [
        ("start,end,src,dst,bytes,site", f"{TIMES},A,B,1,A", "aggregated"),
        ("start,end,site,description,ticket", f"{TIMES},A,Work,7", "downtimes"),
        ("collection,site,status,bytes,owner", "c,A,imported,1,x", "replicas"),
        ("collection,site,status,stream,run,bytes", "c,A,imported,s,1,1", "replicas"),
        ("site,hosts,collection,stream,release", "A,a.example,c,s,1", "topology"),
        ("pipeline,instance,status", "p,i,active", "registry"),
        ("pipeline,run_id,status,start,end,instance,namespace", f"p,1,FAILED,{TIMES},i,n", "runs"),
    ],
)
def test_extra_columns_change_nothing(ingest, header, row, feed):
    [(name, counts)] = ingest(f"{header}\n{row}\n").feeds.items()
    assert feed in name
    assert counts["loaded"] == 1


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("collection,site,status,stream,events", "fits both"),
        ("site,hosts,start,end", "fits both"),
        ("start,end,site,bytes,succeeded,failed", "aggregated transfers table, but lacks src, dst"),
        ("pipeline,run,status,started,instance,namespace", "runs table, but lacks run_id, start"),
        ("pipeline,instance,status,start", "the pipeline registry table if you removed or renamed 'status', 'start'"),
        ("site,start,end,bytes", "the downtimes table if you removed or renamed 'bytes'"),
        ("job,run_id,status,start,end,site", "runs table, but lacks pipeline"),
    ],
)
def test_a_doubtful_header_is_refused_by_name(ingest, header, reason):
    [example] = ingest(f"{header}\n{header}\n").examples
    assert reason in example["reason"]


def test_a_note_names_the_larger_table_that_was_nearly_met(ingest):
    report = ingest("collection,site,status,stream,run,bytes\nc,A,imported,s,1,1\n")
    assert "read as the replicas table; the collections table would need events" in str(report.notes)
