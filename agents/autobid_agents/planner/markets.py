"""The mixture of synthetic markets on which the general planner trains."""

from typing import Any, NamedTuple

EXCHANGE = "exchange"
"""In place of an environment id: the synthetic exchanges of `exchange.py`."""


class TrainingMarket(NamedTuple):
    env: str
    settings: dict[str, Any]
    episode_fraction: float
    """The number of episodes to measure, as a fraction of `rollout_episodes`."""
    weight: float
    """The relative frequency of its episodes in training."""
    variation_probability: float
    """The probability that `vary_markets` changes one of its episodes."""
    score_exponent: float = 1.0
    """Episodes are sampled in proportion to this power of their best score, by which the loss
    divides. With 1, training maximizes the mean score, and with 0 the mean share of the best."""


_SMALL_MARKET = {
    "seats": 8,
    "sample": 1.0,
    "impressions": 20_000,
    "randomize": {
        "pricing": ["gsp", "gsp", "first-price"],
        "budget_scale": [1.0, 1.0, 0.3, 0.1],
        "shock_rate": [0, 0, 3],
    },
}
_FIRST_PRICE = {"pricing": "first-price", "sample": 0.08}
TRAINING_MARKETS = (
    TrainingMarket("AutoBid-v0", {}, 0.75, 50, 0.2),
    TrainingMarket("AutoBid-Randomized-v0", {"sample": 0.1}, 0.3, 21, 0.4, 0.4),
    TrainingMarket("AutoBid-v0", _FIRST_PRICE, 0.08, 3, 0.8),
    TrainingMarket("AutoBid-v0", _SMALL_MARKET, 0.12, 3, 0.5),
    TrainingMarket(EXCHANGE, {"ticks": 48}, 1.0, 16, 0.5, 0.0),
    TrainingMarket("AutoBid-v0", {"ticks": 24, "sample": 0.08}, 0.06, 2, 0.5),
    TrainingMarket(EXCHANGE, {"ticks": 24}, 0.12, 1, 0.5, 0.0),
    TrainingMarket("AutoBid-v0", {"days": 3, "sample": 0.05}, 0.05, 2, 0.5),
    TrainingMarket(EXCHANGE, {"ticks": 144}, 0.12, 2, 0.5, 0.0),
)
DELAYS = (None, None, None, None, 1, 3, 8, "long-tail", "next-day")
"""An episode that `vary_markets` changes gets one of these values of the setting `delay`."""
