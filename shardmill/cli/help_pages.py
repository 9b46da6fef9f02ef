"""A command's help: one screen for the common case, and a page for each group of options."""

import argparse
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_EXIT_CODES = """\
exit codes:
  0 done   1 the data failed   2 the call is wrong   3 the surroundings failed"""


@dataclass(frozen=True)
class Help:
    command: str
    paths: str
    description: str
    examples: Sequence[str]  # The first screen has the first three.
    common: Sequence[str]  # The flags of the first screen.

    def page(self, groups: Mapping[str, Sequence[argparse.Action]], topic: str | None) -> str:
        """A word that is no topic gives the first screen, which lists them."""
        prog = f"shardmill {self.command}"
        text = argparse.RawDescriptionHelpFormatter(prog)
        text.add_usage(f"{prog} {self.paths} [options]", [], [])

        def add_options(title: str, actions: Sequence[argparse.Action]) -> None:
            text.start_section(title)
            text.add_arguments(actions)
            text.end_section()

        def add_examples(examples: Sequence[str]) -> None:
            text.add_text("examples:" + "".join(f"\n  {prog} {line}" for line in examples))

        if topic and topic in groups:
            add_options(topic, groups[topic])
        elif topic == "all":
            text.add_text(self.description)
            for title, actions in groups.items():
                add_options(title, actions)
            add_examples(self.examples)
            text.add_text(_EXIT_CODES)
        else:
            by_flag = {a.option_strings[-1]: a for actions in groups.values() for a in actions}
            text.add_text(self.description)
            add_examples(self.examples[:3])
            add_options("common options", [by_flag[flag] for flag in self.common])
            topics = textwrap.indent(textwrap.fill(", ".join(groups), 76), "  ")
            text.add_text(f"--help all lists every option, and --help TOPIC one group:\n{topics}")
        return text.format_help().rstrip("\n")


_DATASET = (
    "DATASET is anyone's folder of shards, a file or a quoted glob; or several\noutputs of convert."
)

CONVERT = Help(
    "convert",
    "SOURCE OUTPUT",
    "Convert files into TFRecord shards. Run it again to bring OUTPUT up to date.\n"
    "SOURCE is a folder, a file or a quoted glob. OUTPUT is the data set's folder.",
    (
        "photos/ shards/ --resize 224 --splits train=0.9,val=0.1",
        "trips.csv shards/ --label-column paid --column zip:text",
        "labels.csv shards/ --image-column id --label-column breed",
        "photos/ shards/ --resize 224 --fit crop --shards train=64",
        "mnist.npz shards/",
        "photos/ shards/ --dry-run",
        "photos/ shards/ --validate --fail-on leakage",
        "photos/ shards/ --config configs/raw-images.yaml",
    ),
    ("--resize", "--label-column", "--splits", "--shards", "--validate", "--dry-run", "--config"),
)
VALIDATE = Help(
    "validate",
    "DATASET...",
    f"Check every record, and measure every feature. Exits 1 on an error finding.\n{_DATASET}",
    (
        "shards/ --report report/",
        "'other/train-*' --quick",
        "today/ --baseline report/ --fail-on drift,leakage",
        "today/ --schema report/schema.pbtxt",
    ),
    ("--report", "--schema", "--baseline", "--fail-on", "--quick", "--json"),
)
INSPECT = Help(
    "inspect",
    "DATASET...",
    f"Print the splits, the features and the first records.\n{_DATASET}",
    ("shards/ --split val --index 17", "shards/ --sheet sheet.png", "shards/ --extract images/"),
    ("--split", "--limit", "--index", "--sheet", "--extract", "--json"),
)
