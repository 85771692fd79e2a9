"""What all channel policies share: a spend model per channel, and budget and CPA feedback."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.types import Columns
from autobid_env.channels.campaign.config import ChannelsConfig
from autobid_env.channels.campaign.pacing_estimates import update_estimates
from autobid_env.channels.campaign.pacing_rules import write_pacer_multipliers
from autobid_env.channels.campaign.pacing_state import (
    AUTOMATIC_LEAD,
    PACER,
    PACER_CHANNEL,
    PACER_PARAMS,
)
from autobid_env.utils.records import make_record, view_as_bytes
from autobid_env.utils.types import Array


class PacingConfig(PolicyConfig):
    """The hyperparameters of a channel policy."""

    rule_id: ClassVar[int]

    correct_for_delay: bool = True
    """Whether to allow for conversions that are not yet reported."""
    prior_conversions: float = Field(20.0, gt=0)
    """The weight, in conversions, of the prior that predicted values are unbiased."""
    ema_window: float = Field(0.1, ge=0)
    """The window of the spend model's moving averages, as a fraction of a day's traffic."""
    elasticity: float = Field(3.0, ge=1, le=100)
    """The spend model's exponent: spend is proportional to multiplier ** elasticity."""
    max_step_ratio: float = Field(1.3, gt=1, le=10)
    """The largest factor by which feedback changes a multiplier in one tick."""

    def build(self) -> Policy:
        return PacingPolicy(self)

    def find_lead_index(self, env_config: ChannelsConfig) -> int:
        """Return the index of the lead channel, which only the rule `LEAD_CHANNEL` reads."""
        return AUTOMATIC_LEAD

    def get_first_price_shading(self) -> float:
        """Return the factor on first-price bids, which only the rule `BASE_OFFSET` reads."""
        return 1.0


class PacerBatch:
    """The state of `size` pacers, which can belong to different policies."""

    def __init__(self, size: int, channel_count: int) -> None:
        self.pacers = np.zeros(size, PACER)
        self.channels = np.zeros((size, channel_count), PACER_CHANNEL)

    def reset(self, rows: Array, policy: PacingPolicy, cpa_limits: Array) -> None:
        view_as_bytes(self.pacers)[rows] = view_as_bytes(policy.initial_pacer)
        view_as_bytes(self.channels)[rows] = view_as_bytes(policy.initial_channels)
        self.pacers["cpa"][rows] = cpa_limits

    def update_estimates(self, rows: Array, observations: Array) -> None:
        update_estimates(self.pacers, self.channels, rows, np.asarray(observations, float))

    def compute_multipliers(self, rows: Array) -> Array:
        """Return the next tick's multipliers. Call this once after each `update_estimates`."""
        out = np.empty((len(rows), self.channels.shape[1]))
        write_pacer_multipliers(self.pacers, self.channels, rows, out)
        return out


class PacingPolicy(Policy):
    """Runs a `PacingConfig`. It reads only the environment settings that an advertiser knows."""

    observation = "default"
    action_scale = "multiplier"

    def __init__(self, config: PacingConfig) -> None:
        self.config = config

    def meet(self, problem: Problem) -> None:
        if not isinstance(problem, ChannelsConfig):
            raise ValueError(f"{self.name} bids on channels, so it needs AutoBid-Channels-v0")
        config, self.gamma = self.config, problem.gamma
        params = dict(config) | {
            "rule_id": config.rule_id,
            "lead_index": config.find_lead_index(problem),
            "days": problem.days,
            "scored_days": problem.days - problem.warmup_days,
            "daily_impressions": problem.impressions,
            "has_channel_budgets": problem.channel_budgets is not None,
        }
        self.initial_pacer = pacer = np.zeros(1, PACER)
        pacer["params"], pacer["base_ratio"] = make_record(PACER_PARAMS, params), 1
        self.initial_channels = channels = np.zeros(len(problem.channels), PACER_CHANNEL)
        is_first_price = [channel.pricing == "first-price" for channel in problem.channels]
        channels["shading"] = np.where(is_first_price, config.get_first_price_shading(), 1)
        channels["budget"] = np.divide(problem.channel_budgets or problem.budget, problem.budget)
        channels["bid_ratio"] = channels["exploration_factor"] = 1

    def start(self, size: int) -> None:
        self.batch = PacerBatch(size, len(self.initial_channels))

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        self.batch.reset(rows, self, campaigns["cpa"])

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        self.batch.update_estimates(rows, observations)
        self.plan_days(observations, rows)
        return self.batch.compute_multipliers(rows)

    def plan_days(self, observations: Array, rows: Array) -> None:
        """A subclass sets `planned_spend` and `exploration_factor` here, at the start of a day."""
