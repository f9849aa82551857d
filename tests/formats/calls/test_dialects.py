"""What models write in syntaxes whose templates show only one of their spellings."""

from dataclasses import replace

import numpy as np
import pytest

from constrained import FAMILIES, GenerationError, Processor
from tests.engine.support import CONTROL, record, toy

from .support import PIECES, tool
from .test_binding import PROFILES
from .test_deltas import check_deltas

VOCABULARY = toy(*PIECES, control=[*CONTROL, "｜DSML｜", "[CALL_ID]", "<param", "</param>"])
TOOLS = [tool("say", record(text={"type": ["string", "integer"]}))]
DSML = (
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="say">\n<｜DSML｜parameter name="text" string="{}">'
    "{}</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"
)
MINICPM = '<function name="say"><param name="text">{}</param></function>'
MISTRAL = replace(FAMILIES["mistral"], call_syntaxes=["mistral-3.2"])
LLM_JP = replace(FAMILIES["harmony"], call_syntaxes=["llm-jp"])
PADDED = ' to=functions.say<|channel|> commentary <|constrain|> json<|message|> {"text": "a"}'


def values_in(profile, text, tools=TOOLS, **options):
    """Write `text` under the mask, with its control tokens, and return each call's argument."""
    options |= {"profile": profile, "prompt": "", "tools": tools, "tool_call_deltas": True}
    processor, ids, events = Processor(VOCABULARY, None, **options), [], []
    for token in [*VOCABULARY.spell(text.encode(), special=True), 0]:
        if not np.isfinite(processor(ids, np.zeros(len(VOCABULARY), np.float32))[token]):
            raise GenerationError(f"masked after {VOCABULARY.decode(ids)!r}")
        ids.append(token)
        processor.observe(ids)
        events += processor.drain(processor.finished)
    calls = processor.reply().tool_calls
    check_deltas(events, calls)
    assert all(call.valid for call in calls)
    return [call.arguments["text"] for call in calls]


@pytest.mark.parametrize(
    ("profile", "text", "values"),
    [
        (PROFILES["dsml"], DSML.format("true", "12"), ["12"]),
        (PROFILES["dsml"], DSML.format("false", "12"), [12]),
        (PROFILES["dsml"], DSML.format("true", "a </b>"), ["a </b>"]),
        (PROFILES["minicpm"], MINICPM.format("a < b"), ["a < b"]),
        (PROFILES["minicpm"], MINICPM.format(""), [""]),
        (PROFILES["minicpm"], MINICPM.format("<![CDATA[<b>[x]]\n]]>"), ["<b>[x]]\n"]),
        (MISTRAL, '[TOOL_CALLS]say[CALL_ID]a1b2c3d4e[ARGS]{"text": "a"}', ["a"]),
        (MISTRAL, '[TOOL_CALLS]say[ARGS]{"text": "a"}', ["a"]),
        (LLM_JP, f"{PADDED}<|end|><|start|> assistant{PADDED}", ["a", "a"]),
    ],
)
def test_a_call_passes_the_mask_and_is_read(profile, text, values):
    assert values_in(profile, text) == values


def test_dsml_holds_a_value_to_the_type_that_its_tag_names():
    with pytest.raises(GenerationError, match=r'string="false">\'$'):
        values_in(PROFILES["dsml"], DSML.format("false", "twelve"))


@pytest.mark.parametrize("written", ["a cat", "<![CDATA[a cat]]>"])
def test_a_quote_is_a_span_of_the_source_in_or_out_of_cdata(written):
    tools = [tool("say", record(text={"type": "string", "format": "quote"}))]
    text, profile = MINICPM.format(written), PROFILES["minicpm"]
    assert values_in(profile, text, tools, source="I saw a cat.") == ["a cat"]
    with pytest.raises(GenerationError, match="masked after"):
        values_in(profile, text, tools, source="I saw a dog.")
