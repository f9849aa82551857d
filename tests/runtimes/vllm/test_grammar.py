"""The grammar that vLLM's scheduler gets, through the calls that it makes. vLLM is not needed."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from constrained import FAMILIES, OptionError, Vocabulary
from constrained.engine.cursor import Cursor
from constrained.engine.setup import Setup
from constrained.options import Settings
from constrained.runtimes.vllm.grammar import RequestGrammar
from constrained.runtimes.vllm.requests import resolved

END, WIDTH = 256, 300
VOCABULARY = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], eos_ids=[END])


def grammar_of(schema, **options):
    setup = Setup(VOCABULARY, schema, FAMILIES["none"], Settings(**options))
    return RequestGrammar(Cursor(setup, ""), WIDTH)


def allowed(grammar):
    bitmask = np.full((3, 10), -1, dtype=np.int32)
    grammar.fill_bitmask(bitmask, 1)
    assert (bitmask[[0, 2]] == -1).all()
    return np.flatnonzero(np.unpackbits(bitmask[1].view(np.uint8), bitorder="little")).tolist()


def test_a_refused_token_or_a_draft_leaves_it_where_it_was():
    grammar = grammar_of({"type": "boolean"})
    start = allowed(grammar)
    assert grammar.accept_tokens("", list(b"tr"))
    assert not grammar.accept_tokens("", list(b"ux"))
    assert not grammar.accept_tokens("", [END])
    assert grammar.validate_tokens([*b"ue", END, END]) == [*b"ue", END]
    assert (allowed(grammar), grammar.is_terminated()) == (list(b"u"), False)
    assert grammar.accept_tokens("", [*b"ue", END])
    assert (grammar.is_terminated(), grammar.outcome()) == (True, None)
    grammar.reset()
    assert allowed(grammar) == start


def test_the_outcome_names_a_guard_and_an_answer_that_is_not_valid():
    grammar = grammar_of({"type": "string"}, max_tokens=5)
    assert grammar.accept_tokens("", list(b'"ab'))
    assert grammar.outcome().startswith("constrained: ")
    assert "invalid: " in grammar.outcome()
    assert allowed(grammar) == list(b'"')
    assert grammar.accept_tokens("", [*b'"', END])
    assert grammar.outcome() == "constrained: answer_closed"


def test_a_fault_fails_its_request_and_raises_nothing(monkeypatch):
    grammar = grammar_of({"type": "string"})
    monkeypatch.setattr(Cursor, "advance", lambda *_: 1 / 0)
    assert not grammar.accept_tokens("", list(b'"'))
    assert allowed(grammar)
    assert grammar.outcome() == "constrained: invalid: division by zero"


@pytest.mark.parametrize(
    ("theirs", "ours", "both"),
    [
        ({"json": '{"type": "null"}'}, {}, {"format": {"type": "null"}}),
        ({}, {"think_budget": 3}, {"format": "json", "think_budget": 3}),
        ({"choice": ["a"]}, {}, {"choice": ["a"]}),
        ({"structural_tag": "{}"}, {"regex": "a"}, {"regex": "a"}),
        ({"structural_tag": "{}"}, {"think_budget": 3}, None),
        ({"json": "{"}, {}, None),
    ],
)
def test_our_options_join_the_request_s_own_format(theirs, ours, both):
    fields = ("json", "regex", "choice", "grammar", "structural_tag", "disable_any_whitespace")
    structured = SimpleNamespace(**dict.fromkeys(fields) | theirs)
    params = SimpleNamespace(structured_outputs=structured, extra_args={"constrained": ours})
    if both is None:
        with pytest.raises(OptionError):
            resolved(params)
    else:
        assert json.loads(resolved(params)["constrained"]) == both


@pytest.mark.slow
def test_the_client_s_helpers_never_import_vllm(tmp_path):
    (tmp_path / "vllm.py").write_text("raise SystemExit('vLLM was imported')")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
    code += "from constrained.vllm import extra_args, reply; print(extra_args('json'))"
    assert "constrained" in subprocess.check_output([sys.executable, "-c", code], text=True)
