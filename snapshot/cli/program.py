"""Joins the commands, and turns every failure into one line and an exit status."""

import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from itertools import takewhile
from typing import NoReturn

import click

from snapshot import __version__
from snapshot.cli import formatting, output
from snapshot.cli.arguments import DAMAGED, MISTAKE
from snapshot.core.amounts import first_few
from snapshot.errors import CorruptError, SnapshotAdvice, SnapshotError, SnapshotWarning
from snapshot.pipeline.addresses import stores_inside

_STORES = 12
_COMMANDS = (
    "inspect",
    "list",
    "history",
    "verify",
    "diff",
    "export",
    "prune",
    "repair",
    "rewind",
    "fork",
    "rehearse",
)


class _Commands(click.Group):
    """Imports only the command that is run: most of the time to an answer goes to imports."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return importlib.import_module(f"snapshot.cli.commands.{cmd_name}").command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=False,
)
@click.version_option(__version__, message="ray-snapshot %(version)s")
def program() -> None:
    """Look into snapshots without loading them: nothing that they name is imported or run.

    Only rehearse runs anything: the command that you give it.

    A snapshot is named FILE, STORE for its newest, STORE@STEP or STORE@best. A store is a folder
    or a cloud prefix. The exit status is 0 if all is well, 1 for damage or a difference, and 2 for
    a wrong call or nothing there.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if sys.stdout is None:
        output.complain("standard output is closed")
        sys.exit(MISTAKE)
    with warnings.catch_warnings():
        warnings.simplefilter("always", SnapshotWarning)
        warnings.simplefilter("once", SnapshotAdvice)
        warnings.showwarning = lambda message, *where: output.complain(f"warning: {message}")
        try:
            sys.exit(_run(given))
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except BrokenPipeError:
            _drop_output()  # The reader has left, as `head` does.
            sys.exit(128 + signal.SIGPIPE)


def _run(arguments: list[str]) -> int:
    wants_json = "--json" in takewhile(lambda word: word != "--", arguments)
    try:
        with program.make_context("snapshot", arguments) as context:
            status = program.invoke(context) or 0
        sys.stdout.flush()
        return status
    except click.exceptions.Exit as done:
        return done.exit_code
    except BrokenPipeError:
        raise
    except Exception as error:
        message = _explain(error)
        output.complain(message)
        try:
            if wants_json:
                output.print_json({"error": message})
            sys.stdout.flush()
        except OSError:  # The output itself cannot be written.
            _drop_output()
        return DAMAGED if isinstance(error, CorruptError) else MISTAKE


def _drop_output() -> None:
    """Or Python would fail again as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "snapshot"
        return f"{error.format_message().removesuffix('.')} (see {command} --help)"
    missing = error.filename if isinstance(error, FileNotFoundError) else None
    if missing and (names := stores_inside(missing)):
        listed = first_few(names, _STORES)
        return f"{missing} is not a store. Name one of the stores inside it: {listed}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    expected = isinstance(error, SnapshotError | OSError | ValueError | ImportError)
    return formatting.one_line(error) if expected else f"{type(error).__name__}: {error}"
