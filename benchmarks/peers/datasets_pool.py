"""Hugging Face `datasets`: an image folder, mapped on every core and saved as Parquet."""

import io
import os
import sys
import tempfile
from typing import Any


def resized(row: dict[str, Any]) -> dict[str, Any]:
    jpeg, image = io.BytesIO(), row["image"]
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    rgb.resize((224, 224)).save(jpeg, "JPEG", quality=90)
    return {"image": {"bytes": jpeg.getvalue(), "path": None}}  # An Image would be saved as a PNG.


def main(source: str, output: str) -> None:
    with tempfile.TemporaryDirectory(dir=output) as cache:
        os.environ.update(HF_HOME=cache, HF_HUB_OFFLINE="1")  # They are read on import.
        import datasets

        datasets.disable_progress_bars()
        rows = datasets.load_dataset("imagefolder", data_dir=source, split="train")
        rows = rows.shuffle(seed=0).map(resized, num_proc=os.cpu_count(), features=rows.features)
        rows.to_parquet(f"{output}/train.parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
