"""What pre-ranking, and the replay of its logged bids, change in a tick of the market."""

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.auction.chunks import get_chunk_key
from autobid_env.auction.ranking import filter_top_k
from autobid_env.bidding.market import kernels as market
from autobid_env.bidding.market.kernels import StepContext
from autobid_env.bidding.streams import PRE_RANKING_STREAM
from autobid_env.bidding.two_stage.state import PreRankingState
from autobid_env.utils.jit import jit_inline_ir, jit_kernel
from autobid_env.utils.rng import sample_table_offset
from autobid_env.utils.types import Array, ArrayTuple


@jit_kernel
def step_envs(
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    workspace_arrays: ArrayTuple,
    pre_ranking_arrays: ArrayTuple,
    bid_buffer: Array,
) -> None:
    """Simulate one live or frozen tick. The replay needs both, so one kernel saves compile time."""
    variant = PreRankingState(*pre_ranking_arrays)
    market.step_markets(
        variant, env_indices, state_arrays, auction_arrays, workspace_arrays, bid_buffer
    )


@market.on_chunk_bids.register
def _select_bids(state: PreRankingState, step: StepContext, start: int) -> None:
    if state.player_mask.size:
        _replay_bids(state, step, start)
    else:
        _pre_rank_bids(state, step, start)


@jit_inline_ir
def _pre_rank_bids(state: PreRankingState, step: StepContext, start: int) -> None:
    """Zero every bid whose pre-ranking bid is not on the shortlist."""
    key = get_chunk_key(step.episode.key, PRE_RANKING_STREAM, step.episode.tick, start)
    for index in range(step.tie_break_order.size):
        bidder, pre_ranking_bidder = step.buffers.bidders[index], state.pre_ranking_bids[index]
        table_offset = np.uint64(sample_table_offset(key, index))
        for i in range(CHUNK_SIZE):
            noise = state.noise_table[table_offset + np.uint64(i)]
            pre_ranking_bidder.bid[i] = bidder.bid[i] * noise
    filter_top_k(state.context[0], state.pre_ranking_bids, state.ranked_slots, step.buffers.bidders)


@market.on_chunk_settled.register
def _log_bids(state: PreRankingState, step: StepContext, start: int, count: int) -> None:
    """Log the bids after settlement, when budgets have capped them."""
    if state.logged_bids.size and not state.player_mask.size:
        for index in range(step.tie_break_order.size):
            bidder = step.buffers.bidders[index]
            logged_bids = state.logged_bids[step.env_index, start // CHUNK_SIZE, index]
            for i in range(CHUNK_SIZE):
                logged_bids[i] = bidder.bid[i]


@jit_inline_ir
def _replay_bids(state: PreRankingState, step: StepContext, start: int) -> None:
    """Give rivals their logged bids, and let players bid only where the log has their own bid."""
    for index in range(step.tie_break_order.size):
        bidder = step.buffers.bidders[index]
        logged_bids = state.logged_bids[step.env_index, start // CHUNK_SIZE, index]
        if state.player_mask[step.env_index, step.tie_break_order[index]]:
            for i in range(CHUNK_SIZE):
                bidder.bid[i] = bidder.bid[i] if logged_bids[i] > 0 else np.float32(0)
        else:
            for i in range(CHUNK_SIZE):
                bidder.bid[i] = logged_bids[i]
