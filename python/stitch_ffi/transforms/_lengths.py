"""The lengths of ranges whose ends or step may have either sign, which the library leaves open."""

from __future__ import annotations

import contextlib

from .._expression import Expression, Extent, axis_size, combine, parse
from .._items import UNKNOWN, Kind
from .._steps import Source, Step
from ..errors import OutOfRangeError


def _is_negative(size: Expression) -> Expression:
    """1 or 0."""
    return combine("min", combine("max", combine("-", 0, size), 0), 1)


def _range_length(length: Expression, part: Expression) -> Expression:
    start, stop, step = (None if each.text == "None" else each for each in part.items)
    backwards = _is_negative(step) if step else 0

    def place(end: Expression | None, default: Extent, default_backwards: Extent) -> Extent:
        if end is None:
            turn = combine("*", backwards, combine("-", default_backwards, default))
            return combine("+", default, turn) if step else default
        wrapped = combine("+", end, combine("*", length, _is_negative(end)))
        lowest, highest = combine("-", 0, backwards), combine("-", length, backwards)
        return combine("min", combine("max", wrapped, lowest), highest)

    first, last = place(start, 0, combine("-", length, 1)), place(stop, length, -1)
    steps_back = combine("//", combine("-", first, last), step or 1)
    return combine("max", combine("-", 0, steps_back), 0)


def _ranges(view: Step, rank: int) -> list[tuple[int, int, Expression]]:
    """Each with its axis in the base and in the view."""
    if view.kind == Kind.SLICE:
        return [(view.axis % rank, view.axis % rank, parse(f"[{view.text}]").items[0])]
    parts, found, base_axis, axis = parse(view.text).items, [], 0, 0
    unnamed = rank - sum(each.text not in ("None", "...") for each in parts)
    for part in parts:
        if is_range := len(part.items) == 3:
            found.append((base_axis, axis, part))
        base_axis += {"None": 0, "...": unnamed}.get(part.text, 1)
        axis += {"None": 1, "...": unnamed}.get(part.text, is_range)
    return found


class Lengths:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._known: dict[tuple[str, int], Expression] = {}
        for name, view in source.views.items():
            if view.kind in (Kind.SLICE, Kind.INDEX) and UNKNOWN in source.values[name].sizes:
                self._learn(name, view)

    def _learn(self, name: str, view: Step) -> None:
        base = self._source.values[view.read[0]].shape(alone=False)
        for base_axis, axis, part in _ranges(view, len(base)):
            length = _range_length(parse(str(base[base_axis])), part)
            with contextlib.suppress(OutOfRangeError):  # too long, and so it stays open
                self._known[name, axis] = self._expand(length)

    def _axis(self, name: str, axis: int) -> Expression:
        shape = self._source.values[name].shape(alone=False)
        own = axis_size(name, axis % len(shape) - len(shape))
        if shape[axis] != own:
            return parse(str(shape[axis]), self._axis)
        return self._known.get((name, axis % len(shape)), own)

    def _expand(self, size: Expression) -> Expression:
        """Parsing the result checks it against the limits."""
        return parse(parse(size.text, self._axis).text)

    def expand(self, size: Expression) -> Expression:
        """In terms of the dimensions, as far as that is known and the library's limits allow."""
        try:
            return self._expand(size)
        except OutOfRangeError:
            return size
