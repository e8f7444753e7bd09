"""A fault as a row of the ledger: its verdict, its counts, and both in words."""

from typing import Any
from urllib.parse import urlencode

import orjson
import pyarrow as pa

from ..core import units
from ..topology.sites import UNKNOWN
from ..transfers.error_classes import (
    DESTINATION,
    FTS,
    IN_TRANSIT,
    SOURCE,
    UNCLASSIFIED,
    USER,
    Advice,
    advise,
    causes_of,
)
from ..transfers.error_patterns import NO_MESSAGE
from .cells import CONDITIONS, Scale, Suspect, rank
from .fault import Fault
from .incident import SCHEMA, Incident, TopError, describe_condition

_TIME = pa.timestamp("us")
LEDGER_SCHEMA = pa.schema(
    [
        *SCHEMA,
        ("recovered", _TIME),  # when the evidence of its end was complete
        ("due", _TIME),  # for a silence that is only foreseen
        ("pace", pa.float64()),  # of a silence, in attempts a second
        ("resolution", pa.string()),
        ("retired", pa.int64()),  # the step after which it could no longer change
        ("trouble", pa.string()),
        ("suspect", pa.string()),  # as JSON
        ("subject", pa.string()),  # equal for occurrences of the same thing
        ("affected", pa.int64()),  # the attempts that `shares` counts
        ("shares", pa.string()),  # JSON: the failures that it explains, by link and by each label
    ]
)
_TOP_ERRORS = 3
_NAMED_SHARE, _ENDPOINT_SHARE, _MEDIA_SHARE = 0.5, 0.1, 0.9  # of its failures
_ROLES = {"src": SOURCE, "dst": DESTINATION}
_PEERS: dict[str, str] = {SOURCE: "destinations", DESTINATION: "sources"}
_PAIRS = {"ip_version": ("4", "6"), "auth": ("token", "certificate"), "media": ("disk", "tape")}
_OTHER_VALUES = {(name, pair[n]): pair[1 - n] for name, pair in _PAIRS.items() for n in (0, 1)}
_MIN_BESIDE = 10  # attempts, for the traffic beside a fault to have a success rate worth quoting
_SLOW = "Check the load on the storage's pools, then packet loss and routing on the network path."
_SILENT = "Check whether the traffic was stopped on purpose, and that its jobs are submitted and not stuck in a queue."
_FEED_SILENT = Advice("whoever runs the collector", "Check the Health page, the collector and its broker.")


def to_row(fault: Fault, scale: Scale, retired: int | None) -> dict[str, Any]:
    """Returns a fault's row, without its ids."""
    incident = _name(fault, fault.suspect, scale)
    if fault.alternative:
        other = _name(fault, fault.alternative, scale)
        incident.alternative = f"{other.name} {other.trouble.removesuffix(' on this link alone')}"
    if fault.trouble == "silence":
        incident.expected = round(fault.usual * (fault.last_seen - fault.since))
    else:
        _add_counts(incident, fault)
    changes: list[dict[str, Any]] = [{"time": incident.since, "event": "began", "cause": None}]
    if incident.cause:
        changes[0]["cause"] = fault.causes[0][1]
        changes += [{"time": scale.to_time(t), "event": "cause changed", "cause": c} for t, c in fault.causes[1:]]
    if incident.until:
        changes.append({"time": incident.until, "event": "ended", "cause": None})
    incident.title, incident.evidence = f"{incident.name} {incident.trouble}", describe_evidence(incident)
    incident.who_acts, incident.check_first = _advise(incident, fault)
    return incident.model_dump() | {
        "history": changes,
        "recovered": fault.recovered and scale.to_time(fault.recovered),
        "due": fault.due and scale.to_time(fault.due),
        "pace": fault.usual / scale.bin.width.total_seconds() if fault.trouble == "silence" else None,
        "resolution": scale.bin.name,
        "retired": retired,
        "trouble": fault.trouble,
        "suspect": orjson.dumps(list(fault.suspect)).decode(),
        "subject": " ".join(filter(None, [incident.subject, incident.role, incident.only])).lower(),
        "affected": round(fault.total("affected")),
        "shares": orjson.dumps(
            {label: fault.counts.get(label, {}) for label in ("link", "technology", *CONDITIONS)},
            option=orjson.OPT_SORT_KEYS,
        ).decode(),
    }


def describe_evidence(incident: Incident) -> str:
    """Gives the counts, and beside them what shows that the others are not to blame."""
    if incident.kind == "silence":
        length = units.duration(incident.last_seen - incident.since)
        return f"Nothing for {length}, in which about {incident.expected:,} attempts were due."
    if incident.kind == "slow":
        return (
            f"{incident.succeeded:,} transfers succeeded, {incident.slowdown:.1f} times slower than is usual"
            " for files of their size."
        )
    text = f"{incident.failed:,} of {incident.failed + incident.succeeded:,} attempts failed"
    if incident.kind == "files":
        text += f", with {units.counted(incident.files, 'file')} tried again and again."
        return f"{text} Other files are served." if incident.succeeded else text
    if not incident.src and incident.peers_tried > 1:
        peers = _PEERS.get(incident.role or "", "peers" if incident.site else "sites")
        text += f", with {len(incident.peers)} of its {incident.peers_tried} {peers}"
    if incident.complement is not None:
        name, (value,) = incident.filters().popitem()
        if name in incident.conditions and (incident.site or incident.src):
            other = _OTHER_VALUES.get((name.removeprefix("src_").removeprefix("dst_"), value))
            beside = f"succeeded {describe_condition(name, other)}" if other else "of its other attempts succeeded"
        else:
            beside = f"succeeded from {incident.src} to other sites" if incident.src else "succeeded elsewhere"
        text += f", while {units.percent(incident.complement)} {beside}"
    return f"{text}. Most errors name {incident.named_host}." if incident.named_host else f"{text}."


def _name(fault: Fault, suspect: Suspect, scale: Scale) -> Incident:
    """Returns an incident that has only its kind, place, conditions and times."""
    terms, ends = dict(suspect.terms), suspect.ends
    place: dict[str, Any] = {end: terms.pop(end) for end in ends}
    keys = list(place.values())
    if len(ends) == 1:
        place = {"site": keys[0], "role": "both" if suspect.both else _ROLES[ends[0]]}
    place |= {"instance": terms.get("instance"), "technology": terms.pop("technology", None)}
    kind: str = fault.trouble
    if kind == "users' errors":
        kind = "everywhere"
    elif kind == "failures":
        kind = {2: "link", 1: "site"}.get(len(ends), "instance" if place["instance"] else "everywhere")
    if not ends and kind != "everywhere":
        terms.pop("instance", None)
    if suspect.both:
        terms = {
            name.removeprefix("src_") if name in ("src_endpoint", "src_rse") else name: v for name, v in terms.items()
        }
    since, last_seen = scale.to_time(fault.since), scale.to_time(fault.last_seen)
    until = None if fault.recovered is None else last_seen
    times = {"since": since, "until": until, "last_seen": last_seen, "ongoing": until is None}
    return Incident.model_validate({"kind": kind, "only": urlencode(terms), "site_keys": keys, **place, **times})


def _add_counts(incident: Incident, fault: Fault) -> None:
    counts, total = fault.counts, fault.total
    incident.failed, incident.succeeded = round(total("failed")), round(total("succeeded"))
    peers: dict[str, float] = {}
    for link, count in counts["link"].items():
        for site in set(link.split("\t")).difference(incident.site_keys):
            peers[site] = peers.get(site, 0) + count
    incident.peers = list(rank(peers))
    incident.peers_tried = len({*peers, *counts["src tried"], *counts["dst tried"]}.difference(incident.site_keys))
    affected = max(total("affected"), 1)
    endpoints = rank(counts.get("own endpoint", {}))
    incident.endpoints = [host for host, n in endpoints.items() if n >= _ENDPOINT_SHARE * affected and host != UNKNOWN]
    incident.media = _find_most(counts.get("own media", {}), _MEDIA_SHARE * affected * max(len(incident.site_keys), 1))
    if incident.kind == "slow":
        incident.slowdown = round(2 ** (total("log slowdown") / (total("good") + total("bad"))), 1)
        return
    if (beside := total("succeeded beside") + total("failed beside")) >= _MIN_BESIDE:
        incident.complement = total("succeeded beside") / beside
    incident.usual = None if fault.past_rate is None else round(1 - fault.past_rate, 4)
    incident.files = round(total("files"))
    incident.named_host = _find_most(counts["host"], _NAMED_SHARE * affected)
    incident.errors = _list_top_errors(fault)
    if fault.causes and list(counts["pattern"]) != [NO_MESSAGE]:
        incident.cause = fault.causes[-1][1]
        pairs = (pair.split("\t") for pair in rank(counts["side"]))
        incident.side = next((side for cause, side in pairs if cause == incident.cause), None)


def _list_top_errors(fault: Fault) -> list[TopError]:
    """Lists the commonest errors, those of the present cause first: the others may have stopped."""
    counts = rank(fault.counts["pattern"])
    patterns = list(counts)
    if len(fault.causes) > 1:
        causes = dict(zip(patterns, causes_of(patterns)["cause"].to_pylist(), strict=True))
        patterns.sort(key=lambda pattern: causes[pattern] != fault.causes[-1][1])
    return [TopError(pattern=pattern, count=round(counts[pattern])) for pattern in patterns[:_TOP_ERRORS]]


def _find_most(counts: dict[str, float], least: float) -> str | None:
    return next((value for value, count in rank(counts).items() if count >= least and value != UNKNOWN), None)


def _advise(incident: Incident, fault: Fault) -> Advice:
    """Says who acts. The place decides, since an error's own side is often only that of the transfer."""
    if incident.kind == "silence":
        is_feed = not (incident.site or incident.only or incident.instance)
        return _FEED_SILENT if is_feed else Advice(advise(UNCLASSIFIED, UNCLASSIFIED).who, _SILENT)
    sides = {"instance": FTS, "everywhere": USER if fault.trouble == "users' errors" else UNCLASSIFIED}
    who, check = advise(incident.cause or UNCLASSIFIED, incident.role or sides.get(incident.kind, IN_TRANSIT))
    if incident.role == "both":
        who = "the site"
    return Advice(who, _SLOW if incident.kind == "slow" else check)
