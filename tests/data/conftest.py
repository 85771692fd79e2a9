import pytest


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.parquet"
