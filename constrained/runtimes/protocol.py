"""The interface between `Model` and a runtime.

A runtime tokenizes prompts and scores the next token. Chat templates, modes, guards and
jump-forward are the same for every runtime, and live in `model/` and `engine/`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, get_args, runtime_checkable

from ..errors import OptionError
from ..profiles.templates import Segment

if TYPE_CHECKING:
    from PIL.Image import Image

    from ..masks import Mask, Scores
    from ..vocabulary import Vocabulary

LogitsProcessor = Callable[[Any, Any], Any]
Mode = Literal["single-pass", "two-pass"]
MODES = get_args(Mode)


def is_two_pass(mode: object) -> bool:
    """Return whether `mode` is "two-pass". Raise `OptionError` if it is not one of `MODES`."""
    if mode not in MODES:
        raise OptionError(f"mode must be 'single-pass' or 'two-pass', not {mode!r}")
    return mode == "two-pass"


@dataclass(frozen=True)
class Sampling:
    """The settings that say how a token is drawn from the scores.

    The caller's processors run first, then the penalties, our mask, and the other settings.
    A `temperature` of 0 is greedy, and a `top_k` of 0 keeps every token. `logits_processors`
    get the history and the scores in the runtime's own array type and shape.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int | None = None
    logits_processors: Sequence[LogitsProcessor] = ()
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0

    @classmethod
    def take(cls, options: dict[str, Any]) -> Sampling:
        """Build the settings from `options`, and remove their keywords. None means the default."""
        given = {field.name: options.pop(field.name, None) for field in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for name, most in (("temperature", math.inf), ("top_p", 1), ("min_p", 1)):
            value = getattr(self, name)
            if not (isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= most):
                span = "from 0 to 1" if most == 1 else "of at least 0"
                raise OptionError(f"{name} must be a number {span}, not {value!r}")
        for name, value in (("top_k", self.top_k), ("seed", 0 if self.seed is None else self.seed)):
            if not (isinstance(value, Integral) and 0 <= int(value) < 2**63):
                raise OptionError(f"{name} must be a whole number of at least 0, not {value!r}")
        for name in ("presence_penalty", "frequency_penalty"):
            if not (isinstance(value := getattr(self, name), Real) and abs(float(value)) <= 2):
                raise OptionError(f"{name} must be a number from -2 to 2, not {value!r}")
        if not (isinstance(value := self.repeat_penalty, Real) and 0 < value < math.inf):
            raise OptionError(f"repeat_penalty must be a number above 0, not {value!r}")
        processors = self.logits_processors
        if not (isinstance(processors, Sequence) and all(map(callable, processors))):
            raise OptionError("logits_processors must be a list of callables")


@dataclass(frozen=True)
class Prompt:
    """A rendered prompt, with the runtime's `image_part` in the place of each RGB image."""

    segments: Sequence[Segment]
    images: Sequence[Image] = ()

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)

    def followed_by(self, text: str) -> Prompt:
        """Return this prompt with `text` appended. Control tokens in `text` are recognised."""
        return Prompt([*self.segments, Segment(text, False)], self.images) if text else self


class Session(Protocol):
    """A runtime's state for one request.

    It may be dropped at any point, and may resume after another request has used the model.
    """

    @property
    def prompt_ids(self) -> Sequence[int]:
        """The prompt's ids, one for each position that it takes in the context, images included."""

    def scores(self, history: Sequence[int]) -> Scores:
        """Return a score for each token that could follow `history`.

        `history` starts with `prompt_ids`. It may go back or branch from one call to the next.
        To call the runtime's `evaluate` first only lets several requests share a batch. The
        caller's logits processors have been applied, and the caller may edit the row.
        """


class Proposal(NamedTuple):
    """A token that a server has sampled with no mask, and the scores that came with it."""

    token: int
    scores: Scores


@runtime_checkable
class RemoteSession(Session, Protocol):
    """A session on a server, which samples by itself and reports only its best few tokens.

    Its scores are log-probabilities, and the tokens that the server did not report share the
    remaining probability equally. That is only an estimate: draw a token from `scores_among`.
    """

    @property
    def warnings(self) -> Sequence[str]:
        """What the server could not give this request so far. The reply lists it too."""

    def propose(
        self, history: Sequence[int], limit: int | None, listed: int | None, answers_at_once: bool
    ) -> Proposal | None:
        """Return the server's own next token, or None if the caller must sample from `scores`.

        The server keeps generating, for at most `limit` tokens, so this costs no new request
        while `history` follows the proposals. The scores hold the token's probability, and those
        of at least the `listed` best tokens. If that is None, the token may be given as certain.
        `answers_at_once` says that no thought comes first, so the format binds the first token.
        """

    def scores_among(self, history: Sequence[int], mask: Mask) -> Scores:
        """Return `scores(history)`, with each token that was not reported far below the others.

        If `mask` allows no reported token, the server is first asked for a longer list.
        """

    def stop(self) -> None:
        """Stop the server from generating ahead. The session can still be used."""


def scores_among(session: Session, history: Sequence[int], mask: Mask) -> Scores:
    """Return the scores after `history`, from any runtime, to choose a token of `mask` by."""
    if isinstance(session, RemoteSession):
        return session.scores_among(history, mask)
    return session.scores(history)


class Tokenizer(Protocol):
    """A model's tokenizer. Its vocabulary turns ids back into bytes."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def tokenize(self, text: str) -> list[int]:
        """Return the ids of `text`. Control tokens are recognised, and no BOS is added."""


Draft = Callable[[], Sequence[int]]
"""A function that guesses the next few tokens of a request."""


class Runtime(Tokenizer, Protocol):
    """A loaded model. `Model` calls it and its sessions from one thread at a time."""

    @property
    def template(self) -> str | None:
        """The Jinja source of the chat template."""

    @property
    def bos_token(self) -> str:
        """The template's `bos_token`, or the empty string."""

    @property
    def eos_token(self) -> str:
        """The template's `eos_token`, or the empty string."""

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply may have together."""

    @property
    def parallel(self) -> int:
        """The most requests in one batch."""

    @property
    def published_sampling(self) -> Mapping[str, float]:
        """The model's recommended values of `temperature`, `top_k`, `top_p` and `min_p`."""

    @property
    def image_part(self) -> Mapping[str, Any] | None:
        """The message part that stands for an image in the template. None without vision."""

    def start(self, prompt: Prompt, sampling: Sampling) -> Session:
        """Tokenize `prompt`, with exactly one BOS if the model takes one. Evaluates nothing."""

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Run the model on one batch, and return whether each history's scores are ready.

        The first query always makes progress. Tokens that any request has left in the cache are
        not run again. With only one query, a runtime may also score the tokens of its `draft`.
        """

    def close(self) -> None:
        """Free the weights, or close the connections to the server."""
