"""Audio clips to 16 kHz, against the script that one would write."""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.harness import Contender, Settings, convert, peer, race, warm
from benchmarks.photos import building
from benchmarks.report import Result

CLIPS, SECONDS, RATE, TARGET = 7_200, 5, 44_100, 16_000  # Each as long as one of ESC-50's.
_FORMATS = ("wav", "flac", "mp3", "ogg")
_DISTINCT, _CLASSES = 40, 10


def audio(settings: Settings) -> Result:
    """10 hours of WAV, FLAC, MP3 and Ogg to 16 kHz, against soundfile and soxr on a pool."""
    count = settings.scaled(CLIPS)
    source = _clips(settings.cache / f"clips-{count}", count)
    ours = Contender("shardmill", convert(source, "--sample-rate", TARGET), count)
    theirs = Contender("soundfile-pool", peer("soundfile_pool.py", source, TARGET), count)
    usages = race(settings, [ours, theirs])
    ratio = usages[theirs.name].wall_seconds / usages[ours.name].wall_seconds
    title = (
        f"{count * SECONDS / 3600:.3g} hours of WAV, FLAC, MP3 and Ogg clips to 16 kHz, "
        "against soundfile and soxr on a process pool"
    )
    return Result(title, usages, f"{ratio:.2f}× as fast")


def _clips(folder: Path, count: int) -> Path:
    """Tones in noise. Most are copies, which neither contender takes advantage of."""
    import soundfile

    if not folder.exists():
        times = np.arange(SECONDS * RATE) / RATE
        with building(folder) as draft:
            paths = [draft / f"{n % _CLASSES}/{n}.{_FORMATS[n % 4]}" for n in range(count)]
            for number, path in enumerate(paths):
                path.parent.mkdir(exist_ok=True)
                if number >= _DISTINCT:
                    shutil.copyfile(paths[number % _DISTINCT], path)
                    continue
                noise = np.random.default_rng(number).normal(0, 0.02, len(times))
                soundfile.write(path, noise + 0.3 * np.sin(times * 200 * (number + 5)), RATE)
    warm(folder)
    return folder


CASES = [audio]
