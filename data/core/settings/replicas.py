"""The `[replicas]` section of the settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class SiteCatalogue(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(description="The address of the site's Gridboard.", examples=["https://gridboard.example.org"])
    token: SecretStr | None = Field(None, description="Its token, if it wants one.", examples=["TOKEN"])


class ReplicasSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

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
