import pytest
from source_reading import read_source
from support import save_images

from shardmill.errors import UsageError
from shardmill.sources.labels import read_classes


def classes_in(folder, data):
    (folder / "classes").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_classes(str(folder / "classes"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_as_editors_save_it(tmp_path, encoding, newline):
    text = newline.join(["sea lion ", "cafe\u0301", "", ""])
    assert classes_in(tmp_path, text.encode(encoding)) == ("sea lion", "caf\u00e9")


@pytest.mark.parametrize(
    "text",
    [
        "Pixel Value, Class\n0, sea lion\n2, cup",
        '"name";"id";"color"\r\n"sea lion";0;red\r\ncup;2;blue\r\n;;\r\n',
        "Nummer\tKlasse\n2\tcup\n0\tsea lion",
        "My classes,\n,\nid,name\n0.0,sea lion\n2.0,cup",
        "sea lion,0\ncup,2\n",
        "0: sea lion\n2: cup\n",
    ],
)
def test_a_table_keeps_its_ids(tmp_path, text):
    assert classes_in(tmp_path, text) == ("sea lion", None, "cup")
    assert read_classes(str(tmp_path / "classes"), first=1) == (None, "sea lion", None, "cup")


def test_a_header_is_no_class(tmp_path):
    assert classes_in(tmp_path, "name,r,g,b\npen,0,0,9\ncup,1,0,9") == ("pen", "cup")
    (tmp_path / "classes.csv").write_text("class\npen\ncup")
    assert read_classes(str(tmp_path / "classes.csv")) == ("pen", "cup")


@pytest.mark.parametrize(
    "names",
    [
        ("label", "name"),
        ("1 euro", "2 cents"),
        ("class 1", "class 2"),
        ("class a", "class b"),
        ("name tag", "id card"),
        ("speed limit", "30 zone"),
        ("tench, Tinca tinca", "goldfish"),
        ("16:9", "4:3"),
        ("zone:1", "area:2"),
    ],
)
def test_names_that_look_like_a_table(tmp_path, names):
    assert classes_in(tmp_path, "\n".join(names)) == names


def test_a_label_map_keeps_its_ids(tmp_path):
    text = r"""# pets
    item { id: 3 name: 'caf\303\251' keypoints { id: 0 label: "nose" } }
    item {
      name: "/m/01yrx"  # a machine id
      id: 1
      display_name: "cat #1"
    }"""
    assert classes_in(tmp_path, text) == (None, "cat #1", None, "caf\u00e9")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("\n", "names no class"),
        ("cat\ncat\n", "listed twice"),
        (b"\xef\xbb\xbfcat\n\xcc\xee\xf1\xea\xe2\xe0\n", "line 2: the text isn't UTF-8"),
        ("item { name: 'cat' }", "line 1: each item needs"),
        ("item { id: 1 name: 'a' } item { id: 1 name: 'b' }", "both have the id 1"),
        ("item { id: 1 name: 'cat'", "cut short"),
        ("item { id: 9999999 name: 'cat' }", "an id from 0 to 999,999"),
        ("id,name\n9999999,cat", "is over 999,999"),
        ("id,name\n0,cat\nx,dog", "the row 'x, dog' doesn't fit"),
    ],
)
def test_bad_lists_are_refused(tmp_path, data, message):
    with pytest.raises(UsageError, match=message):
        classes_in(tmp_path, data)


def test_a_list_fixes_the_ids_and_must_hold_every_class(tmp_path):
    pets, file = save_images(tmp_path / "pets", "cat/1.jpg", "dog/1.jpg"), tmp_path / "classes"
    file.write_text("dog\nbird\ncat\n")
    assert read_source(pets, classes=file).labels == ("dog", "bird", "cat")
    file.write_text("dog\ncats\n")
    with pytest.raises(UsageError, match=r"lacks the class 'cat'\. Did you mean cats"):
        read_source(pets, classes=file)
