"""AuctionNet's raw logs and trajectory CSVs are imported, or rejected with the cause."""

import csv
import gzip
import re
import zipfile

import numpy as np
import pytest

from autobid_env import data
from autobid_env.io import text_formats
from tests.data.format_1 import FORMAT_COLUMNS
from tests.helpers.commands import run_autobid
from tests.helpers.logs import make_raw_log, write_csv
from tests.helpers.paths import require_shared_file


def test_imports_match_auctionnet_converter(tmp_path, monkeypatch):
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", 20_000)
    files = []
    for name in ("raw_log", "trajectories"):
        assert (
            data.import_auctionnet(
                require_shared_file(f"{name}.csv.gz"), tmp_path / f"{name}.parquet"
            )
            == 48
        )
        files.append(data.read_trajectories(tmp_path / f"{name}.parquet"))
    with gzip.open(require_shared_file("trajectories.csv.gz"), "rt") as file:
        rows = list(csv.DictReader(file))
    expected_columns = {
        "observation": [re.sub(r"np.float64|[()]", "", row["state"]).split(",") for row in rows],
        "action": [[row["action"]] for row in rows],
        "conversions": [row["reward"] for row in rows],
        "expected_conversions": [row["reward_continuous"] for row in rows],
    }
    for name, values in expected_columns.items():
        np.testing.assert_allclose(files[0][name], np.array(values, float), rtol=0, atol=1e-6)
    assert list(files[0].columns) == list(files[1].columns) == FORMAT_COLUMNS
    for name in set(FORMAT_COLUMNS) - {"policy"}:
        np.testing.assert_allclose(files[0][name], files[1][name], rtol=0, atol=1e-6)


def test_import_reads_zips_globs_and_rows_in_any_order(tmp_path, output_path):
    log = make_raw_log()
    order = np.random.default_rng(0).permutation(len(log["bid"]))
    write_csv(tmp_path / "a.csv", **log)
    write_csv(tmp_path / "shuffled", **{name: column[order] for name, column in log.items()})
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "shuffled", "period-7.csv")
    assert "20 trajectories" in run_autobid("import", tmp_path / "a.*", "--out", output_path).stdout
    file = data.read_trajectories(output_path)
    assert np.unique(file["episode"]).tolist() == [7, 8, 9, 10]
    np.testing.assert_allclose(*np.split(file["observation"], 2), rtol=1e-6)
    assert file["cost"].sum() == pytest.approx(2 * log["cost"].sum())


TRAJECTORY_CSV = (
    "deliveryPeriodIndex,advertiserNumber,advertiserCategoryIndex,budget,CPAConstraint,realAllCost,"
)
TRAJECTORY_CSV += "timeStepIndex,state,action,reward,reward_continuous,done\n"
TRAJECTORY_CSV += "".join(
    f'0,0,0,10,2,7,{t},"(1, {1 - t / 4}{", 0" * 14})",2,0,0,{t // 2}\n' for t in range(3)
)


def test_step_cost_is_derived_from_remaining_budget(tmp_path, output_path):
    (tmp_path / "t.csv").write_text(TRAJECTORY_CSV)
    data.import_auctionnet(tmp_path / "t.csv", output_path)
    assert data.read_trajectories(output_path)["cost"].tolist() == [2.5, 2.5, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRAJECTORY_CSV.replace("0.75", "x"), "row 3, column 'state'"),
        (TRAJECTORY_CSV.replace("0.75, ", ""), "row 3, column 'state'"),
        (TRAJECTORY_CSV.replace(",7,1,", ",7,5,"), "row 3, column 'timeStepIndex'.*out of order"),
        (TRAJECTORY_CSV[: TRAJECTORY_CSV.rindex("0,0,0,10")], "is cut off"),
        (TRAJECTORY_CSV[:-20], "row 4"),
        ("price,value\n1,1\n", "no column 'deliveryPeriodIndex'"),
        (TRAJECTORY_CSV.splitlines()[0], "has no rows"),
    ],
)
def test_invalid_table_is_rejected_without_output(text, cause, tmp_path, output_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=r"t\.csv.*" + cause):
        data.import_auctionnet(tmp_path / "t.csv", output_path)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_truncated_raw_log_is_rejected(tmp_path, output_path):
    log = write_csv(tmp_path / "raw.csv", **{name: c[:-20] for name, c in make_raw_log().items()})
    with pytest.raises(ValueError, match="cut off or repeats rows: period 8"):
        data.import_auctionnet(log, output_path)


@pytest.mark.parametrize(
    ("duplicated_rows", "cause"),
    [
        (slice(None), "twice in period 7: pvIndex 0 of timeStepIndex 0"),
        (slice(-5, None), "twice in period 8: pvIndex 2 of timeStepIndex 47"),
        (slice(-1, None), "repeats rows: period 8"),
    ],
    ids=["all", "one impression", "one row"],
)
def test_raw_log_with_duplicate_rows_is_rejected(
    duplicated_rows, cause, tmp_path, output_path, monkeypatch
):
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", 20_000)
    log = write_csv(
        tmp_path / "raw.csv", **{n: np.r_[c, c[duplicated_rows]] for n, c in make_raw_log().items()}
    )
    with pytest.raises(ValueError, match=cause):
        data.import_auctionnet(log, output_path)
