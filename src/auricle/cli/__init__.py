"""The `auricle` command. Each subcommand is one file here, whose `command` parses, calls and prints.

Those files import what does the work inside their functions, so that `--help` is instant.
"""

import logging
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from auricle import __version__
from auricle.errors import AuricleError, UsageError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (AuricleError, OSError, MemoryError) as error:
            click.echo(f"Error: {_message(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up each time, because a progress bar replaces it to keep messages above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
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
    Shell completion (for zsh or fish, put its name in place of bash):
      eval "$(_AURICLE_COMPLETE=bash_source auricle)"
    """


for _file in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_file.name}"), "command", None):
        commands.add_command(_command)


def main() -> None:
    log = logging.getLogger("auricle")
    log.addHandler(_ToStderr())
    log.setLevel(logging.INFO)
    commands(prog_name="auricle")
