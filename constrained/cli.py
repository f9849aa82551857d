"""The `constrained` command."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module

import click

from .commands.common import say
from .errors import ConstrainedError

_COMMANDS = ("generate", "extract", "eval", "batch", "serve", "check", "probe", "repair")
_INTERRUPTED = 130
_SECONDS_TO_UNWIND = 1.0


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
    """Runs a command and returns its exit status. Each error or warning is one line."""
    warn_once = cache(partial(say, "warning"))
    with warnings.catch_warnings(), _ending_cleanly(owns_process=arguments is None):
        warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
        try:
            status = cli.main(arguments, "constrained", standalone_mode=False)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            say("error", error.format_message())
            return error.exit_code
        except (click.Abort, KeyboardInterrupt):
            say("error", "interrupted")
            return _INTERRUPTED
        except ConstrainedError as error:
            say("error", str(error))
            return 1
        except OSError as error:
            named = error.filename is not None and error.strerror
            say("error", f"{os.fsdecode(error.filename)}: {named}" if named else str(error))
            return 1
    return status if isinstance(status, int) else 0


@contextmanager
def _ending_cleanly(*, owns_process: bool) -> Iterator[None]:
    """Lets Ctrl-C or SIGTERM unwind the command once, so that no file is left half written.

    A second exception would break into that cleanup, and could leave a lock held. So a signal that
    follows at once is ignored, and a later one ends the process on the spot.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first: float | None = None

    def interrupt(*_: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - first > _SECONDS_TO_UNWIND:
            os._exit(_INTERRUPTED)

    # A shell has a background job ignore Ctrl-C, and that should stay so.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        exiting = owns_process and first is not None
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if exiting else handler)


if __name__ == "__main__":
    sys.exit(main())
