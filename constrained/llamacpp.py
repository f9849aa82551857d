"""A drop-in logits processor for llama-cpp-python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self, Unpack

from .errors import GenerationError, OptionError
from .extras import requiring
from .masks import Mask, Scores
from .options import Options
from .processor import Processor
from .profiles import Profile, resolve
from .profiles.detection import detect
from .reply import Reply
from .runtimes.context import within_context

with requiring("llamacpp"):
    from .runtimes.llamacpp.requests import HostCall, announce_requests, call_directly
    from .runtimes.llamacpp.vocabulary import template_of, vocabulary_of

if TYPE_CHECKING:
    from llama_cpp import Llama

__all__ = ["LlamaProcessor", "logits_processor", "vocabulary_of"]

_NEVER_RAN = "the processor never ran"
_DROPPED = (
    f"{_NEVER_RAN} in the last request, so its text is unconstrained: llama-cpp-python drops "
    "every logits processor when given logit_bias. Add the bias in a processor of your own"
)
_TWO_GRAMMARS = (
    "leave out grammar, response_format and a named tool_choice: llama-cpp-python binds those from "
    "the first token, and aborts the process where this processor disagrees with them"
)


def logits_processor(
    llm: Llama,
    format: Any,
    *,
    profile: str | Path | Profile | None = None,
    prompt: str | None = None,
    **options: Unpack[Options],
) -> LlamaProcessor:
    """A processor for `logits_processor=` in `llm`'s completion and chat calls.

    Pass it as it is, or last in a list, and read its `reply()` afterwards. It serves one request
    after another. With no `profile`, one is detected from the model's chat template.
    """
    return LlamaProcessor(llm, format, profile, prompt, options)


class LlamaProcessor:
    """Made by `logits_processor`."""

    def __init__(
        self,
        llm: Llama,
        format: Any,
        profile: str | Path | Profile | None,
        prompt: str | None,
        options: Options,
    ):
        vocabulary = vocabulary_of(llm)
        self.profile = (
            detect(template_of(llm), vocabulary).profile if profile is None else resolve(profile)
        )

        def build(cap: int | None) -> Processor:
            capped: Options = {**options, "max_tokens": cap}
            return Processor(vocabulary, format, profile=self.profile, prompt=prompt, **capped)

        self._llm = llm
        self._build = build
        self._max_tokens = options.get("max_tokens")
        self._eos_ids = vocabulary.eos_ids
        self._end = Mask.allowing(len(vocabulary), vocabulary.eos_ids)
        self._core = self._usual = build(self._max_tokens)
        self._request: HostCall | None = None
        self._error: BaseException | None = None
        self._alone = False
        announce_requests(llm, _on_request)

    def __call__(self, input_ids: Any, scores: Scores) -> Scores:
        # The host swallows exceptions, Ctrl-C included, and would sample on unconstrained.
        try:
            input_ids = np.asarray(input_ids)
            if self._request is None or not self._request.covers(input_ids):
                self._begin(input_ids)
            elif not self._request.advance(input_ids):
                return scores
            if self._error is None and self._request is not None:
                return self._core(input_ids[: len(self._request.history)], scores)
        except BaseException as error:
            self._error = error
        scores.fill(0)
        self._end.apply(scores.reshape(-1))
        return scores

    def reply(self) -> Reply:
        """The reply to the last request that was given this processor.

        Raises what went wrong during that request, or `GenerationError` if the processor never ran.
        """
        if self._error is not None:
            raise self._error
        if self._request is None:
            raise GenerationError(
                f"{_NEVER_RAN}: pass it as logits_processor=, and read a stream before its reply"
            )
        return self._core.reply(self._request.final_ids())

    def __iter__(self) -> Iterator[Self]:
        """The host loops over its `logits_processor`, and never runs a bare callable."""
        yield self

    def extend(self, _: Iterable[object]) -> None:
        """The host calls this to add its `logit_bias`, then drops us."""
        self._expect(dropped=True)

    def _expect(self, *, dropped: bool, alone: bool = False) -> None:
        self._request = None
        self._alone = alone and not dropped
        self._error = GenerationError(_DROPPED) if dropped else None

    def _begin(self, input_ids: Any) -> None:
        self._error = None
        alone, self._alone = self._alone, False
        self._request = request = HostCall(self._llm, input_ids, self._eos_ids)
        self._usual.reset()
        self._core = self._usual
        if request.is_hosted:
            if alone:
                call_directly(self._llm, self)
            self._core = within_context(
                lambda cap: self._usual if cap == self._max_tokens else self._build(cap),
                self._max_tokens,
                len(input_ids),
                self._llm.n_ctx(),
            )


def _on_request(keywords: dict[str, Any]) -> None:
    given = keywords.get("logits_processor")
    processors = given if isinstance(given, list | tuple) else [given]
    dropped = keywords.get("logit_bias") is not None
    for processor in processors:
        if isinstance(processor, LlamaProcessor):
            processor._expect(dropped=dropped, alone=len(processors) == 1)
            if keywords.get("grammar") is not None:
                raise OptionError(_TWO_GRAMMARS)
