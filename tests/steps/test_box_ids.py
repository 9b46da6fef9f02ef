import pytest

from shardmill.errors import UsageError
from shardmill.sources.labels import Numbering


def from_file(tmp_path, text, earlier=()):
    (tmp_path / "classes").write_text(text)
    return Numbering.open(str(tmp_path / "classes"), earlier, 1)


def test_sorted_names_count_from_1_and_new_ones_go_last():
    first = Numbering.open(None, (), 1).labels({"dog", "cat"})
    assert first == (None, "cat", "dog")
    assert Numbering.open(None, first, 1).labels({"ant", "dog"}) == (*first, "ant")


@pytest.mark.parametrize(
    "text",
    [
        "dog\ncat",
        "__background__\ndog\ncat",
        "item {id: 0 name: 'background'} item {id: 1 name: 'dog'} item {id: 2 name: 'cat'}",
    ],
)
def test_a_class_list_counts_from_1_and_overrules_the_format(tmp_path, text):
    numbering = from_file(tmp_path, text, earlier=(None, "dog", "cat"))
    assert numbering.adopting((None, "cat", "dog")).labels({"cat"}) == (None, "dog", "cat")


def test_no_class_may_have_id_0(tmp_path):
    with pytest.raises(UsageError, match="counts from 1"):
        from_file(tmp_path, "item {id: 0 name: 'dog'}")
    with pytest.raises(UsageError, match="--overwrite"):
        Numbering.open(None, ("cat", "dog"), 1)


def test_a_format_keeps_its_gaps_and_may_fill_them():
    numbering = Numbering.open(None, (None, "cat", None, None, "dog"), 1)
    labels = numbering.adopting((None, "cat", "ant")).labels({"cat"})
    assert labels == (None, "cat", "ant", None, "dog")


@pytest.mark.parametrize("declared", [(None, None, "cat"), (None, "dog"), (None, "cat", "cat")])
def test_a_format_may_not_renumber_a_class(declared):
    with pytest.raises(UsageError, match="--classes"):
        Numbering.open(None, (None, "cat"), 1).adopting(declared)
