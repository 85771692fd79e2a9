"""The settings of `AutoBid-Replay-v0`."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from autobid_env.bidding.config import CampaignConfig, Money, Price
from autobid_env.bidding.replay.log.source import LogSource
from autobid_env.bidding.score import Goal


class ReplayConfig(CampaignConfig, LogSource):
    seats: int = Field(0, ge=0)
    """The number of seats, read from the log: 1, or the advertisers of an AuctionNet log."""
    rivals: None = None
    """Always None: a log's rivals are frozen."""
    budget: Money | None = None
    """An episode's budget, in place of the log's budget column."""
    cpa: Money | None = None
    """The CPA limit, in place of the log's cpa column. With neither there is no limit."""
    roas: Annotated[float, Field(ge=1e-9, le=1e9)] | None = None
    """The minimum revenue per unit of cost, in place of a CPA limit. Needs a worth column."""
    goal: Goal = "cost-cap"
    """The goal: cost-cap, lowest-cost or target-cost. With no limit it is lowest-cost."""
    action_base: float = Field(10.0, gt=1, le=1e6)
    """The player's action a bids a multiplier of CPA limit * action_base ** a."""
    episode_size: int | None = Field(None, ge=1, le=10**12)
    """The number of rows per episode. None makes an episode of each campaign's day."""
    campaign: str | int | None = None
    """The only campaign to replay. None replays all."""
    split: Literal["all", "train", "test"] = "all"
    """Which episodes to play: all, those before `split_at` (train), or the rest (test)."""
    split_at: (
        Annotated[float, Field(gt=0, lt=1)]
        | Annotated[datetime.date, Field(gt=datetime.date(1970, 1, 1))]
    ) = 0.8
    """The share of the log's days that are for training, or the first day to test on."""
    protocol: Literal["replay", "auctionnet-offline"] = "replay"
    """auctionnet-offline plays an AuctionNet log by the rules of its offline evaluator."""
    pricing: Literal["gsp", "first-price"] | None = None
    """A winner pays the price to beat (gsp) or its bid (first-price). None follows the log."""
    bid_shading: bool = False
    """Whether to shade first-price bids, with a landscape of the episodes before split_at."""
    calibrate: bool = True
    """Whether to rescale predicted rates for scoring, if the logged conversions differ."""
    price_seed: int = Field(0, ge=0, lt=2**63)
    """The seed from which unknown prices are drawn."""
    min_budget: Price | None = None
    """A seat stops bidding below this remaining budget. None is 0, or 0.1 in an AuctionNet log."""
