"""The synthetic market's simulator on a GPU."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch

from autobid_env.auction.buffers import BUDGET_STATE, AuctionBuffers
from autobid_env.base.policy import Policy
from autobid_env.base.types import ActionScale
from autobid_env.bidding.actions import get_action_base
from autobid_env.bidding.market.config import MarketConfig
from autobid_env.bidding.market.cuda import kernels
from autobid_env.bidding.market.cuda.auction import get_block_size, make_auction_kernel
from autobid_env.bidding.market.cuda.state import AUCTION_CONTEXT, DeviceState
from autobid_env.bidding.market.randomization import IMPRESSION_SETTINGS
from autobid_env.bidding.market.simulator import MarketSimulator
from autobid_env.bidding.observations import OBSERVATIONS
from autobid_env.bidding.policies import HeuristicPolicy
from autobid_env.bidding.seat import TOTAL_NAMES
from autobid_env.bidding.state import BID_PARAMS, SEAT
from autobid_env.utils.device_arrays import DeviceArray, launch_kernel, resolve_device
from autobid_env.utils.records import view_as_bytes
from autobid_env.utils.tensors import upload
from autobid_env.utils.types import Array


def _run_on_host(method: Callable[..., Any]) -> Any:
    """Download the selected seats, and pass them to the CPU's `method`."""

    @wraps(method)
    def download_and_call(self: CudaMarketSimulator, seat_indices: Array, *args: Any) -> Any:
        seats = self.arrays.seats.read(upload(seat_indices, self.device))
        view_as_bytes(self.flat_seats)[seat_indices] = view_as_bytes(seats)
        return method(self, seat_indices, *args)

    return download_and_call


class CudaMarketSimulator(MarketSimulator):
    """Keeps its state in `arrays`. Of the host's `state`, only `episodes` and `done` are current.

    Methods that return NumPy arrays wait for the device. All others only enqueue work, since
    episodes have a fixed length and the host can count their ticks.
    """

    total_names = TOTAL_NAMES

    def __init__(self, config: MarketConfig, num_envs: int, device_name: str) -> None:
        self.device = device = resolve_device(device_name)
        super().__init__(config, num_envs, 1)
        state, seat_count = self.state, num_envs * config.seats
        buffers = AuctionBuffers(*self.executor.kernel_args[0][1])
        contexts = np.zeros(num_envs, AUCTION_CONTEXT)
        for name in ("min_budget", "reserve"):
            contexts[name] = buffers.context[name]
        constants = {
            "contexts": contexts,
            "exposure_probabilities": buffers.ranked_slots["exposure_probability"][:-1],
        } | {name: getattr(state, name) for name in _CONSTANT_NAMES}
        layouts: dict[str, tuple[Any, Any]] = {
            "keys": ((num_envs,), np.uint64),
            "seats": ((seat_count,), SEAT),
            "budget_states": ((seat_count,), BUDGET_STATE),
            "bid_params": ((seat_count,), BID_PARAMS),
            "rewards": ((seat_count,), np.float64),
            "pending_reports": ((seat_count, *state.pending_reports.shape[2:]), np.float64),
        } | {name: (getattr(state, name).shape, getattr(state, name).dtype) for name in _DRAW_NAMES}
        self.arrays = DeviceState(
            **{name: DeviceArray.from_host(array, device) for name, array in constants.items()},
            **{name: DeviceArray(shape, dtype, device) for name, (shape, dtype) in layouts.items()},
        )
        self._templates = upload(self.seat_templates, device)
        self._block_size = get_block_size(config.bidder_count)
        has_effects = state.params["has_impression_effects"].any() or config.outside_bids
        self._auction_options = (
            self._block_size,
            len(buffers.ranked_slots) - 1,
            bool(
                has_effects or any(name in (config.randomize or ()) for name in IMPRESSION_SETTINGS)
            ),
        )

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        arrays, (num_envs, seat_count) = self.arrays, self.state.seats.shape
        rows, is_player = upload(env_indices, self.device), upload(player_mask, self.device)
        arrays.keys.write(rows, self.state.episodes["key"][env_indices])
        if self._has_episode_settings:
            self._apply_episode_settings(env_indices)
            arrays.params.write(rows, self.state.params[env_indices])
            arrays.table_sigmas.write(slice(None), self.state.table_sigmas)
        seats = torch.where(is_player[..., None], self._templates[1], self._templates[0])
        arrays.seats.bytes.view(num_envs, seat_count, -1)[rows] = seats
        for array in arrays.rewards, arrays.pending_reports:
            array.bytes.view(num_envs, array.bytes.numel() // num_envs).index_fill_(0, rows, 0)
        self._launch(kernels.reset_markets, len(rows), env_indices=rows)
        self._launch(kernels.reset_seats, len(rows) * seat_count, env_indices=rows)

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array) -> bool:
        if type(policy) is not HeuristicPolicy:
            return False
        rows, seats = upload(seat_indices, self.device), self.arrays.seats
        seats.write(rows, policy.make_initial_states(seeds[:1]), "heuristic")
        keys = upload(policy.derive_keys(seeds).view(np.int64), self.device)
        self._launch(kernels.set_heuristic_keys, len(rows), seat_indices=rows, heuristic_keys=keys)
        return True

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        tensors = upload(seat_indices, self.device), upload(actions[:, 0], self.device)
        self.submit_tensor(*tensors, scale)

    def submit_tensor(
        self, seat_indices: torch.Tensor, actions: torch.Tensor, scale: ActionScale | None
    ) -> None:
        """Take finite `actions` of shape (seats,). Any other action bids nothing."""
        self._launch(
            kernels.submit_actions,
            len(seat_indices),
            seat_indices=seat_indices,
            actions=actions.double().contiguous(),
            action_base=get_action_base(scale),
        )

    def step(self) -> None:
        state = self.state
        self._launch(kernels.begin_tick, state.seats.size)
        thread_count, arguments = len(state.done) * self._block_size, self.arrays._asdict()
        run_auctions = make_auction_kernel(*self._auction_options)
        launch_kernel(run_auctions, self.device, thread_count, arguments, self._block_size)
        self._launch(kernels.end_tick, state.seats.size)
        state.episodes["tick"] += ~state.done
        state.done[:] = state.episodes["tick"] == state.traffic_profiles.shape[1]

    def observe_tensor(self, seat_indices: torch.Tensor, observation_name: str) -> torch.Tensor:
        shape = len(seat_indices), len(OBSERVATIONS[observation_name])
        out = torch.empty(shape, dtype=torch.float32, device=self.device)
        self._launch(kernels.observe_seats, len(out), seat_indices=seat_indices, out=out)
        return out

    def summarize_tensor(self, seat_indices: torch.Tensor) -> torch.Tensor:
        """Return a row per seat: its `TOTAL_NAMES`, its constraint total and its last reward."""
        shape = len(seat_indices), len(TOTAL_NAMES) + 2
        out = torch.empty(shape, dtype=torch.float64, device=self.device)
        self._launch(kernels.summarize_seats, len(out), seat_indices=seat_indices, out=out)
        return out

    @property
    def rewards(self) -> Array:
        return self.arrays.rewards.read()

    def observe(self, seat_indices: Array, observation_name: str) -> Array:
        return (
            self.observe_tensor(upload(seat_indices, self.device), observation_name).cpu().numpy()
        )

    campaigns = _run_on_host(MarketSimulator.campaigns)
    feedback = _run_on_host(MarketSimulator.feedback)
    totals = _run_on_host(MarketSimulator.totals)
    constraint_totals = _run_on_host(MarketSimulator.constraint_totals)
    outcomes = _run_on_host(MarketSimulator.outcomes)
    # `readings` begins with `totals`, which downloads the seats.

    def _launch(self, kernel: Callable[..., None], thread_count: int, **arguments: Any) -> None:
        launch_kernel(kernel, self.device, thread_count, self.arrays._asdict() | arguments)


_CONSTANT_NAMES = (
    "params",
    "daily_profile",
    "day_fractions",
    "normal_table",
    "table_sigmas",
    "delay_schedule",
)
_DRAW_NAMES = "tie_break_order", "traffic_profiles", "shock_factors", "impression_counts"
