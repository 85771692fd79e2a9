"""The settings that all bidding environments share."""

from typing import Annotated

from pydantic import Field

from autobid_env.base.problem import Problem
from autobid_env.bidding.actions import DEFAULT_ACTION_BASE
from autobid_env.bidding.state import Reward

# Bids are float32, and these bounds keep every product of settings far inside its range.
Money = Annotated[float, Field(ge=1e-9, le=1e18)]
Price = Annotated[float, Field(ge=0, le=1e18)]
Scale = Annotated[float, Field(ge=1e-9, le=1e15)]
Weight = Annotated[float, Field(ge=1e-6, le=1e6)]


class CampaignConfig(Problem):
    ticks: int = Field(48, ge=1)
    """The number of steps in a day."""
    budget_ratio: Scale = 1.0
    """A factor on the player's budget."""
    action_base: float = Field(DEFAULT_ACTION_BASE, gt=1, le=1e6)
    """The player's action a sets the multiplier to CPA limit * action_base ** a."""
    reward: Reward = "expected-score"
    """What an episode's rewards sum to: expected-score, score or conversions."""
    gamma: float = Field(2.0, ge=0)
    """The exponent of the score's penalty for a violated CPA limit."""
    noise: float = Field(0.0, ge=0, le=1)
    """The standard deviation of exploration noise on the logarithm of the player's multiplier."""

    @property
    def steps(self) -> int:
        return self.ticks
