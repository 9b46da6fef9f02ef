"""The files of a report."""

import json
import posixpath

from shardmill import storage
from shardmill.shards.names import FIXES
from shardmill.storage import editable
from shardmill.validation.criteria import Criteria
from shardmill.validation.figures import SplitFigures
from shardmill.validation.report.fixes_file import fixes_csv
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.samples import Samples

JSON = "report.json"
PAGE = "report.html"
STATISTICS = "stats.pb"
SCHEMA = "schema.pbtxt"


def write_report(
    folder: str,
    report: Report,
    gallery: Gallery,
    samples: Samples,
    criteria: Criteria,
    together: SplitFigures | None = None,
) -> None:
    # Imported late, so that a run without a report loads neither Jinja nor the protocol buffers.
    from shardmill.validation.metadata import schema_text, stats_proto
    from shardmill.validation.report.page import render_page

    contents = {PAGE: render_page(report, gallery, samples, criteria).encode()}
    if not report.quick:
        contents[STATISTICS] = stats_proto(report.splits, together)
        contents[SCHEMA] = schema_text(report.splits, criteria).encode()
    contents[JSON] = json.dumps(report.to_json(), indent=1, allow_nan=False).encode() + b"\n"

    # An earlier run's files go first, so that the folder never holds a mix of two runs.
    fixes = storage.join(folder, FIXES)
    editable.clear(fixes, keep=_was_applied(fixes, criteria))
    for name in (JSON, PAGE, STATISTICS, SCHEMA):
        storage.delete(storage.join(folder, name))
    editable.write(fixes, fixes_csv(report.findings, criteria.scratch))
    for name, content in contents.items():
        storage.write(storage.join(folder, name), [content])


def _was_applied(path: str, criteria: Criteria) -> bool:
    """Edited or not, the file that made these shards is needed to make them again."""
    given = criteria.manifest.options.get("fixes") if criteria.manifest else None
    if not isinstance(given, list):
        return False
    # It may be relative to a working folder that isn't ours.
    tails = tuple("/" + posixpath.normpath(str(file)).lstrip("./~") for file in given)
    return f"/{posixpath.normpath(path)}".endswith(tails)
