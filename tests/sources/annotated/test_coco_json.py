import json

import pytest

from shardmill.errors import DataError
from shardmill.sources.coco.json_items import list_items

DOCUMENT = {
    "year": 1234567.5e10,
    "info": {"images": [0], "note": 'a "quoted" ] } \\ text' * 5},
    "images": [
        {"id": n, "file_name": f"é猫😀{n}.jpg", "ok": [True, None, -1e-7]} for n in range(5)
    ],
    "licenses": [],
    "numbers": [123456789, -0.25, False],
}
ITEMS = [(key, item) for key in ("images", "numbers") for item in DOCUMENT[key]]


def items(tmp_path, data, encoding="utf-8", chunk_bytes=16):
    (tmp_path / "a.json").write_bytes(data)
    return list(list_items(str(tmp_path / "a.json"), encoding, chunk_bytes=chunk_bytes))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("escaped", [False, True])
def test_the_items_are_the_same_wherever_a_chunk_ends(tmp_path, encoding, escaped):
    data = json.dumps(DOCUMENT, indent=1, ensure_ascii=escaped).encode(encoding)
    for size in range(1, 70):
        assert items(tmp_path, data, encoding, size) == ITEMS


def test_a_cut_is_called_one_and_placed_on_the_last_line(tmp_path):
    data = json.dumps(DOCUMENT, indent=1).encode()
    for end in range(0, len(data), 3):
        line = data[:end].count(b"\n") + 1
        with pytest.raises(DataError, match=rf"a.json, line {line}, column \d+: .* cut short"):
            items(tmp_path, data[:end])


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("old", "new"), [('"id": 3,', '"id": 3'), ('"licenses":', '"licenses"')])
def test_a_mistake_is_placed_where_python_places_it(tmp_path, indent, old, new):
    text = json.dumps(DOCUMENT, indent=indent).replace(old, new)
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(text)
    place = f"line {expected.value.lineno}, column {expected.value.colno}: invalid JSON"
    with pytest.raises(DataError, match=place):
        items(tmp_path, text.encode())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[{"image_id": 1}]', "is a list"),
        (b'{"images": {"1": {}}}', '"images" must be a list'),
        (b'{"images": []} {"images": []}', "more text follows"),
    ],
)
def test_other_json_is_refused(tmp_path, data, cause):
    with pytest.raises(DataError, match=cause):
        items(tmp_path, data)
