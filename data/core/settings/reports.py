"""The `[reports]` section of the settings."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _without_sign(value: Any) -> Any:
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else value


def _checked(percent: float) -> float:
    if not 1 < percent <= 100:
        raise ValueError("must be a percentage above 1 and up to 100: write 95, not 0.95")
    return percent


def _tier(name: str) -> str:
    number = name.strip().lower().removeprefix("tier").removeprefix("t").strip(" -_")
    return number if number.isdigit() else name.strip().lower()


Percent = Annotated[float, BeforeValidator(_without_sign), AfterValidator(_checked)]
Tier = Annotated[str, AfterValidator(_tier)]
Vo = Annotated[str, AfterValidator(str.lower)]


class ReportsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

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
        percent = by_tier.get(_tier(tier or "")) or self.vo_targets.get(vo) or self.target
        return round(percent / 100, 12)  # so that 999 of 1,000 meets 99.9
