"""--where and --derive. Most cases go through the plain functions, without starting Beam."""

import datetime as dt
import json
import sys
from collections import Counter
from dataclasses import dataclass, field

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import records, save_images

import shardmill
from shardmill.config.call import convert_call
from shardmill.errors import UsageError
from shardmill.sources.base import Survey
from shardmill.sources.memory.source import open_memory
from shardmill.sources.opening import open_source
from shardmill.sources.second_survey import SecondSurvey
from shardmill.sql import engine
from shardmill.sql.expression import Expression
from shardmill.steps.base import apply_steps
from shardmill.steps.reshaping import reshaped
from shardmill.storage.tree import Folder
from shardmill.transforms import ReadSource

TRIPS = """\
id,fare,day,paid,note,kind,"odd ""name"" x"
1,5.65,2024-01-05,true,it's,cab,1
2,,2024-06-30,false,'); DROP TABLE t; --,bus,2
3,0,2024-12-31,true,7,van,3
4,16777217.5,NA,false,8,cab,4
"""


@dataclass
class Read:
    labels: tuple
    warnings: tuple
    columns: dict = field(default_factory=dict)
    rejected: list = field(default_factory=list)
    filtered: int = 0

    def __getitem__(self, name):
        return self.columns.get(name, [])


def read(data, scratch=None, earlier=(), **given):
    call = convert_call("." if scratch else data, "/no/such/output", None, given)
    options = call.options
    if scratch:
        source = open_memory(data, str(scratch), options, earlier)
    else:
        source = open_source(call.source, str(call.output), options, earlier)
    units = [u for key in source.tree.roots for u in source.cut(source.tree.walk(Folder(key)))]
    first, second, again = Survey(), Survey(), SecondSurvey(source, options)
    for unit in units:
        first.merge(source.survey(unit))
    for unit in units if again.is_needed else ():
        second.merge(again.survey(unit, again.prepare(first)))
    plan = reshaped(options, earlier, again.plan(first, second))
    found = Read(plan.schema.labels, plan.warnings)
    for each in (batch for unit in units for batch in source.read(unit, plan.as_read or plan)):
        for batch in apply_steps(each, plan.steps):
            columns = {**batch.fields, **{f".{n}": batch.origin[n] for n in ("split", "group")}}
            for name, values in columns.items():
                found.columns.setdefault(name, []).extend(values.to_pylist())
            found.rejected += map(str, batch.rejections)
            found.filtered += batch.notes["filtered", "where"]
    assert len(found[".split"]) + len(found.rejected) + found.filtered == plan.items
    return found


@pytest.fixture
def trips(tmp_path):
    (path := tmp_path / "trips.csv").write_text(TRIPS)
    return path


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("fare = 5.65", [1]),
        ("FARE = 16777217.5 -- a comment", [4]),
        ("fare IS NULL", [2]),
        ("NOT fare > 0", [3]),
        ("month(day) = 6 OR day > DATE '2024-12-01'", [2, 3]),
        ("day IS NULL", [4]),
        ("paid", [1, 3]),
        ("note.lower() LIKE '%drop%' OR note = 'it''s'", [1, 2]),
        ('"odd ""name"" x" IN (2, 4)', [2, 4]),
        ("len([x for x in [1, 2, 3] if x < id]) = 2", [3]),
        ("true", [1, 2, 3, 4]),
        ("false", []),
    ],
)
def test_where_sees_columns_as_they_are_written(trips, where, ids):
    found = read(trips, where=where)
    assert (found["id"], found.rejected) == (ids, [])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("fare >", "syntax error"),
        ("fair > 0", "no column 'fair'. Did you mean fare?"),
        ("fare + 1", "true or false"),
        ("true; SELECT 1", "one expression"),
        ("true FROM 'trips.csv'", "one expression"),
        ("true, true", "one expression"),
        ("true) OR (true", "syntax error"),
        ("fare > avg(fare)", "aggregate"),
        ("fare > geomean(fare)", "aggregate"),
        ("unnest([true, false])", "UNNEST"),
        ("row_number() OVER () < 3", "window"),
        ("id IN (SELECT 1)", "subquery"),
        ("COLUMNS(*) IS NULL", "COLUMNS"),
        ("random() < 0.5", "--sample"),
        ("day < now()", "Write the date out"),
        ("day < current_date", "Write the date out"),
        ("age(day) > INTERVAL 1 DAY", "Write the date out"),
        ("day < '2024-13-45'", "2024-13-45"),
        ("note > 3", "Read as text: note"),
        ("nothing_such(fare)", "nothing_such"),
    ],
)
def test_a_wrong_expression_is_a_usage_error(trips, where, message):
    with pytest.raises(UsageError) as raised:
        read(trips, where=where)
    assert "--where" in str(raised.value) and message in str(raised.value)


def test_the_engine_is_closed_to_files_and_settings(trips):
    for sql in (f"(SELECT count(*) FROM read_csv('{trips}'))", "(SELECT count(*) FROM trips)"):
        with pytest.raises(engine.Failure):
            engine.project(sql, {}, 1)
    names = ("lock_configuration", "autoload_known_extensions", "threads", "TimeZone")
    settings = [engine.project(f"current_setting('{n}')", {}, 1)[0].as_py() for n in names]
    assert settings == [True, False, 1, "UTC"]


def test_a_missing_extra_is_named(trips, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    engine._database.cache_clear()
    with pytest.raises(UsageError, match=r"shardmill\[sql\]"):
        read(trips, where="true")
    assert read(trips)["id"] == [1, 2, 3, 4]


def test_an_expression_tells_its_columns():
    text = "list_filter(Tags, lambda t: t = \"a b\") <> [] AND doc -> 'k' IS NULL"
    used = Expression.parse("--where", text).columns(["t", "tags", "a b", "doc", "other"])
    assert used == ["tags", "a b", "doc"]


def test_a_value_that_fails_rejects_only_its_row(trips):
    found = read(trips, where="note::INT > 7")
    assert (found["id"], found.filtered, len(found.rejected)) == ([4], 1, 2)
    assert 'line 2: --where fails where note is "it\'s": Could not convert' in found.rejected[0]
    found = read(trips, derive={"per": "(100 / fare)::INT"})
    assert found["id"] == [1, 2, 4] and "fare is 0.0" in found.rejected[0]
    assert read(trips, derive={"per": "(100 / fare)::INT"}, where="fare > 0").rejected == []
    assert len(read(trips, derive={"per": "(100 / fare)::INT"}, where="per > 2").rejected) == 1


def test_many_failures_take_few_queries(monkeypatch):
    expression, calls, project = Expression.parse("--where", "x::INT > 0"), [], engine.project
    monkeypatch.setattr(engine, "project", lambda *given: calls.append(1) or project(*given))
    values, problems = expression.evaluate({"x": pa.array(["1", "a", None] * 1000)}, 3000)
    assert values.to_pylist() == [True, None, None] * 1000
    assert list(problems) == list(range(1, 3000, 3)) and len(calls) < 30


def test_a_bad_cell_is_rejected_unless_its_row_is_left_out(trips):
    assert len(read(trips, column={"note": "int"}, where="note > 7").rejected) == 2
    assert read(trips, column={"note": "int"}, where="id > 2").rejected == []


def test_derived_columns_give_the_label_the_split_and_the_group(trips):
    derive = {
        "half": "month(day) > 6",
        "part": "CASE WHEN half THEN 'test' ELSE 'train' END",
        "size": "if(kind = 'cab', 'small', 'large')",
    }
    skip = {"kind": "skip", "half": "skip"}
    found = read(trips, derive=derive, split_column="part", label_column="size", column=skip)
    assert found[".split"] == ["train", "train", "test", "train"]
    assert (found.labels, found["label"]) == (("large", "small"), [1, 0, 0, 1])
    assert not found.columns.keys() & skip
    groups = read(trips, derive={"g": "id % 2"}, group_by="g", splits="train=0.5,val=0.5")[".group"]
    assert groups[0] == groups[2] != groups[1] == groups[3]


def test_a_derived_column_names_the_image(trips, tmp_path):
    save_images(tmp_path, "pics/1.jpg", "pics/3.jpg")
    found = read(trips, derive={"f": "'pics/' || id || '.jpg'"}, image_column="f", where="paid")
    assert (found["path"], found.rejected) == ([b"pics/1.jpg", b"pics/3.jpg"], [])


def test_filling_a_column_moves_no_row(trips):
    before = read(trips, splits="train=0.5,val=0.5")
    derive = {"fare": "coalesce(fare, -1)", "day": "coalesce(day, '2000-01-01')", '"a b"': "id"}
    after = read(trips, splits="train=0.5,val=0.5", derive=derive, where="id > 1")
    assert after["fare"][:2] == [-1, 0] and after[".group"] == before[".group"][1:]
    assert after["a b"] == [2, 3, 4]
    assert after["day"] == ["2024-06-30", "2024-12-31", "2000-01-01"]


def test_a_class_with_no_row_left_gets_no_id(trips):
    options = {"label_column": "kind", "where": "kind <> 'bus'"}
    found = read(trips, **options)
    assert (found.labels, found["label"]) == (("cab", "van"), [0, 1, 0])
    assert read(trips, earlier=("bus", "cab", "van"), **options)["label"] == [1, 2, 1]
    assert read(trips, label_column="id", where="id = 1").labels == (None, "1")


def test_where_goes_by_the_new_class_names(trips, tmp_path):
    options = {"rename_class": {"cab": "taxi", "bus": "coach"}, "drop_classes": ["van"]}
    found = read(trips, label_column="kind", where="kind = 'taxi'", **options)
    assert (found.labels, found["id"], found["label"]) == (("taxi",), [1, 4], [0, 0])
    save_images(tmp_path / "photos", "bus/1.jpg", "cab/1.jpg")
    del options["drop_classes"]
    found = read(tmp_path / "photos", where="class_name = 'taxi'", **options)
    assert (found.labels, found["label"]) == (("taxi",), [0])


def test_typed_columns_keep_their_types(tmp_path):
    noon = dt.datetime(2024, 5, 1, 12, 0, 0, 250_000, dt.UTC)
    table = {
        "x": pa.array([5.65, 1], pa.float32()),
        "at": pa.array([noon, None], pa.timestamp("ms", "Asia/Tokyo")),
        "tags": [[1, None, 3], []],
        "home": [{"city": "Oslo"}, None],
    }
    pq.write_table(pa.table(table), path := tmp_path / "t.parquet")
    where = """x = 5.65 AND "at" = '2024-05-01 12:00:00.25' AND tags[3] = 3 AND "home/city" > 'A'"""
    derive = {"n": "len(tags)", "on": '"at"::DATE'}
    found = read(path, where=where, derive=derive, column={"tags": "skip"})
    assert (found["n"], found["on"], found.filtered) == ([3], [1714521600], 1)


def test_rows_of_mixed_types_stay_in_step(tmp_path):
    rows = [{"n": 0, "v": [1, "a"]}, {"n": 1, "v": 2.5}, {"n": 2}, {"n": 3, "v": ["b", 4]}]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read(path, where="n > 0")["v"] == read(path)["v"][1:]
    assert read(path, where="list_contains(v, 'b')")["n"] == [3]


def test_rows_and_arrays_from_python(tmp_path):
    rows = [{"n": n, "v": np.float32([n, 0.1])} for n in range(3)]
    found = read(rows, tmp_path / "a", where="v[1] > 0 AND v[2] = 0.1", derive={"m": "n * 2"})
    assert found["m"] == [2, 4]
    arrays = {"x": np.arange(12, dtype=np.uint8).reshape(3, 2, 2), "y": np.float64([0.1, 0.2, 0.3])}
    found = read(arrays, tmp_path / "b", where="y <> 0.2", derive={"z": "x[2][1] / 4"})
    assert found["z"] == [0.5, 2.5]


def test_images_offer_their_path_class_and_split(tmp_path):
    save_images(tmp_path, "ant/1.jpg", "bee/1.jpg", "bee/2.jpg", "cow/2.jpg")
    found = read(tmp_path, where="class_name <> 'ant' AND split = 'train'")
    assert (found.labels, sorted(found["label"])) == (("bee", "cow"), [0, 0, 1])
    assert read(tmp_path, earlier=("ant",), where="class_name = 'cow'").labels == ("ant", "cow")
    derive = {
        "class_name": "if(class_name = 'cow', 'mammal', 'insect')",
        "split": "if(path LIKE '%/2.jpg', 'val', 'train')",
    }
    found = read(tmp_path, derive=derive)
    assert found.labels == ("insect", "mammal")
    pairs = Counter(zip(found["label"], found[".split"], strict=True))
    assert pairs == {(0, "train"): 2, (0, "val"): 1, (1, "val"): 1}
    assert len(read(tmp_path, derive={"n": f"{2**63}::UBIGINT"}).rejected) == 4
    with pytest.raises(UsageError, match="can't set 'label'"):
        read(tmp_path, derive={"label": "1"})


def test_boxes_offer_their_classes(tmp_path):
    save_images(tmp_path, "a.jpg", "b.jpg")
    rows = ["a.jpg,bus,4,3,20,15", "a.jpg,car,1,1,9,9", "b.jpg,van,1,1,9,9"]
    (tmp_path / "boxes.csv").write_text("\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    found = read(tmp_path / "boxes.csv", where="NOT list_contains(box_class_name, 'bus')")
    assert (found.labels, found["path"]) == ((None, "van"), [b"b.jpg"])
    assert found[".boxes"][0][0]["box_label"] == 1


def test_a_table_and_then_its_shards(trips, tmp_path, cli):
    options = {"label_column": "kind", "where": "kind <> 'bus'", "derive": {"twice": "id * 2"}}
    result = shardmill.convert(trips, tmp_path / "a", workers=2, **options)
    assert result.filtered == 1
    stored = sorted((r["twice"][0], r["label"][0]) for r in records(tmp_path / "a"))
    assert stored == [(2, 0), (6, 1), (8, 0)]

    derive = {"note": "upper(note)", "parts": "string_split(class_name, 'a')"}
    shardmill.convert(tmp_path / "a", tmp_path / "b", where="fare = 5.65", derive=derive, workers=1)
    (record,) = records(tmp_path / "b")
    assert (record["note"], record["parts"], record["id"]) == ([b"IT'S"], [b"c", b"b"], [1])

    assert cli("convert", trips, tmp_path / "c", "--where", "fare >").code == 2
    assert not (tmp_path / "c").exists()


def test_merged_tables_share_one_condition(trips, tmp_path):
    rows = [
        'id,day,paid,note,kind,"odd ""name"" x"',
        "5,2025-01-01,true,a,ant,5",
        "6,,false,b,bee,6",
    ]
    (more := tmp_path / "more.csv").write_text("\n".join(rows))
    options = {"where": "paid AND coalesce(fare, 1) > 0", "derive": {"m": "year(day)"}}
    shardmill.convert(trips, tmp_path / "out", add=[more], label_column="kind", **options)
    stored = sorted((r["class_name"][0], r["m"][0]) for r in records(tmp_path / "out"))
    assert stored == [(b"ant", 2025), (b"cab", 2024)]


@pytest.mark.parametrize(("where", "kind"), [("id = 2", b"bus"), ("id = 5", b"ant")])
def test_a_condition_may_leave_a_merged_table_no_row(trips, tmp_path, where, kind):
    (more := tmp_path / "more.csv").write_text(f"{TRIPS.splitlines()[0]}\n5,1,NA,true,a,ant,5")
    out = tmp_path / "out"
    shardmill.convert(trips, out, add=[more], label_column="kind", where=where, workers=1)
    assert [(r["class_name"], r["label"]) for r in records(out)] == [([kind], [0])]


def test_read_source_takes_both(trips):
    with beam.Pipeline() as pipeline:
        found = pipeline | ReadSource(trips, where="paid", derive={"m": "month(day)"})
        assert_that(found | beam.Map(lambda record: record["m"]), equal_to([1, 12]))
