import pytest
from flask import Flask, request

from data.collector import downloads
from data.core import clock
from data.core.errors import InputError
from data.core.settings.collect import Download
from data.ingest.history import entry_for
from tests.support.ingest import withdraw
from tests.support.messages import at

JUNE = "from=2026-06-01&to=2026-06-30"


def gocdb(severity="OUTAGE", service="webdav", end="1781532000"):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<results>
  <DOWNTIME ID="1" PRIMARY_KEY="1G0" CLASSIFICATION="SCHEDULED">
    <HOSTNAME>dav.site.example</HOSTNAME><SERVICE_TYPE>{service}</SERVICE_TYPE><HOSTED_BY>SITE-A</HOSTED_BY>
    <SEVERITY>{severity}</SEVERITY><DESCRIPTION>Disks &amp; doors</DESCRIPTION>
    <START_DATE>1781517600</START_DATE><END_DATE>{end}</END_DATE>
  </DOWNTIME>
</results>"""


OSG = """<?xml version="1.0" encoding="utf-8"?>
<Downtimes><PastDowntimes/><CurrentDowntimes><Downtime>
  <ID>7</ID><ResourceGroup><GroupName>OSG_NAME</GroupName></ResourceGroup>
  <ResourceFQDN>dav.site.example</ResourceFQDN><Severity>Outage</Severity>
  <StartTime>Jun 15, 2026 00:30 AM UTC</StartTime><EndTime>Jun 15, 2026 14:00 PM UTC</EndTime>
  <Services><Service><Name>WebDAV</Name></Service></Services><Description>Upgrade</Description>
</Downtime></CurrentDowntimes></Downtimes>"""


def test_gocdb(ingest, query_rows):
    assert ingest(gocdb()).total("loaded") == 1
    assert ingest(gocdb()).total("repeated") == 1
    assert query_rows("downtimes", JUNE) == [
        {
            "site": "SITE-A",
            "start": at("2026-06-15 10:00"),
            "end": at("2026-06-15 14:00"),
            "description": "Disks & doors",
            "host": "dav.site.example",
            "service": "disk",
        }
    ]


@pytest.mark.parametrize("change", [{"severity": "WARNING"}, {"service": "ARC-CE"}])
def test_only_an_outage_of_storage_counts(ingest, query_rows, change):
    assert ingest(gocdb(**change)).total("set_aside") == 0
    assert query_rows("downtimes", JUNE) == []


def test_a_downtime_that_is_loaded_again_replaces_itself(ingest, query_rows):
    ingest(gocdb())
    ingest(gocdb(end="1781521200"))
    assert [row["end"] for row in query_rows("downtimes", JUNE)] == [at("2026-06-15 11:00")]


def test_osg_with_its_hours_and_the_topologys_name(ingest, query_rows):
    ingest(OSG)
    assert [(row["site"], row["start"], row["end"]) for row in query_rows("downtimes", JUNE)] == [
        ("OSG_NAME", at("2026-06-15 00:30"), at("2026-06-15 14:00"))
    ]
    ingest("site,hosts\nOURS,site.example\n")
    assert len(query_rows("downtimes", f"{JUNE}&site=ours")) == 1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (gocdb(end="soon"), "cannot be read"),
        (gocdb()[:-20], "not valid XML"),
        ("site,start,end\nA,2026-06-15,2026-06-15\n", "end is not after start"),
    ],
)
def test_what_is_unreadable_is_rejected(ingest, content, reason):
    [example] = ingest(content).examples
    assert reason in example["reason"]


def listing(*entries, meta=""):
    """GOCDB's answer. An entry is an id, and its first and last day in June."""
    downtimes = (
        f"""<DOWNTIME ID="{id}"><HOSTNAME>se.site{id}.example</HOSTNAME><SERVICE_TYPE>webdav</SERVICE_TYPE>
            <HOSTED_BY>S{id}</HOSTED_BY><SEVERITY>OUTAGE</SEVERITY>
            <START_DATE>{at(f"2026-06-{first:02}").timestamp():.0f}</START_DATE>
            <END_DATE>{at(f"2026-06-{last:02}").timestamp():.0f}</END_DATE></DOWNTIME>"""
        for id, first, last in entries
    )
    return f"<results>{meta}{''.join(downtimes)}</results>"


def next_link(address):
    return f'<meta><link rel="next" href="{address}"/></meta>'


ENDED, ONGOING, OTHER, PLANNED = (1, 2, 3), (2, 14, 16), (3, 14, 18), (4, 25, 26)


@pytest.mark.parametrize(
    ("later", "name", "left"),
    [
        (listing(OTHER, PLANNED), "later", "S1 S3 S4"),  # what has ended is only hidden
        (listing(ONGOING, OTHER), "later", "S1 S2 S3"),
        (listing((5, 20, 21)), "first", "S1 S5"),
        (listing(), "later", "S1"),
        (listing((5, 20, 21)), "another-site", "S1 S2 S3 S4 S5"),
        (listing(ENDED), "archive", "S1 S2 S3 S4"),
        (listing(OTHER, meta=next_link("/?method=get_downtime")), "first", "S1 S2 S3 S4"),
        (listing(OTHER, (2, 16, 14)), "first", "S1 S2 S3 S4"),
        ("<Downtimes/>", "first", "S1 S2 S3 S4"),
    ],
    ids=range(9),
)
def test_a_list_drops_what_its_registry_cancelled_and_nothing_else(ingest, query_rows, monkeypatch, later, name, left):
    monkeypatch.setattr(clock, "now", lambda: at("2026-06-15"))
    ingest(listing(ENDED, ONGOING, OTHER, PLANNED), "first")
    ingest(later, name)
    assert sorted(row["site"] for row in query_rows("downtimes", JUNE)) == left.split()


def test_withdrawing_a_load_takes_back_what_it_added_changed_and_dropped(ingest, store, query_rows):
    first, second = (entry_for(name, [], name) for name in "ab")
    ingest(listing(ONGOING, OTHER), entry=first)
    before = query_rows("downtimes", JUNE)
    assert "Dropped 1 downtime" in ingest(listing((2, 14, 17), PLANNED), entry=second).notes[0]
    withdraw(store, second.id)
    assert query_rows("downtimes", JUNE) == before


def test_a_mistyped_table_is_withdrawn_and_its_correction_stays(ingest, store, query_rows):
    typo, correction = (entry_for(name, [], name) for name in "ab")
    ingest("site,start,end\nELM,2026-06-02 10:00,2026-06-20 18:00\n", entry=typo)
    ingest("site,start,end\nELM,2026-06-20 10:00,2026-06-20 18:00\n", entry=correction)
    withdraw(store, typo.id)
    assert [row["start"] for row in query_rows("downtimes", JUNE)] == [at("2026-06-20 10:00")]


@pytest.mark.parametrize(
    ("host", "service", "kinds"),
    [
        ("dav", "Pelican origin", ["disk"]),
        ("dav", "XRootD origin server", ["disk"]),
        ("dcache", "dCache", ["disk"]),
        ("dav", "WebDAV.tape", ["tape"]),
        ("srm-tape", "SRMv2", ["tape"]),
        ("dav", "XRootD cache server", ["cache"]),
        ("dav", "Pelican cache", ["cache"]),
        ("dav", "Pelican cache</Name></Service><Service><Name>Pelican origin", ["cache", "disk"]),
        ("dav", "Software Cache", []),
    ],
)
def test_each_service_has_its_kind_and_caches_are_listed_on_request(ingest, query_rows, host, service, kinds):
    ingest(OSG.replace("WebDAV", service).replace("dav.", f"{host}."))
    assert [row["service"] for row in query_rows("downtimes", f"{JUNE}&caches=true")] == kinds
    assert [row["service"] for row in query_rows("downtimes", JUNE)] == [kind for kind in kinds if kind != "cache"]


def test_nested_services_each_get_a_row(ingest, query_rows):
    services = "".join(
        f"<SERVICE><HOSTNAME>{host}</HOSTNAME><SERVICE_TYPE>{kind}</SERVICE_TYPE></SERVICE>"
        for host, kind in (("a.example", "webdav"), ("b.example", "SRM.nearline"), ("c.example", "ARC-CE"))
    )
    ingest(gocdb().replace("<SEVERITY>", f"<SERVICES>{services}</SERVICES><SEVERITY>"))
    found = [(row["host"], row["service"]) for row in query_rows("downtimes", JUNE)]
    assert found == [("a.example", "disk"), ("b.example", "tape")]


def test_a_download_follows_the_pages_on_its_own_server(serve, ingest, query_rows, tmp_path):
    registry, pages = Flask("registry"), [[ONGOING], [OTHER], []]

    @registry.get("/")
    def answer():
        page = int(request.args.get("page", 0))
        return listing(
            *pages[page], meta=next_link(f"{request.args.get('to', '')}/?method=get_downtime&amp;page={page + 1}")
        )

    address = serve(registry)
    downloads.fetch(Download(url=address), tmp_path / "list")
    ingest((tmp_path / "list").read_bytes())
    assert [row["site"] for row in query_rows("downtimes", JUNE)] == ["S2", "S3"]
    with pytest.raises(InputError, match="another server"):
        downloads.fetch(Download(url=f"{address}/?to={serve(registry)}"), tmp_path / "list")
