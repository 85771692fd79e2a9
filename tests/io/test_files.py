"""An atomic write preserves the mode of the file that it replaces."""

import stat

import pytest

from autobid_env.io.files import atomic_write


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o666])
def test_replaced_file_keeps_mode(mode, tmp_path):
    (path := tmp_path / "bids.csv").write_text("old")
    path.chmod(mode)
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
        assert not temporary_path.stat().st_mode & 0o077 & ~mode
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
