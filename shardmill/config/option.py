"""How an option is declared, and how its three spellings become one checked value."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from shardmill.errors import UsageError, did_you_mean

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Option:
    parse: Callable[[Any], Any]  # Takes a flag's text or a Python value; raises ValueError.
    group: str
    help: str
    metavar: str | None = None
    flag: Literal["value", "optional", "repeated", "switch", "negated", "none"] = "value"


def option(default: T, *arguments: Any, **keywords: Any) -> T:
    """A dataclass field that carries its Option."""
    return dataclasses.field(default=default, metadata={"option": Option(*arguments, **keywords)})


def declared_options(cls: type) -> dict[str, Option]:
    return {
        field.name: field.metadata["option"] for field in dataclasses.fields(cls) if field.metadata
    }


def options_of(cls: type) -> dict[str, Option]:
    """With those that source formats add."""
    added: dict[str, Option] = getattr(cls, "added_options", dict)()
    return declared_options(cls) | added


def flag_for(name: str) -> str:
    # A trailing underscore is only there to get past a Python keyword.
    return "--" + name.rstrip("_").replace("_", "-")


def parse_options(
    cls: type, given: Mapping[str, Any], spell: Callable[[str], str] = str
) -> dict[str, Any]:
    """Check each value. `spell` writes an option's name as the user did, for messages."""
    known, declared = options_of(cls), declared_options(cls)
    parsed: dict[str, Any] = {}
    for key, value in given.items():
        name = f"{key}_" if f"{key}_" in known else key
        if name not in known:
            suggestion = did_you_mean(str(key).replace("-", "_"), known)
            raise UsageError(f"{spell(key)}: no such option.{suggestion}")
        if value is not None:
            into = parsed if name in declared else parsed.setdefault("format_options", {})
            try:
                into[name] = known[name].parse(value)
            except (TypeError, ValueError) as error:
                raise UsageError(f"{spell(key)}: {error}") from None
    return parsed
