"""Prepare a log for replay: its episodes, their campaigns, and the models that complete it."""

from typing import NamedTuple

import numpy as np

from autobid_env.base.settings import make_unknown_name_error
from autobid_env.bidding.landscape.shading import ShadingTable, make_shading_table
from autobid_env.bidding.replay.calibration import Calibration, calibrate_rates
from autobid_env.bidding.replay.checks import check_outcomes, check_price_unit
from autobid_env.bidding.replay.config import ReplayConfig
from autobid_env.bidding.replay.log.cache import LogCache
from autobid_env.bidding.replay.price_model import DrawnPrices, fit_shading_table
from autobid_env.bidding.replay.ranges import (
    count_impressions,
    find_partial_days,
    group_by_period,
    select_training_episodes,
    split_by_day,
    split_by_size,
)
from autobid_env.bidding.replay.state import LogColumns
from autobid_env.bidding.replay.summary import (
    LogTraits,
    get_row_ranges,
    infer_traits,
    sample_rows,
    sum_rows,
)
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

AUCTIONNET_MIN_BUDGET = 0.1
CHECKED_ROW_COUNT = 20_000


class EpisodeIndex(NamedTuple):
    """A log's episodes, and everything else whose value depends on the log."""

    log: LogCache
    traits: LogTraits
    ranges: Array
    """Shape (episodes, seats), dtype `EPISODE_RANGE`."""
    traffic_profile: Array
    """Shape (ticks,): each tick's expected fraction of an episode's impressions."""
    partial_days: list[int]
    """The start times of the days that are left out."""
    has_limit: bool
    """Whether campaigns have a CPA limit or a ROAS floor."""
    runs_auctions: bool
    """Whether the replay ranks all seats' bids, and not only compares a bid with a price."""
    pricing: str
    """"gsp", "first-price", or "mixed" to follow each row's auction_type."""
    min_budget: float
    calibration: Calibration | None
    drawn_prices: DrawnPrices | None
    shading_table: ShadingTable

    def get_columns(self) -> LogColumns:
        drawn_columns = self.drawn_prices.columns if self.drawn_prices else {}
        return LogColumns.select(self.log.columns | drawn_columns)


def index_episodes(config: ReplayConfig, log: LogCache) -> EpisodeIndex:
    """Split `log`. What a policy observes or is trained on never depends on the test part."""
    has_limit = bool(config.cpa or config.roas or "cpa" in log.roles)
    all_ranges = get_row_ranges(log.campaign_days)
    all_sums = sum_rows(log, all_ranges)
    traits = infer_traits(log, all_sums, config.pricing)
    pricing = config.pricing or traits.pricing
    check_outcomes(log, all_sums, traits)
    _validate_config(config, log, has_limit, traits, pricing)
    ranges, start_times, partial_days = _select_episodes(config, log)
    _set_limits(config, log, ranges, has_limit)

    is_train = is_before_split = np.ones(len(ranges), bool)
    if config.split != "all" or config.bid_shading:
        is_before_split = select_training_episodes(log, ranges, start_times, config.split_at)
        is_train = is_before_split | (config.split == "all")
    train_ranges = get_row_ranges(ranges[is_train])
    is_whole_log = (train_ranges["stop"] - train_ranges["start"]).sum() == len(log.columns["price"])
    train_sums = all_sums if is_whole_log else sum_rows(log, train_ranges)
    # Prices and true rates belong to the environment, so a test may use every row to estimate them.
    fitted_ranges, fitted_sums = (
        (train_ranges, train_sums) if config.split == "train" else (all_ranges, all_sums)
    )
    drawn_prices = calibration = None
    if traits.has_unknown_prices or traits.has_only_wins:
        drawn_prices = DrawnPrices(log, traits, fitted_ranges, config.price_seed)
    ranges["calibration_factor"] = 1
    if config.calibrate and "conversion" in log.roles:
        calibration = calibrate_rates(fitted_sums, traits)
        ranges["calibration_factor"] = calibration.campaign_factors[ranges["campaign"]]
    shading_table = make_shading_table([])
    if config.bid_shading:
        shading_ranges = get_row_ranges(ranges[is_before_split])
        shading_table, table_indices = fit_shading_table(log, traits, shading_ranges)
        ranges["shading_index"] = table_indices[ranges["campaign"]]

    _set_mean_revenues(ranges, train_sums)
    if not has_limit:
        _set_price_units(log, ranges, train_ranges, train_sums)
    traffic_profile = _set_expected_traffic(log, ranges, is_train, config.ticks)
    ranges = ranges[~is_train if config.split == "test" else is_train]
    name = ", ".join(config.log)
    default_min_budget = AUCTIONNET_MIN_BUDGET * log.has_all_bids
    return EpisodeIndex(
        log=log,
        traits=traits,
        ranges=group_by_period(log, ranges, name) if log.has_all_bids else ranges[:, None],
        traffic_profile=traffic_profile,
        partial_days=partial_days,
        has_limit=has_limit,
        runs_auctions=log.has_all_bids and config.protocol == "replay",
        pricing=pricing,
        min_budget=default_min_budget if config.min_budget is None else config.min_budget,
        calibration=calibration,
        drawn_prices=drawn_prices,
        shading_table=shading_table,
    )


def _validate_config(
    config: ReplayConfig, log: LogCache, has_limit: bool, traits: LogTraits, pricing: str
) -> None:
    is_raw, is_offline = log.has_all_bids, config.protocol == "auctionnet-offline"
    if is_offline and not is_raw:
        raise ValueError("protocol 'auctionnet-offline' needs one of AuctionNet's raw logs")
    if is_offline and pricing != "gsp":
        raise ValueError("protocol 'auctionnet-offline' fixes the pricing")
    if is_raw and not is_offline and len(log.campaigns) == 1:
        name = ", ".join(config.log)
        raise ValueError(f"{name} has no rivals' bids, so it needs protocol='auctionnet-offline'")
    if is_raw and config.campaign is not None:
        raise ValueError("in an AuctionNet log, choose an advertiser by seat, not campaign")
    if is_raw and config.episode_size:
        raise ValueError("an AuctionNet log has whole days, so it takes no episode_size")
    for name in ("prices_per_thousand", "price_scale", "bid_shading"):
        if is_raw and getattr(config, name) != ReplayConfig.model_fields[name].default:
            raise ValueError(f"{name} does not apply to an AuctionNet log")
    if config.roas and "worth" not in log.roles:
        raise ValueError("roas needs a worth column")
    if config.roas and config.cpa:
        raise ValueError("give either roas or cpa, not both")
    if config.goal == "target-cost" and not has_limit:
        raise ValueError("goal 'target-cost' needs a cpa or a roas")
    if config.budget is None and "budget" not in log.roles:
        raise ValueError("the log has no budget column, so set the budget of an episode")
    if config.bid_shading and pricing == "gsp":
        raise ValueError("bid_shading needs first-price auctions: set pricing='first-price'")
    if config.bid_shading and traits.has_only_wins:
        raise ValueError("bid_shading needs lost auctions too, and the log has only wins")


def _select_episodes(config: ReplayConfig, log: LogCache) -> tuple[Array, Array, list[int]]:
    """Return ranges in order of time and campaign, their start times, and the omitted days."""
    size = config.episode_size
    ranges, start_times = split_by_size(log, size) if size else split_by_day(log)
    sort_keys = [name.zfill(20) if name.isdigit() else name for name in log.campaigns or [""]]
    campaign_ranks = np.argsort(np.argsort(sort_keys))
    order = np.lexsort((ranges["start"], campaign_ranks[ranges["campaign"]], start_times))
    if config.campaign is not None:
        if str(config.campaign) not in log.campaigns:
            raise make_unknown_name_error("campaign", config.campaign, log.campaigns[:50])
        order = order[ranges["campaign"][order] == log.campaigns.index(str(config.campaign))]
    partial_days = [] if size else find_partial_days(log)
    if (is_partial := np.isin(start_times[order], partial_days)).all():
        return ranges[order], start_times[order], []
    partial_days = np.unique(start_times[order[is_partial]]).tolist()
    return ranges[order[~is_partial]], start_times[order[~is_partial]], partial_days


def _set_limits(config: ReplayConfig, log: LogCache, ranges: Array, has_limit: bool) -> None:
    """Set each episode's budget and CPA limit, and check the unit of the prices against them."""
    ranges["budget"] = config.budget or ranges["budget"]
    if config.roas or config.cpa:
        ranges["cpa"] = config.cpa or 1 / (config.roas or 1)
    if not log.has_all_bids:
        rows, by_start = sample_rows(ranges, CHECKED_ROW_COUNT), np.sort(ranges, order="start")
        row_ranges = by_start[np.searchsorted(by_start["start"], rows, "right") - 1]
        cpas = row_ranges["cpa"] if has_limit and not config.roas else None
        check_price_unit(log, rows, row_ranges["budget"], cpas)
    ranges["budget"] *= config.budget_ratio


def _compute_campaign_ratios(numerators: Array, denominators: Array) -> Array:
    """A campaign whose ratio is 0 or undefined gets the pooled ratio, or else 1."""
    pooled = float(divide_or_nan(numerators.sum(), denominators.sum(), 0.0)) or 1.0
    return divide_or_nan(numerators, denominators * (numerators > 0), pooled)


def _set_mean_revenues(ranges: Array, sums: Array) -> None:
    mean_revenues = _compute_campaign_ratios(sums["revenue"], sums["revenue_count"])
    ranges["mean_revenue"] = mean_revenues[ranges["campaign"]]
    with_worth_count = sums["nonconverted_with_worth_count"].sum()
    ranges["has_predicted_revenue"] = 2 * with_worth_count > sums["nonconverted_count"].sum()


def _set_price_units(log: LogCache, ranges: Array, train_ranges: Array, train_sums: Array) -> None:
    """Without a CPA limit, the action's unit is the campaign's total price over its total value.

    The bid replaces an unknown price, since a sum of drawn prices depends on their unidentified
    tail, and so would differ between split=train and split=test.
    """
    price_sums = np.zeros(len(train_sums))
    prices, bids, weights = (log.columns[role] for role in ("price", "bid", "weight"))
    _add_prices(train_ranges, prices, bids, weights, price_sums)
    value_sums = train_sums["won"]["value"] + train_sums["lost"]["value"]
    ranges["cpa"] = _compute_campaign_ratios(price_sums, value_sums)[ranges["campaign"]]


@jit_kernel
def _add_prices(
    ranges: Array, prices: Array, bids: Array, weights: Array, campaign_sums: Array
) -> None:
    for row_range in ranges:
        total = campaign_sums[row_range.campaign]
        for row in range(row_range.start, row_range.stop):
            price = bids[row] if np.isnan(prices[row]) else prices[row]
            total += price * (weights[row] if weights.size else 1.0)
        campaign_sums[row_range.campaign] = total


def _set_expected_traffic(log: LogCache, ranges: Array, is_train: Array, tick_count: int) -> Array:
    """Set each episode's expected impressions, and return the traffic profile."""
    by_tick, _ = count_impressions(log, ranges[is_train], tick_count)
    if np.count_nonzero(by_tick) == 1 and not log.has_all_bids:  # dates without a time of day
        ranges["ticks_by_time"] = False
        by_tick, _ = count_impressions(log, ranges[is_train], tick_count)
    sizes, campaigns = count_impressions(log, ranges, 1)[1], ranges["campaign"]
    size_sums, episode_counts = (
        np.bincount(campaigns, sizes * is_train),
        np.bincount(campaigns, is_train),
    )
    mean_sizes = divide_or_nan(size_sums, episode_counts, sizes[is_train].mean())[campaigns]
    ranges["expected_daily_impressions"] = np.where(ranges["ticks_by_time"], mean_sizes, sizes)
    return by_tick / by_tick.sum()
