"""Inputs past a limit are refused by name, and those that only look like them are read."""

import json
import os
import re
import zipfile
from pathlib import Path

import fastavro
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from support import save_image

from shardmill import limits
from shardmill.config.call import convert_call
from shardmill.config.file import read_config
from shardmill.errors import DataError, UsageError
from shardmill.imaging.files import prepare_files
from shardmill.imaging.settings import ImageSettings
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.formats.csv import cutting
from shardmill.storage.tree import Folder

MB = limits.MB


def read(path):
    call = convert_call(path, "/no/such/output", None, {})
    source = open_source(call.source, str(call.output), call.options, ())
    units, survey = list(source.cut(source.tree.walk(Folder("")))), Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan = source.plan(survey)
    return [batch for unit in units for batch in source.read(unit, plan)]


def save_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def save_table(path, width):
    row = {f"c{n}": n for n in range(width)}
    if path.suffix == ".csv":
        path.write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    elif path.suffix == ".jsonl":
        save_lines(path, [{"nested": row}] * 2)
    elif path.suffix == ".avro":
        fields = [{"name": name, "type": "int"} for name in row]
        with path.open("wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, [row])
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(row))
        book.active.append(list(row.values()))
        book.save(path)
    else:
        write = pq.write_table if path.suffix == ".parquet" else feather.write_feather
        write(pa.Table.from_pylist([row]), path)
    return path


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    stated = dict(re.findall(r"^\| (.*?) \| (.*?) \|$", page, re.MULTILINE))
    places = {
        "IMAGE_PIXELS": ("an image", f"{limits.IMAGE_PIXELS // 10**6} million pixels"),
        "IMAGE_FILE_BYTES": ("an image file", f"{limits.IMAGE_FILE_BYTES // MB:,} MB"),
        "AUDIO_SAMPLES": ("an audio clip", f"{limits.AUDIO_SAMPLES // 10**6} million samples"),
        "AUDIO_FILE_BYTES": ("an audio file", f"{limits.AUDIO_FILE_BYTES // MB:,} MB"),
        "SAMPLE_RATE": ("an audio file", f"{limits.SAMPLE_RATE // 10**6} MHz"),
        "CLIP_BYTES": ("a video's frames", f"{limits.CLIP_BYTES // MB} MB"),
        "CLIP_ARRAY_BYTES": ("a video's frames", f"{limits.CLIP_ARRAY_BYTES // MB:,} MB"),
        "DOWNLOAD_BYTES": ("a downloaded image", f"{limits.DOWNLOAD_BYTES // MB} MB"),
        "KEYPOINTS": ("a box's keypoints", f"{limits.KEYPOINTS:,}"),
        "MASK_ID": ("a mask's id", f"{limits.MASK_ID:,}"),
        "CLASS_ID": ("a class's id", f"{limits.CLASS_ID:,}."),
        "COLUMNS": ("a table", f"{limits.COLUMNS:,} columns"),
        "SPARSE_COLUMNS": ("a sparse table", f"{limits.SPARSE_COLUMNS:,} columns"),
        "SPARSE_CELLS": ("a sparse table", f"1 cell in {limits.SPARSE_CELLS:,} has"),
        "ROW_BYTES": ("a CSV or JSON row", f"{limits.ROW_BYTES // MB} MB"),
        "SEQUENCE_ROWS": ("a sequence from `--sequence-by`", f"{limits.SEQUENCE_ROWS:,} rows"),
        "SEQUENCE_BYTES": ("a sequence from `--sequence-by`", f"{limits.SEQUENCE_BYTES // MB} MB"),
        "XLSX_ROW_BYTES": ("an xlsx row", f"{limits.XLSX_ROW_BYTES // MB} MB"),
        "EMPTY_ROWS": ("an array with no values", f"{limits.EMPTY_ROWS:,} rows"),
        "ARCHIVE_MEMBERS": ("an archive", f"{limits.ARCHIVE_MEMBERS:,} members"),
        "ARCHIVE_EXPANSION": ("an unpacked archive", f"{limits.ARCHIVE_EXPANSION} times"),
        "ARCHIVE_FREE_BYTES": ("an unpacked archive", f"{limits.ARCHIVE_FREE_BYTES // MB} MB"),
        "DEPTH": ("YAML", f"{limits.DEPTH} levels"),
        "YAML_VALUES": ("YAML", f"{limits.YAML_VALUES:,} values"),
        "TEXT_FILE_BYTES": (
            "a config, a class list, or a VOC, YOLO or labelme file",
            f"{limits.TEXT_FILE_BYTES // MB} MB",
        ),
    }
    assert places.keys() == set(filter(str.isupper, vars(limits))) - {"MB"}
    for what, words in places.values():
        assert f" {words}" in f" {stated[what]}"


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "arrow", "avro", "xlsx"])
def test_columns(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(limits, "COLUMNS", 20)
    assert len(read(save_table(tmp_path / f"fits.{extension}", 20))[0].fields) == 20
    with pytest.raises(DataError, match=f"wide.{extension}: .* limit of 20 columns"):
        read(save_table(tmp_path / f"wide.{extension}", 21))


def test_columns_add_up_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 3)
    for name in "abcd":
        save_lines(tmp_path / f"{name}.jsonl", [{name: 1}])
    with pytest.raises(DataError, match=r"d\.jsonl: .* limit of 3 columns"):
        read(tmp_path)


def test_rows_that_each_have_their_own_key(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SPARSE_COLUMNS", 40)
    monkeypatch.setattr(limits, "SPARSE_CELLS", 10)
    monkeypatch.setattr(batches, "BATCH_CELLS", 100)
    rows = [{"of": {f"k{n}": n}} for n in range(41)]
    found = read(save_lines(tmp_path / "fits.jsonl", rows[:40]))
    assert max(map(len, found)) <= 10
    for n in range(40):
        column = [value for batch in found for value in batch.fields[f"of/k{n}"].to_pylist()]
        assert column == [n if row == n else None for row in range(40)]
    assert read(save_table(tmp_path / "dense.jsonl", 41))
    with pytest.raises(DataError, match=r"own\.jsonl: .* 40 columns that are nearly all empty"):
        read(save_lines(tmp_path / "own.jsonl", rows))


def test_short_bad_rows_are_rejected_a_batch_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "BLOCK_LINES", 100)
    (path := tmp_path / "t.csv").write_text("a,b\n" + '1,"2\n3"\n' * 300 + "1\n" * 1000)
    found = read(path)
    assert sum(map(len, found)) == 300
    assert [r.line for batch in found for r in batch.rejections] == list(range(602, 1602))
    assert max(len(batch.rejections) for batch in found) <= 100


def test_a_huge_xlsx_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "XLSX_ROW_BYTES", MB)
    small, huge = save_table(tmp_path / "small.xlsx", 2), tmp_path / "huge.xlsx"
    with zipfile.ZipFile(small) as old, zipfile.ZipFile(huge, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b">c1<", b">%b<" % (b"x" * 4 * MB)))
    with pytest.raises(DataError, match=r"huge\.xlsx: a row or a cell.* limit of 1 MB"):
        read(huge)


def test_a_stray_cell_in_the_last_corner_keeps_its_row_number(tmp_path):
    book = openpyxl.load_workbook(path := save_table(tmp_path / "t.xlsx", 2))
    book.active["XFD1048576"] = "x"
    book.save(path)
    assert [n for batch in read(path) for n in batch.origin["line"].to_pylist()] == [2, 2**20]


@pytest.mark.parametrize(("start", "reason"), [(b"", "not_an_image"), (b"\x89PNG", "too_large")])
def test_a_huge_file_named_like_a_photo_is_not_read(tmp_path, start, reason):
    with (path := tmp_path / "a.jpg").open("wb") as file:
        file.write(start)
        file.truncate(2**40)  # Sparse, and more than any machine could read into memory.
    assert prepare_files([str(path)], ImageSettings(), False)[0][0] == reason


@pytest.mark.parametrize(
    ("name", "text"),
    [("labels/{}.txt", "0 0.5 0.5 0.1 0.1\n"), ("Annotations/{}.xml", "<annotation></annotation>")],
    ids=["yolo", "voc"],
)
def test_a_huge_annotation_file_is_rejected_unread(tmp_path, name, text):
    for stem in "ab":
        save_image(tmp_path / f"images/{stem}.jpg")
        (path := tmp_path / name.format(stem)).parent.mkdir(exist_ok=True)
        path.write_text(text)
    os.truncate(path, 2**40)
    if name.endswith(".txt"):
        (tmp_path / "classes.txt").write_text("cat\n")
    [rejection] = [rejection for batch in read(tmp_path) for rejection in batch.rejections]
    assert f"{name.format('b')}, size: it is over the limit of 64 MB" in rejection.message


def test_an_array_of_empty_rows(tmp_path):
    np.save(path := tmp_path / "a.npy", np.empty((10**12, 0)))
    with pytest.raises(DataError, match=r"a\.npy: .* limit of 10,000,000 empty rows"):
        read(path)


ALIASES = "names: [a]\na0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("names: " + "[" * 1000, "32 levels"), (ALIASES, "1,000,000 values")],
    ids=["deep", "aliases"],
)
def test_yaml(tmp_path, text, cause):
    save_image(tmp_path / "images/a.jpg")
    (path := tmp_path / "data.yaml").write_text(f"train: images\nnc: 1\n{text}")
    for reader in (read_config, read):
        with pytest.raises(UsageError, match=rf"data\.yaml, line \d+: .* limit of {cause}"):
            reader(path)


def test_a_config_that_is_some_huge_file(tmp_path):
    with (path := tmp_path / "c.yaml").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(UsageError, match=r"c\.yaml: it is over the limit of 64 MB"):
        read_config(path)
