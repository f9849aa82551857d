"""Derives the markers of an unknown family from what its chat template renders.

Here a turn's *role* is the text that starts every assistant turn, and its *bridge* is the text
between the end of the thought and the start of the answer.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from .calls import SYNTAXES
from .families import FAMILIES
from .profile import MARKER_FIELDS, Profile
from .samples import TAG, RenderedThought, Samples

# A marker is made of whole atoms: tags, whitespace, and the text of one line between them.
_WORD = rf"(?:(?!{TAG.pattern})\S)+"
_ATOM = re.compile(rf"{TAG.pattern}|\s+|{_WORD}(?: {_WORD})*")
_PIECE = re.compile(rf"{TAG.pattern}|\w+|.", re.DOTALL)
_ROLE = re.compile(r"\W*(assistant|model)\W*", re.IGNORECASE)
_NAME = "derived"


def from_thought(samples: Samples, thought: RenderedThought) -> Profile:
    """Derive a profile from the text that a chat template writes around a sample `thought`."""
    role, opener = _role_and_opener(samples, thought)
    if renamed := _renamed_family(opener, thought.bridge):
        return renamed
    bridge = thought.bridge.strip()
    wrapper = _answer_wrapper(samples, role, bridge)
    closing = wrapper or _last_marker(bridge)
    end, message_start = _end_and_start(bridge.removesuffix(closing), role)
    pairs = [(opener, closing), *_effort_pairs(samples, role, closing)]
    return Profile(
        name=_NAME,
        headers=bool(wrapper),
        openers=[opener for opener, _ in pairs if opener],
        closings=[closing for _, closing in pairs],
        reasoning_ends=[end] if end else [],
        message_start=message_start,
        continuation=thought.bridge,
        terminators=_terminators(samples, closing, bool(wrapper)) if end else [],
    )


def from_prompts(samples: Samples) -> Profile | None:
    """Derive a profile by comparing a template's prompts with thinking on and with it off.

    This serves a template that renders no thought, but opens one, closes an empty one or strips one
    from earlier turns. The result is None unless an opener and a closing are both found.
    """
    on, off = samples.prompt, samples.prompt_off
    role = _common_start(on, off, *samples.answer_heads)
    opener = on[len(role) :].strip()
    # Where "off" is only a low effort, it closes nothing.
    prefilled = "" if off in samples.effort_prompts else off[len(role) :].strip()
    match [atom for atom in _ATOM.findall(prefilled) if atom.strip()]:
        case [first, last] if first != last and opener in ("", first) and TAG.fullmatch(last):
            opener, closing = first, last
        case [only] if opener and only != opener:
            closing = only.removeprefix(opener)
        case _:
            closing = samples.history_cut or _closing_tag(opener)
    if not opener and closing[1:2] == "/":
        opener = closing[0] + closing[2:]
    if not opener or not closing:
        return None
    openers, closings = zip((opener, closing), *_effort_pairs(samples, role, closing), strict=True)
    return Profile(name=_NAME, openers=openers, closings=closings)


def _role_and_opener(samples: Samples, thought: RenderedThought) -> tuple[str, str]:
    """Split the text that a template writes before a thought into two parts, and return them.

    The first starts every assistant turn, and the second is the thought's opener.
    """
    head, prompt = thought.head.rstrip(), samples.prompt.rstrip()
    if head != prompt:
        # A prompt may open the thought where a rendered turn does not.
        shorter, longer = sorted((head, prompt), key=len)
        if shorter and longer.startswith(shorter):
            return shorter, _trimmed(longer[len(shorter) :])
        role = _common_start(head, prompt)
        return role, _trimmed(head[len(role) :])
    atoms = _ATOM.findall(head)
    if atoms and atoms[-1] in atoms[:-1] and atoms[-1] in _ATOM.findall(thought.bridge):
        # Every marker ends in this separator, so the opener starts after the one before.
        role = "".join(head[: -len(atoms[-1])].rpartition(atoms[-1])[:2])
    else:
        role = _common_start(head, samples.prompt_off, *samples.answer_heads)
        if role == head and atoms and not _ROLE.fullmatch(atoms[-1]):
            role = "".join(atoms[:-1])
    return role, _trimmed(head[len(role) :])


def _renamed_family(opener: str, bridge: str) -> Profile | None:
    """Return a known family's profile, adapted to a template that only renames its markers.

    `opener` starts the template's thought, and `bridge` is its text between thought and answer.
    Only families with message headers are tried, as they have variants of their markers that no
    rendered turn would show. The result is None if none fits.
    """
    pieces = _PIECE.findall(f"{opener}\0{bridge}")
    for family in FAMILIES.values():
        known = _PIECE.findall(f"{''.join(family.openers)}\0{family.continuation}")
        if family.message_start and opener and bridge == family.continuation:
            return replace(family, name=_NAME, openers=[opener])
        if not family.message_start or len(known) != len(pieces):
            continue
        names = dict(zip(known, pieces, strict=True))
        if [names[piece] for piece in known] == pieces and all(
            _piece_kind(old) == _piece_kind(new) for old, new in names.items()
        ):
            return _translated(family, names)
    return None


def _piece_kind(piece: str) -> str:
    """Classify a piece of a marker as `"tag"` or `"word"`, or return any other piece unchanged."""
    return "tag" if TAG.fullmatch(piece) else "word" if re.match(r"\w", piece) else piece


def _translated(family: Profile, names: dict[str, str]) -> Profile:
    """Return `family` with the tags and words of its markers replaced, as `names` maps them."""

    def translate(marker: str) -> str:
        """Return `marker` with each of its tags and words replaced as `names` maps it."""
        return _PIECE.sub(lambda match: names.get(match[0], match[0]), marker)

    markers: dict[str, Any] = {
        name: [translate(marker) for marker in getattr(family, name)] for name in MARKER_FIELDS
    }
    return Profile(
        name=_NAME,
        headers=True,
        message_start=translate(family.message_start),
        continuation=translate(family.continuation),
        **markers,
    )


def _answer_wrapper(samples: Samples, role: str, bridge: str) -> str:
    """Return the marker that a template writes before every answer, even with no thought, or "".

    `role` is the text that starts every assistant turn. `bridge` is the text between a thought and
    its answer, and must end with the marker.
    """
    heads = [head for head in (*samples.answer_heads, samples.prompt_off) if head.startswith(role)]
    wrappers = [_trimmed(head[len(role) :]) for head in heads]
    return next((w for w in wrappers if w and bridge.endswith(w) and bridge != w.strip()), "")


def _last_marker(bridge: str) -> str:
    """Return the closing in `bridge`, the text that a template puts between thought and answer.

    That is its last tag, or all of it if it also has text outside tags.
    """
    tags: list[str] = TAG.findall(bridge)
    return bridge if TAG.sub("", bridge).strip() else tags[-1]


def _end_and_start(text: str, role: str) -> tuple[str, str]:
    """Split `text` into the marker that ends a thought, and the start of the next message.

    That start is a suffix of `role`, the text that begins every assistant turn, or "" if `text`
    ends in no such suffix.
    """
    atoms = _ATOM.findall(text.strip())
    for at in range(1, len(atoms)):
        if role.rstrip().endswith(start := "".join(atoms[at:]).strip()):
            return "".join(atoms[:at]).strip(), start
    return text.strip(), ""


def _terminators(samples: Samples, closing: str, always_wrapped: bool) -> list[str]:
    """Return the marker that follows an answer, in a list that is empty if there is none."""
    if not always_wrapped:
        return [mirror] if (mirror := _closing_tag(closing)) else []
    # The last marker after an answer ends the turn, and what precedes it ends the answer.
    atoms = _ATOM.findall(samples.answer_tail.strip())
    terminator = "".join(atoms[:-1] or atoms).strip()
    return [terminator] if terminator else []


def _effort_pairs(samples: Samples, role: str, closing: str) -> list[tuple[str, str]]:
    """Return the (opener, closing) pairs that a template uses at lower reasoning efforts.

    `role` is the text that starts every assistant turn, and `closing` the thought's usual closing.
    """
    prompts = [prompt for prompt in samples.effort_prompts if prompt.startswith(role)]
    openers = [prompt[len(role) :].strip() for prompt in prompts]
    return [
        (opener, _closing_tag(opener))
        for opener in openers
        if _closing_tag(opener) and opener != closing and opener not in samples.prompt
    ]


def _closing_tag(opener: str) -> str:
    """Return the closing tag for `opener`, or "" if it is not an opening tag."""
    is_tag = re.fullmatch(r"[^\w\s]\w[^\s/<>]*[^\w\s]", opener)
    return f"{opener[0]}/{opener[1:]}" if is_tag else ""


def _common_start(*texts: str) -> str:
    """Return the longest start that the non-empty `texts` share, in whole tags and words."""
    start = ""
    for atoms in zip(*(_ATOM.findall(text) for text in texts if text), strict=False):
        if len(set(atoms)) > 1:
            break
        start += atoms[0]
    return start


def _trimmed(marker: str) -> str:
    """Return `marker` without trailing whitespace and without leading line breaks."""
    # A leading space can belong to a marker, as in " to=self". Line ends never do.
    return marker.rstrip().lstrip("\r\n")


def with_rendered_tools(profile: Profile, samples: Samples) -> Profile:
    """Return `profile` with the tool openers that this template really writes."""
    head = samples.call_head
    if head is None or not samples.prompt or (profile.message_start and profile.tool_openers):
        return profile
    spellings = (each for name in samples.call_syntaxes or () for each in SYNTAXES[name])
    if stated := [syntax.opener for syntax in spellings if syntax.opener]:
        return replace(profile, tool_openers=stated)
    if known := [opener for opener in profile.tool_openers if opener in head]:
        shared = profile.tool_openers == FAMILIES["none"].tool_openers
        return replace(profile, tool_openers=[min(known, key=head.index)]) if shared else profile
    usual = [samples.prompt, *samples.answer_heads, samples.answer_tail]
    seen = "".join([*usual, *profile.openers, profile.continuation])
    tags = [tag for tag in TAG.findall(head) if tag not in seen]
    bare = re.search(r'\[?\s*\{\s*"name":\s*"\Z', head)
    openers = tags[:1] or ([bare[0].lstrip() + '{name}"'] if bare else [])
    return replace(profile, tool_openers=openers, tool_syntax="json") if openers else profile
