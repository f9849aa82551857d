"""llama.cpp's own server, through its `/completion` API."""

from __future__ import annotations

import re
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from ...caching import Cache
from ...errors import BudgetError, ModelError
from ...vocabulary import Vocabulary
from ..protocol import Sampling
from ..tokenizing import BARRED_MARKER
from .client import READ_TIMEOUT, Client, RefusalError
from .drafts import Prediction, Predictions
from .server import Query, Server, sampling_fields

_LISTED_IN_DRAFT = 20
_LONGEST_CACHED_TEXT = 200
_PUBLISHED = ("temperature", "top_k", "top_p", "min_p")
_SAMPLERS = ["penalties", "top_k", "top_p", "min_p", "temperature"]
_LOOKS_LIKE_MARKUP = re.compile(rb"[^\w\s].*\w.*[^\w\s]", re.DOTALL)


class LlamaServer(Server):
    """The one model of the llama-server at `url`. Its file is never read."""

    program = "llama-server"

    def __init__(
        self,
        url: str,
        *,
        context: int | None = None,
        api_key: str | None = None,
        read_timeout: float = READ_TIMEOUT,
        parallel: int | None = None,
    ):
        url = url.rstrip("/").removesuffix("/v1")
        self._client = Client(self.program, url, api_key, read_timeout)
        properties = self._properties()
        super().__init__(properties["total_slots"] if parallel is None else parallel)
        settings = properties["default_generation_settings"]
        self._set_context(context, settings["n_ctx"])
        self.template = properties.get("chat_template") or None
        self.bos_token, self.eos_token = properties["bos_token"], properties["eos_token"]
        self.published_sampling = {name: round(settings["params"][name], 6) for name in _PUBLISHED}
        self.published_sampling["top_k"] = max(self.published_sampling["top_k"], 0)
        self.has_vision = properties.get("modalities", {}).get("vision", False)
        self._image_place = properties.get("media_marker", "<__media__>")
        self.image_pattern = re.escape(self._image_place)
        self._model = self._served_model()
        self._short_texts: Cache[str, list[int]] = Cache(200)
        self.added_bos = next(iter(self._tokenize("", add_special=True)), None)
        self._plain_token = self._tokenize("a")[-1]
        self.vocabulary = self._read_vocabulary(self._model["n_vocab"])
        size = len(self.vocabulary)
        self.list_sizes = [*(count for count in (256, 4096) if count < size), size]

    def tokenize(self, text: str) -> list[int]:
        if len(text) > _LONGEST_CACHED_TEXT:
            return self._tokenize(text)
        # Jump-forward asks for the same keys in every reply.
        return list(self._short_texts.fetch(text, lambda: self._tokenize(text)))

    def takes_ids(self, query: Query) -> bool:
        return not query.images

    def _stream(
        self, query: Query, sampling: Sampling, count: int, listed: int | None
    ) -> Predictions:
        # A longer list costs the server no more, and saves a request at each correction.
        listed, seen = 0 if listed is None else max(listed, _LISTED_IN_DRAFT), 0
        with closing(self._complete(query, sampling, n_predict=count, n_probs=listed)) as events:
            for event in events:
                if event["stop"]:
                    continue
                (token,) = event["tokens"]
                if event["tokens_predicted"] > seen + 1:
                    if (held := self._held_back(event["content"], token)) is None:
                        return
                    yield from map(Prediction, held)
                seen = event["tokens_predicted"]
                # A token that the server's own speculation wrote has a false logprob, and no list.
                top = _listed(event)
                logprob = _logprob(event["completion_probabilities"][0]) if top else None
                yield Prediction(token, logprob, top)

    def _top(self, query: Query, count: int) -> dict[int, float]:
        return _listed(self._one_step(query, count))

    def _count_tokens(self, query: Query) -> int:
        return int(self._one_step(query, 0)["tokens_evaluated"])

    def _one_step(self, query: Query, listed: int) -> Any:
        # Nothing is reported for a token that is part of a character, so another is forced.
        forced = [[self._plain_token, 1000.0]]
        events = self._complete(query, Sampling(), n_predict=1, n_probs=listed, logit_bias=forced)
        return next(iter(list(events)))

    def _complete(
        self, query: Query, sampling: Sampling, **fields: object
    ) -> Generator[Any, None, None]:
        if self._served_model() != self._model:
            raise ModelError(f"{self._client.name} now runs another model; load it again")
        prompt: object = query.ids
        if query.images:
            text = self.as_text(query, lambda _: self._image_place)
            prompt = {"prompt_string": text, "multimodal_data": list(query.images)}
        body = sampling_fields(sampling) | {
            "prompt": prompt,
            "stream": True,
            "cache_prompt": True,
            "samplers": _SAMPLERS,
            "mirostat": 0,
            "dynatemp_range": 0,
            "ignore_eos": False,
            **fields,
        }
        try:
            yield from self._client.stream("/completion", body)
        except RefusalError as error:
            if "context size" in str(error).lower():
                remedy = "start it with a larger --ctx-size, or lower parallel"
                raise BudgetError(f"{error}; {remedy}") from None
            # The server parses its own text as a chat message, and fails if that is not UTF-8.
            if "Failed to parse input" not in str(error):
                raise

    def _held_back(self, text: str, last: int) -> list[int] | None:
        """Return the tokens of `text` before `last`, which the server skips in mid-character."""
        data, end = text.encode(), self.vocabulary.tokens[last]
        if "\ufffd" in text or not data.endswith(end):
            return None
        return self.vocabulary.spell(data.removesuffix(end))

    def _properties(self) -> Any:
        try:
            properties = self._client.ask("/props")
        except RefusalError as error:
            if error.status not in (200, 404):
                raise
            properties = {}
        if properties.get("role") == "router":
            raise ModelError(f"{self._client.name} routes to several models; start one with -m")
        if not properties.keys() >= {"default_generation_settings", "total_slots", "bos_token"}:
            raise ModelError(
                f"there is no {self._client.name}, but some other server; "
                "for Ollama, give ollama://NAME and set OLLAMA_HOST"
            )
        return properties

    def _served_model(self) -> Any:
        """Return the model's name and sizes, which change if the server restarts with another."""
        model = self._client.ask("/v1/models")["data"][0]
        return {"id": model["id"]} | {key: model["meta"][key] for key in ("n_vocab", "size")}

    def _tokenize(self, content: object, **fields: bool) -> list[Any]:
        return list(self._client.ask("/tokenize", {"content": content, **fields})["tokens"])

    def _read_vocabulary(self, size: int) -> Vocabulary:
        """The server has no list of its tokens, but it spells any ids that it is given."""
        pieces = [each["piece"] for each in self._tokenize(list(range(size)), with_pieces=True)]
        tokens = [piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces]
        # A control token is one that its own text gives only while control tokens are parsed.
        marked = {
            token: piece
            for token, piece in enumerate(pieces)
            if isinstance(piece, str) and _LOOKS_LIKE_MARKUP.fullmatch(tokens[token])
        }
        parsed, plain = (
            set(self._tokenize(list(marked.values()), parse_special=flag)) for flag in (True, False)
        )
        special = [
            token
            for token, data in enumerate(tokens)
            if not data
            or (token in marked and token in parsed and token not in plain)
            or BARRED_MARKER.fullmatch(data)
        ]
        # To ignore the end tokens the server bans each of them, and it echoes those bans.
        fields = {"n_predict": 1, "ignore_eos": True, "logit_bias": [[self._plain_token, 1000.0]]}
        *_, last = self._complete(Query([self._plain_token]), Sampling(), **fields)
        biases = last["generation_settings"]["logit_bias"]
        return Vocabulary(tokens, {bias["token"] for bias in biases} - {self._plain_token}, special)


def _listed(event: Mapping[str, Any]) -> dict[int, float]:
    (entry, *_) = event.get("completion_probabilities") or [{"top_logprobs": []}]
    return {each["id"]: _logprob(each) for each in entry["top_logprobs"]}


def _logprob(entry: Mapping[str, Any]) -> float:
    """JSON has no minus infinity, so the server writes null or the lowest float for it."""
    return -1000.0 if entry["logprob"] is None else max(float(entry["logprob"]), -1000.0)
