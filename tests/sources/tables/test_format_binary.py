"""Parquet, Avro and Arrow, and how a file's format is told."""

import gzip

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_reading import read_file

from shardmill.errors import DataError, UsageError
from shardmill.sources.tables import formats
from shardmill.sources.tables.formats import batches

ROWS = [{"id": 2**60 + n, "zip": f"{n:05}", "tags": [n, 1]} for n in range(300)]
SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "zip", "type": ["null", "string"]},
        {"name": "tags", "type": {"type": "array", "items": "int"}},
    ],
}


def write_parquet(path):
    pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=40)


def write_avro(path, codec="null"):
    with path.open("wb") as file:
        fastavro.writer(file, SCHEMA, ROWS, codec=codec, sync_interval=500)


def write_arrow(path, new=pa.ipc.new_file):
    table = pa.Table.from_pylist(ROWS)
    with new(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=40)


WRITERS = [write_parquet, write_avro, write_arrow]


@pytest.mark.parametrize("write", WRITERS)
def test_pieces_give_every_row_once_whatever_the_name(tmp_path, monkeypatch, write):
    monkeypatch.setattr(batches, "PIECE_BYTES", 2000)
    write(tmp_path / "t.csv")
    table = read_file(tmp_path / "t.csv")
    assert len(table.pieces) > 2
    assert (table.records, table.lines) == (ROWS, list(range(1, 301)))


@pytest.mark.parametrize("write", WRITERS)
def test_a_cut_file_is_an_error(tmp_path, write):
    path = tmp_path / "t.data"
    write(path)
    whole = path.read_bytes()
    for end in (20, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:end])
        with pytest.raises(DataError, match=r"t\.data: .* damaged or cut short"):
            read_file(path)


def test_an_arrow_stream_is_read(tmp_path):
    write_arrow(tmp_path / "t.arrow", pa.ipc.new_stream)
    assert read_file(tmp_path / "t.arrow").records == ROWS


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_codecs(tmp_path, codec):
    write_avro(tmp_path / "t.avro", codec)
    assert read_file(tmp_path / "t.avro").records == ROWS


def test_a_snappy_block_with_a_wrong_checksum_is_an_error(tmp_path):
    path = tmp_path / "t.avro"
    write_avro(path, "snappy")
    data = bytearray(path.read_bytes())
    data[-17] ^= 1  # The checksum stands before the block's 16-byte marker.
    path.write_bytes(data)
    with pytest.raises(DataError, match="checksum is wrong"):
        read_file(path)


def test_a_parquet_page_with_a_wrong_checksum_is_an_error(tmp_path):
    path = tmp_path / "t.parquet"
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pq.write_table(pa.table({"a": ["hello"]}), path, **options)
    path.write_bytes(path.read_bytes().replace(b"hello", b"jello"))
    with pytest.raises(DataError, match="row group 1"):
        read_file(path)


def test_wide_cells_in_one_row_group_come_a_few_at_a_time(tmp_path):
    cells = [b"x"] * 100 + [b"y" * 100_000] * 200
    pq.write_table(pa.table({"a": cells}), tmp_path / "t.parquet")
    table = read_file(tmp_path / "t.parquet")
    assert [row["a"] for row in table.records] == cells
    assert max(rows.columns["a"].values.nbytes for rows in table.parts) < 5 << 20


def test_two_columns_of_one_name_are_refused(tmp_path):
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), tmp_path / "t.parquet")
    with pytest.raises(DataError, match="2 columns are named 'a'"):
        read_file(tmp_path / "t.parquet")


def test_formats_by_name():
    names = ["A.CSV", "a.tsv.gz", "a.ndjson", "d/a.Feather", "d/~$a.xlsx", "a.xlsx.gz", "a.txt"]
    assert list(map(formats.format_of, names)) == ["csv", "tsv", "jsonl", "arrow", *[None] * 3]


@pytest.mark.parametrize(
    ("name", "content", "error", "advice"),
    [
        ("t.xlsx", b"\xd0\xcf\x11\xe0" + bytes(9), UsageError, "Save it as .xlsx or CSV"),
        ("t.ods", b"?", UsageError, "Save it as .xlsx or CSV"),
        ("t.parquet", b"a,b\n1,2\n", DataError, "extension of its real format"),
        ("t.avro", b"", DataError, "is empty"),
        ("t.csv", b"version https://git-lfs.github.com/spec/v1\n", DataError, "git lfs pull"),
        ("t.csv.gz", gzip.compress(b"Obj\x01", mtime=0), UsageError, "Unpack it"),
    ],
)
def test_other_files_are_refused_with_advice(tmp_path, name, content, error, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(error, match=advice):
        read_file(tmp_path / name)


def test_real_files_give_their_own_readers_values(real_data):
    with (real_data / "tables/taxi.avro").open("rb") as file:
        expected = {"taxi.avro": list(fastavro.reader(file))}
    for name in ("taxi.parquet", "parquet/list_columns.parquet"):
        expected[name] = pq.read_table(real_data / "tables" / name).to_pylist()
    for name, rows in expected.items():
        present = [{key: cell for key, cell in row.items() if cell is not None} for row in rows]
        assert read_file(real_data / "tables" / name).records == present, name
