"""A plugin for vLLM: `vllm serve MODEL --scheduler-cls constrained.vllm.Scheduler`.

`extra_args` and `reply` are for its clients. They work beside any version of vLLM, or none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .reply import Reply
from .runtimes.vllm.requests import Host, extra_args
from .runtimes.vllm.scheduler import make_scheduler

if TYPE_CHECKING:
    from .runtimes.vllm.logits_processor import LogitsProcessor

__all__ = ["LogitsProcessor", "Scheduler", "extra_args", "reply"]


class Scheduler:
    """Makes vLLM use our grammars for each request that has a format or tools.

    vLLM calls it with its own arguments. It gets the scheduler that it would have made itself, so
    asynchronous scheduling and speculative decoding work as usual.

    Examples:
        >>> llm = vllm.LLM(model, scheduler_cls="constrained.vllm.Scheduler")
    """

    def __new__(cls, **arguments: Any) -> Any:
        return make_scheduler(**arguments)


def __getattr__(name: str) -> Any:
    """Give `LogitsProcessor` only on demand, since its base class imports vLLM."""
    if name != "LogitsProcessor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .runtimes.vllm import logits_processor

    logits_processor.admit_to_later_loaders()
    return logits_processor.LogitsProcessor


def reply(
    tokenizer: Any,
    extra_args: Mapping[str, Any],
    prompt_token_ids: Sequence[int],
    token_ids: Sequence[int],
    *,
    max_tokens: int | None = None,
    format: Any = None,
) -> Reply:
    """Follow the tokens that vLLM returned, and make their `Reply`.

    Args:
        tokenizer: The served model's tokenizer, from `AutoTokenizer`.
        extra_args: What `extra_args` returned for this request's format and options.
        prompt_token_ids: The prompt's ids, which `return_token_ids` makes the server send.
        token_ids: The ids of the completion.
        max_tokens: The request's `max_tokens`.
        format: The format as a Python type, to have `parsed` as an instance of it.

    Returns:
        The reply, with its thought, answer and tool calls apart. It has no `confidence`.

    Raises:
        BudgetError: No valid answer fits `max_tokens`, so the request could not start.
        GenerationError: A token breaks the format, so the server did not use this one.

    Examples:
        >>> ids = result.prompt_token_ids, result.choices[0].token_ids
        >>> reply(tokenizer, extra_args(Person), *ids, max_tokens=256, format=Person).parsed
        Person(name='Ada', age=36)
    """
    # A model may have more end tokens than its tokenizer names.
    ends = [token for token in token_ids[-1:] if token in tokenizer.all_special_ids]
    is_cut = max_tokens is not None and len(token_ids) >= max_tokens
    host = Host(tokenizer, () if is_cut else ends)
    cursor = host.cursor(extra_args, prompt_token_ids, max_tokens, format)
    for token in token_ids:
        cursor.advance(token, cursor.compute_mask())
    return cursor.reply(len(prompt_token_ids))
