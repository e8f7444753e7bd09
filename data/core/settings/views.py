"""Experiment views: named sets of the URL's parameters, from the `[views.NAME]` sections of the settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Level = Literal["site", "tier", "country", "endpoint"]


class ViewSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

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
