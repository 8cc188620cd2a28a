"""Fixing the dimensions of a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._program import Program
from .._steps import fix_dims
from .._types import Type


def specialise(
    program: Program, types: Sequence[Type] | None = None, dims: Mapping[str, int] | None = None
) -> Program:
    """The program with no dimensions. Each gets its size from the `types` of the inputs, which are
    checked, or else from `dims`, or else is at its bound."""
    if not program.dims and not dims and [each.type for each in program.inputs] == [*(types or ())]:
        return program
    return fix_dims(program, {**program.dims, **(dims or {})}, types)
