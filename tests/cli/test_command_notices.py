"""What a run must say, however quiet it is told to be."""

import pytest


def test_rejected_records_are_a_warning_on_every_run(cli, tmp_path):
    source, out = tmp_path / "t.csv", tmp_path / "out"
    source.write_text("id,x\n1,a\n2,b,c\n3,d\n4,e\n")
    for extra in (["--dry-run"], [], []):
        done = cli("convert", source, out, "--quiet", "--json", *extra)
        [warning] = done.json["warnings"]
        assert done.code == 0 and done.err == f"warning: {warning}\n"
        assert "Rejected 1 of 4 records" in warning and "t.csv, line 3" in warning


def test_dry_run_with_no_records_fails_as_the_run_does(cli, tmp_path):
    (source := tmp_path / "t.csv").write_text("id,x\n")
    dry, real = (cli("convert", source, tmp_path / "out", *e) for e in (["--dry-run"], []))
    assert dry.code == real.code == 1
    assert "There are no records" in dry.err and "There are no records" in real.err


@pytest.mark.parametrize("name", ["o.parquet", "o.CSV", "o.jsonl", "o.npy", "o.h5", "o.zip"])
def test_output_named_like_another_format_is_refused(cli, tmp_path, name):
    (source := tmp_path / "t.csv").write_text("id\n1\n")
    done = cli("convert", source, tmp_path / name)
    assert done.code == 2 and f"such as {tmp_path / 'o'}" in done.err
    assert not (tmp_path / name).exists()


def test_data_set_that_has_such_a_name_already_is_still_updated(cli, tmp_path):
    (source := tmp_path / "t.csv").write_text("id\n1\n")
    assert cli("convert", source, tmp_path / "v1.2").code == 0
    assert cli("convert", source, (tmp_path / "v1.2").rename(tmp_path / "o.parquet")).code == 0
