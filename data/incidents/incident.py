"""One incident, as the API, the pages and a ticket all tell it."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal
from urllib.parse import parse_qsl

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, Field

from ..core import clock
from ..core.clock import Window
from ..store import db
from ..topology.sites import UNKNOWN

Kind = Literal["site", "link", "instance", "everywhere", "files", "slow", "silence"]
State = Literal["ongoing", "known", "over"]
Role = Literal["source", "destination", "both"]

_FEEDS = {"fts": "FTS", "xrootd": "XRootD", "eos": "EOS", "alice": "ALICE", UNKNOWN: "The unnamed"}
_ROLES = {"source": "as a source", "destination": "as a destination", "both": "in both directions"}
_SILENT_ROLES = {"source": " as a source", "destination": " as a destination"}
_SITE_FILTERS = {"source": "src", "destination": "dst", "both": "site"}
# How a condition reads after "only", by the filter's name without its end.
_PHRASES = {
    "endpoint": "at {}",
    "rse": "at RSE {}",
    "media": "on {}",
    "vo": "for {}",
    "activity": "for activity {}",
    "instance": "through {}",
    "protocol": "over {}",
    "ip_version": "over IPv{}",
    "auth": "with {}s",
}


class TopError(BaseModel):
    pattern: str
    count: int


# Arrow gives the times inside a list without their zone.
_UtcTime = Annotated[datetime, AfterValidator(db.aware)]


class Change(BaseModel):
    """A step in an incident's history. Tickets and notes are kept apart from the ledger, by the incident's id."""

    time: _UtcTime
    event: Literal["began", "cause changed", "ended"]
    cause: str | None = Field(None, description="The error class from then on.")


class Occurrence(BaseModel):
    """An earlier incident with the same subject."""

    id: str
    since: _UtcTime
    until: _UtcTime | None
    cause: str | None


class Incident(BaseModel):
    # All its text but what shifters wrote.
    PUBLIC: ClassVar = (
        *("id", "site", "src", "dst", "instance", "technology", "only", "cause", "side", "named_host", "alternative"),
        *("peers", "endpoints", "media", "errors", "history", "earlier", "former_ids", "site_keys", "title"),
        *("evidence", "who_acts", "check_first"),
    )

    id: str = Field("", description="The same in every window, under every filter, and when late data arrives.")
    kind: Kind
    site: str | None = None
    role: Role | None = None
    src: str | None = None
    dst: str | None = None
    instance: str | None = Field(None, description="With `site`: only its traffic through this instance fails.")
    technology: str | None = Field(None, description="A feed that has fallen silent.")
    only: str = Field("", description="Its conditions as a query string of filters, such as `ip_version=6`.")
    cause: str | None = Field(None, description="The present error class.")
    side: str | None = Field(None, description="The side that most errors of that class name.")
    named_host: str | None = Field(None, description="A host, not an endpoint, that most of its errors name.")
    alternative: str | None = Field(None, description="Another verdict that the evidence cannot rule out.")
    since: datetime = Field(description="It can lie before the window.")
    until: datetime | None = Field(None, description="When it ended, even if after the window. Null if it has not.")
    last_seen: datetime = Field(description="The end of the last bin that shows it.")
    ongoing: bool = Field(description="As of the window's end: true until successes are evidence of recovery.")
    failed: int = Field(0, description="The failures of its place and conditions, over its whole span.")
    succeeded: int = Field(0, description="The successes of the same traffic.")
    failed_here: int = Field(0, description="The failures that it explains in the window and under the filters.")
    usual: float | None = Field(None, description="The success rate of the same traffic before, from 0 to 1.")
    complement: float | None = Field(None, description="The success rate of the traffic beside it, over its span.")
    expected: int = Field(0, description="For a silence: the attempts that were due.")
    files: int = Field(0, description="For `files`: how many keep failing.")
    slowdown: float | None = Field(None, description="For `slow`: how many times slower than is usual.")
    peers: list[str] = Field([], description="The sites at the other end of its failures, most failures first.")
    peers_tried: int = Field(0, description="How many sites were at the other end of its attempts.")
    endpoints: list[str] = Field([], description="The hosts of its place that fail, most failures first.")
    media: str | None = Field(None, description="disk or tape, if nearly all of its failures are on one.")
    errors: list[TopError] = Field([], description="Its commonest error patterns, those of the present cause first.")
    history: list[Change] = []
    earlier: list[Occurrence] = Field([], description="The last incidents with the same subject, latest first.")
    former_ids: list[str] = Field([], description="Incidents that late data joined to this one.")
    site_keys: list[str] = Field([], description="Its site, or its link's ends, by the topology's own names.")
    in_downtime: bool = False
    downtime_ended: datetime | None = Field(None, description="The end of a downtime that it has overrun.")
    known: bool = Field(False, description="A shifter has attached a ticket or a note.")
    ticket: str | None = None
    note: str | None = None
    noted_by: str | None = None
    title: str = ""
    evidence: str = ""
    who_acts: str = Field("", description='Completes "This is for ...".')
    check_first: str = ""

    @property
    def needs_attention(self) -> bool:
        return self.ongoing and not (self.in_downtime or self.known)

    @property
    def state(self) -> State:
        """As of now, whatever the window. A known incident is reported or in a declared downtime."""
        if self.until:
            return "over"
        return "known" if self.known or self.in_downtime else "ongoing"

    @property
    def conditions(self) -> dict[str, str]:
        return dict(parse_qsl(self.only))

    @property
    def span(self) -> Window:
        """The time that its counts cover."""
        return clock.TEN_MINUTES.widen(Window(self.since, self.until or self.last_seen))

    def filters(self) -> dict[str, tuple[str, ...]]:
        """Returns the transfer filters that give `failed` and `succeeded` over `span`."""
        place = {"src": self.src, "dst": self.dst, "instance": self.instance, "technology": self.technology}
        if self.site:
            place = {_SITE_FILTERS[self.role or "both"]: self.site}
        return {name: (value,) for name, value in (place | self.conditions).items() if value}

    def complement_filters(self) -> dict[str, tuple[str, ...]]:
        """Returns the filters of the traffic beside it: the same, with the last one turned into an exclusion."""
        filters = self.filters()
        if not filters:
            return {}
        name, (value,) = filters.popitem()
        return filters | {name: (f"!{value}",)}

    @property
    def subject(self) -> str:
        """Names what is at fault, and stays the same while the incident grows."""
        names = [self.site] if self.site else [self.src, self.dst, self.instance, self.technology]
        return " ".join(filter(None, [self.kind, *names]))

    @property
    def name(self) -> str:
        if self.src:
            return f"{self.src} → {self.dst}"
        if self.technology:
            return f"{_FEEDS.get(self.technology, self.technology)} feed"
        return self.site or self.instance or self.conditions.get("vo") or "Traffic"

    @property
    def trouble(self) -> str:
        """What is wrong, in words that follow `name`. The tense is that of the present, not of the window."""
        is_over = self.until is not None
        fails, is_ = ("failed", "was") if is_over else ("fails", "is")
        conditions = {name: value for name, value in self.conditions.items() if value != self.name}
        only = " and ".join(describe_condition(name, value) for name, value in conditions.items())
        if self.kind == "everywhere":
            return f"{fails} everywhere {only}".strip()
        if self.kind == "files":
            return f"{'had' if is_over else 'has'} {self.files:,} failing file{'' if self.files == 1 else 's'}"
        if self.kind == "silence":
            return f"{is_} silent{_SILENT_ROLES.get(self.role or '', '')} {only}".strip()
        if self.kind == "slow":
            what = f"{is_} slow {_ROLES.get(self.role or '', '')}".strip()
        elif self.kind == "link":
            what = fails if self.alternative or only else f"{fails} on this link alone"
        else:
            what = f"{fails} {_ROLES.get(self.role or '', 'across its sites')}"
        return f"{what}, only {only}" if only else what

    def rank(self) -> tuple[bool, bool, int, str]:
        """Returns the key that sorts the worst first."""
        size = self.expected or (0 if self.kind == "slow" else self.failed_here or self.failed)
        return not self.ongoing, not self.needs_attention, -size, f"{self.subject} {self.id}"

    def involves(self, site: str) -> bool:
        return site.lower() in (name.lower() for name in (self.site, self.src, self.dst) if name)


_TIME, _TEXT = pa.timestamp("us"), pa.string()
_TYPES = {
    **dict.fromkeys(("since", "until", "last_seen", "downtime_ended"), _TIME),
    **dict.fromkeys(("ongoing", "in_downtime", "known"), pa.bool_()),
    **dict.fromkeys(("failed", "failed_here", "succeeded", "expected", "peers_tried", "files"), pa.int64()),
    **dict.fromkeys(("usual", "complement", "slowdown"), pa.float64()),
    **dict.fromkeys(("peers", "endpoints", "former_ids", "site_keys"), pa.list_(_TEXT)),
    "errors": pa.list_(pa.struct({"pattern": _TEXT, "count": pa.int64()})),
    "history": pa.list_(pa.struct({"time": _TIME, "event": _TEXT, "cause": _TEXT})),
    "earlier": pa.list_(pa.struct({"id": _TEXT, "since": _TIME, "until": _TIME, "cause": _TEXT})),
}
SCHEMA = pa.schema({name: _TYPES.get(name, _TEXT) for name in Incident.model_fields})


def describe_condition(name: str, value: str) -> str:
    """Puts one filter into words, such as "over IPv6"."""
    return _PHRASES[name.removeprefix("src_").removeprefix("dst_")].format(value)
