"""The registry of source formats: what a call must know of each, before any is opened.

A format is declared as `FORMAT`, in a folder of `shardmill.sources` or in a file there named
`*_format.py`, or else by another package's entry point. Declarations are cheap to import. The
detection, listing and reading are in the `Source` class that each one names.
"""

import functools
import importlib
import pkgutil
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardmill import messages
from shardmill.config import values
from shardmill.config.option import Option, flag_for

ENTRY_POINTS = "shardmill.formats"
_BUILT_IN = "shardmill.sources"
_NO_OPTION = ("config", "format_options", "from", "help", "json", "no_shuffle", "output", "source")


@dataclass(frozen=True)
class Format:
    name: str
    source: str  # Its Source, as "module:Class".
    rank: int = 100  # Its place in lists, and its turn in detection.
    is_named: Callable[[str], bool] = lambda name: False  # Whether a file's name says it is one.
    has_strays: bool = False  # Whether a few files of other formats among its own are skipped.
    is_choice: bool = True  # False where only another option can choose it.
    takes: tuple[str, ...] = ()  # Which apply to it, of the options that only some formats have.
    options: Mapping[str, Option] = field(default_factory=dict)  # Those that it adds.
    hint: str = ""  # Follows the refusal of an option.
    noun: str = ""  # What messages call such a source, if not by the format's name.
    layouts: tuple[str, ...] = ("default",)  # What --layout may be. The first is its own.
    first_id: int = 0  # The lowest class id.
    has_background: bool = True  # False where a class list's first line is always a class.
    ignored_class: str = ""  # A line of a class list that takes no id.
    gives_way: bool = False  # Whether it is detected only where no other format fits.
    is_annotated: bool = False  # An image can have many classes.
    reader: Any = None  # For its Source, where several formats share one.

    def takes_option(self, name: str) -> bool:
        return name in self.takes or name in self.options


@dataclass
class Registry:
    formats: dict[str, Format] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # Why a plug-in is left out, by name.

    @property
    def choices(self) -> list[str]:
        return [name for name, format in self.formats.items() if format.is_choice]

    @property
    def options(self) -> dict[str, Option]:
        return {n: o for format in self.formats.values() for n, o in format.options.items()}

    def choose(self, value: Any) -> str:
        """Parses --format."""
        if (name := str(value).lower()) in self.faults and name not in self.formats:
            raise ValueError(self.faults[name])
        return values.choice(*self.choices)(value)

    def add(self, format: Format, core_options: Collection[str]) -> None:
        if format.name in self.formats:
            raise ValueError(f"the name {format.name} is taken")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", format.name):
            raise ValueError("a format's name has only small letters, digits, - and _")
        for name, option in format.options.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]*(?<!_)", name):
                raise ValueError(f"the option {name!r} isn't named like a Python keyword argument")
            if name in (*core_options, *_NO_OPTION) or self.options.get(name, option) != option:
                raise ValueError(f"the option {flag_for(name)} is taken")
        self.formats[format.name] = format


@functools.cache
def discover(core_options: frozenset[str]) -> Registry:
    """Ours first, so that a plug-in can replace nothing."""
    from importlib.metadata import entry_points

    registry = Registry()
    for format in sorted(_built_in(), key=lambda format: (format.rank, format.name)):
        registry.add(format, core_options)
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            format = entry.load()
            if not isinstance(format, Format):
                raise ValueError("it isn't made by shardmill.formats.record_format")
            registry.add(format, core_options)
        except Exception as error:  # Another package's code can fail in any way.
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            package = entry.dist.name if entry.dist else entry.module
            fault = (
                f"The format {entry.name} from {package} ({entry.value}) is left out: "
                f"{cause.rstrip('.')}. Update or uninstall {package}."
            )
            registry.faults[entry.name] = fault
            messages.warn(fault)
    return registry


def _built_in() -> Iterator[Format]:
    for module in pkgutil.iter_modules(importlib.import_module(_BUILT_IN).__path__):
        if module.ispkg or module.name.endswith("_format"):
            declared = vars(importlib.import_module(f"{_BUILT_IN}.{module.name}"))
            yield from [declared["FORMAT"]] if "FORMAT" in declared else declared.get("FORMATS", ())
