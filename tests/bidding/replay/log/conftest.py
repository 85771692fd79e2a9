import pytest

from autobid_env.io import text_formats


@pytest.fixture(params=[1 << 20, 4], ids=["one block", "one block per line"])
def save_file(request, tmp_path, monkeypatch):
    """Return a function that saves text or bytes. The small blocks test the block boundaries."""
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", request.param)

    def save_content(content, name="log.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save_content
