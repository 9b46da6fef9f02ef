"""The command line's parser, built from the options' declarations."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from shardmill.cli import streams
from shardmill.config.convert import ConvertOptions
from shardmill.config.inspect import InspectOptions
from shardmill.config.option import flag_for, options_of
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError, did_you_mean

_CONVERT_EXAMPLES = """\
examples:
  shardmill convert photos/ shards/ --resize 224 --splits train=0.9,val=0.1
  shardmill convert photos/ shards/ --resize 224 --fit crop --shards train=64
  shardmill convert trips.csv shards/ --label-column paid --column zip:text
  shardmill convert labels.csv shards/ --image-column id --label-column breed
  shardmill convert mnist.npz shards/
  shardmill convert photos/ shards/ --dry-run
  shardmill convert photos/ shards/ --validate --fail-on leakage
  shardmill convert photos/ shards/ --config configs/raw-images.yaml

exit codes:
  0 done   1 the data failed   2 the call is wrong   3 the surroundings failed
"""


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **keywords)

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and "--" not in message:
            message = "too many paths. Put a glob, or a path with a space, in quotes"
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> None:
        if file:
            super().print_help(file)
        else:
            streams.show(self.format_help().rstrip("\n"))

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def unknown_flags(self, words: Sequence[str]) -> list[str]:
        flags = (word.partition("=")[0] for word in words if word.startswith("--") and word != "--")
        return [flag for flag in flags if flag not in self.flags]

    def refuse_unknown_flags(self, words: Sequence[str]) -> None:
        for flag in self.unknown_flags(words):
            raise UsageError(f"{flag}: no such option.{did_you_mean(flag, self.flags)}")


def top_parser() -> Parser:
    parser = Parser(
        prog="shardmill",
        usage="shardmill COMMAND [options]",
        description="Turn real files into sharded TFRecords, with every record accounted for.\n\n"
        "commands:\n"
        "  convert SOURCE OUTPUT   files in, TFRecord shards out\n"
        "  validate DATASET        statistics and findings, for anyone's shards\n"
        "  inspect DATASET         look at the records",
        epilog="example:\n"
        "  shardmill convert photos/ shards/ --resize 224 --splits train=0.9,val=0.1\n\n"
        "`shardmill COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    return parser


def convert_parser() -> Parser:
    parser = Parser(
        prog="shardmill convert",
        usage="shardmill convert SOURCE OUTPUT [options]",
        description="Convert files into TFRecord shards. Run it again to bring OUTPUT up to date.",
        epilog=_CONVERT_EXAMPLES,
    )
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="images, annotations, tables, arrays or shards: a folder, a file or a quoted glob",
    )
    parser.add_argument("output", nargs="?", metavar="OUTPUT", help="the data set's folder")
    _add_options(parser, ConvertOptions)
    return parser


def validate_parser() -> Parser:
    return _dataset_parser(
        "validate",
        "Check every record, and measure every feature. Exits 1 on an error finding.",
        ValidateOptions,
        "shards/ --report report/",
        "'other/train-*' --quick",
        "today/ --schema report/schema.pbtxt --baseline report/ --fail-on drift,leakage",
    )


def inspect_parser() -> Parser:
    return _dataset_parser(
        "inspect",
        "Print the splits, the features and the first records.",
        InspectOptions,
        "shards/ --split val --index 17",
        "shards/ --sheet sheet.png",
        "shards/ --extract images/",
    )


def _dataset_parser(command: str, description: str, options: type, *examples: str) -> Parser:
    parser = Parser(
        prog=f"shardmill {command}",
        usage=f"shardmill {command} DATASET... [options]",
        description=description,
        epilog="examples:\n" + "".join(f"  shardmill {command} {line}\n" for line in examples),
    )
    what = "anyone's folder of shards, a file or a quoted glob; or several outputs of convert"
    parser.add_argument("dataset", nargs="*", metavar="DATASET", help=what)
    _add_options(parser, options)
    return parser


def _add_options(parser: Parser, cls: type) -> None:
    parser.add_argument("--config", metavar="FILE", help="a YAML file of options; flags win")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    groups: dict[str, Any] = {}
    for name, option in sorted(options_of(cls).items(), key=lambda o: o[1].group == "running"):
        if option.flag == "none":
            continue
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        kinds: dict[str, dict[str, Any]] = {
            "value": {"metavar": option.metavar},
            "optional": {"metavar": option.metavar, "nargs": "?", "const": True},
            "repeated": {"metavar": option.metavar, "action": "append"},
            "switch": {"action": "store_const", "const": True},
            "negated": {"action": "store_const", "const": False},
        }
        flag = flag_for(f"no_{name}" if option.flag == "negated" else name)
        text = option.help.replace("%", "%%")
        groups[option.group].add_argument(flag, dest=name, help=text, **kinds[option.flag])
