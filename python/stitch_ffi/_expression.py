"""Texts in the library's grammar of sizes. The library parses them, and this module prints them."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from . import _core
from .errors import InvalidArgumentError

_COMPARISON, _SUM, _PRODUCT, _ATOM = range(4)
_PRECEDENCE = dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _COMPARISON)
_PRECEDENCE |= dict.fromkeys("+-", _SUM) | dict.fromkeys(("*", "/", "//", "%"), _PRODUCT)


class _Term(enum.IntEnum):
    """`stitch_term_kind`."""

    INT, FLOAT, NAME, AXIS, OPERATOR, LIST, RANGE, NONE, ELLIPSIS, STRIDED = range(10)


@dataclass(frozen=True, slots=True)
class Expression:
    """A size, or a list of them. The `items` are a list's, or a range's or layout's three."""

    text: str
    precedence: int = _SUM
    items: tuple[Expression, ...] = ()

    def __str__(self) -> str:
        return self.text


Extent = int | Expression


def canonical(text: str) -> Expression:
    """Of a size that the library printed."""
    return Expression(text, _ATOM if text.isidentifier() else _SUM)


def bracketed(size: Expression) -> str:
    """Text that keeps its meaning inside any other."""
    return _operand(size, _ATOM)


def _operand(operand: Expression | float, least: int) -> str:
    binds_loosely = isinstance(operand, Expression) and operand.precedence < least
    return f"({operand})" if binds_loosely else str(operand)


def combine(operator: str, left: Expression | float, right: Expression | float) -> Expression:
    """With no more brackets than it needs, since the library limits their depth."""
    precedence = _PRECEDENCE.get(operator)
    if precedence is None:
        return Expression(f"{operator}({left},{right})", _ATOM)
    text = _operand(left, precedence) + operator + _operand(right, precedence + 1)
    return Expression(text, precedence)


def product(factors: Sequence[Extent]) -> Extent:
    def multiply(a: Extent, b: Extent) -> Extent:
        return a * b if isinstance(a, int) and isinstance(b, int) else combine("*", a, b)

    return functools.reduce(multiply, factors) if factors else 1


def axis_size(value: str, axis: int) -> Expression:
    name = value if value.isidentifier() else "'" + value.replace("'", "''") + "'"
    return Expression(f"size({name},{axis})", _ATOM)


def list_text(items: Iterable[object]) -> str:
    return f"[{','.join(map(str, items))}]"


def range_text(*parts: object) -> str:
    """Of a start, a stop and perhaps a step."""
    return ":".join("" if part is None else str(part) for part in parts)


def _compound(kind: int, text: str, items: tuple[Expression, ...]) -> Expression:
    if kind == _Term.OPERATOR:
        return combine(text, *items)
    if kind == _Term.LIST:
        return Expression(text + list_text(items), _ATOM, items)
    if kind == _Term.RANGE:
        parts = [None if each is _NONE else each for each in items]
        return Expression(range_text(*parts[: 3 if parts[2] else 2]), _ATOM, items)
    return Expression("{}:{}+{}".format(*items), _ATOM, items)


_NONE = Expression("None", _ATOM)


def parse(text: str, axis: Callable[[str, int], Expression] = axis_size) -> Expression:
    """Any text of a program, with what `axis` gives in place of each `size(value,axis)`."""
    stack: list[Expression] = []
    for kind, word, number, count in _core.parse_terms(text):
        match kind:
            case _Term.INT:
                stack.append(Expression(str(number), _ATOM))
            case _Term.FLOAT | _Term.NAME:
                stack.append(Expression(word, _ATOM))
            case _Term.AXIS:
                stack.append(axis(word, number))
            case _Term.NONE:
                stack.append(_NONE)
            case _Term.ELLIPSIS:
                stack.append(Expression("...", _ATOM))
            case _:
                first = len(stack) - count
                stack[first:] = [_compound(kind, word, tuple(stack[first:]))]
    return stack[0]


def parse_size(text: str) -> Expression:
    """A user's text, which must stay one size wherever it is put."""
    if _core.parse_terms(text)[-1][0] > _Term.OPERATOR:
        raise InvalidArgumentError(f"got {text!r}, expected a size such as 'n' or 'n-1'")
    return parse(text)


def dims_named(text: str) -> list[str]:
    """The dimensions that a text uses."""
    return [word for kind, word, _, _ in _core.parse_terms(text) if kind == _Term.NAME]


def values_named(text: str) -> list[str]:
    """The values whose sizes a text uses."""
    terms = _core.parse_terms(text) if "size" in text else ()
    return [word for kind, word, _, _ in terms if kind == _Term.AXIS]
