import pytest
from box_reading import read_boxes, write

from shardmill.errors import UsageError

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
CAT, DOG = ("cat", 1.5, 2, 30, 20), ("dog", 3, 4, 5, 6)


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "a.jpg,cat,1.5,2,30,20\nb.jpg,,,,,\nimages/a.jpg,dog,3,4,5,6",
        "Label;X1;X2;Y1;Y2;Image Name\ncat;1,5;30;2;20;a\n;;;;;b\ndog;3;5;4;6;a",
        "C:\\x\\a.jpg,1.5,2,30,20,cat\n/old/images/b.jpg,,,,,\na.jpg,3,4,5,6,dog",
    ],
)
@pytest.mark.parametrize("source", ["", "boxes.csv"])
def test_spellings(tmp_path, table, source):
    write(tmp_path, {"images/a.jpg": None, "images/b.jpg": None, "boxes.csv": table})
    found = read_boxes(tmp_path / source)
    assert found.format == "box-csv"
    assert found.boxes == {"images/a.jpg": [CAT, DOG], "images/b.jpg": []}


@pytest.mark.parametrize("table", ["{}/_annotations.csv", "{}_labels.csv", "{}_annotations.csv"])
def test_splits_keep_to_their_own_images(tmp_path, table):
    files = {"train/a.jpg": None, "test/a.jpg": None, "train/b.jpg": None}
    files[table.format("train")] = HEADER + "a.jpg,cat,1.5,2,30,20"
    files[table.format("test")] = HEADER + "a.jpg,dog,3,4,5,6\nb.jpg,dog,3,4,5,6"
    found = read_boxes(write(tmp_path, files))
    assert found.boxes == {"train/a.jpg": [CAT], "test/a.jpg": [DOG]}
    assert found.splits["test/a.jpg"] == "test" and "line 3" in found.rejected["b.jpg"]
    assert "no row names: train/b.jpg" in found.warnings
    assert read_boxes(tmp_path, include=[table.format("train")]).boxes == {"train/a.jpg": [CAT]}


def test_image_root_and_from(tmp_path):
    files = {"x/a.jpg": None, "x/b.jpg": None, "t/1.csv": HEADER + "a.jpg,dog,3,4,5,6"}
    write(tmp_path, files | {"t/2.csv": HEADER + "b.jpg,dog,3,4,5,6"})
    options = {"image_root": str(tmp_path / "x"), "from_": {"val": str(tmp_path / "t/2.csv")}}
    assert read_boxes(tmp_path / "t/1.csv", **options).splits == {"a.jpg": "train", "b.jpg": "val"}


def test_a_bad_row_rejects_its_image(tmp_path):
    table = HEADER + "a.jpg,dog,3,4,5,6\nb.jpg,dog,3,4,5,6\na.jpg,dog,3,x,5,6\n,dog,3,4,5,6"
    found = read_boxes(write(tmp_path, {"a.jpg": None, "b.jpg": None, "t.csv": table}))
    assert found.boxes == {"b.jpg": [DOG]}
    assert "t.csv, line 4: ymin is 'x'" in found.rejected["a.jpg"]
    assert "line 5" in found.rejected["t.csv"]


def test_sizes_and_fractions(tmp_path):
    table = f"width,height,{HEADER}40,30,a.jpg,dog,0.1,0.2,0.5,1"
    image = read_boxes(write(tmp_path, {"a.jpg": None, "t.csv": table})).images["a.jpg"]
    assert image.stated_size == (40, 30) and image.in_fractions


def test_a_headerless_order_is_not_guessed(tmp_path):
    write(tmp_path, {"a.jpg": None, "t.csv": "a.jpg,1,2,3,4,5\n"})
    with pytest.raises(UsageError, match="header"):
        read_boxes(tmp_path, format="box-csv")


def test_a_point_may_mark_thousands(tmp_path):
    table = HEADER.replace(",", ";") + "a.jpg;cat;1,5;2;1.300;20"
    found = read_boxes(write(tmp_path, {"a.jpg": None, "t.csv": table}))
    assert found.boxes == {"a.jpg": [("cat", 1.5, 2, 1300, 20)]}
    write(tmp_path, {"t.csv": table.replace("1,5", "1")})
    assert "--decimal" in read_boxes(tmp_path).rejected["a.jpg"]
    assert read_boxes(tmp_path, decimal=".").boxes["a.jpg"][0][3] == 1.3
    for number in ("1,300.5", "1.300,5", "1\xa0300,5"):
        write(tmp_path, {"t.csv": table.replace("1.300", number)})
        assert read_boxes(tmp_path).boxes == {"a.jpg": [("cat", 1.5, 2, 1300.5, 20)]}


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "a.jpg,dog,3,4,5,6\nb.jpg,dog,3,4,5,6\na.jpg,dog,big,3,4,5,6",
        HEADER + "a,dog,3,4,5,6\nb,dog,3,4,5,6\na,dog,3,4",
        "class;x1;y1;x2;y2;file\ndog;3;4;5;6;a.jpg\ndog;3;4;5;6;b.jpg\ndog;3;4;5;a.jpg",
    ],
)
def test_a_row_with_the_wrong_cell_count_rejects_its_image(tmp_path, table):
    found = read_boxes(write(tmp_path, {"a.jpg": None, "b.jpg": None, "t.csv": table}))
    assert found.boxes == {"b.jpg": [DOG]}
    assert list(found.rejected) == ["a.jpg"] and "line 4" in found.rejected["a.jpg"]


def test_a_bad_row_of_no_known_image_is_warned_of(tmp_path):
    table = HEADER + "a.jpg,dog,3,4,5,6\na.jpg,dog,3,4,5,6\ndog,3,4,5,6"
    found = read_boxes(write(tmp_path, {"a.jpg": None, "t.csv": table}))
    assert "line 4, so a stored image may lack a box" in found.warnings
