"""The names of everything in an output folder."""

import re

MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"
DROPPED_BOXES = "dropped_boxes.jsonl"
LEFT_OUT = "left_out.jsonl"
LISTS = (REJECTS, DROPPED_BOXES, LEFT_OUT)
INDEXES = "index"
TFDS_INFO = "dataset_info.json"
TFDS_FEATURES = "features.json"
LABEL_MAP = "label_map.pbtxt"
CARD = "README.md"  # Hugging Face's data card.

PRIVATE = ".shardmill"
LOCK = f"{PRIVATE}/lock"
JOURNAL = f"{PRIVATE}/journal.json"
LAST_RUN = f"{PRIVATE}/last-run.json"
FAILED_REJECTS = f"{PRIVATE}/{REJECTS}"  # Of a run that published nothing.
FAILED_REPORT = f"{PRIVATE}/report"  # Of a run that --validate stopped.
FIXES = "fixes.csv"  # In a report's folder.
CATALOGS = f"{PRIVATE}/reuse"
STATE = f"{CATALOGS}/state.json"
MEMBERS = f"{CATALOGS}/members.json"
COPIES = f"{CATALOGS}/copies.images"  # Those that --dedupe left out.
JUDGED = f"{PRIVATE}/judged.hashes"  # Of what was compared with a baseline, and published.
ORIGINS = f"{PRIVATE}/origins"
MAPPED = f"{PRIVATE}/mapped"
DOWNLOADS = f"{PRIVATE}/downloads"
HOSTS = f"{PRIVATE}/hosts.json"  # A few that have answered --download.
STAGING = f"{PRIVATE}/staging"

# Of each container's shards. Its code is the module of that name in `shards/containers/`.
EXTENSIONS = {
    "tfrecord": "tfrecord",
    "arrayrecord": "array_record",
    "webdataset": "tar",
    "parquet": "parquet",
}
TITLES = {
    "tfrecord": "TFRecord",
    "arrayrecord": "ArrayRecord",
    "webdataset": "WebDataset",
    "parquet": "Parquet",
}
DATA = "data"  # Parquet's shards lie there, as on Hugging Face.

_GZIPPED_TAR = re.compile(r"\.(tar\.gz|tgz)$")
_SERIAL = r"\w+-\d{5,}-of-\d{5,}"
SHARD_PATTERN = rf"(?:{_SERIAL}\.(?:tfrecord(?:\.gz)?|array_record|tar)|data/{_SERIAL}\.parquet)"
SIDE_FILE_PATTERN = (
    r"index/\w+-\d{5,}-of-\d{5,}\.idx|dataset_info\.json|features\.json|label_map\.pbtxt"
    r"|README\.md|dropped_boxes\.jsonl|left_out\.jsonl|\w[\w .-]{0,59}\.labels\.txt"
    r"|\w+\.wids\.json"
)


def catalog_of(name: str) -> str:
    """For a shard, or for the list of rejects."""
    return f"{CATALOGS}/{_stem(name)}.catalog"


def origins_of(shard: str) -> str:
    return f"{ORIGINS}/{_stem(shard)}.origins"


def index_of(shard: str) -> str:
    """For an uncompressed shard."""
    return f"{INDEXES}/{_stem(shard)}.idx"


def labels_of(feature: str) -> str:
    """Where TensorFlow Datasets looks for a feature's class names."""
    return f"{feature.replace('/', '.')}.labels.txt"


def shard_name(split: str, index: int, count: int, compression: str, container: str) -> str:
    folder = f"{DATA}/" if container == "parquet" else ""
    suffix = ".gz" if compression == "gzip" else ""
    return f"{folder}{split}-{index:05d}-of-{count:05d}.{EXTENSIONS[container]}{suffix}"


def split_of(shard: str) -> str:
    """For one of ours."""
    return _stem(shard).partition("-")[0]


def container_of(shard: str) -> str:
    """For anyone's. TFDS puts the numbers after the extension, and TFRecords often have none."""
    found = re.search(r"\.([a-z_]+)(-\d+-of-\d+)?$", _GZIPPED_TAR.sub(".tar", shard.lower()))
    extension = found[1] if found else ""
    return next((name for name, own in EXTENSIONS.items() if own == extension), "tfrecord")


def home_of(path: str) -> tuple[str, str]:
    """The folder whose manifest would list a shard, and the name that it would have there."""
    found = re.fullmatch(rf"(.*)/({DATA}/{_SERIAL}\.parquet)", path, re.DOTALL)
    folder, _, name = path.rpartition("/")
    return (found[1], found[2]) if found else (folder, name)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]
