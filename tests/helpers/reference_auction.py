"""A slow, obvious reference for the auction: one impression at a time, by sorting."""

from dataclasses import dataclass

import numpy as np


@dataclass
class AuctionParams:
    reach: list
    pricing: str
    reserves: list
    rank_weights: list
    min_budget: float = 0.0
    sample_weight: float = 1.0


def truncate_score(score):
    """Return what ranking compares of a float32: all but its lowest 6 bits."""
    return int(np.float32(score).view(np.int32)) >> 6


def run_auction(scores, floors, params, sort_key=float):
    """Return (seat, price) per sold slot. Scores and floors are weighted; later seats win ties."""
    eligible = [seat for seat, score in enumerate(scores) if score > 0 and score >= floors[seat]]
    ranked = sorted(eligible, key=lambda seat: (sort_key(scores[seat]), seat), reverse=True)
    reach, sales = [*params.reach, 0], []
    for slot, seat in enumerate(ranked[: len(params.reach)]):
        lower_scores = [float(scores[other]) for other in ranked[slot + 1 :]] + [0] * len(reach)
        thresholds = [min(max(score, floors[seat]), scores[seat]) for score in lower_scores]
        if params.pricing == "first-price":
            price = scores[seat]
        elif params.pricing == "gsp":
            price = thresholds[0]
        else:
            steps = -np.diff(reach[slot:])
            price = np.dot(steps, thresholds[: len(steps)]) / reach[slot]
        sales.append((seat, float(price) / params.rank_weights[seat]))
    return sales


def round_down(amount):
    rounded = np.float32(amount)
    return rounded if float(rounded) <= amount else np.nextafter(rounded, np.float32(0))


def settle_auctions(scores, rates, exposure_draws, conversion_draws, budgets, params):
    """Return each seat's totals, and the sum of clearing prices. Arrays are by impression."""
    names = "spend", "expected_conversions", "wins", "conversions"
    totals = {name: np.zeros(len(budgets)) for name in names}
    floors = np.float32(np.multiply(params.reserves, params.rank_weights))
    clearing_price_sum = 0.0
    for i in range(len(scores)):
        remaining_budgets = budgets - totals["spend"]
        caps = [
            round_down(amount * weight) if amount >= params.min_budget else 0
            for amount, weight in zip(remaining_budgets, params.rank_weights, strict=True)
        ]
        sales = run_auction(np.minimum(scores[i], np.float32(caps)), floors, params, truncate_score)
        is_sold_out = len(sales) == len(params.reach)
        clearing_price_sum += sales[-1][1] if is_sold_out else min(params.reserves)
        for (seat, price), reach in zip(sales, params.reach, strict=False):
            exposed = bool(exposure_draws[i] < np.float32(reach))
            cost = params.sample_weight * float(np.float32(price)) * exposed
            paid_fraction = min(1, remaining_budgets[seat] / cost) if cost else 1
            totals["spend"][seat] = min(budgets[seat], totals["spend"][seat] + cost)
            totals["wins"][seat] += paid_fraction
            totals["expected_conversions"][seat] += paid_fraction * exposed * float(rates[i][seat])
            totals["conversions"][seat] += exposed and conversion_draws[i][seat] < rates[i][seat]
    return totals, clearing_price_sum
