"""Print the seconds that rlbidder's auction calls take for one day with 48 constant bidders.

python -m benchmarks.speed.rlbidder_day CHECKOUT     (needs torch and scipy)

The conditions favor rlbidder. Generating values, bids and conversions is not timed, no budget runs
out (which would repeat a tick's auctions), and the faster of float32 and float64 counts.
"""

import sys
import time
import types
from pathlib import Path

import numpy as np

from autobid_env.bidding import auctionnet_data


def measure_day_seconds(checkout: str) -> float:
    # An empty module replaces its `__init__`, which imports all its agents and their libraries.
    package = sys.modules["rlbidder"] = types.ModuleType("rlbidder")
    package.__path__ = [str(Path(checkout, "rlbidder"))]
    from rlbidder.envs.simulator import AuctionSimulator

    seat_count, rng = len(auctionnet_data.CPA), np.random.default_rng(0)
    simulator, budgets = AuctionSimulator(seat_count), np.full(seat_count, 1e12)
    totals = {np.float32: 0.0, np.float64: 0.0}
    traffic = auctionnet_data.make_traffic_profile(48) * auctionnet_data.IMPRESSIONS
    for impression_count in np.rint(traffic).astype(int):
        values = np.maximum(0, rng.normal(5e-4, 2.5e-4, (impression_count, seat_count)))
        converted = rng.random(values.shape) < values
        for dtype in totals:
            inputs = [(values * factor).astype(dtype) for factor in (1, 0.15, auctionnet_data.CPA)]
            durations = []
            for _ in range(2):
                start_time = time.perf_counter()
                simulator.simulate_ad_bidding_multi_slots(*inputs, budgets, converted)
                durations.append(time.perf_counter() - start_time)
            totals[dtype] += min(durations)
    return min(totals.values())


if __name__ == "__main__":
    print(measure_day_seconds(sys.argv[1]))
