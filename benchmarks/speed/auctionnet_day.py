"""Print the seconds that AuctionNet's own runner takes for one day with 48 constant bidders.

python -m benchmarks.speed.auctionnet_day CHECKOUT     (needs gin-config, func_timeout and pandas)
"""

import collections.abc
import logging
import os
import sys
import time
from unittest.mock import MagicMock


class CpaBidder:
    name = "constant"

    def reset(self):
        self.remaining_budget = self.budget

    def bidding(self, tick, values, *_):
        return self.cpa * values


def measure_day_seconds(checkout: str) -> float:
    os.chdir(checkout)
    sys.path.insert(0, os.getcwd())
    collections.Iterable = collections.abc.Iterable  # The alias was removed in Python 3.10.
    # Its learned traffic model and rivals are unused here, and need files that a checkout can lack.
    sys.modules["simul_bidding_env.PvGenerator.ModelPvGen"] = MagicMock()
    for name in ("onlinelp", "bc", "bcq", "cql", "td3_bc", "iql", "mbrl_mopo", "mbrl_combomicro"):
        sys.modules[f"simul_bidding_env.strategy.{name}_bidding_strategy"] = MagicMock()

    import gin
    from run import run_test as runner

    logging.disable(logging.INFO)
    gin.parse_config_file("config/test.gin")
    runner.Controller.initialize_agents = lambda _: [CpaBidder() for _ in range(48)]
    runner.initialize_player_agent = CpaBidder
    # Its setup generates a day of traffic and discards it, so timing starts at the reset.
    reset_times, reset = [], runner.Controller.reset

    def record_and_reset(*args, **kwargs):
        reset_times.append(time.perf_counter())
        return reset(*args, **kwargs)

    runner.Controller.reset = record_and_reset
    runner.run_test(num_episode=1)
    return time.perf_counter() - reset_times[0]


if __name__ == "__main__":
    print(measure_day_seconds(sys.argv[1]))
