"""Why no feed took a record: what is wrong with it, or what it is."""

import json
import re
from collections.abc import Callable
from typing import Any

from ..feeds.feed import ENVELOPES, REPORT_OPENING
from .framing import LONGEST_RECORD

Record = dict[str, Any]


def _has(*names: str) -> Callable[[Record], bool]:
    return lambda record: all(name in record for name in names)


def _of_type(*types: str) -> Callable[[Record], bool]:
    return lambda record: isinstance(metadata := record.get("metadata"), dict) and metadata.get("type") in types


def _is_domain_list(record: Record) -> bool:
    return bool(record) and all("." in name and isinstance(sites, list) for name, sites in record.items())


_KNOWN = (
    (_has("remote", "version", "data"), "a raw XRootD packet from a shoveler: load a collector's file closes instead"),
    (_has("event_type"), "a Rucio event, which repeats what FTS reports: load FTS's completion messages instead"),
    (_of_type("tpc"), "an XRootD third-party-copy event: only file closes are supported"),
    (_of_type("metric"), "an XRootD cache event: only file closes are supported"),
    (_has("msgType"), "a dCache billing record, which is not supported"),
    (_has("bytes_in", "bytes_out"), "a dCache transfer from wlcgConverter 1, which is not supported"),
    (_has("transferred_volume"), "a dCache transfer from wlcgConverter 2, which is not supported"),
    (_has("header", "body"), "a message as stompclt queues it: drain that queue with `gridboard collect`"),
    (_is_domain_list, "CRIC's list of domains, which gives all of ac.uk to one site: load its services instead"),
)


def why_unknown(text: str) -> str:
    if len(text) > LONGEST_RECORD:
        return f"longer than the limit of {LONGEST_RECORD:,} characters for one record"
    if re.match(REPORT_OPENING, text):
        return "keys and values, but not an EOS report: it has neither log nor cts"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if re.match(r"\{\s*'", text):
            return "not valid JSON: it has single quotes, as Python prints them and GLED did before August 2012"
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        return "not valid JSON: nested too deeply, or with an absurd number"
    records = [record for envelope in ENVELOPES if isinstance(record := _inside(value, envelope), dict)]
    known = (what for matches, what in _KNOWN if any(map(matches, records)))
    return next(known, "valid JSON, but not a message of any supported feed")


def _inside(value: Any, envelope: str) -> Any:
    for key in filter(None, envelope.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value
