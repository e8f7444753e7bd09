import json
from dataclasses import replace
from datetime import datetime

from data.feeds.feed import MessageFeed
from data.registry import FEEDS
from tests.support.closes import DAY, END, SKIPPED, check, gled, osg, report, stored_text, wlcg
from tests.support.messages import message

SITES = "site,hosts\nA,a.example\nB,b.example 198.51.100.0/23 2001:db8:1::/48\n"


def at(clock):
    return datetime.fromisoformat(f"2026-06-15 {clock}")


def in_monit(record, topic="/topic/xrootd.cms.aaa.ng"):
    return {"data": dict(sorted(record.items())), "metadata": {"original-destination": topic, "timestamp": 1}}


def test_each_producers_bytes_read_are_counted_once():
    thousand = {"bytes": 1000, "unrated": 1, "succeeded": 0, "technology": "xrootd"}
    records = [
        gled(read_bytes=0, read_bytes_at_close=1000),
        gled(read_bytes="1.0E3", read_bytes_at_close=""),
        in_monit(wlcg(read_bytes=0, read_bytes_at_close=1000)),
        wlcg(read_bytes_at_close=0),  # Python, without "ops" statistics
        wlcg(read_bytes_at_close=1000, read_single_bytes=700, read_vector_bytes=300),
        wlcg(read_bytes_at_close=700, read_vector_bytes=300, write_bytes=None),  # Go leaves out readv, and zeros
        wlcg(read_bytes=0, read_single_bytes=700, read_vector_bytes=300),
        osg(),
        osg(filename="missing directory", filesize="-1"),
        {"_source": in_monit(osg())},
    ]
    check([(record, thousand) for record in records])


def test_times_are_seconds_or_milliseconds_by_their_size():
    minute = {"start": at("12:04"), "end": at("12:05")}
    check(
        [
            (gled(), minute),
            (wlcg(), minute),
            (wlcg(start_time=END - 60, end_time=END), minute),
            (wlcg(start_time=END - 60), minute),
            (wlcg(end_time=END + 0.25), {"end": at("12:05:00.250")}),
            (osg(end_time=None), minute),
            (osg(end_time=None, timestamp=None) | {"@timestamp": "2026-06-15T14:05:00+02:00"}, minute),
            (wlcg(start_time=END), {"start": at("12:05"), "bytes": 1000}),
            (wlcg(start_time=END - 5 * 86400), {"start": None, "end": at("12:05"), "bytes": 1000}),
            (wlcg(start_time=END + 1), {"start": None}),
            (wlcg(start_time="NaN"), {"start": None}),
            *((wlcg(end_time=bad), "end_time") for bad in (0, None, "soon", END * 10**6, 1e308)),
        ]
    )


def test_a_read_leaves_the_server_and_a_write_reaches_it():
    read = {"src_host": "xrootd1.a.example", "dst_host": "wn7.b.example", "activity": "read"}
    write = {"src_host": "wn7.b.example", "dst_host": "xrootd1.a.example", "activity": "write", "bytes": 50}
    check(
        [
            *((record, read) for record in (wlcg(), gled(), osg())),
            (wlcg(read_bytes=0, write_bytes=50, write_bytes_at_close=50), write),
            (gled(read_bytes=0, write_bytes_at_close=50), write),
            (osg(read=0, readv=0, write=50), write),
        ]
    )


def test_a_close_that_read_and_wrote_moves_bytes_both_ways_and_counts_once(load, query_rows):
    load([wlcg(read_bytes=10, write_bytes=500, operation="read")] * 2)
    rows = query_rows("transfers", f"{DAY}&by=src,dst")
    assert [(row["src"], row["dst"], row["bytes"], row["unrated"]) for row in rows] == [
        ("b.example", "xrootd1.a.example", 500, 1),
        ("xrootd1.a.example", "b.example", 10, 0),
    ]


def test_an_open_that_moved_nothing_is_skipped_and_nonsense_is_rejected():
    check(
        [
            (wlcg(read_bytes=0), SKIPPED),
            (wlcg(read_bytes=None, write_bytes=None), SKIPPED),
            *((wlcg(read_bytes=bad), "count of bytes") for bad in (-5, "many", 10**16, 2**70, [1])),
        ]
    )


def test_a_machine_is_kept_under_its_domain_or_network():
    endpoints = {
        "wn7.gla.scotgrid.ac.uk": "gla.scotgrid.ac.uk",  # whatever client_domain says
        "Farm-01.B.Example.": "b.example",
        "wn7.b.example:1094": "b.example",
        "b.example": "b.example",
        "4.3.2.1.cloud.example": "cloud.example",
        "wn7.local": "local",
        "198.51.100.77": "198.51.100.0/24",
        "[::ffff:198.51.100.77]": "198.51.100.0/24",
        "[::198.51.100.77]:1094": "198.51.100.0/24",
        "[2001:DB8:1:2::9]:1094": "2001:db8:1:2::/64",
        "2001:0db8:0001:0000:0000:0000:0000:0009": "2001:db8:1::/64",
        "2001:db8::5:6:7:8:9": "2001:db8:0:5::/64",
    }
    cases = [(wlcg(client_host=host, client_domain="ac.uk"), {"dst_endpoint": to}) for host, to in endpoints.items()]
    nameless = [wlcg(client_host=host, client_domain="") for host in ("wn7", "unknown", "", None)]
    check(cases + [(record, {"dst_endpoint": "unknown"}) for record in nameless])


def test_access_compares_sites_and_does_not_call_a_nameless_client_remote(ingest, load, query_rows):
    clients = ["wn.a.example", "wn.b.example", "198.51.101.4", "[2001:db8:1:2::9]", "wn.c.example"]
    load([wlcg(client_host=host, client_domain="") for host in (*clients, "10.1.2.3", "203.0.113.9", "wn", "wn.lan")])
    ingest(SITES)
    rows = query_rows("transfers", f"{DAY}&by=access,dst")
    assert [(row["access"], row["dst"], row["unrated"], row["efficiency"]) for row in rows] == [
        ("local", "A", 1, None),
        ("remote", "B", 3, None),
        ("remote", "c.example", 1, None),
        ("unknown", "unknown", 4, None),
    ]


def test_many_clients_make_one_link(load, query_rows):
    load([wlcg(client_host=f"wn{number}.b.example") for number in range(200)])
    [row] = query_rows("transfers", f"{DAY}&by=src_endpoint,dst_endpoint")
    assert (row["src_endpoint"], row["dst_endpoint"], row["unrated"]) == ("xrootd1.a.example", "b.example", 200)


def test_a_server_is_placed_by_its_own_name_and_keeps_it_if_nobody_knows_it(ingest, load, query_rows):
    load([wlcg(server_host=host) for host in ("one.c.example", "two.c.example", "three.c.example", "192.0.2.7")])
    ingest("site,hosts\nONE,one.c.example\nTWO,two.c.example\n")
    assert {row["src"] for row in query_rows("transfers", f"{DAY}&by=src")} == {
        "ONE",
        "TWO",
        "three.c.example",
        "192.0.2.7",
    }


def test_the_vo_comes_from_the_record_then_its_topic_then_the_load_then_its_path():
    check(
        [
            (wlcg(vo="CMS cms"), {"vo": "cms", "instance": "AAA"}),
            (gled(user_vo="/atlas/de"), {"vo": "atlas", "instance": "FAX"}),
            (in_monit(wlcg(vo=""), "/topic/xrootd.atlas.fax.eu"), {"vo": "atlas", "instance": "FAX"}),
            (in_monit(wlcg(vo=""), "/topic/xrootd.cms.eos"), {"vo": "cms", "instance": "eoscms"}),
            (wlcg(vo="unknown"), {"vo": "cms"}),
            (osg(), {"vo": "atlas"}),
            # The collectors write the producer cms and the type aaa-ng into every record.
            (wlcg(vo=None, file_lfn="/other/file"), {"vo": "unknown", "instance": "unknown"}),
        ]
    )
    check([(osg(), {"vo": "dune", "instance": "OSDF"}), (wlcg(), {"vo": "cms"})], vo="DUNE", instance="OSDF")


def test_a_close_counts_once_however_it_arrives(load, query_rows):
    named = gled()
    again = in_monit(named | {"start_time": (END - 60) * 1000, "end_time": END * 1000})
    report = load([named, again, osg(), in_monit(osg()), {"_source": osg()}, osg(read_operations=2)])
    assert (report.total("loaded"), report.total("repeated")) == (3, 3)
    assert load([osg()]).total("loaded") == 0
    assert query_rows("transfers", DAY)[0]["bytes"] == 3000


def test_a_path_stays_whole_but_for_addresses_and_queries():
    paths = {
        "/store/user/someone/x.root": "/store/user/someone/x.root",
        "/eos/a b/.sys.v#.x/aMC@NLO.root": "/eos/a b/.sys.v#.x/aMC@NLO.root",
        "/data/some.one@mail.example/x.root": "/data/<user>/x.root",
        "/store/data/x.root?authz=abc": "/store/data/x.root",
    }
    check([(wlcg(file_lfn=path), {"src_url": f"root://xrootd1.a.example/{kept}"}) for path, kept in paths.items()])


def test_a_close_keeps_its_protocol_ip_version_authentication_and_size():
    check(
        [
            (wlcg(), {"protocol": "unknown", "ip_version": "unknown", "auth": "certificate", "size": 999_999}),
            (wlcg(user_protocol="xroot", user_dn=""), {"protocol": "root", "auth": "unknown"}),
            (gled(user_protocol="gsi", user_dn="", ipv6=True), {"protocol": "root", "auth": "certificate"}),
            (osg(protocol="https", token_subject="someone"), {"protocol": "https", "auth": "token", "size": 999_999}),
            (osg(filesize="-1"), {"size": None, "bytes": 1000}),
            (wlcg(ipv6=True), {"ip_version": "6"}),
            (wlcg(client_host="[2001:db8::9]"), {"ip_version": "6"}),
            (wlcg(client_host="[::ffff:192.0.2.7]", ipv6=True), {"ip_version": "4"}),
        ]
    )


def test_a_clients_domain_is_used_only_where_it_names_a_site():
    endpoints = {
        ("node1", "node1"): "unknown",
        ("[::ffff:192.0.2.7]", "B.example"): "b.example",
        ("2001:db8::9", "b.example"): "b.example",
        **{("192.0.2.7", domain): "192.0.2.0/24" for domain in ("2.7", "ac.uk", "infn.it", "unknown", "")},
    }
    check([(wlcg(client_host=host, client_domain=of), {"dst_endpoint": to}) for (host, of), to in endpoints.items()])


def test_no_name_is_stored_even_of_what_is_rejected(ingest, store):
    person = {"user": "secretname", "CRAB_Workflow": "260615:secretname_crab"}
    packet = {"remote": "192.0.2.1:9993", "version": "1", "data": "c2VjcmV0bmFtZSBzZWNyZXRuYW1l"}
    billing = {
        "msgType": "transfer",
        "subject": ["UserNamePrincipal[x]", "EmailAddressPrincipal[secretname@x.example]"],
    }
    records = [wlcg(**person), wlcg(**person, end_time=0), packet, billing]
    lines = [*map(json.dumps, records), json.dumps(wlcg(**person))[:-3], report(), report(cts=1)]
    result = ingest("\n".join(lines))
    assert (result.total("loaded"), result.total("set_aside")) == (2, 5)
    assert "secret" not in stored_text(store).lower()
    assert packet["data"] not in stored_text(store)


def test_what_is_known_but_not_supported_is_named():
    rucio = {"event_type": "transfer-done", "payload": {"bytes": 5}}
    check(
        [
            ({"remote": "192.0.2.1:9993", "version": "1.1", "data": "AAAA"}, "shoveler"),
            (rucio, "Rucio event"),
            ({"_source": {"data": rucio}}, "Rucio event"),
            ({"server_hostname": "a", "metadata": {"type": "metric"}}, "cache event"),
            ({"size": 5, "metadata": {"type": "tpc"}}, "third-party-copy event"),
            ({"msgType": "transfer", "isWrite": "read", "transferSize": 5}, "dCache billing"),
            ({"bytes_in": 5, "bytes_out": None, "end_time": END}, "wlcgConverter 1"),
            ({"transferred_volume": 5, "operation": "read"}, "wlcgConverter 2"),
            ({"header": {}, "body": "{}"}, "stompclt"),
            ({"ac.uk": ["A"]}, "CRIC's list of domains"),
            (str(gled()), "single quotes"),
            ({"hello": 1}, "not a message of any supported feed"),
        ]
    )


def test_a_batch_of_one_feed_is_parsed_by_no_other(ingest):
    offered = []

    def recording(feed):
        return replace(feed, values=lambda: offered.append(feed.name) or feed.values())

    feeds = [recording(feed) if isinstance(feed, MessageFeed) else feed for feed in FEEDS]
    for text in (*map(json.dumps, (message(), wlcg(), osg())), report()):
        ingest(text, feeds=feeds)
    assert offered == ["fts", "xrootd", "xrootd", "eos"]
