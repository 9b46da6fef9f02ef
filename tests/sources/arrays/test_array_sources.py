"""Files of arrays: their records, splits and classes, and their faults."""

import tracemalloc

import numpy as np
import pytest
from array_reading import assert_same, read, save

from shardmill.errors import DataError, UsageError
from shardmill.sources.arrays import files as array_files
from shardmill.sources.arrays import rows as array_rows
from shardmill.sources.arrays.names import split_and_feature

X = np.arange(240, dtype=">i4").reshape(20, 3, 4)


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize("order", ["C", "F", "F, with a seek for each column"])
@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_rows_are_read_in_pieces(tmp_path, monkeypatch, write, order):
    monkeypatch.setattr(array_rows, "_BATCH_BYTES", 400)
    monkeypatch.setattr(array_rows, "_FORTRAN_BYTES", 400)
    monkeypatch.setattr(array_files, "_BLOCK_BYTES", 400)
    monkeypatch.setattr(array_files, "_WORTH_A_SEEK", 0 if "seek" in order else 1000)
    write(tmp_path / "a", np.array(X, order=order[0]))
    found = read(next(tmp_path.iterdir()))
    assert_same(np.stack(found.tensors(next(iter(found.records[0])), "int32")), X)
    assert found.origin("position") == sorted(set(found.origin("position")))


@pytest.mark.parametrize("write", [np.save, np.savez_compressed])
def test_a_large_file_is_never_held_whole(tmp_path, write):
    write(tmp_path / "a", np.zeros((4000, 10_000), np.uint8))
    path = str(next(tmp_path.iterdir()))
    is_npy = write is np.save
    arrays = {"a": array_files.open_npy(path)} if is_npy else array_files.open_npz(path, "".__eq__)
    tracemalloc.start()
    pieces = array_rows.ArrayRows.of("a", None, arrays).divided()
    count = sum(len(*stacks.values()) for piece in pieces for stacks in piece.read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000 and peak < 25e6


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x_train", ("train", "x")),
        ("test_labels", ("test", "labels")),
        ("train_set_x", ("train", "x")),
        ("Xtest", ("test", "X")),
        ("validation", ("validation", "data")),
        ("values", (None, "values")),
        ("latest", (None, "latest")),
    ],
)
def test_names_give_splits(name, expected):
    assert split_and_feature(name) == expected


def test_arrays_and_files_named_by_split(tmp_path):
    named = {"x_train": X[:2], "y_train": [5, 6], "x_test": X[2:3], "y_test": [7]}
    np.savez(tmp_path / "all.npz", **named)
    (tmp_path / "zips").mkdir()
    np.savez(tmp_path / "zips/train.npz", x=X[:2], y=[5, 6])
    np.savez(tmp_path / "zips/test.npz", x=X[2:3], y=[7])
    for source in (tmp_path / "all.npz", save(tmp_path / "files", named), tmp_path / "zips"):
        found = read(source)
        assert found.origin("split") == ["test", "train", "train"]
        assert found.values("y") == [[7], [5], [6]]
        assert_same(np.stack(found.tensors("x", "int32")), X[[2, 0, 1]])


def test_numbered_files_are_a_record_each(tmp_path):
    found = read(save(tmp_path, {"test_1": X, "train_1": X, "train_2": X}))
    assert found.origin("split") == ["test", "train", "train"]
    assert len(read(tmp_path, records="rows").records) == 60


def test_split_and_class_folders(tmp_path):
    save(tmp_path / "in", {"train/b/1": X, "train/a/2": X[:1], "val/b/3": X, "train/stray": X})
    (tmp_path / "classes.txt").write_text("b\na\n")
    found = read(tmp_path / "in", classes=str(tmp_path / "classes.txt"))
    assert found.values("path") == [[b"train/a/2.npy"], [b"train/b/1.npy"], [b"val/b/3.npy"]]
    assert found.values("label") == [[1], [0], [0]]
    assert found.origin("split") == ["train", "train", "val"]
    assert found.rejected == {"train/stray.npy": "no_label"}


@pytest.mark.parametrize("records", ["files", "rows"])
def test_bad_files_in_a_folder_are_rejected(tmp_path, records):
    save(tmp_path, {"good": X, "objects": np.array([Bomb()])})
    whole = (tmp_path / "good.npy").read_bytes()
    bad = {"cut.npy": whole[:-1], "twice.npy": whole * 2, "empty.npy": b"", "zip.npz": b"PK\3\4"}
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    assert read(tmp_path, records=records).rejected == {
        "cut.npy": "truncated",
        "twice.npy": "corrupt",
        "empty.npy": "not_an_array",
        "zip.npz": "corrupt",
        "objects.npy": "pickled",
    }


def test_a_lone_bad_file_stops_the_run(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([Bomb()]))
    with pytest.raises(DataError, match=r"a\.npz: its array x holds pickled"):
        read(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", x=np.zeros((100, 100)))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[50_000] = 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.npz: .*CRC"):
        read(tmp_path / "a.npz")


def test_unequal_lengths_are_refused_and_the_remedies_work(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, names=["p", "q"])
    with pytest.raises(UsageError, match="names has 2 rows, x has 20"):
        read(tmp_path / "a.npz")
    assert len(read(tmp_path / "a.npz", exclude="names").records) == 20
    assert read(tmp_path / "a.npz", records="files").values("names") == [[b"p", b"q"]]


def test_odd_dtypes_name_their_files(tmp_path):
    with pytest.raises(DataError, match=r"float64 in b\.npy and int32 in a\.npy"):
        read(save(tmp_path, {"a": X, "b": X / 2}))
    with pytest.raises(UsageError, match=r"c\.npy: 'data' is datetime64"):
        read(save(tmp_path, {"c": np.zeros(2, "M8[s]")}) / "c.npy")


def test_groups_and_classes_come_from_arrays_or_paths(tmp_path):
    splits = "train=0.5,val=0.5"
    np.savez(tmp_path / "a.npz", x=X, y=np.arange(20) % 2, who=np.arange(20) // 5)
    assert len(set(read(tmp_path / "a.npz", splits=splits).origin("group"))) == 20
    assert len(set(read(tmp_path / "a.npz", splits=splits, group_by="who").origin("group"))) == 4
    stratified = read(tmp_path / "a.npz", splits=splits, stratify=True)
    assert stratified.origin("class_name") == ["0", "1"] * 10
    with pytest.raises(UsageError, match="gives no group"):
        read(tmp_path / "a.npz", splits=splits, group_by="a")
    folder = save(tmp_path / "in", {"p1_a": X, "p1_b": X, "p2_a": X})
    first, second, third = read(folder, splits=splits, group_by=r"p\d").origin("group")
    assert first == second != third


def test_an_added_split_is_read_like_the_source_and_never_merges_splits(tmp_path):
    source = save(tmp_path / "in", {"x_train": X[:2], "y_train": [5, 6]})
    added = save(tmp_path / "more", {"x": X[:1], "y": [7]})
    found = read(source, from_={"val": str(added)})
    assert found.origin("split") == ["train", "train", "val"]
    assert found.values("y") == [[5], [6], [7]]
    np.savez(tmp_path / "both.npz", x_train=X, x_test=X)
    with pytest.raises(UsageError, match="holds several splits"):
        read(source, from_={"val": str(tmp_path / "both.npz")})
