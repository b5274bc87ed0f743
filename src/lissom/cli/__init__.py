"""The `lissom` command."""

import argparse
import signal
import sys
from collections.abc import Sequence

from lissom.cli import embed, generate
from lissom.cli.errors import CommandError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = argparse.ArgumentParser(prog="lissom", description="Run models with Lissom.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in {"embed": embed, "generate": generate}.items():
        command.add_arguments(commands.add_parser(name, help=command.SUMMARY, description=command.SUMMARY))
    arguments = parser.parse_args(argv)

    # Leave by an exception, so that unfinished files are removed.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        arguments.run(arguments)
    except CommandError as error:
        print("lissom:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lissom: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
