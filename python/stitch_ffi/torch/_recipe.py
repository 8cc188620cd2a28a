"""What an operator runs: a handler or a program, and the transforms that were asked of it.

A recipe is plain text, so that it can be an argument of an operator in a traced graph.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._function import Function
from .._program import Program
from .._types import Type, decode_attribute, encode_attribute
from ..errors import NotFoundError
from ..transforms import batch, gradient, specialise

SOURCES: dict[str, Function | Program] = {}
"""By the name of the operator. PyTorch keeps operators for good, and so does this."""


def label_of(source: Function | Program) -> str:
    return source.name if isinstance(source, Program) else source.handler.name


def encode_values(values: Mapping[str, object]) -> str:
    return json.dumps({name: encode_attribute(value) for name, value in values.items()})


def decode_values(text: str) -> dict[str, Any]:
    return {name: decode_attribute(value) for name, value in json.loads(text).items()}


@dataclass(frozen=True)
class Recipe:
    source: str
    constants: str
    """A handler's attributes that are no parameters, or a program's `free_dims`."""
    present: tuple[bool, ...]
    """Which operands are given."""
    steps: tuple[tuple[str, tuple[bool, ...], tuple[bool, ...]], ...] = ()
    """Each is ("gradient", wrt, of) or ("batch", mapped, ())."""

    def then(self, kind: str, first: Sequence[bool], second: Sequence[bool] = ()) -> Recipe:
        return replace(self, steps=(*self.steps, (kind, tuple(first), tuple(second))))

    def __str__(self) -> str:
        return json.dumps([self.source, self.constants, self.present, self.steps])

    @staticmethod
    @functools.lru_cache(1024)
    def parse(text: str) -> Recipe:
        source, constants, present, steps = json.loads(text)
        recipe = Recipe(source, constants, tuple(present))
        return functools.reduce(lambda done, step: done.then(*step), steps, recipe)

    def program(self, types: Sequence[Type], params: Mapping[str, object]) -> Program:
        """For inputs of these types. Of the parameters, only the names count."""
        return _program(self, tuple(types), tuple(params))


def _base_program(recipe: Recipe, types: tuple[Type, ...], params: tuple[str, ...]) -> Program:
    if recipe.source not in SOURCES:
        raise NotFoundError(f"stitch_ffi.torch.function has not made {recipe.source} yet")
    source, constants = SOURCES[recipe.source], decode_values(recipe.constants)
    if isinstance(source, Program):
        return specialise(source, types, constants)
    given = iter(types)
    operands = [next(given) if flag else None for flag in recipe.present]
    kinds = {each.name: each.type for each in source.handler.attributes}
    stand_ins = {name: False if kinds[name] == "bool" else 0 for name in params}
    return source.program(operands, constants | stand_ins)


@functools.lru_cache(256)
def _program(recipe: Recipe, types: tuple[Type, ...], params: tuple[str, ...]) -> Program:
    if not recipe.steps:
        return _base_program(recipe, types, params)
    inner, (kind, first, second) = replace(recipe, steps=recipe.steps[:-1]), recipe.steps[-1]
    if kind == "gradient":
        return gradient(_program(inner, types[: len(first)], params), first, second)
    pairs = list(zip(types, first, strict=True))
    elements = tuple(Type(each.dtype, each.shape[1:]) if flag else each for each, flag in pairs)
    size = next(each.shape[0] for each, flag in pairs if flag)
    return batch(_program(inner, elements, params), first, size)
