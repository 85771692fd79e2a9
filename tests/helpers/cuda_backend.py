"""Select the tests of the CUDA backend, which run on a GPU or in Numba's CUDA simulator."""

import os
import shutil

import pytest

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
HAS_GPU = not IS_SIMULATED and bool(shutil.which("nvidia-smi"))

requires_backend = pytest.mark.skipif(
    not (IS_SIMULATED or HAS_GPU), reason="it needs a GPU, or NUMBA_ENABLE_CUDASIM=1"
)
requires_gpu = pytest.mark.skipif(not HAS_GPU, reason="it needs a GPU")
SIMULATION_DEVICES = ["cpu", pytest.param("cuda", marks=requires_backend)]
