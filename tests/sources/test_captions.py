import json

import pytest
from source_reading import read_source
from support import records, save_images

import shardmill
from shardmill.config.call import convert_call
from shardmill.errors import UsageError
from shardmill.sources import changes
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.storage.tree import Folder


def captions_in(folder, **options):
    call = convert_call(folder, "/no/such/output", None, options)
    source = open_source(call.source, str(call.output), call.options, ())
    units, survey = list(changes.cut(source, source.tree.walk(Folder("")))), Survey()
    for unit in units:
        survey.merge(changes.survey(source, unit))
    plan, found = changes.plan(source, survey), {}
    for batch in (batch for unit in units for batch in source.read(unit, plan)):
        if "caption" in batch.fields:
            paths = map(bytes.decode, batch.fields["path"].to_pylist())
            found |= zip(paths, batch.fields["caption"].to_pylist(), strict=True)
    return found


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_caption_is_the_same_however_it_was_saved(tmp_path, encoding):
    text = "2 cafés à côté de l'église\r\nin 1990, 1991\r\n".encode(encoding)
    write(save_images(tmp_path, "a.jpg"), {"a.txt": text})
    assert captions_in(tmp_path) == {"a.jpg": "2 cafés à côté de l'église\nin 1990, 1991"}


def test_each_image_gets_the_text_of_its_own_name(tmp_path):
    save_images(tmp_path, "a.1.jpg", "a.jpg", "a.webp", "b.png", "b.png.jpg", "c.jpg", "d.jpg")
    texts = {"a.1.txt": "one", "a.TXT": "both", "b.png.txt": "png", "b.png.jpg.txt": "jpg"}
    write(tmp_path, texts | {"c.txt": "", "d.txt": "7"})
    assert captions_in(tmp_path) == {
        "a.1.jpg": "one",
        "a.jpg": "both",
        "a.webp": "both",
        "b.png": "png",
        "b.png.jpg": "jpg",
        "c.jpg": "",
        "d.jpg": "7",
    }
    assert captions_in(tmp_path, include=["d.jpg"]) == {"d.jpg": "7"}
    assert read_source(tmp_path, exclude=["d.jpg"]).warnings == ()
    assert not captions_in(tmp_path, exclude=["*.txt", "*.TXT"])
    assert not captions_in(tmp_path, format="images")


def test_what_has_no_partner_or_is_no_caption_is_told(tmp_path):
    save_images(tmp_path, "cat/1.jpg", "cat/2.jpg", "cat/3.jpg", "dog/4.jpg", "dog/5.jpg")
    texts = {"cat/1.txt": "a cat", "cat/2.txt": "a cat", "dog/1.txt": "a lost dog"}
    found = read_source(write(tmp_path, texts | {"dog/4.txt": "1,2,9,2,9,8,1,8,STOP"}))
    assert (found.rejected, found.skipped) == ({"dog/4.jpg": "bad_annotation"}, {".txt": 1})
    lacking, lone = found.warnings
    assert "2 images" in lacking and "cat/3.jpg" in lacking
    assert "1 .txt file" in lone and "dog/1.txt" in lone


@pytest.mark.parametrize(
    "text",
    [
        "0 .5 .5 .2 .2\n",
        "imagesource:GoogleEarth\ngsd:0.1\n8 6 24 6 24 18 8 18 pen 0\n",
        "\ufeff72,25,326,25,326,64,72,64,TAN WOON YANN\r\n",
        '38, 43, 920, 215, "Tiredness"\n',
        "traffic light 10 20 30 40\n",
        "12.5 30\n14 31\n",
        '[{"transcription": "STOP"}]',
    ],
)
def test_boxes_and_points_are_never_captions(tmp_path, text):
    write(save_images(tmp_path, "a.jpg", "b.jpg"), {"a.txt": text, "b.txt": ""})
    with pytest.raises(UsageError):
        captions_in(tmp_path)


def test_a_rerun_sees_an_edited_caption_and_reuses_its_image(tmp_path):
    source = write(save_images(tmp_path / "in", "a.jpg", "b.jpg"), {"a.txt": "a cat\n"})
    shardmill.convert(source, tmp_path / "out", resize=16)
    write(source, {"a.txt": "a grey cat\n"})
    result = shardmill.convert(source, tmp_path / "out", resize=16)
    assert (result.encoded, result.reused) == (0, 2)
    stored = {r["path"][0]: r.get("caption") for r in records(tmp_path / "out")}
    assert stored == {b"a.jpg": [b"a grey cat"], b"b.jpg": None}


def listing(**ids):
    return [{"id": id_, "file_name": f"{name}.jpg"} for name, id_ in ids.items()]


def said(*pairs):
    return [{"id": -n, "image_id": id_, "caption": text} for n, (id_, text) in enumerate(pairs)]


INSTANCES = {
    "images": listing(a=1, b=2),
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 3, 8, 6]}],
    "categories": [{"id": 1, "name": "cat"}],
}
CAPTIONS = {
    "annotations": said((2, "z \n"), (7, "lost"), (2, "a")),
    "images": listing(a=2, b=1, c=7),
}


def test_coco_captions_alone(tmp_path):
    save_images(tmp_path, "val/a.jpg", "val/b.jpg", "val/c.jpg")
    write(tmp_path, {"annotations/captions_val.json": CAPTIONS})
    expected = {"val/a.jpg": ["z \n", "a"], "val/b.jpg": None, "val/c.jpg": ["lost"]}
    assert captions_in(tmp_path) == expected
    wrong = CAPTIONS | {"annotations": said((2, None), (9, "of no image"))}
    found = read_source(write(tmp_path, {"annotations/captions_val.json": wrong}))
    assert sorted(found.rejected.values()) == ["bad_annotation", "missing"]


def test_coco_captions_join_the_boxes_by_the_name_of_the_image(tmp_path):
    source = save_images(tmp_path / "in", "val/a.jpg", "val/b.jpg")
    write(source / "annotations", {"instances_val.json": INSTANCES, "captions_val.json": CAPTIONS})
    [warning] = shardmill.convert(source, tmp_path / "out").warnings
    assert "1 caption" in warning and "id 7" in warning
    a, b = sorted(records(tmp_path / "out"), key=lambda record: record["image/filename"])
    assert (a["image/caption"], a["image/object/class/text"]) == ([b"z \n", b"a"], [b"cat"])
    assert "image/caption" not in b
    assert not captions_in(source, exclude=["annotations/captions_val.json"])


@pytest.mark.parametrize("name", ["captions_val.json", "person_keypoints_val.json"])
def test_a_damaged_file_beside_the_boxes_is_only_warned_of(tmp_path, name):
    save_images(tmp_path, "val/a.jpg", "val/b.jpg")
    write(tmp_path / "annotations", {"instances_val.json": INSTANCES})
    (tmp_path / "annotations" / name).write_text(json.dumps(CAPTIONS)[:-9])
    found = read_source(tmp_path)
    [warning] = found.warnings
    assert name in warning and "aren't stored" in warning and not found.rejected


def test_unusable_keypoints_are_counted_and_cost_no_image(tmp_path):
    save_images(tmp_path, "val/a.jpg", "val/b.jpg")
    [box] = INSTANCES["annotations"]
    boxes = [box | {"keypoints": points} for points in ([5, 5, 3], [5, 5], [5, 5, 2])]
    write(tmp_path / "annotations", {"instances_val.json": INSTANCES | {"annotations": boxes}})
    found = read_source(tmp_path)
    [warning] = found.warnings
    assert "unusable keypoints (2, " in warning and not found.rejected
