"""The Flex Template's entry point.

Dataflow passes each parameter in metadata.json as `--name=value`, among Beam's own flags.
"""

import argparse
import shlex
import sys
from collections.abc import Sequence

from shardmill.cli import command


def command_line(arguments: Sequence[str]) -> list[str]:
    """The `shardmill` command that the parameters stand for. An empty one counts as not given."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--command", choices=("convert", "validate"), required=True)
    parser.add_argument("--source", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--config")
    parser.add_argument("--options", type=shlex.split, default=[])
    given, beam_flags = parser.parse_known_args(arguments)
    output = given.output if given.command == "convert" else f"--report={given.output}"
    config = [f"--config={given.config}"] if given.config else []
    return [given.command, given.source, output, *config, *given.options, *beam_flags]


if __name__ == "__main__":
    sys.argv[1:] = command_line(sys.argv[1:])
    command.main()
