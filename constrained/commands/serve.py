"""`constrained serve`: one model, served to OpenAI's and Anthropic's clients."""

from __future__ import annotations

import gc
import socket
import sys
import warnings
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from ..extras import requiring
from .common import model_options, open_model

_SHUTDOWN_SECONDS = 5
_SWITCH_SECONDS = 0.0002


@click.command("serve", short_help="Serve a model to OpenAI and Anthropic clients.")
@model_options
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option(
    "--api-key",
    envvar="CONSTRAINED_API_KEY",
    show_envvar=True,
    metavar="KEY",
    help="Refuse requests that lack it.",
)
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let web pages at ORIGIN, such as http://localhost:3000, use the server. Repeatable.",
)
def command(
    host: str, port: int, api_key: str | None, origins: tuple[str, ...], **loading: Any
) -> None:
    """Serve /v1/chat/completions, /v1/completions, /v1/responses and /v1/messages."""
    with requiring("serve"):
        import uvicorn

    from ..server.access import read_origin
    from ..server.app import create_app

    # These come before the model, so that a bad origin or a port in use is found at once.
    origins = tuple(map(read_origin, origins))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        address, port = listener.getsockname()[:2]
        if not (api_key or ip_address(address).is_loopback):
            message = f"whoever can reach {host} can use the model; set --api-key"
            warnings.warn(message, stacklevel=1)
        with open_model(**loading) as model:
            name = loading["model"] or "demo"
            # Clients need not know where the file is.
            name = Path(name).name if Path(name).exists() else name
            shown = f"[{host}]" if ":" in host else host
            click.echo(f"Serving {name} at http://{shown}:{port}/v1", err=True)
            # Python would otherwise remember each warning's text, which clients control.
            warnings.filterwarnings("always", category=UserWarning)
            # A thread that computes would otherwise keep the others waiting for 5 ms at a time.
            sys.setswitchinterval(_SWITCH_SECONDS)
            gc.freeze()  # A full collection stops all threads, and need not visit the model.
            app = create_app(model, name, api_key, origins=origins)
            config = uvicorn.Config(app, timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
            uvicorn.Server(config).run([listener])
