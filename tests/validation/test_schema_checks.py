import math
import pickle
from dataclasses import replace

import pytest
from google.protobuf import text_format
from statistics_inputs import CRITERIA, figures, from_files, from_rows, observed, with_roles
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from shardmill.errors import UsageError
from shardmill.validation.checks.schema_file import read_schema
from shardmill.validation.checks.schema_violation import SchemaViolation
from shardmill.validation.metadata import schema_text, stats_proto


def violations(schema, *chunks):
    criteria = replace(CRITERIA, schema=schema)
    check = SchemaViolation()
    for chunk in chunks:
        check.merge(pickle.loads(pickle.dumps(observed(SchemaViolation(), [chunk], criteria))))
    return list(check.findings(figures(*chunks), criteria))


def trips(first, count=60):
    return [
        {
            "trip_id": f"t{n // 10}",
            "path": f"day{first}.csv",
            "note": f"a note on trip {n}",
            "payment": ["cash", "card"][n % 2],
            "fare": n * 1.5,
            "point": [0.5, 1.5],
            "stops": list(range(n % 4)),
            "label": n % 3,
        }
        | ({"tip": 1.0} if n % 2 else {})
        | ({"rare": 1} if n == 5 else {})
        for n in range(first, first + count)
    ]


def inferred(*chunks):
    return schema_text(figures(*chunks), with_roles(path="path"))


def test_data_and_tomorrows_data_pass_the_inferred_schema():
    unlabelled = [{k: v for k, v in row.items() if k != "label"} for row in trips(100)]
    today = from_rows(trips(0)), from_rows(unlabelled, "test")
    schema = inferred(*today)
    assert violations(schema, *today) == []
    assert violations(schema, from_rows(trips(1000), "all")) == []
    assert violations(schema, from_rows(trips(1000), "test")) == []
    (finding,) = violations(schema, from_rows(unlabelled))
    assert "'label' in 60 records" in finding.message
    parsed = text_format.Parse(schema, schema_pb2.Schema())
    assert [f.name for f in parsed.feature if f.HasField("string_domain")] == ["payment"]


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"payment": "gold"}, "payment holds 'gold'"),
        ({"fare": 3}, "fare is int64"),
        ({"point": [1.0]}, "point has 1 value"),
        ({"tip": [1.0, 2.0]}, "tip has 2 values"),
        ({"extra": 1}, "extra is not in the schema"),
        ({"fare": None}, "fare is missing"),
    ],
)
def test_a_violation_names_its_record(change, detail):
    rows = trips(0)
    schema = inferred(from_rows(rows))
    rows[17] = {k: v for k, v in (rows[17] | change).items() if v is not None}
    (finding,) = violations(schema, from_rows(rows))
    assert (finding.code, finding.count) == ("schema_violation", 1)
    assert [(e.record, e.detail) for e in finding.examples] == [(17, detail)]


@pytest.mark.parametrize(
    ("rules", "values", "wrong"),
    [
        ("int_domain { min: 0 max: 9007199254740992 }", [0, -1, 2**53, 2**53 + 1], [1, 3]),
        ("int_domain { max: 5 }", ["5", "6", "x", "-2", "1.5"], [1, 2, 4]),
        ("float_domain { min: 0.1 max: 0.3 }", [0.1, 0.3, 0.31, math.nan], [2]),
        (
            "float_domain { disallow_nan: true disallow_inf: true }",
            [1.0, math.nan, math.inf],
            [1, 2],
        ),
        ("bool_domain {}", [0, 1, 2], [2]),
        ('domain: "colours"', [["red"], ["red", "pink", "teal"], ["blue"]], [1]),
        ('domain: "digits"', [9, 10], [1]),
        (
            'domain: "colours" distribution_constraints { min_domain_mass: 0.7 }',
            ["red"] * 3 + ["x"],
            [],
        ),
        (
            'domain: "colours" distribution_constraints { min_domain_mass: 0.8 }',
            ["red"] * 3 + ["x"],
            [3],
        ),
        ("shape { dim { size: 2 } dim { size: 2 } }", [[1] * 4, [1] * 2], [1]),
        ("shape {}", [1, [1, 2]], [1]),
        ("value_count { min: 1 max: 2 }", [[], 1, [1, 2], [1, 2, 3], None], [0, 3]),
        ("presence { min_fraction: 0.5 }", [1, None], []),
        ("presence { min_fraction: 0.6 }", [1, None], [1]),
        ("presence { min_fraction: 1 }", [[], 1], []),
        ("presence { min_count: 1 }", [None, None], [0, 1]),
        ("deprecated: true type: BYTES presence { min_fraction: 1 }", [1, None], []),
        ("lifecycle_stage: DEPRECATED type: BYTES", [1], []),
    ],
)
def test_rules_as_tfdv_writes_them(rules, values, wrong):
    schema = f"""feature {{ name: "x" {rules} }}
        string_domain {{ name: "colours" value: "red" value: "blue" }}
        int_domain {{ name: "digits" min: 0 max: 9 }}"""
    rows = [{} if value is None else {"x": value} for value in values]
    assert [e.record for f in violations(schema, from_rows(rows)) for e in f.examples] == wrong


def test_too_few_records_for_min_count():
    schema = 'feature { name: "x" presence { min_count: 3 } }'
    (finding,) = violations(schema, from_rows([{"x": 1}] * 2))
    assert "'x' in 2 and not 3" in finding.message


def test_tfdvs_serving_environment_is_the_test_split():
    schema = """default_environment: "TRAINING" default_environment: "SERVING"
        feature { name: "label" presence { min_fraction: 1 } not_in_environment: "SERVING" }"""
    assert violations(schema, from_rows([{}], "test")) == []
    assert len(violations(schema, from_rows([{}], "eval"))) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'feature {\n  name: "x"\n  tpye: INT\n}', r"line 3: .*tpye"),
        (b'feature { name: "x" domain: "gone" }', "'gone', which isn't defined"),
        (b'feature { name: "x" } feature { name: "x" }', "twice"),
        (b"", "lists no feature"),
        (b"\xff\xd8\xff\0", "not a schema"),
        (None, "no such file"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "schema.pbtxt").write_bytes(content)
    with pytest.raises(UsageError, match=rf"schema\.pbtxt.*{cause}"):
        read_schema(str(tmp_path))


def test_a_binary_schema_is_read_too(tmp_path):
    schema = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])
    (tmp_path / "schema.pb").write_bytes(schema.SerializeToString())
    assert (
        text_format.Parse(read_schema(str(tmp_path / "schema.pb")), schema_pb2.Schema()) == schema
    )


def test_stats_pb_follows_tfdvs_definitions():
    rows = [{"n": [1, 2], "s": "a"}, {"n": [], "s": "a"}, {"s": "bcd"}]
    written = stats_proto(figures(from_rows(rows)))
    (dataset,) = statistics_pb2.DatasetFeatureStatisticsList.FromString(written).datasets
    number, string = dataset.features
    assert (dataset.name, dataset.num_examples, number.path.step) == ("train", 3, ["n"])
    common = number.num_stats.common_stats
    assert (common.num_non_missing, common.num_missing, common.min_num_values) == (2, 1, 0)
    assert [(v.value, v.frequency) for v in string.string_stats.top_values] == [
        ("a", 2),
        ("bcd", 1),
    ]


@pytest.mark.parametrize("split", ["train", "eval"])
def test_iris_agrees_with_the_published_statistics(real_data, split):
    folder = real_data / "shards" / "iris" / split
    read = statistics_pb2.DatasetFeatureStatisticsList.FromString
    (published,) = read((folder / "_stats.pb").read_bytes()[12:-4]).datasets  # One TFRecord.
    chunks = from_files(folder)
    (ours,) = read(stats_proto(figures(*chunks))).datasets
    by_name = {feature.path.step[0]: feature for feature in ours.features}
    assert ours.num_examples == published.num_examples
    assert by_name.keys() == {feature.name for feature in published.features}
    for feature in published.features:
        mine, theirs = by_name[feature.name].num_stats, feature.num_stats
        assert by_name[feature.name].type == feature.type
        assert (mine.min, mine.max, mine.num_zeros) == (theirs.min, theirs.max, theirs.num_zeros)
        assert (mine.mean, mine.std_dev) == pytest.approx((theirs.mean, theirs.std_dev), abs=1e-6)
        # That TFDV's num_missing is wrong: 42 present and 81 missing, of 130.
        for count in ("num_non_missing", "tot_num_values", "min_num_values", "max_num_values"):
            assert getattr(mine.common_stats, count) == getattr(theirs.common_stats, count)
        # Its median is a value near the middle, where ours lies between the middle two.
        tenths = mine.histograms[1].buckets
        assert tenths[4].low_value <= theirs.median <= tenths[5].high_value
    assert violations(read_schema(str(folder / "_inferred_schema.pb")), *chunks) == []


def test_taxi_against_tfdvs_schema(real_data):
    folder = real_data / "shards" / "taxi-with-schema"
    chunks, schema = from_files(folder), read_schema(str(folder / "chicago_taxi_schema.pbtxt"))
    # No record of this shard has it, and TFDV 1.16 finds the same one anomaly.
    (finding,) = violations(schema, *chunks)
    assert "missing: 'pickup_census_tract' in 3,750 records." in finding.message
    assert violations(inferred(*chunks), *chunks) == []
    (split,) = figures(*chunks).values()
    _, finding = violations(schema.replace('value: "Cash"', ""), *chunks)
    assert finding.count == dict(split["features"]["payment_type"]["top"])["Cash"]
