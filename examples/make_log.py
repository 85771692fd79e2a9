"""Write a synthetic bid log, to follow docs/guides/own-log.md before you have one of your own."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import typer


def main(out: str = "bids.csv", days: int = 30, rows_a_day: int = 20_000):
    rng, row_count = np.random.default_rng(0), days * rows_a_day
    day, second = (
        np.arange(row_count) // rows_a_day,
        (rng.beta(3, 2, row_count) * 86_400).astype(int),
    )
    conversion_rate = rng.lognormal(np.log(0.004), 0.7, row_count)
    log = {
        "timestamp": np.datetime64("2026-11-01", "s") + day * 86_400 + second,
        "payprice": (
            conversion_rate * rng.lognormal(np.log(50) + rng.normal(0, 0.2, days)[day], 0.6)
        ).round(4),
        "pcvr": conversion_rate.round(6),
        "converted": (rng.random(row_count) < conversion_rate).astype(int),
    }
    pa.csv.write_csv(pa.table(log), out)
    print(f"Wrote {row_count:,} auctions to {out}.")


if __name__ == "__main__":
    typer.run(main)
