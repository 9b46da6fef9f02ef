"""A callable with every value that it holds: as a pickle, and as a hash."""

import contextlib
import dis
import functools
import hashlib
import io
import marshal
import pickle
import sys
import threading
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from shardmill.workers import own_code

# Caches that come and go with use, and places in a file.
_NOISE = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl", "__doc__"}
_DATA = {"builtins", "collections", "datetime", "functools", "numpy", "re", "types"}
_CACHE = type(functools.cache(len))
_lock = threading.Lock()


def pickled(function: Any, home: str) -> tuple[bytes, set[str]]:
    """Also gives the importable modules whose functions and classes were pickled whole.

    The function's own module is one where it can be, so that its globals have today's values.
    """
    module = sys.modules.get(home)
    file = getattr(module, "__file__", None)
    with _lock:
        whole = set(cloudpickle.list_registry_pickle_by_value())
        if file and own_code.is_own(home, file) and home not in {"__main__", *whole}:
            cloudpickle.register_pickle_by_value(module)
            try:
                with contextlib.suppress(Exception):  # A worker's import makes such a global anew.
                    return _dumps(function), {home, *whole}
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        return _dumps(function), whole


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle may leave out the name of its file.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, functools.cached_property):  # It has a lock, before Python 3.12.
            return type(value), (value.func,), {"attrname": value.attrname}
        whole = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        if _is_cache(value) and (value.__module__ in whole or "<locals>" in value.__qualname__):
            return _cached, (value.__wrapped__, value.cache_parameters())  # Else only its name.
        return super().reducer_override(value)


def _dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _is_cache(value: Any) -> bool:
    return isinstance(value, _CACHE)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Captured:
    """The pickle's own hash won't do. That differs between processes, by the order of sets, the
    ids that cloudpickle gives to classes, and the names of a notebook's cells.

    With `only_data`, a library's objects count by their type alone. A model that an import has just
    built would be slow to hash, and never twice the same.
    """

    def __init__(self, function: Any, by_value: Collection[str], only_data: bool = False) -> None:
        self._only_data = only_data
        self.modules: set[str] = set()  # Those that it refers to, or imports.
        self.files: set[str] = set()  # Of the code that is pickled whole.
        self._by_value = {"__main__", *by_value}
        self._seen: dict[int, tuple[int, Any]] = {}
        self.digest = self._hash(function)

    def _hash(self, root: Any) -> bytes:
        digest, waiting = hashlib.sha256(), [root]
        while waiting:
            value = waiting.pop()
            kind = type(value)
            if kind in (bytes, bytearray, pickle.PickleBuffer):
                data = value.raw() if kind is pickle.PickleBuffer else value
                digest.update(b"%d bytes" % len(data))
                digest.update(data)
            elif value is None or kind in (str, float, bool, complex):
                digest.update(f"{value!a},".encode())
            elif kind is int:
                digest.update(b"%#x," % value)
            elif kind not in (tuple, frozenset) and id(value) in self._seen:
                digest.update(b"@%d," % self._seen[id(value)][0])
            else:
                if kind not in (tuple, frozenset):
                    self._seen[id(value)] = len(self._seen), value
                parts = self._parts(value)
                digest.update(f"{kind.__name__}({len(parts)}".encode())
                waiting += parts
        return digest.digest()

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list):
            return list(value)
        if type(value) is dict:
            return [*value, *value.values()]
        if isinstance(value, set | frozenset):
            return sorted(map(self._hash_apart, value))
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, CodeType):
            self.files.add(value.co_filename)
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_consts, counts, names]
        if isinstance(value, FunctionType | type):
            if self._is_imported(value):
                self.modules.add(value.__module__)
                return [value.__module__, value.__qualname__]
            return self._class(value) if isinstance(value, type) else self._function(value)
        return self._reduced(value)

    def _hash_apart(self, value: Any) -> bytes:
        """So that the order in which a set's members are met leaves no trace."""
        count = len(self._seen)
        digest = self._hash(value)
        while len(self._seen) > count:
            self._seen.popitem()
        return digest

    def _is_imported(self, value: Any) -> bool:
        found: Any = sys.modules.get(value.__module__)
        for part in value.__qualname__.split("."):
            found = getattr(found, part, None)
        is_builtin = value.__module__ == "builtins"
        return is_builtin or (found is value and value.__module__ not in self._by_value)

    def _function(self, function: FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        self.modules.update(own_code.imports_in(code, scope.get("__package__") or ""))
        used = {name: scope[name] for name in sorted(set(_globals_in(code))) if name in scope}
        cells = [_contents(cell) for cell in function.__closure__ or ()]
        return [code, used, cells, function.__defaults__, function.__kwdefaults__, vars(function)]

    def _class(self, cls: type) -> list[Any]:
        members = {name: item for name, item in sorted(vars(cls).items()) if name not in _NOISE}
        for slot in members.get("__slots__", ()):
            members.pop(slot, None)
        return [cls.__qualname__, cls.__bases__, members]

    def _reduced(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind.__name__ == "TypeVar":  # cloudpickle gives each a random id.
            return [value.__name__]
        if _is_cache(value):
            return [value.__wrapped__]
        if isinstance(value, functools.cached_property):
            return [value.func]
        is_data = kind.__module__ in _DATA or kind.__module__ in self._by_value
        if self._only_data and not is_data:
            return []
        reduce = cloudpickle.Pickler.dispatch_table.get(kind)
        try:
            parts = reduce(value) if reduce else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except TypeError:  # It has been pickled, so this is a part that its owner leaves out.
            return [kind]
        if isinstance(parts, str):
            self.modules.add(module := getattr(value, "__module__", None) or "builtins")
            return [module, parts]
        return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _globals_in(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not yet assigned.
        return None
