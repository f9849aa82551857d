"""What stays the same throughout a generation: the format, the markers and the options."""

from __future__ import annotations

from functools import lru_cache

from ..errors import OptionError
from ..formats.compile import CompiledFormat
from ..options import Settings
from ..profiles import Profile, StartState
from ..profiles.scanner import WHITESPACE, Scanner, start_state
from ..vocabulary import Vocabulary


class Request:
    def __init__(
        self,
        vocabulary: Vocabulary,
        format: CompiledFormat | None,
        profile: Profile,
        settings: Settings,
    ):
        if settings.tools and not profile.tool_openers:
            raise OptionError(
                f"the profile {profile.name!r} has no tool_openers, so a call could not be told "
                "from an answer; add them, or leave out tools"
            )
        self.vocabulary = vocabulary
        self.format = format
        self.profile = profile
        self.settings = settings
        self.scanner = _scanner(profile, settings.tool_names, format is not None, _blank(format))
        self.stops = [stop.encode() for stop in settings.stop]
        self.terminators = {
            spelling.encode() for text in profile.terminators for spelling in (text, text.lstrip())
        }

    def start(self, prompt: str) -> tuple[StartState, int | None]:
        """The start state after `prompt`, and the most whitespace allowed before the answer."""
        state, limit = start_state(self.profile, prompt), self.settings.max_whitespace
        if self.format is None:
            return state, None
        if limit is not None and self.settings.max_tokens and self.settings.close_answer:
            # Models pad to the limit, which a small cap cannot afford.
            limit = min(limit, max(self.settings.max_tokens // 4, 2))
        after_closing = state != "answer" or prompt.endswith(tuple(self.profile.closings))
        # With no closing to stand after, whitespace would show in a host's own text.
        tolerant = self.format.is_json and self.settings.separators is None
        return state, limit if after_closing or tolerant else 0


def _blank(format: CompiledFormat | None) -> bytes:
    """The whitespace that cannot be the start of an answer, and so may stand before one."""
    if format is None or format.is_json:
        return WHITESPACE

    def find() -> bytes:
        matcher = format.matcher()
        return bytes(byte for byte in WHITESPACE if not matcher.accepts(bytes([byte])))

    blank: bytes = format.derived.fetch("blank", find)
    return blank


@lru_cache(maxsize=64)
def _scanner(profile: Profile, tool_names: tuple[str, ...], bound: bool, blank: bytes) -> Scanner:
    return Scanner(profile, tool_names, bound=bound, blank=blank)
