"""A live or simulated campaign's statistics, which are the only input of its observations."""

from autobid_env.utils.jit import jit_inline
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Record

# Indices of the per-tick statistics: five sums, then five means over the tick's impressions.
IMPRESSIONS, WINS, COST, VALUE, CONVERSIONS = range(5)
PRICE, MEAN_VALUE, MEAN_BID, WIN_RATE, CONVERSION_RATE = range(5, 10)
STAT_COUNT = 10
WINDOW_SIZE = 3
"""The number of recent ticks that are stored."""
FEEDBACK = {"cost": COST, "value": VALUE, "conversions": CONVERSIONS}
"""The last tick's statistics that `Policy.act` receives as `feedback`."""

CAMPAIGN_STATS = make_record_dtype(
    budget="f8",
    cpa="f8",
    goal="i4",  # an index into GOALS
    tick="i4",  # the number of completed ticks
    tick_count="i4",  # ticks per episode
    expected_daily_impressions="f8",  # of the whole episode, if it has several days
    elapsed_traffic_fraction="f8",  # the expected fraction of the traffic in completed ticks
    tick_traffic_fraction="f8",  # the expected fraction of the traffic in the next tick
    forecast_impressions="f8",  # of the next tick
    forecast_mean_value="f8",  # of the next tick
    last_multiplier="f8",
    cumulative=("f8", STAT_COUNT),  # summed over completed ticks
    recent_ticks=("f8", (WINDOW_SIZE, STAT_COUNT)),  # tick t is in row t % WINDOW_SIZE
)


@jit_inline
def set_forecast(
    stats: Record, traffic_fraction: float, impressions: float, mean_value: float
) -> None:
    """Store the forecast of the next tick."""
    stats.tick_traffic_fraction = traffic_fraction
    stats.forecast_impressions, stats.forecast_mean_value = impressions, mean_value


@jit_inline
def record_tick(
    stats: Record,
    multiplier: float,
    wins: float,
    cost: float,
    value: float,
    conversions: float,
    price: float,
) -> None:
    """Add a completed tick, whose impressions and mean value are those of the stored forecast."""
    row, window, cumulative = stats.tick % WINDOW_SIZE, stats.recent_ticks, stats.cumulative
    impressions, mean_value = stats.forecast_impressions, stats.forecast_mean_value
    per_impression = 1 / impressions if impressions > 0 else 0.0
    window[row, IMPRESSIONS] = impressions
    window[row, WINS] = wins
    window[row, COST] = cost
    window[row, VALUE] = value
    window[row, CONVERSIONS] = conversions
    window[row, PRICE] = price
    window[row, MEAN_VALUE] = mean_value
    window[row, MEAN_BID] = multiplier * mean_value
    window[row, WIN_RATE] = wins * per_impression
    window[row, CONVERSION_RATE] = conversions * per_impression
    for stat in range(STAT_COUNT):
        cumulative[stat] += window[row, stat]
    cumulative[COST] = min(cumulative[COST], stats.budget)  # the sum may round up
    stats.last_multiplier = multiplier
    stats.elapsed_traffic_fraction += stats.tick_traffic_fraction
    stats.tick += 1


@jit_inline
def get_last_stat(stats: Record, stat: int) -> float:
    """Return statistic `stat` of the last tick, or 0 before the first tick."""
    return float(stats.recent_ticks[(stats.tick + WINDOW_SIZE - 1) % WINDOW_SIZE, stat])


@jit_inline
def sum_recent_stat(stats: Record, stat: int) -> float:
    """Return statistic `stat`, summed over the last three ticks."""
    window = stats.recent_ticks
    return float(window[0, stat] + window[1, stat] + window[2, stat])
