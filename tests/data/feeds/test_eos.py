import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.closes import DAY, SKIPPED, check, line, parsed, report, report_fields, wlcg
from tests.support.messages import message

WRITE = {"rb": 0, "wb": 500}


def wrappings(fields):
    text, metadata = line(fields), {"producer": "eos", "path": "cms", "host": "mgm.a.example", "timestamp": 1}
    prefixed = {f"eos.{key}": str(value) for key, value in fields.items()}
    flat = {{"host": "eos_host", "path": "eos_path"}.get(k, k.replace(".", "_")): str(v) for k, v in fields.items()}
    shapes = [f'"{text}"', text, prefixed | {"raw": text}, prefixed, flat | {"raw": text}, flat, fields]
    wrapped = [{"data": data, "metadata": metadata} for data in shapes]
    return [text, *map(json.dumps, wrapped), *(json.dumps({"_source": record}) for record in wrapped)]


def test_every_wrapping_gives_the_same_record():
    results = parsed(*wrappings(report_fields(rvb_sum=300, rsb_sum=300)))
    [[first], *others] = [[row | {"source": 0} for row in rows] for rows in results]
    assert others == [[first]] * 14
    assert (first["bytes"], first["vo"], first["instance"], first["unrated"]) == (1300, "cms", "eoscms", 1)
    assert (first["src_host"], first["dst_host"]) == ("disk1.a.example", "wn7.b.example")
    assert [first["start"], first["end"]] == [
        datetime.fromisoformat(f"2026-06-15 12:{t}") for t in ("04:00.25", "05:00.75")
    ]


def test_a_report_is_known_by_its_log_server_disk_and_times(ingest, query_rows):
    fields = report_fields()
    others = [line(fields | change) for change in ({"fsid": 21}, {"host": "d2.a.example"}, {"otms": 1}, {"ctms": 1})]
    assert ingest("\r\n".join(wrappings(fields) + others)).total("loaded") == 5
    assert query_rows("transfers", DAY)[0]["bytes"] == 5000


def test_values_are_not_url_encoded():
    url = "root://disk1.a.example//eos/cms/a+b%20c=d&e"
    check([(report(path="/eos/cms/a+b%20c=d#AND#e"), {"src_url": url})])


def test_a_report_keeps_its_protocol_ip_version_authentication_and_size():
    check(
        [
            (report(sec_prot="gsi"), {"protocol": "root", "auth": "certificate", "size": 999_999}),
            (report(sec_prot="ztn"), {"protocol": "root", "auth": "token", "ip_version": "unknown"}),
            (report(sec_prot="krb5", sec_info=""), {"protocol": "root", "auth": "unknown"}),
            (report(sec_prot="https", sec_host="[2001:db8::9]"), {"protocol": "https", "ip_version": "6"}),
            (report(sec_prot="sss", sec_app="eos/gridftp"), {"protocol": "gsiftp"}),
            (report(**WRITE, delete_on_close=1), {"size": None, "failure_phase": "TRANSFER"}),
            (report(ior_err=1), {"size": 999_999, "bytes": 0}),
        ]
    )


def test_eos_own_traffic_is_skipped():
    apps = ("drain", "balance", "balancing", "eos/converter", "eos/fsck", "eos/fsck_scan", "eos/groupbalancer")
    check(
        [
            ("log=xxxxxxxx-xxxx&host=mgm.a.example&fid=5&del_ts=1781525100&dsize=9&sec.app=rm", SKIPPED),
            ("log=1&host=disk1.a.example&fid=5&fsid=1&dc_ts=1781525100&dsize=9&sec.app=deletion", SKIPPED),
            (report(path="/replicate:5"), SKIPPED),
            *((report(sec_app=app), SKIPPED) for app in apps),
            (report(**WRITE, td="daemon.23:250@disk2"), SKIPPED),
            (report(rb=0), SKIPPED),
            (report(**WRITE), {"bytes": 500, "src_host": "wn7.b.example", "dst_host": "disk1.a.example"}),
            (report(**WRITE, td="daemon.23:250@gateway", lid=0x100002), {"bytes": 500}),  # one copy only
            (report(td="daemon.23:250@gateway"), {"bytes": 1000}),
            (report(sec_app="eoscp"), {"bytes": 1000}),
        ]
    )


def test_the_list_of_internal_applications_is_a_setting(monkeypatch):
    monkeypatch.setenv("GRIDBOARD_EOS__INTERNAL_APPS", '["eos/Backup"]')
    check([(report(sec_app="backup"), SKIPPED), (report(sec_app="drain"), {"bytes": 1000})])


def test_each_end_of_a_third_party_copy_names_the_other():
    copy = {"technology": "eos", "activity": "tpc", "bytes": 500, "dst_endpoint": "disk1.a.example", "vo": "cms"}
    sent = {"activity": "tpc", "bytes": 1000, "src_endpoint": "disk1.a.example", "dst_url": None}
    check(
        [
            (report(**WRITE, tpc_src="se.c.example:1094", tpc_src_lfn="/x"), copy | {"src_endpoint": "se.c.example"}),
            (report(**WRITE, sec_app="http/tpcpull"), copy | {"src_endpoint": "unknown"}),
            (report(tpc_dst="se.c.example"), sent | {"dst_endpoint": "se.c.example"}),
            (report(sec_app="http/tpcpush"), sent | {"dst_endpoint": "unknown"}),
            (report(**WRITE, sec_app="http/tpcpull", td="daemon.23:250@disk2"), SKIPPED),
        ]
    )


@pytest.mark.parametrize(
    ("sender", "receiver"),
    [
        ({"tpc_dst": "disk.c.example"}, {"tpc_src": "disk1.a.example"}),
        ({"sec_app": "http/tpcpush"}, {"sec_host": "disk1.a.example"}),
    ],
    ids=["root", "http"],
)
def test_a_copy_counts_once_whether_one_end_logs_it_or_both(ingest, query_rows, sender, receiver):
    ingest("site,hosts\nA,a.example\nC,c.example\n")
    for fields in (sender, {"host": "disk.c.example", "rb": 0, "wb": 1000, **receiver}):
        ingest(report(csize=1000, **fields))
        assert query_rows("transfers", DAY)[0]["bytes"] == 1000


def test_only_reports_with_error_flags_are_rated():
    flags = {"ior_err": 0, "iow_err": 0, "delete_on_close": 0}
    failed = {"failed": 1, "succeeded": 0, "unrated": 0, "bytes": 0}
    check(
        [
            (report(), {"unrated": 1, "succeeded": 0, "error": None}),
            (report(**flags), {"unrated": 0, "succeeded": 1, "bytes": 1000}),
            (report(**flags | {"ior_err": 1}), failed | {"error_scope": "SOURCE", "activity": "read"}),
            (report(**flags | {"iow_err": 1}, rb=0), failed | {"error_scope": "DESTINATION", "activity": "write"}),
            (report(**flags | {"delete_on_close": 1}, **WRITE), failed | {"activity": "write"}),
        ]
    )


def test_the_vo_comes_from_the_report_then_the_instance_then_the_path():
    check(
        [
            (report(sec_vorg="atlas"), {"vo": "atlas"}),
            (report(path="/store/mc/x.root"), {"vo": "cms", "instance": "unknown"}),
            (report(path="/eos/user/a/alice/x.root"), {"vo": "unknown", "instance": "eosuser"}),
        ]
    )
    check([(report(path="/x"), {"vo": "lhcb", "instance": "eoslhcb"})], instance="eoslhcb")


def test_closes_that_eos_also_sent_to_gled_are_told_apart_by_instance_and_technology(load, ingest, query_rows):
    ingest(report())
    load([{"data": wlcg(), "metadata": {"original-destination": "/topic/xrootd.cms.eos"}}, wlcg()])
    rows = query_rows("transfers", f"{DAY}&by=instance,technology")
    assert [(row["instance"], row["technology"]) for row in rows] == [
        ("AAA", "xrootd"),
        ("eoscms", "eos"),
        ("eoscms", "xrootd"),
    ]


def test_a_damaged_report_is_rejected_and_never_half_read():
    whole = report().strip()
    cuts = range(whole.index("&path=") + 6, len(whole))
    check(
        [
            *((whole[:cut], "cut short") for cut in cuts),
            (whole[:100] + whole, "run together"),
            (report(cts="x"), "cts is not a time"),
            (report(cts=None), "cts is not a time"),
            (report(rb=-1), "not a number of bytes"),
            ("a=1&b=2", "not an EOS report"),
        ]
    )


def test_reports_and_json_share_a_file(ingest):
    content = "st line, cut&sec.app=\n" + report() + json.dumps(message(), indent=2) + "\n" + report() + report()
    result = ingest(content + json.dumps(wlcg()))
    assert {feed: counts["loaded"] for feed, counts in result.feeds.items() if counts["loaded"]} == {
        "eos": 3,
        "fts": 1,
        "xrootd": 1,
    }
    assert [example["line"] for example in result.examples] == [1]


_NUMBERS = ["", "-1", "1e400", "nan", "inf", "0x10", str(2**63 - 1), str(-(2**63)), "1781525100", "1"]
_VALUES = st.sampled_from([*_NUMBERS, "::", "[", ":" * 20, "1:2:3:4:5:6:7:8:9::1", "\\E(", "\x00"]) | st.text(
    max_size=8
)
_CHANGES = st.dictionaries(st.sampled_from([*report_fields(), "tpc.src", "tpc.dst", "iow_err"]), _VALUES, max_size=6)


@settings(max_examples=8)
@given(st.lists(_CHANGES, min_size=40, max_size=40))
def test_no_value_upsets_the_reading_of_other_reports(changes):
    *results, [sound] = parsed(*(line(report_fields() | change) for change in changes), report())
    assert sound["bytes"] == 1000
    for row in (row for rows in results if isinstance(rows, list) for row in rows):
        assert None not in (row["id"], row["end"], row["src_endpoint"], row["dst_endpoint"], row["vo"])
        assert 0 <= row["bytes"] <= 2 * 10**15
