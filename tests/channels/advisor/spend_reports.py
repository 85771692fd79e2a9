"""Synthetic spend reports with known response curves."""

import datetime

import numpy as np

from autobid_env.channels.curves import ResponseCurve

CURVES = {"Search": ResponseCurve(0.1, 5), "Video": ResponseCurve(0.1, 30)}
HEADER = "date,channel,spend,conversions"
ELASTICITIES = {"Search": 0.35, "Video": 0.8}
FIRST_DATE = datetime.date(2026, 1, 1)


def make_rows(days=40, seed=0, noise=True):
    """Return rows of (date, channel, spend, conversions), sampled from `CURVES`."""
    rng, rows = np.random.default_rng(seed), []
    for day, (name, curve) in ((d, pair) for d in range(days) for pair in CURVES.items()):
        spend = round(rng.uniform(3000, 9000), 2)
        conversions = int(rng.poisson(curve(spend))) if noise else curve(spend)
        rows.append((FIRST_DATE + datetime.timedelta(day), name, spend, conversions))
    return rows


def get_budgets(recommendation):
    return [channel.budget for channel in recommendation.channels]


def swap_decimal_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


def make_demand_rows(demand, follows=("Search",), noise_std=0.15, seed=0):
    """Return rows in which `demand`, one value per day, scales each channel's market.

    Both channels have a CPA of 20 at a spend of 6,000. Their elasticities are `ELASTICITIES`.
    """
    rng, rows = np.random.default_rng(seed), []
    for day, factor in enumerate(demand):
        for name, elasticity in ELASTICITIES.items():
            spend = 6000 * rng.lognormal(0, noise_std) * (factor if name in follows else 1)
            conversions = rng.poisson(300 * factor * (spend / 6000 / factor) ** elasticity)
            rows.append((FIRST_DATE + datetime.timedelta(day), name, round(spend, 2), conversions))
    return rows


def make_channel_rows(name, spends, rate=0.04):
    """Return one row per day for a channel whose conversions are `rate` times its spend."""
    return [
        (FIRST_DATE + datetime.timedelta(day), name, spend, rate * spend)
        for day, spend in enumerate(spends)
    ]


def join_notes(recommendation):
    return "\n".join(recommendation.notes)
