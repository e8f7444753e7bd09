"""Settings: from options, then `GRIDBOARD_*` variables, then `gridboard.toml` in the current folder."""

import json
import os
import re
import tomllib
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import Field, IPvAnyNetwork, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from ..errors import GridboardError
from .collect import CollectSettings
from .sections import (
    DEFAULT_VIEWS,
    EosSettings,
    NotifySettings,
    PipelinesSettings,
    ReplicasSettings,
    ReportsSettings,
    ViewSettings,
)


class _TomlFile(TomlConfigSettingsSource):
    def _read_file(self, file_path: Any) -> dict[str, Any]:
        return tomllib.loads(file_path.read_text("utf-8-sig"))  # Windows editors begin a file with a BOM


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GRIDBOARD_",
        env_ignore_empty=True,
        env_nested_delimiter="__",
        toml_file="gridboard.toml",
        extra="forbid",
    )

    store: Path | None = Field(None, description="The store's folder.", examples=["/var/lib/gridboard"])
    demo_store: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("gridboard") / "demo",
        description="The demo's own store. By default in your cache folder.",
    )
    host: str = Field(
        "127.0.0.1",
        description="The address to listen on. Any but loopback needs `token`, `identity_header` or `public`.",
    )
    port: int = Field(8050, ge=1, le=65535, description="The port to listen on.")
    workers: int = Field(
        default_factory=lambda: min(max((os.cpu_count() or 1) // 2, 1), 4),
        ge=1,
        description="Web processes, each with its own caches. By default one for every two cores, up to 4.",
    )
    cache_mb: int = Field(
        50, ge=0, description="Megabytes of query results, and as many of rendered panels, that each web process keeps."
    )
    query_seconds: float = Field(20, gt=0, le=3600, description="A server stops a query that reads for longer.")
    token: SecretStr | None = Field(
        None,
        description="A secret that every request must bring. Make one with `openssl rand -hex 24`.",
        examples=["SECRET"],
    )
    identity_header: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9-]+$",
        description="The header in which a single-sign-on proxy names the user. A request with it is signed in.",
        examples=["X-Forwarded-User"],
    )
    trusted_proxies: Annotated[list[IPvAnyNetwork], NoDecode] = Field(
        [ip_network("127.0.0.1"), ip_network("::1")],
        description="The addresses or networks from which `identity_header` is believed.",
    )
    public: bool = Field(False, description="Let anyone read, without file paths or raw messages, and nobody write.")
    show_private: bool = Field(False, description="With `public`, show file paths and raw messages after all.")
    allowed_hosts: Annotated[list[str], NoDecode] = Field(
        [],
        description="The names by which people reach the server, besides this machine's own. "
        "A leading dot admits a whole domain.",
        examples=[["grid.example.org"]],
    )
    embedded_in: Annotated[list[Annotated[str, Field(pattern=r"^https?://[\w.*:\[\]-]+/?$")]], NoDecode] = Field(
        [], description="Other sites that may show the pages in a frame.", examples=[["https://portal.example.org"]]
    )
    upstream: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,60}$")], str] = Field(
        {},
        description="A federation's members, by name. With any, no store is read.",
        examples=[{"fts": "https://fts.example.org/gridboard"}],
    )
    upstream_token: dict[str, SecretStr] = Field(
        {}, description="The tokens of the members that want one, by name.", examples=[{"fts": "SECRET"}]
    )
    upstream_seconds: float = Field(
        5, gt=0, le=600, description="How long a federation waits for a member before it answers without it."
    )
    notes: Path | None = Field(
        None,
        description="The file of shifters' notes. "
        "By default in the store's folder, or for a federation in your state folder.",
        examples=["/var/lib/gridboard-notes/notes.sqlite"],
    )
    notify: list[NotifySettings] = Field([], description="Whom `gridboard notify` tells of incidents.")
    views: dict[str, ViewSettings] = Field(DEFAULT_VIEWS, description="Named sets of filters, offered on the pages.")
    collect: CollectSettings = CollectSettings()
    eos: EosSettings = EosSettings()
    pipelines: PipelinesSettings = PipelinesSettings()
    reports: ReportsSettings = ReportsSettings()
    replicas: ReplicasSettings = ReplicasSettings()

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["init_settings"], sources["env_settings"], _TomlFile(settings_cls)

    @field_validator("trusted_proxies", "allowed_hosts", "embedded_in", mode="before")
    @classmethod
    def _read_list(cls, value: Any) -> Any:
        """Parses a list from text: JSON, like any other setting's, or simply names with commas."""
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]{16,500}", token.get_secret_value()):
            raise ValueError("must be at least 16 characters of ASCII, with no blanks")
        return token

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.public and self.authenticates:
            raise ValueError("public: a server is either public or has a `token` or `identity_header`, not both")
        return self

    @property
    def authenticates(self) -> bool:
        return bool(self.token or self.identity_header)

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def store_path(self) -> Path:
        if self.store is None:
            raise GridboardError("No store is named. Add --store DIR, or set GRIDBOARD_STORE.")
        return self.store.expanduser()


def load_settings(**options: Any) -> Settings:
    """Reads the settings. Options that were not given are None and leave the setting alone."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        settings = Settings(**given)
    except UnicodeDecodeError as error:
        raise GridboardError("gridboard.toml: save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise GridboardError(f"gridboard.toml: {error}") from error
    except SettingsError as error:
        raise GridboardError(f"Bad setting: {error}. In a variable, write a list or a table as JSON.") from error
    except ValidationError as error:
        # Not chained: the original shows the values, and one may be a secret.
        raise GridboardError("Bad setting. " + "; ".join(map(_problem, error.errors()))) from None
    if "store" in given or "upstream" in given:
        # The library would add an option's members to the file's, and those would hide a --store.
        settings.upstream = given.get("upstream", {})
    return settings


def _problem(fault: Any) -> str:
    name = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    message = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else message
