"""The rule-based policies that allocate a budget to platforms. Amounts are in daily budgets."""

import math
from abc import abstractmethod

import numpy as np
from pydantic import Field

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.types import Columns
from autobid_env.channels.platforms.config import PlatformsConfig
from autobid_env.channels.platforms.observations import (
    ALLOWANCE,
    BUDGET_LEFT,
    DAYS_LEFT,
    LAST_SPEND,
    LAST_WORTH,
    LAYOUT,
    MEAN_SPEND,
    MEAN_WORTH,
)
from autobid_env.utils.types import Array

INITIAL_BUDGET_DUAL = 0.7
"""The initial dual variable of the budget, mu: the worth that a unit of spend must return."""


class BudgetAllocationPolicy(Policy):
    """Sets each platform's budget, and leaves any ROI targets at their minimum."""

    def meet(self, problem: Problem) -> None:
        if not isinstance(problem, PlatformsConfig) or problem.action == "roi":
            raise ValueError(
                f"{self.name} needs AutoBid-Platforms-v0, with budgets in its action: "
                "action='budgets' or action='both'"
            )
        self._max_budget = problem.max_budget / problem.budget
        self._budget_exponent, self._action_size = problem.budget_exponent, problem.action_size
        self._platform_count, self._days = len(problem.platforms), problem.days
        self._has_roi_floor = problem.gamma > 0

    @abstractmethod
    def compute_budgets(self, day: Array, campaign: Array, platforms: Array, rows: Array) -> Array:
        """Return budgets of shape (batch, platforms). `day` has shape (batch, 1).

        `campaign` and `platforms` are the results of `FeatureLayout.split_observations`.
        """

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        campaign, platforms = LAYOUT.split_observations(observations)
        day = np.rint((1 - campaign[DAYS_LEFT]) * self._days).astype(int)
        fractions = self.compute_budgets(day, campaign, platforms, rows) / self._max_budget
        actions = np.full((len(rows), self._action_size), -1.0)
        actions[:, : self._platform_count] = 2 * fractions ** (1 / self._budget_exponent) - 1
        return actions


class EvenSplitConfig(PolicyConfig):
    """Platforms: gives each the same budget, every day."""

    def build(self) -> Policy:
        return EvenSplitPolicy()


class EvenSplitPolicy(BudgetAllocationPolicy):
    def compute_budgets(self, day: Array, campaign: Array, platforms: Array, rows: Array) -> Array:
        return np.full((len(rows), self._platform_count), 1 / self._platform_count)


class ExploreThenCommitConfig(PolicyConfig):
    """Platforms: splits evenly for some days, then commits to budgets that grow with the ROI."""

    test_days: int = Field(4, ge=1)
    """The number of days in the test, which splits the budget evenly."""
    test_spend: float = Field(0.94, gt=0, le=1)
    """The fraction of the daily budget to spend during the test."""
    roi_exponent: float = Field(2.7, ge=0, le=100)
    """After the test, each budget is proportional to the platform's test ROI ** roi_exponent."""

    def build(self) -> Policy:
        return ExploreThenCommitPolicy(self)


class ExploreThenCommitPolicy(BudgetAllocationPolicy):
    def __init__(self, config: ExploreThenCommitConfig) -> None:
        self._config = config

    def start(self, size: int) -> None:
        self._committed_budgets = np.zeros((size, self._platform_count))

    def compute_budgets(self, day: Array, campaign: Array, platforms: Array, rows: Array) -> Array:
        config = self._config
        spend, worth = platforms[MEAN_SPEND] + 1e-9, platforms[MEAN_WORTH] + 1e-9
        roi = worth / spend
        weights = (roi / roi.max(axis=1, keepdims=True)) ** config.roi_exponent
        shares, total_budget = weights / weights.sum(axis=1, keepdims=True), campaign[ALLOWANCE]
        if self._has_roi_floor:  # spend less if the test's ROI, at these shares, missed the floor
            mean_roi = (shares * worth / spend).sum(axis=1, keepdims=True)
            total_budget = np.minimum(total_budget, config.test_spend * mean_roi**3)
        is_commit_day = (day == config.test_days).ravel()
        self._committed_budgets[rows[is_commit_day]] = (shares * total_budget)[is_commit_day]
        test_budget = config.test_spend / self._platform_count
        return np.where(day < config.test_days, test_budget, self._committed_budgets[rows])


class SgdUcbConfig(PolicyConfig):
    """Platforms: runs a UCB bandit over each one's budgets, with duals for the budget and ROI."""

    bonus_scale: float = Field(0.013, ge=0)
    """A factor on the exploration bonus sqrt(2 ln days / pulls), in daily budgets."""
    step_size: float = Field(0.21, gt=0)
    """The step size of the dual variables, before it is divided by sqrt(days)."""
    grid_scale: float = Field(0.93, gt=0, le=10)
    """Each platform has grid_scale * days^(1/3) arms, each of which is a budget."""
    reserve_fraction: float = Field(0.75, ge=0, le=1)
    """The fraction of a daily budget to hold back for each remaining day."""

    def build(self) -> Policy:
        return SgdUcbPolicy(self)


class SgdUcbPolicy(BudgetAllocationPolicy):
    """Follows Deng, Golrezaei, Jaillet, Liang and Mirrokni (ICML 2023)."""

    def __init__(self, config: SgdUcbConfig) -> None:
        self._config = config

    def start(self, size: int) -> None:
        arm_count = max(math.ceil(self._config.grid_scale * self._days ** (1 / 3)), 2)
        fractions = (np.arange(arm_count) + 0.5) / arm_count
        self._arm_budgets = self._max_budget * fractions**self._budget_exponent
        shape = size, self._platform_count, arm_count
        self._pull_counts, self._worth_sums = np.zeros(shape), np.zeros(shape)
        self._last_pulls = np.zeros(shape, bool)
        self._roi_duals, self._budget_duals = np.zeros((size, 1)), np.zeros((size, 1))

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        self._pull_counts[rows], self._worth_sums[rows], self._last_pulls[rows] = 0, 0, False
        self._roi_duals[rows], self._budget_duals[rows] = 0, INITIAL_BUDGET_DUAL

    def compute_budgets(self, day: Array, campaign: Array, platforms: Array, rows: Array) -> Array:
        self._pull_counts[rows] += self._last_pulls[rows]
        self._worth_sums[rows] += self._last_pulls[rows] * platforms[LAST_WORTH][..., None]
        self._update_duals(day, campaign, platforms, rows)
        arms = self._select_arms(day, rows)
        budgets, future_days = self._arm_budgets[arms], self._days - day - 1
        max_spend = campaign[BUDGET_LEFT] * self._days - self._config.reserve_fraction * future_days
        # The margin covers the float32 rounding of the observation.
        scale = np.clip(max_spend * (1 - 1e-5) / budgets.sum(axis=1, keepdims=True), 0, 1)
        # A budget that was scaled down is not a sample of its arm.
        is_selected = arms[..., None] == np.arange(len(self._arm_budgets))
        self._last_pulls[rows] = is_selected & (scale == 1)[..., None]
        return budgets * scale

    def _update_duals(self, day: Array, campaign: Array, platforms: Array, rows: Array) -> None:
        """Take one projected gradient step on lambda (ROI) and mu (budget)."""
        spend = platforms[LAST_SPEND].sum(axis=1, keepdims=True)
        roi_slack = platforms[LAST_WORTH].sum(axis=1, keepdims=True) - spend
        # The slack is against the remaining budget per day, so any overspend is recovered later.
        budget_slack = campaign[ALLOWANCE] - spend
        step_size = self._config.step_size / math.sqrt(self._days) * (day > len(self._arm_budgets))
        roi_duals = np.maximum(self._roi_duals[rows] - step_size * roi_slack, 0)
        budget_duals = np.maximum(self._budget_duals[rows] - step_size * budget_slack, 0)
        self._roi_duals[rows] = roi_duals * self._has_roi_floor
        self._budget_duals[rows] = budget_duals

    def _select_arms(self, day: Array, rows: Array) -> Array:
        """Return the arms that maximize the Lagrangian's UCB, with shape (batch, platforms)."""
        arm_count, pull_counts = len(self._arm_budgets), self._pull_counts[rows]
        roi_duals, divisors = self._roi_duals[rows], np.maximum(pull_counts, 1)
        spend_penalty = (roi_duals + self._budget_duals[rows]) / (1 + roi_duals)
        bonus = self._config.bonus_scale * np.sqrt(2 * math.log(self._days) / divisors)
        mean_worth = self._worth_sums[rows] / divisors
        upper_bounds = mean_worth + bonus - self._arm_budgets * spend_penalty[..., None]
        best_arms = np.where(pull_counts > 0, upper_bounds, -np.inf).argmax(axis=2)
        # Each arm is first pulled once. Platforms start at different arms, to level the spend.
        first_arms = np.arange(self._platform_count) * arm_count // self._platform_count
        return np.where(day < arm_count, (day + first_arms) % arm_count, best_arms)


POLICIES: dict[str, type[PolicyConfig]] = {
    "sgd-ucb": SgdUcbConfig,
    "even-split": EvenSplitConfig,
    "test-then-commit": ExploreThenCommitConfig,
}
