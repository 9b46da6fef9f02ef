"""The job graph, and the parallel listing at its start."""

import os
import pickle
from collections import Counter

import apache_beam as beam
import pytest
from support import manifest, records, save_image

from shardmill import storage
from shardmill.config.call import convert_call
from shardmill.output.destination import open_destination
from shardmill.pipelines import convert
from shardmill.sources import listing
from shardmill.sources.base import Survey, Unit
from shardmill.sources.opening import open_source
from shardmill.storage.tree import File, Folder

# Uneven, with lone folders, files beside folders, and more forks than there are rounds.
DEEP = [
    *("a/1.jpg", "a/x/2.jpg", "a/x/y/3.jpg", "a-b/4.jpg", "b/5.jpg", "b/p/6.jpg", "b/q/r/7.jpg"),
    *("b/q/s/t/8.jpg", "b/q/s/u/9.jpg", "b/q/s/u/v/10.jpg", "b/q/t/11.jpg", "c/d/e/12.jpg"),
]


def linked(folder, keys):
    original = save_image(folder.with_suffix(".jpg"))
    for key in keys:
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        os.link(original, folder / key)
    return folder


def opened(folder, **options):
    call = convert_call(folder, folder.with_suffix(".out"), None, options)
    destination = open_destination(str(call.output), call.options)
    return open_source(call.source, destination.folder, call.options, ()), destination


def list_in_rounds(source):
    """The units that each separate piece of work gave."""
    pieces = latest = [list(listing.list_roots(source))]
    for number in range(1, listing.ROUNDS + 1):
        subtrees = [x for piece in latest for x in piece if isinstance(x, listing.Subtree)]
        latest = [[*listing.list_subtree(s, source, number == listing.ROUNDS)] for s in subtrees]
        pieces = pieces + latest
    return [[found for found in piece if isinstance(found, Unit)] for piece in pieces]


@pytest.fixture
def listings(monkeypatch):
    seen, list_folder = Counter(), storage.list_folder
    monkeypatch.setattr(storage, "list_folder", lambda p: seen.update([p]) or list_folder(p))
    return seen


@pytest.mark.parametrize("layout", ["{0}/{0}.{1}.jpg", "{0}.{1}.jpg"])
def test_the_graph_does_not_grow_with_the_files_or_the_classes(tmp_path, layout):
    def graph(name, classes, each):
        keys = [layout.format(f"n{c:04}", n) for c in range(classes) for n in range(each)]
        options = {"splits": "train=80,val=20", "stratify": True, "label_from": r"(n\d+)\."}
        pipeline = beam.Pipeline("FnApiRunner")
        convert.build(pipeline, *opened(linked(tmp_path / name, keys), **options))
        return pipeline.to_runner_api()

    small, large = graph("small", 2, 2), graph("large", 500, 10)
    assert len(large.components.transforms) == len(small.components.transforms)
    assert large.ByteSize() == pytest.approx(small.ByteSize(), abs=2000)


def test_a_large_branch_among_many_small_ones_is_listed_in_parallel(tmp_path):
    keys = [f"x/y/z/small{n}/0.jpg" for n in range(100)]
    keys += [f"x/y/z/large/all/{n}/0.jpg" for n in range(100)]
    source, _ = opened(linked(tmp_path / "in", keys))
    sizes = [sum(len(unit.files) for unit in piece) for piece in list_in_rounds(source)]
    assert sum(sizes) == 200
    assert max(sizes) < 10


def test_very_many_small_folders_share_units(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_ENOUGH_PIECES", 8)
    source, _ = opened(linked(tmp_path / "in", [f"{n % 4}/{n}/0.jpg" for n in range(400)]))
    sizes = [len(unit.files) for piece in list_in_rounds(source) for unit in piece]
    assert sizes == [50] * 8


@pytest.mark.parametrize("enough", [2, 3, 4, 1024])
def test_units_sort_into_the_order_of_one_walk(tmp_path, monkeypatch, enough):
    monkeypatch.setattr(listing, "_ENOUGH_PIECES", enough)
    source, _ = opened(linked(tmp_path / "in", DEEP))
    units = sorted((u for piece in list_in_rounds(source) for u in piece), key=lambda u: u.place)
    assert [file.key for unit in units for file in unit.files] == DEEP
    assert [file.key for file in source.tree.walk(Folder(""))] == DEEP


def test_the_launcher_and_the_workers_each_list_a_folder_once(tmp_path, listings):
    source, _ = opened(linked(tmp_path / "in", DEEP))
    assert set(listings.values()) == {1}
    listings.clear()
    list_in_rounds(source)
    assert set(listings.values()) == {1}


def test_a_deep_tree_keeps_its_order_and_its_classes(tmp_path, cli):
    source, output = linked(tmp_path / "in", DEEP), tmp_path / "out"
    assert cli("convert", source, output, "--no-shuffle", "--workers", 3).code == 0
    assert [record["path"][0].decode() for record in records(output)] == DEEP
    assert manifest(output)["labels"] == ["a", "a-b", "b", "c"]


def test_only_one_batch_carries_the_class_list(tmp_path):
    source, _ = opened(linked(tmp_path / "in", DEEP))
    units, survey = [unit for piece in list_in_rounds(source) for unit in piece], Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan = source.plan(survey)
    lists = Counter(batch.schema.labels for unit in units for batch in source.read(unit, plan))
    assert lists == {("a", "a-b", "b", "c"): 1, (): len(units) - 1}


def test_a_unit_is_a_few_bytes_a_file():
    files = [File(f"train/n01440764/n01440764_{n * 37}.JPEG", 90_000 + n) for n in range(100)]
    unit = Unit((*files, File("\udcff.jpg", 0, "broken_link")), {".txt": 2}, 7, (("train",), 3))
    assert pickle.loads(pickle.dumps(unit)) == unit
    assert len(pickle.dumps(unit)) < 15 * len(files)
