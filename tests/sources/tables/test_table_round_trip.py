"""Random tables come back whole through TensorFlow's own parser, from every format."""

import csv
import json
import random

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import records

import shardmill

LETTERS = "abcXYZé猫 ,;\"'\n\\|"


def word(rng):
    return "w" + "".join(rng.choices(LETTERS, k=rng.randrange(12))) + "."


MAKERS = {
    "small": (lambda rng: rng.randrange(-3, 4), "long"),
    "huge": (lambda rng: rng.randrange(-(2**63), 2**63), "long"),
    "real": (lambda rng: float(np.float32(rng.gauss(0, 1) * 10 ** rng.randrange(-9, 9))), "double"),
    "flag": (lambda rng: rng.random() < 0.5, "boolean"),
    "text": (word, "string"),
}


def random_table(seed, with_lists):
    rng = random.Random(seed)
    makers = {
        f"{kind}{n}": MAKERS[kind] for n, kind in enumerate([*MAKERS, *rng.sample([*MAKERS], 2)])
    }
    for kind in ("huge", "real", "text") if with_lists else ():
        make, item = MAKERS[kind]
        makers[f"{kind}_list"] = (
            lambda rng, make=make: [make(rng) for _ in range(rng.randrange(4))],
            {"type": "array", "items": item},
        )
    rows = [
        {"row": n}
        | {name: make(rng) if rng.random() < 0.8 else None for name, (make, _) in makers.items()}
        for n in range(rng.randrange(50, 300))
    ]
    return rows, {"row": "long"} | {name: kind for name, (_, kind) in makers.items()}


def save(path, rows, kinds):
    if path.suffix == ".csv":
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(kinds))
            writer.writeheader()
            writer.writerows(rows)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=40)
    else:
        fields = [{"name": name, "type": ["null", kind]} for name, kind in kinds.items()]
        with open(path, "wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows)


def stored(value):
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [item.encode() if isinstance(item, str) else item for item in items]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "avro"])
def test_a_random_table_round_trips(tmp_path, suffix, seed):
    rows, kinds = random_table(f"{suffix}{seed}", with_lists=suffix != "csv")
    save(tmp_path / f"t.{suffix}", rows, kinds)
    shardmill.convert(tmp_path / f"t.{suffix}", tmp_path / "out", shards=3)
    expected = [{name: stored(v) for name, v in row.items() if stored(v)} for row in rows]
    assert sorted(records(tmp_path / "out"), key=lambda record: record["row"]) == expected
