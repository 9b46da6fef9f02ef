"""fixes.csv: its cells, its order, and what becomes of an edited one."""

import random

import pyarrow as pa
import pytest

from shardmill.records.spreadsheet import from_cell, to_cell
from shardmill.validation import flag_order
from shardmill.validation.flags import write_flags

AT_RISK = [
    *("=1+1.jpg", "+a", "-a", "@a", "\ta", "\ra", " =1", "'a", "''", "'007", "#N/A", "＝1+1"),
    *("007", "1e5", "1.5E-3", "1,000", "5%", "$5", "(5)", "1/2", "12:30", "3 pm", "TRUE", "false"),
    *("2024-01-02", "2024-01-02T03:04:05Z", "MARCH1", "1-Sep", "12345678901234567890"),
]
SAFE = ["", "cat", "007.jpg", "cats/1.jpg", "a.csv#7", "may", "été, 1\n2.png", "n01440764", "it's"]


def test_only_what_a_spreadsheet_would_change_is_marked_as_text():
    assert [to_cell(text) for text in AT_RISK] == [f"'{text}" for text in AT_RISK]
    assert [to_cell(text) for text in SAFE] == SAFE
    assert [from_cell(to_cell(text)) for text in AT_RISK + SAFE] == AT_RISK + SAFE


def test_a_cell_reads_the_same_after_a_spreadsheet_took_its_apostrophe_off():
    texts = ["=1+1.jpg", "007", "'tis.jpg"]
    assert [from_cell(text) for text in texts] == texts


@pytest.mark.parametrize("run_rows", [7, 100, 100_000])
def test_flags_come_most_certain_first_however_they_were_written(tmp_path, monkeypatch, run_rows):
    monkeypatch.setattr(flag_order, "RUN_ROWS", run_rows)
    rng = random.Random(run_rows)
    wanted = [(score, f"a.csv#{n}") for score in (1.0, 0.5, 0.25, None) for n in range(60)]
    rows, paths = rng.sample(wanted, len(wanted)), []
    while rows:
        size = rng.randint(1, 9)
        (scores, ids), rows = zip(*rows[:size], strict=True), rows[size:]
        paths.append(write_flags(str(tmp_path), len(ids), score=scores, id=ids))

    def listed(flags):
        return [(row["score"], row["id"]) for row in flags.to_pylist()]

    assert listed(pa.concat_tables(flag_order.sorted_flags(paths, str(tmp_path)))) == wanted
    assert listed(flag_order.first_flags(paths, 70)) == wanted[:70]
    assert listed(flag_order.first_flags([], 70)) == []
