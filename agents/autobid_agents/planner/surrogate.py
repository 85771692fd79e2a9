"""A rollout in the surrogate simulator, with the Jacobian of each tick by finite differences.

The Jacobian is with respect to the totals and the action. The planner's memory counts as constant,
since it estimates the market, which the actions do not change.
"""

import math

import numpy as np

from autobid_agents.planner.features import (
    MEMORY,
    get_input_size,
    get_time_bin,
    update_calibration,
    write_inputs,
)
from autobid_env.bidding.bias_estimation import BIAS_STATE, record_conversions
from autobid_env.bidding.observations import TRAFFIC
from autobid_env.bidding.problem import CampaignProblem
from autobid_env.bidding.surrogate import (
    MultiplierGrid,
    ResponseCurves,
    SurrogateSimulator,
    get_scored_signals,
)
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype, view_as_bytes
from autobid_env.utils.rng import sample_normal, sample_poisson, split_key
from autobid_env.utils.types import Array

FINITE_DIFFERENCE_STEP = 1e-3
"""The perturbation of log λ, and of each normalized total."""
_MAX_POISSON_MEAN = 50.0
"""Larger counts are sampled from a normal distribution, in constant time."""

_EPISODE = make_record_dtype(
    budget="f8",
    cpa="f8",
    value_bias="f8",
    strictness="f8",
    key="u8",
    bias=BIAS_STATE,  # the planner's
    true_reports=BIAS_STATE,  # the same with true values, to compute the mean of each report
)


class SurrogateRollout:
    inputs: Array
    """The network's inputs for the next tick, shape (episodes, input size)."""
    time_bin: int
    has_traffic: Array
    """Shape (episodes, 1): 1 if the next tick's forecast has impressions, else 0."""

    def __init__(
        self,
        problem: CampaignProblem,
        grid: MultiplierGrid,
        curves: ResponseCurves,
        delay_params: Array,
        strictnesses: Array,
        rng: np.random.Generator,
    ) -> None:
        """Start the episodes of `curves`, each with its `delay_params` and strictness."""
        self.curves, self.total_count = curves, len(get_scored_signals(problem))
        variant_count = self.total_count + 2
        self._simulator = SurrogateSimulator(problem, grid, curves, variant_count)
        # Row 0 is all zeros, and row i + 1 perturbs column i. The last column is the action.
        perturbations = FINITE_DIFFERENCE_STEP * np.eye(variant_count, self.total_count + 1, k=-1)
        self._total_offsets, self._action_offsets = perturbations[:, :-1], perturbations[:, -1]
        self._delay_params = delay_params
        self._memories = np.zeros((curves.episode_count, variant_count), MEMORY)
        self._episodes = episodes = np.zeros(curves.episode_count, _EPISODE)
        for name in ("budget", "cpa"):
            episodes[name] = curves.initial_seats["stats"][name]
        episodes["value_bias"], episodes["strictness"] = curves.value_biases, strictnesses
        episodes["key"] = rng.integers(2**53, size=len(episodes))
        input_size = get_input_size(len(problem.features()))
        self._outputs = np.zeros(
            (*self._memories.shape, self.total_count + 1 + input_size), np.float32
        )
        self._encode_observations()

    @property
    def strictnesses(self) -> Array:
        """How strictly each episode's planner currently holds its CPA limit, from 0 to 1."""
        return self._memories["strictness"][:, 0].copy()

    def step(self, log_ratios: Array) -> tuple[Array, Array]:
        """Simulate one tick at `log_ratios`, each episode's log(λ / CPA limit).

        Returns:
            The outputs, shape (episodes, outputs): the totals, the score so far, and the network's
            next inputs. Then their Jacobian, shape (episodes, total_count + 1, outputs), with
            respect to the previous totals and the action.
        """
        totals, scores = self._simulator.step(
            log_ratios[:, None] + self._action_offsets, self._total_offsets
        )
        self._encode_observations()
        outputs = self._outputs
        outputs[..., : self.total_count], outputs[..., self.total_count] = totals, scores
        return outputs[:, 0].copy(), (outputs[:, 1:] - outputs[:, :1]) / FINITE_DIFFERENCE_STEP

    def _encode_observations(self) -> None:
        observations, (costs, values) = self._simulator.observe(), self._simulator.get_last_totals()
        _report_conversions(self._episodes, self._delay_params, self._memories, values)
        memory_bytes = view_as_bytes(self._memories)
        memory_bytes[:, 1:] = memory_bytes[:, :1]
        offset = self.total_count + 1
        self.time_bin = _write_all_inputs(
            self._episodes, self._memories, observations, costs, values, offset, self._outputs
        )
        self.inputs = self._outputs[:, 0, offset:]
        self.has_traffic = (observations[:, 0, TRAFFIC, None] > 0).astype(np.float32)


@jit_kernel
def _report_conversions(
    episodes: Array, delay_params: Array, memories: Array, values: Array
) -> None:
    """Sample the reports of variant 0. Delayed Poisson counts are Poisson counts too."""
    for i in range(episodes.size):
        episode, value, reports = episodes[i], values[i, 0], episodes[i].true_reports
        previous_total = reports.expected
        if memories[i, 0].tick_count:
            record_conversions(reports, delay_params[i], value / episode.value_bias, 0.0)
        key = split_key(episode.key, reports.tick_count)
        mean = reports.expected - previous_total
        if mean < _MAX_POISSON_MEAN:
            conversions = float(sample_poisson(key, mean))
        else:
            conversions = max(mean + math.sqrt(mean) * sample_normal(key), 0.0)
        update_calibration(memories[i, 0], episode.bias, delay_params[i], value, conversions)


@jit_kernel
def _write_all_inputs(
    episodes: Array,
    memories: Array,
    observations: Array,
    costs: Array,
    values: Array,
    offset: int,
    out: Array,
) -> int:
    """Write each variant's inputs from column `offset` on, and return the common time bin."""
    for i in range(len(memories)):
        budget, cpa, strictness = episodes[i].budget, episodes[i].cpa, episodes[i].strictness
        for j in range(memories.shape[1]):
            cost, value, inputs = costs[i, j], values[i, j], out[i, j, offset:]
            memory, observation = memories[i, j], observations[i, j]
            write_inputs(memory, observation, budget, cpa, cost, value, strictness, inputs)
    return get_time_bin(observations[0, 0])
