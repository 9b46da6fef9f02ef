import gzip
import io
import struct

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill import limits
from shardmill.config.call import convert_call
from shardmill.errors import DataError, UsageError
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.sources.tables.formats import batches
from shardmill.storage.tree import Folder

PIXELS = np.arange(4 * 6, dtype="u1").reshape(4, 2, 3)
LABELS = np.array([1, 0, 1, 2], "u1")
IMAGES_NAME, LABELS_NAME = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
LINES = ['"a", b', "  c\t", "NA", "007", "", " ", "d\u2028e\x0cf\x85", "g\rh", "\ufeffé", "i\0"]


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def save(folder, files):
    for name, content in files.items():
        data = content if isinstance(content, bytes) else idx(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder


def records(path, **options):
    """Each with its split, and then the rejections."""
    call = convert_call(path, "/no/such/output", None, options)
    source = open_source(call.source, str(call.output), call.options, ())
    units, survey = list(source.cut(source.tree.walk(Folder("")))), Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan, found, rejected = source.plan(survey), [], []
    for batch in (batch for unit in units for batch in source.read(unit, plan)):
        columns = {**batch.fields, "split": batch.origin["split"]}
        rows = zip(*(column.to_pylist() for column in columns.values()), strict=True)
        found += [dict(zip(columns, row, strict=True)) for row in rows]
        rejected += [(each.line, each.reason) for each in batch.rejections]
    return found, rejected


def pictures(found):
    return [np.asarray(Image.open(io.BytesIO(each["image"]))).tolist() for each in found]


def texts(found):
    return [t.decode() if isinstance(t, bytes) else t for t in (each["text"] for each in found)]


@pytest.mark.parametrize(
    "spellings",
    [
        ["{0}-{1}-idx{2}-ubyte.gz"],
        ["MNIST/raw/{0}-{1}-idx{2}-ubyte", "MNIST/raw/{0}-{1}-idx{2}-ubyte.gz"],
        ["{0}-{1}.idx{2}-ubyte", "{0}-{1}-idx{2}-ubyte/{0}-{1}-idx{2}-ubyte"],
        ["{0}/{1}.idx{2}"],
        ["{0}_{1}_idx{2}_ubyte"],
        ["{0}-{1}-idx{2}-ubyte.gz", "{0}-{1}-idx{2}-ubyte (1).gz"],
    ],
)
def test_idx_images_pair_with_their_labels(tmp_path, spellings, monkeypatch):
    monkeypatch.setattr("shardmill.sources.idx.source.BATCH_ROWS", 3)
    for name in spellings:
        for split, count in (("train", 4), ("t10k", 1)):
            save(tmp_path, {name.format(split, "images", 3): PIXELS[:count]})
            save(tmp_path, {name.format(split, "labels", 1): LABELS[:count]})
    found = sorted(records(tmp_path)[0], key=lambda each: each["split"])
    assert [each["split"] for each in found] == ["test", *["train"] * 4]
    assert [each["label"] for each in found] == [1, 1, 0, 1, 2]
    assert pictures(found) == PIXELS[[0, 0, 1, 2, 3]].tolist()


@pytest.mark.parametrize("mark", [" (1).gz", "(2).gz", "-2.gz", " 2", " - Copy", " copy.gz"])
def test_labels_that_were_downloaded_twice_are_not_lost(tmp_path, mark):
    found, _ = records(save(tmp_path, {IMAGES_NAME: PIXELS, LABELS_NAME + mark: LABELS}))
    assert [each["label"] for each in found] == [1, 0, 1, 2]


def test_one_of_emnists_sets_is_chosen_and_stands_upright(tmp_path):
    for name in ("digits", "letters"):
        for split in ("train", "test"):
            save(tmp_path, {f"emnist-{name}-{split}-images-idx3-ubyte.gz": PIXELS})
            save(tmp_path, {f"emnist-{name}-{split}-labels-idx1-ubyte.gz": LABELS})
    with pytest.raises(UsageError, match=r"several data sets.*--include 'emnist-letters-\*'"):
        records(tmp_path)
    found, _ = records(tmp_path, include="emnist-letters-*")
    assert pictures(found) == PIXELS.swapaxes(1, 2).tolist() * 2


def test_qmnists_first_column_is_the_label(tmp_path):
    wide = np.array([[label, 4, 2578, 0, 48, 279260, 0, 0] for label in LABELS], "i4")
    save(tmp_path, {f"qmnist-{IMAGES_NAME}": PIXELS, "qmnist-train-labels-idx2-int.gz": wide})
    found, _ = records(tmp_path)
    assert [(each["label"], each["writer"]) for each in found] == [(n, 2578) for n in LABELS]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_other_idx_types_are_arrays(tmp_path, dtype):
    values = PIXELS.astype(dtype) - 9
    found, _ = records(save(tmp_path, {"train-images-idx3-any": values, LABELS_NAME: LABELS}))
    assert all(
        each["data"].endswith(row.tobytes()) for each, row in zip(found, values, strict=True)
    )


@pytest.mark.parametrize("ending", ["", ".gz"])
@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (idx(PIXELS)[:-1], "cut short"),
        (idx(PIXELS) + b"x", "holds more"),
        (idx(PIXELS[:3]), "3 images.*4 labels"),
        (b"\0\0\x08\3" + b"\xff" * 12, "over the limit"),
        (b"\0\0\x08\1" + b"\xff" * 4, "cut short"),
        (b"<html>", "doesn't start like"),
        (b"", "doesn't start like"),
    ],
    ids=range(7),
)
def test_a_bad_idx_file_is_named(tmp_path, images, cause, ending):
    with pytest.raises(DataError, match=f"{IMAGES_NAME}.*{cause}"):
        records(save(tmp_path, {IMAGES_NAME + ending: images, LABELS_NAME: LABELS}))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [("t10k-images-idx3-ubyte", "no labels"), (f"{IMAGES_NAME}.gz", "differ")],
)
def test_idx_files_that_dont_belong_together(tmp_path, extra, cause):
    with pytest.raises(UsageError, match=cause):
        records(save(tmp_path, {IMAGES_NAME: PIXELS, LABELS_NAME: LABELS, extra: PIXELS + 1}))


def test_idx_converts_with_splits_and_class_names(tmp_path):
    save(tmp_path, {f"in/{IMAGES_NAME}.gz": PIXELS, f"in/{LABELS_NAME}.gz": LABELS})
    save(tmp_path, {"names.txt": b"a\nb\nc\n"})
    options = {"classes": tmp_path / "names.txt", "splits": {"train": 0.5, "val": 0.5}}
    shardmill.convert(tmp_path / "in", tmp_path / "out", color="gray", stratify=True, **options)
    found = [each for split in ("train", "val") for each in shardmill.read(tmp_path / "out", split)]
    assert set(found[0]) == {"image", "label", "height", "width", "channels"}
    found.sort(key=lambda each: each["image"].sum())
    assert [each["image"][..., 0].tolist() for each in found] == PIXELS.tolist()
    assert [each["label"] for each in found] == LABELS.tolist()


@pytest.mark.parametrize("name", ["test.txt", "test.txt.gz"])
@pytest.mark.parametrize(
    ("encoding", "end", "last"),
    [("utf-8", "\n", "\n"), ("utf-8-sig", "\r\n", ""), ("utf-16", "\r\n", "\r\n")],
)
def test_lines_are_kept_exactly(tmp_path, monkeypatch, name, encoding, end, last):
    monkeypatch.setattr(batches, "PIECE_BYTES", 1)
    save(tmp_path, {name: (end.join(LINES) + last).encode(encoding), "README.txt": b"no"})
    found, rejected = records(tmp_path, format="lines")
    assert (texts(found), rejected) == (LINES, [])
    assert {each["split"] for each in found} == {"test"}


@pytest.mark.parametrize("lines", [b"one\nNA\nnan", b"1\n2\n3\n4\n5\nsix", b"007\n1"])
def test_no_line_draws_a_warning_about_its_type(tmp_path, lines):
    call = convert_call(save(tmp_path, {"a.txt": lines}), "/no/output", None, {"format": "lines"})
    source = open_source(call.source, str(call.output), call.options, ())
    (unit,) = source.cut(source.tree.walk(Folder("")))
    assert not source.plan(source.survey(unit)).warnings


def test_a_split_between_dots_names_the_split_of_lines(tmp_path):
    splits = ["test", "train", "valid"]
    save(tmp_path, {f"ptb.{split}.txt": split.encode() for split in splits})
    found, _ = records(tmp_path, format="lines")
    assert [each["split"] for each in found] == texts(found) == splits


def test_a_bad_line_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 5)
    path = save(tmp_path, {"a.en": b"007\nmuch too long\n\xe9\n1"}) / "a.en"
    found, rejected = records(path, format="lines", encoding="utf-8")
    assert (texts(found), rejected) == (["007", "1"], [(2, "too_large"), (3, "undecodable")])
    assert texts(records(path, format="lines", encoding="cp1252")[0]) == ["007", "é", "1"]


def test_lines_are_filtered_derived_and_deduplicated(tmp_path):
    save(tmp_path, {"a.txt": "\n".join(LINES * 2).encode()})
    options = {"where": "text <> ''", "derive": {"n": "length(text)"}, "dedupe": True}
    shardmill.convert(tmp_path / "a.txt", tmp_path / "out", format="lines", **options)
    found = list(shardmill.read(tmp_path / "out", "train"))
    stored = zip(texts(found), (each["n"] for each in found), strict=True)
    assert sorted(stored) == sorted((line, len(line)) for line in LINES if line)


@pytest.mark.parametrize("options", [{}, {"format": "table"}])
def test_text_that_is_no_table_advises_lines(tmp_path, options):
    with pytest.raises(UsageError, match="--format lines"):
        records(save(tmp_path, {"a.txt": b'"Well, no\nit is\n'}) / "a.txt", **options)
