"""Captions: the .txt file that lies beside an image and has its name."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shardmill import storage
from shardmill.errors import DataError, UsageError
from shardmill.messages import as_text, counted
from shardmill.sources.annotated.pairs import head_of, is_picture, is_readable
from shardmill.sources.base import Unit
from shardmill.sources.unread import advice, kinds
from shardmill.sources.unread.labels import Unread
from shardmill.storage.text import read_text
from shardmill.storage.tree import File, Tree

_NUMBER, _GAP = r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|[-+]?\.\d+", r"[\s,;()\[\]]+"
# A line as a letter for each word: n for a number, and w for any other. Four numbers are a box,
# with a class or a transcript before or after it. Fewer, with no word, are a point.
_PLACES = re.compile(r"w?n{4}.*|.*n{4}w?|.*n{8}.*|n{2,3}")
_MARKUP = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*<\?xml')


def is_caption(head: bytes) -> bool:
    """Labelling tools put boxes and points in such files too."""
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("utf-8", "replace")
    lines = (filter(None, re.split(_GAP, line)) for line in text.splitlines() if line.strip())
    forms = ["".join("n" if re.fullmatch(_NUMBER, w) else "w" for w in line) for line in lines]
    places = sum(bool(_PLACES.fullmatch(form)) for form in forms)
    return not (2 * places >= max(len(forms), 1) or _MARKUP.match(text) or _is_dota(text))


def _is_dota(text: str) -> bool:
    return text.startswith(("imagesource:", "gsd:"))


def cut(
    tree: Tree, files: Iterable[File], cut_images: Callable[[Iterator[File]], Iterator[Unit]]
) -> Iterator[Unit]:
    """The units of images, each with its images' text files added."""
    waiting: dict[str, File] = {}

    def without_texts() -> Iterator[File]:
        for group in _namesakes(files):
            texts = _texts_of(tree, group) if len(group) > 1 else {}
            wanted = {f.key: texts[f.key] for f in group if f.key in texts and f.kind != "ignored"}
            waiting.update(wanted)
            taken, paired = set(wanted.values()), set(texts.values())
            for file in group:
                if file not in paired:
                    yield file
                elif file not in taken:  # It goes with its image, which is left out.
                    yield replace(file, kind="ignored")

    for unit in cut_images(without_texts()):
        texts = [waiting.pop(file.key) for file in unit.files if file.key in waiting]
        yield replace(unit, files=(*unit.files, *dict.fromkeys(texts)))


def apart(tree: Tree, files: Sequence[File]) -> tuple[list[File], list[File | None]]:
    """A unit's images, and the text file of each."""
    texts = _texts_of(tree, files)
    taken = {text.key for text in texts.values()}
    images = [file for file in files if file.key not in taken]
    return images, [texts.get(image.key) for image in images]


def _namesakes(files: Iterable[File]) -> Iterator[list[File]]:
    """A listing is sorted, so all that start with `a.` come together."""
    group, start = list[File](), "\0"
    for file in files:
        if not file.key.startswith(start):
            yield group
            group, start = [], f"{file.key.rpartition('.')[0] or file.key}."
        group.append(file)
    yield group


def _texts_of(tree: Tree, files: Sequence[File]) -> dict[str, File]:
    """By the image's key. That of a.jpg is a.jpg.txt, or else a.txt."""
    texts = {f.key[:-4]: f for f in files if f.extension == ".txt" and is_readable(tree, f)}
    keys = [file.key for file in files if is_picture(file)] if texts else []
    found = {key: texts.get(key) or texts.get(posixpath.splitext(key)[0]) for key in keys}
    return {key: text for key, text in found.items() if text}


@dataclass
class Captions:
    """How many images have each kind of text file, and the first of them."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, File] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree, images: Sequence[File], texts: Sequence[File | None]) -> "Captions":
        if not any(texts):
            return cls(Counter(lacking=len(images)), {"lacking": images[0]} if images else {})
        found = cls()
        each = storage.overlapped(tree.roots[""], partial(_kind_of, tree), texts)
        for image, text, kind in zip(images, texts, each, strict=True):
            found.counts[kind] += 1
            found.firsts.setdefault(kind, text or image)
        return found

    def merge(self, other: "Captions") -> "Captions":
        self.counts.update(other.counts)
        for kind, file in other.firsts.items():
            self.firsts[kind] = min(file, self.firsts.get(kind, file), key=lambda f: f.key)
        return self

    @property
    def are_stored(self) -> bool:
        return self.counts["caption"] > self.counts["places"] + self.counts["places, not included"]

    def check(self, tree: Tree) -> None:
        """Text files that aren't captions hold labels, which would be lost."""
        if not self.are_stored and (file := self.firsts.get("places")):
            format = kinds.format_of(file.key, head_of(tree, file))
            unread = Unread([file], self.counts["places"] == 1, True, True, format)
            raise UsageError(advice.explain(unread, tree, "images", True))

    def skipped(self) -> Counter[str]:
        unread = 0 if self.are_stored else self.counts.total() - self.counts["lacking"]
        return Counter({".txt": unread})

    def warnings(self) -> Iterator[str]:
        if self.are_stored and (file := self.firsts.get("lacking")):
            yield (
                f"No caption for {counted(self.counts['lacking'], 'image')} with no .txt file of "
                f"the same name, such as {as_text(file.key)}."
            )


def _kind_of(tree: Tree, text: File | None) -> str:
    if text is None:
        return "lacking"
    if not (head := head_of(tree, text)).strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"):
        return "empty"
    if is_caption(head):
        return "caption"
    return "places, not included" if text.kind == "ignored" else "places"


def read(tree: Tree, text: File | None) -> str | tuple[str, str] | None:
    """The caption, or a reason and a message to reject its image with."""
    if text is None:
        return None
    path = tree.locate(text.key)
    if text.kind in ("broken_link", "special"):
        return "bad_annotation", as_text(f"{path} isn't a file that can be read")
    try:
        caption = read_text(path).strip()
    except (UsageError, DataError) as error:
        return "bad_annotation", as_text(str(error).rstrip("."))
    if not is_caption(caption[:4096].encode()):
        return "bad_annotation", as_text(f"{path} holds coordinates or markup, and not a caption")
    return caption
