"""A synthetic first-price exchange and its export, for docs/guides/export-to-production.md."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import typer

AUCTIONS_PER_DAY = 10_000


def sample_day(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each auction's second of the day, conversion rate and price to beat."""
    seconds = np.sort(rng.beta(2, 1.5, AUCTIONS_PER_DAY) * 86_400).astype(int)
    rates = rng.lognormal(np.log(0.01), 0.7, AUCTIONS_PER_DAY)
    prices = rng.lognormal(rng.normal(np.log(0.004), 0.15), 0.6, AUCTIONS_PER_DAY)
    return seconds, rates, prices


def main(out: str = "export.csv", days: int = 20):
    rng, tables = np.random.default_rng(0), []
    for day in range(days):
        seconds, rates, prices = sample_day(rng)
        bid_cpms = (300 * rates * rng.lognormal(0, 0.4, len(rates))).round(2)
        is_won = bid_cpms >= 1000 * prices
        columns = {
            "event_time": np.datetime64("2026-11-01", "s")
            + (day * 86_400 + seconds).astype("m8[s]"),
            "model_score": rates.round(6),
            "bid_cpm": bid_cpms,
            "is_win": is_won,
            "paid_cpm": pa.array(bid_cpms, mask=~is_won),
            "installs": (is_won & (rng.random(len(rates)) < rates)).astype(int),
        }
        tables.append(pa.table(columns))
    pa.csv.write_csv(pa.concat_tables(tables), out)
    print(f"Wrote {days * AUCTIONS_PER_DAY:,} auctions to {out}.")


if __name__ == "__main__":
    typer.run(main)
