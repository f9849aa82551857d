"""The `constrained-suite` entry point, which turns every foreseen failure into one line."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Sequence

import click

from constrained import ConstrainedError, MissingExtraError

from .text import printable

_EXTRA = {"PIL": "Pillow", "httpx": "httpx", "rich": "rich"}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"Warning: {message}")
            _commands().main(argv, "constrained-suite", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        _say(f"Error: {error.format_message()}")
        return error.exit_code
    except click.Abort:
        _say("Interrupted. Finished cases are saved, and the same command resumes.")
        return _INTERRUPTED
    except (ConstrainedError, OSError) as error:
        _say(f"Error: {error}")
        return 1
    return 0


def _commands() -> click.Group:
    try:
        from .commands import group
    except ModuleNotFoundError as error:
        if package := _EXTRA.get((error.name or "").partition(".")[0]):
            raise MissingExtraError(package, "suite") from error
        raise
    return group


def _say(message: str) -> None:
    click.echo(printable(" ".join(message.split())), err=True)
