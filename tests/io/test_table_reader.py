"""The table reader's formats, against the standard library's writers."""

import csv
import gzip
import json
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobid_env.io import text_formats
from autobid_env.io.columns import Dialect, require_column
from autobid_env.io.table_reader import read_chunks
from autobid_env.io.timestamps import parse_times

_SCHEMAS = "http://schemas.openxmlformats.org"


def read_named_chunks(path, *names):
    def select_columns(header):
        return {name: require_column(header, name) for name in names}

    return list(read_chunks(path, select_columns, Dialect()))


def get_values(chunks, name):
    return [cell for chunk in chunks for cell in chunk.columns[name].to_pylist()]


def write_workbook(path, **sheets):
    """Write a minimal xlsx file. A tuple of one number is a serial date."""

    def format_cell(cell):
        if isinstance(cell, str):
            return f'<c t="inlineStr"><is><t>{cell}</t></is></c>'
        return (
            f'<c s="1"><v>{cell[0]}</v></c>' if isinstance(cell, tuple) else f"<c><v>{cell}</v></c>"
        )

    relations = f"{_SCHEMAS}/officeDocument/2006/relationships"
    entries = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Type="{relations}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    root_link = f'<Relationship Id="a" Type="{relations}/officeDocument" Target="xl/workbook.xml"/>'
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{root_link}</Relationships>")
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{relations}"><sheets>{entries}</sheets></workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr("xl/styles.xml", f"<styleSheet>{styles}</styleSheet>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)
            archive.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return path


@settings(max_examples=100)
@given(
    notes=st.lists(st.text('a é"\n;', max_size=6), min_size=1, max_size=6),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_size=st.sampled_from([1, 9, 1000]),
)
def test_text_of_csv_writer_round_trips(tmp_path, monkeypatch, notes, quoting, block_size):
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", block_size)
    with (tmp_path / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=quoting).writerows([("id", "note"), *enumerate(notes)])
    chunks = read_named_chunks(tmp_path / "table.csv", "id", "note")
    assert get_values(chunks, "note") == [note or None for note in notes]
    row_numbers = [number for chunk in chunks for number in chunk.row_numbers]
    assert row_numbers == list(range(2, len(notes) + 2))


@pytest.mark.parametrize("block_size", [1, 1000])
def test_json_lines_have_the_union_of_their_keys(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", block_size)
    name = "a/b~0.*'\"); DROP TABLE lines; --"
    rows = [{"id": 0.1 + 0.2}, {"id": "2", name: True}, {"id": 3, name: None}]
    path = tmp_path / "it's [1].jsonl.gz"
    path.write_bytes(gzip.compress("\r\n\r\n".join(map(json.dumps, rows)).encode()))
    chunks = read_named_chunks(path, "id", name)
    assert get_values(chunks, "id") == ["0.30000000000000004", "2", "3"]
    assert get_values(chunks, name) == [None, "true", None]
    assert [number for chunk in chunks for number in chunk.row_numbers] == [1, 3, 5]


@pytest.mark.parametrize("line", ['{"id": 2', "[1]", "id"])
def test_invalid_json_line_is_reported(tmp_path, line):
    (tmp_path / "table.jsonl").write_text(f'{{"id": 1}}\n\n{line}')
    with pytest.raises(ValueError, match=r"table\.jsonl, row 3: .*JSON object"):
        read_named_chunks(tmp_path / "table.jsonl", "id")


def test_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    rows = [
        ["Title"],
        [],
        ["day", "cost", "id"],
        [(25570,), 1.234, 123456789012345],
        [],
        [(25570.5,), "x", 7],
    ]
    path = write_workbook(tmp_path / "book.xlsx", notes=[["hello"]], data=rows)
    (chunk,) = read_named_chunks(path, "day", "cost", "id")
    assert (parse_times(chunk, "day", None, None, "Asia/Tokyo") / 3600e6).tolist() == [24, 36]
    assert chunk.parse_names("id")[0] == ["123456789012345", "7"]
    assert chunk.take_rows([0]).parse_numbers("cost").tolist() == [1.234]
    with pytest.raises(ValueError, match=r"book\.xlsx, sheet 'data', row 6, column 'cost': 'x'"):
        chunk.parse_numbers("cost")
    with pytest.raises(ValueError, match="sheet 'data': no column 'price' among 'day'"):
        read_named_chunks(path, "price")
    with pytest.raises(ValueError, match="each of the sheets 'a', 'b'"):
        read_named_chunks(write_workbook(path, a=rows, b=rows), "cost")


def test_importing_the_package_loads_no_table_library():
    code = "import sys, autobid_env, autobid_env.bidding.replay.problem; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "pyarrow", "python_calamine"} & set(modules)
