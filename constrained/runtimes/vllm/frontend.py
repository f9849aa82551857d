"""Our part in the process that takes vLLM's requests, before they reach its engine.

vLLM would refuse a schema that its own backends lack, and would tell the engine nothing of a
request's tools. It has no interface to change either, so three of its methods are wrapped. They are
wrapped only in a process whose engine is configured with our scheduler.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partialmethod
from typing import Any

from ...errors import ConstrainedError
from .requests import KEY, Host, format_fields, read_object, resolved

_SCHEDULER = "constrained.vllm.Scheduler"
_wrapped: set[str] = set()


def register() -> None:
    """Watch for an engine that uses our scheduler. vLLM calls this as a general plugin."""
    from vllm.engine.arg_utils import EngineArgs

    _wrap(EngineArgs, "create_engine_config", _create_engine_config)


def is_registered() -> bool:
    """Tell whether vLLM has loaded the plugin in this process."""
    return "create_engine_config" in _wrapped


def is_ours(params: Any) -> bool:
    """Tell whether we constrain a request. One with a structural tag stays with vLLM."""
    structured = getattr(params, "structured_outputs", None)
    is_format = structured is not None and structured.structural_tag is None
    return is_format or KEY in (getattr(params, "extra_args", None) or ())


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method by `wrapper`, which gets the instance, the usual method, and the rest."""
    if name not in _wrapped:
        setattr(owner, name, partialmethod(wrapper, getattr(owner, name)))
        _wrapped.add(name)


def _uses_our_scheduler(config: Any) -> bool:
    given = config.scheduler_config.scheduler_cls
    name = f"{given.__module__}.{given.__name__}" if isinstance(given, type) else given
    return bool(name == _SCHEDULER)


def _create_engine_config(self: Any, usual: Any, *arguments: Any, **keywords: Any) -> Any:
    config = usual(self, *arguments, **keywords)
    if _uses_our_scheduler(config):
        from vllm.renderers.online_renderer import OnlineRenderer
        from vllm.v1.engine.async_llm import AsyncLLM
        from vllm.v1.engine.input_processor import InputProcessor

        Host.of(config).build_tables()  # A bad default fails here, before the weights are loaded.
        _wrap(OnlineRenderer, "preprocess_chat", _preprocess_chat)
        _wrap(AsyncLLM, "add_request", _add_request)
        _wrap(InputProcessor, "process_inputs", _process_inputs)
    return config


async def _preprocess_chat(
    self: Any, usual: Any, request: Any, *arguments: Any, **keywords: Any
) -> Any:
    """Copy a chat's tools into its `vllm_xargs`, beside the format that vLLM's parser may drop."""
    config = self.renderer.config
    if _uses_our_scheduler(config):
        with _as_bad_request():
            _pass_tools(request, keywords.get("parser"), Host.of(config))
    return await usual(self, request, *arguments, **keywords)


def _pass_tools(request: Any, parser: Any, host: Host) -> None:
    tool_parser, choice = parser and parser.tool_parser_cls, getattr(request, "tool_choice", None)
    if not (tool_parser and getattr(request, "tools", None)) or choice == "none":
        return
    # Such a parser asks for a forced call as plain JSON, which reaches us as the request's format.
    if choice not in ("auto", None) and tool_parser.supports_required_and_named:
        return
    given, structured = request.vllm_xargs or {}, request.extract_structured_outputs()
    own = read_object(given.get(KEY, {}))
    tools = [tool.model_dump(exclude_none=True) for tool in request.tools]
    if structured is not None and structured.structural_tag is not None:
        return
    if any(tool["type"] != "function" for tool in tools) or not host.binds_calls(own):
        return
    calls = {
        "tools": tools,
        "tool_choice": choice if isinstance(choice, str | None) else choice.model_dump(),
        "parallel_tool_calls": request.parallel_tool_calls is not False,
    }
    request.vllm_xargs = given | {KEY: json.dumps(format_fields(own, structured) | calls | own)}


async def _add_request(
    self: Any, usual: Any, request_id: str, prompt: Any, params: Any, *rest: Any, **keywords: Any
) -> Any:
    """Compile in a thread, since `process_inputs` would do it on the loop that serves all."""
    if _uses_our_scheduler(self.vllm_config) and is_ours(params):
        with _as_bad_request():
            await asyncio.to_thread(Host.of(self.vllm_config).setup, resolved(params), None)
    return await usual(self, request_id, prompt, params, *rest, **keywords)


def _process_inputs(
    self: Any, usual: Any, request_id: str, prompt: Any, params: Any, *rest: Any, **keywords: Any
) -> Any:
    """Check a request by our rules in place of vLLM's, and mark it as one that needs a grammar."""
    if not (_uses_our_scheduler(self.vllm_config) and is_ours(params)):
        return usual(self, request_id, prompt, params, *rest, **keywords)
    from vllm.sampling_params import StructuredOutputsParams

    plain = copy(params)
    with _as_bad_request():
        extra = resolved(params)
    plain.structured_outputs, plain.extra_args = None, (params.extra_args or {}) | extra
    request = usual(self, request_id, prompt, plain, *rest, **keywords)
    params = request.sampling_params
    with _as_bad_request():
        Host.of(self.vllm_config).cursor(extra, request.prompt_token_ids or (), params.max_tokens)
    params.structured_outputs = StructuredOutputsParams(json_object=True)
    return request


@contextmanager
def _as_bad_request() -> Iterator[None]:
    """Turn our errors into the one that vLLM answers with a 400."""
    from vllm.exceptions import VLLMValidationError

    try:
        yield
    except ConstrainedError as error:
        raise VLLMValidationError(str(error)) from error
