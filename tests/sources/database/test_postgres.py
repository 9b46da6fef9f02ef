"""On a real server, which these tests start on loopback."""

import os
import socket
import subprocess
from contextlib import closing
from urllib.parse import quote

import cloudpickle
import pytest
from support import records, shard_bytes

from shardmill.pipelines.launch import run as launch
from shardmill.sources.database import postgres
from shardmill.sources.memory import spill

pytestmark = pytest.mark.skipif("POSTGRES" not in os.environ, reason="run by `make postgres-test`")

SECRET = "hunter2"
PASSWORD = f"{SECRET}@/ %?&"
MANY = "SELECT n, repeat('x', 200) AS filler FROM generate_series(1, 300000) AS n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its host, port and database."""
    folder = tmp_path_factory.mktemp("postgres")
    # PostgreSQL refuses root. A user namespace gives it another id, and the same files.
    as_user = [] if os.geteuid() else ["unshare", "--map-user=65534", "--map-group=65534"]

    def run(program, *words):
        command = [*as_user, f"{os.environ['POSTGRES']}/{program}", "-D", folder / "data", *words]
        subprocess.run(command, check=True, timeout=120)

    (folder / "password").write_text(PASSWORD)
    login = ["-U", "me", "-A", "scram-sha-256", "--pwfile", folder / "password"]
    run("initdb", *login, "--no-sync", "--no-locale", "-E", "UTF8")
    port = free_port()
    run("pg_ctl", "start", "-l", folder / "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
    yield f"127.0.0.1:{port}/postgres"
    run("pg_ctl", "stop", "-m", "immediate")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def url(server):
    return f"postgresql://me:{quote(PASSWORD, safe='')}@{server}"


@pytest.fixture
def sql(url):
    from adbc_driver_postgresql import dbapi

    def execute(statement):
        with closing(dbapi.connect(url, autocommit=True)) as link, link.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    execute("DROP TABLE IF EXISTS orders")
    execute("CREATE TABLE orders (id serial, note text)")
    execute("INSERT INTO orders (note) SELECT repeat('x', 200) FROM generate_series(1, 50000)")
    return execute


def test_each_type_keeps_its_value(url, cli, tmp_path):
    uuid = "57f3935e-ddc7-4b2c-8bb9-d59e4eaf82e4"
    expected = {
        "9007199254740993::bigint": [9007199254740993],
        "12.50::numeric(6, 2)": [12.5],
        "9007199254740993::numeric": [9007199254740993],
        "'infinity'::numeric": [float("inf")],
        "ARRAY[1.5, 2]": [1.5, 2.0],
        "1.25::money": [1.25],
        "true": [1],
        "'007; é'": ["007; é".encode()],
        "$$a;b$$": [b"a;b"],
        r"'\x00ff'::bytea": [b"\0\xff"],
        "ARRAY[[1, 2], [3, 4]]": [1, 2, 3, 4],
        "ARRAY['a', 'b']": [b"a", b"b"],
        f"'{uuid}'::uuid": [uuid.encode()],
        """'{"a":1}'::jsonb""": [b'{"a": 1}'],
        "'10.0.0.1/8'::inet": [b"10.0.0.1/8"],
        "ROW(1, 'a')": [b"(1,a)"],
        "interval '1 day 2 seconds'": [86402.0],
        "timestamptz '1970-01-02 02:00+02'": [86400],
        "timestamp '1970-01-02 00:00'": [86400],
        "date '1970-01-02'": [86400],
    }
    cells = ", ".join(f'{cell} AS "Is {number}"' for number, cell in enumerate(expected))
    done = cli("convert", url, tmp_path, "--query", f"SELECT {cells}; -- It's all.")
    assert done.code == 0, done.err
    (record,) = records(tmp_path)
    assert {cell: record[f"Is {number}"] for number, cell in enumerate(expected)} == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM orders", "never writes"),
        ("DELETE FROM orders RETURNING id", "never writes"),
        ("WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "never writes"),
        ("COMMIT; DELETE FROM orders", "multiple commands"),
        ("SELECT nextval('orders_id_seq')", "read-only"),
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM absent", '"absent" does not exist'),
        ("SELECT note, 1 / (40000 - id) FROM orders", "division by zero"),
        ("SELECT id, id FROM orders", "2 columns are named 'id'"),
        ("SELECT 'infinity'::date AS day", "isfinite"),
        ("SELECT '-infinity'::date AS day", "isfinite"),
        ("SELECT 'infinity'::timestamptz AS day", "isfinite"),
        ("SELECT ARRAY['-infinity'::timestamp] AS day", "isfinite"),
    ],
)
def test_a_wrong_query_changes_nothing(url, sql, cli, tmp_path, query, message):
    done = cli("convert", url, tmp_path / "out", "--query", query)
    assert (done.code, message in done.err) == (2, True), done.err
    assert sql("SELECT count(*), nextval('orders_id_seq') FROM orders") == [(50000, 50001)]
    assert not (tmp_path / "out").exists()


def test_a_writer_is_not_seen_midway(url, sql):
    pieces = postgres.read(url, "SELECT * FROM orders")
    first = next(pieces)
    sql("DELETE FROM orders")
    assert len(first) < len(first) + sum(map(len, pieces)) == 50000


def test_a_lost_connection_publishes_nothing(url, sql, cli, tmp_path, monkeypatch):
    assert cli("convert", url, tmp_path, "--query", "SELECT 1 AS n").code == 0
    before, write = shard_bytes(tmp_path), spill.write_rows

    def write_and_disconnect(path, rows):
        write(path, rows)
        sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE query LIKE '%filler%' AND pid <> pg_backend_pid()"
        )

    monkeypatch.setattr(spill, "write_rows", write_and_disconnect)
    done = cli("convert", url, tmp_path, "--query", MANY)
    assert (done.code, "connection was lost" in done.err) == (3, True), done.err
    assert SECRET not in done.err
    assert shard_bytes(tmp_path) == before
    assert not list(tmp_path.rglob("*.arrow"))


def test_a_timeout_invites_a_retry(url, cli, tmp_path):
    impatient = f"{url}?options=-cstatement_timeout%3D500"
    done = cli("convert", impatient, tmp_path, "--query", "SELECT pg_sleep(60)::text")
    assert (done.code, "timeout" in done.err) == (3, True), done.err


def test_failing_to_connect_shows_no_password(server, cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for source, code in {
            f"postgresql://me:{SECRET}@{server}": 2,
            f"postgresql://me@{server}?password=a&{SECRET}": 2,
            f"postgresql://me@{server}?password=a&{SECRET}=b": 2,
            f"postgresql://me:{SECRET}@127.0.0.1:{closed.getsockname()[1]}/db": 3,
        }.items():
            done = cli("convert", source, tmp_path / "out", "--query", "SELECT 1", "--json")
            assert (done.code, SECRET in done.out + done.err) == (code, False), done.err


@pytest.mark.parametrize(
    "source",
    [
        "me:{encoded}@{server}",
        "me@{server}?password={encoded}",
        "me:${{DB_PASSWORD}}@{server}",
        "me@{server}",
    ],
)
def test_a_password_goes_only_to_the_server(server, cli, tmp_path, monkeypatch, caplog, source):
    monkeypatch.setenv("PGPASSWORD" if source == "me@{server}" else "DB_PASSWORD", PASSWORD)
    source = source.format(encoded=quote(PASSWORD, safe=""), server=server)
    config, out = tmp_path / "config.yaml", tmp_path / "out"
    config.write_text(f"source: postgresql://{source}\noutput: {out}\nquery: SELECT 1 AS n")
    graphs, run = [], launch.run

    def keep_and_run(build, target, options, monitor):
        """The graph and the job's options are made of these alone."""
        graphs.append(cloudpickle.dumps((build, target.flags, options)))
        return run(build, target, options, monitor)

    monkeypatch.setattr(launch, "run", keep_and_run)
    caplog.set_level("DEBUG")
    done = cli("convert", "--config", config, "--json")
    assert (done.code, records(out)) == (0, [{"n": [1]}]), done.err
    files = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"SELECT 1 AS n" in b"".join(graphs)
    assert SECRET.encode() not in files + b"".join(graphs)
    assert SECRET not in done.out + done.err + caplog.text
