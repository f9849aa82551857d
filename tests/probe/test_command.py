"""`constrained probe` on llama.cpp, with trained weights or a steered random model."""

import json

import pytest

pytest.importorskip("llama_cpp")

from constrained import Model
from constrained.cli import main
from tests.runtimes.ggufs import variant
from tests.runtimes.steering import Script

CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
OPENS = CHAT + "<think>\n{% if enable_thinking is false %}\n\n</think>\n\n{% endif %}"
MARKERS = {"<gh_stars>": "<think>", "<filename>": "</think>"}


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(["probe", "--threads", "1", *map(str, arguments)]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return run


def thinker():
    return variant(template=OPENS, rename=MARKERS, tiny=True)


@pytest.mark.weights
def test_the_demo_model_does_not_think(run):
    report = run("--max-tokens", 48)
    assert "does not think, in these 3 replies" in report
    assert "answered without a thought" in report
    assert "'<|im_end|>' [2]" in report


def test_it_never_closes_a_thought_that_its_template_opens(run, monkeypatch):
    def steered(model, *arguments, stream=Model.stream, **options):
        script = Script(model.vocabulary, "Paris, 42 and 210 cents.")
        return stream(model, *arguments, logits_processors=[script], **options)

    monkeypatch.setattr(Model, "stream", steered)
    behaviour = run(thinker(), "--json")["behaviour"]
    assert behaviour["verdict"] == "never_closes"
    assert behaviour["counts"] == {"on": {"unclosed": 3}, "off": {"no_thought": 3}}


@pytest.mark.weights
def test_scrambled_weights_are_degenerate(run):
    report = run(variant(scramble=True), "--json", "--max-tokens", 48)
    assert report["behaviour"]["verdict"] == "degenerate"


def test_markers_come_from_the_live_tokenizer(run):
    report = run(thinker(), "--json", "--no-generate")
    setup = report["setup"]
    assert (report["version"], report["runtime"], report["behaviour"]) == (1, "llama.cpp", None)
    assert setup["markers"][:2] == [
        {"role": "opener", "text": "<think>", "ids": [7]},
        {"role": "closing", "text": "</think>", "ids": [6]},
    ]
    assert setup["start_states"] == {"on": "reasoning", "off": "answer"}
    assert (setup["profile"], setup["warnings"]) == ("think", [])


@pytest.mark.parametrize(
    ("profile", "warning"),
    [("kimi-unicode", "waits for '◁/think▷'"), ("none", "binds at once")],
)
def test_a_profile_that_does_not_fit(run, profile, warning):
    setup = run(thinker(), "--json", "--no-generate", "--profile", profile)["setup"]
    assert (setup["profile"], setup["detected_profile"]) == (profile, "think")
    assert warning in setup["warnings"][0]
    assert "use profile 'think'" in setup["warnings"][0]


def test_a_profile_for_a_template_with_no_markers(run):
    assert "may not fit" in run(variant(tiny=True), "--no-generate", "--profile", "think")


def test_a_closing_that_ends_generation(run, tmp_path):
    (tmp_path / "odd.json").write_text('{"closings": ["<|im_end|>"]}')
    report = run(variant(tiny=True), "--no-generate", "--profile", tmp_path / "odd.json")
    assert "holds an end token" in report


def test_a_template_that_cannot_render_still_gets_a_report(run):
    report = run(variant(tiny=True, template="{{ raise_exception('no') }}"), "--json")
    assert report["behaviour"] is None
    assert report["setup"]["warnings"][0].startswith("nothing was generated")


@pytest.mark.parametrize("arguments", [["missing.gguf"], ["a.gguf", "--model", "b.gguf"]])
def test_a_mistake_gets_one_line(capsys, arguments):
    assert main(["probe", *arguments]) != 0
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
