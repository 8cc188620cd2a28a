"""What PyTorch calls for one operator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._function import Function
from .._program import Program
from ..errors import UnsupportedError
from . import _rules
from ._computation import Computation, label_of
from ._encoding import decode_values, encode_values
from ._schema import Schema


class Definition:
    """The functions that PyTorch calls, with the arguments of the schema."""

    def __init__(self, name: str, source: Function | Program) -> None:
        self.name, self.source = name, source
        self.schema = (
            Schema.of_program(source) if isinstance(source, Program) else Schema.of_function(source)
        )
        self.label = label_of(source)
        # The schema renames some keywords that the source takes as they are.
        keywords = self.schema.keywords
        own_names = (
            [key.declared_name for key in keywords]
            if isinstance(source, Program)
            else source.handler.python_names[len(self.schema.tensors) :]
        )
        self._own_names = dict(zip(keywords, own_names, strict=False))

    @property
    def op(self) -> Any:
        return getattr(torch.ops.stitch, self.name).default

    def _given(self, kwargs: Mapping[str, Any]) -> list[tuple[Any, Any]]:
        pairs = [(key, kwargs.get(key.name)) for key in self.schema.keywords]
        return [
            (key, decode_values(value)[key.name] if key.is_encoded else value)
            for key, value in pairs
            if value is not None
        ]

    def _describe(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Computation, dict[str, Any], list[Any]]:
        flat, given = self.schema.flatten(args), self._given(kwargs)
        constants = {key.declared_name: value for key, value in given if not key.parameter}
        params = {key.declared_name: value for key, value in given if key.parameter}
        present = tuple(each is not None for each in flat)
        tensors = [each for each in flat if each is not None]
        return Computation(self.name, encode_values(constants), present), params, tensors

    def run(self, *args: Any, **kwargs: Any) -> Any:
        values = {self._own_names[key]: value for key, value in self._given(kwargs)}
        with _rules.exportable(self.schema.flatten(args)) as arrays:
            written = self._compact_mutated(arrays)
            results = self.source(*arrays, **values)
            for original, copy in written:
                original.copy_(copy)
        if any(each is not None for each in arrays):
            return results
        return self.schema.pack([torch.from_numpy(each) for each in _rules.as_list(results)])

    def run_transformable(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The operator, where `_rules.needs_transformable`."""
        named = [each.name for each in self.schema.tensors[len(args) :]]
        keywords = {name: value for name, value in kwargs.items() if name not in named}
        args = (*args, *map(kwargs.get, named))
        if not self.schema.is_functional or len(args) > len(self.schema.tensors):
            _rules.refuse_tangents(self.label, self.schema.flatten(args))
            return self.op(*args, **keywords)
        computation, params, tensors = self._describe(args, keywords)

        def run(given: Sequence[Any]) -> list[Any]:
            return _rules.as_list(self.op(*self._spread(computation, given), **keywords))

        return self.schema.pack(_rules.transformable(run, computation, params, tensors))

    def _spread(self, computation: Computation, values: Sequence[Any]) -> tuple[Any, ...]:
        """The schema's arguments, from a value for each operand that is present."""
        rest = iter(values)
        return self.schema.unflatten([next(rest) if flag else None for flag in computation.present])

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
        _rules.save_call(ctx, *call, _rules.as_list(output))

    def backward(self, ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        present, needs = ctx.computation.present, self.schema.flatten(ctx.needs_input_grad)
        wrt = [bool(need) for need, flag in zip(needs, present, strict=True) if flag]
        complete = self._spread(ctx.computation, _rules.backward(ctx, wrt, cotangents))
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
        pairs, rows = list(zip(flat, axes, strict=True)), []
        if not size:
            one = [
                x if axis is None else x.new_empty(x.movedim(axis, 0).shape[1:])
                for x, axis in pairs
            ]
            results = _rules.fake(*self._describe(self.schema.unflatten(one), kwargs))
            return [each.new_empty(0, *each.shape) for each in results]
        for index in range(size):
            element = [each if axis is None else each.select(axis, index) for each, axis in pairs]
            rows.append(_rules.as_list(self.op(*self.schema.unflatten(element), **kwargs)))
        return [torch.stack(column) for column in zip(*rows, strict=True)]
