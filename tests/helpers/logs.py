"""Write small logs."""

import numpy as np
import pyarrow.parquet


def write_csv(path, **columns):
    lines = [",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]]
    path.write_text("\n".join(lines) + "\n")
    return path


def make_raw_log(periods=2, seats=5, seed=0):
    """Return columns in AuctionNet's raw layout: three impressions per tick, random outcomes."""
    rng = np.random.default_rng(seed)
    period, tick, impression, seat = np.indices((periods, 48, 3, seats)).reshape(4, -1)
    value, won = rng.random(len(seat)) / 5, rng.integers(2, size=len(seat))
    return {
        "deliveryPeriodIndex": period + 7.0,
        "advertiserNumber": seat * 1.0,
        "advertiserCategoryIndex": seat // 2,
        "budget": 1000.0 + seat,
        "CPAConstraint": 1.0 + seat / 10,
        "timeStepIndex": tick,
        "pvIndex": impression,
        "pValue": value,
        "bid": value * (1 + seat / 10),
        "xi": won,
        "cost": won * value / 2,
        "isExposed": won,
        "conversionAction": won * (rng.random(len(seat)) < value),
        "leastWinningCost": (rng.random(len(seat) // seats) / 5).repeat(seats),
    }


def make_auctions(row_count, seed=0, day_count=4):
    """Return a complete log, with a bidder that wins about a third of the auctions."""
    rng = np.random.default_rng(seed)
    value = np.minimum(0.02 * rng.lognormal(0, 0.6, row_count), 1)
    price = np.sqrt(value / 0.02) * rng.lognormal(0, 0.7, row_count)
    bid = 35 * value * rng.lognormal(0, 0.5, row_count)
    return {
        "time": 1_798_761_600 + np.arange(row_count) * day_count * 86_400 // row_count,
        "price": price,
        "value": value,
        "conversion": (rng.random(row_count) < value).astype(int),
        "bid": bid,
        "won": (bid >= price).astype(int),
    }


def censor_auctions(auctions, pricing="gsp", unknown=np.nan):
    """Hide the prices and conversions that an exchange would hide from the bidder."""
    paid = auctions["price" if pricing == "gsp" else "bid"]
    conversions = auctions["conversion"] * auctions["won"]
    return auctions | {"price": np.where(auctions["won"], paid, unknown), "conversion": conversions}


def write_parquet(path, columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return path
