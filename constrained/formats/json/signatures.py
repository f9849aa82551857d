"""Signatures of JSON states: keys that hold only as much of a state as one token can observe.

States with equal signatures allow the same tokens, so they share one walk, even across schemas. A
token that crosses punctuation, such as `","`, seldom goes on into a key. So it rarely matters which
keys lie ahead, only that some do. Where it does matter, the state is its own signature.
"""

from __future__ import annotations

from collections.abc import Hashable

from ...caching import Cache
from ..schema.shapes import ANY, Array, Literals, Object, Shape, Union
from .escapes import is_plain
from .frames import NOTHING_SEEN, Frame, Syntax
from .names import Names, values_of
from .states import COLON, VALUE, Between, InScalar, JsonState
from .trie import Branch


class Signatures:
    """Computes the signatures of one format.

    The cache `known` interns them, so they compare quickly.
    """

    def __init__(self, syntax: Syntax, root: Branch, known: Cache[Hashable, object]):
        self._syntax, self._known, self._openings = syntax, known, root.openings
        self._initials, self._whole_texts = root.opened_strings
        self._shapes: dict[tuple[Shape, int], Hashable] = {}

    def of(self, state: JsonState) -> Hashable:
        """Return the signature of `state`: a key that is equal for states which allow the same
        tokens.

        The state must not be inside an object's key or an enum's string.
        """
        frame, mode = state.frame, state.mode
        around = self.around(frame)
        if type(state) is InScalar and around is not frame:
            return mode, around, state.pending, *[progress for _, progress in state.described]
        if type(state) is not Between:
            return state
        if mode in (VALUE, COLON):
            return mode, around, *self._union(frame.alternatives[0].value, self._openings)
        return mode, around

    def around(self, frame: Frame) -> Hashable:
        """Return a key for what one token can observe of the container `frame` after its current
        member, up to the closing bracket.

        Frames with equal keys share their walks of the trie. A frame that can share none is its own
        key.
        """
        signature: Hashable = frame.memo.get("signature")
        if signature is not None:
            return signature
        (shape, used, _), signature = frame.alternatives[0], frame
        if shape is None:
            signature = "top"
        elif frame.container.is_plain and (own := self._shape(shape, self._openings)) is not shape:
            place: Hashable = frame.count
            if isinstance(shape, Object):
                free, takes_extras = frame.open_keys(shape, used)
                place = free > 0, takes_extras, not self._syntax.keys(shape).required & ~used
            if frame.seen is NOTHING_SEEN or not any(it in frame.seen for it in self._whole_texts):
                signature = self._known.fetch((own, place), object)
        frame.memo["signature"] = signature
        return signature

    def _union(self, union: Union, openings: int) -> list[Hashable]:
        """Return the signature of each shape of `union`, for tokens that can open up to `openings`
        nested containers.
        """
        return [ANY] if union is ANY else [self._shape(shape, openings) for shape in union.shapes]

    def _shape(self, shape: Shape, openings: int) -> Hashable:
        """Return a key that is equal for shapes which no single token can tell apart, if a token
        opens at most `openings` nested containers.

        A shape whose details matter is its own key.
        """
        if not isinstance(shape, Array | Object | Literals):
            return shape.start
        signature = self._shapes.get((shape, openings))
        if signature is None:
            parts = self._parts(shape, openings - 1) if openings >= 0 else ()
            signature = shape if parts is None else self._known.fetch(parts, object)
            self._shapes[shape, openings] = signature
        return signature

    def _parts(self, shape: Array | Object | Literals, openings: int) -> Hashable:
        """Return a tuple of the facts about an array, object or enum that decide which tokens may
        start it, from which its signature is made.

        The tuple leaves out how declared keys and enum strings are spelled, so that different
        schemas can share it. The result is None if the shape cannot be summarized so: a token could
        reach into one of those texts, the items must be unique, or the keys are limited in number
        or by a pattern. Members are described `openings` containers deep.
        """
        if isinstance(shape, Literals):
            strings, others = (values_of(shape, way) for way in (True, False))
            return (strings.every > 0, *others.texts) if self._is_out_of_reach(strings) else None
        if isinstance(shape, Array):
            items = [tuple(self._union(item, openings)) for item in (*shape.prefix, shape.items)]
            return None if shape.unique else (Array, shape.min_items, shape.max_items, *items)
        keys = self._syntax.keys(shape)
        is_limited = keys.are_few or keys.are_counted or shape.max_properties is not None
        if is_limited or not self._is_out_of_reach(keys):
            return None
        extras = [tuple(self._union(value, openings)) for _, value in shape.extras]
        return Object, keys.usable > 0, keys.required > 0, *extras

    def _is_out_of_reach(self, names: Names) -> bool:
        """Tell whether no single token can write punctuation, an opening quote, and then the first
        character of one of the keys or enum strings in `names`.
        """
        initials = {text[:1] for text in names.texts}
        return is_plain(initials) and self._initials.isdisjoint(initials)
