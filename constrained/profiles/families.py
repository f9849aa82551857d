"""Lists the markers of each known model family, and finds a profile by its name or file."""

from __future__ import annotations

import os
from difflib import get_close_matches

from ..errors import ProfileError
from .profile import Profile

# The many publishers that share <think> do not share a way to call tools.
_COMMON_TOOL_OPENERS = (
    "<tool_call>",
    "<TOOLCALL>",
    "<function_calls>",
    "<function name=",
    "<minimax:tool_call>",
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<｜tool▁calls▁begin｜>",
    "<｜DSML｜ calls>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>",
)
_HARMONY_CONTENT_TYPES = (
    "",
    *(
        lead + word
        for word in ("json", "JSON")
        for lead in (" <|constrain|>", "<|constrain|>", " ")
    ),
)

_PROFILES = (
    Profile(name="none", tool_openers=_COMMON_TOOL_OPENERS, tool_syntax="json"),
    Profile(
        name="think",
        openers=["<think>"],
        closings=["</think>"],
        tool_openers=_COMMON_TOOL_OPENERS,
        tool_syntax="json",
    ),
    Profile(
        name="glimmer",
        headers=True,
        openers=[" to=self<|message|>"],
        reasoning_ends=["<|eom|>"],
        message_start="<|start|>assistant",
        closings=[
            " to=user<|message|>",
            "<|start|>assistant<|message|>",
            " to=commentary<|message|>",
        ],
        terminators=["<|eot|>", "<|eom|>"],
        tool_openers=[" to={name}<|message|>", " to={name}.{name}<|message|>"],
        tool_syntax="glimmer",
    ),
    Profile(
        name="harmony",
        headers=True,
        openers=["<|channel|>analysis<|message|>"],
        reasoning_ends=["<|end|>"],
        message_start="<|start|>assistant",
        closings=[
            *(
                f"<|channel|>{channel}{content_type}<|message|>"
                for channel in ("final", "commentary")
                for content_type in _HARMONY_CONTENT_TYPES
            ),
            "<|start|>assistant<|message|>",
        ],
        terminators=["<|return|>", "<|end|>"],
        tool_openers=[
            f"{channel} to={namespace}{{name}}"
            for namespace in ("functions.", "")
            for channel in ("<|channel|>commentary", "<|channel|>analysis", "")
        ],
        tool_syntax="harmony",
    ),
    Profile(
        name="gemma4",
        openers=["<|channel>thought"],
        closings=["<channel|>"],
        continuation="\n<channel|>",
        tool_openers=["<|tool_call>"],
    ),
    Profile(name="kimi-unicode", openers=["◁think▷"], closings=["◁/think▷"]),
    Profile(
        name="kimi-k3",
        openers=["<|open|>think<|sep|>"],
        reasoning_ends=["<|close|>think<|sep|>"],
        closings=["<|open|>response<|sep|>"],
        terminators=["<|close|>response<|sep|><|close|>message<|sep|>"],
        # The template puts an empty response before the calls.
        tool_openers=["<|open|>tools<|sep|>", "<|close|>response<|sep|><|open|>tools<|sep|>"],
    ),
    Profile(
        name="inkling",
        headers=True,
        openers=["<|content_thinking|>"],
        reasoning_ends=["<|end_message|>"],
        message_start="<|message_model|>",
        closings=["<|content_text|>"],
        terminators=["<|end_message|>"],
        tool_openers=["{name}<|content_invoke_tool_json|>"],
    ),
    Profile(
        name="solar",
        headers=True,
        openers=["<|think|>"],
        reasoning_ends=["<|end|>"],
        message_start="<|begin|>assistant",
        closings=["<|content|>"],
        terminators=["<|end|>"],
        tool_openers=["<|tool_calls|>"],
    ),
    Profile(
        name="cohere-response",
        headers=True,
        openers=["<|START_THINKING|>"],
        reasoning_ends=["<|END_THINKING|>"],
        closings=["<|START_RESPONSE|>"],
        terminators=["<|END_RESPONSE|>"],
        tool_openers=["<|START_ACTION|>"],
    ),
    Profile(
        name="cohere-text",
        headers=True,
        openers=["<|START_THINKING|>"],
        reasoning_ends=["<|END_THINKING|>"],
        closings=["<|START_TEXT|>"],
        terminators=["<|END_TEXT|>"],
        tool_openers=["<|START_ACTION|>"],
    ),
    Profile(
        name="mistral", openers=["[THINK]"], closings=["[/THINK]"], tool_openers=["[TOOL_CALLS]"]
    ),
    Profile(
        name="seed",
        openers=["<seed:think>"],
        closings=["</seed:think>"],
        continuation="</seed:think>\n",
        tool_openers=["<seed:tool_call>"],
    ),
    Profile(
        name="minimax-m3",
        openers=["<mm:think>"],
        closings=["</mm:think>"],
        tool_openers=["]<]minimax[>[<tool_call>"],
    ),
    Profile(
        name="hy3",
        openers=["<think:opensource>"],
        closings=["</think:opensource>"],
        tool_openers=["<tool_calls:opensource>"],
    ),
    Profile(
        name="k2-horizon",
        openers=["<ifm|think>", "<ifm|think_fast>", "<ifm|think_faster>"],
        closings=["</ifm|think>", "</ifm|think_fast>", "</ifm|think_faster>"],
        tool_openers=["<ifm|tool_calls>"],
    ),
    Profile(
        name="apertus",
        openers=["<|inner_prefix|>"],
        closings=["<|inner_suffix|>"],
        tool_openers=["<|tools_prefix|>"],
    ),
    Profile(name="exaone-deep", openers=["<thought>"], closings=["</thought>"]),
    Profile(
        name="apriel",
        openers=["Here are my reasoning steps:"],
        closings=["[BEGIN FINAL RESPONSE]"],
        continuation="\n[BEGIN FINAL RESPONSE]\n",
        terminators=["\n[END FINAL RESPONSE]", "[END FINAL RESPONSE]"],
        tool_openers=["<tool_calls>"],
        tool_syntax="json",
    ),
    Profile(
        name="granite-3.2",
        openers=["Here is my thought process:"],
        closings=["Here is my response:"],
        continuation="\n\nHere is my response:\n",
        tool_openers=["<|tool_call|>"],
        tool_syntax="json",
    ),
    Profile(
        name="granite-3.3",
        openers=["<think>"],
        reasoning_ends=["</think>"],
        closings=["<response>"],
        terminators=["</response>"],
        tool_openers=["<|tool_call|>"],
        tool_syntax="json",
    ),
    Profile(
        name="hunyuan-a13b",
        openers=["<think>"],
        reasoning_ends=["</think>"],
        closings=["<answer>"],
        continuation="\n</think>\n<answer>\n",
        terminators=["\n</answer>", "</answer>"],
        tool_openers=["<tool_calls>"],
        tool_syntax="json",
    ),
    Profile(
        name="ernie-4.5",
        openers=["<think>"],
        closings=["</think>"],
        answer_openers=["<response>"],
        terminators=["\n</response>", "</response>"],
        tool_openers=["<tool_call>"],
        tool_syntax="json",
    ),
    Profile(name="ernie-5.5", openers=["<ernie:think>"], closings=["</ernie:think>"]),
)

FAMILIES: dict[str, Profile] = {profile.name: profile for profile in _PROFILES}
"""The profile of each known family, by the name that `profile=` takes."""


def resolve(profile: str | os.PathLike[str] | Profile | None) -> Profile:
    """Return the profile that a `profile=` option stands for.

    It may be a `Profile`, a family's name, a file's path, or None for a model that does not think.
    """
    if profile is None:
        return FAMILIES["none"]
    if isinstance(profile, Profile):
        return profile
    if isinstance(profile, os.PathLike):
        return Profile.from_file(profile)
    if not isinstance(profile, str):
        raise ProfileError(f"profile must be a name, a path or a Profile, not {profile!r}")
    if family := FAMILIES.get(profile.strip().lower()):
        return family
    # Unlike Path.is_file, this does not raise on a name that no file could have.
    if profile.lower().endswith(".json") or os.path.isfile(profile):  # noqa: PTH113
        return Profile.from_file(profile)
    hint = "".join(f" (did you mean {name}?)" for name in get_close_matches(profile, FAMILIES, 1))
    raise ProfileError(
        f"unknown profile {profile!r}{hint}; give a profile file or one of {', '.join(FAMILIES)}"
    )
