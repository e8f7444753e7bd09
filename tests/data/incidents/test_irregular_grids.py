"""Small, uneven grids with many faults at once. No verdict on them is known, but each must hold together."""

import random
from collections import Counter
from datetime import timedelta
from urllib.parse import urlencode

import pytest

from data.core.clock import iso
from data.incidents.incident import Incident
from tests.support.grids import START, TIMEOUT
from tests.support.messages import message

LOST = "SOURCE [2] HTTP 404 : File not found"
ERRORS = [TIMEOUT, LOST, "DESTINATION HTTP 507 : no space left", "401: the certificate has expired", "HTTP 500 : Oops"]
LABELS = {"vo": ["atlas", "cms"], "ipver": ["ipv4", "ipv6"], "endpnt": ["fts1.example", "fts2.example"]}
SECONDS = {"slow": 200, "fast": 2}
WINDOW = "from=2026-06-15&to=2026-12-31"


def draw_messages(chance):
    """Draws jobs on links that differ in how busy they are and in when they start up."""
    sites = [f"{name}.example" for name in "abcdefg"[: chance.randint(2, 7)]]
    minutes, background = chance.choice([4, 8, 20, 40]) * 60, chance.choice([0, 0.03, 0.2])
    links = [(*chance.sample(sites, 2), chance.choice([0, 0, chance.uniform(0, minutes)])) for _ in sites * 3]
    faults = [draw_fault(chance, sites, minutes) for _ in range(chance.randint(2, 14))]
    for src, dst, first in chance.choices(links, [chance.random() ** 3 for _ in links], k=chance.choice([150, 600])):
        job = {"src": src, "dst": dst, **{name: chance.choice(values) for name, values in LABELS.items()}}
        minute = chance.uniform(first, minutes)
        kinds = {kind: error for where, a, b, kind, error in faults if a <= minute < b and where <= job.items()}
        for _ in range(0 if "silent" in kinds else chance.choice([1, 1, 1, 2, 8])):
            end = START + timedelta(minutes=minute + chance.random())
            seconds = next((SECONDS[kind] for kind in kinds if kind in SECONDS), 20) * chance.lognormvariate(0, 0.4)
            fields = {"error": kinds.get("fails") or (chance.choice(ERRORS) if chance.random() < background else "")}
            if "files" in kinds:
                fields = {"error": LOST, "src_url": f"davs://{src}/lost-{chance.randrange(3)}"}
            yield message(end, end - timedelta(seconds=seconds), 10**9, job_id=f"job-{minute}", **job, **fields)


def draw_fault(chance, sites, minutes):
    labels = {"src": sites, "dst": sites, **LABELS}
    where = {(name, chance.choice(values)) for name, values in labels.items() if chance.random() < 0.3}
    start, kind = chance.uniform(-60, minutes), chance.choice(["fails", "fails", "slow", "fast", "silent", "files"])
    return where, start, start + chance.choice([10, 40, 120, 600, 3000]), kind, chance.choice(ERRORS)


def to_daily_rows(messages):
    """Sums the messages into a table in which each of their half hours is a day."""
    counts = Counter()
    for sent in messages:
        day = START + timedelta(days=(sent["tr_timestamp_complete"] / 1000 - START.timestamp()) // 1800)
        ends = (sent[url].split("/")[2].removesuffix(":443") for url in ("src_url", "dst_url"))
        key = f"{day:%F},{day + timedelta(days=1):%F},{','.join(ends)},{sent['vo']}"
        counts[key, bool(sent["t__error_message"])] += 5
    keys = sorted({key for key, _ in counts})
    return "start,end,src,dst,vo,bytes,succeeded,failed\n" + "".join(
        f"{key},1,{counts[key, False]},{counts[key, True]}\n" for key in keys
    )


# With 21 a long fault is reopened, with 107 a slow link has hardly any past, and with 368 one direction has no traffic.
@pytest.mark.parametrize("seed", [*range(8), 21, 107, 368])
@pytest.mark.parametrize("as_rows", [False, True])
def test_the_filters_of_every_incident_give_its_counts(load, ingest, query_rows, seed, as_rows):
    messages = list(draw_messages(random.Random(seed)))
    if as_rows:
        ingest(to_daily_rows(messages))
    else:
        load(messages)
    for incident in map(Incident.model_validate, query_rows("incidents", WINDOW)):
        span = {"from": iso(incident.span.start), "to": iso(incident.span.end)}
        [totals] = query_rows("transfers", urlencode(incident.filters() | span, doseq=True))
        assert (incident.failed, incident.succeeded) == (totals["failed"], totals["succeeded"]), incident.title
        assert incident.kind == "silence" or incident.failed or incident.slowdown > 1
