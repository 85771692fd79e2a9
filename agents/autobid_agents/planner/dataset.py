"""The planner's training data: response curves, from which it samples rollouts."""

import math
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
import psutil
import torch

from autobid_agents.dataset import Dataset
from autobid_agents.planner.exchange import sample_exchange_curves
from autobid_agents.planner.markets import DELAYS, EXCHANGE, TRAINING_MARKETS, TrainingMarket
from autobid_env.base.registry import make_config
from autobid_env.base.seeds import make_seed_list
from autobid_env.bidding.bias_estimation import make_delay_params
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.bidding.multi_constraint.constraints import COST, VALUE
from autobid_env.bidding.problem import CampaignProblem
from autobid_env.bidding.score import LOWEST_COST, TARGET_COST
from autobid_env.bidding.surrogate import (
    MultiplierGrid,
    ResponseCurves,
    estimate_curve_bytes,
    measure_response_curves,
)
from autobid_env.utils.types import Array

GRID_LOW, GRID_HIGH, GRID_SCALE = -4.0, 4.0, 0.4
"""The arguments of `MultiplierGrid.from_range`."""


class EpisodePool(NamedTuple):
    """Episodes with one tick count, which can share a batch."""

    curves: ResponseCurves
    weights: Array
    """Each episode's relative frequency in training."""
    variation_probabilities: Array
    delay_params: Array
    """The options for an episode's delay. One that is not varied takes the first."""


class ResponseCurveDataset(Dataset):
    """The response curves of the training episodes, which are measured on first use."""

    def __init__(
        self, problem: CampaignProblem, episode_count: int, grid_size: int, is_general: bool
    ) -> None:
        """With `is_general`, measure `TRAINING_MARKETS` at the `sample` of `problem`."""
        self.device = torch.device("cpu")  # on a GPU, every tick would need two transfers
        self.problem, self._episode_count, self._is_general = problem, episode_count, is_general
        self.grid = MultiplierGrid.from_range(GRID_LOW, GRID_HIGH, GRID_SCALE, grid_size)

    @property
    def pricing_rules(self) -> tuple[str, ...]:
        if not self._is_general:
            return self.problem.pricing_rules
        problems = [make_config(m.env, **m.settings) for m in TRAINING_MARKETS if m.env != EXCHANGE]
        return tuple(dict.fromkeys(rule for problem in problems for rule in problem.pricing_rules))

    @cached_property
    def pools(self) -> list[EpisodePool]:
        problem, count = self.problem, self._episode_count
        if problem.recorded_episodes:  # each repeats a few times, with other seats or grid offsets
            count = min(count, problem.recorded_episodes * max(problem.seats, 4))
        if self._is_general:
            self._check_memory(math.ceil(count * sum(m.episode_fraction for m in TRAINING_MARKETS)))
            parts = [self._make_pool(index, m) for index, m in enumerate(TRAINING_MARKETS)]
            parts.sort(key=_get_tick_count)
            return [_merge_pools(list(group)) for _, group in groupby(parts, _get_tick_count)]
        self._check_memory(count)
        curves = self._measure_curves(problem, make_seed_list("training", 1, count))
        weights = estimate_best_scores(curves, curves.initial_seats["gamma"]) ** 0.5
        return [EpisodePool(curves, weights, np.zeros(count), make_delay_params(problem))]

    def _make_pool(self, index: int, market: TrainingMarket) -> EpisodePool:
        curves = self._measure_market(index, market)
        best_scores = estimate_best_scores(curves, curves.initial_seats["gamma"])
        weights = best_scores**market.score_exponent
        ticks = min(curves.tick_count, 48)  # a longer episode has several days
        delay_params = [make_delay_params(MarketProblem(ticks=ticks, delay=d)) for d in DELAYS]
        return EpisodePool(
            curves,
            market.weight * weights / weights.sum(),
            np.full(curves.episode_count, market.variation_probability),
            np.concatenate(delay_params, dtype=delay_params[0].dtype),
        )

    def _measure_market(self, index: int, market: TrainingMarket) -> ResponseCurves:
        count = math.ceil(market.episode_fraction * self._episode_count)
        if market.env == EXCHANGE:
            rng = np.random.default_rng(index)
            return sample_exchange_curves(rng, self.grid, count, market.settings["ticks"])
        settings = {"sample": cast(MarketProblem, self.problem).sample} | market.settings
        problem = cast(MarketProblem, make_config(market.env, **settings))
        return self._measure_curves(problem, make_seed_list("training", 1 + index, count))

    def _measure_curves(self, problem: CampaignProblem, seeds: Array) -> ResponseCurves:
        return measure_response_curves(problem, self.grid, seeds, torch.get_num_threads())

    def _check_memory(self, episode_count: int) -> None:
        curve_bytes = estimate_curve_bytes(self.problem, self.grid, episode_count)
        if 3 * curve_bytes > psutil.virtual_memory().available:
            raise ValueError(
                f"the response curves need {curve_bytes / 1e9:.1f} GB, over a third of the "
                f"available memory. Lower rollout_episodes={self._episode_count} or "
                f"num_multipliers={self.grid.size}"
            )


def estimate_best_scores(curves: ResponseCurves, gammas: Array) -> Array:
    """Return roughly each episode's score at its best constant multiplier, as a scale for its loss.

    `gammas` has each episode's penalty exponent.
    The scale is at least 0.2% of the conversions on offer, so that hopeless episodes count less.
    """
    roots = curves.cube_root_values
    totals = [(roots[..., s] * roots[..., s] * roots[..., s]).sum(axis=1) for s in (COST, VALUE)]
    log_totals, fractions = np.log(np.array(totals) + 1e-30), np.arange(4)[:, None, None, None] / 4
    fine_totals = np.exp(log_totals[..., :-1] + fractions * np.diff(log_totals))
    costs, values = fine_totals.transpose(1, 0, 3, 2)
    stats, conversions = curves.initial_seats["stats"], values / curves.value_biases
    cpa_ratios = costs / (conversions * stats["cpa"])
    violations = np.maximum(cpa_ratios, np.where(stats["goal"] == TARGET_COST, 1 / cpa_ratios, 1))
    penalties = np.where(stats["goal"] == LOWEST_COST, 1, violations**-gammas)
    scores = conversions * np.minimum(stats["budget"] / costs, 1) * penalties
    supplies = (curves.actuals[..., 1] * curves.actuals[..., 2]).sum(axis=1) / curves.value_biases
    return np.asarray(scores.max(axis=(0, 1)) + 0.002 * supplies + 1e-30)


def _get_tick_count(pool: EpisodePool) -> int:
    return pool.curves.tick_count


def _merge_pools(parts: list[EpisodePool]) -> EpisodePool:
    return EpisodePool(
        ResponseCurves.concatenate([part.curves for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.variation_probabilities for part in parts]),
        parts[0].delay_params,
    )
