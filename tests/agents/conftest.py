"""Datasets of the toy bidding problem."""

import pytest

from autobid_env.data import read_trajectories
from tests.helpers import toy


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    return read_trajectories(
        toy.write_dataset(tmp_path_factory.mktemp("toy") / "toy.parquet", noise=0.3)
    )


@pytest.fixture(scope="session")
def narrow_data(tmp_path_factory):
    """Return data whose actions have little noise, and are 0.4 below the optimum."""
    path = tmp_path_factory.mktemp("toy") / "narrow.parquet"
    return toy.write_dataset(path, bias=-0.4, noise=0.08, env=toy.ENV_ID)


@pytest.fixture(scope="session")
def wide_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "wide.parquet"
    return toy.write_dataset(path, bias=-0.3, noise=0.3, env=toy.ENV_ID)
