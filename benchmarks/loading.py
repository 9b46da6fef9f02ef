"""The case for `load`."""

import json
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import (
    Contender,
    Settings,
    converted,
    decoding,
    peer,
    race,
    records,
    tensorflow,
    warm,
)
from benchmarks.image_speed import RESIZE, folder_of
from benchmarks.report import Result, versus


def load(settings: Settings) -> Result:
    """One shuffled epoch of 10,000 JPEGs of 224×224, against a hand-tuned tf.data pipeline."""
    shards, loose, count = resized_photos(settings)
    contenders = [
        Contender(
            name, peer("epoch.py", shards, *flags), count, lambda out: json.loads(out)["records"]
        )
        for name, flags in [("shardmill", []), ("tuned tf.data", ["--by-hand"])]
    ]
    usages = race(settings, [*contenders, decoding(loose, count)])
    ours, theirs = (json.loads(usages[contender.name].stdout) for contender in contenders)
    if ours["checksum"] != theirs["checksum"]:
        raise SystemExit("load and the hand-tuned pipeline gave different pixels or labels.")
    note = (
        "Both give the same pixels. Without `import tensorflow`, which both pay, the times are "
        f"{ours['seconds']:.1f} s and {theirs['seconds']:.1f} s, "
        f"a speed of {theirs['seconds'] / ours['seconds']:.2f}×."
    )
    return versus(f"loading an epoch of {count:,} JPEGs", usages, "tuned tf.data", note)


def resized_photos(settings: Settings) -> tuple[Path, Path, int]:
    """Shards of 224×224 JPEGs, a folder of the same JPEGs as files, and their count."""
    source, count = folder_of(settings, photos.WEB)
    shards = converted(settings, source, count, *RESIZE)
    loose = shards.with_name(f"{shards.name}-loose")
    if not loose.exists():
        with photos.building(loose) as draft:
            (draft / "all").mkdir()
            for number, record in enumerate(records(shards)):
                image = tensorflow().train.Example.FromString(record).features.feature["image"]
                (draft / f"all/{number}.jpg").write_bytes(image.bytes_list.value[0])
    warm(loose)
    return shards, loose, count
