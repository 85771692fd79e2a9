"""Optimal first-price bids: argmax over b of (worth - b) * P(win | b, value)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autobid_env.bidding.landscape.estimation import PriceDistribution
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.types import Array, ArrayTuple


class ShadingTable(NamedTuple):
    """The optimal bid as a step function of worth, for several distributions.

    Sorted axes are padded with inf to a power of two, for `count_less`.
    """

    value_edges: Array
    """Shape (distributions, bins)."""
    worth_thresholds: Array
    """Shape (distributions, bins, steps): bid k is optimal between thresholds k - 1 and k."""
    bids: Array
    """Shape (distributions, bins, steps)."""


def make_shading_table(distributions: Sequence[PriceDistribution]) -> ShadingTable:
    bin_count = 1 << max((len(d.value_edges) for d in distributions), default=0).bit_length()
    step_count = 1 << max((len(d.knots) for d in distributions), default=0).bit_length()
    shape = len(distributions), bin_count, step_count
    table = ShadingTable(np.full(shape[:2], np.inf), np.full(shape, np.inf), np.zeros(shape))
    for index, distribution in enumerate(distributions):
        table.value_edges[index, : len(distribution.value_edges)] = distribution.value_edges
        for bin_index, cdf in enumerate(distribution.cdf):
            thresholds, bids = (
                table.worth_thresholds[index, bin_index],
                table.bids[index, bin_index],
            )
            _write_upper_envelope(distribution.knots, cdf, np.empty(len(cdf)), thresholds, bids)
    return table


@jit_kernel
def _write_upper_envelope(
    knots: Array, cdf: Array, probabilities: Array, thresholds: Array, bids: Array
) -> None:
    """Each knot's surplus is a line in worth, with slope cdf. Keep those that are ever best."""
    last, bids[0], probabilities[0] = 0, knots[0], cdf[0]
    for index in range(1, knots.size):
        bid, probability = knots[index], cdf[index]
        if probability <= probabilities[last]:
            continue
        while True:
            extra_payment = bid * probability - bids[last] * probabilities[last]
            break_even_worth = extra_payment / (probability - probabilities[last])
            if last == 0 or break_even_worth > thresholds[last - 1]:
                break
            last -= 1
            thresholds[last] = np.inf
        thresholds[last] = break_even_worth
        last += 1
        bids[last], probabilities[last] = bid, probability


def pad_sorted(array: Array) -> Array:
    """Pad the last axis with at least one inf, to a length that is a power of two."""
    length = array.shape[-1]
    padding = [(0, 0)] * (array.ndim - 1) + [(0, (1 << length.bit_length()) - length)]
    return np.pad(array, padding, constant_values=np.inf)


@jit_inline
def count_less(padded: Array, value: float) -> np.uint64:
    """Count the entries below `value`, by a binary search without branches to mispredict."""
    count, half = np.uint64(0), np.uint64(padded.size >> 1)
    while half:
        count += half * np.uint64(padded[count + half - np.uint64(1)] < value)
        half >>= np.uint64(1)
    return count


@jit_inline
def shade_bid(table: ShadingTable, index: int, value: float, worth: float) -> float:
    """Return the optimal bid under distribution `index`, for a predicted rate `value`."""
    bin_index = count_less(table.value_edges[index], value)
    step = count_less(table.worth_thresholds[index, bin_index], worth)
    return table.bids[index, bin_index, step]


@jit_kernel
def write_shaded_bids(table_arrays: ArrayTuple, values: Array, worths: Array, out: Array) -> None:
    table = ShadingTable(*table_arrays)
    for i in range(out.size):
        out[i] = shade_bid(table, 0, values[i], worths[i])
