"""The reset and step kernels. Each takes the `FeedState` as the plain tuple `state_arrays`."""

from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.auction.pricing import set_prices
from autobid_env.auction.ranking import rank_bids
from autobid_env.feed.generator import RESPONSE_STREAM, generate_items, sample_bids, sample_user
from autobid_env.feed.state import STAT_NAMES, FeedState
from autobid_env.feed.users import AD, ORGANIC, compute_click_reward, compute_screen_probabilities
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.rng import Key, sample_uniform, split_key
from autobid_env.utils.types import Array

_REWARD = STAT_NAMES.index("reward")
_EXPECTED_REWARD = STAT_NAMES.index("expected_reward")
_AD_REVENUE = STAT_NAMES.index("ad_revenue")
_FEES = STAT_NAMES.index("fees")
_EXPERIENCE = STAT_NAMES.index("experience")
_CLICKS = STAT_NAMES.index("clicks")
_ORDERS = STAT_NAMES.index("orders")
_ADS_SHOWN = STAT_NAMES.index("ads_shown")
_SLOTS_SHOWN = STAT_NAMES.index("slots_shown")
_WEIGHTED_ADS_SHOWN = STAT_NAMES.index("weighted_ads_shown")
_WEIGHTED_SLOTS_SHOWN = STAT_NAMES.index("weighted_slots_shown")

# These are the counters of a screen's uniform draws.
_CLICK_DRAW, _ORDER_DRAW, _SCROLL_DRAW = range(3)


@jit_kernel
def reset_envs(
    env_indices: Array,
    state_arrays: tuple[Array, ...],
    seeds: Array,
    env_stream: int,
    context: Array,
    bidders: Array,
    budget_states: Array,
    ranked_slots: Array,
) -> None:
    """Start a visit in each of `env_indices`. The last four arguments are the auction buffers.

    Each queue is ranked and priced as one auction with a slot per item, so a visit takes two.
    """
    state = FeedState(*state_arrays)
    for start in range(0, env_indices.size, CHUNK_SIZE // 2):
        visit_count = min(CHUNK_SIZE // 2, env_indices.size - start)
        for i in range(visit_count):
            key = split_key(seeds[start + i], env_stream)
            _reset_visit(state, env_indices[start + i], key)
            sample_bids(state, key, bidders, 2 * i)
        rank_bids(context[0], bidders, ranked_slots)
        set_prices(context[0], budget_states, ranked_slots)
        for i in range(visit_count):
            _fill_queues(state, env_indices[start + i], ranked_slots, 2 * i)


@jit_kernel
def step_envs(
    env_indices: Array, state_arrays: tuple[Array, ...], slots: Array, patterns: Array
) -> None:
    """Show one screen in each unfinished visit. `slots` is the calling thread's workspace."""
    state = FeedState(*state_arrays)
    for env_index in env_indices:
        stats = state.episodes[env_index].step_stats
        for stat_index in range(stats.size):
            stats[stat_index] = 0
        state.rewards[env_index] = 0
        if not state.done[env_index]:
            _step_visit(state, env_index, int(patterns[env_index]), slots)


@jit_kernel
def generate_all_items(state_arrays: tuple[Array, ...]) -> None:
    """Fill in every queue to its end, for hindsight computations."""
    state = FeedState(*state_arrays)
    for env_index in range(len(state.episodes)):
        generate_items(state, env_index, state.queues.shape[2])


@jit_inline
def _reset_visit(state: FeedState, env_index: int, key: Key) -> None:
    visit = state.episodes[env_index]
    visit.key = key
    visit.screen_index = visit.ad_count = visit.last_pattern = 0
    visit.ad_gap = state.params[0].crowding_reach
    visit.generated_count[ORGANIC] = visit.generated_count[AD] = 0
    visit.clicked_slot = -1
    for stat_index in range(visit.episode_stats.size):
        visit.episode_stats[stat_index] = visit.step_stats[stat_index] = 0
    state.done[env_index], state.rewards[env_index], state.excess_ads[env_index] = False, 0, 0
    sample_user(state, env_index)


@jit_inline
def _fill_queues(state: FeedState, env_index: int, ranked_slots: Array, first_auction: int) -> None:
    """Copy the ranking and prices of auction `first_auction` + queue into each queue."""
    for item_index in range(ranked_slots.size - 1):
        for queue in range(2):
            item, ranked_slot = state.queues[env_index, queue, item_index], ranked_slots[item_index]
            item.candidate_index = ranked_slot.bidder_index[first_auction + queue]
            item.price = ranked_slot.price[first_auction + queue] * queue  # ORGANIC is 0.
    generate_items(state, env_index, state.params[0].slots)


@jit_inline
def _step_visit(state: FeedState, env_index: int, pattern: int, slots: Array) -> None:
    """Show `pattern`, and sample at most one click, its order, and whether the user scrolls."""
    params, visit, queues = state.params[0], state.episodes[env_index], state.queues[env_index]
    stats = visit.step_stats
    visit.last_pattern, visit.clicked_slot = pattern, -1
    stats[_EXPECTED_REWARD], _, scroll_probability, visit.ad_gap = compute_screen_probabilities(
        params,
        queues,
        visit.aversion,
        visit.screen_index,
        visit.ad_count,
        visit.ad_gap,
        pattern,
        slots,
    )
    key = split_key(split_key(visit.key, RESPONSE_STREAM), visit.screen_index)
    click_draw = sample_uniform(key, _CLICK_DRAW)
    for slot_index in range(slots.size):
        slot, weight = slots[slot_index], state.slot_weights[slot_index]
        stats[_SLOTS_SHOWN] += 1
        stats[_WEIGHTED_SLOTS_SHOWN] += weight
        stats[_ADS_SHOWN] += slot.queue == AD
        stats[_WEIGHTED_ADS_SHOWN] += weight * (slot.queue == AD)
        if 0 <= click_draw < slot.click_probability:
            item = queues[slot.queue, slot.item_index]
            orders = 1.0 if sample_uniform(key, _ORDER_DRAW) < item.order_probability else 0.0
            visit.clicked_slot = slot_index
            stats[_CLICKS], stats[_ORDERS], stats[_EXPERIENCE] = 1, orders, 1 + orders
            stats[_AD_REVENUE], stats[_FEES] = item.price, item.fee * orders
            stats[_REWARD] = state.rewards[env_index] = compute_click_reward(params, item, orders)
        click_draw -= slot.click_probability
    for stat_index in range(stats.size):
        visit.episode_stats[stat_index] += stats[stat_index]
    excess_ads = stats[_WEIGHTED_ADS_SHOWN] - params.target_share * stats[_WEIGHTED_SLOTS_SHOWN]
    state.excess_ads[env_index] += excess_ads
    state.rewards[env_index] -= params.ad_price * excess_ads
    visit.screen_index += 1
    visit.ad_count += int(stats[_ADS_SHOWN])
    has_left = stats[_ORDERS] > 0 or sample_uniform(key, _SCROLL_DRAW) >= scroll_probability
    state.done[env_index] = has_left or visit.screen_index == params.screens
    generate_items(state, env_index, slots.size)
