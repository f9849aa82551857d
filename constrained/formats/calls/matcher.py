"""The `Matcher` for tool calls, from their opening marker to the end of the last one."""

from __future__ import annotations

from os.path import commonprefix

from ...masks import Mask
from ...vocabulary import Vocabulary, marked_spelling
from ..matcher import Matcher, ValueSpan
from .arguments import WrittenCall, count_whole, written_calls
from .masking import CallMasks
from .parsing import Parse, Parses, advance, bare_of, ending_of, is_at
from .parts import Bare, Constant, Fixed, Json, Space


class CallMatcher(Matcher):
    """The state of a reply's calls after `size` bytes: every parse that is still possible."""

    __slots__ = ("_masks", "_size", "complete", "in_layout", "parses")

    def __init__(self, masks: CallMasks, parses: Parses, size: int = 0):
        self._masks, self.parses, self._size = masks, parses, size
        self.complete = in_value = in_value_layout = at_space = False
        for link, _, _, matcher in parses:
            if link is None:
                self.complete = True
            elif matcher is not None:
                in_value, in_value_layout = True, in_value_layout or matcher.in_layout
            elif type(link.part) is Space:
                at_space = True
        self.in_layout = in_value_layout or (at_space and not in_value)

    def after(self, data: bytes, *, control: bool = False) -> CallMatcher | None:
        """Return the matcher after `data`, or None if no valid call goes on with it.

        With `control`, the bytes are a control token's, and may write a marker but no part of a
        value.
        """
        if not data:
            return self
        size = self._size + len(data)
        parses = advance(self.parses, data, control=control, end=size)
        return CallMatcher(self._masks, parses, size) if parses else None

    def after_control(self, data: bytes) -> CallMatcher | None:
        """Return the matcher after a control token with the bytes `data`, or None unless the call
        syntax has that marker here.
        """
        return self.after(data, control=True)

    def mask(self) -> Mask:
        """Return the tokens that may come next in any parse of the calls."""
        return self._masks.mask(self.parses)

    def ending(self) -> bytes | None:
        """Return the shortest known bytes that complete the calls, or None if none were found."""
        endings = (ending_of(rest, written, matcher) for rest, written, _, matcher in self.parses)
        return min((ending for ending in endings if ending is not None), key=len, default=None)

    def ending_tokens(self, vocabulary: Vocabulary) -> list[int]:
        """Return the fewest tokens that write the calls' ending, or an empty list if there is no
        ending or it cannot be spelled.

        Unlike an answer's ending, it may use control tokens, since a marker such as `</tool_call>`
        is often one.
        """
        return marked_spelling(vocabulary, self.ending() or b"")

    def ends_within(self, tokens: float) -> bool:
        """Return whether the calls can end in so many `tokens`, the end token included."""
        return self._masks.fits(self.parses, tokens)

    def has_room(self, room: float) -> bool:
        """Tell whether a quick bound shows that `room` tokens end the calls after any token."""
        room -= self._masks.most_added()
        return all(_has_shorter_ending(parse, room) for parse in self.parses)

    def fitting(self, room: int) -> Mask:
        """Return the next tokens after which the calls can be completed in `room` more tokens."""
        return self._masks.fitting(self.parses, room + 2)

    def capped(self, mask: Mask) -> Mask:
        """Return `mask` without the tokens that would give a number in the arguments more digits
        than `max_digits`.
        """
        capped = mask
        for link, _, _, matcher in self.parses:
            if link is not None and type(link.part) is Bare:
                return mask  # The digits may be a string.
            if matcher is not None:
                capped = matcher.capped(capped)
        return capped

    def forced(self) -> bytes:
        """Return the bytes that every parse must write next, such as the rest of a tag."""
        texts = []
        for link, written, _, matcher in self.parses:
            if link is not None and isinstance(link.part, Fixed):
                texts.append(link.part.text[len(written) :])
            else:
                texts.append(matcher.forced() if matcher else b"")
        return commonprefix(texts) or b""  # noqa: RUF071 (they are no paths)

    def before_scalar(self, data: bytes) -> bytes:
        """Return the start of `data` that writes only the call's fixed text, keys, punctuation and
        whitespace, and no part of an argument's value.
        """
        for link, written, _, matcher in self.parses:
            match link and link.part:
                case Json(format):
                    data = (matcher or format.matcher()).before_scalar(data)
                case Bare() | Constant():
                    return b""
                case Fixed(text):
                    data = data[: len(text) - len(written)]
        return data

    def escape(self, repeated: bytes) -> bytes | None:
        """Return the bytes that close the value in which the model has looped over `repeated`.

        The result is None unless the loop stays inside one JSON value or one bare string, whose
        schema neither requires nor limits it.
        """
        for parse in self.parses:
            link, matcher = parse.rest, bare_of(parse) if is_at(parse, Bare) else parse.matcher
            if link is None or matcher is None or matcher.after(repeated) is None:
                continue
            if (escape := matcher.escape(repeated)) is not None and is_at(parse, Bare):
                assert link.rest is not None
                assert isinstance(link.rest.part, Fixed)
                return escape + link.rest.part.text
            return escape
        return None

    def value_spans(self, text: bytes) -> list[ValueSpan]:
        """Return where each scalar of each call's arguments stands in the text so far."""
        return [span for at, call in enumerate(self.calls()) for span in call.value_spans(at)]

    def calls(self) -> list[WrittenCall]:
        """Return the calls so far, in the likeliest parse. One that may end here is preferred."""
        return written_calls(min(self.parses, key=lambda it: it.rest is not None), self._size)

    def count_whole(self) -> int:
        """Return how many calls are whole in every parse, so that no argument can follow."""
        return min(map(count_whole, self.parses))

    def settled(self) -> list[tuple[str, bytes]]:
        """Return each begun call's name and the start of its JSON, as far as all parses agree."""
        settled = []
        for calls in zip(*(written_calls(it, self._size) for it in self.parses), strict=False):
            if len({call.name for call in calls}) > 1:
                break
            agreed = commonprefix([call.json for call in calls])  # noqa: RUF071
            settled.append((calls[0].name, agreed or b""))
        return settled


def _has_shorter_ending(parse: Parse, size: float) -> bool:
    """Return whether fewer than `size` bytes can complete the calls from `parse`."""
    link, written, _, matcher = parse
    # A value's ending is quicker to bound than to find.
    if link is not None and matcher is not None and matcher.has_room(size / 2):
        link, written, matcher, size = link.rest, b"", None, size / 2
    ending = ending_of(link, written, matcher)
    return ending is not None and len(ending) < size
