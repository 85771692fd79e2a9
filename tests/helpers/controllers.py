"""Campaigns and markets for the tests of `Controller` and `BatchController`."""

import numpy as np

from autobid_env import make_policy
from autobid_env.base.registry import make_config
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.seeds import derive_policy_seeds
from autobid_env.bidding import statistics
from autobid_env.bidding.auctionnet_data import make_traffic_profile

CAMPAIGN = {"budget": 3000, "cpa": 100, "impressions": 500_000, "mean_value": 5e-4}
TICK = {"impressions": 9000, "mean_value": 6e-4, "wins": 700, "cost": 55, "value": 0.7}
TICK |= {"price": 0.09, "conversions": 1}


def make_auction_totals(multiplier, tick):
    """Return a tick's expected totals at second price, with P(price < bid) = (bid / 0.15)^2."""
    impressions = 500_000 * make_traffic_profile(48)[tick % 48]
    bid = np.minimum(multiplier * 5e-4, 0.15)
    wins = impressions * (bid / 0.15) ** 2
    totals = {"impressions": impressions, "mean_value": 5e-4, "wins": wins}
    return totals | {"cost": wins * bid * 2 / 3, "value": wins * 5e-4}


def run_ticks(controller, tick_count):
    """Bid in the market of `make_auction_totals`, and return the multipliers."""
    multipliers = []
    for _ in range(tick_count):
        multipliers.append(controller.multiplier())
        controller.record(**make_auction_totals(multipliers[-1], controller.tick))
    return multipliers


def get_last_totals(stats):
    """Return the arguments of `record` from a simulated seat's statistics."""
    row = stats["recent_ticks"][(stats["tick"] - 1) % statistics.WINDOW_SIZE]
    return {name: float(row[getattr(statistics, name.upper())]) for name in TICK}


def get_campaign_settings(config):
    """Return the arguments of a controller that describe the market `config`."""
    settings = {name: getattr(config, name) for name in ("impressions", "ticks", "goal", "delay")}
    settings["mean_value"] = config.mean_value * config.density * config.bias
    return settings | {"days": config.days, "weekday_traffic": config.weekday_traffic}


def simulate_episode(policy, seed=3, seat=5, **settings):
    """Return the campaign, and each tick's forecast, totals and multiplier.

    Forecasts and prices are omitted if the settings hide them.
    """
    config, ticks = make_config("AutoBid-v0", impressions=50_000, **settings), []

    def record_forecast(runner):
        stats = runner.simulator.state.seats["stats"][0, seat]
        names = () if config.forecast == "none" else ("impressions", "mean_value")
        ticks.append([{name: float(stats[f"forecast_{name}"]) for name in names}])

    def record_totals(runner):
        stats = runner.simulator.state.seats["stats"][0, seat]
        totals = get_last_totals(stats) | ({} if config.price_feedback else {"price": None})
        ticks[-1] += [totals, float(stats["last_multiplier"])]

    seeds, seats = np.array([seed], np.uint64), np.array([seat])
    assignment = SeatAssignment([make_policy(policy)], seats[:, None, None])
    episode = run_episodes(config, assignment, seeds, record_totals, record_forecast)
    campaign = {name: episode[name].item() for name in ("budget", "cpa")}
    campaign["seed"] = derive_policy_seeds(seeds, seats)[0]
    return campaign | get_campaign_settings(config), ticks
