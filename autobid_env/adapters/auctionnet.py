"""Run an unmodified AuctionNet strategy as an `ImpressionPolicy`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.bidding.impression_policy import (
    ImpressionPolicy,
    ImpressionPolicyAdapter,
    TickResults,
)
from autobid_env.utils.types import Array


class AuctionNetStrategyAdapter(ImpressionPolicy):
    """Maintains the histories that AuctionNet's runner passes, in its layout and in float64."""

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self._histories: list[list[Array]] = [[], [], [], [], []]
        self._values: Array | None = None

    def reset(self) -> None:
        strategy = self._strategy
        strategy.budget = strategy.remaining_budget = self.budget
        strategy.cpa, strategy.category = self.cpa, self.category
        strategy.reset()

    def bid(self, values: Array, sigmas: Array) -> Any:
        self._values = np.array([values, sigmas], float)
        self._pad_histories(self._values.mean(axis=1, keepdims=True))
        return self._call_strategy(self.tick, self._values)

    def observe(self, results: TickResults) -> None:
        if self._values is None:  # the tick was empty, or the budget is exhausted
            return
        self._append_tick(
            self._values.T,
            results.bids.astype(float),
            np.array([results.slots > 0, results.slots, results.prices], float).T,
            np.array([results.shown, results.converted], float).T,
            results.least_winning_costs.astype(float),
        )
        self._values = None

    def _call_strategy(self, tick: int, values: Array) -> Any:
        self._strategy.remaining_budget = self.budget_left
        histories = [list(history) for history in self._histories]
        return self._strategy.bidding(tick, *values.copy(), *histories)

    def _pad_histories(self, mean_values: Array) -> None:
        """Record each preceding empty tick as one lost impression with a bid of 0.

        Strategies index the histories by tick and average each entry, so an entry can be neither
        omitted nor empty. They also initialize their state in tick 0, so that call is always made.
        """
        costs = self._histories[-1]
        if self.tick and not costs:
            self._call_strategy(0, mean_values)
        while len(costs) < self.tick:
            cost = costs[-1].mean(keepdims=True) if costs else np.zeros(1)
            self._append_tick(
                mean_values.T.copy(), np.zeros(1), np.zeros((1, 3)), np.zeros((1, 2)), cost
            )

    def _append_tick(self, *entries: Array) -> None:
        for history, entry in zip(self._histories, entries, strict=True):
            history.append(entry)


def adapt_strategy(candidate: Any, make_copy: Callable[[], Any]) -> Policy | None:
    """Wrap a strategy. Each episode gets a new copy, since some keep state across `reset`."""
    if hasattr(candidate, "bidding"):
        return ImpressionPolicyAdapter(
            type(candidate).__name__, lambda: AuctionNetStrategyAdapter(make_copy())
        )
    return None
