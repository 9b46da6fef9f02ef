import shlex
import sqlite3
import zipfile
from contextlib import closing

import pytest
from support import manifest, records

import shardmill
from shardmill.config.call import convert_call
from shardmill.errors import DataError, UsageError
from shardmill.sources.database import sqlite
from shardmill.sources.tables.formats import batches
from shardmill.transforms import ReadSource

SECRET = "hunter2"


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop #1?.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute('CREATE TABLE "my orders" (id, late, price, code, blob)')
        rows = [(n, None, n, 1.123456789012, b"\xff") for n in range(1500)]
        rows.append((1500, "here", 0.5, "A7", b"\0"))
        database.executemany('INSERT INTO "my orders" VALUES (?, ?, ?, ?, ?)', rows)
    return path


def test_the_advised_query_gives_every_value_though_types_change_late(
    shop, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(batches, "BATCH_ROWS", 500)
    refused = cli("convert", shop, tmp_path / "out")
    assert refused.code == 2
    assert "holds my orders" in refused.err
    advice = shlex.split(refused.err.partition("such as ")[2])
    assert cli("convert", shop, tmp_path / "out", *advice, "--where", "id >= 1499").code == 0
    before, last = sorted(records(tmp_path / "out"), key=lambda record: record["id"])
    assert (before["price"], before["code"]) == ([1499.0], [b"1.123456789012"])
    assert not before.get("late")
    assert last == {
        "id": [1500],
        "late": [b"here"],
        "price": [0.5],
        "code": [b"A7"],
        "blob": [b"\0"],
    }
    assert manifest(tmp_path / "out")["options"]["query"] == advice[1]


@pytest.mark.parametrize(
    "query",
    [
        'DELETE FROM "my orders"',
        'DELETE FROM "my orders" RETURNING id',
        'SELECT 1; DROP TABLE "my orders"',
        "VACUUM INTO 'copy.db'",
        "ATTACH 'copy.db' AS other",
        "PRAGMA user_version = 7",
        "SELECT * FROM absent",
        "SELECT 1 AS a, 2 AS a",
        "-- nothing",
    ],
)
def test_a_wrong_query_changes_nothing(shop, cli, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    before = shop.read_bytes()
    assert cli("convert", shop, "out", f"--query={query}").code == 2
    assert shop.read_bytes() == before
    assert not (tmp_path / "copy.db").exists()
    assert not (tmp_path / "out").exists()


def test_a_missing_file_is_not_created(cli, tmp_path):
    done = cli("convert", tmp_path / "no.db", tmp_path / "out", "--query", "SELECT 1")
    assert (done.code, list(tmp_path.iterdir())) == (2, [])
    assert "no.db: no such file" in done.err


@pytest.mark.parametrize("inside", ["", "/shop.db"])
def test_a_file_in_an_archive_must_be_unpacked(cli, shop, tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(shop, "shop.db")
    done = cli("convert", f"{tmp_path}/a.zip{inside}", tmp_path / "out", "--query", "SELECT 1")
    assert done.code == 2 and "Unpack it" in done.err


def test_a_cut_file_is_bad_data(shop):
    shop.write_bytes(shop.read_bytes()[:9000])
    with pytest.raises(DataError, match="damaged"):
        list(sqlite.read(str(shop), 'SELECT * FROM "my orders"'))


def test_a_writer_is_not_seen_midway(shop, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 100)
    pieces = sqlite.read(str(shop), 'SELECT id FROM "my orders"')
    first = next(pieces)
    with closing(sqlite3.connect(shop)) as database, database:
        database.execute('DELETE FROM "my orders"')
    assert len(first) + sum(map(len, pieces)) == 1501


def test_a_query_is_never_ignored(shop, tmp_path):
    with pytest.raises(UsageError, match="needs a SQLite file"):
        shardmill.convert([{"a": 1}], tmp_path / "out", query="SELECT 1")
    with pytest.raises(UsageError, match="query"):
        ReadSource(shop, query="SELECT 1")


@pytest.mark.parametrize(
    ("source", "query"),
    [
        (f"postgresql://me:{SECRET}@host/db", None),
        (f"postgresql://host/db?password={SECRET}", None),
        (f"postgresql://me:a@{SECRET}@host/db", "SELECT 1"),
        (f"postgresql://me:{SECRET}/a@host/db", "SELECT 1"),
        (f"postgresql://me:%{SECRET}@host/db", "SELECT 1"),
        (f"postgresql://host/db?password=a {SECRET}", "SELECT 1"),
        (f"postgresql:/me:{SECRET}@host/db", "SELECT 1"),
        (f"mysql://me:{SECRET}@host/db", "SELECT 1"),
        (f"host=db password={SECRET}", "SELECT 1"),
    ],
)
def test_a_refused_url_is_not_quoted(source, query):
    with pytest.raises(UsageError) as caught:
        convert_call(source, "out", None, {"query": query})
    assert SECRET not in str(caught.value)
