"""A `torch.library` operator for a handler or a program."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch

from .._function import Function, Results
from .._program import Program
from .._registry import Registry
from ..errors import InvalidArgumentError, UnsupportedError
from . import _rules
from ._recipe import SOURCES, Recipe, decode_values, encode_values
from ._schema import Schema


class Operator(Protocol):
    op: Any
    """The operator as `torch.ops` has it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class _Definition:
    """The functions that PyTorch calls, with the arguments of the schema."""

    def __init__(self, name: str, source: Function | Program) -> None:
        self.name, self.source = name, source
        is_program = isinstance(source, Program)
        self.schema = (
            Schema.of_program(source) if isinstance(source, Program) else Schema.of_function(source)
        )
        self.label = source.name if isinstance(source, Program) else source.handler.name
        self._spell = (lambda key: key.declared_name) if is_program else (lambda key: key.name)

    def _given(self, kwargs: Mapping[str, Any]) -> list[tuple[Any, Any]]:
        pairs = [(key, kwargs.get(key.name)) for key in self.schema.keywords]
        return [
            (key, decode_values(value)[key.name] if key.is_encoded else value)
            for key, value in pairs
            if value is not None
        ]

    def _describe(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Recipe, dict[str, Any], list[Any]]:
        flat, given = self.schema.flatten(args), self._given(kwargs)
        constants = {key.declared_name: value for key, value in given if not key.parameter}
        params = {key.declared_name: value for key, value in given if key.parameter}
        present = tuple(each is not None for each in flat)
        tensors = [each for each in flat if each is not None]
        return Recipe(self.name, encode_values(constants), present), params, tensors

    def run(self, *args: Any, **kwargs: Any) -> Any:
        values = {self._spell(key): value for key, value in self._given(kwargs)}
        with _rules.exportable(self.schema.flatten(args)) as arrays:
            written = self._compact_mutated(arrays)
            results = self.source(*arrays, **values)
            for original, copy in written:
                original.copy_(copy)
        if any(each is not None for each in arrays):
            return results
        return self.schema.pack([torch.from_numpy(each) for each in _rules.as_list(results)])

    def _compact_mutated(self, arrays: list[Any]) -> list[tuple[Any, Any]]:
        """Layouts are the compiler's to choose, so a strided operand is written through a copy."""
        written, declared = [], self.schema.tensors
        for index, each in enumerate(arrays):
            mutated = declared[min(index, len(declared) - 1)].mutated
            if mutated and each is not None and not each.is_contiguous():
                arrays[index] = each.contiguous()
                written.append((each, arrays[index]))
        return written

    def fake(self, *args: Any, **kwargs: Any) -> Any:
        return self.schema.pack(_rules.fake(*self._describe(args, kwargs)))

    def setup_context(
        self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None
    ) -> None:
        call = self._describe(inputs, keyword_only_inputs or {})
        _rules.remember_call(ctx, *call, _rules.as_list(output))

    def backward(self, ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        present, needs = ctx.recipe.present, self.schema.flatten(ctx.needs_input_grad)
        wrt = [bool(need) for need, flag in zip(needs, present, strict=True) if flag]
        made = iter(_rules.backward(ctx, wrt, cotangents))
        complete = self.schema.unflatten([next(made) if flag else None for flag in present])
        return complete[: len(ctx.needs_input_grad)]

    def vmap(self, info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        flat, axes = self.schema.flatten(args), self.schema.flatten(in_dims)
        if self.schema.mutated or self.schema.side_effects:
            results = self._each_element(flat, axes, info.batch_size, kwargs)
        else:
            given = [axis for axis, each in zip(axes, flat, strict=True) if each is not None]
            results = _rules.vmap(*self._describe(args, kwargs), given)
        return self.schema.pack(results), self.schema.pack([0] * len(results))

    def _each_element(
        self, flat: list[Any], axes: list[int | None], size: int, kwargs: Mapping[str, Any]
    ) -> list[Any]:
        """Through the operator itself, whose mutations and effects PyTorch knows of."""
        for declared, axis, each in zip(self.schema.tensors, axes, flat, strict=False):
            if declared.mutated and axis is None and each is not None:
                raise UnsupportedError(
                    f"{self.label} mutates {declared.name}, so it must be mapped"
                )
        op, rows = getattr(torch.ops.stitch, self.name), []
        for index in range(size):
            pairs = zip(flat, axes, strict=True)
            element = [each if axis is None else each.select(axis, index) for each, axis in pairs]
            rows.append(_rules.as_list(op(*self.schema.unflatten(element), **kwargs)))
        return [torch.stack(column) for column in zip(*rows, strict=True)]


def _keep_effects(op: Any, overload: Any) -> None:
    if hasattr(op, "register_effect"):
        op.register_effect(torch.library.EffectType.ORDERED)
    torch.fx.node.has_side_effect(overload)


def _register(definition: _Definition) -> Any:
    schema = definition.schema
    op = torch.library.custom_op(
        f"stitch::{definition.name}",
        definition.run,
        mutates_args=schema.mutated,
        schema=str(schema),
    )
    op.op = getattr(torch.ops.stitch, definition.name).default
    op.register_fake(definition.fake)
    op.register_vmap(definition.vmap)
    if schema.result_count and not schema.mutated:
        op.register_autograd(definition.backward, setup_context=definition.setup_context)
    if schema.side_effects:
        _keep_effects(op, op.op)
    return op


def _adapted(op: Any, schema: Schema) -> Callable[..., Any]:
    """For what a schema cannot say: operands with a star, bytes and dictionaries."""
    encoded = [key.name for key in schema.keywords if key.is_encoded]
    is_variadic, fixed = schema.is_variadic, len(schema.tensors) - 1

    def call(*args: Any, **kwargs: Any) -> Any:
        for name in encoded:
            if kwargs.get(name) is not None:
                kwargs[name] = _encode_constant(name, kwargs[name])
        return (
            op(*args[:fixed], list(args[fixed:]), **kwargs) if is_variadic else op(*args, **kwargs)
        )

    call.__dict__["op"] = op.op
    return call if encoded or is_variadic else op


def _encode_constant(name: str, value: object) -> str:
    return encode_values({name: value})


torch.compiler.assume_constant_result(_encode_constant)


def _identify(source: Function | Program) -> tuple[str, str]:
    """A name for people, and text that tells apart all that a registry could give that name."""
    if isinstance(source, Program):
        return "program", source.dumps()
    plain = source.results is None and not source.metadata
    return source.handler.name, "" if plain else repr((source.results, source.metadata))


_operators: dict[tuple[Registry, str, str], Operator] = {}
_lock = threading.Lock()


def _define(source: Function | Program, title: str, details: str) -> Operator:
    """A name is the same in each process, so that what PyTorch caches or exports finds it."""
    name = re.sub(r"\W", "_", title, flags=re.ASCII)
    name += f"_{hashlib.sha256(details.encode()).hexdigest()[:12]}" if details else ""
    while name in SOURCES:
        name += "_"
    definition = _Definition(name, source)
    operator: Any = _adapted(_register(definition), definition.schema)
    SOURCES[name] = source
    if isinstance(source, Function):
        operator.__doc__, operator.__signature__ = source.__doc__, source.handler.signature
    return operator  # type: ignore[no-any-return]


def function(
    source: str | Function | Program,
    *,
    registry: Registry | None = None,
    results: Results = None,
    metadata: Mapping[str, object] | None = None,
) -> Operator:
    """A handler, or a whole program, as one operator. The keywords are those of
    `stitch_ffi.function`, and go with a handler's name."""
    if isinstance(source, str):
        source = Function(source, registry=registry, results=results, metadata=metadata)
    elif (registry, results, metadata) != (None, None, None):
        raise InvalidArgumentError("registry, results and metadata go only with a handler's name")
    key = (source.registry, *_identify(source))
    with _lock:
        if key not in _operators:
            _operators[key] = _define(source, *key[1:])
        return _operators[key]
