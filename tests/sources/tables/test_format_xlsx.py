import datetime
import zipfile

import openpyxl
import pytest
from format_reading import read_file

from shardmill.errors import DataError, UsageError

TABLE = [["id", "name"], [1, "ant"], [2, "bee"]]
RECORDS = [{"id": 1, "name": "ant"}, {"id": 2, "name": "bee"}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


def save(path, rows=None, number_formats=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, sheet_rows in (sheets or {"Data": rows}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in sheet_rows:
            sheet.append(row)
        for place, number_format in dict(number_formats).items():
            sheet[place].number_format = number_format
    book.save(path)
    return path


def edit(path, changes):
    """Changes the XML to what another program writes."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes.items():
        assert any(old in text for text in parts.values()), old
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def test_titles_margins_and_blank_rows_are_stepped_over(path):
    rows = [["Insects"], [], [None, "id", "name"], [None, 1, "ant"], [], [None, 2, " bee "]]
    table = read_file(save(path, rows))
    assert (table.records, table.lines) == (RECORDS, [4, 6])
    assert read_file(path, header=3).records == RECORDS


def test_a_sheet_with_no_header(path):
    table = read_file(save(path, TABLE[1:]), header="none")
    assert [list(record.values()) for record in table.records] == TABLE[1:]


def test_cells_keep_what_excel_shows(path):
    day, moment = datetime.date(2024, 3, 4), datetime.datetime(2024, 3, 4, 5, 6)
    rows = [
        ["whole", "text", "zip", "long zip", "day", "moment", "flag", "note"],
        [77, "00501", 501, 5011234, day, moment, True, "a_x000D_\nb"],
    ]
    save(path, rows, {"C2": "00000", "D2": r"00000\-0000"})
    edit(path, {"<v>77</v>": "<v>77.0</v>", 'ref="A1:H2"': 'ref="A1"'})
    (record,) = read_file(path).records
    assert type(record["whole"]) is int
    assert record.pop("moment").replace(tzinfo=None) == moment
    assert str(record.pop("day")).startswith("2024-03-04")
    assert list(record.values()) == [77, "00501", "00501", "00501-1234", True, "a\r\nb"]


def test_several_sheets_with_data_need_a_name(path):
    assert (
        read_file(save(path, Empty=[], A=TABLE, Lists=[[1]], hidden=["Lists"])).records == RECORDS
    )
    save(path, A=[["x"], [5]], B=TABLE)
    with pytest.raises(UsageError, match=r"'A', 'B'.*--worksheet"):
        read_file(path)
    assert read_file(path, worksheet="b").records == RECORDS
    with pytest.raises(UsageError, match="isn't one of its sheets"):
        read_file(path, worksheet="C")


def test_an_error_cell_is_absent_with_a_warning(path):
    table = read_file(save(path, [["a", "b"], [1, "#DIV/0!"], [2, 0.5]]))
    assert table.records == [{"a": 1}, {"a": 2, "b": 0.5}]
    assert any("B2" in warning and "#DIV/0!" in warning for warning in table.warnings)


def test_a_formula_gives_its_saved_result_or_a_problem(path):
    save(path, [["a", "b"], [1, "=A2*2"], [2, "=A3*2"], [3, "=A4*2"]])
    with zipfile.ZipFile(path) as archive:
        empty = "<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else "<v></v>"
    edit(path, {f"A2*2</f>{empty}": "A2*2</f><v>2</v>", f"A4*2</f>{empty}": "A4*2</f><v>0</v>"})
    table = read_file(path)
    assert table.records[0] == {"a": 1, "b": 2}
    problems = table.parts[0].columns["b"].problems
    assert list(problems) == [1, 2] and "B3" in problems[1]
    edit(path, {'fullCalcOnLoad="1"': ""})
    assert read_file(path).records[2] == {"a": 3, "b": 0}


def test_a_cell_beyond_the_header_is_not_dropped(path):
    table = read_file(save(path, [*TABLE, *TABLE[1:] * 120, [3, "cat", "stray"]]))
    assert table.records[-1] == {"id": 3, "name": "cat", "column_3": "stray"}
    assert "column 3 has no name" in table.warnings[0]


def test_damaged_files_and_other_zips_are_refused(path):
    path.write_bytes(save(path, TABLE).read_bytes()[:-200])
    with pytest.raises(DataError, match="damaged or cut short"):
        read_file(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", "a\n1\n")
    with pytest.raises(UsageError, match="Unpack it"):
        read_file(path)


def test_a_row_of_totals_is_pointed_out(path):
    table = read_file(save(path, [["name", "n"], ["ant", 1], ["bee", 2], ["Total", 3]]))
    assert len(table.records) == 3
    assert "row 4 looks like totals" in table.warnings[0]
