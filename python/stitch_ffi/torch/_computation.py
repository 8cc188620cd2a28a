"""What an operator runs: a handler or a program, and the transforms that were asked of it.

A computation is plain text, so that it can be an argument of an operator in a traced graph.
"""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .._function import Function
from .._program import Program
from .._steps import fix_dims
from .._types import Type
from ..errors import NotFoundError
from ..transforms import batch, gradient, specialise
from ._encoding import decode_values

SOURCES: dict[str, Function | Program] = {}
"""By the name of the operator. PyTorch keeps operators for good, and so does this."""


def label_of(source: Function | Program) -> str:
    return source.name if isinstance(source, Program) else source.handler.name


@dataclass(frozen=True)
class Computation:
    source: str
    constants: str
    """A handler's attributes that are no parameters, or a program's `free_dims`."""
    present: tuple[bool, ...]
    """Which operands are given."""
    steps: tuple[tuple[str, tuple[bool, ...], tuple[bool, ...]], ...] = ()
    """Each is ("gradient", wrt, of) or ("batch", mapped, ())."""

    def then(self, kind: str, first: Sequence[bool], second: Sequence[bool] = ()) -> Computation:
        return replace(self, steps=(*self.steps, (kind, tuple(first), tuple(second))))

    def __str__(self) -> str:
        return json.dumps([self.source, self.constants, self.present, self.steps])

    @staticmethod
    @functools.lru_cache(1024)
    def parse(text: str) -> Computation:
        source, constants, present, steps = json.loads(text)
        computation = Computation(source, constants, tuple(present))
        return functools.reduce(lambda done, step: done.then(*step), steps, computation)

    def program(self, types: Sequence[Type], params: Mapping[str, object]) -> Program:
        """For inputs of these types. Of the parameters, only the names count."""
        return _program(self, tuple(types), tuple(params))

    def program_to_run(self, types: Sequence[Type], params: Mapping[str, object]) -> Program:
        """The same but, where it can be, one program for all sizes, and so one graph."""
        source = SOURCES.get(self.source)
        sizes = tuple(self._batch_sizes(types))
        if isinstance(source, Program) and source.dims and all(sizes):
            general = _general_program(self, sizes)
            pairs = zip(types, general.inputs, strict=True)
            if all(all(map(operator.le, given.shape, port.type.shape)) for given, port in pairs):
                return general
        return self.program(types, params)

    def _batch_sizes(self, types: Sequence[Type]) -> Iterator[int]:
        """Of the last batch first. Each transform keeps the first inputs in their places."""
        taken = [0] * len(types)
        for kind, mapped, _ in reversed(self.steps):
            if kind == "batch":
                first = mapped.index(True)
                yield types[first].shape[taken[first]]
                taken[: len(mapped)] = map(operator.add, taken, mapped)


def _base_program(
    computation: Computation, types: tuple[Type, ...], params: tuple[str, ...]
) -> Program:
    if computation.source not in SOURCES:
        raise NotFoundError(f"stitch_ffi.torch.function has not made {computation.source} yet")
    source, constants = SOURCES[computation.source], decode_values(computation.constants)
    if isinstance(source, Program):
        return specialise(source, types, constants)
    given = iter(types)
    operands = [next(given) if flag else None for flag in computation.present]
    kinds = {each.name: each.type for each in source.handler.attributes}
    placeholders = {name: False if kinds[name] == "bool" else 0 for name in params}
    return source.program(operands, constants | placeholders)


@functools.lru_cache(256)
def _program(computation: Computation, types: tuple[Type, ...], params: tuple[str, ...]) -> Program:
    if not computation.steps:
        return _base_program(computation, types, params)
    inner = replace(computation, steps=computation.steps[:-1])
    kind, first, second = computation.steps[-1]
    if kind == "gradient":
        return gradient(_program(inner, types[: len(first)], params), first, second)
    pairs = list(zip(types, first, strict=True))
    elements = tuple(Type(each.dtype, each.shape[1:]) if flag else each for each, flag in pairs)
    size = next(each.shape[0] for each, flag in pairs if flag)
    return batch(_program(inner, elements, params), first, size)


@functools.lru_cache(256)
def _general_program(computation: Computation, batch_sizes: tuple[int, ...]) -> Program:
    source, sizes = SOURCES[computation.source], [*batch_sizes]
    assert isinstance(source, Program)
    free = {name: source.dims[name] for name in source.free_dims}
    program = fix_dims(source, free | decode_values(computation.constants))
    for kind, first, second in computation.steps:
        is_batch = kind == "batch"
        program = (
            batch(program, first, sizes.pop()) if is_batch else gradient(program, first, second)
        )
    return program
