"""What the servers have in common: how a prompt is sent, and how many requests run at once."""

from __future__ import annotations

import base64
import io
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from ...errors import ModelError, OptionError, warn
from ...profiles.templates import Segment
from ..protocol import Prompt, Sampling
from ..tokenizing import encode, with_one_bos
from .drafts import Draft, Predictions

if TYPE_CHECKING:
    from PIL.Image import Image

    from ...vocabulary import Vocabulary

_ZERO_WIDTH_SPACE = "\u200b"
_UNFINISHED_CHARACTER = re.compile(
    rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)


class Query(NamedTuple):
    """The tokens for a server to continue. The id `-1 - n` stands for the n-th base64 image."""

    ids: list[int]
    images: Sequence[str] = ()


class Server(ABC):
    """A model behind a server. A subclass speaks the server's API, and sets these attributes."""

    program: str
    vocabulary: Vocabulary
    template: str | None
    bos_token: str
    eos_token: str
    context: int
    published_sampling: Mapping[str, float]
    has_vision: bool
    added_bos: int | None
    """The token that the server puts before a prompt that it tokenizes itself."""
    list_sizes: Sequence[int]
    """The numbers of best tokens to ask for, each if the one before held no allowed token."""
    image_pattern: str
    """A regular expression for the text that the server takes as the place of an image."""

    def __init__(self, parallel: object):
        if type(parallel) is not int or parallel < 1:
            raise OptionError(f"parallel must be a whole number of at least 1, not {parallel!r}")
        self.parallel = parallel
        # No message can spell this, and so claim an image.
        self.image_marker = f"<image-{uuid.uuid4().hex}>"
        self.corrected_starts = 0
        """How many replies in a row, of those with no thought, had their first token corrected."""
        self._drafts: WeakKeyDictionary[Draft, None] = WeakKeyDictionary()
        self._cancelled: list[Draft] = []

    @abstractmethod
    def tokenize(self, text: str) -> list[int]:
        """Return the ids of `text`. Control tokens are recognised, and no BOS is added."""

    @abstractmethod
    def takes_ids(self, query: Query) -> bool:
        """Return whether `query` can be sent as ids. If not, it is sent as text."""

    @abstractmethod
    def _stream(
        self, query: Query, sampling: Sampling, count: int, listed: int | None
    ) -> Predictions:
        """Yield up to `count` tokens that the server samples. The stream may end early.

        Each comes with at least the `listed` best tokens. With None, it needs no probability.
        """

    @abstractmethod
    def _top(self, query: Query, count: int) -> dict[int, float]:
        """Return the log-probabilities of the `count` best next tokens."""

    @abstractmethod
    def _count_tokens(self, query: Query) -> int:
        """Return the positions that `query` takes in the context, for which it is evaluated."""

    def draft(self, query: Query, sampling: Sampling, count: int, listed: int | None) -> Draft:
        """Have the server continue a `sendable` query for up to `count` tokens."""
        self._free_a_slot()
        draft = Draft(query.ids, self._stream(query, sampling, count, listed))
        self._drafts[draft] = None
        return draft

    def top(self, query: Query, count: int) -> dict[int, float]:
        """Return the log-probabilities of the `count` best next tokens, if they can be had."""
        if self.sendable(query) != query:
            return {}
        self._free_a_slot()
        return self._top(query, count)

    def sendable(self, query: Query) -> Query:
        """Return `query`, less the tokens of an unfinished character if it is sent as text."""
        if self.takes_ids(query):
            return query
        for end in range(len(query.ids), max(len(query.ids) - 4, 0), -1):
            tail = self.vocabulary.decode(query.ids[max(end - 4, 0) : end])
            if not _UNFINISHED_CHARACTER.search(tail):
                return query._replace(ids=query.ids[:end])
        return query

    def encode(self, prompt: Prompt) -> Query:
        """Tokenize `prompt`. With images, only the server can tell how long it is."""
        texts: list[list[Segment]] = [[]]
        for segment in prompt.segments:
            first, *others = segment.text.split(self.image_marker)
            texts[-1].append(Segment(first, segment.literal))
            texts += [[Segment(text, segment.literal)] for text in others]
        if len(texts) - 1 != len(prompt.images):
            raise ModelError(f"{self.program} takes images only in messages, not in a raw prompt")
        ids = with_one_bos(encode(self, texts[0]), self.added_bos)
        for at, text in enumerate(texts[1:]):
            ids += [-1 - at, *encode(self, text)]
        query = Query(ids, [_as_base64(image) for image in prompt.images])
        if not self.takes_ids(query) and any(segment.literal for segment in prompt.segments):
            warn(
                f"{self.program} would read a control token's spelling in a message as that "
                "token, so a zero-width space was put into it"
            )
        if query.images:
            self._free_a_slot()
            at = ids.index(-1)
            ids[at:at] = [-1] * (self._count_tokens(query) - len(ids))
        return query

    def as_text(self, query: Query, image_place: Callable[[int], str]) -> str:
        """Spell `query` so that the server finds control tokens only where it has them."""
        ids, vocabulary = query.ids, self.vocabulary
        pieces = []
        for key, run in groupby(
            ids[1:] if ids[0] == self.added_bos else ids,
            lambda token: token if token < 0 or token in vocabulary.special_ids else None,
        ):
            text = vocabulary.decode(run).decode(errors="replace")
            if key is None:
                text = self._markup.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text.removeprefix(self._lead))
            pieces.append(image_place(-1 - key) if key is not None and key < 0 else text)
        return "".join(pieces)

    def cancel(self, draft: Draft) -> None:
        """Begin to cancel `draft`. The next request waits for its slot, which holds the prefix."""
        draft.cancel()
        self._cancelled.append(draft)

    def close(self) -> None:
        """Cancel the requests that are still running."""
        for draft in list(self._drafts):
            draft.close()

    def _set_context(self, wanted: int | None, served: int) -> None:
        if wanted is not None and wanted > served:
            warn(f"{self.program} has a context of {served:,} tokens, and not {wanted:,}")
        self.context = min(wanted or served, served)

    def _free_a_slot(self) -> None:
        """Let the oldest drafts finish. One that nobody reads could hold its slot for ever."""
        while self._cancelled:
            self._cancelled.pop().close()
        running = [draft for draft in self._drafts if draft.is_open]
        for draft in running[: max(len(running) + 1 - self.parallel, 0)]:
            draft.finish()

    @cached_property
    def _lead(self) -> str:
        """The space that SentencePiece puts before each text, and so would put there again."""
        return " " if self.vocabulary.decode(self.tokenize("a")) == b" a" else ""

    @cached_property
    def _markup(self) -> re.Pattern[str]:
        """A pattern for the first character of any text that the server would not read as text."""
        spellings = {self.vocabulary.tokens[token] for token in self.vocabulary.special_ids}
        texts = sorted(data.decode(errors="ignore") for data in spellings if len(data.strip()) > 1)
        return re.compile(f"(?={'|'.join([self.image_pattern, *map(re.escape, texts)])}).")


def sampling_fields(sampling: Sampling) -> dict[str, Any]:
    """Return the settings under llama.cpp's names, with the server's other samplers turned off."""
    return {
        "temperature": float(sampling.temperature),
        "top_k": min(int(sampling.top_k), 2**31 - 1) if sampling.temperature else 1,
        "top_p": float(sampling.top_p),
        "min_p": float(sampling.min_p),
        "seed": -1 if sampling.seed is None else sampling.seed,
        "repeat_penalty": float(sampling.repeat_penalty),
        "presence_penalty": float(sampling.presence_penalty),
        "frequency_penalty": float(sampling.frequency_penalty),
        "repeat_last_n": 64,
        "typical_p": 1.0,
        "stop": [],
    }


def _as_base64(image: Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()
