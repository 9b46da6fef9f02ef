"""A short pass through each library. `make lowest-test` runs it on the oldest allowed versions."""

import fastavro
import google_crc32c
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image
from support import records, save_image

import shardmill


def test_checksums_are_made_in_c():
    assert google_crc32c.implementation == "c"


@pytest.mark.parametrize("options", [{"image_encoding": "original"}, {"resize": 16}])
def test_photos_convert_validate_and_load(tmp_path, options):
    names = ["a/0.jpg", "a/1.png", "b/2.webp", "b/3.webp"]
    for seed, name in enumerate(names):
        save_image(tmp_path / "photos" / name, seed, (32, 32), lossless=seed == 3, quality=95)
    shardmill.convert(tmp_path / "photos", tmp_path / "out", workers=1, **options)
    assert shardmill.validate(tmp_path / "out", report=tmp_path / "report", workers=1).ok
    loaded = list(shardmill.load(tmp_path / "out", "train").as_numpy_iterator())
    assert sorted(record["path"].decode() for record in loaded) == names
    for record in loaded:
        source = Image.open(tmp_path / "photos" / record["path"].decode())
        expected = np.asarray(source.resize(record["image"].shape[:2]), int)
        assert np.abs(record["image"] - expected).mean() < 12


def test_tables_convert_and_validate(tmp_path):
    rows = [{"number": n, "town": f"Besançon à côté {n}"} for n in range(4400)]  # For the sketches.
    (folder := tmp_path / "tables").mkdir()
    lines = "".join(f"{row['number']},{row['town']}\n" for row in rows[:100])
    (folder / "a.csv").write_text(f"number,town\n{lines}", "cp1252")
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows[100:4380]), folder / "b.parquet")
    fields = [{"name": "number", "type": "long"}, {"name": "town", "type": "string"}]
    with open(folder / "c.avro", "wb") as file:
        schema = {"type": "record", "name": "Row", "fields": fields}
        fastavro.writer(file, schema, rows[4380:4390], codec="snappy")
    book = openpyxl.Workbook()
    for row in [rows[0].keys(), *(row.values() for row in rows[4390:])]:
        book.active.append(list(row))
    book.save(folder / "d.xlsx")

    shardmill.convert(folder, tmp_path / "out", workers=1)
    stored = {r["number"][0]: r["town"][0].decode() for r in records(tmp_path / "out")}
    assert stored == {row["number"]: row["town"] for row in rows}
    shardmill.validate(tmp_path / "out", report=tmp_path / "report", workers=1)
    earlier = {"baseline": tmp_path / "report", "schema": tmp_path / "report/schema.pbtxt"}
    result = shardmill.validate(tmp_path / "out", workers=1, **earlier)
    assert result.findings == []
    for figures in result.splits["train"]["features"].values():
        assert figures["distinct"] == pytest.approx(len(rows), rel=0.05)
