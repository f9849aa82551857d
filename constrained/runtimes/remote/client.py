"""A small HTTP client for a model server's JSON API, whose failures are all `ModelError`s."""

from __future__ import annotations

import http.client
import json
import os
import socket
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from numbers import Real
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ...errors import ModelError, OptionError

T = TypeVar("T")

API_KEY_VARIABLE = "CONSTRAINED_MODEL_API_KEY"
READ_TIMEOUT = 600.0
"""The default is long, as a server is silent while it loads a model or reads a long prompt."""

_CONNECT_TIMEOUT = 5.0
_HANG_UP_TIMEOUT = 5.0
_PAUSE = 0.002
_MOST_READS_BEFORE_PAUSE = 256
_RETRY_WAITS = (0.5, 1.5)
_UNAVAILABLE = (502, 503)
_LONGEST_MESSAGE = 300


class UnavailableError(ModelError):
    """The server is down, busy or restarting, so the same request may work a moment later."""


class SilenceError(ModelError):
    """The server has sent nothing for too long."""


class RefusalError(ModelError):
    """The server answered with an error. `status` is 200 for an error in a stream."""

    def __init__(self, message: str, status: int = 200):
        super().__init__(message)
        self.status = status


def retrying(attempt: Callable[[], T]) -> T:
    """Call `attempt`, and call it up to twice more while the server is unavailable."""
    for wait in _RETRY_WAITS:
        with suppress(UnavailableError):
            return attempt()
        time.sleep(wait)
    return attempt()


class Client:
    """Sends requests to one server, each on a new connection. It follows no redirect or proxy."""

    def __init__(self, program: str, url: str, api_key: object, read_timeout: object):
        try:
            self._url = parts = urlsplit(url)
            self._port = parts.port
        except ValueError:
            raise OptionError(f"the address of {program} has no valid host and port") from None
        if "@" in parts.netloc:
            raise OptionError("a server's address cannot hold a password; give api_key instead")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise OptionError(f"the address of {program} must be like http://host:port")
        if not (isinstance(read_timeout, Real) and 0 < float(read_timeout) < 1e9):
            raise OptionError(f"read_timeout must be seconds above 0, not {read_timeout!r}")
        self.host = parts.hostname
        self.name = f"{program} at {parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._read_timeout = float(read_timeout)
        self._api_key = _checked_key(api_key)

    def ask(self, path: str, body: object = None, timeout: float | None = None) -> Any:
        """Return the JSON answer to a POST of `body`, or to a GET if there is none."""
        with self._request(path, body, timeout or self._read_timeout) as (response, _):
            return self._parse(response.read())

    def stream(
        self, path: str, body: object, cancelled: Callable[[bytes], object] = len
    ) -> Generator[Any, None, None]:
        """Yield the events of a stream of JSON lines, or of server-sent events.

        To close the generator cancels the request. `cancelled` then gets the bytes left unread.
        """
        with self._request(path, body, self._read_timeout) as (response, connection):
            try:
                for line in response:
                    if not line.endswith(b"\n"):
                        raise http.client.IncompleteRead(line)
                    if line.strip() and not line.startswith(b":"):
                        yield self._parse(line.removeprefix(b"data:").removeprefix(b"error:"))
            except GeneratorExit:
                cancelled(_hang_up(connection, response))
                raise

    @contextmanager
    def _request(
        self, path: str, body: object, timeout: float
    ) -> Iterator[tuple[http.client.HTTPResponse, socket.socket]]:
        is_secure = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            connection = kind(self.host, self._port or kind.default_port, timeout=_CONNECT_TIMEOUT)
            connection.connect()
        except (OSError, ValueError, http.client.InvalidURL) as cause:
            reason = getattr(cause, "strerror", None) or cause
            raise UnavailableError(f"cannot reach {self.name}: {reason}; is it running?") from None
        with closing(connection):
            (sock := connection.sock).settimeout(timeout)
            try:
                connection.request(method, self._url.path.rstrip("/") + path, data, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise self._refusal(response.status, response.read())
                    yield response, sock
            except TimeoutError:
                raise SilenceError(
                    f"{self.name} has sent nothing for {timeout:g} seconds; "
                    "if it is only slow or busy, raise read_timeout"
                ) from None
            except (OSError, http.client.HTTPException):
                raise UnavailableError(f"{self.name} broke off the connection") from None

    def _parse(self, data: bytes) -> Any:
        try:
            answer = json.loads(data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise RefusalError(f"{self.name} answered with something other than a JSON object")
        if "error" in answer:
            raise self._refusal(200, data)
        return answer

    def _refusal(self, status: int, data: bytes) -> ModelError:
        if status in (401, 403):
            problem = "refused the API key" if self._api_key else "needs an API key"
            return RefusalError(
                f"{self.name} {problem}; give api_key, or set {API_KEY_VARIABLE}", status
            )
        message = f"HTTP status {status}"
        with suppress(ValueError):
            match json.loads(data):
                case {"error": str(text) | {"message": str(text)}}:
                    message = text.replace(self._api_key, "***") if self._api_key else text
        message = f"{self.name} answered: {' '.join(message.split())[:_LONGEST_MESSAGE]}"
        return (
            UnavailableError(message) if status in _UNAVAILABLE else RefusalError(message, status)
        )


def _checked_key(api_key: object) -> str:
    key = os.environ.get(API_KEY_VARIABLE, "") if api_key is None else api_key
    if not (isinstance(key, str) and key.isascii() and key.strip().isprintable()):
        raise OptionError("api_key must be a string of printable ASCII characters")
    return key.strip()


def _hang_up(connection: socket.socket, response: http.client.HTTPResponse) -> bytes:
    """End our side of a stream between two events, and return all that was still unread.

    This waits for the server to end its side. Until then the request holds its slot, so the next
    one would get another slot, with no cached prefix.
    """
    unread, deadline = b"", time.monotonic() + _HANG_UP_TIMEOUT
    with suppress(OSError):
        connection.settimeout(_PAUSE)
        with suppress(TimeoutError):
            for _ in range(_MOST_READS_BEFORE_PAUSE):
                unread += connection.recv(65536)
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(_HANG_UP_TIMEOUT)
        while response.fp and time.monotonic() < deadline and (data := response.fp.read1()):
            unread += data
    return unread
