import ipaddress
import random

import pyarrow as pa

from data.feeds import labels
from data.store import db


def spelled(label, texts):
    return db.table(f"SELECT {label('text')} FROM texts", texts=pa.table({"text": list(texts)}))[0].to_pylist()


def test_an_ipv6_address_has_one_spelling():
    draw = random.Random(1)
    groups = ([draw.choice([0, 0, 1, 0xA0, 0xDB8]) for _ in range(8)] for _ in range(500))
    addresses = [ipaddress.IPv6Address(":".join(f"{group:x}" for group in some)) for some in groups]
    for write in (str, lambda address: address.exploded.upper(), "[{}]:443".format, "davs://[{}]/x".format):
        assert spelled(labels.host, map(write, addresses)) == list(map(str, addresses))


def test_an_ipv4_address_written_as_ipv6_is_the_same_host():
    forms = ["192.0.2.7:1094", "[::ffff:192.0.2.7]", "::FFFF:c000:0207", "0:0:0:0:0:ffff:192.0.2.7", "[::192.0.2.7]"]
    assert set(spelled(labels.host, forms)) == {"192.0.2.7"}


def test_a_vo_is_named_without_its_group_or_issuer_and_is_never_a_person():
    vos = {
        " /ATLAS/de/Role=production": "atlas",
        "atlas-auth.cern.ch": "atlas",
        "https://cms-auth.web.cern.ch/": "cms",
        "https://cilogon.org/dune": "dune",
        "vo.cta.in2p3.fr": "vo.cta.in2p3.fr",
        "Belle II": "belle ii",
        "SomeOne@example.org": "<user>",
        "/DC=org/CN=Some One": "<user>",
    }
    assert spelled(labels.vo, vos) == list(vos.values())
