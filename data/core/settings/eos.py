"""Settings of the storage feeds."""

from pydantic import BaseModel, ConfigDict, Field


class EosSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    internal_apps: list[str] = Field(
        default=[
            *("balance", "balancer", "balancing", "converter", "drain", "draining", "fsck", "fsck-scan", "fsck_scan"),
            *("geobalancer", "groupbalancer", "groupdrainer"),
        ],
        description="The `sec.app` tags of EOS's own traffic, which is skipped. A leading `eos/` is ignored.",
    )
