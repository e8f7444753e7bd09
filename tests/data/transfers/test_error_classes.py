import pytest

from data.transfers.error_classes import CLASSES, RULES, SIDES, advise
from tests.data.transfers.test_patterns import PULL, described

PUSH = "TRANSFER ERROR: Copy failed (3rd pull, 3rd push). Last attempt: "
XROOTD = "Error on XrdCl::CopyProcess::Run(): [ERROR] Server responded with an error: "
CASES = [
    (f"{PULL}copy HTTP 507 : Insufficient Storage", "TRANSFER", "no space", "destination"),
    (f"{PULL}failure: rejected GET: 500 Internal Server Error", "TRANSFER", "server error", "source"),
    (f"{PULL}curl error (56): Connection reset by peer", "TRANSFER", "connection", "in transit"),
    ("Result HTTP 404 : File not found after 1 attempts", "SOURCE", "missing file", "source"),
    ("Connection timed out", "DESTINATION", "timeout", "destination"),
    ("Destination file exists and overwrite is not enabled", "DESTINATION", "file exists", "user"),
    ("DESTINATION OVERWRITE File already exists", "DESTINATION", "file exists", "user"),
    ("DESTINATION [17] Destination file exists", "", "file exists", "user"),
    ("System error in mkdir: File exists", "DESTINATION", "server error", "destination"),
    ("Transfer canceled by the user", "TRANSFER", "cancelled", "user"),
    ("Transfer canceled because the performance marker timeout was exceeded", "TRANSFER", "timeout", "in transit"),
    ("The proxy credential expired 5 minutes ago", "SOURCE", "expired credential", "user"),
    ("SSL certificate problem: certificate has expired", "SOURCE", "certificate", "source"),
    ("Something never seen before", "TRANSFER", "unclassified", "unclassified"),
    # FTS and gfal2
    ("Transfer process died with: Aborted", "AGENT", "fts error", "fts"),
    ("No space left on device", "AGENT", "fts error", "fts"),
    ("AGENT [4] Unknown exception", "", "fts error", "fts"),
    ("Source and user-defined MD5 checksum do not match (0a != 0b)", "TRANSFER", "checksum", "source"),
    ("User-defined and destination ADLER32 checksum do not match (1a != 1b)", "TRANSFER", "checksum", "destination"),
    ("Source and destination file size mismatch", "DESTINATION", "checksum", "destination"),
    ("No FTS server has updated the transfer status for 600 s. Probably stalled", "", "timeout", "in transit"),
    ("STAGING [110] bring-online timeout has been exceeded", "", "file unavailable", "source"),
    # davix and curl
    ("Result curl error (56): Failure when receiving data from the peer", "DESTINATION", "connection", "destination"),
    ("Result curl error (52): Server returned nothing (no headers, no data)", "SOURCE", "connection", "source"),
    ("Result curl error (35): SSL connect error after 1 attempts", "SOURCE", "certificate", "source"),
    ("Result Domain name resolution failed after 1 attempts", "DESTINATION", "name resolution", "destination"),
    (f"{PULL}copy HTTP 500 : Unexpected server error: 500", "TRANSFER", "server error", "destination"),
    (f"{PUSH}copy HTTP 500 : Unexpected server error: 500", "TRANSFER", "server error", "source"),
    (f"{PULL}Could not get the delegation id: HTTP 404", "TRANSFER", "server error", "destination"),
    # dCache
    (f"{PULL}No write pools online for [net=192.0.2.1,protocol=Http/1]", "TRANSFER", "no space", "destination"),
    (f"{PUSH}Failed to select pool: No read pools online", "TRANSFER", "file unavailable", "source"),
    (f"{PUSH}rejected PUT: 403 Forbidden", "TRANSFER", "permission", "destination"),
    (f"{PULL}Too many attempts to select pool", "TRANSFER", "server error", "destination"),
    (f"{PULL}socket timeout on GET (received 12 B of data): Read timed out", "TRANSFER", "timeout", "in transit"),
    (f"{PULL}Transfer was forcefully killed", "TRANSFER", "server error", "destination"),
    ("530 Login failed: connection limit reached", "SOURCE", "overload", "source"),
    # StoRM
    (f"{PULL}Error fetching https://a.example/f: status code: 403", "TRANSFER", "permission", "source"),
    (f"{PULL}SSLHandshakeException while fetching: PKIX path building failed", "TRANSFER", "certificate", "in transit"),
    ("[SE][StatusOfPutRequest][SRM_NO_FREE_SPACE] none left", "", "no space", "destination"),
    # XRootD and EOS
    (f"{PULL}Remote side failed with status code 404", "TRANSFER", "missing file", "source"),
    (f"{PUSH}Remote side failed with status code 503", "TRANSFER", "overload", "destination"),
    (f"{PULL}Internal transfer failure, HTTP library failure=Couldnt connect", "TRANSFER", "connection", "in transit"),
    (f"{PULL}the stored file does not match the provided targetsize", "TRANSFER", "checksum", "destination"),
    (f"{XROOTD}[3011] Unable to open /a/b", "TRANSFER", "missing file", "source"),
    (f"{XROOTD}[3005] Unable to create /a/b; read-only file system", "TRANSFER", "server error", "destination"),
    (f"{XROOTD}[3010] Unable to open /a/b (source)", "TRANSFER", "permission", "source"),
]


@pytest.mark.parametrize(("text", "scope", "cause", "side"), CASES)
def test_class_and_side(text, scope, cause, side):
    assert described(text, scope=scope)[0][1:] == (cause, side)


def test_every_class_and_side_has_advice_of_its_own():
    assert {rule.cause for rule in RULES} | {"unclassified"} == CLASSES.keys()
    assert len({advise(cause, "source").check for cause in CLASSES}) == len(CLASSES)
    assert len({advise("timeout", side).who for side in SIDES}) == len(SIDES)
