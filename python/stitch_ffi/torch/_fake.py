"""The shapes of results while PyTorch traces, when sizes may be symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._types import Type, dtype_name
from ..errors import Error

Infer = Callable[[list[Type]], list[Type]]
Axis = tuple[int, int]
"""The index of a tensor, and of one of its axes."""

_LARGE = 65521


def _hint(size: Any) -> int:
    """The size in the example that is being traced. Unlike `int`, this does not fix a symbol."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else None
    return int(size if hint is None else hint)


def _resized(types: Sequence[Type], axes: Sequence[Axis], size: int) -> list[Type]:
    return [
        Type(each.dtype, tuple(size if (i, j) in axes else old for j, old in enumerate(each.shape)))
        for i, each in enumerate(types)
    ]


def _matching_axes(
    infer: Infer, types: list[Type], axes: Sequence[Axis], sizes: set[int]
) -> list[Axis] | None:
    """The axes of results that are as long as `axes`, if nothing else changes with those."""
    usual = infer(types)
    try:
        tried = {size: infer(_resized(types, axes, size)) for size in sizes}
    except Error:
        return None
    every = [(i, j) for i, each in enumerate(usual) for j in range(len(each.shape))]
    matching = [
        (i, j)
        for i, j in every
        if all(results[i].shape[j : j + 1] == (size,) for size, results in tried.items())
    ]
    agrees = all(results == _resized(usual, matching, size) for size, results in tried.items())
    return matching if agrees and len(sizes) > 1 else None


def fake_results(infer: Infer, tensors: Sequence[Any], bounds: Mapping[Axis, int]) -> list[Any]:
    """`infer` takes only numbers. So a symbol is tried at a few sizes: it stays a symbol if results
    only ever copy it, and is fixed otherwise. `bounds` has limits, by negative axis."""
    types = [Type(dtype_name(each.dtype), tuple(map(_hint, each.shape))) for each in tensors]
    results = infer(types)
    symbols: dict[int, dict[Axis, Any]] = {}
    for i, tensor in enumerate(tensors):
        for j, size in enumerate(tensor.shape):
            if isinstance(size, torch.SymInt):
                symbols.setdefault(_hint(size), {})[i, j] = size

    shapes: list[list[Any]] = [list(each.shape) for each in results]
    for hint, axes in symbols.items():
        first, *others = axes.values()
        bound = min(bounds.get((i, j - tensors[i].ndim), _LARGE) for i, j in axes)
        sizes = {2, hint, min(hint + 1, bound), bound}
        matching = _matching_axes(infer, types, list(axes), sizes)
        for other in others if matching is not None else axes.values():
            torch._check(other == (hint if matching is None else first))
        for i, j in matching or ():
            shapes[i][j] = first
    device = tensors[0].device if tensors else "cpu"
    return [
        torch.empty(shape, dtype=getattr(torch, each.numpy_name), device=device)
        for shape, each in zip(shapes, results, strict=True)
    ]
