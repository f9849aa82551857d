"""The plugin on the real classes of the newest vLLM, whose wheel needs CUDA to run a model.

VLLM_SOURCE names the unpacked wheel, and VLLM_PYTHON an interpreter that has its dependencies and
this package.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from benchmarks.vllm_serving import ENVIRONMENT, body, is_valid, response_format, schemas

from . import thinker

pytestmark = [pytest.mark.slow, pytest.mark.weights]

NO_DEVICE = {"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}
WORK = schemas(6)
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": WORK[0]}}]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    if not {"VLLM_PYTHON", "VLLM_SOURCE"} <= os.environ.keys():
        pytest.skip("VLLM_PYTHON and VLLM_SOURCE do not name an interpreter and an unpacked vLLM")
    bodies = [body(schema, 60) | response_format(schema) for schema in WORK]
    bodies.append(body(WORK[0], 70) | {"tools": TOOLS, "tool_choice": "required"})
    bodies.append(body(WORK[0], 2) | response_format(WORK[0]))
    here = Path(__file__)
    path = os.pathsep.join([os.environ["VLLM_SOURCE"], str(here.parents[3])])
    result = subprocess.run(
        [os.environ["VLLM_PYTHON"], "-P", here.with_name("without_a_worker.py")],
        input=json.dumps([thinker.write(tmp_path_factory.mktemp("thinker")), bodies]),
        env=os.environ | ENVIRONMENT | NO_DEVICE | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return json.loads(result.stdout.splitlines()[-1])


def test_random_tokens_under_its_masks_give_a_thought_and_a_valid_answer(outcome):
    for schema, (text, finish_reason, stop_reason) in zip(WORK, outcome["replies"], strict=False):
        thought, answer = text.removesuffix("<|im_end|>").split("</think>", 1)
        assert thought.strip()
        assert is_valid(schema, answer), answer
        assert (finish_reason, "thinking_closed" in stop_reason) == ("stop", True)
    assert outcome["accepted"] > 0


def test_a_required_call_is_in_the_model_s_own_syntax(outcome):
    text = outcome["replies"][len(WORK)][0]
    call = json.loads(text.split("<tool_call>")[-1].split("</tool_call>")[0])
    assert call["name"] == "note"
    assert is_valid(WORK[0], json.dumps(call["arguments"]))


def test_a_tiny_cap_and_the_old_logits_processor_are_refused_with_advice(outcome):
    cap, processor = outcome["refusals"]
    assert "too small" in cap
    assert "--scheduler-cls constrained.vllm.Scheduler" in processor
