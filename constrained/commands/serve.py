"""`constrained serve`: an OpenAI endpoint for one model."""

from __future__ import annotations

import socket
import warnings
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from ..extras import requiring
from .common import model_options, open_model


@click.command("serve", short_help="Serve a model to OpenAI clients.")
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
def command(host: str, port: int, api_key: str | None, **loading: Any) -> None:
    """Serve /v1/chat/completions, /v1/responses, /v1/models and /health."""
    with requiring("serve"):
        import uvicorn

    from ..server.app import create_app

    # Before the model, so that a port in use is found at once.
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
            config = uvicorn.Config(create_app(model, name, api_key), timeout_graceful_shutdown=5)
            uvicorn.Server(config).run([listener])
