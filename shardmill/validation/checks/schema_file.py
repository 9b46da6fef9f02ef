"""A TensorFlow Metadata schema, read into plain rules."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import printable
from shardmill.records.schema import WireType

_TYPES: Mapping[int, WireType] = {1: "bytes", 2: "int64", 3: "float"}
_UNCHECKED_STAGES = {
    "PLANNED",
    "ALPHA",
    "DEPRECATED",
    "DEBUG_ONLY",
    "DISABLED",
    "VALIDATION_DERIVED",
}
_SEQUENCE = "##SEQUENCE##"  # TFDV puts a SequenceExample's feature lists under this name.
# Older TFDV wrote this field, which the format has since dropped.
_DROPPED_FIELD = re.compile(r"^generate_legacy_feature_spec: *\w+", re.MULTILINE)


@dataclass(frozen=True)
class Range:
    least: float = -math.inf
    most: float = math.inf
    whole: bool = False
    allows_nan: bool = True
    allows_infinity: bool = True


@dataclass(frozen=True)
class Rule:
    is_checked: bool  # A deprecated feature may be there or not, and hold anything.
    type: WireType | None
    min_fraction: float
    min_count: int
    lengths: tuple[int, float]  # The fewest values and the most.
    domain: Range | frozenset[bytes] | None
    min_domain_mass: float
    only_in: frozenset[str]  # Environments, in lower case.
    not_in: frozenset[str]
    step_lengths: tuple[int, float]  # For a feature list: the same as `lengths`, of each step.


@dataclass(frozen=True)
class Rules:
    features: Mapping[str, Rule]
    environments: frozenset[str]

    def expects(self, name: str, split: str) -> bool:
        """A split is the environment of its name, or else TFDV's usual SERVING or TRAINING."""
        rule, split = self.features[name], split.lower()
        usual = "serving" if split == "test" and "serving" in self.environments else "training"
        environment = split if split in self.environments else usual
        if rule.only_in and environment in self.environments:
            return rule.is_checked and environment in rule.only_in
        return rule.is_checked and environment not in rule.not_in


def read_schema(path: str) -> str:
    """The text of a schema that is known to parse. `path` may be a report's folder."""
    from google.protobuf import text_format

    if storage.is_folder(path):
        path = storage.join(path, "schema.pbtxt")
    if not storage.exists(path):
        raise UsageError(f"--schema {path}: there is no such file. --report writes one.")
    content = storage.read(path)
    try:
        text = _from_binary(content) or _DROPPED_FIELD.sub("", content.decode("utf-8-sig"))
        parse_rules(text)
    except UnicodeDecodeError:
        raise UsageError(f"--schema {path} is not a schema, in text or binary form.") from None
    except text_format.ParseError as error:
        line = f", line {error.GetLine()}" if error.GetLine() else ""
        cause = printable(re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error)))[:200]
        raise UsageError(f"--schema {path}{line}: {cause}") from None
    except ValueError as error:
        raise UsageError(f"--schema {path}: {error}") from None
    return text


@functools.lru_cache(maxsize=4)
def parse_rules(text: str) -> Rules:
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    schema = text_format.Parse(text, schema_pb2.Schema())
    rules: dict[str, Rule] = {}
    for feature, is_nested in _features(schema):
        if not feature.name:
            raise ValueError("a feature has no name.")
        if feature.name in rules:
            raise ValueError(f"the feature {feature.name!r} is listed twice.")
        stage = schema_pb2.LifecycleStage.Name(feature.lifecycle_stage)
        constraints = feature.distribution_constraints
        rules[feature.name] = Rule(
            not feature.deprecated and stage not in _UNCHECKED_STAGES,
            _TYPES.get(feature.type),
            feature.presence.min_fraction,
            feature.presence.min_count,
            (0, math.inf) if is_nested else _lengths(feature),
            _domain(feature, schema),
            constraints.min_domain_mass if constraints.HasField("min_domain_mass") else 1.0,
            frozenset(name.lower() for name in feature.in_environment),
            frozenset(name.lower() for name in feature.not_in_environment),
            _step_lengths(feature),
        )
    if not rules:
        raise ValueError("it lists no feature. Name a schema.pbtxt, such as --report writes.")
    named = (rule.only_in | rule.not_in for rule in rules.values())
    return Rules(rules, frozenset(map(str.lower, schema.default_environment)).union(*named))


def _from_binary(content: bytes) -> str | None:
    from google.protobuf import message, text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    if not re.search(rb"[\x00-\x08\x0e-\x1f]", content):  # Every type's tag is such a byte.
        return None
    try:
        schema = schema_pb2.Schema.FromString(content)
    except message.DecodeError:
        return None
    return str(text_format.MessageToString(schema))


def _features(schema: Any) -> Iterator[tuple[Any, bool]]:
    for feature in schema.feature:
        if feature.name == _SEQUENCE:
            yield from ((inner, True) for inner in feature.struct_domain.feature)
        else:
            yield feature, False


def _lengths(feature: Any) -> tuple[int, float]:
    if feature.HasField("shape"):
        sizes = [dim.size for dim in feature.shape.dim]
        return (0, math.inf) if min(sizes, default=0) < 0 else (math.prod(sizes),) * 2
    levels = feature.value_counts.value_count
    if len(levels) > 1:
        return math.prod(level.min for level in levels), math.inf
    return _limits(levels[0] if levels else feature.value_count)


def _step_lengths(feature: Any) -> tuple[int, float]:
    levels = feature.value_counts.value_count
    return _limits(levels[1]) if len(levels) == 2 else (0, math.inf)


def _limits(count: Any) -> tuple[int, float]:
    return count.min, count.max if count.HasField("max") else math.inf


def _domain(feature: Any, schema: Any) -> Range | frozenset[bytes] | None:
    kind = feature.WhichOneof("domain_info")
    domain: Any = kind and getattr(feature, kind)
    if kind == "domain":
        kinds = ("string_domain", "int_domain", "float_domain")
        named = {each.name: (key, each) for key in kinds for each in getattr(schema, key)}
        if domain not in named:
            raise ValueError(f"{feature.name!r} has the domain {domain!r}, which isn't defined.")
        kind, domain = named[domain]
    if kind == "string_domain" and domain.value:
        return frozenset(value.encode() for value in domain.value)
    if kind == "bool_domain":
        words = frozenset(word.encode() for word in (domain.true_value, domain.false_value) if word)
        return words or Range(0, 1, whole=True)
    if kind not in ("int_domain", "float_domain"):
        return None
    least = domain.min if domain.HasField("min") else -math.inf
    most = domain.max if domain.HasField("max") else math.inf
    if kind == "int_domain":
        return Range(least, most, whole=True)
    return Range(least, most, False, not domain.disallow_nan, not domain.disallow_inf)
