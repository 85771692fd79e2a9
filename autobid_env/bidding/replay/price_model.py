"""Fit bid landscapes to a log's campaigns, to draw its unknown prices and to shade bids."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from autobid_env.bidding.landscape.estimation import PriceDistribution, estimate_distribution
from autobid_env.bidding.landscape.observations import PriceBounds, bound_prices
from autobid_env.bidding.landscape.sampling import sample_prices
from autobid_env.bidding.landscape.shading import ShadingTable, make_shading_table
from autobid_env.bidding.replay.log.cache import LogCache
from autobid_env.bidding.replay.log.source import DAY
from autobid_env.bidding.replay.summary import LogTraits, sample_rows
from autobid_env.utils.rng import split_keys
from autobid_env.utils.types import Array

MIN_CAMPAIGN_ROWS, MAX_CAMPAIGN_GROUPS = 2000, 100
"""The largest campaigns with this many rows get a landscape each, and the rest share one."""
MIN_PERIOD_ROWS, MAX_PERIODS = 20_000, 6
"""A campaign's day is split into periods with a landscape each, if they have this many rows."""
MAX_FITTED_ROWS, MIN_FITTED_ROWS_PER_GROUP = 2_000_000, 50_000
ROWS_PER_CHUNK = 1 << 18

DRAWN_DTYPES = {"price": "f8", "max_identified_bid": "f4", "min_certain_bid": "f4"}


class DrawnPrices:
    """A log's prices with the unknown ones drawn, as cached columns named in `DRAWN_DTYPES`."""

    def __init__(
        self, log: LogCache, traits: LogTraits, fitted_ranges: Array, seed: int, replicate: int = 0
    ) -> None:
        """Replicate 0 draws from the best fit, and each other one from a posterior draw."""
        self._log, self._traits, self._fitted_ranges = log, traits, fitted_ranges
        self.seed, self.replicate = seed, replicate
        input_hash = hashlib.sha256(fitted_ranges.tobytes() + repr(traits).encode()).hexdigest()
        name = f"{input_hash[:16]}-{seed}-{replicate}"
        self.columns = log.load_derived_columns(name, DRAWN_DTYPES, self._write_columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return DrawnPrices, (
            self._log,
            self._traits,
            self._fitted_ranges,
            self.seed,
            self.replicate,
        )

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def make_replicate(self, replicate: int) -> DrawnPrices:
        return DrawnPrices(self._log, self._traits, self._fitted_ranges, self.seed, replicate)

    def _write_columns(self, directory: Path) -> None:
        log = self._log
        chunks = self._bound_wins() if self._traits.has_only_wins else self._draw_chunks()
        for columns in chunks:
            for name, dtype in DRAWN_DTYPES.items():
                with (directory / name).open("ab") as file:
                    file.write(columns[name].astype(dtype).data)
            log.release_pages(len(columns["price"]))

    def _iterate_chunks(self) -> Iterator[slice]:
        row_count = len(self._log.columns["price"])
        for start in range(0, row_count, ROWS_PER_CHUNK):
            yield slice(start, min(start + ROWS_PER_CHUNK, row_count))

    def _bound_wins(self) -> Iterator[dict[str, Array]]:
        """Without losses nothing can be fitted: a win's price, or else its bid, is the price."""
        columns = self._log.columns
        for rows in self._iterate_chunks():
            bids = columns["bid" if "bid" in self._log.roles else "price"][rows]
            prices = np.where(np.isnan(columns["price"][rows]), bids, columns["price"][rows])
            # A higher bid would also win auctions that the log lacks.
            max_bids = np.fmax(bids, prices) * (1 + 1e-6)
            yield {"price": prices, "max_identified_bid": max_bids, "min_certain_bid": 0 * prices}

    def _draw_chunks(self) -> Iterator[dict[str, Array]]:
        log, traits, days = self._log, self._traits, self._log.campaign_days
        rng = np.random.default_rng([self.seed, self.replicate]) if self.replicate else None
        key = np.uint64(split_keys(split_keys(self.seed, 0), self.replicate).item())
        campaign_groups, group_ranges = _group_campaigns(log, self._fitted_ranges)
        period_counts = np.ones(len(group_ranges) + 1, int)
        distributions: dict[int, PriceDistribution] = {}
        for group, ranges in enumerate(group_ranges):
            rows = _sample_fitted_rows(ranges, len(group_ranges))
            period_counts[group] = np.clip(len(rows) // MIN_PERIOD_ROWS, 1, MAX_PERIODS)
            strata = _find_strata(log, rows, np.full(len(rows), group), period_counts)
            pooled = fit_rows(log, traits, rows, rng)
            first = group * 2 * MAX_PERIODS
            for stratum in range(first, first + 2 * MAX_PERIODS):
                is_separate = MIN_CAMPAIGN_ROWS <= (strata == stratum).sum() < len(rows)
                distributions[stratum] = (
                    fit_rows(log, traits, rows[strata == stratum], rng) if is_separate else pooled
                )
        for chunk in self._iterate_chunks():
            row_ids = np.arange(chunk.start, chunk.stop)
            campaigns = days["campaign"][np.searchsorted(days["start"], row_ids, "right") - 1]
            strata = _find_strata(log, chunk, campaign_groups[campaigns], period_counts)
            (lower, upper), values = (
                get_price_bounds(log, traits, chunk),
                log.columns["value"][chunk],
            )
            # A price at the floor bounds the competing bid, but it is the price to beat.
            logged = log.columns["price"][chunk]
            floors = log.columns["floor"][chunk] if "floor" in log.roles else 0.0
            lower = np.where((logged == upper) & (upper <= floors * (1 + 1e-4)), upper, lower)
            prices, max_bids = np.full((2, len(row_ids)), np.nan)
            for stratum in distributions.keys() & np.flatnonzero(np.bincount(strata)).tolist():
                i = np.flatnonzero(strata == stratum)
                bounds = PriceBounds(lower[i], upper[i])
                prices[i], max_bids[i] = sample_prices(
                    distributions[stratum], bounds, values[i], key, row_ids[i]
                )
            yield {
                "price": np.maximum(prices, np.minimum(floors, upper)),
                "max_identified_bid": max_bids * (1 + 1e-6),
                "min_certain_bid": np.where(lower == upper, 0.0, upper * (1 - 1e-6)),
            }


def fit_shading_table(
    log: LogCache, traits: LogTraits, ranges: Array
) -> tuple[ShadingTable, Array]:
    """Fit to the rows of `ranges`. Also return each campaign's index into the table."""
    campaign_groups, group_ranges = _group_campaigns(log, ranges)
    samples = [_sample_fitted_rows(ranges, len(group_ranges)) for ranges in group_ranges]
    if campaign_groups.max() == len(samples):  # a campaign without such rows uses all campaigns'
        samples.append(_sample_fitted_rows(ranges, len(group_ranges)))
    if traits.pricing == "mixed":  # bids are shaded only in the first-price auctions
        masks = (log.columns["auction_type"][rows] > 0 for rows in samples)
        samples = [r[mask] if mask.any() else r for r, mask in zip(samples, masks, strict=True)]
    return make_shading_table([fit_rows(log, traits, rows) for rows in samples]), campaign_groups


def fit_rows(
    log: LogCache, traits: LogTraits, rows: Array, rng: np.random.Generator | None = None
) -> PriceDistribution:
    weights = log.columns["weight"][rows] if "weight" in log.roles else np.ones(len(rows))
    bounds = get_price_bounds(log, traits, rows)
    return estimate_distribution(bounds, log.columns["value"][rows], weights, rng)


def get_price_bounds(log: LogCache, traits: LogTraits, rows: Array | slice) -> PriceBounds:
    columns = log.columns
    prices = np.array(columns["price"][rows])
    if not traits.has_unknown_prices:
        return PriceBounds(prices, prices)
    bids, won = columns["bid"][rows], columns["won"][rows] > 0
    is_mixed = traits.pricing == "mixed"
    is_first_price = columns["auction_type"][rows] > 0 if is_mixed else traits.pricing != "gsp"
    prices = traits.repeated_bids.mask_prices(bids, won, prices, is_first_price)
    floors = columns["floor"][rows] if "floor" in log.roles else None
    return bound_prices(bids, won, prices, is_first_price, floors)


def _group_campaigns(log: LogCache, ranges: Array) -> tuple[Array, list[Array]]:
    """Return each campaign's group, and each group's ranges.

    A campaign with no rows in `ranges` gets the index past the last group.
    """
    sizes, campaign_count = ranges["stop"] - ranges["start"], max(len(log.campaigns), 1)
    row_counts = np.bincount(ranges["campaign"], sizes, campaign_count)
    largest = np.argsort(-row_counts, kind="stable")[:MAX_CAMPAIGN_GROUPS]
    largest = largest[row_counts[largest] >= MIN_CAMPAIGN_ROWS]
    groups = np.full(campaign_count, len(largest))
    groups[largest] = np.arange(len(largest))
    range_groups = groups[ranges["campaign"]]
    return groups, [ranges[range_groups == group] for group in range(range_groups.max() + 1)]


def _sample_fitted_rows(ranges: Array, group_count: int) -> Array:
    return sample_rows(ranges, max(MAX_FITTED_ROWS // group_count, MIN_FITTED_ROWS_PER_GROUP))


def _find_strata(log: LogCache, rows: Array | slice, groups: Array, period_counts: Array) -> Array:
    """Return an index of each row's campaign group, period of the day and auction type."""
    strata = groups * 2 * MAX_PERIODS
    if "time" in log.roles:
        strata += 2 * (log.columns["time"][rows] % DAY * period_counts[groups] // DAY)
    if "auction_type" in log.roles:
        strata += log.columns["auction_type"][rows]
    return strata
