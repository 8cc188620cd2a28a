"""The one primitive, which runs an operation: its types, effect and batching."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax._src import dispatch, effects  # no public way gives an eager call or an ordered effect
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from .. import transforms
from .._types import numpy_dtype
from ..transforms._batching import has_sequential_call
from ._loading import TARGET, register_target
from ._lowering import lower
from ._operation import Operation

# A call that cannot be batched is repeated inside one graph, as long as that stays this small.
_MOST_UNROLLED_CALLS = 1024


@dataclass(frozen=True)
class StitchEffect(effects.Effect):
    """Exported functions hold the name of this class."""


_EFFECT = StitchEffect()

call_p = Primitive(TARGET)
call_p.multiple_results = True


def _types(*args: Any, operation: Operation) -> tuple[list[Any], set[object]]:
    """Results are whole on each device, and vary over the manual axes that the arguments do."""
    like = args[0] if args else jax.core.ShapedArray((), bool)
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    results = [
        like.update(shape=shape, dtype=numpy_dtype(dtype), weak_type=False, sharding=whole)
        for dtype, shape in (port.type for port in operation.results)
    ]
    return results, {_EFFECT} if operation.has_side_effects else set()


@functools.lru_cache(maxsize=256)
def _batched(operation: Operation, mapped: tuple[bool, ...], size: int) -> Operation | None:
    """One operation for the whole batch, or None if a loop is called for."""
    program, method = operation.program, operation.vmap_method
    inputs, parameters = mapped[: len(program.inputs)], mapped[len(program.inputs) :]
    if any(parameters) or method in ("sequential", "sequential_unrolled") or not size:
        return None
    unrolls_well = len(program.calls) > 1 and size * len(program.calls) <= _MOST_UNROLLED_CALLS
    if not unrolls_well and has_sequential_call(program, inputs, method):
        return None
    return Operation.of(transforms.batch(program, inputs, size, method), operation.traced, method)


def _loop(operation: Operation, args: Sequence[Any], mapped: Sequence[bool]) -> Any:
    def step(_: None, rows: list[Any]) -> tuple[None, Any]:
        element = [arg if row is None else row for arg, row in zip(args, rows, strict=True)]
        return None, call_p.bind(*element, operation=operation)

    stacked = [arg if flag else None for arg, flag in zip(args, mapped, strict=True)]
    unroll = operation.vmap_method == "sequential_unrolled" and len(args[mapped.index(True)]) > 0
    return jax.lax.scan(step, None, stacked, unroll=unroll)[1]


def _needs_axis(operation: Operation) -> Sequence[int]:
    """The inputs that JAX broadcasts: each element mutates a copy of its own."""
    program = operation.program
    rules: set[str] = {program.registry.handler(call.handler).batching for call in program.calls}
    rules = {operation.vmap_method} if operation.vmap_method else rules
    return range(len(program.inputs)) if rules == {"broadcast_all"} else operation.mutated


def _batch(args: Sequence[Any], axes: Sequence[int | None], *, operation: Operation) -> Any:
    size = next(arg.shape[axis] for arg, axis in zip(args, axes, strict=True) if axis is not None)
    needed = _needs_axis(operation)
    mapped = tuple(axis is not None or index in needed for index, axis in enumerate(axes))
    args = [
        batching.bdim_at_front(arg, axis, size) if flag else arg
        for arg, axis, flag in zip(args, axes, mapped, strict=True)
    ]
    whole = _batched(operation, mapped, size)
    results = call_p.bind(*args, operation=whole) if whole else _loop(operation, args, mapped)
    return results, [0] * len(results)


def _register() -> None:
    register_target()
    for allowed in (
        effects.lowerable_effects,
        effects.ordered_effects,
        effects.shardable_ordered_effects,
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
    ):
        allowed.add_type(StitchEffect)
    call_p.def_impl(functools.partial(dispatch.apply_primitive, call_p))
    call_p.def_effectful_abstract_eval(_types)
    batching.primitive_batchers[call_p] = _batch
    for platform in ("cpu", "cuda"):
        mlir.register_lowering(call_p, functools.partial(lower, platform, _EFFECT), platform)


_register()
