"""Who may use the server: the API key, and the checks that keep web pages out."""

from __future__ import annotations

import secrets
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from ..errors import OptionError
from ..extras import requiring
from .failures import Failure

with requiring("serve"):
    from starlette.requests import Request

# No one can register a name under these, so no web page is served from one.
_LOCAL_DOMAINS = (".localhost", ".internal")


class Access:
    """The rules of one server. A request that has the key passes them all."""

    def __init__(self, api_key: str | None, origins: Collection[str]):
        self._api_key = api_key
        self.origins = [read_origin(origin) for origin in origins]
        self._hosts = {"localhost", *(urlsplit(origin).hostname for origin in self.origins)}

    def check(self, request: Request, *, needs_key: bool) -> None:
        """Raise a `Failure` unless `request` may be served."""
        if self._has_key(request):
            return
        origin = request.headers.get("origin")
        if origin is not None and not {origin, "*"}.intersection(self.origins):
            remedy = "start the server with --allow-origin to allow it"
            raise Failure(403, f"a web page at {origin!r:.200} may not use this server; {remedy}")
        if self._api_key and needs_key:
            raise Failure(401, "the API key is missing or wrong")
        if not self._api_key and self._is_misaddressed(request):
            host = request.headers["host"]
            remedy = "use localhost, or start the server with --allow-origin or --api-key"
            raise Failure(403, f"this server does not answer to the host {host!r:.200}; {remedy}")

    def _has_key(self, request: Request) -> bool:
        key, headers = self._api_key, request.headers
        return bool(key) and any(
            secrets.compare_digest(headers.get(name, "").encode("latin-1"), expected.encode())
            for name, expected in (("authorization", f"Bearer {key}"), ("x-api-key", f"{key}"))
        )

    def _is_misaddressed(self, request: Request) -> bool:
        """Whether a foreign name led to the loopback address, as it does in DNS rebinding."""
        address, _ = request.scope.get("server") or ("", None)
        if "*" in self.origins or "host" not in request.headers or not _is_loopback(address):
            return False
        try:
            name = urlsplit(f"//{request.headers['host']}").hostname or ""
        except ValueError:
            return True
        with suppress(ValueError):
            ip_address(name)
            return False
        return not (name in self._hosts or name.endswith(_LOCAL_DOMAINS))


def read_origin(text: str) -> str:
    """Return an origin as browsers write it, or raise `OptionError` if `text` is not one."""
    origin = text.lower().removesuffix("/")
    with suppress(ValueError):
        parts = urlsplit(origin)
        if origin == "*" or (parts.hostname and origin == f"{parts.scheme}://{parts.netloc}"):
            return origin.removesuffix({"http": ":80", "https": ":443"}.get(parts.scheme, ""))
    raise OptionError(f"an origin is written as in http://localhost:3000, or is *; not {text!r}")


def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
