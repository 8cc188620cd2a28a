"""A `torch.library` operator for a handler or a program."""

from __future__ import annotations

import hashlib
import importlib
import re
from collections.abc import Mapping
from typing import Any, Self

import torch

from .._callable import signature_property
from .._function import Function, Results
from .._locks import ModuleLock
from .._program import Program
from .._registry import Registry
from ..errors import InvalidArgumentError, TypeMismatchError
from . import _rules
from ._computation import SOURCES
from ._definition import Definition
from ._encoding import encode_values


def _encode_constant(name: str, value: object) -> str:
    return encode_values({name: value})


torch.compiler.assume_constant_result(_encode_constant)


def _mutation_with_side_effects_needs_a_newer_pytorch(op: Any, args: Any, kwargs: Any) -> Any:
    """Under `fullgraph=True`, this name is all that the error can say."""
    return op(*args, **kwargs)


_run_between_graphs = torch.compiler.disable(_mutation_with_side_effects_needs_a_newer_pytorch)


class Operator(torch.library.CustomOpDef):
    """What `function` gives. `op` is the operator as `torch.ops` has it."""

    op: Any
    __name__: str
    _definition: Definition
    _encoded: tuple[str, ...]
    _tail_start: int | None
    _breaks_graph = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Adds what a schema cannot say: operands with a star, bytes and dictionaries."""
        for name in self._encoded:
            if kwargs.get(name) is not None:
                kwargs[name] = _encode_constant(name, kwargs[name])
        if self._tail_start is not None:
            args = (*args[: self._tail_start], list(args[self._tail_start :]))
        if _rules.needs_transformable():
            return self._definition.run_transformable(args, kwargs)
        if self._breaks_graph:
            return _run_between_graphs(self.op, args, kwargs)
        return self.op(*args, **kwargs)

    @signature_property
    def __signature__(self) -> Any:
        return self._definition.schema.signature(self._definition.source)

    def __reduce__(self) -> tuple[Any, ...]:
        return function, (self._definition.source,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<stitch_ffi.torch.Operator {self.__name__}{self.__signature__}>"


def _keep_effects(operator: Operator) -> None:
    if hasattr(operator, "register_effect"):
        operator.register_effect(torch.library.EffectType.ORDERED)
    elif operator._definition.schema.mutated:
        # The private way of older releases refuses it, and unmarked calls would be dropped.
        operator._breaks_graph = True
    else:
        effects = importlib.import_module("torch._higher_order_ops.effects")
        effects._register_effectful_op(operator.op, effects._EffectType.ORDERED)
    torch.fx.node.has_side_effect(operator.op)


def _register(definition: Definition) -> Operator:
    schema, name = definition.schema, f"stitch::{definition.name}"
    made: Any = torch.library.custom_op(
        name, definition.run, mutates_args=schema.mutated, schema=str(schema)
    )
    made.__class__ = Operator  # custom_op takes no class, and opcheck takes no wrapper
    operator: Operator = made
    operator.__name__ = definition.label
    operator.op, operator._definition = definition.op, definition
    operator._encoded = tuple(key.name for key in schema.keywords if key.is_encoded)
    operator._tail_start = len(schema.tensors) - 1 if schema.is_variadic else None
    operator.register_fake(definition.fake)
    operator.register_vmap(definition.vmap)
    if schema.is_functional:
        operator.register_autograd(definition.backward, setup_context=definition.setup_context)
    if schema.side_effects:
        _keep_effects(operator)
    return operator


def _identify(source: Function | Program) -> tuple[str, str]:
    """A name for people, and text that tells apart all that a registry could give that name."""
    if isinstance(source, Program):
        return "program", source.dumps()
    plain = source.results is None and not source.metadata
    return source.handler.name, "" if plain else repr((source.results, source.metadata))


_operators: dict[tuple[Registry, str, str], Operator] = {}
_lock = ModuleLock()


def _define(source: Function | Program, title: str, details: str) -> Operator:
    """A name is the same in each process, so that what PyTorch caches or exports finds it."""
    name = re.sub(r"\W", "_", title, flags=re.ASCII)
    name += f"_{hashlib.sha256(details.encode()).hexdigest()[:12]}" if details else ""
    while name in SOURCES:
        name += "_"
    operator = _register(Definition(name, source))
    SOURCES[name] = source
    operator.__doc__ = source.__doc__ if isinstance(source, Function) else repr(source)
    return operator


def function(
    target: str | Function | Program,
    *,
    registry: Registry | None = None,
    results: Results = None,
    metadata: Mapping[str, object] | None = None,
) -> Operator:
    """A handler, or a whole program, as one operator. The keywords are those of
    `stitch_ffi.function`, and go with a handler's name."""
    if isinstance(target, str):
        target = Function(target, registry=registry, results=results, metadata=metadata)
    elif not isinstance(target, Function | Program):
        raise TypeMismatchError(f"got {target!r}, expected a handler's name or a Program")
    elif (registry, results, metadata) != (None, None, None):
        raise InvalidArgumentError("registry, results and metadata go only with a handler's name")
    key = (target.registry, *_identify(target))
    with _lock():
        if key not in _operators:
            _operators[key] = _define(target, *key[1:])
        return _operators[key]
