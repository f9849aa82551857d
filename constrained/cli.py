"""The `constrained` command."""

from __future__ import annotations

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import click

from .errors import ConstrainedError

_COMMANDS = ("generate", "batch", "serve", "check", "probe", "repair")
_INTERRUPTED = 130


class _LazyGroup(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f".commands.{cmd_name}", __package__).command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="constrained")
def cli() -> None:
    """Valid structured output from local reasoning models."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Each error or warning is one line."""
    with warnings.catch_warnings(), _terminating_cleanly():
        warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
        try:
            status = cli.main(arguments, "constrained", standalone_mode=False)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            _say("error", error.format_message())
            return error.exit_code
        except (click.Abort, KeyboardInterrupt):
            _say("error", "interrupted")
            return _INTERRUPTED
        except ConstrainedError as error:
            _say("error", str(error))
            return 1
        except OSError as error:
            named = error.filename is not None and error.strerror
            _say("error", f"{os.fsdecode(error.filename)}: {named}" if named else str(error))
            return 1
    return status if isinstance(status, int) else 0


@contextmanager
def _terminating_cleanly() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that no file is left half written."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _say(kind: str, message: str) -> None:
    lines = (line.strip() for line in message.splitlines())
    click.echo(f"{kind}: {' '.join(filter(None, lines))}", err=True)


if __name__ == "__main__":
    sys.exit(main())
