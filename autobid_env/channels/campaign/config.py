"""The settings of `AutoBid-Channels-v0`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from autobid_env.base.delays import Delay, DelaySetting
from autobid_env.base.settings import Settings
from autobid_env.bidding.config import CampaignConfig, Money, Price, Weight
from autobid_env.bidding.score import Goal
from autobid_env.channels.names import ChannelName, validate_unique_names


class ChannelConfig(Settings):
    """The traffic, prices and reporting of one channel."""

    name: ChannelName
    """The channel's name in features and results."""
    share: Weight
    """The channel's share of the impressions, relative to the other channels' shares."""
    rate: float = Field(ge=1e-9, le=1)
    """The true conversion rate."""
    price: Money
    """The median price to beat, per true conversion."""
    spread: float = Field(0.5, ge=0.01, le=3)
    """The standard deviation of the logarithm of the price to beat."""
    bias: float = Field(1.0, ge=0.01, le=100)
    """The ratio of the predicted value to the true conversion rate."""
    pricing: Literal["gsp", "first-price"] = "gsp"
    """The pricing rule: gsp charges the price to beat, and first-price charges the bid."""
    peaks: tuple[Annotated[float, Field(ge=0, le=24)], ...] = ()
    """The hours of the day at which traffic peaks."""
    delay: DelaySetting = Field(default_factory=Delay)
    """The delay of conversion reports: a mean in hours, long-tail, next-day or a table."""


_COLUMNS = "name", "share", "rate", "price", "spread", "bias", "pricing", "peaks", "delay"
DEFAULT_CHANNELS: Any = tuple(
    dict(zip(_COLUMNS, row, strict=True))
    for row in (
        ("feed", 0.40, 0.004, 90, 0.7, 1.00, "gsp", (12, 20), 2),
        ("search", 0.10, 0.020, 60, 0.25, 0.85, "gsp", (11, 16), 0.5),
        ("video", 0.25, 0.003, 130, 1.3, 1.15, "gsp", (22,), "long-tail"),
        ("network", 0.25, 0.002, 60, 0.6, 1.30, "first-price", (2, 8), "next-day"),
    )
)


class ChannelsConfig(CampaignConfig):
    channels: tuple[ChannelConfig, ...] = Field(
        DEFAULT_CHANNELS, min_length=1, max_length=32, validate_default=True
    )
    """A list with one table of settings per channel."""
    days: int = Field(8, ge=1, le=1000)
    """The number of days in a campaign. The budget resets each day."""
    warmup_days: int = Field(0, ge=0)
    """The number of initial days that are not scored."""
    impressions: int = Field(200_000, ge=1, le=20_000_000)
    """The number of auctions in a day, over all channels."""
    sample: float = Field(1.0, gt=0, le=1)
    """The fraction of impressions to simulate, for fast training. Evaluation simulates all."""
    goal: Goal = "cost-cap"
    """The campaign's goal: cost-cap, lowest-cost or target-cost."""
    budget: Money = 30_000
    """The daily budget, which all channels share."""
    channel_budgets: tuple[Price, ...] | None = None
    """A list with each channel's maximum daily spend. `budget` still limits their sum."""
    cpa: Money = 45
    """The CPA limit."""
    gamma: float = Field(5.0, ge=0)
    """The exponent of the score's penalty for a violated CPA limit."""
    variation: float = Field(0.15, ge=0, le=1)
    """The standard deviation, between campaigns, of the logarithm of each share, price and bias."""
    bias_strength: float = Field(1.0, ge=0, le=4)
    """The exponent on each channel's bias. With 0, all predicted values are exact."""
    delay: DelaySetting | None = None
    """One delay of conversion reports for all channels, overriding each channel's."""
    density: Weight = 1.0
    """Multiplies all conversion rates, and divides the CPA limit and the price per conversion."""
    affinity: float = Field(0.3, ge=0.01, le=1)
    """The standard deviation, between seats, of the logarithm of an impression's true rate."""

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @model_validator(mode="after")
    def _validate_channels(self) -> Self:
        validate_unique_names("channels", self.names)
        if self.warmup_days >= self.days:
            raise ValueError(f"warmup_days={self.warmup_days} must be less than days={self.days}")
        if self.channel_budgets is not None and len(self.channel_budgets) != len(self.channels):
            budget_count, channel_count = len(self.channel_budgets), len(self.channels)
            raise ValueError(f"channel_budgets lists {budget_count} for {channel_count} channels")
        for channel in self.channels:
            if channel.rate * self.density > 1:
                raise ValueError(
                    f"rate * density is above 1 in channel {channel.name!r}: "
                    f"rate={channel.rate:g}, density={self.density:g}"
                )
        return self
