"""The Python side of the extension's callable types."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TypeVar

from . import _core

_T = TypeVar("_T")


def called_directly(cls: type[_T]) -> type[_T]:
    """Decorates a subclass of a type of the extension, so that a call packs no tuple or dict."""
    fast = _core.with_vectorcall(cls)
    fast.__name__, fast.__qualname__, fast.__doc__ = cls.__name__, cls.__qualname__, cls.__doc__
    return fast


def describe_signature(
    title: str, names: Sequence[str | None], operands: int, tail: str | None = None
) -> tuple[str, tuple[str | None, ...], int, str | None]:
    """`names` are the operands and the keywords, which end with `out`, `stream` and `device`."""
    return title, tuple(name and sys.intern(name) for name in names), operands, tail
