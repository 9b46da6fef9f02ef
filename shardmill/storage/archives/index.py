"""The folders, files and links that unpacking an archive would make."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from shardmill import limits
from shardmill.storage.archives.packed import Listed, Member, Packed

_MEMBER = struct.Struct("<QQQIH")  # A tuple of numbers would take three times the memory.
_MOST_LINKS = 40  # In one path, as on Linux.
_LONGEST_PATH = 4096
_ROOT = re.compile(r"([A-Za-z]:)?/")


@dataclass(slots=True)
class Link:
    member: Member
    target: str | None


Node = dict[str, "Node"] | bytes | Link | None  # None is a device or a pipe.


def member_of(node: bytes) -> Member:
    return Member(*_MEMBER.unpack(node))


class Index:
    def __init__(self, packed: Packed, read_link: Callable[[Member], str]) -> None:
        self.root: dict[str, Node] = {}
        self.outside: list[str] = []  # Names that can't be unpacked within a folder.
        self.repeated: list[str] = []
        self._packed, self._read_link, self._count = packed, read_link, 0

    def add(self, listed: Listed) -> None:
        self._note()
        names = _names(listed.name)
        if names is None or not (names or listed.kind == "folder"):
            self.outside.append(listed.name)
            return
        folder = self.root
        for name in names if listed.kind == "folder" else names[:-1]:
            if not isinstance(below := folder.get(name), dict):
                if name in folder:  # It would be written through a link, or below a file.
                    self.outside.append(listed.name)
                    return
                self._note()
                below = folder[name] = {}
            folder = below
        if listed.kind == "folder":
            return
        if isinstance(folder.get(names[-1]), dict):
            self.outside.append(listed.name)
            return
        node = self._node(listed)
        if folder.get(names[-1], node) != node:
            self.repeated.append(listed.name)
        folder[names[-1]] = node

    def find(self, path: str) -> tuple[list[str], Node]:
        """Where it really is, once links are followed. KeyError if that is nowhere inside."""
        waiting, links = path.split("/")[::-1], 0
        names: list[str] = []
        nodes: list[Node] = [self.root]
        while waiting:
            name, folder = waiting.pop(), nodes[-1]
            if not isinstance(folder, dict) or (name == ".." and not names):
                raise KeyError(path)
            if name == "..":
                del names[-1], nodes[-1]
            elif name in ("", "."):
                continue
            elif isinstance(node := folder[name], Link):
                if node.target is None:
                    is_short = node.member.size <= _LONGEST_PATH
                    node.target = self._read_link(node.member) if is_short else ""
                if (links := links + 1) > _MOST_LINKS or node.target[:1] in ("", "/"):
                    raise KeyError(path)
                waiting += node.target.split("/")[::-1]
            else:
                names.append(name)
                nodes.append(node)
        return names, nodes[-1]

    def _node(self, listed: Listed) -> Node:
        if listed.kind == "link":
            return Link(listed.member, listed.target)
        if listed.kind != "hard_link":
            return _MEMBER.pack(*listed.member) if listed.kind == "file" else None
        node: Node = self.root
        for name in _names(listed.target or "") or ():
            node = node.get(name) if isinstance(node, dict) else None
        return node if isinstance(node, bytes | Link) else Link(Member(), "")

    def _note(self) -> None:
        """Folders count too, since one long name can imply thousands."""
        self._count += 1
        if self._count > limits.ARCHIVE_MEMBERS:
            raise self._packed.too_many()


def _names(path: str) -> list[str] | None:
    names = [name for name in path.split("/") if name not in ("", ".")]
    is_outside = ".." in names or (names and _ROOT.match(path))
    return None if is_outside or "\0" in path or len(path) > _LONGEST_PATH else names
