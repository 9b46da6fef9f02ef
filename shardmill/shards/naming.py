"""What a file's name says: whether it is a shard, its place in a series, and its split."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from shardmill.messages import counted
from shardmill.shards.model import Fault

UNNAMED = "all"
_MOST_MISSING = 1000

_NUMBERED = re.compile(r"(.*?)(\d+)([-_]of[-_])(\d+)([^/]*)", re.DOTALL)
_NUMBERED_TAR = re.compile(r"(.*?)(\d+)(\.tar|\.tar\.gz|\.tgz|_stats\.json)", re.DOTALL)
_TAR_SHARD = re.compile(r"(.*[-_.])?(0\d{3,}|\d+[-_]of[-_]\d+)\.(tar|tar\.gz|tgz)")
# Hugging Face once put a hash of its own after each shard's numbers.
_HASH = re.compile(r"-[0-9a-f]{16}(?=\.parquet$)")
_HUB = re.compile(r"(?:.*/)?([^/]*)/(\w+)-\d{5}-of-\d{5}[^/]*\.parquet", re.ASCII)
_COMPRESSED = re.compile(r"\.(gz|gzip|z|zz|zlib|deflate)$")
_SHARD = re.compile(r"\.(tf_?records?|tfrec|tfr|records?)([-_.]\d+([-_]of[-_]\d+)?)?$")
_OTHER = re.compile(r"\.(?!(bin|dat|data)$)[a-z][a-z0-9_]{0,11}$")
# Records too, but of statistics or of TensorBoard's events.
_SIDE = re.compile(
    r".*(stats|statistics|schema|anomalies)\.pb|(_|feature)?stats([_.]tfrecord)?|.*\.tfevents\..*"
)
_WORD = r"(trainval|train|validation|validate|valid|val|eval|dev|test)(?:ing|uation)?"
_IN_FILE = re.compile(rf"(?<![a-z]){_WORD}(?:set|data)?(?![a-z])")
# YouTube-8M runs a shard's two-character id into the word, as in `trainaB`.
_WITH_ID = re.compile(r"(train|validate|validation|valid|val|eval|test)([\w-]{2})", re.ASCII)
_FOLDER = re.compile(rf"(?:\w+?[_ -])?{_WORD}(?:[_ -]?(?:\d+|set|data|shards|(?:tf)?records?))?")


def _bare(name: str) -> str:
    return _COMPRESSED.sub("", posixpath.basename(name).lower())


def is_side_file(name: str) -> bool:
    return bool(_SIDE.fullmatch(_bare(name)))


def has_shard_extension(name: str) -> bool:
    return bool(_SHARD.search(_bare(name)))


def has_other_extension(name: str) -> bool:
    """As `_stats.pb`, `train.tfrecord.idx` and `train-00000-of-00002.csv.gz` have."""
    bare = re.sub(r"-\d+-of-\d+$", "", _bare(name))
    return not has_shard_extension(name) and bool(_OTHER.search(bare))


def hints_at_shard(name: str) -> bool:
    bare = _bare(name)
    return bool(_NUMBERED.fullmatch(bare) or "tfrecord" in bare or re.fullmatch(_WORD, bare))


def is_numbered_tar(name: str) -> bool:
    """As `00017.tar` and `train-000017.tar` are, and `photos-2024.tar` isn't."""
    return bool(_TAR_SHARD.fullmatch(posixpath.basename(name).lower()))


def series_of(name: str) -> str:
    """The same for all the shards of one numbering."""
    return re.sub(r"\d+(?=[-_]of[-_]\d|\.(?:tar|tar\.gz|tgz)$)", "", _HASH.sub("", name))


def is_named_compressed(name: str) -> bool:
    return bool(_COMPRESSED.search(name.lower()))


def family(name: str) -> str:
    """The same for names that differ only in their numbers and their split."""
    return re.sub(r"\d+", "0", _IN_FILE.sub("train", name.lower()))


def splits_of(names: Iterable[str], top: str) -> dict[str, str]:
    """Each shard's split. `top` is the name of the folder that they are all in."""
    splits = {name: _hub_split(f"{top}/{name}") or _split_of(name) for name in names}
    splits |= _run_together(splits)
    if not any(splits.values()):
        # Only a plain name counts here: `unit_test/` says nothing about what is in it.
        is_plain = re.fullmatch(rf"{_WORD}|split-\w+", top.lower())
        return dict.fromkeys(splits, (is_plain and _split_of(f"{top}/")) or UNNAMED)
    # Beside `train-00000-of-00002`, `holdout-00000-of-00001` names a split too.
    known = {name.replace(split, "", 1) for name, split in splits.items() if split}
    shapes = set(map(family, known))
    for name in [name for name, split in splits.items() if not split]:
        match = re.fullmatch(r"(.*/|)(\w+)(-\d+-of-\d+[^/]*)", name, re.ASCII)
        splits[name] = match[2] if match and family(match[1] + match[3]) in shapes else None
    return {name: split or UNNAMED for name, split in splits.items()}


def _hub_split(path: str) -> str | None:
    """Hugging Face's splits have any name, such as `test_matched` or `unsupervised`."""
    match = _HUB.fullmatch(path)
    is_split = match and match[2] != "part" and (match[1] == "data" or _split_of(match[2]))
    return match[2] if match and is_split else None


def _run_together(splits: Mapping[str, str | None]) -> dict[str, str | None]:
    """For names without a split, in which no sign sets the word apart."""
    stems = {name: posixpath.basename(name).partition(".")[0] for name in splits}
    with_id = {name: m for name, stem in stems.items() if (m := _WITH_ID.fullmatch(stem))}
    # Alone, `tester` is only a word.
    is_series = len({match[2] for match in with_id.values()}) > 2
    found: dict[str, str | None] = {}
    for name in (name for name, split in splits.items() if not split):
        match = with_id.get(name)
        if match and (is_series or not re.fullmatch("[a-z]+", match[2])):
            found[name] = match[1]
        else:
            found[name] = _split_of(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stems[name]))
    return found


def _split_of(name: str) -> str | None:
    *folders, file = name.lower().split("/")
    found = [m[1] for folder in folders if (m := _FOLDER.fullmatch(folder))]
    found += _IN_FILE.findall(file)
    found += [m[1] for folder in folders if (m := re.fullmatch(r"split-(\w+)", folder, re.ASCII))]
    return found[-1] if found else None


def series_faults(names: Iterable[str]) -> Iterator[Fault]:
    """Shards that `-of-N` promises and that aren't there, and those left from another N."""
    series: dict[tuple[str, str], dict[int, dict[int, re.Match[str]]]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        # One shard of a series may have been unpacked.
        by_count = series.setdefault((match[1], _COMPRESSED.sub("", _HASH.sub("", match[5]))), {})
        members = by_count.setdefault(int(match[4]), {})
        if twin := members.get(int(match[2])):
            yield Fault("manifest_mismatch", match[0], f"it has the same number as {twin[0]}")
        members.setdefault(int(match[2]), match)
    for by_count in series.values():
        count = max(by_count, key=lambda n: (len(by_count[n]) >= n, len(by_count[n]), n))
        members = by_count[count]
        first = int(count in members and 0 not in members)  # Some programs count from 1.
        numbers = range(first, first + count)
        cause = f"it is a stray beside a series of {counted(count, 'shard')}"
        for its_count, others in by_count.items():
            strays = (m for n, m in others.items() if its_count != count or n not in numbers)
            yield from (Fault("manifest_mismatch", match[0], cause) for match in strays)
        before, _, *after = next(iter(members.values())).groups()
        cause = f"the other shards' names say that there are {count:,}"
        yield from _missing(members, numbers, before, _HASH.sub("", "".join(after)), cause)


def tar_gaps(names: Iterable[str]) -> Iterator[Fault]:
    """Tars are numbered without a total. img2dataset's `_stats.json` shows that one was written."""
    series: dict[str, list[re.Match[str]]] = {}
    for match in filter(None, map(_NUMBERED_TAR.fullmatch, names)):
        if not _NUMBERED.fullmatch(match[0]):
            series.setdefault(match[1], []).append(match)
    for before, matches in series.items():
        tars = {int(match[2]): match for match in matches if match[3] != "_stats.json"}
        known = [int(match[2]) for match in matches]
        first, stop = min(known), max(known) + 1
        # Not years, nor ImageNet's n01440764.tar.
        is_dense = stop - first <= 2 * len(known) and any(m[2][0] == "0" for m in matches)
        if tars and (first <= 1 or is_dense):
            cause = "the numbers of the files beside it leave a gap"
            yield from _missing(tars, range(first, stop), before, tars[min(tars)][3], cause)


def _missing(
    members: dict[int, re.Match[str]], numbers: range, before: str, after: str, cause: str
) -> Iterator[Fault]:
    width = min(len(match[2]) for match in members.values())
    for found, number in enumerate((n for n in numbers if n not in members), 1):
        name = f"{before}{number:0{width}d}{after}"
        if found == _MOST_MISSING:
            yield Fault("missing_shard", name, f"{cause}; later missing ones aren't listed")
            return
        yield Fault("missing_shard", name, cause)
