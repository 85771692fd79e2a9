"""The locations of the checkout, of stored fixtures and of outside data."""

import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
AUTOBID = Path(sys.executable).with_name("autobid")


def require_shared_file(name, source="auctionnet"):
    """Return the path of outside data, which lies beside the checkout, or skip the test."""
    path = ROOT.parent / "shared" / source / name
    if not path.exists():
        pytest.skip(f"{source}'s {name} is not beside this checkout")
    return path


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True)
