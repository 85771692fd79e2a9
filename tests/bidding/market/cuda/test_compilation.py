"""Every CUDA kernel compiles to PTX, which needs no GPU."""

import inspect

import numpy as np
import pytest

from autobid_env.auction.buffers import BUDGET_STATE
from autobid_env.base.registry import make_config
from autobid_env.bidding.market.cuda.state import AUCTION_CONTEXT
from autobid_env.bidding.state import BID_PARAMS
from tests.helpers.cuda_backend import IS_SIMULATED

if IS_SIMULATED:
    pytest.skip("the CUDA simulator has no compiler", allow_module_level=True)
typeof = pytest.importorskip("numba_cuda_mlir.numba_cuda.typing.typeof").typeof

from autobid_env.bidding.market.cuda import auction, kernels  # noqa: E402
from autobid_env.utils.cuda import compile_for_gpu, cuda  # noqa: E402
from autobid_env.utils.device_arrays import configure_launch  # noqa: E402

KERNELS = {
    **{n: f for n, f in vars(kernels).items() if inspect.getmodule(f) is kernels and callable(f)},
    "run_auctions": auction.make_auction_kernel(64, 3, False),
    "run_auctions, wide and with effects": auction.make_auction_kernel(256, 5, True),
}


def make_arguments(name):
    """Return an argument of the right type for each parameter name."""
    state, vector, indices = make_config("AutoBid-v0").build(1, 1).state, np.zeros(1), np.arange(1)
    return state._asdict() | {
        **dict.fromkeys(["rewards", "exposure_probabilities", "actions"], vector),
        **dict.fromkeys(["env_indices", "seat_indices", "heuristic_keys"], indices),
        "keys": state.episodes["key"].copy(),
        "seats": state.seats.ravel(),
        "contexts": np.zeros(1, AUCTION_CONTEXT),
        "budget_states": np.zeros(1, BUDGET_STATE),
        "bid_params": np.zeros(1, BID_PARAMS),
        "pending_reports": np.zeros((1, 1, 1)),
        "action_base": 4.0,
        "out": np.zeros((1, 1), "f8" if name == "summarize_seats" else "f4"),
    }


def test_len_is_rejected():
    with pytest.raises(TypeError, match=r"must use shape\[0\]"):
        compile_for_gpu(lambda array: len(array))


@pytest.mark.filterwarnings("error")
def test_small_grid_is_configured_once_without_a_warning():
    launchers = [configure_launch(kernels.submit_actions, 1, 128, 0) for _ in range(2)]
    assert launchers[0] is launchers[1]


@pytest.mark.parametrize("major_version", [8, 9])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_compiles_to_ptx(name, major_version):
    function, arguments = compile_for_gpu(KERNELS[name]).py_func, make_arguments(name)
    signature = tuple(typeof(arguments[key]) for key in inspect.signature(function).parameters)
    ptx, _ = cuda.compile_ptx(function, signature, cc=(major_version, 0))
    assert f".target sm_{major_version}0" in ptx
    assert ".entry" in ptx
    assert "dynamic_smem_size" not in ptx, "a launch provides no dynamic shared memory"
    assert "setp.eq.b64" not in ptx, "`if array.size:` tests only the lowest bit, so use `> 0`"
