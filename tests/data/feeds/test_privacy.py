"""What is left of a text once the names in it are gone."""

import pytest

from data.feeds.privacy import scrub
from data.store import db
from tests.support.closes import stored_text
from tests.support.messages import message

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


def value(sql, text):
    return db.rows(f"SELECT {sql} FROM (SELECT $text::VARCHAR AS text)", text=text)[0][0]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_goes_whole_and_the_sentence_stays(name):
    for sentence in SENTENCES:
        assert value(scrub("text"), sentence.replace("{}", name)) == sentence.replace("{}", "<DN>")


def test_where_the_end_of_a_name_is_in_doubt_the_sentence_goes():
    assert value(scrub("text"), "mapped /CN=Secret to nobody; try later") == "mapped <DN>; try later"


def test_an_activity_holds_no_name(load, ingest, store, query_rows):
    load([message(activity=f"Sync for {NAMES[1]}")])
    ingest(f"start,end,src,dst,bytes,activity\n2026-06-14,2026-06-15,A,B,1,Copy by {NAMES[2]}\n")
    assert [row["activity"] for row in query_rows("transfers", "by=activity")] == ["Copy by <DN>", "Sync for <DN>"]
    assert "secret" not in stored_text(store).lower()
