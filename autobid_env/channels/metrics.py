"""The per-channel totals, table columns and plots of an evaluation."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.types import Columns
from autobid_env.bidding.metrics import METRICS
from autobid_env.utils.types import Array

_CAMPAIGN_METRICS = {key: metric for key, metric in METRICS.items() if key != "target_cost"}
_TITLES = {"cost": "Spend", "expected_cpa": "Expected CPA", "marginal_cost": "Marginal cost"}


def make_channel_columns(
    channel_names: Sequence[str],
    cost: Array,
    conversions: Array,
    expected_conversions: Array,
    weighted_marginal_cost: Array,
) -> Columns:
    """Return the sums over channels, and each channel's values under the keys "stat/channel".

    Each array has shape (channels, seats). `weighted_marginal_cost` is marginal cost * `cost`.
    """
    stats = {"cost": cost, "conversions": conversions, "expected_conversions": expected_conversions}
    channel_stats = stats | {"marginal": weighted_marginal_cost / np.maximum(cost, 1e-300)}
    return {key: values.sum(axis=0) for key, values in stats.items()} | {
        f"{key}/{name}": values[channel_index]
        for channel_index, name in enumerate(channel_names)
        for key, values in channel_stats.items()
    }


def make_metrics(channel_names: Sequence[str], channel_noun: str) -> dict[str, Metric]:
    """Return the campaign's metrics, then groups with titles such as "Spend by `channel_noun`"."""
    return _CAMPAIGN_METRICS | {
        f"{key}/{name}": _make_channel_metrics(name)[key]._replace(
            group=f"{title} by {channel_noun}"
        )
        for key, title in _TITLES.items()
        for name in channel_names
    }


def make_channel_panels(channel_names: Sequence[str]) -> tuple[Panel, ...]:
    """Return plots of each channel's spend, expected CPA and marginal cost."""
    return tuple(
        Panel(_make_channel_metrics(name)[key]._replace(label=f"{title}: {name}"))
        for key, title in _TITLES.items()
        for name in channel_names
    )


def _make_channel_metrics(name: str) -> dict[str, Metric]:
    get_cost = itemgetter(f"cost/{name}")
    return {
        "cost": Metric(name, get_cost, style=",.0f"),
        "expected_cpa": Metric(name, get_cost, itemgetter(f"expected_conversions/{name}")),
        "marginal_cost": Metric(
            name, lambda columns: columns[f"marginal/{name}"] * get_cost(columns), get_cost
        ),
    }
