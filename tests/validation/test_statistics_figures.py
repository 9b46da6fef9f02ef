import io
import math
import pickle
import statistics
from collections import Counter
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from statistics_inputs import (
    CRITERIA,
    chunk_of,
    decode_chunk,
    features,
    figures,
    from_columns,
    from_rows,
    observed,
    with_roles,
)
from tensorflow.core.example import example_pb2

from shardmill.records.schema import FLOAT64, Schema
from shardmill.shards.manifest import Manifest, Split
from shardmill.shards.model import Parsed
from shardmill.validation.statistics import Statistics
from shardmill.validation.statistics.numbers import Numbers, shared_edges

DECILES = np.linspace(0, 1, 11)


def with_manifest(criteria, schema, splits=()):
    manifest = Manifest(schema, dict.fromkeys(splits, Split(())), "none", 0, {}, {})
    return replace(criteria, manifest=manifest)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_exact_figures_are_numpys(dtype):
    values = np.random.default_rng(0).normal(3, 40, 1001).round(1).astype(dtype)
    found = features(from_columns(x=values[:400]), from_columns(x=values[400:]))["x"]
    wide = values.astype(float)
    assert (found["min"], found["max"]) == (wide.min(), wide.max())
    assert (found["mean"], found["std"]) == pytest.approx((wide.mean(), wide.std()), rel=1e-13)
    assert found["quantiles"] == pytest.approx(np.quantile(wide, DECILES))
    assert found["median"] == np.median(wide)
    assert (found["zeros"], found["distinct"]) == ((wide == 0).sum(), len(np.unique(wide)))
    edges, counts = found["histogram"].values()
    assert counts == np.histogram(wide, edges)[0].tolist()
    assert "estimated" not in found


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
)
def test_no_number_is_too_large_or_too_small_to_be_exact(values):
    numbers = Numbers.of(np.array(values))
    found = numbers.figures(shared_edges([numbers]))
    assert (found["min"], found["max"]) == (min(values), max(values))
    assert found["mean"] == float(statistics.mean(values))
    assert found["std"] == pytest.approx(statistics.pstdev(values), rel=1e-15)
    assert sum(found["histogram"]["counts"]) == len(values)
    assert all(map(math.isfinite, found["quantiles"] + found["histogram"]["edges"]))


def test_every_route_of_merging_gives_the_same_exact_figures():
    random = np.random.default_rng(1)
    columns = {
        "wild": (random.normal(size=9000) * 10.0 ** random.integers(-20, 20, 9000)).astype("f4"),
        "huge": random.integers(-(2**63), 2**63, 9000),
        "few": random.integers(0, 300, 9000),
        "word": random.choice([b"a", b"b", b"c"], 9000),
        "id": np.arange(9000).astype("S5"),
    }

    def parts(size):
        cuts = (slice(start, start + size) for start in range(0, 9000, size))
        chunks = (from_columns(**{k: v[cut] for k, v in columns.items()}) for cut in cuts)
        return [pickle.loads(pickle.dumps(observed(Statistics(), [chunk]))) for chunk in chunks]

    def exact(merged):
        found = merged.figures(CRITERIA)["train"]["features"]
        return [
            {k: v for k, v in f.items() if k not in f.get("estimated", ())} for f in found.values()
        ]

    def together(parts):
        return reduce(Statistics.merge, parts, Statistics())

    small, large = parts(700), parts(4500)
    before = exact(large[0])
    routes = [parts(9000), small, small[::-1], [together(small[1::2]), together(small[::2])], large]
    first, *others = (exact(together(route)) for route in routes)
    assert others == [first] * 4
    assert all({"mean", "std", "min"} <= first[at].keys() for at in (0, 1, 3))
    assert exact(large[0]) == before


def test_many_distinct_values_are_estimated_closely_in_bounded_memory():
    random = np.random.default_rng(2)
    values = np.where(random.random(120_000) < 0.3, 7, random.integers(0, 10**6, 120_000))
    chunks = [from_columns(n=part, s=part.astype("S7")) for part in np.split(values, [500, 60_000])]
    assert len(pickle.dumps(observed(Statistics(), chunks))) < 150_000
    number, string = features(*chunks).values()
    assert number["estimated"] == ["median", "quantiles", "histogram", "distinct", "top"]
    assert string["estimated"] == ["distinct", "top"]
    for found, seven in ((number, 7), (string, "7")):
        assert found["distinct"] == pytest.approx(len(np.unique(values)), rel=0.03)
        assert found["top"][0] == [seven, pytest.approx((values == 7).sum(), rel=0.01)]
    ranks = [(values <= q).mean() for q in number["quantiles"][4:]]
    assert ranks == pytest.approx(DECILES[4:], abs=0.01)
    edges, counts = number["histogram"].values()
    assert counts == pytest.approx(np.histogram(values, edges)[0], abs=1200)
    assert sum(counts) == len(values)


def test_splits_are_in_order_and_share_a_bin_for_each_small_integer():
    found = figures(
        from_rows([{"b": 5, "a": 1}], "test"),
        from_rows([{"b": 3}], "eval"),
        from_rows([{"b": 2}, {"b": 2}]),
    )
    assert list(found) == ["train", "eval", "test"]
    assert list(found["test"]["features"]) == ["a", "b"]
    assert [split["features"]["b"]["histogram"] for split in found.values()] == [
        {"edges": [2, 3, 4, 5, 6], "counts": counts}
        for counts in ([2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1])
    ]


def test_lists_gaps_odd_numbers_and_changing_types():
    rows = [
        {"list": [1, 2, 3], "x": [math.nan, math.inf, -0.0, 2.0], "nan": math.nan, "mixed": 1},
        {"list": [], "none": [], "mixed": 3},
        {"list": [4], "mixed": "three"},
        {},
    ]
    found = features(from_rows(rows))
    assert found["list"].items() >= {"present": 2, "missing": 2, "empty": 1, "values": 4}.items()
    assert found["list"]["lengths"] == {"min": 1, "max": 3, "mean": 2}
    assert found["x"].items() >= {"nan": 1, "infinite": 1, "zeros": 1, "mean": 1}.items()
    assert found["nan"]["nan"] == 1 and "mean" not in found["nan"]
    assert found["none"] == {"type": "int64", "present": 0, "missing": 4, "empty": 1}
    assert found["mixed"].items() >= {"type": "int64", "present": 3, "mean": 2}.items()


def test_long_and_binary_values_are_told_apart_but_listed_short():
    values = [b"x" * 5000 + b"a"] * 3 + [b"x" * 5000 + b"b"] * 2 + [b"\xff" * 900, b"\0\1", "é"]
    found = features(from_rows([{"v": value} for value in values]))["v"]
    assert found["distinct"] == len(dict(found["top"])) == 5
    assert [count for _, count in found["top"]] == [3, 2, 1, 1, 1]
    assert {"é", "0x0001"} <= dict(found["top"]).keys()
    assert max(len(value) for value, _ in found["top"]) < 80
    assert found["bytes"]["max"] == 5001


def test_float64_features_get_numeric_figures():
    criteria = with_manifest(CRITERIA, Schema({"x": FLOAT64}))
    rows = [{"x": np.float64(value).tobytes()} for value in (0.1, 1e300, -3)]
    found = features(from_rows(rows), criteria=criteria)["x"]
    assert found.items() >= {"type": "bytes", "min": -3, "median": 0.1, "max": 1e300}.items()


def test_a_feature_list_has_steps():
    records = [example_pb2.SequenceExample() for _ in range(2)]
    for record, steps in zip(records, (1, 4), strict=True):
        for step in range(steps):
            record.feature_lists.feature_list["x"].feature.add().int64_list.value.extend([step, 9])
    chunk = chunk_of([record.SerializeToString() for record in records], "train")
    found = features(decode_chunk(chunk, CRITERIA))["x"]
    assert (found["steps"], found["values"]) == ({"min": 1, "max": 4, "mean": 2.5}, 10)


def test_image_figures_count_grey_as_rgb_and_scale_sixteen_bits():
    random = np.random.default_rng(3)
    arrays = [
        random.integers(0, 256, (6, 8, 3), np.uint8),
        random.integers(0, 99, (6, 8, 4), np.uint8),
        random.integers(0, 65536, (9, 4), np.uint16),
    ]
    criteria = with_roles(images=("image",))
    values = [*map(png, arrays), b"broken"]
    found = features(
        *(from_rows([{"image": v}], criteria=criteria) for v in values), criteria=criteria
    )["image"]
    rgb = [a[..., :3] / 255 if a.ndim == 3 else np.dstack([a / 65535] * 3) for a in arrays]
    pixels = np.concatenate([array.reshape(-1, 3) for array in rgb])
    image = found["image"]
    assert image["mean"] == pytest.approx(pixels.mean(0))
    assert image["std"] == pytest.approx(pixels.std(0))
    assert image["per_image"]["std"] == pytest.approx(np.std([a.mean((0, 1)) for a in rgb], 0))
    assert (image["count"], image["formats"]) == (3, {"png": 3})
    assert image["channels"] == {"1": 1, "3": 1, "4": 1}
    assert image["sizes"] == [["8x6", 2], ["4x9", 1]]
    assert image["height"] == {"min": 6, "max": 9, "mean": 7}
    assert "top" not in found


def classes(rows, criteria):
    return figures(from_rows(rows, criteria=criteria), criteria=criteria)["train"].get("classes")


def test_classes_are_counted_by_name_and_once_a_record():
    criteria = with_manifest(with_roles(label="label"), Schema({}, ("cat", None, "dog")))
    rows = [{"label": ids} for ids in ([0, 2], [2, 2], [1], [-1], [7], [])]
    assert classes(rows, criteria) == {"cat": 1, "dog": 2}


def test_classes_in_anyones_shards():
    rows = [{"label": n, "text": name} for n, name in ((5, "ant"), (9, "bee"), (9, "bee"))]
    assert classes(rows, with_roles(label="label", class_name="text")) == {"ant": 1, "bee": 2}
    assert classes(rows, with_roles(class_name="text")) == {"ant": 1, "bee": 2}
    digits = [{"label": n % 10} for n in range(25)]
    assert classes(digits, with_roles(label="label")) == Counter(str(n % 10) for n in range(25))


@pytest.mark.parametrize("targets", [range(18, 90), range(0, 90_000, 1000), [0.5, 1.0]])
def test_a_regression_target_has_no_classes(targets):
    assert classes([{"label": n} for n in targets], with_roles(label="label")) is None


def test_labels_that_are_free_text_are_no_classes():
    rows = [{"label": f"caption {n}"} for n in range(200)]
    assert classes(rows, with_roles(class_name="label")) is None


def test_a_quick_run_gives_only_records_and_an_empty_split_is_listed():
    criteria = with_manifest(replace(CRITERIA, quick=True), Schema(), ["train", "val"])
    unparsed = replace(from_rows([{"x": 1}] * 3), parsed=Parsed(3, {}))
    assert figures(unparsed, criteria=criteria) == {
        "train": {"records": 3, "features": {}},
        "val": {"records": 0, "features": {}},
    }


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(0, b"cat"), (1, b"dog")] * 10 + [(1, b"cat")], {"cat": 10, "dog": 11}),
        ([(0, b"crane"), (1, b"crane"), (1, b"crane")], {"crane": 1, "crane (id 1)": 2}),
        ([(n % 2, b"%d floors" % (n % 3)) for n in range(12)], {"0": 6, "1": 6}),
    ],
)
def test_the_records_own_names_never_merge_classes(pairs, expected):
    rows = [{"label": [label], "class": [name]} for label, name in pairs]
    assert classes(rows, with_roles(label="label", class_name="class")) == expected
