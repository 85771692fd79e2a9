import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from autobid_env.base.registry import ENVIRONMENTS, EnvRegistration
from autobid_env.utils.rng import split_keys
from tests.helpers import toy
from tests.helpers.cuda_backend import IS_SIMULATED

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests share the cores, and tiny networks need one

JIT_OFF = os.environ.get("NUMBA_DISABLE_JIT") == "1"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15 if JIT_OFF else 200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    if JIT_OFF or IS_SIMULATED:  # hashes wrap around on purpose, and NumPy's scalars warn of it
        config.addinivalue_line("filterwarnings", "ignore:overflow encountered:RuntimeWarning")


@pytest.fixture(autouse=True)
def isolate_log_cache(tmp_path_factory, monkeypatch):
    """Parsed logs would otherwise accumulate in the user's cache directory."""
    monkeypatch.setenv("AUTOBID_LOG_CACHE", str(tmp_path_factory.getbasetemp() / "logs"))


@pytest.fixture(scope="session")
def small_log(tmp_path_factory):
    """Five days of one campaign, from streams that no library's upgrade changes."""
    price, value = (split_keys(key, np.arange(10_000)) / 2**64 for key in (1, 2))
    path = tmp_path_factory.mktemp("log") / "small.csv"
    table = np.array([np.arange(10_000) * 43.2, price, value / 10]).T
    np.savetxt(path, table, "%.6f", ",", header="time,price,value", comments="")
    return path


@pytest.fixture
def toy_market(monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS, toy.ENV_ID, EnvRegistration("", toy.ToyProblem, {}))


@pytest.fixture(params=ENVIRONMENTS)
def env_id(request, small_log, monkeypatch):
    """Each registered id, with its required settings."""
    required_settings = {"AutoBid-Replay-v0": {"log": str(small_log), "budget": 200, "cpa": 8}}
    for name, value in required_settings.get(request.param, {}).items():
        monkeypatch.setitem(ENVIRONMENTS[request.param].preset, name, value)
    return request.param
