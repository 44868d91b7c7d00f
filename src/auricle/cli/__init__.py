"""The `auricle` command. Each subcommand is one file here, whose `command` parses, calls and prints.

Those files import what does the work inside their functions, so that `--help` is instant.
"""

import logging
import os
import pkgutil
import signal
import sys
import threading
from importlib import import_module
from typing import Any, NoReturn

import click

from auricle import __version__
from auricle.errors import AuricleError, UsageError

_GRACE_SECONDS = 2  # to tidy up after Ctrl-C


class _Commands(click.Group):
    """The command group, which turns errors into one message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (AuricleError, OSError, MemoryError) as error:
            click.echo(f"Error: {_message(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            raise _Interrupted from None


class _Interrupted(BaseException):
    """Carries a Ctrl-C past click, which would report it as an ordinary failure."""


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up each time, because a progress bar replaces it to keep messages above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def _message(error: Exception) -> str:
    from auricle.files import NO_ROOM

    if isinstance(error, OSError) and error.strerror:
        advice = ". Make room, and run the command again." if error.errno in NO_ROOM else ""
        return (f"{error.filename}: {error.strerror}" if error.filename else error.strerror) + advice
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="auricle")
def commands() -> None:
    """Turn recordings into exactly what audio models consume.

    \b
    Examples:
      auricle encode recordings/ -o corpus/ --to mimi --to whisper-mel
      auricle decode corpus/ -o heard/ --from mimi

    \b
    Every option that names weights takes NAME, NAME=CHECKPOINT or CHECKPOINT. `auricle models` lists the names.
    A CHECKPOINT is a hub id (OWNER/NAME or OWNER/NAME@REVISION), a folder, or a file of weights.

    \b
    Shell completion (for zsh or fish, put its name in place of bash):
      eval "$(_AURICLE_COMPLETE=bash_source auricle)"
    """


for _file in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_file.name}"), "command", None):
        commands.add_command(_command)


def _leave_ascii() -> None:
    """Start again in Python's UTF-8 mode. Otherwise a name would give another id here than in any usual locale."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def _interrupt(*_: object) -> None:
    """Threads may be deep in a long recording. Every command can be killed without loss, so they get only a moment."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends it at once
    timer = threading.Timer(_GRACE_SECONDS, _end_by_signal)
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _end_by_signal() -> NoReturn:
    """Unlike an exit status, that also stops a shell's loop or script."""
    print("\nInterrupted.", file=sys.stderr, flush=True)
    signal.raise_signal(signal.SIGINT)
    os._exit(128 + signal.SIGINT)  # the first process of a container survives its own signal


def main() -> None:
    _leave_ascii()
    log = logging.getLogger("auricle")
    log.addHandler(_ToStderr())
    log.setLevel(logging.INFO)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, _interrupt)
    try:
        commands(prog_name="auricle")
    except _Interrupted:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        _end_by_signal()
