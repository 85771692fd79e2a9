"""The user model: the probabilities of a click, an order and a scroll on one screen."""

import math

from autobid_env.feed.patterns import get_pattern_bit
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.types import Array, Record

ORGANIC, AD = 0, 1
"""The queue indices, which equal the bits of a pattern."""


@jit_inline
def compute_sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700.0)))


@jit_inline
def count_shown_items(params: Record, visit: Record, queue: int) -> int:
    """Return how many items of `queue` the visit has shown, which is the index of the next."""
    return visit.ad_count if queue == AD else visit.screen_index * params.slots - visit.ad_count


@jit_inline
def compute_click_reward(params: Record, item: Record, orders: float) -> float:
    """Return the reward for a click on `item`. `orders` is 0, 1 or an order probability."""
    revenue = params.ad_weight * item.price + params.fee_weight * item.fee * orders
    return revenue + params.experience_weight * (1 + orders)


@jit_function
def compute_screen_probabilities(
    params: Record,
    queues: Array,
    aversion: float,
    screen_index: int,
    earlier_ad_count: int,
    ad_gap: int,
    pattern: int,
    slots: Array,
) -> tuple[float, float, float, int]:
    """Fill `slots` with the items that `pattern` shows and their click probabilities.

    The last earlier ad is `ad_gap` slots above the top slot. Return the expected reward, the
    probability of an order, the probability of a scroll given no order, and the next `ad_gap`.
    """
    ad_count, organic_count = earlier_ad_count, screen_index * slots.size - earlier_ad_count
    total_crowding = 0.0
    # To avoid a second buffer, `click_probability` holds the logit until the softmax below.
    for slot_index in range(slots.size):
        slot = slots[slot_index]
        slot.queue = get_pattern_bit(pattern, slot_index, slots.size)
        slot.click_probability = -params.depth_penalty * slot_index
        if slot.queue == AD:
            is_crowded = ad_gap < params.crowding_reach
            crowding = params.crowding_decay ** (ad_gap - 1) if is_crowded else 0.0
            slot.click_probability -= params.crowding_penalty * crowding
            slot.item_index = ad_count
            ad_count += 1
            ad_gap = 1
            total_crowding += crowding
        else:
            slot.item_index = organic_count
            organic_count += 1
            ad_gap = min(ad_gap + 1, params.crowding_reach)
        if slot_index:
            previous_slot = slots[slot_index - 1]
            item = queues[slot.queue, slot.item_index]
            previous_item = queues[previous_slot.queue, previous_slot.item_index]
            contrast = params.contrast * (item.exp_affinity - previous_item.exp_affinity)
            contrast /= item.exp_affinity + previous_item.exp_affinity
            penalty = params.sameness_penalty * (item.category == previous_item.category)
            slot.click_probability += contrast - penalty
            previous_slot.click_probability -= contrast + penalty

    normalizer = 1.0  # The outcome "no click" has logit 0.
    for slot_index in range(slots.size):
        slot = slots[slot_index]
        utility = queues[slot.queue, slot.item_index].utility
        slot.click_probability = math.exp(slot.click_probability + params.click_logit + utility)
        normalizer += slot.click_probability
    reward, order_probability = 0.0, 0.0
    for slot_index in range(slots.size):
        slot = slots[slot_index]
        item = queues[slot.queue, slot.item_index]
        slot.click_probability *= 1 / normalizer
        click_reward = compute_click_reward(params, item, item.order_probability)
        reward += slot.click_probability * click_reward
        order_probability += slot.click_probability * item.order_probability

    annoyance = params.annoyance_per_ad * (ad_count - earlier_ad_count)
    annoyance += params.annoyance_per_crowding * total_crowding
    annoyance += params.annoyance_per_earlier_ad * earlier_ad_count
    scroll_probability = compute_sigmoid(params.scroll_logit - aversion * annoyance)
    return reward, order_probability, scroll_probability, ad_gap
