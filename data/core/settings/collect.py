"""The `[collect]` section of the settings."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

Label = Literal[
    "vo", "instance", "technology", "activity", "host", "src_host", "dst_host", "project", "namespace", "pipeline"
]
Patterns = dict[Label, Annotated[list[str], Field(min_length=1)]]
Place = Annotated[Path, AfterValidator(lambda path: Path(os.path.abspath(path.expanduser())))]  # noqa: PTH100
_TLS_SCHEMES = ("stomp+ssl", "stomp+tls", "stomps")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class LoadRules(_Section):
    """What is done to the records of one source."""

    name: str = Field("", description="Its name on the Health page and in the log.", examples=["fts"])
    vo: str = Field("", description="The VO of records that name none.", examples=["cms"])
    instance: str = Field("", description="The instance of records that name none.", examples=["aaa"])
    only: Patterns = Field(
        {},
        description="Load only records that match, in each of these fields, one of its patterns. * is any text.",
        examples=[{"vo": ["atlas", "cms"], "host": ["*.desy.de"]}],
    )
    never: Patterns = Field(
        {}, description="Skip records that match any of these patterns.", examples=[{"activity": ["*test*"]}]
    )

    @property
    def title(self) -> str:
        return self.name

    def rules(self) -> "LoadRules":
        return LoadRules(name=self.title, vo=self.vo, instance=self.instance, only=self.only, never=self.never)


class TlsSettings(_Section):
    """A server that may be reached over TLS. Its certificate is always verified."""

    url: str
    ca: Place | None = Field(
        None,
        description="A file or hashed folder of trusted authorities, in place of the system's.",
        examples=["/etc/grid-security/certificates"],
    )
    certificate: Place | None = Field(
        None, description="A PEM certificate to log in with.", examples=["/etc/gridboard/hostcert.pem"]
    )
    key: Place | None = Field(
        None, description="Its key, unless that is in the same file.", examples=["/etc/gridboard/hostkey.pem"]
    )
    key_password_file: Place | None = Field(
        None, description="A file that holds the password of an encrypted key.", examples=["/etc/gridboard/key.pass"]
    )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme in (*_TLS_SCHEMES, "https")

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if "@" in urlsplit(self.url).netloc:
            raise ValueError("a URL must not hold a user or password, which would be shown in logs")
        if (self.ca or self.certificate) and not self.uses_tls:
            raise ValueError("certificates are given and the URL is plain text. Use stomp+ssl:// or https://")
        if (self.key or self.key_password_file) and not self.certificate:
            raise ValueError("a key is given without its certificate")
        return self


class Broker(LoadRules, TlsSettings):
    url: str = Field(
        description="stomp://HOST:PORT, or stomp+ssl://HOST:PORT for TLS. Every address of HOST is consumed.",
        examples=["stomp+ssl://mb.example.org:61123"],
    )
    queue: str = Field(
        description="The queue or topic. Whoever else reads this queue takes a share of its messages.",
        examples=["/queue/Consumer.gridboard.transfer.fts_monitoring_complete"],
    )
    subscription: str = Field(
        "", description="For a topic: the name of a durable subscription, without which downtime loses messages."
    )
    user: str = Field("", description="The user to log in as.", examples=["gridboard"])
    password_file: Place | None = Field(
        None, description="A file that holds the user's password.", examples=["/etc/gridboard/broker.pass"]
    )
    password_env: str = Field(
        "GRIDBOARD_BROKER_PASSWORD", description="Without password_file: the variable that holds the password."
    )
    heartbeat_seconds: float = Field(10, ge=0.1, description="A connection silent for three times this is remade.")

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @property
    def title(self) -> str:
        return self.name or f"{self.host}:{self.port}{self.queue}"

    @property
    def is_lossy(self) -> bool:
        return self.queue.startswith("/topic/") and not self.subscription

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        try:
            is_whole = parts.hostname and parts.port and parts.path in ("", "/") and not parts.query
        except ValueError:  # its message would repeat what was taken for a port, which may be a password
            is_whole = False
        if parts.scheme not in ("stomp", *_TLS_SCHEMES) or not is_whole:
            raise ValueError("must be stomp://HOST:PORT or stomp+ssl://HOST:PORT")
        return url

    @field_validator("queue")
    @classmethod
    def _check_queue(cls, queue: str) -> str:
        if not queue.startswith(("/queue/", "/topic/")) or not queue[len("/queue/") :].strip():
            raise ValueError("must be /queue/NAME or /topic/NAME")
        return queue

    @model_validator(mode="after")
    def _check_subscription(self) -> Self:
        if self.subscription and not self.queue.startswith("/topic/"):
            raise ValueError("only a topic takes a subscription; a queue is durable already")
        if self.password_file and not self.user:
            raise ValueError("a password is given without its user")
        return self


class Dirq(LoadRules):
    path: Place = Field(
        description="The queue's folder. Messages are removed from it, so nothing else should read it.",
        examples=["/var/spool/stompclt/transfers"],
    )

    @property
    def title(self) -> str:
        return self.name or f"dirq {self.path.name}"


class Folder(LoadRules):
    path: Place = Field(
        description="Files put here are loaded, then moved to its subfolder `done`.", examples=["/srv/gridboard/drop"]
    )
    settle_seconds: float = Field(5, ge=0, description="How long a file must stay unchanged before it is loaded.")
    delete: bool = Field(False, description="Delete a file of which nothing was set aside, in place of moving it.")
    kind: str = Field(
        "", description="What its tables are, as for `ingest --as`, if a header is in doubt.", examples=["downtimes"]
    )

    @property
    def title(self) -> str:
        return self.name or f"folder {self.path.name}"


class Download(TlsSettings):
    url: str = Field(
        description="An http:// or https:// address of sites, downtimes, or anything else that `ingest` reads.",
        examples=["https://cric.example.org/api/core/rcsite/query/?json"],
    )
    minutes: float = Field(60, gt=0, description="How often it is fetched.")
    kind: str = Field(
        "", description="What its tables are, as for `ingest --as`, if a header is in doubt.", examples=["downtimes"]
    )

    @property
    def title(self) -> str:
        """Returns the address without its query, which may hold a token."""
        return urlsplit(self.url)._replace(query="", fragment="").geturl()

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise ValueError("must begin with http:// or https://")
        return url


class CollectSettings(_Section):
    load_seconds: float = Field(2, ge=0.05, description="How often waiting messages are loaded into the store.")
    min_free_gb: float = Field(
        1, ge=0, description="With less free disk than this, no messages are taken. FTS's expire after 24 hours."
    )
    keep_raw_days: int | None = Field(
        None,
        ge=2,
        le=36_500,
        description="Prune raw records older than this, as `gridboard prune` does. Unset, they are kept for ever.",
        examples=[90],
    )
    brokers: list[Broker] = Field([], description="A queue on a STOMP broker. Repeat the section for each.")
    dirqs: list[Dirq] = Field([], description="A directory queue that stompclt fills.")
    folders: list[Folder] = Field([], description="A drop folder.")
    downloads: list[Download] = Field([], description="A URL from which topology or downtimes are refreshed.")

    def sources(self) -> list[LoadRules]:
        return [*self.brokers, *self.dirqs, *self.folders]
