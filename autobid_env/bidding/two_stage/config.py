"""The settings of the two-stage market and of its frozen replay."""

from typing import Any, Self

from pydantic import Field, model_validator

from autobid_env.bidding.market.config import MarketConfig

DEFAULT_SEATS, DEFAULT_IMPRESSIONS, BUDGET_RANGE = 30, 200_000, (1500, 3000)
"""At these sizes, budgets and supply are in about the same proportion as in AutoBid-v0."""

# Every parameter is explicit, so that tuning the baseline's defaults never changes a log.
DEFAULT_LOGGER = "pacer:initial_ratio=1,gain=0.767,max_ratio=1.25,cpa_slack_gain=0.147"


class TwoStageConfig(MarketConfig):
    shortlist: int = Field(8, ge=1)
    """The number of seats that enter each auction, chosen by their bids on pre-ranking values."""
    rough_error: float = Field(0.5, ge=0, le=3)
    """The standard deviation of log(pre-ranking value / exact value)."""


class FrozenConfig(TwoStageConfig):
    logger: Any = DEFAULT_LOGGER
    """The behavior policy, which held the player's seat while the log was recorded."""

    @model_validator(mode="after")
    def _validate_frozen(self) -> Self:
        self.require_defaults(("randomize",), "is not supported in the frozen replay")
        return self
