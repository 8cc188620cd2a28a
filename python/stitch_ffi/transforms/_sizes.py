"""Fixing the dimensions of a program, after which every value has a known type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._draft import Step, build, defined_by
from .._program import Port, Program
from .._types import Type
from ..errors import InvalidArgumentError, OutOfRangeError, TypeMismatchError

_DIMENSION = re.compile(r"(?:^|(?<=[\[,:]))[^\d\[\],:-][^\[\],:]*(?=[\],:]|$)")


def _sizes_from(program: Program, types: Sequence[Type]) -> dict[str, int]:
    if len(types) != len(program.inputs):
        raise TypeMismatchError(f"got {len(types)} inputs, expected {len(program.inputs)}")
    sizes: dict[str, int] = {}
    for port, given in zip(program.inputs, types, strict=True):
        axes = list(zip(port.dims, port.type.shape, given.shape, strict=False))
        shape = [sizes.setdefault(dim, size) if dim else bound for dim, bound, size in axes]
        expected = Type(port.type.dtype, (*shape, *port.type.shape[len(shape) :]))
        if given != expected:
            raise TypeMismatchError(f'input "{port.name}": it is {given}, expected {expected}')
    return sizes


def _texts_with_dimensions(document: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    for entry in document["inputs"] + document["calls"]:
        for each in [entry, *entry.get("results", ())]:
            if isinstance(each, dict):
                yield from ((each, key) for key in ("type", "reshape", "slice") if key in each)


def specialise(
    program: Program, types: Sequence[Type] | None = None, dims: Mapping[str, int] | None = None
) -> Program:
    """The program with no dimensions. Each gets its size from the `types` of the inputs, which are
    checked, or else from `dims`, or else is at its bound."""
    sizes = {
        **program.dims,
        **(dims or {}),
        **({} if types is None else _sizes_from(program, types)),
    }
    for name, size in sizes.items():
        if name not in program.dims:
            raise InvalidArgumentError(f"{program.name} has no dimension {name!r}")
        if not 0 <= size <= program.dims[name]:
            raise OutOfRangeError(
                f"the dimension {name} is {size}, expected 0 to its bound of {program.dims[name]}"
            )
    if not sizes:
        return program
    document = program.document()
    for entry, key in _texts_with_dimensions(document):
        entry[key] = _DIMENSION.sub(lambda found: str(sizes[found[0]]), entry[key])
    return build({**document, "dims": {}}, program.registry, program.name)


class Analysis:
    """A program with no dimensions: its document, and the type and the root of each value."""

    def __init__(self, program: Program) -> None:
        if program.dims:
            raise InvalidArgumentError(
                f"{program.name} has the dimensions {', '.join(program.dims)}: specialise it first"
            )
        self.registry, self.document = program.registry, program.document()
        self.steps: list[Step] = self.document["calls"]
        self._roots: dict[str, str] = {}
        self.writers: dict[str, str] = {}
        """For the root of each value that is mutated, a handler that does so."""
        for step in self.steps:
            if "view" in step:
                self._roots[step["view"]] = self.root(step["of"])
            else:
                self.writers.update(
                    (self.root(name), step["handler"]) for name in self.written(step)
                )
        names = [name for step in self.steps for name in defined_by(step)]
        everything = build({**self.document, "outputs": names}, program.registry)
        self.values: dict[str, Port] = {
            each.name: each for each in everything.inputs + everything.outputs
        }

    def root(self, name: str) -> str:
        """The value that owns the memory of a view."""
        return self._roots.get(name, name)

    def type(self, name: str) -> Type:
        return self.values[name].type

    def written(self, call: Step) -> list[str]:
        handler = self.registry.handler(call["handler"])
        return [arg for i, arg in enumerate(call["args"]) if arg and handler.operand(i).mutated]
