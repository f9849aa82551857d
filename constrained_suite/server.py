"""Asking a model that a server holds."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx

from . import protocols
from .cases import Case
from .errors import SuiteError
from .records import Attempt, Budget, Settings
from .values import items, member

RETRY_DELAYS = (1, 4, 10)

_CONNECT_SECONDS = 10
_BUSY = {429, 502, 503, 504}
_HOPELESS = {
    401: "give its key with --api-key",
    403: "check --api-key",
    404: "check --url and the model",
}
_OVERFLOW = re.compile(r"context[ _](size|length|window)|exceed\w* .{0,30}context", re.IGNORECASE)
_ENDPOINT = re.compile(r"(?P<ollama>/api(/chat)?)$|(?P<openai>/v1)(/chat/completions)?$")

Api = Literal["openai", "ollama"]


class Server:
    """A connection. `root` is the address below which the API lies, with no credentials in it."""

    def __init__(self, url: str, api: Api | None, api_key: str | None, timeout: float):
        address = _address(url)
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise SuiteError("the API key holds a character that an HTTP header cannot carry")
        self._client = httpx.Client(
            auth=(address.username, address.password) if address.userinfo else None,
            params=address.params,
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else None,
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            # A proxy named in the environment cannot reach this machine's own servers.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )
        self._origin = f"{address.scheme}://{address.netloc.decode()}"
        path = address.path.rstrip("/")
        endpoint = _ENDPOINT.search(path)
        base = self._origin + (path[: endpoint.start()] if endpoint else path)
        named: Api | None = endpoint and ("ollama" if endpoint["ollama"] else "openai")
        self.api: Api = api or named or self._detect(base)
        if self.api == "ollama":
            self.root = f"{base}/api"
        elif path.endswith("/chat/completions"):
            self.root = self._origin + path.removesuffix("/chat/completions")
        else:
            self.root = f"{base}/v1"

    def only_model(self) -> str:
        """The model to ask for when the user named none."""
        if self.api == "ollama":
            entries, key = member(self._look(f"{self.root}/tags"), "models"), "name"
        else:
            entries, key = member(self._look(f"{self.root}/models"), "data"), "id"
        names = [name for entry in items(entries) if isinstance(name := member(entry, key), str)]
        if len(names) > 1:
            raise SuiteError(
                f"{self._origin} has several models; name one with --model: {', '.join(names[:20])}"
            )
        # A server that lists none usually holds one, and ignores its name.
        return names[0] if names else "default"

    def post(self, path: str, body: dict[str, Any]) -> httpx.Response:
        """Raises where no later request could fare better."""
        for delay in (*RETRY_DELAYS, None):
            try:
                response = self._client.post(self.root + path, json=body)
            except httpx.ReadTimeout:
                raise
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise self._unreachable(error) from error
            except httpx.HTTPError as error:
                failure = f"{self._origin} dropped the connection: {error}"
            else:
                status = response.status_code
                if status in _HOPELESS:
                    raise SuiteError(f"{complaint(response)}; {_HOPELESS[status]}")
                if status not in _BUSY:
                    return response
                failure = complaint(response)
            if delay is not None:
                time.sleep(delay)
        raise SuiteError(f"{failure} (tried {len(RETRY_DELAYS) + 1} times)")

    def close(self) -> None:
        self._client.close()

    def _detect(self, base: str) -> Api:
        return "ollama" if member(self._look(f"{base}/api/version"), "version") else "openai"

    def _look(self, url: str) -> Any:
        """The JSON at `url`, or None where a server is there but has no such page."""
        try:
            response = self._client.get(url, timeout=_CONNECT_SECONDS)
        except httpx.HTTPError as error:
            raise self._unreachable(error) from error
        return _json(response) if response.is_success else None

    def _unreachable(self, error: httpx.HTTPError) -> SuiteError:
        return SuiteError(f"cannot reach {self._origin} ({error}); is the server running?")


@dataclass(frozen=True)
class ServerTarget:
    server: Server
    settings: Settings

    def ask(self, case: Case, budget: Budget) -> Attempt:
        path, request, read = (
            ("/chat", protocols.ollama_request, protocols.ollama_reply)
            if self.server.api == "ollama"
            else ("/chat/completions", protocols.openai_request, protocols.openai_reply)
        )
        try:
            response = self.server.post(path, request(case, self.settings, budget))
        except httpx.ReadTimeout:
            return Attempt(budget, "", error="the server did not answer in time; raise --timeout")
        attempt = read(_json(response), budget) if response.is_success else None
        if attempt is None:
            error = complaint(response)
            # Where the server fixes the context, a higher rung could not help.
            overflow = budget.context is not None and bool(_OVERFLOW.search(error))
            attempt = Attempt(budget, "", error=error, overflow=overflow)
        return replace(attempt, seconds=round(response.elapsed.total_seconds(), 3))

    def close(self) -> None:
        self.server.close()


def complaint(response: httpx.Response) -> str:
    """One line on a response that holds no reply, in the server's own words where it has any."""
    body = _json(response)
    places = [("error", "message"), ("error",), ("message",), ("detail",)]
    said = next((t for p in places if isinstance(t := member(body, *p), str)), response.text)
    status = f"{response.status_code} {response.reason_phrase}".strip()
    lack = ", but with no chat reply" if response.is_success else ""
    return f"the server answered {status}{lack}: {' '.join(said.split())[:300] or '(no text)'}"


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        usable = (
            address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16
        )
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise SuiteError("--url must be an HTTP address, such as http://localhost:8080")
    return address


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except (ValueError, RecursionError):
        return None
