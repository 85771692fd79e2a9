"""Parsing of logs as warehouses and spreadsheets export them."""

import gzip
import zipfile
from compression import zstd

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.helpers.logs import make_raw_log, write_csv

from .sample_log import CLEAN, EXPECTED, HEADER, ROWS, load_replay, read_columns, replace_times


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", "\r\r\n"), {}),
        (CLEAN.rstrip(), {}),
        (CLEAN.replace("\n", "\r\n", 2), {}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.replace(" ", "T").replace(",", " ").replace(".", ","), {"decimal": ","}),
        pytest.param(CLEAN.replace("shoes", "x" * 200_000), {}, id="long cells"),
        (
            CLEAN.replace("shoes", "靴").encode("utf-8-sig").replace(b"\n", b",\xe9\n"),
            {"campaign": "靴"},
        ),
        (CLEAN.replace(",", "\t").encode("utf-16-le"), {}),
        (CLEAN.replace("shoes", "Été").encode("cp1252"), {"campaign": "Été"}),
        (
            CLEAN.replace("shoes", "обувь").encode("cp1251"),
            {"campaign": "обувь", "encoding": "cp1251"},
        ),
        (CLEAN.replace("shoes", "é").replace("é", "e\u0301", 1), {"campaign": "é"}),
        (CLEAN.replace("shoes", "shoes\0", 1), {"campaign": "shoes"}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("sep=,\n" + "\n".join(ROWS), {"columns": HEADER.split(",")}),
        ('Bids by price and value\n"1 Jan, 2027",,,,\n,,,,\n' + CLEAN, {}),
        ("Bids by price and value\n" * 9 + CLEAN, {}),
        (CLEAN.replace("shoes", '"red,\n\n""new"" shoes"'), {"campaign": 'red,\n\n"new" shoes'}),
        (CLEAN.replace("price", '"pay\nprice"'), {}),
        (CLEAN.replace("shoes", '15" screens'), {"campaign": '15" screens'}),
        (CLEAN.replace(",0\n", ",\n").rstrip(), {}),
        (CLEAN.replace(",0\n", ",NULL\n", 1).replace(",0\n", ",\\N\n"), {}),
        (CLEAN.replace("time,campaign", "Timestamp,campaign_id"), {"campaign": "shoes"}),
        (CLEAN.replace("price,value,conversion", "Clearing Price,pCVR,converted"), {}),
        (CLEAN.replace("-", "/"), {}),
        (CLEAN.replace(":00,", ":00.000 +0100,"), {"timezone": "Europe/Paris"}),
        (CLEAN.replace(":00,", ":00-05,"), {"timezone": "America/New_York"}),
        (CLEAN.replace(":00,", ":00.000 Z,"), {}),
        (CLEAN.replace(":00,", ":00 CST,"), {"timezone": "Asia/Shanghai"}),
        (
            replace_times(
                "2027-01-01 04:00:00 EST",
                "2027-01-01 13:30:00 PST",
                "2027-01-02 01:10:00 Europe/Paris",
            ),
            {},
        ),
        (
            replace_times(
                "Jan 1 08:00 UTC 2027", "Jan 1 15:30 America/Bogota 2027", "Jan 2 00:10 CET 2027"
            ),
            {"time_format": "%b %d %H:%M %Z %Y", "timezone": "Europe/Paris"},
        ),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(" ", "T").replace(",", " "), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.upper(), {}),
        (CLEAN.replace(",", "\t").replace("campaign", "city, state"), {}),
        (CLEAN.replace(",0\n", ",f\n").replace(",1\n", ",t\n"), {}),
        (CLEAN.replace("shoes", "7").replace(",7,", ",7.0,", 1), {"campaign": 7}),
        (CLEAN.replace(":00,", ":00.000000 UTC,"), {}),
        (
            replace_times(20270101090000000, 20270101213000000, 20270102001000000),
            {"time_format": "%Y%m%d%H%M%S%f"},
        ),
        (CLEAN.replace("shoes", "a b").replace("a b", "a\xa0b", 1), {"campaign": "a b"}),
        ("\n\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"), {}),
        ("\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS]), {}),
        (CLEAN.replace("\n", ',"caf\xe9, ""large"""\n').encode("cp1252"), {}),
        ("\n".join([HEADER, *ROWS[::-1]]), {}),
        (CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",TRUE\n"), {}),
        (CLEAN.replace("price", "Pay Price"), {"columns": {"price": "pay price"}}),
        ("\n".join(row + ",x" for row in ROWS), {"columns": HEADER.split(",")}),
        (replace_times(*(t // 10**6 for t in EXPECTED["time"])), {}),
        (replace_times(*(t // 10**3 for t in EXPECTED["time"])), {"time_unit": "ms"}),
        (
            replace_times("1/1/2027 9:00", "1/1/2027 21:30", "2/1/2027 0:10"),
            {"time_format": "%d/%m/%Y %H:%M"},
        ),
        (
            replace_times("2027-01-01T08:00Z", "2027-01-01T22:30+02:00", "2027-01-01T23:10Z"),
            {"timezone": "Europe/Paris"},
        ),
    ],
)
def test_export_formats_parse_identically(save_file, text, settings):
    assert read_columns(save_file(text), **settings) == EXPECTED


def test_compressed_parquet_and_multi_file_logs_parse_identically(save_file, tmp_path):
    pq.write_table(pa.csv.read_csv(save_file(CLEAN)), tmp_path / "log.parquet")
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("days/log.csv", CLEAN)
        archive.writestr("__MACOSX/days/._log.csv", b"\0\5")
    for number, row in zip((2, 9, 10), ROWS, strict=True):
        save_file(f"{HEADER}\n{row}", f"part{number}.csv")
    save_file(gzip.compress(CLEAN.encode()), "log.csv.gz")
    save_file(zstd.compress(CLEAN.encode("utf-16")), "log.csv.zst")
    for name in ("log.parquet", "log.zip", "log.csv.gz", "log.csv.zst", "part*.csv"):
        assert read_columns(tmp_path / name) == EXPECTED
    assert read_columns(tmp_path / "part*.csv", columns={"time": None})["price"] == [1.5, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("price", "cost"), "no column 'price' among 'time'"),
        (CLEAN.replace("campaign", "PRICE"), "2 columns are called 'price'"),
        (CLEAN.replace("conversion", "conversions"), "is column 'conversions' the conversion"),
        (CLEAN.replace(",2,", ",two,"), "row 3, column 'price': 'two' is not a number"),
        (CLEAN.replace("\n", "\n\n").replace(",2,", ",two,"), "row 5, column 'price'"),
        (CLEAN.replace(",2,", ",-2,"), "row 3, column 'price': .* is negative"),
        (CLEAN.replace(",2,", ",nan,"), "row 3, column 'price'"),
        (CLEAN.replace(",2,", ",,"), "row 3, column 'price': an empty cell"),
        (CLEAN.replace(",2,", ",2,000,"), "row 3: 6 cell"),
        (CLEAN[:-6], "row 4: 4 cell.*cut off before column 'conversion'"),
        (CLEAN[:-2], "row 4, column 'conversion': an empty cell"),
        (CLEAN.replace("\n", ",a\n").replace("1,a", '1,"a'), "row 3: a quote is not closed"),
        (CLEAN.replace("\n", ",a\n").replace("0,a", '0,"a'), "row 2: a quote is not closed"),
        (CLEAN.replace("\n", ",a\n") + ",,,,,a", "row 5, column 'value': an empty cell"),
        (CLEAN.replace(",", ";").replace(".", ","), "row 2, column 'price'.*decimal=','"),
        (
            replace_times("01/02/2027", "01/02/2027", "02/02/2027"),
            "row 2, column 'time'.*time_format",
        ),
        (replace_times(*EXPECTED["time"]), "row 2, column 'time'.*time_unit"),
        (replace_times(46388.375, 46388.9, 46389), "row 2, column 'time'.*may be a date"),
        (replace_times(27010109, 27010121, 27010200), "row 2, column 'time'.*time_format"),
        (replace_times(270101, 270101, 270102), "row 2, column 'time'.*time_format"),
        (replace_times(2701010900, 2701012130, 2701020010), "row 2, column 'time'.*time_format"),
        (CLEAN.replace(":00,", ":00 CST,"), "row 2, column 'time'.*Set timezone"),
        (CLEAN.replace(":00,", ":00 PM,"), "row 2, column 'time'.*time_format"),
        (CLEAN.replace(",2,", ',"2,000",'), "row 3, column 'price'.*thousands separator"),
        (CLEAN.replace("shoes", '"', 2), "row 2: a quote is not closed"),
        (CLEAN + '2027-01-03,a,1,1,"0', "row 5: a quote is not closed"),
        (
            "Title\n\n" + CLEAN.replace("shoes", '"a\nb"').replace(",3,", ",x,"),
            "row 6, column 'price'",
        ),
        ("Title\n" + CLEAN.replace("price", "cost"), "no column 'price' among 'time'"),
        ("price,pctr,pcvr\n1,1,1", "is column 'pctr' or 'pcvr' the value"),
        ("price,value\n" + "2,0.1\n" * 5 + "10,0.5", "row 7, column 'price'.*totals"),
        (b"\x89PNG\0\0", "is not text"),
        (HEADER, "has no rows"),
        (CLEAN.replace("shoes,2", "1.20212E+17,2"), "row 3, column 'campaign'.*rounded"),
        (replace_times(*["1.79879E+09"] * 3), "row 2, column 'time'.*rounded"),
        ("price value\n1 1\n2", "row 3: 1 cell"),
        ("", "is empty"),
        ("price,value\n1,7\n", "row 2, column 'value'.*above 1"),
        ("price,value,budget\n1,1,5\n1,1,6\n", "budget column .* both 5 and 6"),
    ],
)
def test_error_names_the_file_row_and_column(save_file, text, cause):
    with pytest.raises(ValueError, match=r"log\.csv.*" + cause):
        read_columns(save_file(text))


def test_truncated_and_invalid_binary_files_are_rejected(save_file, tmp_path):
    pq.write_table(pa.table({"price": [1, -1], "value": [1, 1]}), tmp_path / "bad.parquet")
    with pytest.raises(ValueError, match=r"bad\.parquet, row 2, column 'price': -1 is negative"):
        read_columns(tmp_path / "bad.parquet")
    contents = {
        "a.parquet": (tmp_path / "bad.parquet").read_bytes(),
        "a.zst": zstd.compress(CLEAN.encode()),
        "a.gz": gzip.compress(CLEAN.encode()),
    }
    for name, content in {**contents, "a.zip": b"PK" * 20, "a.xlsx": b"PK" * 20}.items():
        with pytest.raises(ValueError, match=f"{name} is cut off"):
            read_columns(save_file(content[:-9], name))


def test_zip_skips_only_documentation(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("licensing.csv", CLEAN)
        archive.writestr("README.txt", "hello")
    assert read_columns(tmp_path / "log.zip") == EXPECTED
    with zipfile.ZipFile(tmp_path / "log.zip", "a") as archive:
        archive.writestr("more.csv.gz", gzip.compress(CLEAN.encode()))
    with pytest.raises(ValueError, match=r"holds more\.csv\.gz"):
        read_columns(tmp_path / "log.zip")


def test_partition_column_is_read_and_unused_columns_are_reported(tmp_path):
    columns = {"campaign": ["a", "b"], "price": [1, 2], "value": [1, 1], "ts": [0, 0]}
    pq.write_to_dataset(pa.table(columns), tmp_path, partition_cols=["campaign"])
    config = load_replay(tmp_path / "**/*.parquet")
    assert config.notes[0] == "The log has 2 rows of 2 campaigns; not used: ts."


def test_fractional_seconds_order_the_rows(tmp_path):
    times = ["1/1/27 0:00:01.5", "1/1/27 0:00:01.25"]
    log = write_csv(tmp_path / "log.csv", time=times, price=[1, 2], value=[1, 1])
    assert read_columns(log, time_format="%d/%m/%y %H:%M:%S.%f")["price"] == [2, 1]


def test_auctionnet_log_truncated_between_rows_is_rejected(tmp_path):
    log = write_csv(tmp_path / "raw.csv", **{name: c[:-2] for name, c in make_raw_log().items()})
    with pytest.raises(ValueError, match=r"raw\.csv is cut off: in period 8"):
        read_columns(log)


def test_int96_times_are_converted_to_the_timezone(tmp_path):
    times = pa.array(EXPECTED["time"], pa.timestamp("us"))
    table = pa.table({"time": times, "price": [1, 2, 3], "value": [1, 1, 1]})
    for is_int96, offset in [(True, -5 * 3600 * 10**6), (False, 0)]:
        path = tmp_path / f"{is_int96}.parquet"
        pq.write_table(table, path, use_deprecated_int96_timestamps=is_int96, store_schema=False)
        actual = read_columns(path, timezone="America/New_York")["time"]
        assert actual == [time + offset for time in EXPECTED["time"]]


def test_summary_names_aliases_and_similar_campaigns(tmp_path):
    columns = {"date": ["x", "y"], "timestamp": [0, 1], "campaign_id": ["a", "A"]}
    path = write_csv(tmp_path / "log.csv", price=[1, 2], value=[1, 1], **columns)
    assert load_replay(path).notes[0] == (
        "The log has 2 rows of 2 campaigns from 1970-01-01 to 1970-01-01; 'timestamp' is the time; "
        "'campaign_id' is the campaign; not used: date; 'a' and 'A' are separate campaigns."
    )
    assert "time" not in read_columns(path, columns={"time": None})
