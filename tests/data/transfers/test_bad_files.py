from urllib.parse import urlsplit

import pytest

from data.transfers.read.bad_files import to_rucio_list
from tests.support.messages import at, message

DAY = "from=2026-06-15&to=2026-06-15"
FILE = "davs://a.example:443/rucio/mc/0a/1b/events.root"
MISSING = "SOURCE [2] HTTP 404 : File not found"
DENIED = "SOURCE [13] HTTP 403 : Permission refused"


def tries(error=MISSING, count=3):
    return [message(f"2026-06-15 1{hour}:00", src_url=FILE, error=error) for hour in range(count)]


def test_a_lost_file_is_listed_with_its_last_error_and_the_site_that_served_it(load, query_rows):
    other = message("2026-06-15 13:00", src_url="root://c.example//pnfs/atlas/mc/0a/1b/events.root", src="c.example")
    load([*tries(), other, message(error=MISSING)])
    assert query_rows("bad_files", DAY) == [
        {
            "site": "a.example",
            "file": FILE,
            "failures": 3,
            "cause": "missing file",
            "first": at("2026-06-15 10:00"),
            "last": at("2026-06-15 12:00"),
            "error": MISSING,
            "lost": True,
            "served_by": "c.example",
        }
    ]
    assert query_rows("bad_files", f"{DAY}&src=c.example") == []


@pytest.mark.parametrize(
    ("messages", "lost"),
    [
        (tries(count=2), []),
        (tries("Operation timed out"), []),
        (tries("DESTINATION [2] HTTP 404 : File not found"), []),
        ([*tries(), message("2026-06-17 09:00", src_url=FILE)], []),
        ([*tries(), message("2026-06-15 09:00", src_url=FILE)], [True]),
        (tries("SOURCE CHECKSUM MISMATCH User defined checksum and source checksum do not match"), [True]),
        (tries("SOURCE SRM_FILE_UNAVAILABLE"), [False]),
        (tries(DENIED), []),
        ([*tries(DENIED), message("2026-06-15 11:30")], [False]),
    ],
)
def test_only_a_replicas_own_lasting_trouble_counts(load, query_rows, messages, lost):
    load(messages)
    assert [row["lost"] for row in query_rows("bad_files", DAY)] == lost
    assert len(query_rows("bad_files", f"{DAY}&lost=true")) == sum(lost)


def test_rucios_list_holds_nothing_but_whole_urls():
    srm = "srm://a.example:8443/srm/managerv2?SFN=/pnfs/f"
    files = [
        f"{FILE}?copy_mode=pull",
        FILE,
        srm,
        "mc:events.root",
        "root://a.example//eos/user/<user>/f",
        f"{FILE}\nx:y",
    ]
    assert to_rucio_list(files) == f"{FILE}\n{srm}\n"


@pytest.mark.parametrize(
    ("url", "media", "is_listed"),
    [
        ("davs://door2.a.example:443/rucio/mc/0a/1b/events.root", "DISK", False),
        ("root://door2.a.example//rucio/mc/0a/1b/events.root?xrd.wantprot=gsi", "DISK", False),
        ("srm://a.example:8443/srm/managerv2?SFN=/rucio/mc/0a/1b/events.root", None, False),
        ("davs://door2.a.example:443/rucio/mc/0a/1b/events.root", "TAPE", True),
        ("davs://a.example:443/scratch/mc/0a/1b/events.root", "DISK", True),
        ("davs://c.example:443/rucio/mc/0a/1b/events.root", "DISK", True),
    ],
)
def test_a_replica_that_another_door_has_served_since_is_not_lost(load, ingest, query_rows, url, media, is_listed):
    ingest("site,hosts\nALDER,a.example\n")
    read = message("2026-06-15 13:00", src=urlsplit(url).hostname, src_url=url, file_metadata={"src_type": media})
    load([*(one | {"file_metadata": {"src_type": "DISK"}} for one in tries()), read])
    assert [row["file"] for row in query_rows("bad_files", DAY)] == ([FILE] if is_listed else [])
