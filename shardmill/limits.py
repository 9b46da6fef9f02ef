"""How large an input may be. docs/limits.md states each of these, and a test compares the two."""

from shardmill.errors import DataError

MB = 2**20

IMAGE_PIXELS = 250_000_000  # Above a 200 MP camera's 16320 × 12240.
IMAGE_FILE_BYTES = 1024 * MB  # Holds that many pixels, uncompressed and with alpha.
AUDIO_SAMPLES = 100_000_000  # As stored, in all channels: 104 minutes of mono at 16 kHz.
AUDIO_FILE_BYTES = 1024 * MB
SAMPLE_RATE = 10_000_000  # Far above an ultrasound recorder's.
DOWNLOAD_BYTES = 64 * MB  # Many are in memory at once.
CLIP_BYTES = 128 * MB  # Of the stored frames of one video, which are one record.
CLIP_ARRAY_BYTES = 1024 * MB  # Of those frames decoded, for --map.
CLASS_ID = 999_999  # Every id below the highest takes a line in the manifest and in TFDS's files.
MASK_ID = 65_535  # The most that a PNG holds.
KEYPOINTS = 2_000  # Of one box, since every box is stored with as many. Holds a face mesh.

COLUMNS = 65_536  # Four times Excel's. Each takes about 17 KB of memory.
# Every row pays for every column, so beyond this many, one cell in so many must have a value.
SPARSE_COLUMNS, SPARSE_CELLS = 5_000, 1_000
ROW_BYTES = 16 * MB
XLSX_ROW_BYTES = 64 * MB  # As XML, which is several times its text.
SEQUENCE_ROWS, SEQUENCE_BYTES = 250_000, 32 * MB  # A group is sorted in memory.
EMPTY_ROWS = 10_000_000  # Of an array with no values, whose file's size doesn't bound them.

DEPTH = 32  # Of a JSON row, and of YAML.
YAML_VALUES = 1_000_000  # With every alias written out.
TEXT_FILE_BYTES = 64 * MB  # What is read whole: a config, a class list, one image's boxes.

ARCHIVE_MEMBERS = 2_500_000  # Holds ImageNet with its boxes. Each process keeps their index.
# An archive may expand so many times, or to this size if that is more.
ARCHIVE_EXPANSION, ARCHIVE_FREE_BYTES = 200, 256 * MB


class TooManyColumns(DataError):
    """Raised without the file's name, which the reader's caller adds."""


def check_columns(count: int) -> None:
    if count > COLUMNS:
        raise TooManyColumns(
            f"the table is over the limit of {COLUMNS:,} columns. Keep fewer, put the values in "
            "one list column, or save them as a .npy array."
        )
