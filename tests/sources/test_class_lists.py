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
