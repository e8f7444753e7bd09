"""FTS messages of every version, in every form in which they are saved. All are synthetic."""

import bz2
import gzip
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data.ingest.inputs import find_files, zstd
from tests.support.closes import SKIPPED, check, parsed, stored_text
from tests.support.ingest import load_files
from tests.support.messages import at, json_lines, message, milliseconds

END = milliseconds("2026-06-15 12:05")
DN = "/DC=org/DC=example/OU=Users/CN=secretname/CN=123456/CN=Secret Person"


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def before_3_5(record):
    """Returns a message of FTS before 3.5. Numbers are text, and the job and file are named only inside tr_id."""
    times = {name: f"{record[name]}.000000" for name in ("tr_timestamp_start", "tr_timestamp_complete")}
    old = {"f_size": str(record["file_size"]), "t_error_code": "", "file_metadata": "", "job_metadata": None}
    return without(record, "job_id", "file_id", "file_size") | times | old


def test_every_version_and_envelope_gives_the_same_record():
    new = message(start="2026-06-15 12:00", size=10_556_847)
    forms = [
        new,
        before_3_5(new),
        without(new, "job_id", "file_id", "file_size") | {"f_size": 10_556_847, "tr_bt_transfered": 0},
        {"data": new | {"file_id": str(new["file_id"]), "file_size": 1.0556847e7}, "metadata": {"timestamp": 1}},
        {"_index": "monit", "_source": {"data": new, "metadata": {}}},
        {"_index": "own", "_source": new},
        *(
            new | {"file_metadata": value, "job_metadata": value}
            for value in ("text", 5, [1], True, {"activity": None})
        ),
    ]
    rows = [without(row, "source") for [row] in parsed(*forms)]
    assert rows == [rows[0]] * len(forms)
    assert rows[0]["bytes"] == 10_556_847


def test_traps():
    end = at("2026-06-15 12:05").replace(tzinfo=None)
    failure = {"succeeded": 0, "failed": 1, "bytes": 0}
    check(
        [
            (message(state="Error", t_error_code="", job_state="FINISHED", tr_bt_transfered=500), failure),
            (message(error="no", tr_timestamp_start=0, timestamp_tr_comp=0), failure | {"start": None, "end": end}),
            (message(state="Abort", t_final_transfer_state_flag=-1), {"aborted": 1, "failed": 0, "bytes": 0}),
            (message(tr_bt_transfered=0, throughput=-1, retry=2), {"succeeded": 1, "bytes": 1000}),
            (message(size=-1), "file_size"),
            (message(size=0), {"succeeded": 1, "bytes": 0}),
            (message(size=0, f_size=0, tr_bt_transfered=5000), {"bytes": 5000, "size": 5000}),  # a strict copy
            (message(error="no", size=None), failure),
            (message(start="2026-06-15 13:00"), {"start": None}),
            (message(start="2026-06-13 12:04:59"), {"start": None}),
            (message(file_metadata={"activity": "Staging", "src_rse": "FIRST"}), {"activity": "Staging"}),
            (message(activity="default", file_metadata={"activity": "Data Challenge"}), {"activity": "Data Challenge"}),
            (message(activity="express", file_metadata={"activity": " "}), {"activity": "express"}),
            (message(src_url="srm://SE.a.example:8443/srm/v2?SFN=/x"), {"src_endpoint": "se.a.example"}),
            (message(src_url="root://user@[2001:db8::1]:1094//x"), {"src_endpoint": "2001:db8::1"}),
            (message(src_url="", src_hostname="c.example", src_site_name=""), {"src_endpoint": "c.example"}),
            (message(vo="CMS/local"), {"vo": "cms"}),
            (message(endpnt="https://fts.example:8446"), {"instance": "fts.example"}),
            ({"transfer_id": "x", "endpnt": "fts.example", "src_hostname": "a.example"}, SKIPPED),
            ({"file_state": "FAILED", "endpnt": "fts.example", "job_id": "j"}, SKIPPED),
            ({"file_state": "FAILED", "job_id": "j"}, SKIPPED),
            ({"rationale": "Good link", "endpnt": "fts.example"}, SKIPPED),
            ({"event_type": "transfer-done", "payload": {"transfer-id": "j", "request-id": "r"}}, "Rucio"),
            (message(tr_timestamp_complete=END // 1000), "tr_timestamp_complete"),
            (message(tr_timestamp_complete=END * 1000), "tr_timestamp_complete"),
            (message(tr_timestamp_complete=None), "tr_timestamp_complete"),
            (message(state="Maybe"), "t_final_transfer_state"),
            (message(size="large"), "file_size"),
            (message(size=10**30), "file_size"),
        ]
    )


RUCIO = {
    "request_id": "0f" * 16,
    "scope": "mc23",
    "name": "AOD.1.root",
    "dataset": "mc23:AOD",
    "filesize": 7.0e3,
    "src_rse": "ALDER_DATATAPE",
    "src_type": "TAPE",
    "dst_rse": "BIRCH_DATADISK",
    "dst_type": "DISK",
}


def test_the_record_keeps_what_operators_ask_about():
    labelled = {
        "request_id": "0f" * 16,
        "name": "mc23:AOD.1.root",
        "dataset": "mc23:AOD",
        "size": 1000,
        "src_rse": "ALDER_DATATAPE",
        "src_media": "tape",
        "dst_rse": "BIRCH_DATADISK",
        "dst_media": "disk",
    }
    unknown = dict.fromkeys(("ip_version", "auth", "src_rse", "dst_rse", "src_media", "dst_media"), "unknown")
    absent = dict.fromkeys(("request_id", "name", "dataset", "copy_ms", "failure_phase", "hop"))
    check(
        [
            (message(), unknown | absent | {"protocol": "davs"}),
            (message(file_metadata=RUCIO), labelled),
            (message(file_metadata=RUCIO, job_m_replica=True), {"src_rse": "unknown", "dst_rse": "BIRCH_DATADISK"}),
            (message(file_metadata={"dst_rse": DN, "dst_type": "?"}), unknown),
            (message(dst_url="SRM://b.example/srm?SFN=/x"), {"protocol": "srm"}),
            (message(dst_url="xroot://b.example//x"), {"protocol": "root"}),
            (message(dst_url=None, dst_hostname="b.example"), {"protocol": "unknown"}),
            (message(ipver="ipv4", auth_method="oauth2"), {"ip_version": "4", "auth": "token"}),
            (message(ipver="ipv6", auth_method="certificate"), {"ip_version": "6", "auth": "certificate"}),
            (message(ipv6="true"), {"ip_version": "6"}),
            (message(ipver="unknown", ipv6=False, auth_method=""), unknown),
            (message(timestamp_tr_st=END - 900, timestamp_tr_comp=f"{END - 100}.000000"), {"copy_ms": 800}),
            (message(timestamp_tr_st=END - 900, timestamp_tr_comp=0, transfer_time=900 - END), {"copy_ms": None}),
            (message(transfer_time=700), {"copy_ms": 700}),
            (message(error="no", t_failure_phase="TRANSFER_PREPARATION"), {"failure_phase": "TRANSFER_PREPARATION"}),
            (message(error="no", tr_bt_transfered=5), {"size": 1000, "bytes": 0}),
            (message(error="no", size=0, file_metadata=RUCIO), {"size": 7000, "bytes": 0}),
            *((message(error="no", size=size, tr_bt_transfered=5), {"size": None}) for size in (0, -1, "large")),
            (message(job_multihop=True, transfer_lasthop=False), {"hop": "intermediate"}),
            (message(job_multihop=True, transfer_lasthop=True), {"hop": "last"}),
            (message(job_multihop=False, transfer_lasthop=True), {"hop": None}),
            (message(error="no " * 10**5), {"error": ("no " * 1366)[:4096]}),
        ]
    )


def test_an_attempt_counts_once_in_any_letter_case_of_its_instance(load):
    attempt = message()
    report = load([attempt | {"endpnt": alias} for alias in ("FTS-ALDER", "fts-alder", "FTS-BIRCH")])
    assert (report.total("loaded"), report.total("repeated")) == (2, 1)


def test_attempts_without_ids_are_told_apart_by_their_files(load):
    attempt = without(message(), "tr_id", "job_id", "file_id")
    changes = [{}, {}, {"src_url": "davs://c.example/x"}, {"dst_url": "davs://b.example/y"}]
    report = load([attempt | change for change in changes])
    assert (report.total("loaded"), report.total("repeated")) == (3, 1)


def test_options_fill_in_only_what_a_record_lacks():
    given = {"vo": "LHCb", "instance": "https://given.example:8446"}
    cases = [
        (message(vo="", endpnt=""), {"vo": "lhcb", "instance": "given.example"}),
        (message(), {"vo": "atlas", "instance": "fts.example"}),
    ]
    check(cases, **given)


def as_parquet(records):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist([{"data": record} for record in records]), sink)
    return sink.getvalue().to_pybytes()


def search(records, total=2):
    return {"took": 1, "hits": {"total": {"value": total}, "hits": [{"_source": {"data": r}} for r in records]}}


FORMS = {
    "lines": json_lines,
    "windows": lambda records: b"\xef\xbb\xbf" + json_lines(records).replace(b"\n", b"\r\n\r\n"),
    "no last line break": lambda records: json_lines(records).rstrip(),
    "0x04": lambda records: "".join(f" {json.dumps(record)}\x04" for record in records),
    "spool": lambda records: "".join(f"CO {json.dumps(record)}\x04\n" for record in records),
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=2),
    "indented objects": lambda records: " ".join(json.dumps(record, indent=3) for record in records),
    "search": lambda records: json.dumps(search(records)),
    "multiple searches": lambda records: json.dumps({"took": 2, "responses": [search(records)]}, indent=1),
    "gzip": lambda records: b"".join(gzip.compress(json_lines([record])) for record in records),
    "zstd": lambda records: zstd.compress(json_lines(records)),
    "bzip2": lambda records: bz2.compress(json_lines(records), 1),
    "xz": lambda records: lzma.compress(json_lines(records)),
    "parquet": as_parquet,
}


def test_every_form_in_a_folder_is_recognised_by_content(store, tmp_path, query_rows):
    folder = tmp_path / "input" / "deeper"
    folder.mkdir(parents=True)
    for name, write in FORMS.items():
        content = write([message(activity=name), message(activity=name, error='a "quoted" {brace}, é')])
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    for name in ("_SUCCESS", ".part.crc"):
        (folder / name).write_text("no data")
    report = load_files(store, find_files([folder.parent]))
    assert (report.examples, report.notes) == ([], [])
    found = {row["activity"]: (row["succeeded"], row["failed"]) for row in query_rows("transfers", "by=activity")}
    assert found == dict.fromkeys(FORMS, (1, 1))


def test_the_first_page_of_an_export_is_not_taken_for_the_whole(ingest):
    assert "matched 10,000 records, and only 1 were read" in ingest(json.dumps(search([message()], 10_000))).notes[0]


def test_unreadable_records_are_rejected_once_and_stop_nothing(ingest, query_rows):
    good = json_lines([message()])
    content = good[40:] + good + b"\xff\xfe binary\n" + json_lines([{"other": 1}, message(state="?"), message()])
    for loaded in (2, 0):
        report = ingest(content, "capture.jsonl")
        assert (report.total("loaded"), report.total("set_aside")) == (loaded, 4)
    kept = query_rows("set_aside")
    assert sorted(record["line"] for record in kept) == [1, 3, 4, 5]
    assert all(record["file"].endswith("capture.jsonl") and record["reason"] for record in kept)


def test_a_cut_archive_gives_what_it_holds_and_says_so(ingest):
    report = ingest(gzip.compress(json_lines([message() for _ in range(2000)]))[:-3000])
    assert 1000 < report.total("loaded") < 2000
    assert any("cannot be read to its end" in example["reason"] for example in report.examples)


@pytest.mark.parametrize("content", [b"", b"\n", b"[]"])
def test_an_empty_file_is_no_fault(ingest, content):
    assert ingest(content).total("set_aside") == 0


def test_names_and_credentials_are_stored_nowhere(ingest, store, query_rows):
    records = [
        message(user_dn=DN, job_metadata={"user": DN}),
        message(error=f"user {DN} is not allowed to write"),
        message(error="no mapping for CN=Secret Person,OU=Users,DC=example,DC=org"),
        message(error="HTTP 403", src_url="https://me:secretword@a.example/x?authz=secrettoken"),
        message(state="?", user_dn=DN, error=f"subject {DN}"),
        message(state="?", user_dn="secretname"),
    ]
    cut = json.dumps(message(user_dn=DN))[:-10]
    escaped = json.dumps(message(state="?", error=f"subject {DN}")).replace("/", "\\/")
    report = ingest(json_lines(records) + f"{cut}\n{escaped}\n".encode())
    assert (report.total("loaded"), report.total("set_aside")) == (4, 4)
    assert "secret" not in stored_text(store).lower()
    assert "user <DN> is not allowed to write" in [attempt["error"] for attempt in query_rows("attempts")]


@pytest.mark.parametrize("damage", [b"\xff{", b'{\n"indented": 1\n}'])
def test_line_numbers_hold_across_a_large_file_whatever_interrupts_it(ingest, damage):
    def lines():
        return json_lines([message(padding="x" * 5000) for _ in range(1000)])

    report = ingest(b"{cut\n" + lines() + damage + b"\n" + lines() + b"{cut")
    assert report.total("loaded") == 2000
    assert [example["line"] for example in report.examples][:2] == [1, 1002]
    assert report.examples[-1]["line"] == 2003 + damage.count(b"\n")


@pytest.mark.parametrize("wrappers", [("data",), ("_source",), ("data", "_source")])
def test_one_message_in_an_envelope_that_the_others_lack_is_loaded(load, wrappers):
    def wrapped(record, keys):
        return wrapped({keys[0]: record}, keys[1:]) if keys else record

    messages = [wrapped(message(), wrappers[1:]) for _ in range(100)]
    messages[1] = wrapped(message(), wrappers)
    assert load(messages).total("loaded") == 100
