"""What `Model` needs from a runtime. Templates, modes, guards and jump-forward live above it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args

from ..errors import OptionError
from ..profiles.templates import Segment

if TYPE_CHECKING:
    from PIL.Image import Image

    from ..masks import Scores
    from ..vocabulary import Vocabulary

LogitsProcessor = Callable[[Any, Any], Any]
Mode = Literal["single-pass", "two-pass"]
MODES = get_args(Mode)


def is_two_pass(mode: object) -> bool:
    """Which of the `MODES` a caller chose. Anything else is an `OptionError`."""
    if mode not in MODES:
        raise OptionError(f"mode must be 'single-pass' or 'two-pass', not {mode!r}")
    return mode == "two-pass"


@dataclass(frozen=True)
class Sampling:
    """How to draw a token: the caller's processors, penalties, our mask, then the rest.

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
        """Remove the sampling keywords from `options`. One that is None keeps its default."""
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
        """With `text` at the end, in which control tokens are recognised."""
        return Prompt([*self.segments, Segment(text, False)], self.images) if text else self


class Session(Protocol):
    """One request. It may be dropped at any point, or resume after another has used the model."""

    @property
    def prompt_ids(self) -> Sequence[int]:
        """One id for each position of the context that the prompt takes, images included."""

    def scores(self, history: Sequence[int]) -> Scores:
        """The row of scores after `history`, as the caller's processors leave it.

        `history` is `prompt_ids` at first, then longer by one or more tokens at each call. The
        runtime's `evaluate` has said that it is ready.
        """


class Tokenizer(Protocol):
    """A model's way from text to ids, and back."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def tokenize(self, text: str) -> list[int]:
        """The tokenizer's own ids for `text`: control tokens are recognised, and no BOS added."""


Draft = Callable[[], Sequence[int]]
"""Guesses the tokens that follow a history."""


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
        """What the model's files recommend for `temperature`, `top_k`, `top_p` and `min_p`."""

    @property
    def image_part(self) -> Mapping[str, Any] | None:
        """The message part that stands for an image in the template. None without vision."""

    def start(self, prompt: Prompt, sampling: Sampling) -> Session:
        """Tokenize `prompt`, with exactly one BOS if the model takes one. Evaluates nothing."""

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Run one batch toward the scores after each history, and say whose are ready.

        The first always gets nearer. What the cache holds, from any request, is not run again.
        While the first is alone, a runtime may also score the tokens of its `draft`.
        """

    def close(self) -> None:
        """Free the weights."""
