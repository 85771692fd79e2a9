"""Convert the market's settings to the arrays that its kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.bidding import auctionnet_data
from autobid_env.bidding.market.config import MarketConfig
from autobid_env.bidding.market.generator import TYPICAL_RELATIVE_STD
from autobid_env.bidding.market.randomization import (
    EPISODE_SETTINGS,
    encode_setting,
)
from autobid_env.bidding.market.state import MARKET_PARAMS, SEAT_GOAL
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.rng import MAX_ABS_NORMAL, get_normal_table
from autobid_env.utils.types import Array

TABLE_FIELDS = "independent_table", "shared_table", "noise_table", "outside_table"
"""The fields of `MARKET_PARAMS` that index `table_sigmas`."""


def encode_settings(config: MarketConfig) -> dict[str, Any]:
    """Return `config`'s value of each of `EPISODE_SETTINGS`, as `encode_setting` returns it."""
    settings = {name: getattr(config, name) for name in EPISODE_SETTINGS}
    return {
        name: SEAT_GOAL if isinstance(value, tuple) else encode_setting(name, value)
        for name, value in settings.items()
    }


def get_table_sigmas(settings: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the sigma of the lognormal table of each of `TABLE_FIELDS`, from encoded settings."""
    sigma = np.where(settings["value_distribution"], settings["value_sigma"], TYPICAL_RELATIVE_STD)
    return (
        sigma * np.sqrt(1 - settings["value_correlation"]),
        sigma * np.sqrt(settings["value_correlation"]),
        settings["prediction_noise_std"],
        settings["outside_sigma"],
    )


@jit_inline
def compute_factor(normal: np.float32, sigma: np.float32) -> np.float32:
    """Return exp(sigma * normal - sigma ** 2 / 2), which is lognormal with mean 1.

    It is the 16th power of a Taylor polynomial, which vectorizes and rounds the same on every CPU.
    The relative error is below 0.02% for results from 0.02 to 50, and negative above those.
    """
    f32 = np.float32
    x = sigma * f32(1 / 16) * normal - sigma * sigma * f32(1 / 32)
    factor = (f32(1) + x) + x * x * ((f32(1 / 2) + x * f32(1 / 6)) + x * x * f32(1 / 24))
    for _ in range(4):
        factor *= factor
    return factor


def make_seat_factors(config: MarketConfig) -> Array:
    """Return the entries of `independent_table` if all episodes share them, or an empty array."""
    is_sampled = not {"value_sigma", "value_correlation"}.isdisjoint(config.randomize or ())
    if is_sampled or config.value_distribution != "lognormal":
        return np.zeros(0, np.float32)
    factors = get_normal_table(CHUNK_SIZE).copy()
    _convert_to_factors(factors, np.float32(get_table_sigmas(encode_settings(config))[0]))
    return factors


@jit_kernel
def _convert_to_factors(normals: Array, sigma: np.float32) -> None:
    for i in range(normals.size):
        normals[i] = compute_factor(normals[i], sigma)


def make_params(
    config: MarketConfig,
    settings: Mapping[str, Any],
    env_indices: Array,
    base_impressions_per_seat: float,
) -> Array:
    """Return a `MARKET_PARAMS` record for each of `env_indices`.

    `settings` has each of `EPISODE_SETTINGS`, encoded, as a scalar or with one value per record.
    """
    is_lognormal, correlation = settings["value_distribution"] > 0, settings["value_correlation"]
    independent_weight, shared_weight = np.sqrt(1 - correlation), np.sqrt(correlation)
    # A table's entries are exp(sigma * normal - sigma ** 2 / 2).
    max_seat_factor, max_shared_factor, max_noise_factor, _ = (
        np.exp(sigma * MAX_ABS_NORMAL - sigma**2 / 2) for sigma in get_table_sigmas(settings)
    )
    derived_params = {
        "size_factor": settings["impressions"] / config.seats / base_impressions_per_seat,
        "mean_conversion_rate": config.mean_value * settings["density"],
        "pricing_type": settings["pricing"],
        "forecast_type": settings["forecast"],
        "has_random_profile": config.traffic_profile == "random",
        "has_lognormal_values": is_lognormal,
        "has_impression_effects": is_lognormal + correlation + settings["prediction_noise_std"] > 0,
        "independent_weight": independent_weight,
        "shared_weight": shared_weight,
        "max_abs_normal": MAX_ABS_NORMAL * (independent_weight + shared_weight),
        "max_value_factor": max_seat_factor * max_shared_factor,
        "max_noise_factor": max_noise_factor,
        **{name: env_indices * len(TABLE_FIELDS) + i for i, name in enumerate(TABLE_FIELDS)},
    }
    params = np.zeros(len(env_indices), MARKET_PARAMS)
    values = {**dict(config), **settings, **derived_params}
    for name in MARKET_PARAMS.names or ():
        params[name] = values[name]
    return params


def make_daily_profile(config: MarketConfig) -> Array:
    """Return each tick's expected fraction of a day's traffic, unless the profile is random."""
    if isinstance(config.traffic_profile, tuple):
        return auctionnet_data.make_traffic_profile(config.ticks, np.array(config.traffic_profile))
    return auctionnet_data.make_traffic_profile(config.ticks)


def make_day_fractions(config: MarketConfig) -> Array:
    """Return each day's expected fraction of an episode's traffic."""
    weights = np.resize(config.weekday_traffic, config.days)
    return np.asarray(weights / weights.sum())
