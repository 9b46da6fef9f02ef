import itertools
import json

import numpy as np
import pytest
from pycocotools import mask

from shardmill.imaging.masks.outlines import rasterize
from shardmill.imaging.settings import Size

# pycocotools' own decoder, with NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")


def draw(segmentation, width=4, height=3):
    return rasterize(json.dumps(segmentation).encode(), Size(width, height))


def test_polygons_match_pycocotools():
    random = np.random.default_rng(0)
    for _ in range(200):
        width, height = random.integers(1, 90, 2).tolist()
        corners = random.integers(3, 9, random.integers(1, 4))
        polygons = [random.uniform(-5, width + 5, 2 * count).tolist() for count in corners]
        expected = mask.decode(mask.merge(mask.frPyObjects(polygons, height, width)))
        np.testing.assert_array_equal(draw(polygons, width, height), expected, strict=True)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
def test_run_lengths_give_their_pixels_back(share):
    pixels = (np.random.default_rng(0).random((130, 70)) < share).astype(np.uint8)
    compressed = mask.encode(np.asfortranarray(pixels))["counts"].decode()
    plain = [0] * int(pixels[0, 0]) + [len([*run]) for _, run in itertools.groupby(pixels.T.flat)]
    for counts in (compressed, plain):
        drawn = draw({"size": [130, 70], "counts": counts}, 70, 130)
        np.testing.assert_array_equal(drawn, pixels, strict=True)


def test_a_bare_polygon_and_one_after_a_line_are_drawn():
    square = [1, 0, 3, 0, 3, 2, 1, 2]
    expected = [[0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]]
    assert draw(square).tolist() == draw([[0, 0, 4, 3], square]).tolist() == expected


@pytest.mark.parametrize("spell", [float, str])
def test_numbers_may_be_spelled_otherwise(spell):
    polygons = [[*map(spell, [1, 0, 3, 0, 3, 3, 1, 3])]]
    runs = {"size": [spell(3), spell(4)], "counts": [*map(spell, [3, 6, 3])]}
    assert draw(polygons).tolist() == draw(runs).tolist() == [[0, 1, 1, 0]] * 3


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "is empty"),
        ("round", "neither polygons nor run lengths"),
        ([[0, 0, 1, 1]], "three corners"),
        ([[0, 0, 1, 1, 2]], "5 numbers"),
        ([[[0, 0], [1, 1], [2, 0]]], "list of numbers"),
        ([[0, 0, 1, 1, 1e12, 0]], "far outside"),
        ([[0, 0, 1, 1, float("nan"), 0]], "list of numbers"),
        ({"counts": [12]}, "no size"),
        ({"size": [4, 3], "counts": [12]}, "for 3×4 pixels, but the image has 4×3"),
        ({"size": [3, 4], "counts": [5, 5]}, "cover 10 pixels"),
        ({"size": [3, 4], "counts": [13, -1]}, "whole numbers"),
        ({"size": [3, 4], "counts": "1a"}, "cut short"),
        ({"size": [3, 4], "counts": "1 2"}, "character ' '"),
    ],
)
def test_a_bad_segmentation_names_its_cause(segmentation, cause):
    with pytest.raises(ValueError, match=cause):
        draw(segmentation)
