"""Giving a call and its arguments one place in a mesh. JAX has renamed these parts over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import mlir

from ..errors import UnsupportedError


def _varying_axes(array: Any) -> frozenset[str]:
    kind = jax.typeof(array)
    manual = getattr(kind, "manual_axis_type", None)
    return frozenset(kind.vma if manual is None else manual.varying)


def _vary(array: Any, axes: frozenset[str]) -> Any:
    if not axes:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, tuple(sorted(axes)), to="varying")
    return jax.lax.pvary(array, tuple(sorted(axes)))


def _whole(array: Any) -> Any:
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    reshard = getattr(jax.sharding, "reshard", None) or jax.experimental.shard.reshard
    return reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))


def aligned(args: Sequence[Any]) -> list[Any]:
    """Gathers what is sharded over explicit axes and, in `shard_map`, makes all arguments vary
    alike. Both happen in JAX's own terms, so that it sums and scatters their gradients."""
    axes = [_varying_axes(arg) for arg in args]
    every = frozenset[str]().union(*axes)
    return [_vary(_whole(arg), every - own) for arg, own in zip(args, axes, strict=True)]


def check_placement_of_effect(context: Any, name: str) -> None:
    """XLA's partitioner places no side effect, and drops a sharding that a custom call states."""
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        is_placed = all(size == 1 or axis in context.manual_axes for axis, size in sizes.items())
    else:
        is_placed = not isinstance(context, mlir.ShardingContext) or context.num_devices == 1
    if not is_placed:
        raise UnsupportedError(
            f"{name} has side effects, so on several devices it needs a shard_map around it, "
            "which must map all axes of its mesh"
        )
