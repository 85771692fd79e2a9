"""The compile cache never loads a corrupt or stale kernel."""

import errno
import importlib
import os
import re
import shutil
import sys

import numba
import pytest

from autobid_env.utils import compile_cache
from tests.helpers.corruption import each_corruption

KERNEL_SOURCE = """
import user_callee
from autobid_env.utils.jit import jit_kernel
from user_constants import OFFSET

@jit_kernel
def transform(x):
    return user_callee.scale(x) + OFFSET
"""
CALLEE_SOURCE = """
from autobid_env.utils.jit import jit_inline

@jit_inline
def scale(x):
    return 2 * x
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Return a function that reimports a user's kernel, as a new process would."""
    if numba.config.DISABLE_JIT:
        pytest.skip("NUMBA_DISABLE_JIT is set")
    sources = {
        "user_kernel": KERNEL_SOURCE,
        "user_callee": CALLEE_SOURCE,
        "user_constants": "OFFSET = 1",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compile_cache, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.delenv("NUMBA_CACHE_LOCATOR_CLASSES", raising=False)
    numba.config.reload_config()

    def unload_modules():
        for name in sources:
            sys.modules.pop(name, None)

    def import_transform():
        unload_modules()
        return importlib.import_module("user_kernel").transform

    yield import_transform
    unload_modules()
    monkeypatch.undo()
    numba.config.reload_config()


@each_corruption
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_compile_cache_is_rebuilt(corrupt, suffix, import_kernel, tmp_path):
    import_kernel()(3)
    corrupt(*tmp_path.rglob(f"*.{suffix}"))
    for expected_hits in (0, 1):
        transform = import_kernel()
        assert transform(3) == 7
        assert transform.stats.cache_hits.total() == expected_hits


def test_data_file_of_another_signature_is_not_loaded(import_kernel, tmp_path):
    transform = import_kernel()
    assert (transform(3), transform(0.25)) == (7, 1.5)
    shutil.copy(*sorted(tmp_path.rglob("*.nbc")))
    assert import_kernel()(0.25) == 1.5


def test_edits_to_external_callees_and_constants_invalidate_a_kernel(import_kernel, tmp_path):
    assert import_kernel()(3) == 7
    (tmp_path / "user_callee.py").write_text(CALLEE_SOURCE.replace("2 * x", "5 * x"))
    assert import_kernel()(3) == 16
    (tmp_path / "user_constants.py").write_text("OFFSET = 2")
    assert import_kernel()(3) == 17


def test_full_disk_warning_names_the_compile_cache(import_kernel, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(compile_cache, "append_checksum", raise_disk_full)
    with pytest.warns(RuntimeWarning, match=f"{re.escape(str(tmp_path))}.*No space"):
        assert import_kernel()(3) == 7
