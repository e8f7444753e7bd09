"""What format 1 stored, once migrated, must be what loading the same messages gives today."""

import hashlib

import pyarrow as pa

from data.feeds import format1
from data.store import db
from tests.support.closes import parsed
from tests.support.messages import message

NO_IDS = {"tr_id": None, "job_id": None, "file_id": None}
# A message's fields, and the columns in which format 1 differed from today.
CASES = [
    ({}, {}),
    ({"endpnt": "FTS-ALDER"}, {}),
    ({"endpnt": "FTS-ALDER", "tr_timestamp_start": 0}, {}),
    ({"endpnt": "FTS-ALDER", "tr_timestamp_start": 5}, {}),
    ({"tr_timestamp_start": 2 * 10**12}, {}),
    ({"tr_timestamp_start": 5, **NO_IDS}, {}),
    ({"endpnt": "", **NO_IDS}, {}),
    (NO_IDS, {}),
    ({"endpnt": ""}, {}),
    ({"vo": "Someone@example.org"}, {"vo": "someone@example.org"}),
    ({"vo": "cms-auth.cern.ch"}, {"vo": "cms-auth.cern.ch"}),
    ({"activity": "/home/someone"}, {"activity": "/home/someone"}),
    ({"error": "no right for some.one@example.org"}, {"error": "no right for some.one@example.org"}),
    (
        {"src": "[2001:db8:0::01]", **NO_IDS},
        {"src_host": "2001:db8:0::01", "src_endpoint": "2001:db8:0::01"},
    ),
    (
        {"dst_url": "s3://KEYID:ab/cd@b.example/f?X-Goog-Signature=abc"},
        {"dst_url": "s3://KEYID:ab/cd@b.example/f?X-Goog-Signature=abc", "dst_host": "keyid", "dst_endpoint": "keyid"},
    ),
]


def old_id(fields):
    keys = [fields["endpnt"], fields["job_id"] or "", fields["file_id"] or ""]
    keys += [fields["tr_timestamp_start"], fields["tr_timestamp_complete"]]
    if not fields["file_id"]:
        keys.append(fields["dst_url"])
    return int.from_bytes(hashlib.md5("|".join(map(str, ["fts", *keys])).encode()).digest()[8:], "little")


def migrated(columns, rows):
    values = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
    return db.table(f"SELECT {values} FROM rows", rows=rows).to_pylist()


def test_records_get_todays_identity_and_values():
    messages = [message(**fields) for fields, _ in CASES]
    today = [row for [row] in parsed(*messages, instance="GIVEN")]
    old = [row | differences for row, (_, differences) in zip(today, CASES, strict=True)]
    rows = pa.Table.from_pylist([row | {"id": 0} for row in old]).drop_columns(["id", *format1.ADDED_TO_RECORDS])
    rows = rows.append_column("id", pa.array(map(old_id, messages), pa.uint64()))
    columns = format1.RECORDS | format1.ADDED_TO_RECORDS
    expected = [{name: row[name] for name in columns} | {"size": row["bytes"] or None} for row in today]
    assert migrated(columns, rows) == expected
    assert today[0]["id"] == old_id(messages[0])


def test_rollups_lose_names_and_odd_spellings():
    row = {
        "src_endpoint": "node1.node1",
        "dst_endpoint": "2001:db8:1::/64",
        "pattern": "SOURCE quota of user rowan is used up",
        "sample": "quota of user rowan is used up token=a1b2c3",
    }
    assert migrated(format1.ENDPOINTS | format1.ERRORS, pa.Table.from_pylist([row])) == [
        {
            "src_endpoint": "unknown",
            "dst_endpoint": "2001:db8:1::/64",
            "pattern": "SOURCE quota of user <user> is used up token=<hidden>",
            "sample": "quota of user rowan is used up token=<hidden>",
        }
    ]
