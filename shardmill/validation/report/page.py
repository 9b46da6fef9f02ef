"""report.html: one file, that asks the network for nothing."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2

from shardmill import messages
from shardmill.validation.criteria import Criteria
from shardmill.validation.report import charts, wording
from shardmill.validation.report.cards import feature_cards
from shardmill.validation.report.comparisons import comparison
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.report.overlays import mask_color
from shardmill.validation.report.photos import Photos
from shardmill.validation.report.rejects import first_rejects
from shardmill.validation.report.review import review_of
from shardmill.validation.samples import Samples

MOST_CARDS = 1000
MOST_CLASSES = 2000
_MOST_COMPARISONS = 200
_MOST_SPLITS = 6  # Side by side in a chart. The style sheet has a colour for each.
_USUAL_ORDER = ("train", "val", "validation", "eval", "test")


def render_page(report: Report, gallery: Gallery, samples: Samples, criteria: Criteria) -> str:
    largest = sorted(report.splits, key=lambda name: -report.splits[name]["records"])
    charted = sorted(largest[:_MOST_SPLITS], key=_split_order)
    splits = {name: report.splits[name] for name in charted}
    cards = feature_cards(splits)
    changes = [change for finding in report.findings for change in finding.changes]
    script = resources.files(__package__).joinpath("templates/review.js").read_text("utf-8")
    return (
        _environment()
        .get_template("report.html")
        .render(
            report=report,
            criteria=criteria,
            splits=splits,
            other_splits=sorted(largest[_MOST_SPLITS:]),
            classes=charts.class_balance(splits),
            box_classes=charts.box_balance(splits),
            box_sizes=charts.box_sizes(splits),
            source_sides=charts.source_sides(splits),
            mask_ids=charts.mask_ids(splits),
            mask_color=mask_color,
            most_classes=MOST_CLASSES,
            groups=gallery.groups,
            comparisons=list(map(comparison, changes[:_MOST_COMPARISONS])),
            uncharted=len(changes[_MOST_COMPARISONS:]),
            cards=cards,
            most_cards=MOST_CARDS,
            rejected=criteria.manifest.rejected if criteria.manifest else 0,
            rejects=first_rejects(samples.dataset),
            review=review_of(report, samples.dataset, criteria),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            photos=Photos(samples, criteria.manifest),
        )
    )


def _split_order(name: str) -> tuple[int, str]:
    return (*_USUAL_ORDER, name).index(name), name


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shardmill.validation.report"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    for phrase in (
        *(messages.byte_size, messages.counted, wording.channel_values, wording.number),
        *(wording.percent, wording.shortened, wording.spread, wording.tally, wording.headline),
        wording.duration,
    ):
        environment.filters[phrase.__name__] = phrase
    return environment


def _visible(value: Any) -> Any:
    """Spell out the data's control characters, some of which would reorder the text around them."""
    # Exactly str: what a macro returns is markup, of a subclass, and has been through here.
    return messages.as_lines(value.split("\n")) if type(value) is str else value
