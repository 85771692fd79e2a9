"""Policies that submit one bid per impression."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.base.policy import Policy, StatelessPolicy
from autobid_env.base.types import Columns
from autobid_env.utils.types import Array


class TickResults(NamedTuple):
    """A seat's auction outcomes in one tick. Each array has one entry per impression."""

    bids: Array
    """The submitted bids, before the remaining budget capped any."""
    slots: Array
    """The slot won, counted from 1, or 0 for a lost auction."""
    prices: Array
    """The price of the slot won, or 0. It was charged only where the ad was shown."""
    shown: Array
    """Whether the ad was shown."""
    converted: Array
    """Whether the ad converted."""
    least_winning_costs: Array
    """The price of the last slot. With `price_feedback=False`, it is NaN for a lost auction."""


class ImpressionPolicy(ABC):
    """Bids for one seat in one episode, on a deep copy whose attributes the simulator sets."""

    budget: float
    budget_left: float
    cpa: float
    category: int
    tick: int
    rng: np.random.Generator
    """A generator seeded from the episode and the seat."""

    def reset(self) -> None:  # noqa: B027
        """Prepare for the episode's first tick."""

    @abstractmethod
    def bid(self, values: Array, sigmas: Array) -> ArrayLike:
        """Return one bid per impression of this tick. Not called once the budget is exhausted."""

    def observe(self, results: TickResults) -> None:  # noqa: B027
        """Receive the outcomes of the tick that has just ended."""


class ImpressionPolicyAdapter(StatelessPolicy):
    """An `ImpressionPolicy` as a `Policy`. Only a bidding simulator can run it, through `adopt`."""

    episodes_per_job = 1  # the policy may store every impression of its episode

    def __init__(self, name: str, make_bidder: Callable[[], ImpressionPolicy]) -> None:
        self.name, self.make_bidder = name, make_bidder

    def act(self, observations: Array, rows: Array, feedback: Columns) -> ArrayLike:
        raise TypeError("a policy that bids on each impression needs a bidding environment")


def adapt_impression_policy(candidate: Any, make_copy: Callable[[], Any]) -> Policy | None:
    """Wrap `candidate` if it is an `ImpressionPolicy`."""
    if isinstance(candidate, ImpressionPolicy):
        return ImpressionPolicyAdapter(type(candidate).__name__, make_copy)
    return None
