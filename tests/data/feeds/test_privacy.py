"""What is left of a text once its names and credentials are gone."""

import json
import random
import string

import pyarrow as pa
import pytest

from data.feeds import eos, fts
from data.feeds.privacy import clean_url, scrub, scrub_label, scrub_record
from data.store import db
from tests.support.closes import parsed, report, stored_text, wlcg
from tests.support.messages import json_lines, message

JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJyb3dhbiJ9.r0wan"
NAMES = [
    "/DC=org/DC=example/CN=Secret Person",
    "/DC=org/O=Centre for Physics and Data/CN=Secret in 't Secret",
    "/DC=org/CN=secret in het secret",
    "/DC=org/CN=Robot: Secret for Secret and Secret at secret/CN=12345",
    "/DC=org/CN=secret was secret/CN=proxy",
    "/DC=org/CN=Secret van der does Secret",
    "/DC=org/CN=Secret; Secret/emailAddress=secret@example.org",
    "CN=secret is secret,OU=Users,DC=example,DC=org",
    'CN="Secret, Secret", O=Example',
    "%2FDC%3Dorg%2FCN%3DSecret%20in%20Secret",
]
SENTENCES = [
    "user {} is not allowed",
    "no right for {} to write /data/file",
    "rejected {} on davs://a.example/file",
    "subject [{}] in use",
    "{} was refused, and {} has expired",
    "no mapping for {}",
]


FILE = "https://a.example:443/data/f.root"
URLS = {
    f"{FILE}?anything=r0wan&more=r0wan": FILE,
    f"{FILE}?r0wan": FILE,
    f"{FILE}#r0wan": FILE,
    f"{FILE};jsessionid=r0wan": FILE,
    f"{FILE}%3Fauthz%3Dr0wan": FILE,
    "root://r0wan@a.example//f": "root://a.example//f",
    "https://me:r0@wan@a.example/f": "https://a.example/f",
    "s3://KEY:r0/wan@a.example/f": "s3://a.example/f",
    "s3://KEY:12r0/wan@a.example/f": "s3://a.example/f",
    "srm://a.example:8443/v2?x=r0wan&SFN=/d/f&y=r0wan": "srm://a.example:8443/v2?SFN=/d/f",
    f"https://a.example/{JWT}/f": "https://a.example/<hidden>/f",
    "https://a.example:443/r0wan@example.org/f": "https://a.example:443/<user>/f",
}
ERRORS = {
    f"token {JWT}: expired": "token <hidden>: expired",
    "Invalid macaroon: MDAxY2xvY2F0aW9uIHIwd2Fu": "Invalid macaroon: <hidden>",
    "Authorization: Basic cjB3YW46cHc=": "Authorization: Basic <hidden>",
    "wrong API key r0wan-123, try again": "wrong API key <hidden>, try again",
    "password: r0wanpw": "password: <hidden>",
    'token "r0wan1" expired': 'token "<hidden>" expired',
    "got {'access_token': 'r0wan1'}": "got {'access_token': '<hidden>'}",
    "sent to https%3A%2F%2Fa%2Ff%3Fsig%3Dr0wan twice": "sent to https%3A%2F%2Fa%2Ff twice",
    "write to o'r0wan@köln.example": "write to <user>",
    "password=r0w": "password=<hidden>",
    "curl -u robot:r0wanpw failed": "curl -u robot:<hidden> failed",
    "rejected, code=3 session='r0wan'": "rejected, code=3 session='<hidden>'",
    'got {"error":"invalid_grant","x":"r0wan"}': 'got {"error":"invalid_grant","x":"<hidden>"}',
    "<Code>Denied</Code><Proof>r0wan</Proof>": "<Code>Denied</Code><Proof><hidden></Proof>",
    "refused 9fK2r0wanXq7Lm3Zt8Vb1Nc6 again": "refused <hidden> again",
    "write to r0wan@example.org.": "write to <user>.",
    "[UserNamePrincipal[r0wan], GidPrincipal[5]]": "[UserNamePrincipal[<user>], GidPrincipal[5]]",
    "cannot read /tmp/x509up_h12_CN_r0wan": "cannot read /tmp/x509up_h12_<hidden>",
    **{f"cannot reach {url}: refused": f"cannot reach {clean}: refused" for url, clean in URLS.items()},
}
HARMLESS_URLS = [
    "davs://a.example:443/store/user/someone/Run3Summer24NanoAODv15/9fK2aXq7Lm3Zt8Vb1Nc6Qw4/1.root",
    "srm://a.example:8443/srm/managerv2?SFN=/pnfs/a.example/data/x.root",
    "root://[2001:db8::1]:1094//data/run=5/aMC@NLO.root",
    "davs://a.example/data/a%20b",
]
HARMLESS = [
    *(f"File not found after 1 attempts: {url}" for url in HARMLESS_URLS),
    "Failed to get a token: Permission denied",
    "no route from pool=pool_01 to dst=se1.a.example:1094",
    "Invalid space token ATLASDATADISK",
    "checksums differ (0cc175b9c0f1b6a831c399e269772661 != 92eb5ffee6ae2fec3ad71c777531578f)",
    "NoFreeSpaceException: space with id=2310037 is full, rc=666 msg=Failed",
    "request 5ad514b4-d1dc-11f0-a079-5e740d617b4b to [>PoolManager@coreDomain] timed out",
    "<Error><Code>NoSuchKey</Code><Message>The key does not exist</Message></Error>",
]


def cleaned(clean, texts):
    return db.table(f"SELECT {clean('text')} FROM texts", texts=pa.table({"text": list(texts)}))[0].to_pylist()


def test_a_name_goes_whole_and_the_sentence_stays():
    texts = [sentence.replace("{}", name) for name in NAMES for sentence in SENTENCES]
    assert cleaned(scrub, texts) == [sentence.replace("{}", "<DN>") for sentence in SENTENCES] * len(NAMES)


def test_where_the_end_of_a_name_is_in_doubt_the_sentence_goes():
    assert cleaned(scrub, ["mapped /CN=Secret to nobody; try later"]) == ["mapped <DN>; try later"]


@pytest.mark.parametrize(("clean", "cases", "harmless"), [(clean_url, URLS, HARMLESS_URLS), (scrub, ERRORS, HARMLESS)])
def test_only_the_harmless_parts_stay(clean, cases, harmless):
    assert cleaned(clean, cases) == list(cases.values())
    assert cleaned(clean, [*cases.values(), *harmless]) == [*cases.values(), *harmless]


@pytest.mark.parametrize("alphabet", ["0123456789abcdef", string.ascii_letters + string.digits + "-_"])
def test_random_tokens_go_without_any_word_that_announces_them(alphabet):
    draw = random.Random(1)
    tokens = ["".join(draw.choices(alphabet, k=40)) for _ in range(500)]
    results = cleaned(scrub, (f"refused {token} again" for token in tokens))
    assert results.count("refused <hidden> again") >= 495


def test_a_label_holds_no_name_path_or_token():
    labels = {
        "some.one@example.org analysis": "<user> analysis",
        "copy of /home/someone": "copy of <path>",
        "Donne\u0301es": "Données",
        "user.someone.ntuples": "<path>",
        f"with {JWT}": "with <hidden>",
        **{text: text for text in ("Data Consolidation", "T0 Export", "Input/Output", "Données (2026)", "DC24_x")},
    }
    assert cleaned(scrub_label, labels) == list(labels.values())


def test_a_rejected_record_loses_its_secrets_and_stays_readable():
    person = {"user": "r0wan", "cred_id": "r0wan", "job_metadata": {"email": "r0wan", "note": f"with {JWT}"}}
    records = [
        *(message(error=text, **person) for text in ERRORS),
        *(message(src_url=url, file_metadata={"request_id": "0f" * 16}) for url in URLS),
        wlcg(user="r0wan", user_dn=None),
    ]
    texts = [*map(json.dumps, records), report(sec_name="r0wan", sec_info="", path="/eos/x?authz=r0wan").strip()]
    results = cleaned(scrub_record, texts)
    assert [text for text in results if "r0" in text] == []
    assert parsed(*results) == parsed(*texts)
    assert cleaned(scrub_record, results) == results


@pytest.mark.parametrize(
    ("feed", "text"),
    [
        (fts.FEED, json.dumps(message(odd="r0wan", job_metadata={"who": ["r0wan"]}))),
        (eos.FEED, report(sec_role="r0wan", sec_info="").strip()),
    ],
    ids=["fts", "eos"],
)
def test_a_record_that_a_feed_rejects_keeps_only_the_texts_that_it_reads(feed, text):
    [result] = cleaned(lambda column: scrub_record(column, feed.fields), [text])
    assert "r0wan" not in result
    assert parsed(result) == parsed(text)


def test_no_file_of_a_store_holds_a_secret(ingest, store):
    attempts = [*(message(error=text) for text in ERRORS), *(message(dst_url=url) for url in URLS)]
    attempts.append(message(vo="R0wan@example.org"))
    rejects = [attempt | {"tr_timestamp_complete": 1, "odd": "r0wan"} for attempt in attempts]
    result = ingest(json_lines(attempts + rejects))
    assert result.total("loaded") == result.total("set_aside") == len(attempts)
    assert "r0w" not in stored_text(store).lower()


def test_an_activity_holds_no_name(load, ingest, store, query_rows):
    load([message(activity=f"Sync for {NAMES[1]}")])
    ingest(f"start,end,src,dst,bytes,activity\n2026-06-14,2026-06-15,A,B,1,Copy by {NAMES[2]}\n")
    assert [row["activity"] for row in query_rows("transfers", "by=activity")] == ["Copy by <DN>", "Sync for <DN>"]
    assert "secret" not in stored_text(store).lower()
