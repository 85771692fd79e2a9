"""A stored file of format 1, and the columns of a bidding environment's file."""

from tests.helpers.paths import FIXTURES

FORMAT_1_PATH = FIXTURES / "formats/trajectories-1.parquet"
FORMAT_COLUMNS = [
    "episode",
    "seat",
    "step",
    "done",
    "policy",
    "observation",
    "action",
    "reward",
    "cost",
    "conversions",
    "expected_conversions",
    "budget",
    "cpa",
    "category",
]
