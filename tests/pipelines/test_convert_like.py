"""--like: a day's data set follows an earlier one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import records, save_images

from shardmill.config.call import convert_call
from shardmill.errors import UsageError
from shardmill.jobs.like import follow
from shardmill.output.like import first_clash, joined_labels
from shardmill.records.plan import Plan
from shardmill.records.schema import Feature, Schema
from shardmill.sources.labels import Numbering
from shardmill.steps.class_choice import with_chosen_classes

V1 = Path(__file__).resolve().parents[1] / "formats/v1"


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def only_manifest(tmp_path, name, **options):
    """Without its shards, which --like must not need."""
    found = manifest(V1 / name)
    found["options"] |= options
    (tmp_path / name).mkdir()
    (tmp_path / name / "manifest.json").write_text(json.dumps(found))
    return tmp_path / name


def following(like, **given):
    return follow(convert_call("source", "out", None, {"like": like, **given}))


def test_a_table_keeps_its_types_and_ids(cli, tmp_path):
    first = ["user,fare,zip,note,gone,day,tags,paid"]
    first += [
        f'u{n},{n}.5,0{n}1,{n},x,20250301,"[1,2]",{"cash" if n % 2 else "card"}' for n in range(30)
    ]
    second = ["user,fare,zip,note,day,tags,paid"]
    second += [f"u{n},{n},9{n},,20250302,,{'cash' if n % 2 else 'app'}" for n in range(30)]
    second += ["u1,free,1,,20250302,,cash", "u1,1,1,,20251345,,cash"]
    for name, lines in (("1.csv", first), ("2.csv", second)):
        (tmp_path / name).write_text("\n".join(lines))
    one, two = tmp_path / "one", tmp_path / "two"
    options = "--label-column paid --splits train=0.5,val=0.5 --split-seed 3 --group-by user"
    options += " --date-format %Y%m%d --column tags:list[int] --column gone:text"
    assert cli("convert", tmp_path / "1.csv", one, *options.split()).code == 0

    done = cli(
        "convert", tmp_path / "2.csv", two, "--like", one, "--where", "coalesce(note, 1) > 0"
    )

    assert done.code == 0, done
    before, after = manifest(one), manifest(two)
    assert after["labels"] == ["card", "cash", "app"]
    for name in ("note", "gone"):
        assert after["features"][name].pop("optional")
    assert after["features"] == before["features"]
    assert after["rejected"] == 2
    assert "'fare'" in (two / "rejects.jsonl").read_text()
    for split in ("train", "val"):
        old, new = ({r["user"][0] for r in records(day, split)} for day in (one, two))
        assert old == new != set()
    row = next(r for r in records(two) if r["user"] == [b"u2"])
    assert (row["fare"], row["zip"], row["label"]) == ([2.0], [b"92"], [2])
    assert row["day"] == [1740873600]


def test_images_follow_a_released_data_set(cli, tmp_path):
    like, out = only_manifest(tmp_path, "photos"), tmp_path / "out"
    photos = shutil.copytree(V1 / "sources/photos/dog", tmp_path / "today/dog").parent
    save_images(photos, "ant/a.jpg")

    assert cli("convert", photos, out, "--like", like).code == 0

    before, after = manifest(like), manifest(out)
    assert after["labels"] == ["cat", "dog", "ant"]
    assert after["features"] == before["features"]
    assert after["cut_points"].items() > before["cut_points"].items()
    old, new = (
        {r["path"][0] for r in records(day, "val") if r["label"] == [1]}
        for day in (V1 / "photos", out)
    )
    assert old == new != set()

    # The other data set has since given that id away.
    (like / "manifest.json").write_text(json.dumps(before | {"labels": ["cat", "dog", "emu"]}))
    done = cli("convert", photos, out, "--like", like)
    assert done.code == 0 and "keeps its own ids" in done.err
    assert manifest(out)["labels"] == ["cat", "dog", "ant"]


def test_arrays_that_varied_keep_their_open_shape(cli, tmp_path):
    like = only_manifest(tmp_path, "grids")
    features = {
        "x": Feature("bytes", "raw", "int32", (None, 2), ("x/shape",)).to_json(),
        "x/shape": {"type": "int64", "is_list": True},
    }
    changes = {"features": features, "options": {"array_encoding": "raw"}, "labels": []}
    (like / "manifest.json").write_text(json.dumps(manifest(like) | changes | {"cut_points": {}}))
    np.savez(tmp_path / "today.npz", x=np.ones((4, 3, 2), np.int32))
    assert cli("convert", tmp_path / "today.npz", tmp_path / "out", "--like", like).code == 0
    assert manifest(tmp_path / "out")["features"] == features
    assert records(tmp_path / "out")[0]["x/shape"] == [3, 2]


def test_arrays_of_another_type_or_shape_are_refused():
    _, like = following(V1 / "grids")
    features = like.expected.features
    name, array = next((n, f) for n, f in features.items() if f.is_array)
    for other in (
        Feature("bytes", array.encoding, "complex64", array.shape),
        Feature("bytes", array.encoding, array.dtype, (99,)),
    ):
        with pytest.raises(UsageError, match=f"has '{name}'"):
            like.conform(Schema({**features, name: other}))


def test_no_code_query_or_path_is_inherited(tmp_path):
    unsafe = {"map": "a.py:f", "where": "1", "derive": {"a": "1"}, "query": "select 1"}
    unsafe |= {"classes": "a", "add": ["a"], "from": {"val": "a"}, "masks": "a", "image_root": "a"}
    call, _ = following(only_manifest(tmp_path, "trips", **unsafe))
    assert call.options.recorded() == manifest(V1 / "trips")["options"]


def test_given_options_win_unless_they_would_move_records():
    call, _ = following(V1 / "photos", fit="stretch", splits="val=0.3,train=0.7")
    assert (call.options.fit, list(call.options.splits)) == ("stretch", ["train", "val"])
    assert following(V1 / "photos", fit="pad")[0].options.recorded()["resize"] == "8x8"
    with pytest.raises(UsageError, match="Leave out --split-seed"):
        following(V1 / "photos", split_seed=1)


def test_a_missing_data_set_is_a_bad_call(cli, tmp_path):
    done = cli("convert", V1 / "sources/trips.csv", tmp_path / "out", "--like", tmp_path / "none")
    assert done.code == 2 and "no data set there" in done.err
    assert not (tmp_path / "out").exists()


def test_class_lists():
    assert joined_labels(("a", None, "c"), ("x", "b", "y", "a", "e")) == ("a", "b", "c", None, "e")
    assert first_clash(("a", "b"), ("a", "b", "c")) is None
    assert first_clash(("a", "x"), ("a", "b")) == "'b' as id 1"
    # An export that numbers its classes anew.
    numbering = Numbering.open(None, (None, "cat", "dog"), 1, like="yesterday")
    assert numbering.adopting((None, "ant", "dog")).labels({"ant"}) == (None, "cat", "dog", "ant")


def test_a_class_that_an_option_names_may_be_absent_for_a_day():
    call, like = following(V1 / "photos", keep_classes="cat,dog")
    plan = Plan("image", 2, 0, {}, {}, Schema(like.expected.features, ("dog", "emu")), (), None)
    plan = with_chosen_classes(plan, call.options, like.expected.labels)
    assert plan.schema.labels == ("cat", "dog")
    assert "no class 'cat'" in plan.warnings[0]
