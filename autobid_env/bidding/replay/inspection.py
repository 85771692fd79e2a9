"""Describe a log as a replay would read it, before any budget or policy is chosen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from autobid_env.bidding.replay.calibration import calibrate_rates
from autobid_env.bidding.replay.log.cache import LogCache
from autobid_env.bidding.replay.log.source import LogSource
from autobid_env.bidding.replay.problem import ReplayProblem
from autobid_env.bidding.replay.ranges import find_partial_days, format_dates
from autobid_env.bidding.replay.summary import get_row_ranges, infer_traits, sample_rows, sum_rows
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

SAMPLE_SIZE = 200_000
"""Quantiles, plots and the suggested budget use at most this many rows."""
PRICE_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
BUDGET_FRACTION = 1 / 8
"""Of an episode's summed prices: the suggested budget for a log that does not mark its wins."""


class LogInspection(NamedTuple):
    summary: dict[str, Any]
    """What `autobid inspect --json` prints."""
    sample: dict[str, Array]
    """A fixed random sample of the rows, as an array per role."""
    settings: dict[str, Any]
    """The given settings, with a suggested budget if neither they nor the log have one."""


def inspect_log(settings: Mapping[str, Any]) -> LogInspection:
    """Read the log of these replay settings, and run a replay's checks on it."""
    source_settings = {name: settings[name] for name in LogSource.model_fields if name in settings}
    log = LogCache(LogSource(**source_settings))
    ranges = get_row_ranges(log.campaign_days)
    sums, rows = sum_rows(log, ranges), sample_rows(ranges, SAMPLE_SIZE)
    sample = {role: column[rows] for role, column in log.columns.items() if column.size}
    traits, row_count = infer_traits(log, sums, settings.get("pricing")), len(log.columns["price"])

    settings = dict(settings)
    if settings.get("budget") is None and "budget" not in log.roles:
        size = settings.get("episode_size")
        rows_per_episode = (
            min(size, row_count) if isinstance(size, int) else row_count / len(ranges)
        )
        settings["budget"] = _suggest_budget(sample, rows_per_episode)
    try:
        problem = ReplayProblem(**settings)
        notes, error, episode_count = problem.notes, None, problem.recorded_episodes
    except ValueError as exception:
        notes, error, episode_count = (), str(exception), None

    prices = sample["price"][~np.isnan(sample["price"])]
    quantiles = np.quantile(prices, PRICE_QUANTILES) if prices.size else ()
    summary = {
        "rows": row_count,
        "columns": log.labels,
        "unused_columns": log.unused_labels,
        "pricing": traits.pricing,
        "win_rate": _compute_win_rates(log, sums)[1],
        "unknown_price_share": sums["unknown_price_count"].sum() / row_count,
        "price_quantiles": dict(zip(map(str, PRICE_QUANTILES), quantiles, strict=False)),
        "calibration": None,
        "campaigns": _describe_campaigns(log, sums),
        "days": _describe_days(log),
        "episodes": episode_count,
        "notes": notes,
        "error": error,
    }
    if "conversion" in log.roles:
        fields = calibrate_rates(sums, traits)._asdict()
        for campaign, factor in zip(summary["campaigns"], fields.pop("campaign_factors")):  # noqa: B905
            campaign["calibration_factor"] = factor
        summary["calibration"] = fields
        has_outcome = (sample.get("won", 1) > 0) | traits.has_lost_outcomes
        sample["conversion"] = np.where(has_outcome, sample["conversion"], np.nan)
    return LogInspection(summary, sample, settings)


def _suggest_budget(sample: Mapping[str, Array], rows_per_episode: float) -> float:
    """Return the mean logged spend of an episode, or a fraction of its prices, to three digits."""
    prices = np.where(np.isnan(sample["price"]), sample.get("bid", 0), sample["price"])
    costs = prices * sample.get("weight", 1) * sample.get("won", BUDGET_FRACTION)
    # A smaller budget than the median price would be rejected as a wrong unit.
    return float(f"{max(costs.mean() * rows_per_episode, 2 * np.median(prices)):.3g}") or 1.0


def _compute_win_rates(log: LogCache, sums: Array) -> tuple[Array, float]:
    """Return the logged win rate of each campaign and of the log, or NaN if wins are not marked."""
    wins = sums["won"]["weight"] * (1 if "won" in log.roles else np.nan)
    auctions = sums["won"]["weight"] + sums["lost"]["weight"]
    return divide_or_nan(wins, auctions), wins.sum() / auctions.sum()


def _describe_campaigns(log: LogCache, sums: Array) -> list[dict[str, Any]]:
    day_counts = np.bincount(log.campaign_days["campaign"], minlength=len(sums))
    win_rates, _ = _compute_win_rates(log, sums)
    return [
        {
            "name": name,
            "rows": int(sums["row_count"][index]),
            "days": int(day_counts[index]),
            "win_rate": win_rates[index],
        }
        for index, name in enumerate(log.campaigns)
    ]


def _describe_days(log: LogCache) -> list[dict[str, Any]]:
    if "time" not in log.roles or log.has_all_bids:
        return []
    days, indices = np.unique(log.campaign_days["day"], return_inverse=True)
    row_counts = np.bincount(indices, log.campaign_days["row_count"])
    partial_dates = format_dates(find_partial_days(log))
    return [
        {"date": date, "rows": int(count), "is_partial": date in partial_dates}
        for date, count in zip(days.astype("datetime64[D]").astype(str), row_counts, strict=True)
    ]
