"""The options of `validate`."""

from dataclasses import dataclass
from typing import Any

from shardmill.config import values
from shardmill.config.findings import CODES, FROM_EMBEDDINGS, WARNINGS
from shardmill.config.option import option
from shardmill.config.run import RunOptions
from shardmill.errors import UsageError


def finding_codes(value: Any) -> frozenset[str]:
    known = values.choice("error", "warning", *CODES)
    words = {known(word.strip()) for item in values.texts(value) for word in item.split(",")}
    return frozenset(words - {"error", "warning"}).union(WARNINGS if "warning" in words else ())


# fmt: off
@dataclass(frozen=True)
class ValidateOptions(RunOptions):
    report: str | None = option(
        None, values.text, "validation",
        "write report.html, fixes.csv, report.json, stats.pb and schema.pbtxt here", "DIR")
    schema: str | None = option(
        None, values.text, "validation", "what to expect: a schema.pbtxt, ours or TFDV's", "FILE")
    baseline: str | None = option(
        None, values.text, "validation", "an earlier report, to measure drift from", "DIR")
    ignore_drift: tuple[str, ...] = option(
        (), values.texts, "validation", "a feature that may drift", "NAME", "repeated")
    fail_on: frozenset[str] = option(
        frozenset(), finding_codes, "validation",
        "exit 1 on these too: warning, or findings' codes", "CODE,…", "repeated")
    model: str | None = option(
        None, values.text, "validation",
        "find wrong labels and outliers with this timm model: a name or a folder", "NAME")
    embeddings: str | None = option(
        None, values.text, "validation", "find them with the vectors in this feature", "FEATURE")
    quick: bool = option(
        False, values.switch, "validation",
        "check only framing, checksums and the manifest", flag="switch")
    # fmt: on

    @property
    def embeds(self) -> bool:
        return bool(self.model or self.embeddings)

    def __post_init__(self) -> None:
        if self.quick and (self.schema or self.baseline):
            raise UsageError("--quick parses no record, so it can't check --schema or --baseline.")
        if self.model and self.embeddings:
            raise UsageError("Pass --model or --embeddings, not both.")
        if self.quick and self.embeds:
            raise UsageError("--quick parses no record, so it can't use --model or --embeddings.")
        if not self.embeds and (unseen := sorted(self.fail_on.intersection(FROM_EMBEDDINGS))):
            raise UsageError(f"--fail-on {unseen[0]} needs --model or --embeddings.")
        if self.ignore_drift and not self.baseline:
            raise UsageError("--ignore-drift needs --baseline.")
