"""soundfile and soxr on a process pool, with neither Beam nor TensorFlow to import.

Each task writes a shard of its own, so no clip crosses between processes.
"""

import io
import random
import struct
import sys
from multiprocessing import Pool
from pathlib import Path

import soundfile
import soxr
from pillow_pool import SHARDS, field, varint, with_checksum


def example(path: Path, label: int, rate: int) -> bytes:
    samples, own_rate = soundfile.read(path, dtype="float32")
    soundfile.write(wav := io.BytesIO(), soxr.resample(samples, own_rate, rate), rate, format="WAV")
    features = {
        b"audio": field(1, field(1, wav.getvalue())),
        b"label": field(3, field(1, varint(label))),
    }
    entries = (field(1, field(1, name) + field(2, value)) for name, value in features.items())
    return field(1, b"".join(entries))


def write_shard(shard: Path, files: list[tuple[Path, int]], rate: int) -> None:
    with shard.open("wb") as writer:
        for path, label in files:
            record = example(path, label, rate)
            writer.write(with_checksum(struct.pack("<Q", len(record))) + with_checksum(record))


def main(source: Path, output: Path, rate: int) -> None:
    labels = {folder: label for label, folder in enumerate(sorted(source.iterdir()))}
    files = [(path, labels[path.parent]) for path in sorted(source.glob("*/*"))]
    random.Random(0).shuffle(files)
    tasks = [(output / f"train-{n:05}.tfrecord", files[n::SHARDS], rate) for n in range(SHARDS)]
    with Pool() as pool:
        pool.starmap(write_shard, tasks, chunksize=1)
        pool.close()
        pool.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
