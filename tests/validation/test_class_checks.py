import pytest
from image_inputs import checked, criteria_of, records_of

from shardmill.validation.checks.class_balance import ClassBalance
from shardmill.validation.checks.labels import InvalidLabel
from shardmill.validation.roles import Roles

TABLE = Roles(label="label", class_name="class_name")
OURS = criteria_of(TABLE, labels=("cat", None, "café"))
OTHERS = criteria_of(Roles(label="label"))


def named(*pairs):
    return [{"label": label, "class_name": name.encode()} for label, name in pairs]


def bare(labels):
    return [{"label": label} for label in labels]


def balance(criteria, **splits):
    figures = {split: {"classes": classes} if classes else {} for split, classes in splits.items()}
    return {finding.code: finding for finding in ClassBalance().findings(figures, criteria)}


def test_labels_against_the_manifest():
    rows = named((0, "cat"), (2, "cafe\u0301"), (1, "cat"), (3, "cat"), (0, "café"), (0, "dog"))
    rows += [*bare([-1, [0, 2], [7, 8]]), {"label": [2, 0], "class_name": [b"cat", b"cat"]}]
    finding = checked(InvalidLabel, OURS, train=rows, test=[{"x": 1}])
    assert (finding.count, records_of(finding)) == (7, [2, 3, 4, 5, 6, 8, 9])
    assert finding.examples[2].detail == "the id 0 is 'cat', and the record says 'café'"


def test_a_tables_own_class_name_column_is_not_held_against_its_ids():
    criteria = criteria_of(TABLE, labels=("0", "1"))
    assert checked(InvalidLabel, criteria, train=named((0, "first"), (1, "third"))) is None


@pytest.mark.parametrize(
    "splits",
    [
        {"train": bare([1] * 30 + [-1])},
        {"train": bare([0, 1] * 15 + [-1])},
        {"train": bare([0, 1, 2] * 10), "test": bare([-1, -1])},
        {"train": bare([0, 1, 2, -1] * 10)},
        {"train": bare(range(-2, 60))},
        {"train": bare(range(-1, 60))},
        {"train": bare([0.5, -3.25])},
        {"train": bare([0] * 50 + [1] * 20 + [2] * 5 + [3, 12])},
        {"train": bare([0, 1, 2] * 30 + [255] * 9)},
        {"train": bare([0, 1, 2, 40, 700] * 20 + [900])},
        {"train": bare(range(-1, 5100))},
    ],
)
def test_others_labels_that_may_be_meant(splits):
    assert checked(InvalidLabel, OTHERS, size=2000, **splits) is None


def test_a_stray_negative_among_others_class_ids():
    finding = checked(InvalidLabel, OTHERS, train=bare([0, 1, 2] * 10 + [-1]), test=bare([-1]))
    assert [(example.shard, example.record) for example in finding.examples] == [("train", 30)]


def test_an_id_far_beyond_others_class_ids():
    finding = checked(InvalidLabel, OTHERS, train=bare([0, 1, 2] * 10 + [999, -1, 7]))
    assert (finding.count, records_of(finding)) == (3, [30, 31, 32])
    assert finding.examples[0].detail == "it is 999, and the other labels run from 0 to 2"
    criteria, usual = criteria_of(TABLE), named((1, "cat"), (2, "dog")) * 15
    assert records_of(checked(InvalidLabel, criteria, train=usual + named((9, "dog")))) == [30]
    assert checked(InvalidLabel, criteria, train=usual + named((255, "unsure"))) is None


def test_others_ids_and_names():
    criteria, usual = criteria_of(TABLE), named((0, "cat"), (1, "dog")) * 15
    assert records_of(checked(InvalidLabel, criteria, train=usual + named((0, "dog")))) == [30]
    assert checked(InvalidLabel, criteria, train=usual + named((2, "dog"), (0, "kitten"))) is None
    unrelated = usual + named((0, "dog"), (1, "cat")) * 5
    assert checked(InvalidLabel, criteria, train=unrelated) is None


def test_imbalance_is_judged_in_the_largest_split():
    assert balance(OTHERS, train={"0": 99, "1": 10}, val={"0": 20, "1": 1}) == {}
    finding = balance(OTHERS, train={"0": 100, "1": 10, "2": 11})["class_imbalance"]
    assert finding.count == 1
    assert "'1' (10)" in finding.message


def test_missing_classes():
    both = {"cat": 5, "café": 5}
    assert balance(OURS, train=both, test=None) == {}
    assert balance(OTHERS, train={"0": 5, "1": 5}, test={"-1": 90}) == {}
    assert "val lacks 'café'" in balance(OURS, train=both, val={"cat": 1})["missing_class"].message
    assert balance(OURS, train={"cat": 1}, val={"cat": 1})["missing_class"].count == 1
