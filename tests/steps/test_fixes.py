"""--fixes: reading the file, and what it does to each kind of source."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support import parse
from support import records as records_in

import shardmill
from shardmill.cli.summary import convert_summary
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.output.outcome import Outcome
from shardmill.records import ids
from shardmill.sources.base import Survey
from shardmill.sources.fixes_file import read_fixes
from shardmill.sources.opening import open_source
from shardmill.steps.base import apply_steps
from shardmill.steps.fixes import MATCHED, Fix
from shardmill.steps.layouts import build_examples
from shardmill.steps.reshaping import reshaped
from shardmill.storage.tree import Folder

CLEAN = "id,action,value\nété/1.jpg,drop,\n'=2.jpg,relabel,'007\n3.jpg,move,val\nNA,keep,\n"
READ = {
    "été/1.jpg": Fix(drop="drop"),
    "=2.jpg": Fix(label="007"),
    "3.jpg": Fix(split="val"),
    "NA": Fix(),
}


def fixes_from(folder, text, encoding="utf-8"):
    (folder / "fixes.csv").write_bytes(text.encode(encoding))
    return read_fixes([str(folder / "fixes.csv")])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (f"{CLEAN}\ufeff{CLEAN}", "utf-8-sig"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        (CLEAN.replace(",\n", "\n"), "utf-8"),
        (CLEAN.replace("\n", "\n,,\n\n"), "utf-8"),
        (
            "Value, ACTION ,note,Id\n,Drop ,x, été/1.jpg\n"
            "'007,RELABEL,,=2.jpg\nVal,move,,3.jpg\n,,,NA",
            "utf-8",
        ),
    ],
)
def test_a_spreadsheet_changes_nothing(tmp_path, text, encoding):
    found = fixes_from(tmp_path, text, encoding).by_id
    assert {id_: fix._replace(place="") for id_, fix in found.items()} == READ


def test_drop_wins_and_keep_is_no_objection(tmp_path):
    rows = ["a,relabel,x,,", "a,relabel,y,,", "a,drop,,duplicate,b", "a,keep,,,"]
    rows += ["b,keep,z,,", "b,relabel,x,,", "b,move,val,,", "b,relabel,x,,"]
    found = fixes_from(tmp_path, "\n".join(["id,action,value,code,same_as", *rows])).by_id
    place = f"{tmp_path}/fixes.csv, line 7"
    assert found == {"a": Fix("duplicate", "b"), "b": Fix(label="x", split="val", place=place)}
    assert fixes_from(tmp_path, "id,action\n").by_id == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,action,value\na,relabel,x\nb,keep,\na,relabel,y", "line 4: .*line 2"),
        ("id,action,value\na,move,val\na,move,test", "line 3: .*line 2"),
        ("id,action\na,dorp", "line 2: there is no action 'dorp'. Did you mean drop"),
        ("id,action\na,relabel", "line 2: relabel needs the class"),
        ("id,action,value\na,move,../x", "line 2: move needs the split"),
        ("id,action\nb,keep\n,drop", "line 3: drop needs an id"),
        ("id,action\nb,keep\nc,keep\nd,keep\na,b.jpg,drop", "line 5"),
        ("path,action\na,drop", "must name the column id"),
        ("", "fixes.csv"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        fixes_from(tmp_path, text)


def read(path, named=None, earlier=(), **given):
    """The records by id, with the plan and the notes."""
    options = ConvertOptions(**given)
    source = open_source(str(path), "", options, earlier)
    units, survey = list(source.cut(source.tree.walk(Folder("")))), Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan = reshaped(options, earlier, source.plan(survey), named)
    records, notes = {}, Counter()
    for unit in units:
        for raw in source.read(unit, plan.as_read or plan):
            for batch in map(build_examples, apply_steps(raw, plan.steps)):
                names = ids.as_ids(*ids.names_and_keys(batch.origin)).to_pylist()
                records |= zip(names, map(parse, batch.examples.to_pylist()), strict=True)
                notes += batch.notes
    return records, plan, notes


def relabelled(folder, path, *values, **given):
    """The first records' labels once each has one of the values, and the classes."""
    names = list(read(path, **given)[0])
    lines = [f"{name};relabel;{value}" for name, value in zip(names, values, strict=False)]
    records, plan, _ = read(
        path, fixes_from(folder, "\n".join(["id;action;value", *lines])), **given
    )
    return [record.get("label") for record in records.values()], plan.schema.labels


@pytest.mark.parametrize(
    ("cells", "values", "given", "labels", "classes"),
    [
        ("b c c", ["C", "a"], {}, [[1], [2], [1]], ("b", "c", "a")),
        ("b c c", ["a"], {"earlier": ("c", "a", "b")}, [[1], [0], [0]], ("c", "a", "b")),
        ("007 x x", ["x", "7"], {}, [[1], [0], [1]], ("007", "x")),
        ("0 1 1", ["1.0", "3"], {}, [[1], [3], [1]], ("0", "1", None, "3")),
        ("0.5 1.5 2.5", ["0,25"], {}, [[0.25], [1.5], [2.5]], ()),
        ("a|b b a", ["b"], {"list_separator": "|"}, [[1], [1], [0]], ("a", "b")),
        ("a b c", ["c", "z"], {"rename_class": {"a": "z"}}, [[2], [0], [2]], ("z", "b", "c")),
    ],
)
def test_a_tables_label_column(tmp_path, cells, values, given, labels, classes):
    (path := tmp_path / "t.csv").write_text("x,y\n" + "".join(f"1,{c}\n" for c in cells.split()))
    assert relabelled(tmp_path, path, *values, label_column="y", **given) == (labels, classes)


@pytest.mark.parametrize(
    ("given", "message"), [({}, "--label-column"), ({"label_column": "y"}, "are class ids")]
)
def test_a_relabel_that_cant_be_applied(tmp_path, given, message):
    (path := tmp_path / "t.csv").write_text("x,y\n1,0\n1,1\n")
    with pytest.raises(UsageError, match=f"line 2: .*{message}"):
        relabelled(tmp_path, path, "cat", **given)


def test_the_rows_of_arrays(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=np.zeros((3, 2)), label=np.array([0, 0, 1]))
    assert relabelled(tmp_path, path, "1")[0] == [[1], [0], [1]]


def test_a_rows_id_tells_equal_rows_apart_and_never_names_another(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n1,a\n1,a\n2,b\n3,c\n")
    names = list(read(path)[0])
    assert list(read(path, label_column="y", where="x < 3")[0]) == names[:3]
    fixes = fixes_from(tmp_path, f"id,action\n{names[1]},drop\n{names[3]},drop\n")
    assert list(read(path, fixes)[0]) == [names[0], names[2]]
    path.write_text("x,y\n1,a\n2,b\n2,b\n3,c\n4,d\n")
    records, _, notes = read(path, fixes)
    assert [record["x"] for record in records.values()] == [[1], [2], [2], [4]]
    (warning,) = fixes.mismatches({id_: n for (topic, id_), n in notes.items() if topic == MATCHED})
    assert f"no record matches 1 of its 2 ids: {names[1]}" in warning


def test_a_file_of_fixes_among_the_tables_is_none_of_them(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n")
    fixes = fixes_from(tmp_path, "id,action\nz,drop\n")
    assert len(read(tmp_path, fixes, fixes=(fixes.path,))[0]) == 1


def stored(out):
    """Each path's split and label, by TensorFlow's parser."""
    return {
        record["path"][0].decode(): (split, record["label"][0])
        for split in ("train", "val")
        for record in records_in(out, split)
    }


def test_a_second_review_of_a_table(tmp_path, cli):
    (path := tmp_path / "t.csv").write_text("x,y\n1,a\n1,a\n2,b\n3,b\n4,a\n4,a\n")
    names = list(read(path)[0])
    command = ("convert", path, tmp_path / "out", "--label-column", "y", "--workers", "1")
    (first := tmp_path / "1.csv").write_text(
        f"id,action,value\n{names[1]},drop,\n{names[2]},relabel,a\n{names[3]},move,val\n"
    )
    done = cli(*command, "--fixes", first, "--validate")
    assert "--fixes relabelled 1 record." in done.out and "--fixes moved 1 record." in done.out
    assert names[4] in done.err and names[5] in done.err  # The copies that remain.

    (second := tmp_path / "2.csv").write_text(f"id,action\n{names[5]},drop\n")
    done = cli(*command, "--fixes", second, "--max-drop", "100%")
    assert f"no longer drops 1 record that it dropped in the last run: {names[1]}." in done.err


def test_a_rerun_that_decodes_nothing_doesnt_claim_to():
    rerun = Outcome({"a": 2}, {"a": {}}, {}, {}, {}, {"resized": 2}, 0, [], True, True, reused=2)
    assert "Re-encoded 2 images, now or in earlier runs" in convert_summary(rerun, "out", False)


def test_images_from_a_first_run_to_their_shards_as_a_source(tmp_path):
    for n in range(40):
        (folder := tmp_path / "in" / ("gone" if n < 2 else "cd"[n % 2])).mkdir(
            exist_ok=True, parents=True
        )
        Image.new("RGB", (8, 8), (n, 0, 0)).save(folder / f"{n}.png")
    options = {"splits": {"train": 0.5, "val": 0.5}, "stratify": True, "resize": 4}
    shardmill.convert(tmp_path / "in", out := tmp_path / "out", **options)
    before = stored(out)
    train, val = ([p for p in sorted(before) if before[p][0] == s] for s in ("train", "val"))
    drops = [*train[2:8], "gone/0.png", "gone/1.png"]
    lines = [f"{path},drop,,duplicate,{val[0]}" for path in drops] + ["lost.png,drop,,,"]
    lines += [f"{path},relabel,a,," for path in val[:6]]
    fixes_from(tmp_path, "\n".join(["id,action,value,code,same_as", *lines]))
    options["fixes"] = tmp_path / "fixes.csv"
    result = shardmill.convert(tmp_path / "in", out, **options)
    expected = {p: before[p] for p in before.keys() - drops} | dict.fromkeys(val[:6], ("val", 3))
    assert stored(out) == expected
    assert (result.filtered, result.encoded) == (8, 0)
    said = "\n".join(result.warnings)
    assert "1 of its 15 ids: lost.png" in said and "changed split" not in said
    assert "--fixes left no record of the class gone." in said
    listed = [json.loads(line) for line in (out / "left_out.jsonl").read_text().splitlines()]
    about = {"option": "fixes", "reason": "duplicate", "same_as": val[0]}
    assert listed == [{"id": path} | about for path in sorted(drops)]

    # Made afresh, with moves both ways, no other record is in another split.
    lines += [f"{train[0]},move,val,,", f"{val[7]},move,train,,"]
    fixes_from(tmp_path, "\n".join(["id,action,value,code,same_as", *lines]))
    shardmill.convert(tmp_path / "in", out, overwrite=True, **options)
    expected |= {train[0]: ("val", before[train[0]][1]), val[7]: ("train", before[val[7]][1])}
    assert stored(out) == expected

    labels, classes = relabelled(tmp_path, out, "a", "new")
    assert (labels[:2], classes) == ([[3], [4]], ("c", "d", "gone", "a", "new"))
    assert read(out)[0].keys() == expected.keys()
    alone = next(out.glob("val-*")).rename(tmp_path / "x.tfrecord")
    records = read(alone, fixes_from(tmp_path, "id,action\nx.tfrecord#0,drop\n"))[0]
    assert list(records)[:2] == ["x.tfrecord#1", "x.tfrecord#2"]


def test_several_files_count_as_one(tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("id,action,value\na.jpg,drop,\nb.jpg,relabel,cat\n")
    second.write_text("id;action;value\nb.jpg;move;test\n")
    fixes = read_fixes([str(first), str(second)]).by_id
    assert fixes["a.jpg"].drop and (fixes["b.jpg"].label, fixes["b.jpg"].split) == ("cat", "test")
    second.write_text("id,action,value\nb.jpg,relabel,dog\n")
    with pytest.raises(UsageError, match=r"second.csv, line 2: .* in .*first.csv, line 3"):
        read_fixes([str(first), str(second)])


def test_a_retyped_header_under_a_title_loses_no_column(tmp_path):
    path = tmp_path / "fixes.csv"
    path.write_text("Review\n\nId,Action,Same As\na.jpg,drop,b.jpg\nc.jpg,drop,d.jpg\n")
    fixes = read_fixes([str(path)])
    assert fixes.by_id["a.jpg"].same_as == "b.jpg"
    assert fixes.warnings[0].endswith("as the header.")  # --header is the source's.
