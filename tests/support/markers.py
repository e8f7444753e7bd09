"""Input for every registered feed, with a marker planted in each of its text fields in turn.

A marker is a path, appended to the field's value. It names its feed and field, so a test can say which one leaked.
"""

import copy
import csv
import io
import json
import re
from string import Formatter

from data.feeds.feed import FileFeed, MessageFeed, TableFeed
from data.registry import FEEDS
from tests.support import closes, pipeline_entries
from tests.support.messages import message

SECRET, LABEL = "zqsecret", "zqlabel"
# The fields that a public server may show: names of places, experiments, software and pipelines. All others are secret.
LABELS = {
    *("site", "src", "dst", "farm", "rse", "cms_name", "host", "service", "instance", "technology", "vo", "user_vo"),
    *("sec.vorg", "job_id", "file_id", "pipeline", "namespace", "project", "region", "cluster", "run_id", "runid"),
    *(".applicationId", ".namespaceId", ".runId", "project_id", "stream", "process", "variation", "tag", "period"),
    *("release", "input_release", "condalias", "quality", "kind", "subfederation"),
}
_RUN = {"runid": "r2", "status": "FAILED", "instance": "prod", "pipeline": "orders", "streaming": False}
# For each message feed, functions that each make another message. Fields that a feed declares are added to them.
_MESSAGES = {
    "fts": [lambda: message(error="No such file /data/a", user_dn="/CN=a", file_metadata={"name": "a", "scope": "b"})],
    "xrootd": [closes.wlcg, closes.osg],
    "eos": [closes.report_fields],
    "alice": [lambda: closes.rates({"There_OUT": 1.0})],
    "pipeline-logs": [lambda: pipeline_entries.entry("2026-06-15 12:05", "Pipeline 'orders' failed. No file /data/a")],
    "cdap": [lambda: _RUN | {"start": closes.END - 60, "end": closes.END}],
}
_CELLS = {
    "start": "2026-06-15 12:00",
    "end": "2026-06-15 13:00",
    "hosts": "c.example",
    "networks": "",
    "tier": "2",
    "kind": "pointer",
    "collection": "/store/run",
    "stream": "stream",
}
_STATUSES = {"runs": "FAILED", "replicas": "imported"}
# Formats of their own. Each `{field}` is where that field's marker goes.
_FILES = [
    '{{"SITE-C{site}": {{"rc_tier_level": 2, "country": "Here{country}", "contact": "a{contact}"}}}}',
    '<root><vo>cms</vo><atp_site name="SITE-V{site}"><service hostname="v.example" endpoint="davs://v.example/a{url}"/>'
    '<group type="CMS_Site" name="T2_V{cms_name}"/></atp_site></root>',
    '<results><DOWNTIME ID="{id}1"><HOSTNAME>a.example{host}</HOSTNAME><SERVICE_TYPE>webdav{service}</SERVICE_TYPE>'
    "<HOSTED_BY>a.example{site}</HOSTED_BY><SEVERITY>OUTAGE</SEVERITY><DESCRIPTION>Disks{description}</DESCRIPTION>"
    "<START_DATE>1781517600</START_DATE><END_DATE>1781532000</END_DATE></DOWNTIME></results>",
    "RSE{rse}\tdata{scope}\tfile{name}\tab{checksum}\t5\t2026-06-01 10:00:00\ta/b{path}\t2026-06-01 10:00:00\tA\n",
    '{{"tt{process}": {{"nominal{variation}": {{"files": [{{"path": "https://a.example/a{path}", "nevts": 5}}]}}}}}}',
]


def marker(feed, field):
    kind = LABEL if field in LABELS else SECRET
    return f"/{kind}/{kind}-{feed}-{field}-end"


def secrets_in(text):
    """Returns the secret markers that a text shows, whole or in part."""
    return set(re.findall(rf"{SECRET}-[\w.-]*?-end", text, re.I) or re.findall(SECRET, text, re.I))


def write_inputs(folder):
    """Writes the files, whose names are secret too, and returns their paths."""
    contents = [content for feed in FEEDS for content in _WRITERS[type(feed)](feed)]
    paths = [folder / f"{SECRET}-file-name-end-{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    return paths


def _text_fields(tree, path=()):
    """Yields the path to each text in a message, or to each VARCHAR in a feed's structure."""
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _text_fields(value, (*path, name))
        elif isinstance(value, str) and value not in ("BIGINT", "BOOLEAN", "DOUBLE"):
            yield (*path, name)


def _messages(feed):
    assert feed.name in _MESSAGES, f"Add a message of the feed {feed.name} to {__name__}."
    records = []
    for make in _MESSAGES[feed.name]:
        records.append(make())
        for *parents, name in sorted({*_text_fields(make()), *_text_fields(feed.fields)}):
            records.append(inner := copy.deepcopy(make()))
            for parent in parents:
                inner[parent] = inner.get(parent) or {}
                inner = inner[parent]
            inner[name] = f"{inner.get(name, 'a')}{marker(feed.name, name)}"
    yield "".join(json.dumps(record) + "\n" for record in records)


def _table(feed):
    columns, output = feed.spec.columns, io.StringIO()
    writer = csv.writer(output)
    writer.writerow(column.name for column in columns)
    for number, marked in enumerate([None, *(column for column in columns if column.type == "text")]):
        known = _CELLS | {"status": _STATUSES.get(feed.name), "collection": f"/store/run{number}"}
        defaults = {"text": f"a{number}", "count": "1", "time": _CELLS["start"]}
        cells = {column.name: known.get(column.name, defaults[column.type]) for column in columns}
        if marked:
            cells[marked.name] += marker(feed.name, marked.name)
        writer.writerow(cells.values())
    yield output.getvalue()


def _files(feed):
    blanks = {text: {field: "" for _, field, _, _ in Formatter().parse(text) if field} for text in _FILES}
    own = [text for text in _FILES if feed.claims(text.format(**blanks[text]).encode())]
    assert own, f"Add a file of the feed {feed.name} to {__name__}."
    for text in own:
        for field in blanks[text]:
            yield text.format(**blanks[text] | {field: marker(feed.name, field)})


_WRITERS = {MessageFeed: _messages, TableFeed: _table, FileFeed: _files}
