"""One incident, as the API, the pages and a ticket all tell it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ..query.redaction import PRIVATE
from ..topology.sites import UNKNOWN

_FEEDS = {"fts": "FTS", "xrootd": "XRootD", "eos": "EOS", "alice": "ALICE", UNKNOWN: "The unnamed"}
_ROLES = {"source": "as a source", "destination": "as a destination", "both": "in both directions"}


class TopError(BaseModel):
    pattern: str
    count: int


class Incident(BaseModel):
    kind: Literal["site", "link", "instance", "silence"]
    site: str | None = None
    role: Literal["source", "destination", "both"] | None = None
    src: str | None = None
    dst: str | None = None
    instance: str | None = Field(None, description="With `site`: only its traffic through this instance fails.")
    technology: str | None = Field(None, description="A feed that has fallen silent.")
    since: datetime = Field(description="It can lie before the window.")
    until: datetime | None = Field(None, description="Null while it goes on.")
    last_seen: datetime = Field(description="The end of the last bin that shows it.")
    ongoing: bool = Field(description="True until later successes are significant evidence of recovery.")
    failed: int = Field(0, description="The failures in the window that it explains, without users' own.")
    failed_here: int = Field(0, description="Those of them that are at the places which the filters name.")
    succeeded: int = Field(0, description="The successes of the same links and time.")
    expected: int = Field(0, description="For a silence: the attempts that a quiet spell as long would have had.")
    peers: list[str] = Field([], description="The sites at the other end of its failures, most failures first.")
    peers_tried: int = Field(0, description="How many sites were at the other end of its attempts.")
    errors: list[TopError] = []
    in_downtime: bool = False
    known: bool = Field(False, description="A shifter has attached a ticket or a note.")
    ticket: Annotated[str | None, PRIVATE] = None
    note: Annotated[str | None, PRIVATE] = None
    noted_by: Annotated[str | None, PRIVATE] = None
    title: str = ""
    evidence: str = ""

    @property
    def needs_attention(self) -> bool:
        return self.ongoing and not (self.in_downtime or self.known)

    @property
    def subject(self) -> str:
        """Names what is at fault, and stays the same while the incident grows."""
        names = [self.site] if self.site else [self.src, self.dst, self.instance, self.technology]
        return " ".join(filter(None, [self.kind, *names]))

    @property
    def name(self) -> str:
        if self.kind == "link":
            return f"{self.src} → {self.dst}"
        return self.site or self.instance or f"{_FEEDS.get(self.technology or '', self.technology)} feed"

    @property
    def trouble(self) -> str:
        if self.kind == "silence":
            return "is silent" if self.ongoing else "was silent"
        verb = "fails" if self.ongoing else "failed"
        if self.kind == "site":
            return f"{verb} {_ROLES[self.role or '']}" + (f" through {self.instance}" if self.instance else "")
        return f"{verb} on this link alone" if self.kind == "link" else f"{verb} across its sites"

    def rank(self) -> tuple[bool, bool, int, str]:
        """Worst first."""
        return not self.ongoing, not self.needs_attention, -(self.failed or self.expected), self.subject

    def involves(self, site: str) -> bool:
        return site.lower() in (name.lower() for name in (self.site, self.src, self.dst) if name)
