"""Our own files with any bytes, or with any one value replaced, give a result or our error."""

import contextlib
import copy
import functools
import json
import operator
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import manifest, shard_bytes

import shardmill
from shardmill import ShardmillError, UsageError
from shardmill.output import journal, outcome
from shardmill.output.reuse import state
from shardmill.shards.dicts import read_dicts
from shardmill.shards.locate import find_dataset
from shardmill.shards.manifest import read_manifest
from shardmill.shards.read import read_shard
from shardmill.validation.checks.baseline_file import baseline_splits, read_baseline
from shardmill.validation.checks.drift import Drift
from shardmill.validation.criteria import Criteria
from shardmill.validation.roles import Roles, find_roles

V1 = Path(__file__).with_name("v1")
VALUES = [None, True, -1, 0, 10**400, 1e308, float("nan"), "20", "\ud800\n", [], [[]], {}, {"a": 1}]
GRIDS = ("convert", V1 / "sources/grids.npz")


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (key,)
        if isinstance(item, dict | list):
            inner = item[:2] if isinstance(item, list) else item
            yield from ((key, *place) for place in places(inner))


def replaced(whole, place, value):
    whole = copy.deepcopy(whole)
    functools.reduce(operator.getitem, place[:-1], whole)[place[-1]] = value
    return json.dumps(whole)


def each_change(path, step=1):
    """With a `step`, the places take turns at the values."""
    whole = json.loads(path.read_text())
    for number, place in enumerate(places(whole)):
        for value in VALUES[number % step :: step]:
            path.write_text(replaced(whole, place, value))
            yield place, value


def copied(name, tmp_path):
    return shutil.copytree(V1 / name, tmp_path / name)


def open_every_way(folder):
    with contextlib.suppress(ShardmillError):
        if found := read_manifest(str(folder)):
            found.to_bytes()
            find_roles((), found)
    with contextlib.suppress(ShardmillError):
        dataset = find_dataset(folder)
        for chunk in read_shard(dataset.shards[-1]) if dataset.shards else ():
            list(read_dicts(chunk, dataset.manifest.schema.features if dataset.manifest else {}))


@pytest.mark.parametrize("name", ["photos", "grids"])
def test_a_manifest_with_any_one_value_replaced(name, tmp_path):
    for _ in each_change(copied(name, tmp_path) / "manifest.json", 3):
        open_every_way(tmp_path / name)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("splits.train.records", "20"),
        ("features.label.type", "int65"),
        ("features.image.dtype", "uint9"),
        ("features.image.encoding", "imagd"),
        ("features.image.encoding", None),
        ("features.image.dtype", None),
        ("features.image.shape_from", ["size"]),
        ("cut_points.dog", [1, 2]),
        ("labels", "cat"),
    ],
)
def test_a_bad_manifest_is_named_with_its_key(key, value, tmp_path):
    folder = copied("photos", tmp_path)
    (folder / "manifest.json").write_text(replaced(manifest(folder), key.split("."), value))
    with pytest.raises(UsageError, match=rf"manifest\.json .*\({key}: "):
        shardmill.read(folder, "train")
    (fault,) = find_dataset(folder).faults
    assert (fault.code, fault.shard) == ("manifest_mismatch", "manifest.json")
    assert key in fault.cause


def test_a_baseline_with_any_one_value_replaced(tmp_path):
    path = copied("report", tmp_path) / "report.json"
    splits = baseline_splits(path.read_bytes())
    features = list(splits["train"]["features"].items())
    kinds = {tuple(figures): (name, figures) for name, figures in features}  # One of each will do.
    train = splits["train"] | {"features": dict(kinds.values())}
    path.write_text(json.dumps({"format_version": 1, "splits": {"train": train}}))
    for change in each_change(path):
        with contextlib.suppress(UsageError):
            criteria = Criteria("", None, (), Roles(), 0, "", baseline=read_baseline(str(path)))
            assert len(list(Drift().findings(splits, criteria))) <= 1, change


def test_the_last_run_with_any_one_value_replaced(tmp_path):
    path = copied("grids", tmp_path) / ".shardmill/last-run.json"
    run_id = json.loads(path.read_text())["run_id"]
    assert outcome.recorded(str(tmp_path / "grids"), run_id).result().records == 12
    for _ in each_change(path):
        if found := outcome.recorded(str(tmp_path / "grids"), run_id):
            found.result()


def test_a_state_with_any_one_value_replaced_never_vouches_for_a_changed_shard(tmp_path):
    folder = copied("grids", tmp_path)
    found, changed = read_manifest(str(folder)), folder / "val-00000-of-00001.tfrecord"
    changed.write_bytes(changed.read_bytes()[::-1])
    shards = set(shard_bytes(folder))
    for change in each_change(folder / ".shardmill/reuse/state.json", 2):
        assert state.whole_files(str(folder), found, shards) == shards - {changed.name}, change


@settings(max_examples=25)
@given(st.data())
def test_any_bytes(tmp_path_factory, data):
    folder = copied("grids", tmp_path_factory.mktemp("bytes"))
    files = [folder / "manifest.json", folder / ".shardmill/last-run.json", folder / "report.json"]
    shutil.copy(V1 / "report/report.json", folder)
    for path in files:
        whole = path.read_bytes()
        start, stop = (data.draw(st.integers(0, len(whole))) for _ in "ab")
        middle = data.draw(st.binary(max_size=20) | st.just(b"[" * 5000))
        path.write_bytes(whole[:start] + middle + whole[max(start, stop) :])
    (folder / ".shardmill/journal.json").write_bytes(data.draw(st.binary()))
    journal.finish(str(folder))
    assert shard_bytes(folder) == shard_bytes(V1 / "grids")
    open_every_way(folder)
    outcome.recorded(str(folder), "run")
    with contextlib.suppress(UsageError):
        read_baseline(str(folder))


def test_a_bad_state_changes_no_result(cli, tmp_path):
    words = *GRIDS, tmp_path, "--splits", "train=0.7,val=0.3", "--json", "--workers", 1
    assert cli(*words).json["splits"] == {"train": 10, "val": 2}
    path, before = tmp_path / ".shardmill/reuse/state.json", shard_bytes(tmp_path)
    for place, value in [(["stamps"], None), (["outcome", "splits", "train"], 11)]:
        path.write_text(replaced(json.loads(path.read_text()), place, value))
        assert cli(*words).json["splits"] == {"train": 10, "val": 2}
        assert shard_bytes(tmp_path) == before
    assert cli(*words).json["reused"] == 12


def tree(folder):
    paths = (path for path in folder.rglob("*") if ".shardmill" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def test_a_swap_cut_anywhere_is_finished_whatever_its_journal_holds(cli, tmp_path, monkeypatch):
    out, cuts = copied("photos", tmp_path), []
    old = tree(out)

    def copying_first(function):
        def step(*arguments):
            if (out / ".shardmill/journal.json").exists():
                cuts.append(shutil.copytree(out, tmp_path / f"cut-{len(cuts)}"))
            return function(*arguments)

        return step

    with monkeypatch.context() as patch:
        for name in ("rename", "delete"):
            patch.setattr(shardmill.storage, name, copying_first(getattr(shardmill.storage, name)))
        assert cli(*GRIDS, out, "--overwrite", "--shards", 3, "--workers", 1).code == 0
    assert len(cuts) > 10

    whole = json.loads((cuts[0] / ".shardmill/journal.json").read_text())
    (tmp_path / "outside").touch()
    unsigned = whole | {"checksum": None}
    damage = ["", "garbage", replaced(unsigned, ["old"], ["../outside"])]
    damage += [replaced(whole, place, "0") for place in places(whole)]
    for number, folder in enumerate(cuts):
        expected = old if tree(folder) == old else tree(out)
        for content in damage[number :: len(cuts)]:
            trial = shutil.copytree(folder, tmp_path / "trial")
            (trial / ".shardmill/journal.json").write_text(content)
            journal.finish(str(trial))
            assert tree(trial) == expected, (number, content)
            assert not (trial / ".shardmill/journal.json").exists()
            shutil.rmtree(trial)
    assert (tmp_path / "outside").exists()


def test_a_garbage_journal_with_nothing_staged_is_no_reason_to_retry(cli, tmp_path):
    out = copied("grids", tmp_path)
    (out / "manifest.json").rename(tmp_path / "kept.json")
    (out / ".shardmill/journal.json").write_text("garbage")
    words = *GRIDS, out, "--splits", "train=0.7,val=0.3", "--workers", 1
    done = cli(*words)
    assert done.code == 2 and "Restore it" in done.err
    assert shard_bytes(out) == shard_bytes(V1 / "grids")
    (tmp_path / "kept.json").rename(out / "manifest.json")
    assert cli(*words).code == 0
