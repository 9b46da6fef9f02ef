"""Plants wrong labels among real photos, and counts what validate and Cleanlab find.

python -m benchmarks.wrong_labels PHOTOS --cleanlab OTHER_ENVIRONMENT/bin/python
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from shardmill.imaging.prepare import prepare_image
from shardmill.imaging.settings import ImageSettings
from shardmill.validation.embeddings.model import BATCH, checked_model, load_model
from shardmill.validation.embeddings.scores import OUTLIER, SUSPECT, Block, Scorer

PEER = Path(__file__).parent / "peers/cleanlab_labels.py"
WRONG = 0.05


def embed(files: list[Path], name: str) -> np.ndarray:
    model = load_model(checked_model(name))
    settings, shape = ImageSettings(model.size, "crop", "raw"), (*model.size[::-1], 3)

    def pixels(file: Path) -> np.ndarray:
        return np.frombuffer(prepare_image(file.read_bytes(), settings).data, "u1").reshape(shape)

    batches = (files[start : start + BATCH] for start in range(0, len(files), BATCH))
    return np.concatenate([model.embed(np.stack(list(map(pixels, batch)))) for batch in batches])


def planted(labels: np.ndarray, seed: int) -> np.ndarray:
    random, given, classes = np.random.default_rng(seed), labels.copy(), labels.max() + 1
    rows = random.choice(len(labels), round(WRONG * len(labels)), replace=False)
    given[rows] = (given[rows] + random.integers(1, classes, len(rows))) % classes
    return given


def suspects(vectors: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The rows that validate flags, the highest score first."""
    block = Block(vectors, given, np.random.default_rng(0).permutation(len(given)))
    scores = Scorer(lambda: [block], given.max() + 1).score(block)
    rows = np.flatnonzero((scores.wrong >= SUSPECT) & (scores.outlier < OUTLIER))
    return rows[np.argsort(-scores.wrong[rows])]


def cleanlab(python: str, vectors: np.ndarray, trials: list[np.ndarray]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/input.npz", vectors=vectors, trials=trials)
        lines = subprocess.check_output([python, PEER, f"{folder}/input.npz"], text=True)
    return [np.array(line.split(), int) for line in lines.splitlines()]


def table_row(tool: str, flagged: list[np.ndarray], wrong: list[np.ndarray]) -> str:
    pairs = list(zip(flagged, wrong, strict=True))
    top = [is_wrong[rows[: is_wrong.sum()]].sum() for rows, is_wrong in pairs]
    found, count = sum(is_wrong[rows].sum() for rows, is_wrong in pairs), sum(map(len, flagged))
    return (
        f"| {tool} | {count / len(pairs):.0f} | {found / count:.0%} | {found / np.sum(wrong):.0%} "
        f"| {np.mean(top):.1f} ({min(top)} to {max(top)}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each class")
    parser.add_argument("--cleanlab", help="a Python that has it")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--per-class", type=int, default=200)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(7101, 7121))
    options = parser.parse_args()
    folders = sorted(folder for folder in options.photos.iterdir() if folder.is_dir())
    classes = [sorted(folder.iterdir())[-options.per_class :] for folder in folders]
    labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    vectors = embed([file for files in classes for file in files], options.model)
    trials = [planted(labels, seed) for seed in options.seeds]
    wrong = [given != labels for given in trials]
    print(table_row("shardmill", [suspects(vectors, given) for given in trials], wrong), flush=True)
    if options.cleanlab:
        print(table_row("Cleanlab", cleanlab(options.cleanlab, vectors, trials), wrong))


if __name__ == "__main__":
    main()
