"""The simulator of multi-channel campaigns."""

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, PRICINGS, make_auction_buffers
from autobid_env.base.compiled_simulator import CompiledSimulator
from autobid_env.base.features import get_feature_bounds
from autobid_env.base.policy import Policy
from autobid_env.base.types import ActionScale, Columns
from autobid_env.bidding.actions import get_action_base
from autobid_env.bidding.score import GOALS
from autobid_env.bidding.state import EPISODE, EXPECTED_SCORE, REWARDS, SCORE
from autobid_env.channels.campaign import kernels
from autobid_env.channels.campaign.config import ChannelsConfig
from autobid_env.channels.campaign.constraint_cost import compute_campaign_excesses
from autobid_env.channels.campaign.generator import make_traffic_cdf
from autobid_env.channels.campaign.observations import LAYOUT, write_observations
from autobid_env.channels.campaign.pacing import PacerBatch, PacingPolicy
from autobid_env.channels.campaign.pacing_state import NO_PACER
from autobid_env.channels.campaign.state import (
    CHANNEL,
    CHANNELS_PARAMS,
    CONVERSIONS,
    COST,
    EXPECTED_CONVERSIONS,
    HISTORY_DAYS,
    REPORTED_CONVERSIONS,
    SEAT,
    SEAT_CHANNEL,
    VALUE,
    WEIGHTED_MARGINAL_COST,
    WINS,
    ChannelsState,
)
from autobid_env.channels.heuristics import EMPTY_OBSERVATION, adopt_heuristic
from autobid_env.channels.metrics import make_channel_columns
from autobid_env.utils.records import make_record
from autobid_env.utils.rng import get_lognormal_table
from autobid_env.utils.types import Array, ArrayTuple


class ChannelsSimulator(CompiledSimulator):
    state: ChannelsState

    def __init__(self, config: ChannelsConfig, num_envs: int, thread_count: int) -> None:
        def make_workspace() -> ArrayTuple:
            return tuple(make_auction_buffers(1 + config.seats, np.ones(1))), EMPTY_OBSERVATION

        super().__init__(_allocate_state(config, num_envs), thread_count, make_workspace)
        self._config = config
        self._feature_bounds = get_feature_bounds(LAYOUT.make_features(config.names))
        self._pacer_batch = PacerBatch(num_envs * config.seats, len(config.channels))
        self._pacer_seat_indices = np.zeros(0, np.int64)

    @property
    def flat_seats(self) -> Array:
        """A view of the `SEAT` records, indexed by flat seat index."""
        return self.state.seats.ravel()

    @property
    def flat_seat_channels(self) -> Array:
        """A view of the `SEAT_CHANNEL` records, indexed by flat seat index and channel index."""
        return self.state.seat_channels.reshape(self.state.seats.size, -1)

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        config, state = self._config, self.state
        budget_ratios = np.where(player_mask, config.budget_ratio, 1.0)
        seats = np.zeros(player_mask.shape, SEAT)
        seats["budget"] = config.budget * budget_ratios
        seats["cpa"], seats["goal"] = config.cpa / config.density, GOALS.index(config.goal)
        seats["noise_std"] = config.noise * player_mask
        seat_channels = np.zeros((*player_mask.shape, len(config.channels)), SEAT_CHANNEL)
        channel_budgets = config.channel_budgets or config.budget
        seat_channels["budget"] = budget_ratios[..., None] * channel_budgets
        state.seats[env_indices], state.seat_channels[env_indices] = seats, seat_channels
        state.pending_reports[env_indices] = 0
        kernels.reset_envs(env_indices, self.state_arrays)
        rule_ids = self._pacer_batch.pacers["params"]["rule_id"]
        rule_ids.reshape(-1, config.seats)[env_indices] = NO_PACER
        self._pacer_seat_indices = np.flatnonzero(rule_ids != NO_PACER)

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array) -> bool:
        if type(policy) is not PacingPolicy:
            return adopt_heuristic(policy, self.flat_seats, seat_indices, seeds)
        self._pacer_batch.reset(seat_indices, policy, self.flat_seats["cpa"][seat_indices])
        self._pacer_seat_indices = np.concatenate([self._pacer_seat_indices, seat_indices])
        return True

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        state, base = self.state, get_action_base(scale)
        kernels.write_multipliers(state.seats, state.seat_channels, seat_indices, actions, base)

    def step(self) -> None:
        if (seat_indices := self._pacer_seat_indices).size:
            self._pacer_batch.update_estimates(seat_indices, self.observe(seat_indices, "default"))
            multipliers = self._pacer_batch.compute_multipliers(seat_indices)
            self.submit(seat_indices, multipliers, "multiplier")
        self.executor.run(kernels.step_envs)

    def observe(self, seat_indices: Array, observation_name: str) -> Array:
        out = np.empty((len(seat_indices), self._feature_bounds.shape[1]), np.float32)
        write_observations(self.state_arrays, seat_indices, self._feature_bounds, out)
        return out

    def campaigns(self, seat_indices: Array) -> Columns:
        return {name: self.flat_seats[name][seat_indices] for name in ("budget", "cpa")}

    def feedback(self, seat_indices: Array) -> Columns:
        last_tick = self._sum_last_tick_stats(seat_indices)
        return {
            "cost": last_tick[COST],
            "value": last_tick[VALUE],
            "conversions": last_tick[REPORTED_CONVERSIONS],
        }

    def totals(self, seat_indices: Array) -> Columns:
        config, seats = self._config, self.flat_seats
        scored_totals = self.flat_seat_channels["scored_totals"][seat_indices]
        columns = self._make_channel_columns(scored_totals)
        budget = seats["budget"][seat_indices] * (config.days - config.warmup_days)
        return {
            "score": self._compute_objectives(seat_indices, SCORE),
            "expected_score": self._compute_objectives(seat_indices, EXPECTED_SCORE),
            **columns,
            "cost": np.minimum(columns["cost"], budget),  # the sum may round up
            "wins": scored_totals[..., WINS].sum(axis=1),
            "budget": budget,
            "cpa": seats["cpa"][seat_indices],
        }

    def constraint_totals(self, seat_indices: Array) -> Array:
        return compute_campaign_excesses(self.state, seat_indices)

    def readings(self, seat_indices: Array) -> Columns:
        env_indices, seat_channels = seat_indices // self._config.seats, self.flat_seat_channels
        last_tick = seat_channels["last_tick"][seat_indices]
        # After a day's last tick the history has shifted, so that day has age 1.
        is_midnight = self.state.episodes["tick"][env_indices] % self._config.ticks == 0
        ages = (is_midnight & ~self.done[env_indices]).astype(int)
        return {
            **self.campaigns(seat_indices),
            **self._make_channel_columns(last_tick),
            "spent_today": seat_channels["history"][seat_indices, :, ages, COST].sum(axis=1),
            "reported": last_tick[..., REPORTED_CONVERSIONS].sum(axis=1),
        }

    def outcomes(self, seat_indices: Array) -> Columns:
        last_tick = self._sum_last_tick_stats(seat_indices)
        return {
            "action": self.flat_seat_channels["applied_multiplier"][seat_indices],
            "cost": last_tick[COST],
            "conversions": last_tick[REPORTED_CONVERSIONS],
            "expected_conversions": last_tick[EXPECTED_CONVERSIONS],
        }

    def get_impressions(
        self, env_index: int, seat_index: int, channel_index: int, day: int, multipliers: Array
    ) -> Array:
        """Return a seat's true rates, prices to beat and ticks on `day`, as (3, impressions).

        The other seats bid `multipliers`, of shape (steps, seats, channels).
        """
        share = self.state.channels["share"][env_index, channel_index]
        out = np.empty((3, round(self._config.impressions * share)))
        kernels.write_impressions(
            self.state_arrays, env_index, seat_index, channel_index, day, multipliers, out
        )
        return out

    def _sum_last_tick_stats(self, seat_indices: Array) -> Array:
        """Return the sums over channels, with shape (STAT_COUNT, len(seat_indices))."""
        return self.flat_seat_channels["last_tick"][seat_indices].sum(axis=1).T

    def _compute_objectives(self, seat_indices: Array, reward_type: int) -> Array:
        out = np.empty(len(seat_indices))
        kernels.write_objectives(self.state_arrays, seat_indices, reward_type, out)
        return out

    def _make_channel_columns(self, stats: Array) -> Columns:
        """Name the entries of `stats`, which has shape (seats, channels, STAT_COUNT)."""
        selected = stats.T[[COST, CONVERSIONS, EXPECTED_CONVERSIONS, WEIGHTED_MARGINAL_COST]]
        return make_channel_columns(self._config.names, *selected)


def _allocate_state(config: ChannelsConfig, num_envs: int) -> ChannelsState:
    channels, ticks, step_count = config.channels, config.ticks, config.days * config.ticks
    affinity = config.affinity * (config.seats > 1)
    params = dict(config) | {"affinity": affinity, "reward_type": REWARDS.index(config.reward)}
    delays = [config.delay or channel.delay for channel in channels]
    price_tables = [
        get_lognormal_table(CHUNK_SIZE, channel.spread, "median") for channel in channels
    ]
    shape = num_envs, config.seats, len(channels)
    return ChannelsState(
        episodes=np.zeros(num_envs, EPISODE),
        done=np.ones(num_envs, bool),
        seats=np.zeros((num_envs, config.seats), SEAT),
        rewards=np.zeros((num_envs, config.seats)),
        params=make_record(CHANNELS_PARAMS, params),
        base_channels=_make_base_channels(config),
        traffic_cdf=np.array([make_traffic_cdf(channel.peaks, ticks) for channel in channels]),
        delay_schedules=np.array([delay.make_schedule(ticks, step_count) for delay in delays]),
        lognormal_tables=np.array([*price_tables, get_lognormal_table(CHUNK_SIZE, affinity)]),
        channels=np.zeros((num_envs, len(channels)), CHANNEL),
        seat_channels=np.zeros(shape, SEAT_CHANNEL),
        tick_values=np.zeros((*shape, step_count)),
        pending_reports=np.zeros((*shape, step_count, HISTORY_DAYS + 1), np.int32),
    )


def _make_base_channels(config: ChannelsConfig) -> Array:
    records = np.zeros(len(config.channels), CHANNEL)
    for index, channel in enumerate(config.channels):
        fields = dict(channel) | {"pricing": PRICINGS.index(channel.pricing)}
        records[index] = make_record(CHANNEL, fields)[0]
    records["rate"] *= config.density
    records["price"] /= config.density
    return records
