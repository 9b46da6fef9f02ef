"""Pillow on a process pool, where each task writes a shard with webdataset's TarWriter."""

import io
import random
import sys
from multiprocessing import Pool
from pathlib import Path

from PIL import Image
from webdataset import TarWriter

SHARDS = 64


def write_shard(shard: Path, files: list[tuple[Path, int]]) -> None:
    with TarWriter(str(shard)) as writer:
        for path, label in files:
            jpeg = io.BytesIO()
            with Image.open(path) as image:
                rgb = image if image.mode == "RGB" else image.convert("RGB")
                rgb.resize((224, 224)).save(jpeg, "JPEG", quality=90)
            writer.write({"__key__": f"{label}/{path.stem}", "jpg": jpeg.getvalue(), "cls": label})


def main(source: Path, output: Path) -> None:
    labels = {folder: label for label, folder in enumerate(sorted(source.iterdir()))}
    files = [(path, labels[path.parent]) for path in sorted(source.glob("*/*"))]
    random.Random(0).shuffle(files)
    tasks = [(output / f"train-{n:05}.tar", files[n::SHARDS]) for n in range(SHARDS)]
    with Pool() as pool:
        pool.starmap(write_shard, tasks, chunksize=1)
        pool.close()
        pool.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
