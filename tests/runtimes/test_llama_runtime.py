"""Loading GGUF files, and what llama.cpp is really asked to evaluate."""

import json
import subprocess
import sys

import llama_cpp
import pytest
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import constrained
from constrained import MissingExtraError, ModelError, OptionError, Regex, TemplateError

from . import architectures
from .examples import ADA, Person, user
from .ggufs import ONE_THREAD, variant
from .steering import Script, Watcher
from .templates import GLIMMER, RENAMES

pytestmark = pytest.mark.slow


def load(**options):
    return constrained.load(variant(tiny=True, rename=RENAMES), **ONE_THREAD, **options)


@pytest.fixture
def batches(monkeypatch):
    """The tokens of each batch that llama.cpp evaluates."""
    seen, decode = [], llama_cpp.llama_decode

    def recording(context, batch):
        seen.append(batch.token[: batch.n_tokens])
        return decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", recording)
    return seen


@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
def test_no_token_is_evaluated_twice(batches, mode):
    model, watcher = load(template=GLIMMER, n_batch=32), Watcher()
    script = Script(model.vocabulary, " to=self<|message|>I quit.", ADA)
    model.generate("word " * 80, Person, mode=mode, logits_processors=[script, watcher])
    assert [token for batch in batches for token in batch] == watcher.histories[-1]
    assert any(b"assistant to=user" in model.vocabulary.decode(batch) for batch in batches)


def test_the_next_request_reuses_the_shared_prefix(batches):
    model = load()
    shared = "The same long preamble. " * 20
    fresh = load().generate(shared + "Second?", max_tokens=4)
    model.generate(shared + "First?", max_tokens=4)
    batches.clear()
    assert model.generate(shared + "Second?", max_tokens=4) == fresh
    assert model.vocabulary.decode(batches[0]).startswith(b" Second?")


def test_a_cache_that_cannot_rewind_is_rebuilt(batches, monkeypatch):
    model = load()
    expected = model.generate("One", max_tokens=4)
    monkeypatch.setattr(llama_cpp, "llama_memory_seq_rm", lambda *_: False)
    batches.clear()
    assert model.generate("One", max_tokens=4) == expected
    assert len(batches[0]) == expected.usage.prompt_tokens


def test_a_batch_interrupted_by_ctrl_c_is_forgotten(monkeypatch):
    model, decode = load(), llama_cpp.llama_decode

    def interrupted(context, batch):
        decode(context, batch)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(llama_cpp, "llama_decode", interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.generate("One", max_tokens=4)
    assert model.generate("Two", max_tokens=4) == load().generate("Two", max_tokens=4)


def test_accepted_drafts_save_batches(batches):
    model = load(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=6))
    text = "the quick brown fox jumps over a lazy dog and runs far away"
    reply = model.generate(f"Copy: {text}", logits_processors=[Script(model.vocabulary, text)])
    assert reply.content == text
    assert len(batches) < reply.usage.completion_tokens / 2


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_keys_and_layout_are_scored_in_one_batch(batches, monkeypatch, indent):
    monkeypatch.setattr("constrained.runtimes.llamacpp.memory._SMALL_MODEL_BYTES", 0)
    fields = {"name": {"type": "string"}, "age": {"type": "integer"}, "city": {"type": "string"}}
    schema = {"type": "object", "properties": {"person": {"type": "object", "properties": fields}}}
    text = json.dumps({"person": {"name": "Ada", "age": 7, "city": "Oslo"}}, indent=indent)
    model = load()
    script = iter([*model.tokenize(text), min(model.vocabulary.eos_ids)])

    def dictate(ids, scores):
        scores[next(script)] += 1000
        return scores

    reply = model.generate("Who?", schema, logits_processors=[dictate])
    assert reply.content == text
    assert len(batches) < 0.7 * reply.usage.completion_tokens


@pytest.mark.parametrize("prompt", ["Hi", "<|im_start|>Hi"])
def test_a_model_that_takes_a_bos_gets_one(prompt):
    model, watcher = load(kv_overrides={"tokenizer.ggml.add_bos_token": True}), Watcher()
    model.generate(prompt, raw=True, max_tokens=1, logits_processors=[watcher])
    assert model.vocabulary.decode(watcher.histories[0]) == b"<|im_start|>Hi"


def test_the_default_context_is_the_trained_one_up_to_a_limit():
    assert load().context == 8192
    assert load(kv_overrides={"llama.context_length": 700}).context == 700
    assert load(n_ctx=300).context == 300


def test_a_model_with_no_template_takes_only_raw_prompts():
    model = constrained.load(variant(tiny=True, template=""), **ONE_THREAD)
    with pytest.raises(TemplateError, match="no chat template"):
        model.stream("Hi")
    assert model.generate("Hi", Regex("[ab]{3}"), raw=True).valid


def test_a_template_that_only_reads_parts_still_gets_the_text():
    template = "{% for m in messages %}{% for p in m.content %}{{ p.text }}{% endfor %}{% endfor %}"
    model, watcher = load(template=template), Watcher()
    model.generate("Hello", max_tokens=1, logits_processors=[watcher])
    assert model.vocabulary.decode(watcher.histories[0]) == b"Hello"


def test_openai_tool_calls_reach_the_template_as_objects():
    model, watcher = (
        load(template="{{ messages[0].content + messages[1].tool_calls[0].function.arguments.z }}"),
        Watcher(),
    )
    call = {"type": "function", "function": {"name": "clock", "arguments": '{"z": "UTC"}'}}
    messages = [*user("Time?"), {"role": "assistant", "content": None, "tool_calls": [call]}]
    model.generate(messages, max_tokens=1, logits_processors=[watcher])
    assert model.vocabulary.decode(watcher.histories[0]) == b"Time?UTC"


def test_a_processor_that_returns_nothing_is_named():
    with pytest.raises(OptionError, match="must return the scores"):
        load().generate("Hi", logits_processors=[lambda *_: None])


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda data: b"", "not a GGUF file"),
        (lambda data: b"version https://git-lfs", "not a GGUF file"),
        (lambda data: data[:1000], "cannot load"),
        (lambda data: data[:-1000], "corrupted or incomplete"),
        (lambda data: data.replace(b"llama", b"alpac"), "unknown model architecture"),
    ],
    ids=["empty", "pointer", "cut early", "cut late", "architecture"],
)
def test_a_broken_file_gives_one_error_and_no_log(tmp_path, capfd, damage, says):
    path = tmp_path / "model.gguf"
    path.write_bytes(damage(variant(tiny=True, rename=RENAMES).read_bytes()))
    with pytest.raises(ModelError, match=says):
        constrained.load(path)
    assert capfd.readouterr() == ("", "")


def test_a_missing_model_is_named(tmp_path):
    for source in (tmp_path / "absent", "absent.gguf", "models/absent.gguf", "absent" * 60):
        with pytest.raises(ModelError, match=r"no model at .*absent"):
            constrained.load(source)
    with pytest.raises(ModelError, match=r"no config\.json"):
        constrained.load(tmp_path)
    with pytest.raises(ModelError, match=r"cannot read .*absent"):
        load(projector=tmp_path / "absent")


@pytest.mark.parametrize(
    "options",
    [
        {"n_thread": 1},
        {"context": 0},
        {"template": 1},
        {"template": "chat.jinja"},
        {"projector": 1},
        {"draft_model": "small.gguf"},
        {"chat_format": "chatml"},
        {"vocab_only": True},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        load(**options)


def test_loading_and_generating_print_nothing(capfd):
    load(context=20_000).generate("Hi", max_tokens=2)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("use", ["import constrained.llamacpp", "constrained.load()"])
def test_a_missing_extra_gives_the_install_line(use):
    code = f"import sys; sys.modules['llama_cpp'] = None; import constrained; {use}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith(str(MissingExtraError("llama_cpp", "llamacpp")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"), [("hybrid", {}), ("windowed", {}), ("windowed", {"swa_full": False})]
)
def test_a_request_that_fills_the_cache_lets_the_others_finish(tmp_path, kind, options):
    path = architectures.write("llamacpp", kind, tmp_path)
    model, digits = constrained.load(path, **ONE_THREAD, **options), Regex(r"\d{30}")
    prompts = [" a" * 3000 + word * count for word, count in ((" b", 4800), (" c", 900), (" d", 9))]
    assert all(reply.valid for reply in model.generate_many(prompts, digits, describe=False))


def test_a_batch_with_no_room_is_tried_again_smaller(monkeypatch):
    prompts, decode = ["word " * 40, "Two", "Three"], llama_cpp.llama_decode
    monkeypatch.setattr(
        llama_cpp, "llama_decode", lambda c, b: 1 if b.n_tokens > 8 else decode(c, b)
    )
    assert all(reply.valid for reply in load().generate_many(prompts, Regex("[ab]{3}")))
    monkeypatch.setattr(llama_cpp, "llama_decode", lambda *_: 1)
    with pytest.raises(ModelError, match="status 1"):
        load().generate("One")


@pytest.mark.parametrize(
    ("given", "kind"), [(None, "AUTO"), (True, "ENABLED"), (False, "DISABLED")]
)
def test_llama_cpp_chooses_flash_attention_unless_told(given, kind):
    settings = load(flash_attn=given)._runtime._llm.context_params
    assert settings.flash_attn_type == getattr(llama_cpp, f"LLAMA_FLASH_ATTN_TYPE_{kind}")
