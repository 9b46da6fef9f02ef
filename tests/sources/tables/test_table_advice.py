"""The flags that a message about a table advises work when they are pasted into a shell."""

# ruff: noqa: E501

import shlex

import pytest
from table_reading import converted

from shardmill.cli.arguments import convert_parser
from shardmill.errors import ShardmillError

MANY = "".join(f"{tags},[1]\n" for tags in ("a", "b", "a|b", "b|a"))
# A file, the first flags, the advice as the message has it, and then a column's values.
CASES = [
    ("id,y\na,147 616 813\nb,776\n", "--label-column y", "--column 'y:list[int]' --list-separator space", "label", [[147, 616, 813], [776]]),
    ("id,y\na,147 616\n", "", "--column y:int", "y", [147616]),
    ("id,n\n123456789.0,1\n,2\n123456790.0,3\n", "", "--column id:int", "id", [123456789, None, 123456790]),
    ("my id,b\n123456789.0,0.123456789012\n", "", "--column b:float64 --column 'my id:int'", "my id", [123456789]),
    ("zip,n\n00501,1\n", "", "--column zip:int", "zip", [501]),
    ("x,n\n1e5,1\n", "", "--column x:float", "x", [100000]),
    ("x,n\nred,1\nNA,2\n", "", "--missing NA", "x", ["red", None]),
    ("x,n\nred,1\n--,2\n", "", "--missing=' --'", "x", ["red", None]),
    ("x,n\nred,1\n-nan,2\n", "", "--missing=' -nan'", "x", ["red", None]),
    ("x,n\nred,1\n\\N,2\n", "", "--missing '\\N'", "x", ["red", None]),
    ("x,n\n1,1\n2,2\nsoon,3\n", "", "--column x:int", "x", [1, 2]),
    ('x,n\n"1,234",1\n', "", "--decimal .", "x", [1234]),
    ("x\n1,5\n2,5\n", "", "--decimal ,", "x", [1.5, 2.5]),
    ("x,n\n01/02/1970,1\n", "--column x:date", "--date-format %d/%m/%Y", "x", [31 * 86400]),
    ("my y,n\n1.0,1\n0.0,2\n", "--label-column 'my y'", "--column 'my y:float'", "label", [1, 0]),
    ("y,label\na,1\n", "--label-column y", "--column label:skip", "label", [0]),
    ("it's,n\n\"['a']\",1\n", "--label-column \"it's\"", "--column 'it'\"'\"'s:list[text]'", "class_name", [["a"]]),
    (f"y,v\n{MANY}", "--label-column y", "--list-separator '|'", "label", [[0], [1], [0, 1], [1, 0]]),
    (f"y,v\n{MANY}", "--label-column y --column v:list[int]", "--list-separator '|' --column 'y:list[text]'", "label", [[0], [1], [0, 1], [1, 0]]),
    ("my x,my x\n1,2\n", "", "--column 'my x_2:skip'", "my x", [1]),
    ("1,2\n3,4\n", "", "--header none", "column_1", [1, 3]),
    ('{"x": [[[1]]], "n": 1}\n', "", "--column x:skip", "n", [1]),
    ('{"x": [1, null], "y": [1, 2]}\n', "", "--list-gaps fill", "x", [[1, -1]]),
    ('{"x": ["a", null, "b"]}\n', "", "--list-gaps fill", "x", [["a", "", "b"]]),
]  # fmt: skip


def attempt(path, flags):
    """The rows, and all that is said about them."""
    given = vars(convert_parser().parse_args(shlex.split(flags)))
    try:
        found = converted(path, **{name: value for name, value in given.items() if value})
    except ShardmillError as error:
        return None, str(error)
    return found, " ".join(found.warnings)


@pytest.mark.parametrize(("text", "flags", "advice", "column", "values"), CASES)
def test_advice_works(tmp_path, text, flags, advice, column, values):
    (path := tmp_path / ("t.jsonl" if text[0] == "{" else "t.csv")).write_text(text)
    assert advice in attempt(path, flags)[1]
    found, said = attempt(path, f"{flags} {advice}")
    assert not said and found.column(column) == values


def test_a_stray_table_is_left_out_as_advised(tmp_path):
    for name in ("train.csv", "Bob's [old].csv"):
        (tmp_path / name).write_text("x,y\n1,2\n")
    advice = attempt(tmp_path, "")[1].partition("Leave it out with ")[2].partition(", or")[0]
    assert attempt(tmp_path, advice)[0].splits == ["train"]
