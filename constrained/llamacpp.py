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
    """Make a processor to pass as `logits_processor=` to a completion or chat call of `llm`.

    Pass it as it is, or last in a list. It serves one request after another.

    Args:
        llm: The model that will be called.
        format: What the answer must match, such as a Pydantic model or a JSON Schema.
        profile: How the model marks its thought. By default it is detected from the chat template.
        prompt: The text that tells whether a thought is already open. By default it is the end of
            each request's own prompt.
        **options: The options of every entry point. Set `max_tokens` to the call's, so that the
            answer ends in time.

    Returns:
        The processor. After a call, its `reply()` gives the result.

    Raises:
        OptionError: An option is unknown, or has a value that cannot work.
        FormatError: The format cannot be compiled.
        BudgetError: No valid answer fits `max_tokens`.

    Examples:
        >>> processor = logits_processor(llm, Person, max_tokens=64)
        >>> llm.create_chat_completion(messages, logits_processor=processor, max_tokens=64)
        >>> processor.reply().parsed
        Person(name='Ada', age=36)
    """
    return LlamaProcessor(llm, format, profile, prompt, options)


class LlamaProcessor:
    """Masks the scores of one `Llama`'s requests. Make it with `logits_processor`.

    Attributes:
        profile: The profile that was given or detected.
    """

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
        """Return the reply to the last request that was given this processor.

        Raises:
            GenerationError: The processor never ran in that request.
            BaseException: Whatever was raised inside the processor, which the host swallowed.
        """
        if self._error is not None:
            raise self._error
        if self._request is None:
            raise GenerationError(
                f"{_NEVER_RAN}: pass it as logits_processor=, and read a stream before its reply"
            )
        return self._core.reply(self._request.final_ids())

    def __iter__(self) -> Iterator[Self]:
        """Act as a list of one, since the host loops over its `logits_processor` argument."""
        yield self

    def extend(self, _: Iterable[object]) -> None:
        """Note that the host will drop us. It calls this only to add its `logit_bias`."""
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
