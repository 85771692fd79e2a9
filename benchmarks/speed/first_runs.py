"""Time a new interpreter up to its first step, with a cold and then with a warm cache."""

import tempfile

from benchmarks.inputs import MARKET, make_settings_by_id, shorten_id
from benchmarks.processes import measure_process
from benchmarks.speed.harness import Harness
from benchmarks.speed.yardstick import measure_yardstick
from benchmarks.tables import print_table

SCRIPT = """
import gymnasium, autobid_env
env = gymnasium.make({!r}, **{})
env.reset(seed=0)
for _ in range({}):
    env.step(env.action_space.sample())
"""


def run_suite(harness: Harness) -> None:
    rows, yardstick_durations = [], []
    for env_id, settings in make_settings_by_id().items():
        yardstick_durations.append(measure_yardstick())
        with tempfile.TemporaryDirectory() as cache_directory:
            code = SCRIPT.format(env_id, settings, 1)
            cache_variables = {
                "NUMBA_CACHE_DIR": cache_directory,
                "AUTOBID_LOG_CACHE": cache_directory,
            }
            cold, warm = (measure_process("-c", code, **cache_variables) for _ in range(2))
            rows.append([shorten_id(env_id), *cold, *warm])
            if env_id == MARKET:
                code = SCRIPT.format(env_id, {"impressions": 50_000_000}, 48)
                large_day = measure_process("-c", code, **cache_variables)
    print_table(
        ["to the first step", "s, compiling", "MB", "s, cached", "MB"],
        rows,
        min(yardstick_durations),
    )
    print(
        "A whole day of 50,000,000 impressions takes {:.2f} s and {:.0f} MB.\n".format(*large_day)
    )
    name, seconds, *_ = max(rows, key=lambda row: row[1])
    harness.record_target(
        "From an empty cache, the first step within 15 s", seconds, seconds <= 15, name
    )
