"""AuctionNet's traffic profile and campaigns, resampled to any number of ticks and seats.

The data is from github.com/alimama-tech/AuctionNet (Apache-2.0). The dense set's campaigns are as
github.com/sony/oil (MIT) lists them.
"""

from typing import Literal

import numpy as np

from autobid_env.utils.types import Array

IMPRESSIONS = 500_000
SEATS_PER_CATEGORY = 8

# fmt: off
TRAFFIC_SHARE = np.array([
    0.02301, 0.01076, 0.00882, 0.00482, 0.0048, 0.00333, 0.00339, 0.00303, 0.0043, 0.00486,
    0.01114, 0.01236, 0.01851, 0.01729, 0.02612, 0.02405, 0.03641, 0.03309, 0.03811, 0.03238,
    0.03719, 0.03288, 0.03353, 0.0255, 0.02372, 0.02221, 0.02622, 0.02008, 0.02223, 0.0205,
    0.02269, 0.02081, 0.02412, 0.02058, 0.01999, 0.01649, 0.01746, 0.01689, 0.02043, 0.01979,
    0.02495, 0.02512, 0.0311, 0.02859, 0.03006, 0.02565, 0.02538, 0.02529,
])
BUDGET = np.array([
    2900, 4350, 3000, 2400, 4800, 2000, 2050, 3500, 4600, 2000, 2800, 2350, 2050, 2900, 4750,
    3450, 2000, 3500, 2200, 2700, 3100, 2100, 4850, 4100, 2000, 4800, 3050, 4250, 2850, 2250,
    2000, 3900, 2000, 3250, 4450, 3550, 2700, 2100, 4650, 2000, 3400, 2650, 2300, 4100, 4800,
    4450, 2000, 2050,
])
CPA = np.array([
    100, 70, 90, 110, 60, 130, 120, 80, 70, 130, 100, 110, 120, 90, 60, 80, 130, 80, 110, 100,
    90, 120, 60, 70, 120, 60, 90, 70, 100, 110, 130, 80, 120, 90, 70, 80, 100, 110, 60, 130, 90,
    100, 110, 80, 60, 70, 130, 120,
])
DENSE_BUDGET = np.array([
    750, 1350, 2250, 900, 750, 600, 5250, 5100, 1500, 2700, 2850, 11850, 1350, 2250, 4350, 1950,
    8250, 9750, 600, 1650, 5250, 1950, 2250, 900, 3750, 2700, 1500, 5250, 2400, 4500, 3750, 2850,
    6750, 600, 5550, 1800, 4200, 1050, 5700, 450, 600, 750, 3600, 2400, 5400, 2100, 5550, 450,
])
DENSE_CPA = np.array([
    8, 7, 7, 10, 9, 10, 8, 7, 7, 8, 8, 8, 10, 7, 8, 7, 7, 8, 9, 7, 7, 6, 8, 10, 9, 8, 7, 9, 7, 8,
    7, 6, 8, 10, 7, 9, 7, 11, 8, 12, 11, 10, 7, 9, 7, 9, 8, 12,
])
# fmt: on
DENSE_DENSITY = 10

type Campaigns = Literal["auctionnet", "auctionnet-dense"]
CAMPAIGN_TABLES = {
    "auctionnet": (BUDGET, CPA),
    "auctionnet-dense": (DENSE_BUDGET, DENSE_CPA * DENSE_DENSITY),
}
"""The budgets and the CPA limits at `density=1`, by value of the setting `campaigns`."""


def make_traffic_profile(tick_count: int, weights: Array = TRAFFIC_SHARE) -> Array:
    """Return the expected fraction of a day's impressions in each of `tick_count` equal ticks.

    `weights` is the relative traffic of any number of equal intervals of the day.
    """
    cdf = np.concatenate([[0], np.cumsum(weights)]) / weights.sum()
    return np.diff(np.interp(np.linspace(0, 1, tick_count + 1), np.linspace(0, 1, len(cdf)), cdf))


def get_table_indices(seat_count: int) -> Array:
    """Return each seat's index into `BUDGET` and `CPA`."""
    return np.arange(seat_count) * len(BUDGET) // seat_count
