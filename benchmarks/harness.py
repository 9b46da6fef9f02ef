"""What every case shares: its settings, contenders that take turns, and the check of their work."""

import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measure import Command, Usage, measure
from benchmarks.photos import building

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    cache: Path
    photos: Path | None
    web_photos: Path | None
    taxi: Path
    peers: Sequence[str]
    repeat: int
    scale: float

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Path], Command]  # given the folder to write to
    records: int
    # For one that writes no shards: reads how many records it handled from what it printed.
    printed_count: Callable[[str], int] | None = None
    once: bool = False  # for one that is only shown, and gives no ratio


def convert(source: Path, *options: object) -> Callable[[Path], Command]:
    program = Path(sys.executable).with_name("shardmill")
    return lambda output: [program, "convert", source, output, *options]


def peer(script: str, source: Path, *options: object) -> Callable[[Path], Command]:
    path = Path(__file__).with_name("peers") / script
    return lambda output: [sys.executable, path, source, output, *options]


def decoding(source: Path, count: int, *options: object) -> Contender:
    """Only decoding a folder of images. It is named after its options."""
    name = " ".join(["decode-only", *map(str, options)])
    return Contender(name, peer("decode_only.py", source, *options), count, int, once=True)


def race(settings: Settings, contenders: Sequence[Contender]) -> dict[str, Usage]:
    """Each contender's median run. They take turns, so that a slow spell touches them all."""
    runs: dict[str, list[Usage]] = {contender.name: [] for contender in contenders}
    for turn in range(settings.repeat):
        for contender in contenders:
            if turn and contender.once:
                continue
            with finished(settings, contender) as (usage, _output):
                runs[contender.name].append(usage)
    return {
        name: sorted(usages, key=lambda usage: usage.wall_seconds)[len(usages) // 2]
        for name, usages in runs.items()
    }


@contextmanager
def finished(settings: Settings, contender: Contender) -> Iterator[tuple[Usage, Path]]:
    """Run a contender, check its record count, and lend out its output folder."""
    output = Path(tempfile.mkdtemp(prefix="output-", dir=settings.cache))
    try:
        usage = measure(contender.command(output))
        print(f"  {contender.name}: {usage.wall_seconds:.1f} s", file=sys.stderr)
        read = contender.printed_count
        count = read(usage.stdout) if read else _count(output)
        if count != contender.records:
            raise SystemExit(f"{contender.name} gave {count} records, not {contender.records}.")
        yield usage, output
    finally:
        shutil.rmtree(output)


def _count(output: Path) -> int:
    """In any container, and never by shardmill."""
    import pyarrow.parquet
    from array_record.python.array_record_module import ArrayRecordReader

    count = sum(map(len, _batches(output)))
    count += sum(ArrayRecordReader(str(p)).num_records() for p in output.glob("*.array_record"))
    count += sum(pyarrow.parquet.read_metadata(p).num_rows for p in output.rglob("*.parquet"))
    for path in output.glob("*.tar"):
        with tarfile.open(path) as archive:
            count += len({name.partition(".")[0] for name in archive.getnames()})
    return count


def shards(output: Path) -> list[Path]:
    return sorted(output.glob("*.tfrecord"))


def converted(settings: Settings, source: Path, count: int, *options: object) -> Path:
    """Shards for a case that only reads them. Like any input, they are made once and kept."""
    folder = settings.cache / "".join(["shards-", source.stem, *map(str, options)])
    if not folder.exists():
        ours = Contender("(convert)", convert(source, *options), count)
        with building(folder) as draft, finished(settings, ours) as (_, output):
            shutil.copytree(output, draft, dirs_exist_ok=True)
    warm(folder)
    return folder


def records(output: Path) -> Iterator[bytes]:
    """The records as TensorFlow reads them, which checks every checksum."""
    for batch in _batches(output):
        yield from batch


def _batches(output: Path) -> Iterator[Sequence[bytes]]:
    tf = tensorflow()
    paths = tf.constant([str(path) for path in shards(output)], tf.string)
    return tf.data.TFRecordDataset(paths).batch(256).as_numpy_iterator()


@cache
def tensorflow() -> Any:
    """TensorFlow logs as it starts, before it reads its log level, so stderr is shut till then."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.constant(0)  # The first tensor starts the search for GPUs.
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    return tf


def warm(source: Path) -> None:
    """Read the files once, so that the first contender doesn't pay for the disk."""
    for path in [source, *source.rglob("*")]:
        if path.is_file():
            path.read_bytes()
