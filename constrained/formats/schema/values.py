"""Telling whether a shape has enough different values for `uniqueItems` and `minProperties`."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, combinations, count, islice, product

from ...checkpoints import checkpoint
from .formulas import ANY_STRING, identity
from .numbers import Number
from .shapes import Array, Literals, Object, Shape, Union
from .strings import String


def some_keys(keys: String, shape: Object, limit: int) -> list[str]:
    """Return up to `limit` strings of the set `keys` that the object `shape` does not declare."""
    names = map(str, count()) if keys == ANY_STRING else keys.completions("")
    return list(islice((name for name in names if name not in shape.properties), limit))


def can_be_distinct(array: Shape) -> bool:
    """Tell whether `array` can reach its minimum length without repeating an item."""
    assert isinstance(array, Array)
    sampler = _Sampler(array.min_items)
    samples = sampler.settled([*array.prefix[: array.min_items], array.items])
    return _assignable(samples[:-1], samples[-1], array.min_items)


def _assignable(head: list[list[Hashable]], tail: list[Hashable], length: int) -> bool:
    """Tell whether an array of `length` items can have a different value at each position.

    `head` lists the candidate values of each of the first positions, and `tail` those of all later
    ones. This is a bipartite matching.
    """
    room = length - len(head)
    if room > len(tail):
        return False
    # The tail takes its values first, and gives one up only by moving to a spare one.
    owners: dict[Hashable, Sequence[Hashable]] = dict.fromkeys(tail[:room], tail)

    def place(options: Sequence[Hashable], seen: set[int]) -> bool:
        """Give one array position an unused value from `options`, and tell whether that worked.

        Other positions move to other values if need be. `seen` holds those that were already tried.
        """
        seen.add(id(options))
        for value in sorted(options, key=owners.__contains__):
            owner = owners.get(value)
            if owner is None or (id(owner) not in seen and place(owner, seen)):
                owners[value] = options
                return True
        return False

    return all(place(options, set()) for options in head)


class _Sampler:
    """Collects up to `limit` different values of each union, from the bottom up so
    that cycles end.
    """

    def __init__(self, limit: int):
        self._limit = limit
        self._found: dict[Union, dict[Hashable, None]] = {}

    def settled(self, unions: list[Union]) -> list[list[Hashable]]:
        """Return a list of different values for each of `unions`, up to the sampler's limit.

        Containers are built from the values found in earlier rounds, until each union has enough or
        a round finds nothing new. The values are hashable keys, which are only good for comparing.
        """
        progress = None
        while min(len(self._of(union)) for union in unions) < self._limit:
            if progress == (progress := [len(found) for found in self._found.values()]):
                break
            for union, found in list(self._found.items()):
                if len(found) < self._limit:
                    checkpoint()
                    for shape in sorted(union.shapes, key=lambda s: isinstance(s, Array | Object)):
                        fresh = (value for value in self._values(shape) if value not in found)
                        found.update((v, None) for v in islice(fresh, self._limit - len(found)))
        return [self._of(union) for union in unions]

    def _of(self, union: Union) -> list[Hashable]:
        """Return the values of `union` found so far, and have later rounds sample it."""
        return list(self._found.setdefault(union, {}))

    def _values(self, shape: Shape) -> Iterator[Hashable]:
        """Yield a hashable key for each value of `shape` that the sampler can build so far.

        An array or an object is built only from the member values that earlier rounds found.
        """
        match shape:
            case Literals():
                yield from map(identity, shape.values)
            case String():
                yield from map(identity, shape.completions(""))
            case Number():
                # Many literals spell one number, as 1.5 and 1.50 do.
                literals = islice(shape.completions(""), 8 * self._limit + 64)
                yield from (identity(json.loads(literal)) for literal in literals)
            case Array():
                yield from self._arrays(shape)
            case Object():
                yield from self._objects(shape)

    def _arrays(self, shape: Array) -> Iterator[Hashable]:
        """Yield a hashable key for each different array that fits `shape`, the shortest first.

        The items are the sample values found so far.
        """
        head, tail = [self._of(item) for item in shape.prefix], self._of(shape.items)
        longest = shape.min_items + self._limit
        if shape.max_items is not None:
            longest = min(longest, shape.max_items)
        for length in range(shape.min_items, longest + 1):
            choices = head[:length] + [tail] * (length - len(head))
            if not shape.unique:
                yield from (("array", items) for items in product(*choices))
            elif length > self._limit:
                # Too few values were sampled to write it out, but they come in many orders.
                yield from (("orders", id(shape), index) for index in range(self._limit))
            elif _assignable(head[:length], tail, length):
                yield from (("array", items) for items in _distinct(choices, ()))

    def _objects(self, shape: Object) -> Iterator[Hashable]:
        """Yield a hashable key for each different object that fits `shape`, the smallest first.

        The members are the sample values found so far.
        """
        options = {name: self._of(value) for name, value in shape.properties.items()}
        for keys, value in shape.extras:
            names = some_keys(keys, shape, shape.min_properties + self._limit)
            options.update(dict.fromkeys(names, self._of(value)))
        if not all(options[name] for name in shape.required):
            return
        optional = [name for name in options if options[name] and name not in shape.required]
        fewest = max(0, shape.min_properties - len(shape.required))
        most = len(optional)
        if shape.max_properties is not None:
            most = min(most, shape.max_properties - len(shape.required))
        for chosen in chain.from_iterable(
            combinations(optional, n) for n in range(fewest, most + 1)
        ):
            names = [*shape.required, *chosen]
            for values in product(*(options[name] for name in names)):
                yield frozenset(zip(names, values, strict=True))


def _distinct(choices: list[list[Hashable]], taken: tuple[Hashable, ...]) -> Iterator[Hashable]:
    """Yield each way to extend `taken` with one value from each further list of
    `choices`, with no repeat.
    """
    if len(taken) == len(choices):
        yield taken
        return
    for value in choices[len(taken)]:
        if value not in taken:
            yield from _distinct(choices, (*taken, value))
