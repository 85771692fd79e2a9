"""The arrays that pre-ranking adds to a market's state."""

from typing import NamedTuple

from autobid_env.utils.types import Array


class PreRankingState(NamedTuple):
    context: Array
    """The `AuctionBuffers.context` of the pre-ranking stage."""
    pre_ranking_bids: Array
    """Its `AuctionBuffers.bidders`."""
    ranked_slots: Array
    """Its `AuctionBuffers.ranked_slots`, with one entry per shortlisted seat."""
    noise_table: Array
    """Lognormal ratios of pre-ranking values to exact values."""
    logged_bids: Array
    """Shape (num_envs, chunks, bidders, CHUNK_SIZE): the bids of the last tick's auctions. It is
    empty if nothing replays them."""
    player_mask: Array
    """Shape (num_envs, seats) in the frozen replay, and empty in the live market."""
