"""The logits processor in a real vLLM server, where VLLM_PYTHON names an interpreter with vLLM."""

import os

import pytest
from transformers import AutoTokenizer

from benchmarks.vllm_serving import MODEL, ask_at_once, body, is_valid, schemas, serving
from constrained import BudgetError, Choice
from constrained.vllm import extra_args, reply


@pytest.fixture(scope="module")
def client():
    if "VLLM_PYTHON" not in os.environ:
        pytest.skip("VLLM_PYTHON does not name an interpreter that has vLLM")
    with serving(
        os.environ["VLLM_PYTHON"], "--logits-processors", "constrained.vllm:LogitsProcessor"
    ) as client:
        yield client


def test_each_of_sixteen_requests_gets_what_it_should(client):
    tokenizer, work = AutoTokenizer.from_pretrained(MODEL), schemas(10)
    caps = [30 + 2 * at for at in range(10)]
    bodies = [
        body(it, cap) | {"vllm_xargs": extra_args(it)} for it, cap in zip(work, caps, strict=True)
    ]
    plain = {"messages": [{"role": "user", "content": "The capital of France?"}], "max_tokens": 12}
    bodies += [
        plain | {"vllm_xargs": extra_args(Choice(["Rome", "Paris"]))},
        plain | {"vllm_xargs": {"constrained": '{"format": {"type": "colour"}}'}},
        plain | {"vllm_xargs": extra_args(work[0]), "max_tokens": 2},
        *[plain] * 3,
    ]
    answers = ask_at_once(client, bodies)

    def replied(at):
        data, sent = answers[at].json(), bodies[at]
        ids = data["prompt_token_ids"], data["choices"][0]["token_ids"]
        return reply(tokenizer, sent["vllm_xargs"], *ids, max_tokens=sent["max_tokens"])

    def content(at):
        return answers[at].json()["choices"][0]["message"]["content"]

    for at, schema in enumerate(work):
        assert is_valid(schema, content(at)), content(at)
        assert (replied(at).valid, replied(at).content) == (True, content(at).strip())
    assert replied(10).parsed == content(10) in ("Rome", "Paris")
    assert answers[11].status_code == 400
    assert "colour" in answers[11].text
    assert content(12) == ""
    with pytest.raises(BudgetError, match="too small"):
        replied(12)
    assert all("Paris" in content(at) and "{" not in content(at) for at in (13, 14, 15))
    assert client.get("/health").is_success
