"""The settings of `AutoBid-MultiConstraint-v0`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from autobid_env.bidding.config import Money
from autobid_env.bidding.market.config import MarketConfig
from autobid_env.bidding.multi_constraint.constraints import CONSTRAINTS, ConstraintName

Rate = Annotated[float, Field(ge=1e-6, le=1)]


class MultiConstraintConfig(MarketConfig):
    limits: tuple[ConstraintName, ...] = ("cpa", "cpc")
    """The ratio limits, in the order of their multipliers: cpa, then any of cpc, cpm and ctr."""
    cpc: Money | None = None
    """The player's maximum cost per click, overriding its seat's."""
    cpm: Money | None = None
    """The player's maximum cost per thousand ads shown, overriding its seat's."""
    ctr: Rate | None = None
    """The player's minimum clicks per ad shown, overriding its seat's."""
    cvr: Rate = 0.05
    """The market's mean conversions per click."""
    goal: Literal["cost-cap"] = "cost-cap"
    """Always cost-cap: each limit is penalized on one side only."""

    @field_validator("limits", mode="before")
    @classmethod
    def _parse_limits(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.limits[:1] != ("cpa",) or len(set(self.limits)) < len(self.limits):
            raise ValueError(f"limits must begin with 'cpa' and repeat none, not {self.limits}")
        self.require_defaults(
            ("prediction_bias_std", "prediction_noise_std", "forecast"),
            "is not supported with several constraints, whose observations and score use exact "
            "click and conversion rates",
        )
        self.require_defaults(("randomize",), "is not supported with several constraints")
        for name in list(CONSTRAINTS)[1:]:
            if getattr(self, name) is not None and name not in self.limits:
                raise ValueError(f"{name} is set, so limits must list it: {[*self.limits, name]}")
        return self
