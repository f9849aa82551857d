"""Finding where a request starts and ends, which llama-cpp-python does not tell a processor.

We learn it from private attributes of `Llama`. If a release lacks them, we compare the ids.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from ...masks import Scores
from ..protocol import LogitsProcessor


def announce_requests(llm: llama_cpp.Llama, announce: Callable[[dict[str, Any]], None]) -> None:
    """Call `announce` with the keywords of each of `llm`'s completions, before it runs.

    This is needed because a request can drop its processors, or fail, without ever calling them.
    """
    if "_create_completion" in vars(llm) or not hasattr(llm, "_create_completion"):
        return
    # Weak, so that the weights are still freed with the last reference to `llm`.
    reference = weakref.ref(llm)

    def create_completion(*arguments: Any, **keywords: Any) -> Any:
        announce(keywords)
        owner: Any = reference()
        return type(owner)._create_completion(owner, *arguments, **keywords)

    llm._create_completion = create_completion


def call_directly(llm: llama_cpp.Llama, processor: LogitsProcessor) -> None:
    """Make the running request call `processor`, its only one, without the host's wrapper.

    That wrapper builds a record array at each token, and copies the scores onto themselves.
    """
    custom = _custom_sampler(llm)
    if not hasattr(custom, "apply_func"):
        return

    @lru_cache(maxsize=1)
    def scores_at(address: int, size: int) -> Scores:
        candidates = (llama_cpp.llama_token_data * size).from_address(address)
        return np.frombuffer(candidates, np.dtype(llama_cpp.llama_token_data))["logit"]

    def apply(pointer: Any) -> None:
        array = pointer.contents
        scores = scores_at(ctypes.addressof(array.data.contents), array.size)
        processor(llm.input_ids[: llm.n_tokens], scores)

    custom.apply_func = apply


class HostCall:
    """The true history of one request, from its first call to a logits processor on."""

    def __init__(self, llm: llama_cpp.Llama, input_ids: NDArray[Any], eos_ids: frozenset[int]):
        # A copy, as the next request overwrites the host's array.
        self.history: list[int] = input_ids.tolist()
        self.is_hosted: bool = input_ids.base is llm.input_ids
        """Whether `llm` itself calls the processor, and not the user or another model."""
        self._llm = llm
        self._eos_ids = eos_ids
        self._prompt = list(self.history)
        self._drafts = self.is_hosted and llm.draft_model is not None
        self._listen()

    def covers(self, input_ids: NDArray[Any]) -> bool:
        """Tell whether a call with `input_ids` belongs to this request, and not to a new one."""
        if self._accepted is None:
            most = len(input_ids) if self._drafts else len(self.history) + 1
            start = len(self._prompt)
            return start < len(input_ids) <= most and input_ids[:start].tolist() == self._prompt
        if _accepted_tokens(self._llm) is self._accepted:
            return True
        # `Llama.sample`, called in a loop, makes a sampler for each token.
        return self._last() not in self._eos_ids and input_ids.tolist() == self.final_ids()

    def advance(self, input_ids: NDArray[Any]) -> bool:
        """Take in a call that this request covers. Return False if the request was over by then.

        That happens because the host leaves a processor installed, for `Llama.sample` to call.
        """
        known = len(self.history)
        if self._accepted is not None:
            last = self._last()
            if len(input_ids) <= known or last in self._eos_ids:
                return False
            if last is not None and last != input_ids[known]:
                return False
        elif not self._drafts:
            known = len(self._prompt)
        # With a draft model the ids run on into tokens that are not yet verified.
        self.history[known:] = input_ids[known : known + 1 if self._drafts else None].tolist()
        self._listen()
        return True

    def final_ids(self) -> list[int] | None:
        """Return the history with its last token, which no processor sees, or None if unknown."""
        last = self._last()
        return None if last is None else [*self.history, last]

    def _listen(self) -> None:
        self._accepted = _accepted_tokens(self._llm) if self.is_hosted else None
        self._heard = len(self._accepted or ())

    def _last(self) -> int | None:
        accepted = self._accepted or ()
        return accepted[self._heard] if self._heard < len(accepted) else None


def _accepted_tokens(llm: llama_cpp.Llama) -> list[int] | None:
    """Return a list to which each token that the running sampler accepts will be added.

    `Llama` makes a sampler for each request, so the list and its callback end with the request.
    """
    sampler: Any = getattr(llm, "_sampler", None)
    accepted: list[int] | None = getattr(sampler, "_constrained_accepted", None)
    if accepted is not None:
        return accepted
    try:
        interface = _custom_sampler(llm).sampler.iface.contents
    except AttributeError:
        return None
    tokens: list[int] = []
    sampler._constrained_accepted = tokens
    sampler._constrained_accept = llama_cpp.llama_sampler_i_accept(lambda _, id: tokens.append(id))
    interface.accept = sampler._constrained_accept
    return tokens


def _custom_sampler(llm: llama_cpp.Llama) -> Any:
    """Return the link of the running sampler's chain that calls the logits processors, or None."""
    try:
        return llm._sampler.custom_samplers[0][1]
    except (AttributeError, IndexError):
        return None
