"""The settings of `AutoBid-Platforms-v0`."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from autobid_env.base.problem import Problem
from autobid_env.base.settings import Settings
from autobid_env.bidding.config import Money, Price, Weight
from autobid_env.channels.names import ChannelName, validate_unique_names

LOGNORMAL_SEGMENT_COUNT = 32
"""Lognormal costs are discretized into this many segments, with equal conversions in each."""
MAX_CAMPAIGN_SEGMENTS = 20_000_000
"""The oracle holds the segments of all days and platforms in memory."""

Conversions = Annotated[float, Field(ge=1e-9, le=1e12)]


class PlatformConfig(Settings):
    """The conversions that one platform can deliver in a day, and their costs."""

    name: ChannelName
    """The platform's name in features and results."""
    conversions: Conversions | None = None
    """The expected conversions in a day, if the platform won every auction."""
    price: Money | None = None
    """The median cost of a conversion."""
    spread: float = Field(0.5, ge=0, le=3)
    """The standard deviation of the logarithm of a conversion's cost."""
    offers: tuple[tuple[Conversions, Price], ...] = Field((), max_length=1000)
    """A list of divisible (conversions, cost) segments, instead of `conversions` and `price`."""

    @model_validator(mode="after")
    def _validate_supply(self) -> Self:
        if (self.conversions is None, self.price is None) != (bool(self.offers),) * 2:
            raise ValueError(
                f"platform {self.name!r} needs either offers, or conversions and price, but has "
                f"{len(self.offers)} offers, conversions={self.conversions} and price={self.price}"
            )
        return self


DEFAULT_PLATFORMS: Any = (
    {"name": "social", "conversions": 80, "price": 90, "spread": 0.7},
    {"name": "search", "conversions": 100, "price": 60, "spread": 0.25},
    {"name": "video", "conversions": 40, "price": 130, "spread": 1.3},
    {"name": "network", "conversions": 25, "price": 60, "spread": 0.6},
)


class PlatformsConfig(Problem):
    platforms: tuple[PlatformConfig, ...] = Field(
        DEFAULT_PLATFORMS, min_length=1, max_length=32, validate_default=True
    )
    """A list with one table of settings per platform."""
    days: int = Field(30, ge=1, le=100_000)
    """The number of days in a campaign. One step is one day."""
    budget: Money = 3000
    """The average daily budget. The campaign's total budget is days * budget."""
    worth: Money = 45
    """The value of a conversion."""
    roi: Weight = 1.0
    """The ROI floor: the minimum value per unit of cost, over all platforms and days."""
    gamma: float = Field(5.0, ge=0)
    """The exponent of the score's penalty for a violated ROI floor. 0 removes the floor."""
    action: Literal["budgets", "roi", "both"] = "budgets"
    """What an action sets for each platform: budgets, roi (targets), or both."""
    variation: float = Field(0.3, ge=0, le=1)
    """The standard deviation, between campaigns, of the logarithm of each volume and price."""
    volatility: float = Field(0.1, ge=0, le=1)
    """The standard deviation, between days, of the logarithm of each platform's prices."""

    @property
    def names(self) -> list[str]:
        return [platform.name for platform in self.platforms]

    @property
    def cpa(self) -> float:
        """The CPA limit that is equivalent to the ROI floor."""
        return self.worth / self.roi

    @property
    def max_budget(self) -> float:
        """Action a sets a platform's budget to max_budget * ((1 + a) / 2) ** budget_exponent."""
        return self.budget * max(2 / len(self.platforms), 1)

    @property
    def budget_exponent(self) -> float:
        """The exponent at which action 0 splits `budget` evenly between the platforms."""
        return math.log2(max(len(self.platforms), 2))

    @model_validator(mode="after")
    def _validate_platforms(self) -> Self:
        validate_unique_names("platforms", self.names)
        if self.seats != 1 or self.rivals is not None:
            raise ValueError(
                "a campaign on platforms takes no seats or rivals, which are part of its prices: "
                f"use seats=1 and rivals=None, not seats={self.seats} and rivals={self.rivals!r}"
            )
        counts = [len(platform.offers) or LOGNORMAL_SEGMENT_COUNT for platform in self.platforms]
        if self.days * len(counts) * max(counts) > MAX_CAMPAIGN_SEGMENTS:
            raise ValueError(
                f"days * platforms * offers must be at most {MAX_CAMPAIGN_SEGMENTS:,}, "
                f"not {self.days} * {len(counts)} * {max(counts)}"
            )
        return self
