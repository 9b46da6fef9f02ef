"""Telling Beam's own flags from ours, and from typing mistakes."""

import argparse
from collections.abc import Callable, Collection, Sequence
from typing import NoReturn

from apache_beam.options import pipeline_options

from shardmill.errors import UsageError, did_you_mean


def separate(
    arguments: Sequence[str], ours: Collection[str], advice: Callable[[str], str] = lambda flag: ""
) -> tuple[list[str], list[str]]:
    """Our arguments and Beam's. A flag that neither knows, or a bad value, is an error."""
    parser = _beam_parser()
    beams = {flag: action.nargs != 0 for flag, action in parser._option_string_actions.items()}
    del beams["--label"]  # More likely a slip for one of ours, and Beam has --labels too.
    kept: list[str] = []
    passed: list[str] = []
    waiting = list(arguments)
    while waiting:
        argument = waiting.pop(0)
        flag, equals, _ = argument.partition("=")
        if argument == "--":
            kept += [argument, *waiting]
            break
        if not flag.startswith("--") or flag in ours:
            kept.append(argument)
        elif flag in beams:
            takes_next = beams[flag] and not equals and waiting and waiting[0][:2] != "--"
            passed += [argument, waiting.pop(0)] if takes_next else [argument]
        else:
            suggestion = advice(flag) or did_you_mean(flag, beams)
            raise UsageError(f"{flag}: no such option.{suggestion}")
    parser.parse_args(passed)  # Left to Beam, a bad value would end the process.
    return kept, passed


class _Parser(pipeline_options._BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"Beam's {message}.")


def _beam_parser() -> argparse.ArgumentParser:
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for group in pipeline_options.PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return parser
