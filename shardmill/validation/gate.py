"""`convert --validate`: what the staged shards must meet before they are published."""

import hashlib
from dataclasses import dataclass

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.config.findings import ERRORS, FROM_EMBEDDINGS
from shardmill.errors import UsageError


@dataclass(frozen=True)
class Gate:
    fail_on: frozenset[str]
    schema: str | None  # The text of --schema.
    baseline: bytes | None  # The report.json of --baseline.
    ignore_drift: frozenset[str] = frozenset()

    @property
    def fingerprint(self) -> str:
        """Of contents, not of paths: a schema that is edited in place is another gate."""
        settings = sorted(self.fail_on), self.schema, self.baseline, *sorted(self.ignore_drift)
        return hashlib.sha256(ascii(settings).encode()).hexdigest()


def open_gate(options: ConvertOptions) -> Gate | None:
    """Reads the schema and the baseline, so that a wrong one fails before the launch."""
    if not options.validate:
        return None
    if unseen := [code for code in FROM_EMBEDDINGS if code in (options.fail_on or ())]:
        raise UsageError(
            f"--fail-on {unseen[0]} needs embeddings, which convert doesn't make. Run validate "
            "with --model or --embeddings afterwards."
        )
    # Imported late, so that a conversion without a gate doesn't load the checks.
    from shardmill.validation.checks.baseline_file import read_baseline
    from shardmill.validation.checks.schema_file import read_schema

    return Gate(
        frozenset({*ERRORS, *(options.fail_on or ())}),
        read_schema(storage.resolve(options.schema)) if options.schema else None,
        read_baseline(storage.resolve(options.baseline)) if options.baseline else None,
        frozenset(options.ignore_drift),
    )
