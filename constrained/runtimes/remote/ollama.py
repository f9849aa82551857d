"""Ollama, through `/api/generate` in raw mode."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Any

from ...errors import BudgetError, ModelError, OptionError
from ..protocol import Sampling
from .client import READ_TIMEOUT, Client, RefusalError, SilenceError
from .drafts import Prediction, Predictions
from .gguf_tokenizer import GgufTokenizer
from .ollama_templates import chat_template
from .server import Query, Server, sampling_fields

_PORT = 11434
_DEFAULT_CONTEXT = 4096
_STUCK_AFTER = 2.0
_UNLOAD_WAIT = 10.0
_LAST_EVENT = re.compile(rb'"done":true|\{"error":')
_PUBLISHED = re.compile(r"^(temperature|top_k|top_p|min_p) +(\d*\.?\d+)$", re.MULTILINE)
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def ollama_url(host: str) -> str:
    """Return the URL that a value of `OLLAMA_HOST` stands for, as Ollama's own client reads it."""
    scheme, has_scheme, rest = host.strip().strip("\"'").rpartition("://")
    address, slash, path = rest.partition("/")
    with suppress(ValueError):
        address = f"[{address}]" if ip_address(address).version == 6 else address
    name, port = address, "" if has_scheme else f":{_PORT}"
    if given := re.fullmatch(r"(.*)(:\d+)", address):
        name, port = given.groups()
    # These tell the server to listen everywhere, and are no address to connect to.
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(name, name)
    return f"{scheme or 'http'}://{name}{port}{slash}{path}"


class Ollama(Server):
    """A model that the Ollama at `OLLAMA_HOST` already has."""

    program = "Ollama"
    list_sizes = (20,)
    image_pattern = r"\[img-\d+\]"

    def __init__(
        self,
        name: str,
        *,
        context: int | None = None,
        api_key: str | None = None,
        read_timeout: float = READ_TIMEOUT,
        parallel: int | None = None,
        n_threads: int | None = None,
        n_gpu_layers: int | None = None,
    ):
        # Ollama does not tell its number of slots, but its own setting may be in sight.
        slots = os.environ.get("OLLAMA_NUM_PARALLEL", "")
        usual = int(slots) if re.fullmatch("[1-9][0-9]?", slots) else 1
        super().__init__(usual if parallel is None else parallel)
        if not name:
            raise OptionError("name the model, as in ollama://qwen3:8b")
        url = ollama_url(os.environ.get("OLLAMA_HOST", ""))
        self._client = client = Client(self.program, url, api_key, read_timeout)
        self._name = name
        # Ollama loads the model again if one of these changes, so only those given are sent.
        given = {"num_ctx": context, "num_thread": n_threads, "num_gpu": n_gpu_layers}
        self._options = {key: value for key, value in given.items() if value is not None}
        shown = self._show()
        metadata = shown.get("model_info") or {}
        try:
            self._tokenizer = GgufTokenizer(metadata)
        except ModelError as cause:
            raise ModelError(f"cannot use {name} in {client.name}: {cause}") from None
        self.vocabulary = vocabulary = self._tokenizer.vocabulary
        bos, eos = (metadata.get(f"tokenizer.ggml.{end}_token_id", -1) for end in ("bos", "eos"))
        self.bos_token, self.eos_token = (vocabulary.decode([end]).decode() for end in (bos, eos))
        self._end_token = eos if eos >= 0 else min(vocabulary.eos_ids)
        self.has_vision = "vision" in shown.get("capabilities", ())
        self.published_sampling = {
            key: int(float(value)) if key == "top_k" else float(value)
            for key, value in _PUBLISHED.findall(shown.get("parameters", ""))
        }
        self.added_bos = None
        # This loads the model, and only then does Ollama tell the size of its context.
        probe = Query(self.tokenize("a"))
        if self._count_tokens(probe) > len(probe.ids) and bos >= 0:
            self.added_bos = bos
        self._set_context(context, self._loaded_context() or context or _DEFAULT_CONTEXT)
        self.template = chat_template(client, {"model": name, "options": self._options}, shown)

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.tokenize(text)

    def takes_ids(self, query: Query) -> bool:
        return False

    def _stream(
        self, query: Query, sampling: Sampling, count: int, listed: int | None
    ) -> Predictions:
        # Without logprobs, a chunk does not show its tokens. Alternatives are dear: Ollama sorts
        # the whole vocabulary for them, which can take longer than the model does.
        events = self._generate(query, sampling, count, logprobs=True, top_logprobs=listed or 0)
        with closing(events):
            for event in events:
                data = event.get("response", "").encode()
                for entry in self._entries(event):
                    if (token := self._first_token(data, entry["token"])) is None:
                        return
                    yield Prediction(token, entry["logprob"], self._listed(entry))
                    data = data[len(self.vocabulary.tokens[token]) :]
                if event.get("done_reason") == "stop":
                    yield Prediction(self._end_token, 0.0)

    def _top(self, query: Query, count: int) -> dict[int, float]:
        # Nothing is reported for an end token or a stray byte. The list is from before any
        # grammar, so a second try under one, which is slower, has the server sample another.
        for grammar in ({}, {"format": "json"}):
            events = self._generate(
                query, Sampling(), 1, logprobs=True, top_logprobs=count, **grammar
            )
            for entry in [entry for event in events for entry in self._entries(event)]:
                return self._listed(entry)
        return {}

    def _count_tokens(self, query: Query) -> int:
        events = list(self._generate(query, Sampling(), 1))
        return max((event.get("prompt_eval_count", 0) for event in events), default=0)

    def _generate(
        self, query: Query, sampling: Sampling, count: int, **fields: object
    ) -> Generator[Any, None, None]:
        body = {
            "model": self._name,
            "prompt": self.as_text(query, "[img-{}]".format),
            "images": list(query.images),
            "options": sampling_fields(sampling) | self._options | {"num_predict": count},
            "raw": True,
            "think": False,  # Otherwise Ollama takes the thought's markers out of the stream.
            "truncate": False,
            "shift": False,
            **fields,
        }
        started, first_wait, is_done = time.monotonic(), 0.0, False

        def cancelled(unread: bytes) -> None:
            if not (is_done or _LAST_EVENT.search(unread)):
                self._check_slot(body, _STUCK_AFTER + 3 * first_wait)

        try:
            with closing(self._client.stream("/api/generate", body, cancelled)) as events:
                for event in events:
                    first_wait = first_wait or time.monotonic() - started
                    is_done = event.get("done", False)
                    yield event
        except RefusalError as error:
            if "exceeds the context length" in str(error):
                raise BudgetError(f"{error}; load the model with a larger context") from None
            raise

    def _check_slot(self, body: dict[str, Any], timeout: float) -> None:
        """Unload the model if the cancelled request `body` still holds its slot.

        Ollama never frees the slot of a request that is cancelled while two of its tokens are on
        their way, and all later requests then hang. An unload waits for those that are running.
        """
        retry = body | {"stream": False, "options": body["options"] | {"num_predict": 1}}
        with suppress(ModelError):  # If the server has failed, the next request reports it.
            try:
                self._client.ask("/api/generate", retry, timeout)
            except SilenceError:
                self._unload()

    def _unload(self) -> None:
        """Unload the model, and wait for that, since a new request would call it off."""
        self._client.ask("/api/generate", {"model": self._name, "keep_alive": 0})
        deadline = time.monotonic() + _UNLOAD_WAIT
        while self._loaded_context() is not None and time.monotonic() < deadline:
            time.sleep(0.05)

    def _entries(self, event: Mapping[str, Any]) -> list[Any]:
        if event.get("response") and not event.get("logprobs"):
            raise ModelError(f"{self._client.name} reports no logprobs; it needs 0.12.11 or later")
        return event.get("logprobs") or []

    def _listed(self, entry: Mapping[str, Any]) -> dict[int, float]:
        found = {self._token_of(it["token"]): it["logprob"] for it in entry.get("top_logprobs", ())}
        return {token: logprob for token, logprob in found.items() if token is not None}

    def _first_token(self, data: bytes, shown: str) -> int | None:
        """Return the token that starts `data`. In `shown`, a part of a character is U+FFFD."""
        if "\ufffd" not in shown:
            return self._token_of(shown)
        for token in reversed(self.vocabulary.prefixes_of(data)):
            text = self.vocabulary.tokens[token].decode(errors="surrogateescape")
            if _ESCAPED_BYTE.sub("\ufffd", text) == shown:
                return token
        return None

    def _token_of(self, shown: str) -> int | None:
        data, vocabulary = shown.encode(), self.vocabulary
        if "\ufffd" in shown:
            return None
        ends = (token for token in vocabulary.eos_ids if vocabulary.tokens[token] == data)
        # Of two ids with the same bytes, the earlier is a byte fallback.
        return max(vocabulary.ids_of(data) or ends, default=None)

    def _show(self) -> Any:
        try:
            return self._client.ask("/api/show", {"model": self._name, "verbose": True})
        except RefusalError as error:
            if error.status != 404 or "not found" not in str(error):
                raise
            raise ModelError(
                f"{self._client.name} has no model {self._name}; "
                f"see `ollama list`, or run `ollama pull {self._name}`"
            ) from None

    def _loaded_context(self) -> int | None:
        name = self._name.lower()
        for model in self._client.ask("/api/ps").get("models") or ():
            if any(
                f"/{full}".endswith(f"/{model['name'].lower()}")
                for full in (name, f"{name}:latest")
            ):
                return int(model.get("context_length", 0))
        return None
