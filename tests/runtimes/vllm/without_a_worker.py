"""Runs chat requests through vLLM's own renderer, input processor and scheduler, with no worker.

A random sampler takes the worker's place, so this runs on a wheel that was built for CUDA.
`test_newest.py` starts it in vLLM's interpreter. It reads a model's folder and request bodies as
JSON on standard input, and prints one line of JSON with the outcome of each.
"""

import asyncio
import json
import sys
import time

import numpy as np
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm.renderers.online_renderer import OnlineRenderer
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.worker.gpu.sample.logits_processor.loader import _load_v2_logitsprocs

DRAFTS = 2
random = np.random.default_rng(0)


def make_scheduler(config):
    config.cache_config.num_gpu_blocks = 1
    return config.scheduler_config.get_scheduler_cls()(
        vllm_config=config,
        kv_cache_config=KVCacheConfig(1, [], [], hash_block_size=16, cache_hit_alignment_tokens=16),
        structured_output_manager=StructuredOutputManager(config),
        block_size=16,
    )


def make_request(name, body, renderer, inputs):
    chat = ChatCompletionRequest(**body)
    _, [prompt] = asyncio.run(renderer.render_chat(chat))
    params = chat.to_sampling_params(body["max_tokens"], {})
    return Request.from_engine_core_request(
        inputs.process_inputs(name, prompt, params, ("generate",)), None
    )


def sample(rows, draft):
    """Keep the start of `draft` that the masks allow, and add one random token that they allow."""
    tokens = []
    for row, guess in zip(rows, [*draft, -1], strict=False):
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))
        tokens.append(guess if guess in allowed else int(random.choice(allowed)))
        if tokens[-1] != guess:
            break
    return tokens


def step(scheduler):
    """Run one step of the engine's loop, and return how many drafted tokens were accepted."""
    scheduled = scheduler.schedule()
    masks = scheduler.get_grammar_bitmask(scheduled)
    names = masks.structured_output_request_ids if masks else []
    blocks = np.split(masks.grammar_bitmask, len(names)) if masks else []
    drafts = [scheduled.scheduled_spec_decode_tokens.get(name, []) for name in names]
    sampled = list(map(sample, blocks, drafts))
    scheduler.update_from_output(scheduled, ModelRunnerOutput(names, sampled_token_ids=sampled))
    guesses = [[tokens[-1], 100][:DRAFTS] for tokens in sampled]
    scheduler.update_draft_token_ids(DraftTokenIds(names, guesses))
    return sum(len(tokens) - 1 for tokens in sampled)


def main(model, bodies):
    config = EngineArgs(
        model=model,
        max_model_len=512,
        enable_prefix_caching=False,
        async_scheduling=False,
        reasoning_parser="qwen3",
        speculative_config={"method": "ngram", "num_speculative_tokens": DRAFTS},
        scheduler_cls="constrained.vllm.Scheduler",
    ).create_engine_config()
    scheduler, inputs = make_scheduler(config), InputProcessor(config)
    renderer = OnlineRenderer(
        config.model_config,
        inputs.renderer,
        request_logger=None,
        enable_auto_tools=True,
        tool_parser="hermes",
        reasoning_parser="qwen3",
    )
    requests, refusals, accepted = [], [], 0
    for at, body in enumerate(bodies):
        try:
            requests.append(make_request(str(at), body, renderer, inputs))
        except VLLMValidationError as error:
            refusals.append(str(error))
            continue
        scheduler.structured_output_manager.grammar_init(requests[-1])
        scheduler.add_request(requests[-1])
    while scheduler.has_unfinished_requests():
        accepted += step(scheduler)
        time.sleep(0.001)
    [processor] = _load_v2_logitsprocs(["constrained.vllm:LogitsProcessor"])
    try:
        processor(config, None)
    except Exception as error:
        refusals.append(str(error))
    decode = inputs.renderer.get_tokenizer().decode
    replies = [
        [decode(list(it.output_token_ids)), str(it.get_finished_reason()), it.stop_reason]
        for it in requests
    ]
    print(json.dumps({"replies": replies, "refusals": refusals, "accepted": accepted}))


if __name__ == "__main__":
    main(*json.load(sys.stdin))
