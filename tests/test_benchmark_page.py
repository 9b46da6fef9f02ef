"""Saved results reach the page and the chart. These are made up, and nothing is timed."""

import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """The benchmarks' command, on a copy of the page."""
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import __main__ as command

    shutil.copy(command.PAGE, tmp_path)
    monkeypatch.setattr(command, "ROOT", tmp_path)
    monkeypatch.setattr(command, "PAGE", tmp_path / "benchmarks.md")
    monkeypatch.setattr(command, "CHART", tmp_path / "speed.svg")
    monkeypatch.setenv("SHARDMILL_BENCH_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--saved"])
    return command


def test_saved_results_replace_only_their_own_rows(bench, capsys):
    _, settings = bench.parse_arguments()
    usage = bench.report.Usage
    usages = {"5 rows": usage(2, 1, 100, ""), "9 rows": usage(7, 1, 120, "")}
    bench.saved.write(settings, "load", bench.report.versus("a job", usages, "9 rows"))
    bench.saved.write(settings, "memory", bench.report.memory("for", usages))
    bench.saved.write(settings, "taxi-rows", bench.report.versus("no peer ran", usages, "absent"))
    before = bench.PAGE.read_text().splitlines()

    bench.main()

    changed = [line for line in bench.PAGE.read_text().splitlines() if line not in before]
    assert [line for line in changed if line.startswith("|")] == [
        "| `load` | a job | 9 rows | 3.50× | 2.0 s | 7.0 s |  |",
        "| `memory` | memory for 5 rows and 9 rows | 100 MB and 120 MB |",
    ]
    assert ">3.50×<" in bench.CHART.read_text()
    assert "taxi-rows" in capsys.readouterr().out


def test_every_case_has_a_row_and_the_chart_shows_the_table(bench):
    page, chart = bench.PAGE.read_text(), (ROOT / "docs/speed.svg").read_text()
    assert [case for case in bench.CASES if page.count(f"\n| `{case}` |") != 1] == []
    bars = bench.page.bars(page)
    assert len(bars) == len(bench.MAIN_TABLE)
    assert [bar for bar in bars if f">{bar.ratio:.2f}×<" not in chart] == []
