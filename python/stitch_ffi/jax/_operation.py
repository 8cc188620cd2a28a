"""What one custom call runs: a program with fixed sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from .. import _jax
from .._program import Port, Program
from .._registry import Registry
from .._steps import rebuild

VmapMethod = Literal[
    "sequential", "sequential_unrolled", "expand_dims", "broadcast_all", "legacy_vectorized"
]


@dataclass(frozen=True)
class Operation:
    """Its arguments are the inputs and then the `traced` parameters. Its results are the outputs
    and then the new value of each mutated input.

    JAX's caches compare operations, and these compare the text of their programs. So attributes
    that Python takes for equal, such as 0.0 and -0.0, stay apart.
    """

    text: str
    name: str
    registry: Registry
    traced: tuple[str, ...]
    vmap_method: VmapMethod | None
    program: Program = field(compare=False)

    @classmethod
    def of(
        cls, program: Program, traced: Sequence[str], vmap_method: VmapMethod | None
    ) -> Operation:
        text = program.dumps()
        return cls(text, program.name, program.registry, tuple(traced), vmap_method, program)

    @cached_property
    def mutated(self) -> tuple[int, ...]:
        return tuple(index for index, port in enumerate(self.program.inputs) if port.mutated)

    @cached_property
    def results(self) -> tuple[Port, ...]:
        return self.program.outputs + tuple(self.program.inputs[index] for index in self.mutated)

    @cached_property
    def has_side_effects(self) -> bool:
        return _jax.summarise_calls(self.program.handle)[0]

    def __repr__(self) -> str:
        return self.name


def under_metadata(program: Program, pairs: Mapping[str, str]) -> Program:
    """The program with these pairs on every call. A call's own pairs win."""
    return rebuild(program, call_metadata=pairs) if pairs else program
