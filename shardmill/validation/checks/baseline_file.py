"""The earlier report that --baseline names."""

from dataclasses import dataclass

from shardmill import storage, typed_json
from shardmill.errors import UsageError
from shardmill.validation.figures import Splits
from shardmill.validation.report.model import FORMAT_VERSION

_ADVICE = "Name the folder that an earlier `shardmill validate --report` wrote."


@dataclass(frozen=True)
class _Baseline:
    splits: Splits


def baseline_splits(content: bytes) -> Splits:
    return typed_json.parse(content, _Baseline).splits


def read_baseline(path: str) -> bytes:
    """The content of a report.json, checked now so that it can't fail at the end of a run."""
    if storage.is_folder(path):
        path = storage.join(path, "report.json")
    if not storage.exists(path):
        raise UsageError(f"--baseline {path}: there is no such file. {_ADVICE}")
    content = storage.read(path)
    try:
        version = typed_json.parse(content, typed_json.Versioned).format_version
        if version > FORMAT_VERSION:
            raise UsageError(
                f"--baseline {path} has format_version {version}, and this shardmill reads up to "
                f"{FORMAT_VERSION}. Upgrade shardmill, or make the report again."
            )
        splits = baseline_splits(content)
    except typed_json.Malformed as error:
        raise UsageError(f"--baseline {path} is not a report ({error}). {_ADVICE}") from None
    if not any(split["features"] for split in splits.values()):
        raise UsageError(f"--baseline {path} has no statistics. Make it again, without --quick.")
    return content
