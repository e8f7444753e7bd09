import itertools
import json

import pytest

from data.registry import TOPOLOGY_FEEDS
from data.topology.sites import Topology, built_in_rows, topology
from tests.support.closes import DAY, stored_text, wlcg
from tests.support.messages import message

CRIC_SITES = {
    "A": {
        "name": "A",
        "rc_tier_level": 0,
        "country": "Freedonia",
        "admin_email": "secret@a.example",
        "netroutes": {"lan": {"networks": {"ipv4": ["192.0.2.0/24"], "ipv6": ["2001:DB8:A::/48"]}}},
        "sites": [
            {"name": "T2_XX_A_HLT", "vo_name": "cms", "tier_level": 2},
            {"name": "T2_XX_A", "vo_name": "cms", "tier_level": 2},
            {"name": "LCG.A.xx", "vo_name": "lhcb"},
        ],
    },
    "B": {"rc_tier_level": 2, "country": None, "netroutes": []},
    "C": {"rc_tier_level": 4},
}
CRIC_SERVICES = {
    "A_SE": {
        "rcsite": "A",
        "protocols": {"x": {"endpoint": "root://door.a.example:1094/"}, "y": {"endpoint": "bare.a.example"}},
    },
    "A_bridge": {"rcsite": "A", "protocols": {"x": {"endpoint": "https://bridge.shared.example/path"}}},
    "Another_bridge": {"rcsite": "0-SMALL", "protocols": {"x": {"endpoint": "davs://bridge.shared.example:443"}}},
    "B_SE": {"rcsite": "B"},
}
VO_FEED = """<?xml version="1.0" encoding="UTF-8"?>
<root><feed_responsible dn="/DC=org/CN=Secret Person"/><vo>CMS</vo>
  <atp_site name="B">
    <service hostname="SE.B.example" flavour="SRM" endpoint="davs://dav.b.example:2880/"/>
    <group name="Tier-1" type="CMS_Tier"/><group name="T1_XX_B" type="CMS_Site"/><group name="X" type="AllGroups"/>
  </atp_site>
  <atp_site name="B"><service hostname="ce.b.example"/>
    <group name="Tier-3" type="CMS_Tier"/><group name="T3_XX_B" type="CMS_Site"/></atp_site>
  <atp_site name=""><service hostname="se.d.example"/><group name="T3_XX_D" type="CMS_Site"/></atp_site>
</root>"""


@pytest.fixture
def known(store):
    return lambda: topology(store.snapshot())


def listing(**hosts):
    return Topology([{"site": site, "hosts": names} for site, names in hosts.items()], [])


@pytest.mark.parametrize(
    ("endpoint", "site"),
    [
        ("se.a.example", "A"),
        ("se.inner.a.example", "B"),
        ("nota.example", "nota.example"),
        ("10.9.9.0/24", "A"),
        ("10.1.2.0/24", "B"),
        ("10.1.2.3", "B"),
        ("2001:db8:1:2::/64", "B"),
        ("192.0.2.0/24", "C"),  # only C lists anything in it
        ("198.51.100.0/24", "unknown"),  # two sites do
        ("203.0.113.9", "203.0.113.9"),
        ("c.example", "C"),
        ("other.c.example", "other.c.example"),
        ("shared.example", "shared.example"),
        ("farm.local", "unknown"),
        ("mine.local", "C"),
    ],
)
def test_the_longest_match_wins(endpoint, site):
    sites = listing(
        A="a.example 10.0.0.0/8 x.shared.example 198.51.100.0/25",
        B="inner.a.example 10.1.0.0/16 2001:db8::/32 y.shared.example 198.51.100.128/25",
        C="door.c.example 192.0.2.64/26 mine.local",
    )
    assert sites.of_host(endpoint).name == site


def test_one_listed_host_does_not_claim_a_domain_that_many_sites_share(ingest, known):
    ingest("site,hosts\nMine,se.infn.it eos.cern.ch\n")
    assert [known().of_host(name).name for name in ("infn.it", "cern.ch")] == ["infn.it", "Mine"]


def test_a_table_as_people_type_it(ingest, known):
    report = ingest(
        "Site;Hosts;Networks;Tier;Country;Resource;CMS name\n"
        'A;"*.A.example, davs://se.other.example:443/data|host.example:1094";'
        "192.0.2.7/24 2001:db8::/32;Tier-0;X;a-ce;T0_A\n"
        "B;n/a;;T2;-;;\n"
    )
    assert (report.total("loaded"), report.total("set_aside")) == (2, 0)
    hosts = ("x.a.example", "se.other.example", "host.example", "192.0.2.0/24", "2001:db8:5::/64")
    [a] = {known().of_host(host) for host in hosts}
    assert (a.name, a.tier, a.country, a.resource, known().names("CMS")["A"]) == ("A", "0", "X", "a-ce", "T0_A")
    assert (known().of_name("b").tier, known().of_name("b").country) == ("2", "unknown")
    assert known().of_name("T0_A") == a


def test_a_site_is_one_row_under_any_of_its_names(ingest, load, query_rows):
    ingest('site,hosts,cms_name,other_names\nAlder,a.example,T1_XX_Alder,"T0_XX_Alder, ALD"\n')
    load([message()])
    names = ["ALDER", "t1_xx_alder", "ald", "se.a.example", "Rowan", "ROWAN"]
    rows = (f"2026-06-0{day},2026-06-0{day + 1},{name},B,1\n" for day, name in enumerate(names, 1))
    ingest("start,end,src,dst,bytes\n" + "".join(rows))
    found = query_rows("transfers", "from=2026-06-01&to=2026-06-30&by=src")
    assert {row["src"]: row["bytes"] for row in found} == {"Alder": 1004, "ROWAN": 2}


def test_one_vos_tier_counts_only_where_a_site_has_no_other(ingest, known):
    entry = '<atp_site name="{}"><group name="Tier-3" type="DEMO_Tier"/></atp_site>'
    ingest(f"<root><vo>demo</vo>{entry.format('CERN-PROD')}{entry.format('NEW')}</root>")
    assert [known().of_name(name).tier for name in ("CERN-PROD", "NEW")] == ["0", "3"]


def test_the_built_in_list_gives_each_host_and_name_to_one_site():
    rows, sites = built_in_rows(), Topology([], built_in_rows())
    for row in rows:
        names = f"{row['site']} {row['cms_name']} {row['alice_name']} {row['other_names']}".split()
        found = [*map(sites.of_host, row["hosts"].split()), *map(sites.of_name, names)]
        assert {site.name for site in found} == {row["site"]}
    assert [sites.of_host(f"{door}.ihep.ac.cn").name for door in ("cceos", "eoslhcb")] == ["BEIJING-LCG2", "BEIJING-T1"]


def test_a_bad_or_doubly_listed_host_rejects_its_row(ingest):
    bad = ["10.0.0.0/33", "300.1.1.0/24", "10.1.2", "1:2:3:4::5:6:7:8/64", "(old)", "a.example/24", "se*.a.example"]
    rows = [f"S{number},{host}" for number, host in enumerate(bad)] + ["X,x.example", "Y,x.example", "Z,z.example"]
    report = ingest("\n".join(["site,hosts", *rows, ""]))
    reasons = [example["reason"] for example in report.examples]
    assert [reason.split("'")[1] for reason in reasons[:-2]] == bad
    assert reasons[-2:] == ["x.example is listed under X and Y"] * 2
    assert report.total("loaded") == 1


def test_a_rule_under_the_table_is_no_site(ingest):
    assert ingest("site,hosts\nA,a.example\n-----\n").examples[0]["reason"] == "site has no letter or digit"


def test_a_new_table_relabels_history_and_moves_hosts(ingest, load, query_rows):
    def links():
        return {(row["src"], row["dst"]) for row in query_rows("transfers", f"{DAY}&by=src,dst")}

    load([message(), wlcg()])
    ingest("site,hosts\nA,a.example b.example\n")
    assert links() == {("A", "A")}
    assert ingest("site,hosts\nB,b.example\n").total("loaded") == 1
    assert links() == {("A", "B")}
    assert ingest("site,hosts\nB,b.example\n").total("repeated") == 1
    ingest("site,hosts\na,c.example\n")
    assert links() == {("a.example", "B"), ("xrootd1.a.example", "B")}


def test_the_kinds_of_input_combine_in_any_order(ingest, known, store):
    files = [json.dumps(CRIC_SITES, indent=2), json.dumps(CRIC_SERVICES), VO_FEED, "site,hosts,country\nA,,Typed\n"]
    for order in itertools.islice(itertools.permutations(files), 0, None, 7):
        with store.transaction() as transaction:
            transaction.drop("topology")
        assert not any(ingest(text, feeds=TOPOLOGY_FEEDS).total("set_aside") for text in order)
        hosts = ("door.a.example", "bare.a.example", "a.example", "bridge.shared.example", "192.0.2.0/24")
        [a] = {known().of_host(host) for host in (*hosts, "2001:db8:a:1::/64")}
        assert (a.name, a.tier, a.country, a.cms_name, a.lhcb_name) == ("A", "0", "Typed", "T2_XX_A", "LCG.A.xx")
        assert known().of_name("T2_XX_A_HLT") == a
        [b] = {known().of_host(host) for host in ("se.b.example", "dav.b.example", "ce.b.example")}
        assert (b.name, b.tier, b.cms_name) == ("B", "2", "T1_XX_B")
        assert (known().of_host("se.d.example").name, known().of_name("C").tier) == ("T3_XX_D", "unknown")
    assert "secret" not in stored_text(store).lower()


def test_crics_rses_give_hosts_and_atlas_names(ingest, known):
    protocols = {"read_wan": [{"endpoint": "davs://dav.e.example:443", "path": "/x"}]}
    rse = {"site": "E-ATLAS", "rc_site": "E", "tier_level": 1, "country": "X", "se": "", "arprotocols": protocols}
    ingest("\ufeff" + json.dumps({"E_DATADISK": rse}))
    site = known().of_host("dav.e.example")
    assert (site.name, site.tier, site.country, site.atlas_name) == ("E", "1", "X", "E-ATLAS")


def test_a_bad_entry_of_cric_is_rejected_and_the_rest_loads(ingest, known):
    routes = {"lan": {"networks": {"ipv4": ["10.0.0.0/99", "10.1.0.0/16"]}}}
    report = ingest(json.dumps({"A": {"netroutes": routes}, "B": {"rc_tier_level": "two"}, "C": 5}))
    assert [example["reason"].split(":")[0] for example in report.examples] == ["A", "B", "C"]
    assert known().of_host("10.1.1.0/24").name == "A"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (json.dumps(CRIC_SITES)[:-20], "not valid JSON"),
        (VO_FEED[:-20], "not valid XML"),
        ('<!DOCTYPE r [<!ENTITY a "b">]><r><atp_site name="&a;"/></r>', "entities"),
    ],
    ids=["json", "xml", "entities"],
)
def test_a_damaged_file_changes_nothing(ingest, store, content, reason):
    assert reason in ingest(content).examples[0]["reason"]
    assert not store.snapshot().paths("topology")


def test_a_message_that_names_a_site_is_not_taken_for_cric(ingest):
    assert ingest(json.dumps({"data": message(rcsite="A")})).feeds["fts"]["loaded"] == 1
