"""stats.pb and schema.pbtxt: the figures as TensorFlow Metadata, which TFDV and TFX read."""

from collections import Counter
from itertools import pairwise
from typing import Any

from shardmill.validation.criteria import Criteria
from shardmill.validation.figures import FeatureFigures, SplitFigures, Splits, Spread
from shardmill.validation.roles import is_identifier
from shardmill.validation.statistics import top

SCHEMA_TYPES = {"int64": "INT", "float": "FLOAT", "bytes": "BYTES"}
_DEFAULT_SLICE = "All Examples"  # TFDV refuses several data sets unless one has this name.
_ENOUGH = 20  # Records, before what they have in common is taken for a rule.
_Message = dict[str, Any]  # A protobuf message, as its constructor takes it.


def stats_proto(splits: Splits, together: SplitFigures | None = None) -> bytes:
    """A DatasetFeatureStatisticsList, with a data set for each split, and one of all `together`."""
    from tensorflow_metadata.proto.v0 import statistics_pb2

    datasets = [
        {
            "name": name,
            "num_examples": split["records"],
            "features": [_statistics(*item) for item in split["features"].items()],
        }
        for name, split in (splits | ({_DEFAULT_SLICE: together} if together else {})).items()
    ]
    found = statistics_pb2.DatasetFeatureStatisticsList(datasets=datasets)
    return bytes(found.SerializeToString(deterministic=True))


def schema_text(splits: Splits, criteria: Criteria) -> str:
    """A Schema that this data fits, and that more of its kind should."""
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    names = sorted({name for split in splits.values() for name in split["features"]})
    features = [_expectation(name, splits, criteria) for name in names]
    schema = schema_pb2.Schema(feature=features)
    if any("not_in_environment" in feature for feature in features):
        schema.default_environment.extend(splits)
    return str(text_format.MessageToString(schema, as_utf8=True))


def _statistics(name: str, feature: FeatureFigures) -> _Message:
    found: _Message = {"path": {"step": [name]}}
    common = {"common_stats": _common(feature)}
    if feature["type"] != "bytes":
        kind = SCHEMA_TYPES[feature["type"]]
        return found | {"type": kind, "num_stats": common | _numeric(feature)}
    sizes = feature.get("bytes", {"min": 0, "max": 0, "mean": 0})
    if "top" not in feature or "nan" in feature:  # Images, arrays and float64.
        stored = {"min_num_bytes": sizes["min"], "max_num_bytes": sizes["max"]}
        stored |= {"avg_num_bytes": sizes["mean"], "max_num_bytes_int": sizes["max"]}
        return found | {"type": "BYTES", "bytes_stats": common | stored}
    ranks = [
        {"low_rank": rank, "high_rank": rank, "label": value, "sample_count": count}
        for rank, (value, count) in enumerate(feature["top"])
    ]
    strings = {
        "unique": feature["distinct"],
        "avg_length": sizes["mean"],
        "top_values": [{"value": value, "frequency": n} for value, n in feature["top"][:20]],
        "rank_histogram": {"buckets": ranks},
    }
    return found | {"type": "STRING", "string_stats": common | strings}


def _common(feature: FeatureFigures) -> _Message:
    """To TFDV an empty list is present."""
    empty = feature.get("empty", 0)
    lengths = feature.get("lengths", {"min": 0, "max": 0, "mean": 0})
    total = round(lengths["mean"] * feature["present"])
    found: _Message = {
        "num_non_missing": feature["present"] + empty,
        "num_missing": feature["missing"] - empty,
        "min_num_values": 0 if empty else lengths["min"],
        "max_num_values": lengths["max"],
        "avg_num_values": total / max(feature["present"] + empty, 1),
        "tot_num_values": total,
    }
    if "steps" in feature and "step_lengths" in feature:  # Two levels, as the schema has.
        records = found["num_non_missing"]
        steps = round(feature["steps"]["mean"] * records)
        found["presence_and_valency_stats"] = [
            {
                "num_non_missing": count,
                "min_num_values": spread["min"],
                "max_num_values": spread["max"],
                "tot_num_values": inner,
            }
            for count, spread, inner in (
                (records, feature["steps"], steps),
                (steps, feature["step_lengths"], total),
            )
        ]
    return found


def _numeric(feature: FeatureFigures) -> _Message:
    nan = feature.get("nan", 0)
    if "histogram" not in feature:
        return {"histograms": [{"num_nan": nan}]}

    def histogram(kind: str, edges: list[float], counts: list[Any]) -> _Message:
        buckets = [
            {"low_value": float(low), "high_value": float(high), "sample_count": count}
            for (low, high), count in zip(pairwise(edges), counts, strict=True)
        ]
        return {"type": kind, "num_nan": nan, "buckets": buckets}

    edges, counts = feature["histogram"]["edges"], feature["histogram"]["counts"]
    return {
        "mean": feature["mean"],
        "std_dev": feature["std"],
        "num_zeros": feature["zeros"],
        "min": float(feature["min"]),
        "median": float(feature["median"]),
        "max": float(feature["max"]),
        "histograms": [
            histogram("STANDARD", edges, counts),
            histogram("QUANTILES", feature["quantiles"], [sum(counts) / 10] * 10),
        ],
    }


def _expectation(name: str, splits: Splits, criteria: Criteria) -> _Message:
    seen = [split["features"][name] for split in splits.values() if name in split["features"]]
    kind = max(seen, key=lambda feature: feature["present"])["type"]
    found: _Message = {"name": name, "type": SCHEMA_TYPES[kind]}
    if (
        criteria.roles.boxes and name in criteria.roles.boxes.features
    ):  # An image may have no object.
        is_name = kind == "bytes" and name == criteria.roles.boxes.class_name
        return found | (_string_domain(seen, criteria.labels) if is_name else {})
    present = sum(feature["present"] for feature in seen)
    missing = sum(feature["missing"] for feature in seen)
    lacking = [key for key, s in splits.items() if s["records"] and name not in s["features"]]
    # A split may lack a rare feature by chance, but not one that the others always have.
    if lacking and not missing:
        found["not_in_environment"] = lacking
    if not missing:
        found["presence"] = {"min_fraction": 1.0, "min_count": 1}
    elif present >= max(_ENOUGH, missing / 10):
        found["presence"] = {"min_count": 1}

    length = _fixed_length(name, seen, criteria)
    least = 0 if any("empty" in feature for feature in seen) else length or 1
    if steps := [feature["step_lengths"] for feature in seen if "step_lengths" in feature]:
        found["value_counts"] = {"value_count": [{"min": least}, _step_limits(steps, seen)]}
    elif length and not missing:
        found["shape"] = {"dim": [{"size": length}]}
    elif limits := {key: n for key, n in (("min", least), ("max", length)) if n}:
        found["value_count"] = limits

    if name == criteria.roles.label and criteria.labels:
        if all(0 <= f.get("min", 0) <= f.get("max", 0) < len(criteria.labels) for f in seen):
            found["int_domain"] = {
                "min": 0,
                "max": len(criteria.labels) - 1,
                "is_categorical": True,
            }
    elif kind == "bytes" and not is_identifier(name, splits, criteria.roles):
        found |= _string_domain(seen, criteria.labels if name == criteria.roles.class_name else ())
    return found


def _step_limits(steps: list[Spread], seen: list[FeatureFigures]) -> _Message:
    least, most = min(step["min"] for step in steps), max(step["max"] for step in steps)
    values = sum(feature.get("values", 0) for feature in seen)
    is_fixed = least == most and (most == 1 or values >= _ENOUGH * most > 0)
    return {"min": least, "max": most} if is_fixed else {"min": min(least, 1)}


def _fixed_length(name: str, seen: list[FeatureFigures], criteria: Criteria) -> int | None:
    spreads = [feature["lengths"] for feature in seen if "lengths" in feature]
    lengths = {end for spread in spreads for end in (spread["min"], spread["max"])}
    if len(lengths) != 1 or any("steps" in feature for feature in seen) or "/object/" in name:
        return None
    length = int(lengths.pop())
    stated = criteria.manifest.schema.features.get(name) if criteria.manifest else None
    is_single = length == 1 and not (stated and stated.is_list)
    return length if is_single or sum(f["present"] for f in seen) >= _ENOUGH else None


def _string_domain(seen: list[FeatureFigures], labels: tuple[str | None, ...]) -> _Message:
    """Only for a few values that all recur, since a new one is then a surprise."""
    counts: Counter[str] = Counter()
    for feature in (feature for feature in seen if feature["present"]):
        if "nan" in feature or not top.lists_every_value(feature):
            return {}
        counts.update({str(value): count for value, count in feature["top"]})
    if not counts or any(top.may_be_respelled(value) for value in counts):
        return {}
    if names := set(filter(None, labels)):
        return {"string_domain": {"value": sorted(names | counts.keys())}}
    domain = {"string_domain": {"value": sorted(counts)}}
    if min(counts.values()) >= 5 and counts.total() >= _ENOUGH:
        return domain
    # Values seen once or twice mean that there are others, about as rare, yet to be seen.
    rare = sum(count for count in counts.values() if count <= 2)
    if max(rare, 1) <= counts.total() / 500:
        return domain | {"distribution_constraints": {"min_domain_mass": 0.99}}
    return {}
