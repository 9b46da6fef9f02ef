"""Public data sets, against their known answers."""

from collections import Counter

import pytest
from box_reading import read_boxes
from support import records


def test_bccd(real_data, cli, tmp_path):
    result = cli("convert", real_data / "annotations/bccd", tmp_path, "--json").json
    assert result["splits"] == {"train": 205, "val": 87, "test": 72}
    assert (result["rejected"], result["dropped_boxes"]) == (0, 2)
    names = (name for record in records(tmp_path) for name in record["image/object/class/text"])
    assert Counter(names) == {b"RBC": 4153, b"WBC": 372, b"Platelets": 361}


def test_datumaro_voc(real_data):
    found = read_boxes(real_data / "annotations/voc")
    assert list(found.boxes.values()) == [[("cat", 1, 2, 3, 4), ("person", 4, 5, 6, 7)]]
    assert "2007_000002.jpg" in found.warnings


def test_datumaro_yolo(real_data):
    found = read_boxes(real_data / "annotations/yolo")
    ((first, second),) = found.boxes.values()
    assert [found.labels.index(box[0]) for box in (first, second)] == [3, 5]
    assert first[1:] == pytest.approx((0, 0.2, 4 / 15, 0.4), abs=1e-5)
