"""Which module reads a file: its first bytes decide, and then its name."""

import re
import zlib

from shardmill import storage
from shardmill.errors import DataError, UsageError

GZIP = b"\x1f\x8b"
_SIGNATURES = {
    "parquet": re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]"),  # Not a CSV whose first column is PAR1.
    "avro": re.compile(rb"Obj\x01"),
    "arrow": re.compile(rb"ARROW1\x00\x00|\xff\xff\xff\xff"),
    "xlsx": re.compile(rb"PK\x03\x04"),
}
_NAMES = {"parquet": "Parquet", "avro": "Avro", "arrow": "Arrow", "xlsx": "xlsx"}
_SAVE_AS = "Save it as .xlsx or CSV."
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": f"this is an .xls workbook, or one with a password. {_SAVE_AS}",
    rb"PK\x03\x04.{26}mimetype.{0,40}opendocument": f"OpenDocument files aren't read. {_SAVE_AS}",
    rb"FEA1\x00": "Feather version 1 isn't read. Save it as version 2, or as Parquet.",
    rb"PARE.{0,200}\x00": "this Parquet file is encrypted. Save it without encryption.",
}
_JSON_ROWS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def reader_of(path: str, named: str | None) -> str:
    head = storage.read(path, 0, 4096)
    is_gzip = head.startswith(GZIP)
    if is_gzip:
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, 4096)
        except zlib.error as error:
            raise DataError(f"{path}: the gzip data is damaged ({error}).") from None
    for signature, advice in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise UsageError(f"{path}: {advice}")
    for reader, pattern in _SIGNATURES.items():
        if pattern.match(head) and is_gzip:
            raise UsageError(f"{path}: this is {_NAMES[reader]} inside gzip. Unpack it first.")
        if pattern.match(head):
            return reader
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{path}: this is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if named in ("xls", "ods"):
        raise UsageError(f"{path}: .{named} files aren't read. {_SAVE_AS}")
    if named in _NAMES:
        cause = "doesn't start like one" if head else "is empty"
        raise DataError(
            f"{path}: it is named like a file in {_NAMES[named]} format, but {cause}. "
            "Copy it again, or give it the extension of its real format."
        )
    return "json" if named in ("json", "jsonl") or _JSON_ROWS.match(head) else "delimited"
