"""What the tests of health, monitoring and the doctor share."""

from datetime import timedelta
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from data.collector import status
from data.collector.jobs import Job
from data.core import clock


def ago(**length):
    return clock.now() - timedelta(**length)


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def report_jobs(store):
    jobs = [Job('fts "main"', print, state="working"), Job("eos", print, state="failing", detail="<b>Refused</b>")]
    status.write(store.root, jobs, clock.now())


def flip_bit(path, at=None):
    """Damages a file in place: by default in its first data page, where no reader of footers looks."""
    content = bytearray(Path(path).read_bytes())
    content[20 if at is None else at] ^= 1
    Path(path).write_bytes(content)
