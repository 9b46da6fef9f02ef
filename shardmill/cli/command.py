"""The `shardmill` command. Results go to standard output, and all else to standard error."""

import contextlib
import dataclasses
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from shardmill import messages
from shardmill.cli import arguments, interpreter, streams
from shardmill.config.option import flag_for
from shardmill.errors import (
    DataError,
    ShardmillError,
    UsageError,
    did_you_mean,
    from_os_error,
)
from shardmill.messages import as_text
from shardmill.result import Launched
from shardmill.workers import stopping


def main() -> NoReturn:
    words = sys.argv[1:]
    try:
        streams.prepare()
        stopping.listen(lambda code: _stopped(code, words))
        interpreter.tune()
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)  # It repeats each failure.
        code = run(words)
        stopping.finish()
    except BaseException:
        # An import that a signal cuts short can fail with an error of any kind.
        if stopping.received is None:
            raise
        code = _stopped(128 + stopping.received, words)
    with contextlib.suppress(OSError):  # What a plug-in has printed.
        sys.stdout.flush()
    # Everything is closed by now, and tearing Beam's modules down takes a noticeable time.
    os._exit(code)


def run(words: Sequence[str]) -> int:
    """Carry out a command line, and give its exit code."""
    try:
        return _dispatch(words)
    except (ShardmillError, OSError) as error:
        if stopping.received:
            return _stopped(128 + stopping.received, words)
        failure = from_os_error(error) if isinstance(error, OSError) else error
        return _fail([str(failure)], failure.exit_code, {} if "--json" in words else None)
    except KeyboardInterrupt:
        return _stopped(128 + signal.SIGINT, words)
    except stopping.Terminated:
        return _stopped(128 + signal.SIGTERM, words)


def _dispatch(words: Sequence[str]) -> int:
    commands = {"convert": _convert, "validate": _validate, "inspect": _inspect}
    if words and words[0] in commands:
        return commands[words[0]](words[1:])
    if words and not words[0].startswith("-"):
        raise UsageError(f"{words[0]}: no such command.{did_you_mean(words[0], commands)}")
    parser = arguments.top_parser()
    if parser.parse_args(words).version:
        import importlib.metadata

        streams.show(f"shardmill {importlib.metadata.version('shardmill')}")
        return 0
    parser.print_help(sys.stderr)
    return UsageError.exit_code


def _convert(words: Sequence[str]) -> int:
    given = _parse(arguments.convert_parser(), words)

    from shardmill.config.call import convert_call
    from shardmill.jobs.convert import run_conversion

    as_json = given.pop("json")
    places = given.pop("source"), given.pop("output"), given.pop("config")
    call = convert_call(*places, given, flag_for)
    outcome = run_conversion(call)
    if isinstance(outcome, Launched):
        return _left_running(outcome, as_json)
    result = dataclasses.asdict(outcome.result())
    if outcome.failure:
        return _fail(outcome.failure.split("\n"), DataError.exit_code, result if as_json else None)
    if as_json:
        streams.show(json.dumps(result))
    elif not call.options.quiet:
        from shardmill.cli.summary import convert_summary

        streams.show(convert_summary(outcome, call.output, call.options.dry_run))
    return 0


def _validate(words: Sequence[str]) -> int:
    given = _parse(arguments.validate_parser(), words)

    from shardmill.config.call import validate_call
    from shardmill.jobs.validate import run_validation

    as_json = given.pop("json")
    call = validate_call(given.pop("dataset") or None, given.pop("config"), given, flag_for)
    report = run_validation(call)
    if isinstance(report, Launched):
        return _left_running(report, as_json)
    if as_json:
        streams.show(json.dumps(report.to_json()))
    elif report.findings or not call.options.quiet:
        from shardmill.validation.report.terminal import validation_summary

        streams.show(validation_summary(report, call.options.report))
    return 0 if report.ok else DataError.exit_code


def _inspect(words: Sequence[str]) -> int:
    parser = arguments.inspect_parser()
    parser.refuse_unknown_flags(words)
    given = vars(parser.parse_intermixed_args(words))

    from shardmill.config.call import inspect_call
    from shardmill.inspection import inspect_dataset

    as_json = given.pop("json")
    found = inspect_dataset(
        *inspect_call(given.pop("dataset") or None, given.pop("config"), given, flag_for)
    )
    streams.show(json.dumps(found.to_json()) if as_json else found.to_text())
    return 0


def _parse(parser: arguments.CommandParser, words: Sequence[str]) -> dict[str, Any]:
    beam_args: list[str] = []
    if parser.unknown_flags(words):
        from shardmill.pipelines.launch import beam_flags

        words, beam_args = beam_flags.separate(words, parser.flags, parser.advice)
    return vars(parser.parse_intermixed_args(words)) | {"beam_args": beam_args}


def _left_running(launched: Launched, as_json: bool) -> int:
    text = messages.as_lines(launched.message.split("\n"))
    streams.show(json.dumps(dataclasses.asdict(launched)) if as_json else text)
    return 0


def _stopped(code: int, words: Sequence[str]) -> int:
    return _fail(["Stopped."], code, {} if "--json" in words else None)


def _fail(lines: Sequence[str], code: int, result: dict[str, Any] | None = None) -> int:
    # The log may be on the disk that is full, and the exit code must still be right.
    with contextlib.suppress(OSError):
        messages.say(f"error: {lines[0]}", *lines[1:])
    if result is not None:
        with contextlib.suppress(OSError):
            streams.show(json.dumps({**result, "error": as_text("\n".join(lines))}))
    return code
