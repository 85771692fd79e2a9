"""The settings of the synthetic market."""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from autobid_env.auction.buffers import MAX_SLOTS, Pricing, compute_exposure_probabilities
from autobid_env.base.delays import DelaySetting
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.bidding.auctionnet_data import Campaigns
from autobid_env.bidding.config import CampaignConfig, Money, Price, Scale, Weight
from autobid_env.bidding.market.randomization import (
    CATEGORIES,
    DEPENDENT_SETTINGS,
    EPISODE_SETTINGS,
    Distribution,
    Range,
    get_extreme_values,
)
from autobid_env.bidding.market.state import Forecast
from autobid_env.bidding.market.traffic import MAX_SHOCK_DEVIATIONS
from autobid_env.bidding.score import Goal

_PRESET_SETTINGS = {"density", "impressions"}
"""Environment ids set these, so `randomize` overrides their values instead of rejecting them."""

TrafficWeights = Annotated[tuple[Price, ...], Field(min_length=1)]


class MarketConfig(CampaignConfig):
    seats: int = Field(48, ge=1)
    """The number of campaigns in the market."""
    impressions: int = Field(500_000, ge=1, le=10**10)
    """The number of auctions in a day."""
    slots: int = Field(3, ge=1, le=MAX_SLOTS)
    """The number of winners per auction."""
    sample: float = Field(1.0, gt=0, le=1)
    """The fraction of impressions to simulate, for fast training. Evaluation simulates all."""

    goal: Goal | tuple[Goal, ...] = "cost-cap"
    """The player's goal: cost-cap, lowest-cost or target-cost. A list sets every seat's."""
    budget: Money | tuple[Money, ...] | None = None
    """The player's budget, overriding its seat's. A list sets every seat's."""
    cpa: Money | tuple[Money, ...] | None = None
    """The player's CPA limit, overriding its seat's. A list sets every seat's."""
    pricing: Pricing = "gsp"
    """The pricing rule: gsp, first-price or vcg."""
    reserve: Price | tuple[Price, ...] = 1e-4
    """The reserve price: the minimum bid and minimum price. A list sets one per seat."""
    rank_weights: Weight | tuple[Weight, ...] = 1.0
    """A list with one weight per seat. Bids are ranked by weight * bid."""
    reach: tuple[float, ...] = (1.0, 0.8, 0.48)
    """Each slot's exposure probability. Each further slot has 0.6 of the previous one's."""
    min_budget: Price = 0.1
    """A seat stops bidding when its remaining budget is below this."""
    mean_value: float = Field(5e-4, ge=1e-9)
    """The mean true conversion rate."""
    density: Weight = 1.0
    """Multiplies all conversion rates, and divides the default CPA limits."""
    bias: Weight = 1.0
    """The ratio of every seat's predicted value to the true conversion rate."""
    delay: DelaySetting | None = None
    """The delay of conversion reports: a mean in hours, long-tail, next-day or a table."""
    budget_scale: Scale = 1.0
    """A factor on all default budgets."""
    cpa_scale: Scale = 1.0
    """A factor on all default CPA limits."""
    campaigns: Campaigns = "auctionnet"
    """The table of default budgets and CPA limits: auctionnet or auctionnet-dense."""
    rival_participation: float = Field(1.0, ge=0, le=1)
    """The probability that a rival bids in an episode. It divides the rivals' default budgets."""
    rival_bid_scale: Weight = 1.0
    """A factor on all of the rivals' bids."""

    value_distribution: Literal["normal", "lognormal"] = "normal"
    """The distribution of conversion rates within a tick: normal (clipped at 0) or lognormal."""
    value_sigma: float = Field(1.0, gt=0, le=2)
    """The standard deviation of the logarithm of a lognormal conversion rate."""
    value_correlation: float = Field(0.0, ge=0, le=1)
    """The correlation between two seats' normal draws on the same impression."""
    outside_bids: int = Field(0, ge=0, le=1000)
    """The number of lognormal bids in each auction from outside the seats, with no budget."""
    outside_mean_bid: Money = 0.05
    """The mean of an outside bid."""
    outside_sigma: float = Field(1.0, ge=0, le=2)
    """The standard deviation of the logarithm of an outside bid's independent factor."""

    prediction_bias_std: float = Field(0.0, ge=0, le=2)
    """The standard deviation of the player's hidden log bias, which is sampled per episode."""
    prediction_noise_std: float = Field(0.0, ge=0, le=2)
    """The standard deviation of noise on the logarithm of each of the player's predictions."""
    forecast: Forecast = "exact"
    """The player's forecast of the next tick's traffic and mean value: exact, noisy or none."""
    price_feedback: bool = True
    """Whether the player observes the prices of auctions that it lost."""

    traffic_profile: Literal["auctionnet", "random"] | TrafficWeights = "auctionnet"
    """The expected daily traffic: auctionnet, random, or a list of weights of equal intervals."""
    shock_rate: float = Field(0.0, ge=0)
    """The expected number of shocks per day, to each of traffic, prices and values."""
    shock_std: float = Field(0.3, gt=0, le=1)
    """The standard deviation of the logarithm of the level that a shock sets."""
    days: int = Field(1, ge=1, le=366)
    """The number of days in an episode, which share one budget. Default budgets scale with it."""
    weekday_traffic: tuple[Weight, ...] = Field(
        (1.0, 1.0, 1.0, 1.0, 1.0, 0.8, 0.8), min_length=7, max_length=7
    )
    """The relative traffic of each day of the week, starting with the episode's first day."""
    randomize: dict[str, Distribution] | None = None
    """The settings to sample per episode, each from {"low": a, "high": b} or from a list."""

    @property
    def steps(self) -> int:
        return self.ticks * self.days

    @property
    def bidder_count(self) -> int:
        """The maximum number of seats and outside bidders."""
        return self.seats + int(max(self.get_possible_values("outside_bids")))

    @property
    def max_shock_factor(self) -> float:
        """An upper bound on the level that a shock sets."""
        if not any(self.get_possible_values("shock_rate")):
            return 1.0
        return math.exp(MAX_SHOCK_DEVIATIONS * max(self.get_possible_values("shock_std")))

    def get_possible_values(self, name: str) -> tuple[Any, ...]:
        """Return a setting's value, or the extreme values of its distribution in `randomize`."""
        if self.randomize and name in self.randomize:
            return get_extreme_values(self.randomize[name])
        return (getattr(self, name),)

    def require_defaults(self, names: tuple[str, ...], reason: str) -> None:
        """Raise ValueError with `reason` if one of the settings `names` can be off its default."""
        for name in names:
            for value in self.get_possible_values(name):
                if value != MarketConfig.model_fields[name].default:
                    raise ValueError(f"{name}={value!r} {reason}")

    def check_limits(self) -> None:
        """Raise ValueError if an episode can exceed a limit that involves several settings."""
        max_density = max(self.get_possible_values("density"))
        max_mean_rate = self.mean_value * max_density
        if max_mean_rate > 0.07:
            raise ValueError(
                "mean_value * density must be at most 0.07, to keep all rates below 1, "
                f"but mean_value={self.mean_value} and density={max_density}"
            )
        if max_mean_rate * self.max_shock_factor > 0.07:
            raise ValueError(
                f"shock_std multiplies conversion rates by up to {self.max_shock_factor:.2f}, "
                "which takes mean_value * density above 0.07"
            )
        if (shock_rate := max(self.get_possible_values("shock_rate"))) > self.ticks:
            raise ValueError(f"shock_rate={shock_rate} must be at most ticks={self.ticks}")

    @field_validator("randomize", mode="before")
    @classmethod
    def _check_distribution_types(cls, distributions: Any) -> Any:
        """Replace the union's error message, which names only its first alternative."""
        if not isinstance(distributions, Mapping | None):
            raise ValueError('it must be a dict, or a JSON object such as {"density": [1, 10]}')
        for name, entry in (distributions or {}).items():
            is_list = isinstance(entry, Collection) and not isinstance(entry, str) and len(entry)
            if not (is_list or isinstance(entry, Range)):
                raise ValueError(f'{name} needs a non-empty list or {{"low": a, "high": b}}')
        return distributions

    @field_validator("randomize")
    @classmethod
    def _validate_distributions(cls, distributions: Any) -> dict[str, Distribution] | None:
        validated: dict[str, Distribution] = {}
        for name, distribution in (distributions or {}).items():
            if name not in EPISODE_SETTINGS:
                raise make_unknown_name_error("episode setting", name, EPISODE_SETTINGS)
            is_range = isinstance(distribution, Range)
            if is_range and name in CATEGORIES:
                raise ValueError(f"{name} needs a list of values, not a range")
            values = tuple(parse_episode_setting(name, v) for v in get_extreme_values(distribution))
            validated[name] = distribution if is_range else values
        return validated or None

    def check_dependent_settings(self) -> None:
        """Raise ValueError if a setting that is off its default has no effect in any episode."""
        for name, disabling_value, condition, dependents in DEPENDENT_SETTINGS:
            if set(self.get_possible_values(name)) == {disabling_value}:
                self.require_defaults(dependents, f"needs {name}{condition}")
        if self.days == 1:
            self.require_defaults(("weekday_traffic",), "needs days > 1")

    @model_validator(mode="after")
    def _validate_market(self) -> Self:
        compute_exposure_probabilities(self.slots, self.reach)
        self.check_limits()
        self.check_dependent_settings()
        if isinstance(self.traffic_profile, tuple) and not any(self.traffic_profile):
            raise ValueError("traffic_profile must have a weight above 0")
        for name in sorted((self.randomize or {}).keys() - _PRESET_SETTINGS):
            if (value := getattr(self, name)) != MarketConfig.model_fields[name].default:
                raise ValueError(f"{name}={value!r} conflicts with its entry in randomize")
        for name in ("goal", "budget", "cpa", "reserve", "rank_weights"):
            value = getattr(self, name)
            if isinstance(value, tuple) and len(value) != self.seats:
                raise ValueError(f"{name} lists {len(value)} entries for {self.seats} seats")
        return self


def parse_episode_setting(name: str, value: Any) -> Any:
    """Return one episode's `value` of the setting `name`, or raise ValueError if it is invalid."""
    value = value.item() if isinstance(value, np.generic) else value
    if name in CATEGORIES and value not in CATEGORIES[name]:
        raise ValueError(f"{name}={value!r} must be one of {list(CATEGORIES[name])}")
    if name not in CATEGORIES and isinstance(value, bool):
        raise ValueError(f"{name}={value!r} must be a number")
    try:
        return _get_type_adapter(name).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{name}={value!r}: {error.errors()[0]['msg']}") from None


@cache
def _get_type_adapter(name: str) -> TypeAdapter[Any]:
    annotation = MarketConfig.model_fields[name].rebuild_annotation()
    return TypeAdapter(annotation, config={"allow_inf_nan": False})
