"""The settings of AutoBid-Feed-v0."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from autobid_env.base.settings import Settings
from autobid_env.feed.patterns import make_slot_weights

SHARE_TOLERANCE = 0.01
"""A policy misses the target if its ad share differs from `target_share` by more than this."""

Coefficient = Annotated[float, Field(ge=0, le=10)]
StandardDeviation = Annotated[float, Field(ge=0, le=2)]
Logit = Annotated[float, Field(ge=-30, le=30)]
Amount = Annotated[float, Field(ge=1e-6, le=1e9)]
RewardWeight = Annotated[float, Field(ge=0, le=1e6)]
PositionWeights = tuple[Annotated[float, Field(ge=1e-3, le=1e3)], ...]


class FeedConfig(Settings):
    """The parameters of the synthetic users and items, the screen layout and the reward."""

    concentration: float = Field(0.3, ge=0.05, le=100)
    """The concentration of the Dirichlet distribution of a user's preference weights w."""
    aversions: tuple[Coefficient, ...] = (0.2, 1.0, 2.5)
    """The possible values of a user's ad aversion s, which lowers the probability of scrolling."""
    aversion_chances: tuple[Coefficient, ...] = (0.4, 0.4, 0.2)
    """The probability of each value in `aversions`. They must sum to 1."""
    profile_noise: StandardDeviation = 0.3
    """The standard deviation of the noise that is added to w in the observed user profile."""
    history_pull: Coefficient = 2.0
    """A past item with attributes x is sampled in proportion to exp(history_pull * w.x)."""

    categories: int = Field(4, ge=1, le=32)
    """The number of item categories."""
    quality_spread: StandardDeviation = 0.4
    """The standard deviation of an item's quality q."""
    ad_handicap: Coefficient = 0.3
    """The mean quality of organic items minus the mean quality of ads."""
    median_fee: Amount = 4.0
    """The median fee that the platform earns from an order."""
    fee_spread: StandardDeviation = 0.3
    """The standard deviation of the logarithm of an item's fee."""
    median_bid: Amount = 2.0
    """The median bid of an ad, per click."""
    user_bid_spread: StandardDeviation = 0.4
    """The standard deviation of the log-bid term that all ads of a visit share."""
    ad_bid_spread: StandardDeviation = 0.4
    """The standard deviation of the log-bid term that is sampled for each ad."""

    appeal_weight: Coefficient = 0.3
    """The weight of the affinity w.x in an item's utility b = q + appeal_weight * w.x."""
    click_logit: Logit = -2.2
    """The intercept of a slot's click logit, to which the item's utility b is added."""
    depth_penalty: Coefficient = 0.15
    """The decrease of a slot's click logit for each slot above it on the screen."""
    crowding_penalty: Coefficient = 0.8
    """The decrease of an ad's click logit per unit of its crowding h."""
    contrast: Coefficient = 0.8
    """An item x adds contrast * tanh(w.y - w.x) to the click logit of an adjacent item y."""
    sameness_penalty: Coefficient = 0.8
    """The decrease of a slot's click logit for each adjacent item of the same category."""
    crowding_decay: float = Field(0.5, ge=0, le=1)
    """An ad g slots after the previous ad has crowding h = crowding_decay ** (g - 1)."""
    crowding_reach: int = Field(4, ge=1, le=8)
    """An ad at least this many slots after the previous ad has crowding h = 0."""
    order_logit: Logit = -1.1
    """The intercept of the logit of an order after a click."""
    order_weight: Coefficient = 0.5
    """The weight of the item's utility b in the logit of an order after a click."""
    scroll_logit: Logit = 2.0
    """The logit of scrolling to the next screen is scroll_logit - s * annoyance."""
    annoyance_per_ad: Coefficient = 0.4
    """The annoyance that each ad on the current screen adds."""
    annoyance_per_crowding: Coefficient = 0.4
    """The annoyance that each unit of crowding h on the current screen adds."""
    annoyance_per_earlier_ad: Coefficient = 0.15
    """The annoyance that each ad on an earlier screen adds."""

    slots: int = Field(5, ge=1, le=8)
    """The number of slots per screen. There are 2 ** slots actions."""
    screens: int = Field(5, ge=1, le=20)
    """The maximum number of screens per visit."""
    history: int = Field(10, ge=1, le=1000)
    """The number of the user's past items in the observation."""
    target_share: float = Field(0.2, gt=0, lt=1)
    """The target fraction of slots that show ads, over all visits together."""
    position_weights: PositionWeights | None = None
    """The weight of each slot of a screen in the ad share. None weights all slots equally."""
    ad_weight: RewardWeight = 1.0
    """The weight of ad revenue in the reward."""
    fee_weight: RewardWeight = 1.0
    """The weight of order fees in the reward."""
    experience_weight: RewardWeight = 0.2
    """The weight of user experience in the reward: 1 for a click, 2 for a click with an order."""
    ad_price: float = Field(0.0, ge=-1e6, le=1e6)
    """A step's reward is lowered by ad_price * constraint_cost. The totals are not."""

    @model_validator(mode="after")
    def _validate_aversion_chances(self) -> Self:
        probabilities = self.aversion_chances
        sums_to_one = math.isclose(sum(probabilities), 1, abs_tol=1e-6)
        if len(probabilities) != len(self.aversions) or not sums_to_one:
            raise ValueError(
                f"aversion_chances={probabilities} must sum to 1 and have one entry for each "
                f"of aversions={self.aversions}"
            )
        return self

    @model_validator(mode="after")
    def _validate_position_weights(self) -> Self:
        make_slot_weights(self.position_weights, self.slots)
        return self
