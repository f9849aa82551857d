"""Our grammars in vLLM's engine, in the place where its scheduler keeps its own."""

from __future__ import annotations

import logging
import sys
from concurrent.futures import Future
from copy import copy
from typing import Any

from ...engine.lookahead import look_ahead
from . import frontend
from .grammar import RequestGrammar
from .requests import Host, resolved

_log = logging.getLogger("vllm.constrained")

_SWITCH_SECONDS = 5e-5
"""How long a compiling thread may keep the GIL from the engine's loop. Python's default is 5 ms."""


def make_scheduler(vllm_config: Any, structured_output_manager: Any, **arguments: Any) -> Any:
    """Return the scheduler that vLLM would have made, with our grammars in its manager."""
    if not frontend.is_registered():
        _log.warning(
            "vLLM did not load the plugin 'constrained', so tools and vllm_xargs alone constrain "
            "nothing. Install the package with pip, and name it in VLLM_PLUGINS if that is set."
        )
    usual = copy(vllm_config.scheduler_config)
    usual.scheduler_cls = None
    scheduler = usual.get_scheduler_cls()(
        vllm_config=vllm_config, structured_output_manager=structured_output_manager, **arguments
    )
    _Grammars(structured_output_manager, vllm_config)
    sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_SECONDS))
    return scheduler


class _Grammars:
    """Takes over two methods of a `StructuredOutputManager`, which the engine has made already.

    The manager still fills the bitmask and handles drafts, in whatever way its version does.
    """

    def __init__(self, manager: Any, config: Any):
        import torch
        from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

        StructuredOutputGrammar.register(RequestGrammar)
        self._host = Host.of(config)
        self._host.build_tables()
        self._manager = manager
        self._vocab_size = config.model_config.get_vocab_size()
        # These ranks each have a scheduler, and must all see a grammar become ready in one step.
        backend = config.parallel_config.distributed_executor_backend
        self._compiles_inline = backend == "external_launcher"
        self._usual_init, manager.grammar_init = manager.grammar_init, self._start
        self._usual_accept, manager.accept_tokens = manager.accept_tokens, self._accept
        # Its threads would only queue for the GIL.
        most = manager.fill_bitmask_parallel_threshold = config.scheduler_config.max_num_seqs
        if hasattr(manager, "backend"):  # Older versions ask their own backend for the bitmask.
            shape = most * (1 + config.num_speculative_tokens), -(-self._vocab_size // 32)
            manager._grammar_bitmask = torch.full(shape, -1, dtype=torch.int32)

    def _start(self, request: Any) -> None:
        """Begin to compile. The scheduler passes over the request until its grammar is ready."""
        if not frontend.is_ours(request.sampling_params):
            self._usual_init(request)
            return
        structured = request.structured_output_request
        structured.reasoning_ended = True  # Our grammar follows the thought too, from token one.
        if not self._compiles_inline:
            structured.grammar = self._manager.executor.submit(self._compile, request)
            return
        structured.grammar = future = Future[RequestGrammar]()
        try:
            future.set_result(self._compile(request))
        except Exception as error:
            future.set_exception(error)

    def _compile(self, request: Any) -> RequestGrammar:
        params, prompt = request.sampling_params, request.prompt_token_ids or ()
        try:
            cursor = self._host.cursor(resolved(params), prompt, params.max_tokens)
            grammar = RequestGrammar(cursor, self._vocab_size)
        except Exception as error:
            _log.warning("request %s cannot start: %s", request.request_id, error)
            raise
        look_ahead(cursor.setup.format)
        return grammar

    def _accept(self, request: Any, new_token_ids: list[int]) -> bool:
        """Advance over sampled tokens, and put what the guards did into the last `stop_reason`."""
        accepted: bool = self._usual_accept(request, new_token_ids)
        if request.use_structured_output and (request.is_finished() or not accepted):
            grammar = request.structured_output_request.grammar
            if isinstance(grammar, RequestGrammar):
                request.stop_reason = grammar.outcome() or request.stop_reason
        return accepted
