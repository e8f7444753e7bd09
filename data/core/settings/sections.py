"""The sections of the settings, all but `[collect]`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class EosSettings(_StrictModel):
    internal_apps: list[str] = Field(
        default=[
            *("balance", "balancer", "balancing", "converter", "drain", "draining", "fsck", "fsck-scan", "fsck_scan"),
            *("geobalancer", "groupbalancer", "groupdrainer"),
        ],
        description="The `sec.app` tags of EOS's own traffic, which is skipped. A leading `eos/` is ignored.",
    )


class NotifySettings(_StrictModel):
    name: str = Field(description="Names it in the log, and in the record of what it was told.", examples=["shift"])
    url: SecretStr = Field(
        description="Where to send, as an Apprise address. `$NAME` in it is taken from the environment.",
        examples=["mmosts://chat.example.org/$HOOK_TOKEN"],
    )
    site: list[str] = Field([], description="Only incidents that touch these sites.", examples=[["RAL-LCG2"]])
    vo: list[str] = Field([], description="Only incidents in these VOs' traffic.", examples=[["cms"]])
    dashboard: str = Field(
        "", description="The dashboard's address, for a link in each message.", examples=["https://grid.example.org/"]
    )


def _check_web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("must be an http or https address, without a password")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_check_web_address)]


class Service(_StrictModel):
    url: Address
    token_command: list[str] = Field(
        [],
        description="A command that prints an access token. Without one, Google's default credentials are used.",
        examples=[["gcloud", "auth", "print-access-token"]],
    )

    @property
    def sends_token(self) -> bool:
        return True

    @model_validator(mode="after")
    def _keep_tokens_secret(self) -> Self:
        parts = urlsplit(self.url)
        if self.sends_token and parts.scheme == "http" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
            raise ValueError("a token is sent only over https, or to this machine")
        return self


class CloudLogging(Service):
    project: str = Field(min_length=1, description="The project whose logs are read.", examples=["my-project"])
    url: Address = Field("https://logging.googleapis.com", description="The API's endpoint.")
    calls_per_minute: float = Field(30, gt=0, description="Google allows 60 a project, shared by all who read logs.")


class Cdap(Service):
    instance: str = Field(min_length=1, description="The name to show.", examples=["prod"])
    url: Address = Field(
        description="The instance's apiEndpoint.",
        examples=["https://prod-my-project-dot-euw6.datafusion.googleusercontent.com/api"],
    )
    auth: Literal["token", "none"] = Field("token", description="`none` is for a CDAP that asks for no token.")
    project: str | None = Field(None, description="The project to show.", examples=["my-project"])
    region: str | None = Field(None, description="The region to show.", examples=["europe-west6"])
    namespaces: list[str] = Field([], description="Only these; by default all.", examples=[["sales"]])
    calls_per_minute: float = Field(600, gt=0, description="The most requests to make.")

    @property
    def sends_token(self) -> bool:
        return self.auth == "token"


class PipelinesSettings(_StrictModel):
    poll_seconds: float = Field(60, gt=0, description="The pause between two polls of a service.")
    history_days: float = Field(30, gt=0, le=3650, description="How far back the first poll of a service goes.")
    logging: list[CloudLogging] = Field([], description="Projects whose Cloud Logging entries are polled.")
    cdap: list[Cdap] = Field([], description="Data Fusion or CDAP instances whose REST API is polled.")

    @model_validator(mode="after")
    def _name_each_once(self) -> Self:
        for names in ([one.project for one in self.logging], [one.instance for one in self.cdap]):
            if len(set(names)) < len(names):
                raise ValueError(f"{max(names, key=names.count)} is listed twice")
        return self


class SiteCatalogue(_StrictModel):
    url: str = Field(description="The address of the site's Gridboard.", examples=["https://gridboard.example.org"])
    token: SecretStr | None = Field(None, description="Its token, if it wants one.", examples=["TOKEN"])


class ReplicasSettings(_StrictModel):
    site: str | None = Field(
        None, description="This site, for `replicas select --local`, `status` and `check`.", examples=["RAL-LCG2"]
    )
    prefer: list[str] = Field(
        [],
        description="Releases or tags that `replicas select` picks before the newest, best first.",
        examples=[["14.3.2h"]],
    )
    central: str | None = Field(
        None, description="The Gridboard that `replicas mirror` copies.", examples=["https://central.example.org"]
    )
    central_token: SecretStr | None = Field(None, description="Its token, if it wants one.", examples=["TOKEN"])
    sites: dict[str, SiteCatalogue] = Field(
        {},
        description="The sites that `replicas refresh` asks for the location index, by name.",
        examples=[{"RAL-LCG2": {"url": "https://gridboard.example.org"}}],
    )
    media: dict[str, Literal["disk", "tape"]] = Field(
        {},
        description="What an RSE in a Rucio dump is made of, where its name does not say.",
        examples=[{"FNAL_DCACHE": "tape"}],
    )
    expire_hours: float = Field(
        24, gt=0, le=1e6, description="How long the location index believes a site that has stopped answering."
    )


def _without_sign(value: Any) -> Any:
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else value


def _check_percent(percent: float) -> float:
    if not 1 < percent <= 100:
        raise ValueError("must be a percentage above 1 and up to 100: write 95, not 0.95")
    return percent


def _parse_tier(name: str) -> str:
    number = name.strip().lower().removeprefix("tier").removeprefix("t").strip(" -_")
    return number if number.isdigit() else name.strip().lower()


Percent = Annotated[float, BeforeValidator(_without_sign), AfterValidator(_check_percent)]
Tier = Annotated[str, AfterValidator(_parse_tier)]
Vo = Annotated[str, AfterValidator(str.lower)]


class ReportsSettings(_StrictModel):
    target: Percent = Field(90, description="The success rate to reach, in per cent, where no other target applies.")
    vo_targets: dict[Vo, Percent] = Field({}, description="Targets by VO.", examples=[{"atlas": 95}])
    tier_targets: dict[Tier, Percent] = Field(
        {}, description="Targets by tier, for it and its sites. They win over a VO's.", examples=[{"0": 98, "1": 96}]
    )
    vo_tier_targets: dict[Vo, dict[Tier, Percent]] = Field(
        {}, description="Targets by tier in a report on one VO. They win over all.", examples=[{"cms": {"1": 97}}]
    )
    least_attempts: int = Field(
        100, ge=1, description="The attempts that a site needs, in both periods, to be listed as a mover."
    )
    traced_attempts: int = Field(
        10_000_000,
        ge=1,
        description="Files are traced over the period's last days, up to this many attempts and at least one day.",
    )

    def target_for(self, vos: Sequence[str], tier: str | None = None) -> float:
        """Returns the target success rate, from 0 to 1. A VO's targets apply only to figures of that VO alone."""
        vo = vos[0] if len(set(vos)) == 1 else ""
        by_tier = self.tier_targets | self.vo_tier_targets.get(vo, {})
        percent = by_tier.get(_parse_tier(tier or "")) or self.vo_targets.get(vo) or self.target
        return round(percent / 100, 12)  # so that 999 of 1,000 meets 99.9


Level = Literal["site", "tier", "country", "endpoint"]


class ViewSettings(_StrictModel):
    title: str = Field(description="Shown in the header and on the wall.", examples=["Belle II"])
    vo: list[str] = Field([], description="The VOs that it shows.", examples=[["belle"]])
    technology: list[str] = Field(
        [], description="The technologies that it shows, or with `!` hides. All by default.", examples=[["!xrootd"]]
    )
    site: list[str] = Field([], description="Only traffic to or from these sites.", examples=[["DESY-HH"]])
    names: str = Field("wlcg", description="The VO whose names for sites it uses, where the topology has them.")
    columns: Level = Field("site", description="What the matrix groups sources by.")
    rows: Level = Field("site", description="What the matrix groups destinations by.")
    stack: str = Field("activity", description="The dimension by which throughput is stacked.")

    def parameters(self) -> dict[str, list[str]]:
        values = self.model_dump(exclude={"title"})
        return {name: [value] if isinstance(value, str) else value for name, value in values.items() if value != "site"}


DEFAULT_VIEWS = {
    "atlas": ViewSettings(title="ATLAS", vo=["atlas"], names="atlas"),
    "cms": ViewSettings(title="CMS", vo=["cms"], names="cms"),
    "lhcb": ViewSettings(title="LHCb", vo=["lhcb"], names="lhcb"),
    "alice": ViewSettings(title="ALICE", vo=["alice"], names="alice", stack="technology"),
}
