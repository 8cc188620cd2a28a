"""The arguments of an operator, from a handler's descriptor or a program's ports."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .._function import Function
from .._handler import unique_names
from .._program import Program
from ..errors import InvalidArgumentError

# Bytes and dictionaries, which schemas lack, travel as the text of `encode_values`.
_SCHEMA_TYPES = {
    "string": "str",
    "ints": "int[1]",
    "floats": "float[]",
    "bytes": "str",
    "dict": "str",
}


@dataclass(frozen=True)
class TensorArgument:
    name: str
    mutated: bool = False
    optional: bool = False
    variadic: bool = False


@dataclass(frozen=True)
class Keyword:
    name: str
    declared_name: str
    type: str
    parameter: bool
    required: bool = False

    @property
    def is_encoded(self) -> bool:
        return self.type in ("bytes", "dict")


def _identifiers(names: Iterable[str]) -> list[str]:
    """To PyTorch, a keyword `out` is a tensor for the result."""
    plain = (re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in names)
    return unique_names(plain, [*keyword.kwlist, "out", "self"])


@dataclass(frozen=True)
class Schema:
    tensors: tuple[TensorArgument, ...]
    keywords: tuple[Keyword, ...]
    result_count: int
    side_effects: bool

    @classmethod
    def of_function(cls, function: Function) -> Schema:
        handler, stated = function.handler, function.results
        if stated is None and handler.needs_results:
            raise InvalidArgumentError(f"{handler.name} does not tell its results: give results=")
        names = iter(_identifiers(handler.python_names))
        return cls(
            tuple(
                TensorArgument(next(names), each.mutated, each.optional, each.variadic)
                for each in handler.operands
            ),
            tuple(
                Keyword(next(names), each.name, each.type, each.parameter, each.required)
                for each in handler.attributes
            ),
            stated
            if isinstance(stated, int)
            else len(handler.results if stated is None else stated),
            handler.side_effects,
        )

    @classmethod
    def of_program(cls, program: Program) -> Schema:
        kinds = [(name, type(value).__name__, True) for name, value in program.params.items()]
        kinds += [(name, "int", False) for name in program.free_dims]
        declared = [each.name for each in program.inputs] + [kind[0] for kind in kinds]
        names = iter(_identifiers(declared))
        return cls(
            tuple(TensorArgument(next(names), each.mutated) for each in program.inputs),
            tuple(Keyword(next(names), *kind) for kind in kinds),
            len(program.outputs),
            any(each.side_effects for each in program.calls),
        )

    def signature(self, source: Function | Program) -> inspect.Signature:
        names = [each.name for each in self.tensors + self.keywords]
        make = inspect.Parameter
        if isinstance(source, Function):
            pairs = zip(names, source.handler.signature.parameters.values(), strict=True)
            return inspect.Signature([each.replace(name=name) for name, each in pairs])
        defaults = {**source.dims, **source.params}
        return inspect.Signature(
            [make(each.name, make.POSITIONAL_OR_KEYWORD) for each in self.tensors]
            + [
                make(key.name, make.KEYWORD_ONLY, default=defaults[key.declared_name])
                for key in self.keywords
            ]
        )

    @property
    def mutated(self) -> list[str]:
        return [each.name for each in self.tensors if each.mutated]

    def __str__(self) -> str:
        """A keyword's default is None, which leaves the true one to the library."""
        parts = []
        for index, each in enumerate(self.tensors):
            alias = f"(a{index}!)" if each.mutated else ""
            kind = "[]" if each.variadic else "?" if each.optional else ""
            last = all(later.optional and not later.variadic for later in self.tensors[index:])
            parts.append(f"Tensor{alias}{kind} {each.name}{'=None' if last else ''}")
        parts += ["*"] * bool(self.keywords)
        for key in self.keywords:
            kind = _SCHEMA_TYPES.get(key.type, key.type)
            parts.append(f"{kind} {key.name}" if key.required else f"{kind}? {key.name}=None")
        results = ", ".join(["Tensor"] * self.result_count)
        return f"({', '.join(parts)}) -> {results if self.result_count == 1 else f'({results})'}"

    def flatten(self, args: Sequence[Any]) -> list[Any]:
        """One entry for each operand, with None for one that is left out."""
        padded: list[Any] = [*args, *[None] * (len(self.tensors) - len(args))]
        return [*padded[:-1], *padded[-1]] if self.is_variadic else padded

    def unflatten(self, flat: Sequence[Any]) -> tuple[Any, ...]:
        fixed = len(self.tensors) - 1
        return (*flat[:fixed], list(flat[fixed:])) if self.is_variadic else tuple(flat)

    @property
    def is_variadic(self) -> bool:
        return bool(self.tensors) and self.tensors[-1].variadic

    @property
    def is_functional(self) -> bool:
        """Whether PyTorch accepts a gradient for it."""
        return bool(self.result_count) and not self.mutated

    def pack(self, results: Sequence[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None
