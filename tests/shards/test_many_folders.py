"""A list, a glob or the parent of several outputs is one data set."""

import json
import pickle
import shutil

import pytest
from support import manifest, save_image

import shardmill
from shardmill.errors import DataError, UsageError


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The second day has a new class, no val, and a copy of the first day's val picture."""
    top = tmp_path_factory.mktemp("many")
    seeds = {"1/train/cat": 0, "1/train/dog": 1, "1/val/dog": 2}
    seeds |= {"2/train/cat": 3, "2/train/dog": 2, "2/train/emu": 4}
    for folder, seed in seeds.items():
        save_image(top / folder / f"{seed}.png", seed)
    for day in "12":
        shardmill.convert(top / day, top / "days" / f"d{day}", resize=16)
    return top / "days"


@pytest.fixture
def days(made, tmp_path):
    return shutil.copytree(made, tmp_path / "days")


def edit(folder, change):
    found = manifest(folder)
    change(found)
    (folder / "manifest.json").write_text(json.dumps(found))


def test_every_way_to_name_them_reads_each_record_once(days):
    (days / "latest").symlink_to(days / "d2")
    for location in (days, days / "d*", [days / "d1", days / "d2", days / "d1"], [days, days]):
        records = pickle.loads(pickle.dumps(shardmill.read(location, "train")))
        assert sorted(r["label"] for r in records) == [0, 0, 1, 1, 2]
        assert {r["image"].shape for r in records} == {(16, 16, 3)}
        assert len(shardmill.read(location, "val")) == 1


def test_load_spans_the_folders_and_notices_a_change_in_any(days):
    data = shardmill.load(days, "train", batch_size=5, shuffle=True, as_supervised=True)
    [(images, labels)] = list(data)
    assert images.shape == (5, 16, 16, 3) and sorted(labels.numpy()) == [0, 0, 1, 1, 2]
    edit(days / "d2", lambda m: m.update(rejected=1))
    with pytest.raises(Exception, match="d2 has changed"):
        list(data)


def test_inspect_takes_arguments_or_a_config_and_names_an_unpublished_day(cli, days, tmp_path):
    shutil.copytree(days / "d1", days / "d3/.shardmill/staging/run")
    each = [str(days / day) for day in ("d1", "d2", "d3")]
    (tmp_path / "c.yaml").write_text(json.dumps({"dataset": each}))
    for words in (each, [days], [days / "d*"], ["--config", tmp_path / "c.yaml"]):
        found = cli("inspect", *words, "--json").json
        assert found["labels"] == ["cat", "dog", "emu"]
        assert found["splits"]["train"]["records"] == 5
        assert "d3 is left out" in found["warnings"][0]
    with pytest.warns(UserWarning, match="d3 is left out"):
        assert len(shardmill.read(days, "train")) == 5


def test_validate_finds_leakage_across_folders_and_damage_within_each(days):
    next((days / "d2/index").iterdir()).write_text("0 1\n")
    found = {f["code"]: f for f in shardmill.validate([days / "d1", days / "d2"]).findings}
    [leak] = found["leakage"]["examples"]
    assert {leak["shard"][:6], leak["same_as"]["shard"][:6]} == {"d1/val", "d2/tra"}
    [changed] = found["manifest_mismatch"]["examples"]
    assert changed["shard"].startswith("d2/index/")


def test_each_folder_answers_to_its_own_manifest(days):
    """The two wrong counts add up to the right one."""
    shutil.copytree(days / "d2", days / "d3")
    edit(days / "d1", lambda m: m["splits"]["train"]["classes"].update(cat=2))
    edit(days / "d2", lambda m: m["splits"]["train"]["classes"].update(cat=0))
    found = {f["code"]: f for f in shardmill.validate(days).findings}
    named = [example["shard"] for example in found["manifest_mismatch"]["examples"]]
    assert sorted(named) == ["d1/manifest.json", "d2/manifest.json"]


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m["features"]["label"].update(optional=True),
        lambda m: m["splits"]["train"].update(lacks=["label"]),
    ],
)
def test_a_feature_that_one_day_may_lack_is_optional(days, change):
    edit(days / "d2", change)
    assert {r["label"].shape for r in shardmill.read(days, "train")} == {(1,)}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda m: m.update(labels=["dog", "cat"]), "'cat' is 0 in .*d1 and 1 in .*d2"),
        (lambda m: m.update(labels=[]), "names in .*d1 and none in .*d2"),
        (lambda m: m["features"]["label"].update(type="float"), "int64 in .*d1 and float in .*d2"),
        (lambda m: m["features"]["image"].update(shape=[8, 8, 3]), "16×3 in .*d1 and .*8×3 in"),
    ],
)
def test_folders_that_disagree_are_refused(days, change, said):
    edit(days / "d2", change)
    for location in (days, [days / "d1", days / "d2"]):
        with pytest.raises(UsageError, match=said):
            shardmill.read(location, "train")


def test_nothing_that_is_listed_is_passed_over(days):
    (days / "empty").mkdir()
    for name, said in (("gone", "gone: no such"), ("empty", "empty isn't a folder that convert")):
        with pytest.raises(UsageError, match=said):
            shardmill.read([days / "d1", days / name], "train")
    with pytest.raises(UsageError, match="needs a path"):
        shardmill.read([])
    next((days / "d2").glob("train-*")).unlink()
    with pytest.raises(DataError, match=r"d2/train.* is missing"):
        shardmill.read(days, "train")
    (days / "d2/manifest.json").write_text("{")
    with pytest.raises((DataError, UsageError), match="d2"):
        shardmill.read(days, "train")
