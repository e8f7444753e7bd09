import pytest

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
def test_what_is_unreadable_is_set_aside(ingest, content, reason):
    [example] = ingest(content).examples
    assert reason in example["reason"]
