import io
import itertools
import json
import pickle
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support import manifest, records, rejects, save_image, save_images

from shardmill.config.convert import ConvertOptions
from shardmill.errors import DataError, UsageError
from shardmill.sources.base import Survey
from shardmill.sources.coco import index as coco_index
from shardmill.sources.coco import source as coco
from shardmill.sources.opening import open_source
from shardmill.sources.roots import open_tree
from shardmill.storage.tree import Folder

TRAIN, VAL = "annotations/instances_train.json", "annotations/instances_val.json"


def image(id_, name):
    return {"id": id_, "file_name": name, "width": 40, "height": 30}


def box(image_id=1, category_id=1, **more):
    usual = {"id": 9, "bbox": [4, 3, 8, 6], "area": 20, "iscrowd": 0}
    return {"image_id": image_id, "category_id": category_id, **usual, **more}


def document(images=None, annotations=None, names=None):
    return {
        "images": images or [image(1, "a.jpg")],
        "annotations": annotations or [box()],
        "categories": [{"id": id_, "name": name} for id_, name in names or [(1, "cat")]],
    }


def write(path, content=None, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content or document(), ensure_ascii=False), encoding)
    return path


def read(path, **options):
    """The described images and the plan, without a pipeline."""
    source = open_source(str(path), "/nowhere", ConvertOptions(**options), ())
    files = (file for root in source.tree.roots for file in source.tree.walk(Folder(root)))
    units, survey = list(source.cut(files)), Survey()
    for unit in units:
        survey.merge(pickle.loads(pickle.dumps(source)).survey(unit))
    return [each for unit in units for each in source.annotated(unit)], source.plan(survey)


def read_one(folder, content, **options):
    save_images(folder, "a.jpg", "b.jpg")
    return read(write(folder / "x.json", content), **options)


@pytest.mark.parametrize(
    ("annotations", "folder"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}2017.json", "{0}2017/{0}2017"),
        ("annotations/instances_{}2017.json", "images/{}"),
        ("coco/annotations/instances_{}.json", "coco/images/{}"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
        ("{}.json", "{}/images"),
        ("annotations/{}_boxes.json", "{}_images"),
    ],
)
def test_the_usual_shapes_give_their_splits(tmp_path, annotations, folder):
    for split in ("train", "valid"):
        write(tmp_path / annotations.format(split))
        save_image(tmp_path / folder.format(split) / "a.jpg")
    images, plan = read(tmp_path)
    assert {i.split: i.path for i in images} == {
        split: f"{folder.format(split)}/a.jpg" for split in ("train", "valid")
    }
    assert (plan.skipped, plan.warnings) == ({}, ())


def test_person_keypoints_join_the_same_objects_of_instances(tmp_path):
    objects = [box(id=1), box(id=2), box(id=3)]
    write(tmp_path / TRAIN, document() | {"annotations": objects})
    posed = [box(id=2, keypoints=[5, 6, 1]), box(id=3, keypoints=[7, 8, 2], bbox=[7, 8, 1, 1])]
    named = [{"id": 1, "name": "person", "keypoints": ["nose"]}]
    poses = tmp_path / "annotations/person_keypoints_train.json"
    write(poses, document() | {"annotations": posed, "categories": named})
    save_images(tmp_path, "train/a.jpg")
    (found,), plan = read(tmp_path)
    assert [each.extras.get("keypoint_x") for each in found.boxes] == [None, (5,), None]
    assert found.boxes[1].extras["keypoint_name"] == ("nose",) and not plan.skipped
    assert "skipped the keypoints of 1 object" in plan.warnings[0]
    (found,), plan = read(tmp_path, exclude=[poses.name])
    assert not any(each.points for each in found.boxes)


def test_only_instances_count_and_unlisted_images_are_skipped(tmp_path):
    write(tmp_path / TRAIN)
    write(tmp_path / "annotations/stuff_train.json", document(names=[(1, "person")]))
    save_images(tmp_path, "train/a.jpg", "train/b.jpg", "test/c.jpg")
    images, plan = read(tmp_path)
    assert [i.path for i in images] == ["train/a.jpg"]
    assert plan.skipped == {".json": 1, ".jpg": 2}
    assert "2 images that no COCO file lists" in plan.warnings[0]


def test_lone_files_find_their_images_below_the_image_root(tmp_path):
    save_images(tmp_path / "pictures", "a.jpg", "b.jpg", "c.jpg")
    first = write(tmp_path / "one/export.json")
    second = write(tmp_path / "one/more.json", document([image(1, "b.jpg")]))
    with pytest.raises(UsageError, match=r"such as a\.jpg.*--image-root"):
        read(first)
    images, plan = read(first, image_root=str(tmp_path / "pictures"), from_={"val": str(second)})
    assert [(i.split, i.path) for i in images] == [("train", "a.jpg"), ("val", "val/b.jpg")]
    assert plan.skipped == {".jpg": 1}


def test_what_is_ambiguous_is_refused(tmp_path):
    write(tmp_path / TRAIN)
    save_images(tmp_path, "train2014/a.jpg", "train2017/a.jpg")
    with pytest.raises(UsageError, match=r"train2014 or those in .*train2017"):
        read(tmp_path)
    write(tmp_path / "annotations/instances_minival.json")
    with pytest.raises(UsageError, match="--exclude annotations/instances_minival"):
        read(tmp_path)


def test_a_split_never_borrows_an_image_of_the_same_name(tmp_path):
    write(tmp_path / TRAIN), write(tmp_path / VAL)
    save_images(tmp_path, "train/a.jpg", "val/other.jpg")
    assert [i.path for i in read(tmp_path)[0]] == ["train/a.jpg", "val/a.jpg"]


def test_excluded_images_are_left_out(tmp_path):
    content = document([image(1, "a.jpg"), image(2, "b.jpg")])
    assert [i.path for i in read_one(tmp_path, content, exclude=("a.*",))[0]] == ["b.jpg"]


@pytest.mark.parametrize(
    "name",
    ["sub\\é.jpg", "./sub/é.jpg", "C:\\Users\\me\\sub\\é.jpg", "/old/sub/é.jpg", "sub/e\u0301.jpg"],
)
def test_paths_from_other_machines(tmp_path, name):
    save_image(tmp_path / "sub/é.jpg")
    assert [i.path for i in read_one(tmp_path, document([image(1, name)]))[0]] == ["sub/é.jpg"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_any_encoding_and_order_of_keys(tmp_path, encoding):
    save_image(tmp_path / "a.jpg")
    for order in itertools.permutations(document(names=[(1, "café crème")]).items()):
        write(tmp_path / "x.json", dict(order), encoding)
        (found,), _ = read(tmp_path)
        assert [(b.class_name, b.box) for b in found.boxes] == [("café crème", (4, 3, 12, 9))]


def test_ids_as_text_and_values_that_are_left_out(tmp_path):
    bare = {"image_id": "7", "category_id": "1", "segmentation": [[1, 2, 5, 2, 5, 4]]}
    annotations = [bare, box("x-1", 1.0, iscrowd=True, area=float("nan"))]
    content = document([image(7, "a.jpg"), image("x-1", "b.jpg")], annotations)
    assert [
        (i.source_id, b.box, b.extras) for i in read_one(tmp_path, content)[0] for b in i.boxes
    ] == [
        (7, (1, 2, 5, 4), {"is_crowd": 0, "area": 8}),
        (None, (4, 3, 12, 9), {"is_crowd": 1, "area": 48}),
    ]


@pytest.mark.parametrize(
    ("names", "used", "labels"),
    [
        ([(4, "c"), (1, "a")], 1, (None, "a", None, None, "c")),
        ([(0, "a"), (2, "c")], 0, (None, "a", None, "c")),
        ([(0, "a"), (2, "c")], 2, (None, "a", None, "c")),
        ([(0, "__background__"), (1, "a")], 1, (None, "a")),
        ([(1, "a"), (2, "a"), (3, "b")], 2, (None, None, "a", "b")),
        ([("n02", "a"), ("n01", "b")], "n01", (None, "b")),
    ],
)
def test_class_ids(tmp_path, names, used, labels):
    content = document(annotations=[box(1, used)], names=names)
    assert read_one(tmp_path, content)[1].schema.labels == labels


def test_roboflows_project_category_is_not_a_class(tmp_path):
    categories = [
        {"id": 0, "name": "cars", "supercategory": "none"},
        {"id": 1, "name": "cars", "supercategory": "cars"},
    ]
    plan = read_one(tmp_path, document() | {"categories": categories})[1]
    assert plan.schema.labels == (None, "cars")


@pytest.mark.parametrize(
    ("names", "cause", "class_name"),
    [([(1, "dog")], "id 1 is 'cat' in .*train.*'dog' in", "dog"), ([(2, "cat")], "id 1 in", "cat")],
)
def test_categories_that_disagree_need_a_class_list(tmp_path, names, cause, class_name):
    write(tmp_path / TRAIN)
    write(tmp_path / VAL, document(annotations=[box(1, names[0][0])], names=names))
    save_images(tmp_path, "train/a.jpg", "val/a.jpg")
    with pytest.raises(UsageError, match=f"{cause}.*--classes"):
        read(tmp_path)
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    images, plan = read(tmp_path, classes=str(tmp_path / "classes.txt"))
    assert [i.boxes[0].class_name for i in images] == ["cat", class_name]
    assert plan.schema.labels == (None, "dog", "cat")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (document(names=[(1, "a"), (1, "b")]), "'a' and 'b' both have the id 1"),
        ({"categories": [{"id": 1}]}, "needs an id and a name"),
        ({"categories": []}, 'has no "categories"'),
        ({"annotations": [box(), 3]}, 'item 2 of "annotations"'),
    ],
)
def test_a_file_that_makes_no_sense_fails(tmp_path, change, cause):
    with pytest.raises(DataError, match=rf"x\.json.*{cause}"):
        read_one(tmp_path, document() | change)


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        (document(annotations=[box(1, 5)]), ["annotation 9: its category_id, 5,"]),
        (document(annotations=[box(bbox=[1, 2, 3])]), ["isn't four numbers"]),
        (document(annotations=[box(bbox=[1, 2, 3, float("nan")])]), ["isn't four numbers"]),
        (document(annotations=[{"image_id": 1, "parts": [1]}]), ["it has parts, and no"]),
        (document(annotations=[box(bbox=None)]), ["no bbox"]),
        (document(annotations=[box(iscrowd=2)]), ["iscrowd is 2"]),
        (document([image(1, "a.jpg"), image(1, "b.jpg")]), ["to another image too"] * 2),
        (document([image(1, "a.jpg"), image(2, "a.jpg")]), ["listed twice"] * 2),
    ],
)
def test_an_image_with_a_doubtful_annotation_is_rejected(tmp_path, content, causes):
    for found, cause in zip(read_one(tmp_path, content)[0], causes, strict=True):
        assert cause in found.problem[1]


def test_a_file_that_is_cut_short_is_never_passed_over(tmp_path):
    save_images(tmp_path, "train/a.jpg", "valid/a.jpg")
    write(tmp_path / "train/_annotations.coco.json")
    (tmp_path / "valid/_annotations.coco.json").write_text('{\n"info": {"ye')
    with pytest.raises(DataError, match=r"valid/_annotations.coco.json, line 2, column 13.*short"):
        read(tmp_path)


@pytest.mark.parametrize(
    "content", [[{"id": 1}], {"images": ["a.jpg"]}, {"annotations": [{"text": "x"}]}]
)
def test_other_json_does_not_fit(tmp_path, content):
    for path in (write(tmp_path / "x.json", content), tmp_path):
        options = ConvertOptions()
        assert not coco.Coco.fits(open_tree(str(path), "/nowhere", options), options)


def test_on_a_store(tmp_path, gs_bucket):
    write(tmp_path / VAL)
    save_images(tmp_path, "val2017/a.jpg", "val2017/b.jpg")
    (found,), plan = read(gs_bucket.upload(tmp_path, "set"))
    assert (found.location, len(found.boxes)) == (gs_bucket / "set/val2017/a.jpg", 1)
    assert plan.skipped == {".jpg": 1}


def test_a_whole_run_parses_once_and_accounts_for_every_image(tmp_path, cli, monkeypatch):
    square = [[4, 3, 12, 3, 12, 9, 4, 9]]
    images = [image(n, f"{n}.jpg") for n in range(60)]
    annotations = [box(n, segmentation=square) for n in (1, 59, 1, 404)]
    write(tmp_path / "set" / TRAIN, document(images, annotations))
    save_images(tmp_path / "set/train", *(f"{n}.jpg" for n in range(59)))
    parsed, parse = [], coco_index.list_items
    monkeypatch.setattr(coco_index, "list_items", lambda *a: parsed.append(a) or parse(*a))

    done = cli("convert", tmp_path / "set", tmp_path / "out", "--instance-masks", "--json")

    assert (done.json["records"], done.json["rejected"], len(parsed)) == (59, 2, 1)
    assert {(r["source"], r["reason"]) for r in rejects(tmp_path / "out")} == {
        ("train/59.jpg", "missing"),
        (f"{TRAIN}#404", "missing"),
    }
    stored = {r["image/source_id"][0]: r for r in records(tmp_path / "out")}
    assert Counter(len(r.get("image/object/area", ())) for r in stored.values()) == {0: 58, 2: 1}
    expected = np.zeros((30, 40), bool)
    expected[3:9, 4:12] = True
    masks = [np.array(Image.open(io.BytesIO(m))) > 0 for m in stored[b"1"]["image/object/mask"]]
    np.testing.assert_array_equal(masks, [expected, expected])


def test_real_files(real_data, tmp_path, cli):
    assert cli("convert", real_data / "annotations/coco", tmp_path / "out").code == 0
    assert manifest(tmp_path / "out")["labels"] == [None, "a", "b", None, "c"]
    (train,), (val,) = (records(tmp_path / "out", split) for split in ("train", "val"))
    sides = [train[f"image/object/bbox/{side}"][0] for side in ("xmin", "ymin", "xmax", "ymax")]
    assert sides == pytest.approx([0.2, 0.4, 0.5, 0.6])
    assert (train["image/object/class/label"], train["image/source_id"]) == ([2], [b"5"])
    assert (val["image/object/is_crowd"], val["image/object/area"]) == ([0, 1], [2, 20])
