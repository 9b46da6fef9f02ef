"""A wheel for remote workers, rebuilt from the installed files.

It needs no checkout and no build tool, so it is the same for every way of installing.
"""

import base64
import hashlib
import importlib
import importlib.metadata
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

# In an editable install, the last two lie beside the first.
_PACKAGES = ("shardmill", "shardmill.pipelines", "shardmill.transforms")
_EXTRAS = ("arrayrecord", "audio", "aws", "gcp", "sql", "video")
_NOT_FOR_WORKERS = "tensorflow"


def build_wheel(folder: str) -> str:
    """Write the wheel into `folder`, and give its path."""
    version = importlib.metadata.version("shardmill")
    info = f"shardmill-{version}.dist-info"
    files = dict(_package_files())
    files[f"{info}/METADATA"] = _lines(
        "Metadata-Version: 2.1",
        "Name: shardmill",
        f"Version: {version}",
        *(f"Requires-Dist: {pin}" for pin in worker_pins()),
    )
    files[f"{info}/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Generator: shardmill", "Root-Is-Purelib: true", "Tag: py3-none-any"
    )
    listing = (f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items())
    files[f"{info}/RECORD"] = _lines(*listing, f"{info}/RECORD,,")
    path = Path(folder, f"shardmill-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # Its fixed date lets Beam's artifact cache hit.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return str(path)


def worker_pins() -> list[str]:
    """What workers need, at the versions installed here, so that they write the same bytes.

    What only Beam and its libraries need is left as the worker's image has it.
    """
    direct: list[Requirement] = []
    for extra in ("", *_EXTRAS):
        needs = [need for need in _needs("shardmill", [extra]) if need.name != _NOT_FOR_WORKERS]
        if not extra or all(_version(need.name) for need in needs):
            direct += needs
    beams = _with_all_below(need for need in direct if need.name == "apache-beam")
    names = (_with_all_below(direct) - beams) | {canonicalize_name(need.name) for need in direct}
    return [f"{name}=={version}" for name in sorted(names) if (version := _version(name))]


def _package_files() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        root = Path(importlib.import_module(package).__path__[0])
        for path in sorted(root.rglob("*")):
            parts = path.relative_to(root).parts
            is_litter = any(part.startswith(".") or part == "__pycache__" for part in parts)
            if path.is_file() and not is_litter:
                yield "/".join([*package.split("."), *parts]), path.read_bytes()


def _needs(name: str, extras: Iterable[str] = ()) -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires(name) or ())
    settings = [{"extra": extra} for extra in ("", *extras)]
    return [need for need in needs if not need.marker or any(map(need.marker.evaluate, settings))]


def _with_all_below(needs: Iterable[Requirement]) -> set[str]:
    seen: set[tuple[str, frozenset[str]]] = set()
    waiting = list(needs)
    while waiting:
        need = waiting.pop()
        key = canonicalize_name(need.name), frozenset(need.extras)
        if key not in seen and _version(need.name):
            seen.add(key)
            waiting += _needs(need.name, need.extras)
    return {name for name, _ in seen}


def _version(name: str) -> str | None:
    """Without a local build's `+suffix`, which no index serves."""
    try:
        return Version(importlib.metadata.version(name)).public
    except importlib.metadata.PackageNotFoundError:
        return None


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
