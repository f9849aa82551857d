"""Chooses a model's profile from its chat template and its vocabulary."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from ..caching import cached
from ..errors import ProfileError, TemplateError
from ..vocabulary import Vocabulary
from .derivation import from_prompts, from_thought, with_rendered_tools
from .families import FAMILIES
from .profile import Profile
from .samples import TAG, RenderedThought, Samples
from .templates import ChatTemplate

_THINKING = [family for family in FAMILIES.values() if family.closings]


@dataclass(frozen=True)
class Detection:
    """A detected profile, with a sentence that says why it was chosen."""

    profile: Profile
    evidence: str


def detect(template: str | None, vocabulary: Vocabulary | None = None) -> Detection:
    """Return the profile that fits a chat template. It takes any text, even if it cannot render."""
    if template is not None and not isinstance(template, str):
        raise ProfileError(f"a chat template must be text, not {type(template).__name__}")
    if not template or not template.strip():
        if family := _in_vocabulary(vocabulary):
            return Detection(
                family, f"no chat template; {_name_markers(family)} are in the vocabulary"
            )
        return Detection(FAMILIES["none"], "no chat template, and no known marker is a token")
    try:
        samples = _samples(template)
    except TemplateError:
        if family := next(iter(_families_named_in(template)), None):
            return Detection(
                family, f"the template is not valid Jinja, but names {_name_markers(family)}"
            )
        return Detection(FAMILIES["none"], "the template is not valid Jinja, and names no marker")
    found = _from_template(samples) or _from_hints(samples, vocabulary)
    with suppress(ProfileError):  # What looked like a tool opener cannot be a marker.
        found = replace(found, profile=with_rendered_tools(found.profile, samples))
    profile = replace(_with_layout(found.profile, samples), call_syntaxes=samples.call_syntaxes)
    return replace(found, profile=profile)


def _with_layout(profile: Profile, samples: Samples) -> Profile:
    """Put the profile's forced closing on a line of its own, if the template's empty thought does.

    A model whose thought is cut off by a bare closing may go on thinking after it.
    """
    closing = profile.continuation
    if samples.thought or not closing or not samples.prompt_off.endswith("\n"):
        return profile
    if samples.prompt_off.rstrip("\n").endswith(f"\n{closing}"):
        return replace(profile, continuation=f"\n{closing}\n\n")
    return profile


@cached(20_000)
def _samples(template: str) -> Samples:
    """Return the cached sample renderings of a chat template, ignoring a byte order mark."""
    return Samples(ChatTemplate(template[1:] if template[0] == "\ufeff" else template))


def _from_template(samples: Samples) -> Detection | None:
    """Detect a profile from the thought markers that a chat template shows, or return None.

    A rendered thought is the best evidence. Next come a known closing in the template's text, and
    the way that its prompt ends.
    """
    # An odd template can render something that no profile describes; the next source is then tried.
    if thought := samples.thought:
        with suppress(ProfileError):
            if _diverge(thought.head, samples.prompt) and (opened := from_prompts(samples)):
                # The model continues the prompt, however earlier turns are written.
                return Detection(opened, f"the prompt opens a thought with {_name_markers(opened)}")
            profile = _family_that_renders(samples, thought) or from_thought(samples, thought)
            return Detection(
                profile, f"the template renders a thought with {_name_markers(profile)}"
            )
    family = _most_specific(_families_named_in(samples.text, samples.prompt), samples)
    if family and family.closings[0] in samples.text:
        return Detection(family, f"the template names the closing of {_name_markers(family)}")
    with suppress(ProfileError):
        derived = from_prompts(samples)
        if derived and not (family and family.closings == derived.closings):
            return Detection(
                derived, f"the template opens or strips a thought: {_name_markers(derived)}"
            )
    if family:
        return Detection(family, f"the prompt ends in the opener of {_name_markers(family)}")
    return None


def _from_hints(samples: Samples, vocabulary: Vocabulary | None) -> Detection:
    """Guess the profile of a template that shows no markers, from weaker evidence.

    That is whether it has an option to turn thinking off, and which markers are tokens. Tokens
    alone prove nothing, as a model that never thinks can share its sibling's vocabulary.
    """
    family = _in_vocabulary(vocabulary)
    if family and family.message_start and samples.prompt.rstrip().endswith(family.message_start):
        return Detection(
            family, f"the prompt stops at a header, and {_name_markers(family)} are tokens"
        )
    if samples.switch is None:
        return Detection(FAMILIES["none"], "the template shows no sign of reasoning")
    if family:
        return Detection(
            family, f"the template has a thinking switch; {_name_markers(family)} are tokens"
        )
    usual = FAMILIES["think"]
    return Detection(
        usual, f"the template has a thinking switch; {_name_markers(usual)} are assumed"
    )


def _family_that_renders(samples: Samples, thought: RenderedThought) -> Profile | None:
    """Return the known family that writes exactly this `thought`, apart from whitespace."""
    heads = (thought.head.rstrip(), samples.prompt.rstrip())
    fitting = [
        family
        for family in _THINKING
        if any(head.endswith(tuple(family.openers)) for head in heads)
        and _without_whitespace(thought.bridge)
        in [
            _without_whitespace(family.continuation + extra)
            for extra in ("", *family.answer_openers)
        ]
    ]
    family = _most_specific(fitting, samples)
    return family and replace(family, continuation=thought.bridge)


def _families_named_in(text: str, prompt: str = "") -> list[Profile]:
    """Return the known families whose markers `text` holds, or whose opener ends the `prompt`."""

    def fits(family: Profile) -> bool:
        """Return whether `text` holds this family's markers, or the prompt ends in its opener."""
        if family.reasoning_ends:  # A closing such as <response> says nothing on its own.
            return family.openers[0] in text and family.closings[0] in text
        return family.closings[0] in text or prompt.rstrip().endswith(tuple(family.openers))

    fitting = list(filter(fits, _THINKING))
    opened = [family for family in fitting if prompt.rstrip().endswith(tuple(family.openers))]
    return opened or fitting


def _most_specific(families: list[Profile], samples: Samples) -> Profile | None:
    """Choose the one of `families` that fits a template best, or return None if there are none.

    They mark a thought alike, and differ in the tag before the answer, such as `<response>`. Such a
    tag counts only if the template was seen to write it.
    """
    if len(families) < 2:
        return next(iter(families), None)
    # Not the template's source, where a <response> may as well wrap a tool's result.
    used = [samples.whole_prompt, *samples.answer_heads]
    used.append(samples.thought.bridge if samples.thought else samples.history_cut or "")

    def score(family: Profile) -> tuple[int, bool]:
        """Rank `family` by whether the template writes its tags before the answer."""
        wrappers = family.closings[:1] if family.reasoning_ends else family.answer_openers
        shown = sum(1 if any(wrapper in text for text in used) else -1 for wrapper in wrappers)
        # Of those that share the wrapper too, the ones with a choice start inside the thought.
        opened = samples.prompt.rstrip().endswith(tuple(family.openers))
        return shown, opened == bool(family.answer_openers)

    return max(families, key=score, default=None)


def _in_vocabulary(vocabulary: Vocabulary | None) -> Profile | None:
    """Return the known family whose thought tags are all tokens of `vocabulary`, or None."""
    return None if vocabulary is None else vocabulary.table(_family_of_tokens)


def _family_of_tokens(vocabulary: Vocabulary) -> Profile | None:
    """Return the family whose tags are all single tokens. If several are, the most tags win."""
    tokens = set(vocabulary.tokens)

    def tags(family: Profile) -> set[bytes]:
        """Return the tags that `family` writes before and after a thought."""
        return {tag.encode() for tag in TAG.findall(family.openers[0] + family.continuation)}

    fitting = [f for f in _THINKING if len(tags(f)) > 1 and tags(f) <= tokens]
    return max(fitting, key=lambda family: len(tags(family)), default=None)


def _diverge(one: str, other: str) -> bool:
    """Return whether neither text is the start of the other, apart from whitespace."""
    shorter, longer = sorted(map(_without_whitespace, (one, other)), key=len)
    return not longer.startswith(shorter)


def _name_markers(profile: Profile) -> str:
    """Name a profile's first opener and closing, for a sentence of evidence."""
    return " and ".join(map(repr, (*profile.openers[:1], profile.closings[0])))


def _without_whitespace(text: str) -> str:
    """Return `text` with all its whitespace removed."""
    return "".join(text.split())
