"""Measure `autobid split` on simulated histories whose response curves are known.

python -m benchmarks.quality.split
"""

import datetime
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import typer
from tabulate import tabulate

from autobid_env.base.delays import NAMED_DELAYS, Delay
from autobid_env.base.registry import make_config
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.periods import Period
from autobid_env.channels.advisor.recommend import recommend_for_report
from autobid_env.channels.advisor.spend_report import SpendReport
from autobid_env.channels.curves import allocate_budget
from autobid_env.channels.platforms.generator import make_supply_curves

FIRST_DATE = datetime.date(2026, 9, 1).toordinal()
HORIZON = 7
"""The advice is scored on this many days after the history."""

SHAPES = {
    "sqrt": lambda x, a: np.sqrt(a**2 + 4 * x) - a,
    "power": lambda x, a: x ** (0.9 - 0.2 * a),
    "exponential": lambda x, a: -np.expm1(-x * (0.2 + 0.5 * a)),
    "log": lambda x, a: np.log1p(x * 0.3 * np.exp(1.2 * a)),
    "s-curve": lambda x, a: x**1.5 / (x**1.5 + (1.2 - 0.25 * a) ** 1.5),
}
"""Curves of the relative spend x, with a parameter a from 0 to 3. Only "power" is, nearly, one of
the model's own, and "s-curve" is not concave."""


class Family(NamedTuple):
    effects: tuple[str, ...] = ()
    follows: bool = False
    """Whether the spend of some channels follows demand."""
    shapes: tuple[str, ...] = ("sqrt", "power", "exponential", "log")
    cpa_std: float = 0.3
    """The standard deviation of log CPA between channels, at their present budgets."""
    max_noise_std: float = 0.3
    """The upper limit on the standard deviation of a channel's log spend, apart from demand."""


FAMILIES = {
    "constant demand": Family(),
    "weekdays": Family(("weekdays",)),
    "weekdays, spend follows": Family(("weekdays",), True),
    "promotions": Family(("promotions",)),
    "promotions, spend follows": Family(("promotions",), True),
    "trend": Family(("trend",)),
    "trend, spend follows": Family(("trend",), True),
    "daily shocks, spend follows": Family(("shocks",), True),
    "late conversions": Family(("late",)),
    "carry-over": Family(("carry-over",)),
    "flights": Family(("flights",)),
    "S-shaped curves": Family(shapes=("s-curve",)),
    "combined": Family(("weekdays", "promotions", "trend", "late"), True),
    "equal CPAs, steady spend": Family(("weekdays", "trend"), True, cpa_std=0, max_noise_std=0.15),
}


class Simulation(NamedTuple):
    spends: np.ndarray
    conversions: np.ndarray
    present: np.ndarray
    """The present budgets."""
    curves: list[Callable]
    """Each channel's true mean conversions over the horizon, for an array of budgets."""


def sample_demand(rng, effects, channel_count, day_count):
    """Return the relative demand, shape (channels, days + HORIZON)."""
    days = np.arange(day_count + HORIZON)
    logs = np.zeros((channel_count, len(days)))
    sensitivities = partial(rng.uniform, size=(channel_count, 1))
    if "weekdays" in effects:
        pattern = rng.normal(0, 0.08, 7) + np.isin(range(7), (4, 5)) * rng.uniform(-0.8, 0.4)
        logs += sensitivities(0, 1.2) * pattern[days % 7]
    if "promotions" in effects:
        for _ in range(rng.integers(1, 4)):
            length = rng.integers(1, 8)
            start = rng.integers(day_count - length)
            logs[:, start : start + length] += sensitivities(0.7, 1.1) * rng.uniform(0.4, 1.1)
    if "trend" in effects:
        season = np.sin(2 * np.pi * (days / rng.uniform(120, 365) + rng.random()))
        logs += sensitivities(-0.5, 1) * days / 90 + sensitivities(0, 0.2) * season
    if "shocks" in effects:
        logs += rng.normal(0, 0.15, len(days))
    return np.exp(logs) / np.exp(logs[:, day_count:]).mean(axis=1, keepdims=True)


def simulate_family(family, rng):
    """Demand d scales a channel's market, so its mean conversions are d * curve(spend / d)."""
    channel_count, day_count = rng.integers(3, 7), rng.choice([56, 90, 90])
    demand = sample_demand(rng, family.effects, channel_count, day_count)
    present = 2000 * rng.lognormal(0, 0.5, channel_count)
    follows = family.follows & (rng.random(channel_count) < 0.6)
    follows[0] = family.follows
    patterns = demand ** follows[:, None]
    if "flights" in family.effects:
        days = np.arange(day_count + HORIZON)
        patterns[0] *= (days % 7 < (count := rng.integers(2, 5))) * 7 / count
    noise_stds = rng.uniform(0.04, family.max_noise_std, (channel_count, 1))
    noise = rng.lognormal(-(noise_stds**2) / 2, noise_stds, demand.shape)
    spends = present[:, None] * patterns * noise
    means, curves = np.zeros_like(spends), []
    for index in range(channel_count):
        shape = partial(SHAPES[rng.choice(family.shapes)], a=rng.uniform(0, 3))
        scale = present[index] / (20 * rng.lognormal(0, family.cpa_std)) / shape(1.0)

        def respond(spend, demand, shape=shape, scale=scale, reference=present[index]):
            return scale * demand * shape(spend / reference / demand)

        means[index] = respond(spends[index], demand[index])
        future = patterns[index, day_count:], demand[index, day_count:]
        curves.append(
            lambda budgets, respond=respond, future=future: respond(
                budgets[:, None] * future[0], future[1]
            ).mean(axis=1)
        )
        if "carry-over" in family.effects:
            rate = rng.uniform(0, 0.7)
            for day in range(1, day_count):
                means[index, day] += rate * (means[index, day - 1] - means[index, day])
    means = means[:, :day_count] * rng.lognormal(0, 0.04, (channel_count, day_count))
    if "late" in family.effects:
        delay = Delay(means=(rng.uniform(12, 120),))
        delay = Delay(**NAMED_DELAYS["long-tail"]) if rng.random() < 0.25 else delay
        means *= delay.compute_reported_fractions(day_count)[::-1]
    return Simulation(spends[:, :day_count], rng.poisson(means), present, curves)


def simulate_platforms(rng, day_count=90):
    """Run a campaign of AutoBid-Platforms-v0, with budgets that vary around an even split."""
    config = make_config("AutoBid-Platforms-v0", days=2 * day_count)  # The total never binds.
    simulator, seats = config.build(1, 1), np.arange(1)
    simulator.reset(seats, rng.integers(2**31, size=1, dtype=np.uint64), np.ones((1, 1), bool))
    platforms = simulator.state.platforms[0]
    count = len(platforms)
    present, noise_stds = np.full(count, config.budget / count), rng.uniform(0.1, 0.4, count)
    days = []
    for _ in range(day_count):
        budgets = present * rng.lognormal(-(noise_stds**2) / 2, noise_stds)
        action = 2 * (budgets / config.max_budget) ** (1 / config.budget_exponent) - 1
        simulator.submit(seats, action[None], None)
        simulator.step()
        days.append(platforms["last_day"][:, :2].copy())
    price_noise = rng.lognormal(0, config.volatility, 200)
    curves = [
        lambda budgets, supply=supply, platform=platform: (
            platform["volume_factor"]
            * np.interp(
                budgets[:, None]
                / platform["volume_factor"]
                / platform["price_factor"]
                / price_noise,
                *supply,
            ).mean(axis=1)
        )
        for supply, platform in zip(
            make_supply_curves(config.platforms), platforms.copy(), strict=True
        )
    ]
    return Simulation(*np.array(days).T, present, curves)


def score_advice(simulation):
    """Return the gain over the present split, the best gain, the coverage and the held share."""
    spends, conversions, present, curves = simulation
    dates = FIRST_DATE + np.arange(spends.shape[1])
    names = [str(index) for index in range(len(spends))]
    report = SpendReport(names, dates, Period(1), spends, conversions * 1.0, dates[-1], [], {})
    advice = recommend_for_report(report, AdvisorConfig(budget=present.sum()))

    def compute_total(budgets):
        return sum(curve(np.array([x]))[0] for curve, x in zip(curves, budgets, strict=True))

    truth = compute_total([row.budget for row in advice.channels])
    best = allocate_budget(curves, present[:, None] * [0.5, 2], present.sum(), segment_count=100)
    return (
        truth / compute_total(present) - 1,
        compute_total(best) / compute_total(present) - 1,
        advice.total.interval[0] <= truth <= advice.total.interval[1],
        np.mean([bool(model.hold_reason) for model in advice.models]),
    )


SIMULATORS = {name: partial(simulate_family, family) for name, family in FAMILIES.items()} | {
    "AutoBid-Platforms-v0": simulate_platforms
}


def print_results(seed: int = 4000, histories: int = 100, only: str = ""):
    """Print the results of `histories` histories for each family whose name contains `only`."""
    rows, results = [], {}
    for family_index, (name, simulate) in enumerate(SIMULATORS.items()):
        if only in name:
            rngs = (np.random.default_rng([seed, family_index, i]) for i in range(histories))
            results[name] = np.array([score_advice(simulate(rng)) for rng in rngs])
    for name, scores in (results | {"total": np.concatenate(list(results.values()))}).items():
        gains, best_gains, is_covered, held_shares = scores.T
        rows.append(
            [
                name,
                f"{gains.mean():.1%}",
                f"{best_gains.mean():.1%}",
                f"{(gains < -0.005).mean():.1%}",
                f"{is_covered.mean():.0%}",
                f"{held_shares.mean():.0%}",
            ]
        )
    header = ["family", "gain", "best gain", "loses over 0.5%", "coverage", "channels held"]
    print(tabulate(rows, header, "github"))


if __name__ == "__main__":
    typer.run(print_results)
