"""The command line's parser, built from the options' declarations."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from shardmill.cli import help_pages, streams
from shardmill.config.convert import ConvertOptions
from shardmill.config.inspect import InspectOptions
from shardmill.config.option import Option, flag_for, options_of
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError, did_you_mean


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


class CommandParser(Parser):
    def __init__(self, help: help_pages.Help, options: type) -> None:
        super().__init__(prog=f"shardmill {help.command}", add_help=False)
        self.help = help
        self.groups: dict[str, list[argparse.Action]] = {}
        for name, option in sorted(
            options_of(options).items(), key=lambda o: o[1].group == "running"
        ):
            if option.flag != "none":
                self._add_option(name, option)
        self._add("running", "--config", metavar="FILE", help="a YAML file of options; flags win")
        self._add(
            "running", "--json", action="store_true", help="print the result as one JSON object"
        )
        self.add_argument("-h", "--help", nargs="?", action=_ShowHelp, default=argparse.SUPPRESS)

    def _add(self, group: str, flag: str, **keywords: Any) -> None:
        self.groups.setdefault(group, []).append(self.add_argument(flag, **keywords))

    def _add_option(self, name: str, option: Option) -> None:
        kinds: dict[str, dict[str, Any]] = {
            "value": {"metavar": option.metavar},
            "optional": {"metavar": option.metavar, "nargs": "?", "const": True},
            "repeated": {"metavar": option.metavar, "action": "append"},
            "switch": {"action": "store_const", "const": True},
            "negated": {"action": "store_const", "const": False},
        }
        flag = flag_for(f"no_{name}" if option.flag == "negated" else name)
        text = option.help.replace("%", "%%")
        self._add(option.group, flag, dest=name, help=text, **kinds[option.flag])

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def unknown_flags(self, words: Sequence[str]) -> list[str]:
        flags = (word.partition("=")[0] for word in words if word.startswith("--") and word != "--")
        return [flag for flag in flags if flag not in self.flags]

    def refuse_unknown_flags(self, words: Sequence[str]) -> None:
        for flag in self.unknown_flags(words):
            raise UsageError(f"{flag}: no such option.{self.advice(flag)}")

    def advice(self, flag: str) -> str:
        """For an unknown flag: the commands that have it, or else one of ours that is like it."""
        parsers = (convert_parser(), validate_parser(), inspect_parser())
        owners = [parser.help.command for parser in parsers if flag in parser.flags]
        if not owners:
            return did_you_mean(flag, self.flags)
        # Such as --split for --splits. A looser likeness would be chance.
        alike = [ours for ours in self.flags if ours.startswith(flag) or flag.startswith(ours)]
        return (
            f" It is an option of {' and '.join(owners)}, not of {self.help.command}."
            + did_you_mean(flag, alike)
        )


class _ShowHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, topic: Any, flag: Any = None) -> None:
        streams.show(parser.help.page(parser.groups, topic))
        parser.exit()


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
        "`shardmill COMMAND --help` shows a command's common options.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    return parser


def convert_parser() -> CommandParser:
    parser = CommandParser(help_pages.CONVERT, ConvertOptions)
    parser.add_argument("source", nargs="?", metavar="SOURCE")
    parser.add_argument("output", nargs="?", metavar="OUTPUT")
    return parser


def validate_parser() -> CommandParser:
    parser = CommandParser(help_pages.VALIDATE, ValidateOptions)
    parser.add_argument("dataset", nargs="*", metavar="DATASET")
    return parser


def inspect_parser() -> CommandParser:
    parser = CommandParser(help_pages.INSPECT, InspectOptions)
    parser.add_argument("dataset", nargs="*", metavar="DATASET")
    return parser
