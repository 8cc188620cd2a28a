"""Applying an operation, with its gradient as one more operation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from .. import transforms
from .._steps import rebuild
from ..errors import UnsupportedError
from ._operation import Operation
from ._primitive import call_p
from ._sharding import aligned


@functools.lru_cache(maxsize=256)
def _backward_operation(
    operation: Operation, wanted: tuple[bool, ...], given: tuple[bool, ...]
) -> Operation:
    program = operation.program
    if operation.mutated:
        program = rebuild(program, outputs=[port.name for port in operation.results])
    # Any other method was chosen for the forward handlers, and need not suit their gradients.
    is_loop = operation.vmap_method in ("sequential", "sequential_unrolled")
    method = operation.vmap_method if is_loop else None
    return Operation.of(transforms.gradient(program, wanted, given), operation.traced, method)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(operation: Operation, *args: Any) -> list[Any]:
    return [*call_p.bind(*args, operation=operation)]


def _forward(operation: Operation, *primals: Any) -> tuple[list[Any], Any]:
    count = len(operation.program.inputs)
    for name, primal in zip(operation.traced, primals[count:], strict=True):
        if primal.perturbed:
            raise UnsupportedError(f'{operation.name} has no gradient for its parameter "{name}"')
    args = [primal.value for primal in primals]
    results = _differentiable(operation, *args)
    # Residuals hold only arrays, so these flags travel as their structure.
    wanted = [() if primal.perturbed else None for primal in primals[:count]]
    return results, (args[:count], results, args[count:], wanted)


def _backward(operation: Operation, residuals: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
    inputs, results, parameters, marks = residuals
    wanted = tuple(
        mark is not None and port.type.is_inexact
        for mark, port in zip(marks, operation.program.inputs, strict=True)
    )
    given = tuple(
        port.type.is_inexact and not isinstance(cotangent, SymbolicZero)
        for cotangent, port in zip(cotangents, operation.results, strict=True)
    )
    # Not None: JAX 0.7 demands the same structure each time that it runs the rule of one trace.
    zeros = [zero_from_primal(each, symbolic_zeros=True) for each in (*inputs, *parameters)]
    if not any(wanted) or not any(given):
        return tuple(zeros)
    cotangents = [cotangent for cotangent, flag in zip(cotangents, given, strict=True) if flag]
    backward = _backward_operation(operation, wanted, given)
    found = iter(apply(backward, *inputs, *results, *cotangents, *parameters))
    return tuple(next(found) if flag else zero for flag, zero in zip_longest(wanted, zeros))


_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def apply(operation: Operation, *args: Any) -> list[Any]:
    """It is jitted so that a call outside of `jit` takes JAX's fast path."""
    return [*_differentiable(operation, *aligned(args))]
