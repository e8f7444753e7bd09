import re

import pyarrow as pa

from data.store import db
from data.transfers.error_classes import with_causes
from data.transfers.error_patterns import with_patterns

PULL = "TRANSFER ERROR: Copy failed (3rd pull). Last attempt: "


def described(*messages, scope=""):
    rows = pa.table({"n": range(len(messages)), "error": messages, "error_scope": [scope] * len(messages)})
    return db.rows(
        f"SELECT pattern, cause, side FROM ({with_causes(with_patterns('FROM rows'))}) ORDER BY n", rows=rows
    )


SAME = [
    ("No such file davs://a.example:443/x/1.root", "No such file root://b.example.org//store/é/2.root?a=b"),
    ("cannot open /pnfs/a/b.root: denied", "cannot open /eos/x/y/z/17.dst: denied"),
    ("cannot open AOD.123._0001.pool.root.1 now", "cannot open other.root now"),
    ("cannot stat `/home/ann' in {/data/a} or x,/data/b", "cannot stat `/home/bob' in {/data/c} or x,/data/d"),
    ("<Key>user/ann</Key> lacks user.ann:analysis", "<Key>thesis</Key> lacks group.phys-top.ntuples"),
    ("failed for ann/plots again", "failed for my-thesis/draft.v2 again"),
    ("Unable to connect to se01.example.org:2811", "Unable to connect to dav.cern.ch"),
    ("Unable to connect to 192.0.2.7:20001 in time", "Unable to connect to [2001:db8::a:b]:443 in time"),
    ("to 2001:DB8:10:400D:92E2:BAFF:FE4E:BBA0:21563 failed", "to 2001:db8::d:24418 failed"),
    ("request 5ad514b4-d1dc-11f0-a079-5e740d617b4b lost", "request abcdefab-dead-beef-abcd-abcdefabcdef lost"),
    ("checksums differ (0a1b2c3d != 00000001)", "checksums differ (deadbeef != 4c62981)"),
    ("needs 1.5 GB, has 12 MB", "needs 20000 bytes, has 3TiB"),
    ("expired 2026-06-15T12:05:00Z", "expired Mon Jun 15 12:05:00 2026"),
    ("HTTP 403 : refused after 1 attempts", "HTTP 403 : refused after 10 attempts"),
    ("timeout after 300 seconds", "timeout after 3600 seconds"),
    ("TRANSFER_FAILED:SOURCE [2] No such file\n", "SOURCE   No such file"),
    ("[gfalt_copy_file][perform_copy] Auth failed", "Auth failed"),
    ("no reply from [>PoolManager@head01Domain]", "no reply from [>PoolManager@dCacheDomain]"),
    ("user a@example.org is invalid", "user b.c@example.com is invalid"),
]
DIFFERENT = [
    [f"{PULL}copy HTTP {code} : Refused" for code in (403, 404, 500, 507)],
    [f"{PULL}curl error ({code}): failed" for code in (7, 28, 35, 56)],
    [f"curl: ({code}) failed" for code in (7, 28)],
    [f"failure: rejected GET: {code} from davs://a.example/f" for code in (401, 403)],
    [f"Remote copy failed with status code {code}" for code in (401, 503)],
    [f"server said HTTP/1.1 {code}" for code in (502, 504)],
    [f"Server responded with an error: [{code}] sorry" for code in (3010, 3011)],
    [f"write failed (errno={code})" for code in (5, 28)],
    [f"GridFTP-Errno: {code} End" for code in (2, 13)],
    [f"{kind} checksum not supported" for kind in ("ADLER32", "MD5")],
    ["Input/output error", "read/write error", "SSL/TLS error"],
    [f"Request to [>{service}@coreDomain] timed out." for service in ("PoolManager", "PnfsManager")],
    ["Copy failed (3rd pull)", "Copy failed (3rd push)"],
]


def test_what_varies_is_masked():
    patterns = [row[0] for row in described(*(message for pair in SAME for message in pair))]
    assert patterns[::2] == patterns[1::2]


def test_what_names_the_cause_is_kept():
    patterns = [row[0] for row in described(*(message for group in DIFFERENT for message in group))]
    assert [pattern for pattern in patterns if patterns.count(pattern) > 1] == []


PRIVATE = [
    "No such file /home/a/My Rowan Plots final.h5",
    "No such file /home/a/notes by rowan/x",
    "No such file /home/a/Thesis Rowan",
    "No such file /data/run,rowan,final/x",
    "No such file /data/plots(v2)rowan",
    "No such file davs://a.example/data/plots(v2)rowan",
    "No such file C:\\Users\\rowan\\x",
    "Could not read Rowan_Pay.PDF in time",
    "Could not read draft-by_rowan.h5 in time",
    "Could not open rowan_draft for writing",
    "cannot stat 'by rowan'",
    "Permission denied: user rowan is over quota",
    "User Ash Rowan is not authorized",
    "Access denied for rowan",
    "Login failed for rowan",
    "refused uid=12 (rowan)",
]


def test_a_pattern_holds_no_path_or_name():
    assert [row[0] for row in described(*PRIVATE) if "rowan" in row[0].lower()] == []


def test_the_words_after_a_path_or_a_user_stay():
    kept = ["{} Permission denied", "copy {} to {} failed", "{}: Stale handle in I/O", "User defined sum of {} differs"]
    messages = [text.replace("{}", "/data/dir") for text in kept]
    assert [row[0] for row in described(*messages)] == [re.sub("{}:?", "<path>", text) for text in kept]


def test_a_failure_without_words_has_a_pattern_too():
    assert {row[0] for row in described("", None, " ")} == {"(no message)"}
