"""Time small and large settings of every environment, through `gym.make`."""

from autobid_env.base.registry import make_config
from benchmarks.inputs import (
    CHANNELS,
    DENSE,
    FEED,
    FROZEN,
    MARKET,
    MULTI_CONSTRAINT,
    PLATFORMS,
    REPLAY,
    TWO_STAGE,
    make_replay_settings,
    shorten_id,
)
from benchmarks.speed.cases import make_gym_case, make_vector_case
from benchmarks.speed.harness import Harness
from benchmarks.tables import print_table

DEFAULTS, TWELVE_SEATS, FEWER_SEATS = "The defaults", "12 seats", ("2 seats", "6 seats")
SIZES = {
    DEFAULTS: {},
    "2 seats": {"seats": 2},
    "6 seats": {"seats": 6},
    TWELVE_SEATS: {"seats": 12},
    "500 seats": {"seats": 500},
    "1,000 impressions": {"impressions": 1000},
    "5,000,000 impressions": {"impressions": 5_000_000},
    "1 slot": {"slots": 1},
    "10 slots": {"slots": 10},
    "1,440 ticks": {"ticks": 1440},
}
MARKETS = {
    MARKET: {},
    DENSE: {},
    MULTI_CONSTRAINT: {},
    TWO_STAGE: {},
    FROZEN: {},
    CHANNELS: {"days": 1},
}


def run_suite(harness: Harness) -> None:
    _time_markets(harness)
    _time_single_seat_envs(harness)


def _time_markets(harness: Harness) -> None:
    """A day's fixed cost is the time of the same day with as many impressions as ticks."""
    cases, configs = {}, {}
    for env_id, base_settings in MARKETS.items():
        for size, size_settings in SIZES.items():
            if size_settings.keys() <= dict(make_config(env_id)).keys():
                config = configs[size, env_id] = make_config(
                    env_id, **base_settings, **size_settings
                )
                cases[size, env_id] = make_gym_case(env_id, **base_settings, **size_settings)
                minimal_settings = size_settings | {"impressions": config.ticks}
                cases[size, env_id, "fixed"] = make_gym_case(
                    env_id, **base_settings, **minimal_settings
                )
    durations = harness.time_cases(cases)
    step_overheads = {
        key: durations[*key, "fixed"] / config.ticks for key, config in configs.items()
    }
    bid_durations = {
        key: (durations[key] - durations[*key, "fixed"]) / (config.seats * config.impressions)
        for key, config in configs.items()
    }
    ratios = {
        (size, env_id): seconds / bid_durations[DEFAULTS, env_id]
        for (size, env_id), seconds in bid_durations.items()
    }

    def print_grid(title, values, unit=1.0, sizes=SIZES, yardstick_seconds=None):
        scaled_values = {key: values[key] / unit for key in configs}
        rows = [
            [size, *(scaled_values.get((size, env_id)) for env_id in MARKETS)] for size in sizes
        ]
        print_table([title, *map(shorten_id, MARKETS)], rows, yardstick_seconds)

    print_grid("ms a day", durations, 1e-3, yardstick_seconds=durations["Y"])
    print_grid(
        "µs a step, fixed", step_overheads, 1e-6, [DEFAULTS, "2 seats", "500 seats", "1,440 ticks"]
    )
    print_grid("time a bid, over the default's", ratios, sizes=list(SIZES)[1:])

    large_keys = [key for key, config in configs.items() if config.seats >= 12]
    relative_durations = {
        key: durations[key] / durations[TWELVE_SEATS, key[1]]
        for key in configs
        if key[0] in FEWER_SEATS
    }
    for env_id in MARKETS:
        for target, values, limit in [
            (
                "a bid takes at most 3 times the default's",
                {key: ratios[key] for key in large_keys},
                3,
            ),
            ("fewer seats take no longer than 12", relative_durations, 1),
        ]:
            worst_value, size = max((values[key], key[0]) for key in values if key[1] == env_id)
            harness.record_target(
                f"{shorten_id(env_id)}: {target}", worst_value, worst_value <= limit, size
            )
    microseconds = 1e6 * step_overheads["2 seats", CHANNELS]
    harness.record_target(
        "Channels: a step with a rival has a fixed cost of at most 30 µs",
        microseconds,
        microseconds <= 30,
    )
    multi_constraint_ratio = durations[DEFAULTS, MULTI_CONSTRAINT] / durations["Y"]
    harness.record_target(
        "MultiConstraint: a day takes at most 3 Y",
        multi_constraint_ratio,
        multi_constraint_ratio <= 3,
    )


def _time_single_seat_envs(harness: Harness) -> None:
    """Time the environments that have no setting for the number of seats."""
    row_count = 5_000_000
    platforms = [{"name": f"p{i}", "conversions": 50, "price": 60 + i} for i in range(32)]
    sizes = {
        "Replay, 1,000 impressions": (REPLAY, 64, make_replay_settings(1000, row_count)),
        "Replay, 500,000 impressions": (REPLAY, 8, make_replay_settings(500_000, row_count)),
        "Replay, the same in 1,440 ticks": (
            REPLAY,
            8,
            make_replay_settings(500_000, row_count) | {"ticks": 1440},
        ),
        "Replay, 5,000,000 impressions": (REPLAY, 1, make_replay_settings(row_count, row_count)),
        "Platforms, 4 for 30 days": (PLATFORMS, 256, {}),
        "Platforms, 2 for 30 days": (PLATFORMS, 256, {"platforms": platforms[:2]}),
        "Platforms, 32 for 30 days": (PLATFORMS, 256, {"platforms": platforms}),
        "Platforms, 4 for 1,440 days": (PLATFORMS, 64, {"days": 1440}),
        "Feed, 5 slots and 5 screens": (FEED, 256, {}),
        "Feed, 1 slot and 1 screen": (FEED, 256, {"slots": 1, "screens": 1}),
        "Feed, 8 slots and 20 screens": (FEED, 64, {"slots": 8, "screens": 20}),
    }
    cases = {}
    for name, (env_id, num_envs, settings) in sizes.items():
        cases[name, 1] = make_gym_case(env_id, **settings)
        cases[name, 2] = make_vector_case(env_id, num_envs, **settings)
    durations = harness.time_cases(cases)
    rows = [
        [name, 1e6 * durations[name, 1], 1e6 * durations[name, 2], str(sizes[name][1])]
        for name in sizes
    ]
    print_table(["µs an episode", "`gym.make`", "`make_vec`", "its rows"], rows, durations["Y"])
