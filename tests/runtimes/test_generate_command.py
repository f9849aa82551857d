"""`constrained generate`, on the demo model where the answer matters and a random one elsewhere."""

import io
import json
import subprocess
import sys

import pytest
from PIL import Image

from constrained import Choice, Model
from constrained.cli import main

from .examples import CLOCK, Person
from .ggufs import tiny_vision, variant
from .steering import Script
from .templates import OPENED, RENAMES


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "person.json").write_text(json.dumps(Person.model_json_schema()))
    model = variant(tiny=True, rename=RENAMES, template=OPENED)

    def run(*arguments, prompt="Who?"):
        common = ["--model", str(model), "--threads", "1", "--max-tokens", "40"]
        status = main(["generate", prompt, *common, *map(str, arguments)])
        return status, *capfd.readouterr()

    return run


def test_the_defaults_give_json_from_the_demo_model():
    command = [sys.executable, "-m", "constrained.cli", "generate", "Ada is 36. Give name and age."]
    result = subprocess.run(
        [*command, "--threads", "1"], capture_output=True, text=True, check=True
    )
    assert json.loads(result.stdout)["age"] == 36


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["single-pass", "two-pass"])
def test_content_goes_to_stdout_and_the_rest_to_stderr(run, mode):
    status, out, err = run("--schema", "person.json", "--mode", mode, "--think-budget", 5)
    thought, note = err.split("\nnote: ")[:2]
    assert status == 0
    assert Person.model_validate_json(out)
    assert thought.strip()
    assert note.startswith("thinking_closed")


def test_the_whole_reply_is_one_json_document(run):
    status, out, _ = run(
        "--reply", "--no-think", "--separators", ",", ":", "--schema", "person.json"
    )
    completion = json.loads(out)
    message = completion["choices"][0]["message"]
    assert (status, completion["constrained"]["valid"]) == (0, True)
    assert message["content"].startswith('{"name":"')
    assert "reasoning_content" not in message


@pytest.mark.slow
def test_regex_choice_and_grammar(run, tmp_path):
    (tmp_path / "yes.gbnf").write_bytes(b'\xef\xbb\xbfroot ::= "yes" end\r\nend ::= "!"\r\n')
    assert run("--no-think", "--regex", "a{3}") == (0, "aaa\n", "")
    assert run("--no-think", "--choice", "é", "--choice", "è")[1] in ("é\n", "è\n")
    assert run("--no-think", "--grammar", "yes.gbnf") == (0, "yes!\n", "")


def test_choices_may_share_one_flag_after_the_prompt(run, monkeypatch):
    formats, stream = [], Model.stream

    def recording(model, messages, format, **request):
        formats.append(format)
        return stream(model, messages, format, **request)

    monkeypatch.setattr(Model, "stream", recording)
    assert run("--choice", "a", "b", "c", "--no-think", "--choice", "-1")[0] == 0
    assert formats == [Choice(["a", "b", "c", "-1"])]
    assert main(["generate", "--choice", "a", "b", "Who?"]) == 2


def test_a_closed_standard_input_is_an_empty_prompt(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert run(prompt="-") == (2, "", "error: the prompt is empty\n")


def test_a_profile_by_name_or_file(run, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps({"version": 1, "closings": ["ANSWER:"]}))
    assert run("--profile", "none", "--regex", "a") == (0, "a\n", "")
    assert "thinking_closed" in run("--profile", "own.json", "--regex", "a", "--no-think")[2]


def test_a_tool_call_is_printed_as_json(run, tmp_path, monkeypatch):
    def steered(model, *arguments, **request):
        script = Script(
            model.vocabulary, '<tool_call>{"name": "clock", "arguments": {}}</tool_call>'
        )
        return stream(model, *arguments, logits_processors=[script], **request)

    stream = Model.stream
    monkeypatch.setattr(Model, "stream", steered)
    (tmp_path / "tools.json").write_text(json.dumps([CLOCK]))
    status, out, err = run("--tools", "tools.json", "--no-think")
    assert (status, err) == (0, "")
    assert json.loads(out)["tool_calls"][0]["function"] == {"name": "clock", "arguments": "{}"}


def test_an_image(run):
    Image.new("RGB", (8, 8)).save("black.png")
    model, projector = tiny_vision()
    status, out, _ = run("--model", model, "--projector", projector, "--image", "black.png")
    assert (status, type(json.loads(out))) == (0, dict)


@pytest.mark.slow
def test_mlx_may_read_an_image_as_one_tile(run):
    def prompt_tokens(*flags):
        out = run("--model", tiny_vision_folder(), "--image", "black.png", "--reply", *flags)[1]
        return json.loads(out)["usage"]["prompt_tokens"]

    pytest.importorskip("mlx_vlm")
    from tests.runtimes.mlx.models import tiny_vision_folder

    Image.new("RGB", (200, 200)).save("black.png")
    assert prompt_tokens("--no-split-images") < prompt_tokens()


@pytest.mark.slow
def test_a_prompt_from_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfA\r\nB\r\n")))
    assert run(prompt="-") == run(prompt="A\nB")


def test_an_invalid_reply_says_why_and_fails(run):
    guards = [
        "--no-close-answer",
        "--no-break-loops",
        "--max-whitespace",
        "off",
        "--max-digits",
        "off",
    ]
    status, out, err = run("--no-think", "--regex", "[a-z ]{900}", *guards)
    assert (status, bool(out.strip())) == (1, True)
    assert err.startswith("error: the reply is not valid: ")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--schema", "absent.json"], "absent.json"),
        (["--json", "--regex", "a"], "give one of"),
        (["--regex", "("], "malformed"),
        (["--model", "absent.gguf"], "no model at absent.gguf"),
        (["--model", "person.json"], "not a GGUF file"),
        (["--model", "~no-such-user/a.gguf"], "no model at ~no-such-user"),
        (["--projector", "~no-such-user/a.gguf"], "cannot read ~no-such-user"),
        (["--profile", "~no-such-user/a.json"], "cannot read ~no-such-user"),
        (["--threads", "513"], "up to 512"),
        (["--profile", "thonk"], "thonk"),
        (["--context", "8"], "context holds 8"),
        (["--image", "person.json"], "cannot take images"),
        (["--tools", "person.json"], "list of tool"),
        (["--max-tokens", "0"], "max_tokens"),
        (["--max-digits", "many"], "neither a whole number"),
        (["--separators", ";", ":"], "separators"),
        (["--temperature", "-1"], "temperature"),
        (["--raw", "--system", "Be brief"], "--raw skips"),
        (["--mode", "fast"], "--mode"),
        (["--shema", "person.json"], "--schema"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_one_line(run, arguments, says):
    status, out, err = run(*arguments)
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert err.startswith("error: ")
    assert says in err


def test_ctrl_c_is_one_line(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Model, "stream", interrupt)
    status, _, err = run()
    assert (status, err.strip()) == (130, "error: interrupted")


def test_help_lists_every_command(capsys):
    assert main(["--help"]) == 0
    assert {"generate", "check", "probe", "repair"} <= set(capsys.readouterr().out.split())
