"""Makes `think=True` and `tools` take effect where the chat template alone would not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..caching import cached
from ..profiles import Profile
from ..profiles.templates import ChatTemplate, Segment
from ..tools import in_openai_form

_SYSTEM = "a sentinel system message"
_QUESTION = {"role": "user", "content": "Hi"}
_TOOLS = [in_openai_form({"name": "sentinel"})]
_AFTER_SENTENCE = re.compile(r"(?<=[.\n])")


def open_thought(segments: Sequence[Segment], profile: Profile) -> list[Segment]:
    """Return a prompt that ends inside a thought, so that the model cannot skip it.

    The profile's opener is added, or an empty thought at the end is opened again. A prompt that
    ends in an answer for any other reason stays as it is.
    """
    *earlier, last = segments
    state = profile.start_state("".join(segment.text for segment in segments))
    if not profile.openers or state == "reasoning":
        return list(segments)
    openers, ends = (
        "|".join(re.escape(marker.strip()) for marker in markers)
        for markers in (profile.openers, (*profile.reasoning_ends, *profile.closings))
    )
    rest = rf"(?:\s*(?:{ends}|{re.escape(profile.message_start or ' ')}))*\s*\Z"
    if empty := re.search(rf"((?:{openers})\n?)\s*(?:{ends}){rest}", last.text):
        return [*earlier, replace(last, text=last.text[: empty.end(1)])]
    return list(segments) if state == "answer" else [*segments, Segment(profile.openers[0])]


@cached(20_000)
def displaced_instructions(
    template: ChatTemplate, profile: Profile, think: bool, has_tools: bool
) -> str:
    """Return what the template says of thinking or tools only if no system message is given.

    Granite's template, for one, keeps both instructions in its default system message, which a
    user's own replaces. Text that names none of the profile's markers is only a persona.
    """
    messages = [{"role": "system", "content": _SYSTEM}, _QUESTION]
    asked: dict[str, Any] = {"think": think, "tools": _TOOLS if has_tools else None}
    switch_works = template.attempt(messages, asked) != template.attempt(
        messages, {**asked, "think": False}
    )

    def default_sentences(variables: dict[str, Any]) -> list[str]:
        before, found, after = (template.attempt(messages, variables) or "").partition(_SYSTEM)
        text = template.attempt([_QUESTION], variables) or ""
        in_its_place = found and text.startswith(before) and text.endswith(after)
        return _AFTER_SENTENCE.split(text[len(before) : -len(after)]) if in_its_place else []

    usual = default_sentences({"think": think and switch_works})
    special = default_sentences(asked)
    same = next((at for at, it in enumerate(special) if it not in usual), len(special))
    text = "".join(special[same:]).strip()
    markers = (*profile.openers, *profile.tool_openers)
    return text if any(marker.strip() in text for marker in markers) else ""
