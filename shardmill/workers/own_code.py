"""The user's own modules, as opposed to installed ones: finding them, and importing copies of them.

The copies travel with the job. So a worker needs none of the files, and an edit during a run
changes nothing.
"""

import contextlib
import dis
import functools
import importlib.abc
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType
from typing import Any


@dataclass(frozen=True)
class Module:
    name: str
    path: str  # Where the launcher found it. A folder, for a package with no `__init__.py`.
    source: bytes
    is_package: bool = False

    def compiled(self) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


def is_own(name: str, path: str) -> bool:
    top = name.partition(".")[0]
    is_known = top == "shardmill" or top in sys.stdlib_module_names
    return not (is_known or is_installed(path))


def is_installed(path: str) -> bool:
    parts = path.split(os.sep)
    return "site-packages" in parts or "dist-packages" in parts or path.startswith(_libraries())


def is_working_folder(path: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samefile(path or ".", ".")
    return False


@functools.cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def read(name: str, path: str, is_package: bool = False) -> Module:
    with open(path, "rb") as file:
        return Module(name, os.path.abspath(path), file.read(), is_package)


def gather(names: Iterable[str], folder: str, known: Iterable[Module] = ()) -> tuple[Module, ...]:
    """The own modules among these, and all they import, even inside a function. None is run."""
    found = {module.name: module for module in known}
    waiting = [*names, *(name for module in found.values() for name in _imported_by(module))]
    specs: dict[str, ModuleSpec | None] = {}
    while waiting:
        name = waiting.pop()
        if name in specs or name in found:
            continue
        parent = name.rpartition(".")[0]
        if parent and parent not in specs and parent not in found:
            waiting += [name, parent]
            continue
        if parent:
            package = specs.get(parent) if parent in found else None
            spec = (
                _find_in(name, list(package.submodule_search_locations or ())) if package else None
            )
        else:
            spec = find(name, folder)
        specs[name] = spec
        if spec and (module := _copy(name, spec)):
            found[name] = module
            waiting += _imported_by(module)
    return tuple(found[name] for name in sorted(found))


def find(name: str, folder: str) -> ModuleSpec | None:
    """A top-level module, for a script in `folder`. A bare folder never hides a real package."""
    if not name.isidentifier() or name == "__main__":
        return None
    beside = _find_in(name, [folder]) if folder and name not in sys.stdlib_module_names else None
    if beside and beside.origin:
        return beside
    with contextlib.suppress(ImportError, ValueError):
        return importlib.util.find_spec(name) or beside
    return beside


def _find_in(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    # By its last part, since a bare folder's full name would need its parent to be imported.
    spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
    if spec and not spec.origin:  # Its list would follow sys.path.
        places = (os.path.join(folder, spec.name) for folder in folders)
        spec.submodule_search_locations = list(filter(os.path.isdir, places))
    return spec


def _copy(name: str, spec: ModuleSpec) -> Module | None:
    folders = list(spec.submodule_search_locations or ())
    if not spec.origin:
        is_ours = folders and all(is_own(name, folder) for folder in folders)
        return Module(name, os.path.abspath(folders[0]), b"", True) if is_ours else None
    if spec.origin.endswith(".py") and is_own(name, spec.origin) and os.path.isfile(spec.origin):
        return read(name, spec.origin, bool(folders))
    return None


def _imported_by(module: Module) -> list[str]:
    package = module.name if module.is_package else module.name.rpartition(".")[0]
    try:
        return list(imports_in(module.compiled(), package))
    except (SyntaxError, ValueError):  # It is reported if the module is really imported.
        return []


def imports_in(code: CodeType, package: str = "") -> Iterator[str]:
    """Every name that an import statement in the code could mean."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                yield name
                yield from (f"{name}.{member}" for member in members.argval or ())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_in(constant, package)


class _Copies(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (module := self.modules.get(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=module.path)
        spec.has_location = True
        if module.is_package:  # Its compiled parts and its data stay on the disk.
            is_bare = not module.path.endswith(".py")
            folder = module.path if is_bare else os.path.dirname(module.path)
            spec.submodule_search_locations = [folder]
        return spec

    def get_filename(self, name: str) -> str:
        return self.modules[name].path

    def get_data(self, path: str) -> bytes:
        for module in self.modules.values():
            if module.path == path:
                return module.source
        with open(path, "rb") as file:
            return file.read()


_copies = _Copies()


def install(modules: Iterable[Module]) -> None:
    """From now on, this process imports these copies, in place of any earlier ones."""
    for module in modules:
        _copies.modules[module.name] = module
        if getattr(sys.modules.get(module.name), "__loader__", None) is _copies:
            del sys.modules[module.name]
    if _copies.modules and _copies not in sys.meta_path:
        sys.meta_path.insert(0, _copies)
