"""The value of `--map`: a user's function, in a form that any worker can load."""

import contextlib
import functools
import hashlib
import importlib
import inspect
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from typing import Any

from shardmill.errors import UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.workers import helpers, own_code, serving
from shardmill.workers.residents import Resident

_FORMS = "FILE.py:NAME, module:NAME, or in Python a function"
_SCRIPT = "__map__"  # The module of a file whose own name is taken, or can't be imported.
_loaded: dict[bytes, Callable[..., Any]] = {}
_lock = threading.RLock()


@dataclass(frozen=True, repr=False)
class UserFunction(Resident):
    name: str  # For messages and the manifest.
    fingerprint: bytes  # Of its code, its own modules and the values that it holds.
    target: tuple[str, str] | bytes = field(compare=False)  # A module and a name, or a pickle.
    modules: tuple[own_code.Module, ...] = field(default=(), compare=False)
    folder: str = field(default="", compare=False)  # Where a script's own imports look.
    search: tuple[str, ...] = field(default=(), compare=False)  # Added to a helper's sys.path.
    files: frozenset[str] = field(default=frozenset(), compare=False)  # Of its pickled code.

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"UserFunction({self.name!r}, {self.fingerprint.hex()!r})"

    def load(self) -> Callable[..., Any]:
        """Runs the user's module, once in each process. That is meant to be a helper."""
        with _lock:
            if self.fingerprint not in _loaded:
                try:
                    _loaded[self.fingerprint] = self._import()
                except (
                    Exception,
                    SystemExit,
                ) as error:  # The launcher could, so this place differs.
                    raise UsageError(
                        f"--map: a worker can't load {self}: {self.blame(error).rstrip('.')}. Only "
                        "Python files travel with a job. Install its packages on the workers, as "
                        "--requirements_file does, and keep its data where they can read it."
                    ) from None
            return _loaded[self.fingerprint]

    def blame(self, error: BaseException) -> str:
        """The exception, and the last line of the user's own code on the way to it."""
        frames = traceback.walk_tb(error.__traceback__)
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        text = _text_of(error)
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            places.append((error.filename, error.lineno))
            text = error.msg
        what = f"{type(error).__name__}: {text}" if text else type(error).__name__
        own = self.files | {module.path for module in self.modules}
        if isinstance(self.target, tuple):  # It may be an installed one.
            own |= {getattr(sys.modules.get(self.target[0]), "__file__", None) or ""}
        for file, line in reversed(places):
            if file in own:
                return f"{self._shown(file)}, line {line}: {what}"
        return f"{self.name}: {what}"

    def _shown(self, file: str) -> str:
        if "ipykernel_" in file or file.startswith("<ipython-"):
            return f"the cell of {self.name}"
        is_beside = self.folder and file.startswith(os.path.join(self.folder, ""))
        return os.path.relpath(file, self.folder) if is_beside else os.path.basename(file)

    def _import(self) -> Any:
        serving.host_users_code()
        own_code.install(self.modules)
        # For an import by a computed name. They come last, so as to hide nothing.
        sys.path += [folder for folder in self.search if folder not in sys.path]
        if isinstance(self.target, bytes):
            return pickle.loads(self.target)
        module, name = self.target
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            if not hasattr(found, part):
                raise _no_such_name(self.name.rpartition(":")[0], found, part)
            found = getattr(found, part)
        return found


def user_function(value: Any) -> UserFunction:
    """Parses the option. The code is tried in a helper, so that none of it runs in this process."""
    if isinstance(value, UserFunction):
        return value
    if isinstance(value, str | os.PathLike):
        function = _from_text(os.fsdecode(value))
    elif callable(value):
        function = _from_callable(value)
    else:
        raise ValueError(f"expected {_FORMS}, not {value!r}.")
    here = [os.getcwd()] if any(map(own_code.is_working_folder, sys.path)) else []
    function = replace(function, search=tuple(filter(None, [function.folder, *here])))
    try:
        imported, found = helpers.call_fresh(helpers.PATIENCE, _try_out, function)
    except helpers.HelperCrashed as crash:
        if crash.ending == "disturbed":
            raise
        raise ValueError(f"{function.name}: loading it ended Python ({crash.cause}).") from None
    modules = own_code.gather(imported, function.folder, function.modules)
    digest = hashlib.sha256(function.fingerprint + found)
    for module in modules:
        digest.update(f"{module.name} {len(module.source)}:".encode() + module.source)
    return replace(function, fingerprint=digest.digest(), modules=modules)


def _from_text(text: str) -> UserFunction:
    place, _, name = text.strip().rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"expected {_FORMS}, not {text!r}.")
    if "://" in place:
        raise ValueError(f"{place}: give a file on this machine. It is sent to the workers.")
    is_file = place.endswith(".py") or not all(part.isidentifier() for part in place.split("."))
    if is_file:
        folder, script = _script(os.path.expanduser(place))
        module, modules = script.name, own_code.gather((), folder, [script])
        place = os.path.basename(place)
    else:
        folder, module = _folder_of(place), place
        modules = own_code.gather([module], folder)
    return UserFunction(
        f"{place}:{name}", f"{module}:{name}".encode(), (module, name), modules, folder
    )


def _script(path: str) -> tuple[str, own_code.Module]:
    folder, file = os.path.split(os.path.realpath(path))
    if file.endswith(".ipynb"):
        raise ValueError(f"{path}: from a notebook, pass the function itself, as map=NAME.")
    stem = file.removesuffix(".py")
    elsewhere = own_code.find(stem, "")
    is_taken = elsewhere and not own_code.is_own(stem, elsewhere.origin or "")
    is_free = stem.isidentifier() and not is_taken and not stem.startswith("__")
    try:
        return folder, own_code.read(stem if is_free else _SCRIPT, os.path.join(folder, file))
    except FileNotFoundError:
        near = did_you_mean(file, (f"{name}.py" for name in _modules_in(folder)))
        raise ValueError(f"{path}: no such file.{near}") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None


def _folder_of(module: str) -> str:
    """The working folder, if the module is there. Otherwise nothing is imported from it."""
    top, here = module.partition(".")[0], os.getcwd()
    spec = own_code.find(top, here)
    if spec is None:
        raise ValueError(f"no module is named {top}.{did_you_mean(top, _modules_in(here))}")
    places = spec.submodule_search_locations or [spec.origin or ""]
    if here not in map(os.path.dirname, places):
        return ""
    installed = PathFinder.find_spec(
        top, [p for p in sys.path if not own_code.is_working_folder(p)]
    )
    if installed and installed.origin and own_code.is_installed(installed.origin):
        raise ValueError(  # The working folder may be a source, whose files are never run unasked.
            f"{top} is both installed and in the working folder. Give the path of the file that "
            "you mean, as FILE.py:NAME."
        )
    return here


def _modules_in(folder: str) -> list[str]:
    try:
        return [name.removesuffix(".py") for name in os.listdir(folder) if name.endswith(".py")]
    except OSError:
        return []


def _from_callable(function: Callable[..., Any]) -> UserFunction:
    from shardmill.config import captured

    named = _definition(function)
    name = named.__qualname__.rpartition("<locals>.")[2]
    try:
        pickled, by_value = captured.pickled(function, getattr(named, "__module__", None) or "")
        held = captured.Captured(function, by_value)
    except Exception as error:  # An object's own way of pickling may raise anything.
        raise ValueError(
            f"{name} can't be sent to the workers ({type(error).__name__}: {error}). Create that "
            "object inside the function, or put both in a file and give FILE.py:NAME."
        ) from None
    files = frozenset(file for file in held.files if not own_code.is_installed(file))
    modules = own_code.gather(held.modules, "")
    return UserFunction(name, held.digest, pickled, modules, files=files)


def _definition(function: Any) -> Any:
    """The function or the class in which a callable's code is written."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function)


def _try_out(function: UserFunction) -> tuple[list[str], bytes]:
    """Load it and check it. Gives the modules that this imported, and what else it showed."""
    before = set(sys.modules)
    try:
        loaded = function._import()
    except UsageError:
        raise
    except BaseException as error:
        raise ValueError(function.blame(error)) from None
    _check_signature(function.name, loaded)
    imported = sorted(set(sys.modules) - before)
    digest = hashlib.sha256()
    home = sys.modules.get(getattr(_definition(loaded), "__module__", None) or "")
    if (file := getattr(home, "__file__", None)) and own_code.is_installed(file):
        with contextlib.suppress(OSError), open(file, "rb") as source:
            digest.update(source.read())
    if isinstance(function.target, tuple):  # Its module may have read a file, or a variable.
        from shardmill.config.captured import Captured

        with contextlib.suppress(Exception):  # It needn't be picklable.
            own = [module.name for module in function.modules]
            digest.update(Captured(loaded, own, only_data=True).digest)
    return imported, digest.digest()


def _check_signature(name: str, function: Any) -> None:
    if not callable(function):
        raise ValueError(f"{name} is of the type {type(function).__name__}, not a function.")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ValueError(f"{name} is async. Give a plain function, which may call asyncio.run.")
    if inspect.isclass(function) and any("__call__" in vars(base) for base in function.__mro__):
        raise ValueError(f"{name} is a class. Give an object of it.")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Some compiled functions don't tell.
        return
    try:
        signature.bind({})
    except TypeError as error:
        raise ValueError(f"{name} must take one argument, the record: {error}.") from None


def _no_such_name(place: str, owner: Any, name: str) -> UsageError:
    members = getattr(owner, "__dict__", {})
    functions = [key for key, item in members.items() if callable(item) and key[0] != "_"]
    others = f" It has {listed(functions)}." if functions else ""
    return UsageError(f"{place} has no {name}.{did_you_mean(name, functions) or others}")


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
