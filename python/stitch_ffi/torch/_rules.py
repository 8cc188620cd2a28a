"""Running, tracing, differentiating and mapping a computation, on flat lists of tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from .._items import Part, read_items
from .._program import Program
from .._types import Type
from ..errors import UnsupportedError
from ._computation import SOURCES, Computation, label_of
from ._encoding import decode_values, encode_values
from ._fake import fake_results

Tensors = Sequence[Any]


@contextlib.contextmanager
def exportable(tensors: Tensors) -> Iterator[list[Any]]:
    """PyTorch exports a tensor only if it needs no gradient, and its device is the current one."""
    gpu = next((each.device for each in tensors if each is not None and each.is_cuda), None)
    with torch.cuda.device(gpu) if gpu else contextlib.nullcontext():
        yield [
            each if each is None or not each.requires_grad else each.detach() for each in tensors
        ]


def as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def fake(computation: Computation, params: Mapping[str, object], tensors: Tensors) -> list[Any]:
    def infer(types: list[Type]) -> list[Type]:
        return [each.type for each in computation.program(types, params).outputs]

    source = SOURCES.get(computation.source)
    inputs = read_items(source.handle, Part.INPUTS) if isinstance(source, Program) else ()
    bounds = {
        (i, axis - len(each.sizes)): bound
        for i, each in enumerate(inputs)
        for axis, (size, bound) in enumerate(zip(each.sizes, each.type.shape, strict=True))
        if size
    }
    return fake_results(infer, tensors, bounds)


def save_call(
    ctx: Any,
    computation: Computation,
    params: Mapping[str, object],
    tensors: Tensors,
    results: Tensors,
) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, *results)
    ctx.computation, ctx.params = computation, encode_values(params)


def backward(ctx: Any, wrt: Sequence[bool], cotangents: Tensors) -> list[Any]:
    """A cotangent, or None, for each tensor of the call."""
    saved = ctx.saved_tensors
    of = [
        each is not None and (result.is_floating_point() or result.is_complex())
        for each, result in zip(cotangents, saved[len(wrt) :], strict=True)
    ]
    if not any(of) or not any(wrt):
        return [None] * len(wrt)
    # PyTorch's complex cotangents are the conjugates of a plain transpose's.
    given = [each.conj() for each, flag in zip(cotangents, of, strict=True) if flag]
    computation, tensors = ctx.computation.then("gradient", wrt, of), [*saved, *given]
    run = functools.partial(derived, str(computation), ctx.params)
    if needs_transformable():
        made = iter(transformable(run, computation, decode_values(ctx.params), tensors))
    else:
        made = iter(run(tensors))
    return [next(made).conj() if flag else None for flag in wrt]


def needs_transformable() -> bool:
    """The gradient that `torch.library` registers serves plain autograd alone: `torch.func.grad`
    fails on it, and forward mode takes its tangents for zero."""
    if forward_ad._current_level >= 0:
        return True
    if torch.compiler.is_compiling():
        return False
    layers = torch._C._functorch.get_interpreter_stack() or ()
    return any(each.key() == torch._C._functorch.TransformType.Grad for each in layers)


def _refuse_forward_mode(label: str) -> NoReturn:
    raise UnsupportedError(f"{label} has no derivative in forward mode")


def refuse_tangents(label: str, tensors: Tensors) -> None:
    if any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        _refuse_forward_mode(label)


@dataclass(frozen=True)
class _Call:
    run: Callable[[list[Any]], list[Any]]
    computation: Computation
    params: Mapping[str, object]


class _Transformable(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(call: _Call, *tensors: Any) -> tuple[Any, ...]:
        return tuple(call.run(list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        save_call(ctx, inputs[0].computation, inputs[0].params, inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        return None, *backward(ctx, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        _refuse_forward_mode(label_of(SOURCES[ctx.computation.source]))


def transformable(
    run: Callable[[list[Any]], list[Any]],
    computation: Computation,
    params: Mapping[str, object],
    tensors: Tensors,
) -> list[Any]:
    """`run(tensors)`, which does the computation, in a form that `torch.func` differentiates."""
    return list(_Transformable.apply(_Call(run, computation, params), *tensors))


def batch_first(tensors: Tensors, axes: Sequence[int | None]) -> list[Any]:
    pairs = zip(tensors, axes, strict=True)
    return [each if axis is None else each.movedim(axis, 0) for each, axis in pairs]


def vmap(
    computation: Computation,
    params: Mapping[str, object],
    tensors: Tensors,
    axes: Sequence[int | None],
) -> list[Any]:
    mapped = computation.then("batch", [axis is not None for axis in axes])
    return list(derived(str(mapped), encode_values(params), batch_first(tensors, axes)))


def _run_derived(computation: str, params: str, tensors: Tensors) -> list[Any]:
    values = decode_values(params)
    program = Computation.parse(computation).program_to_run([*map(Type.of, tensors)], values)
    with exportable(tensors) as arrays:
        return as_list(program(*arrays, **values))


def _save_derived(ctx: Any, inputs: tuple[str, str, Tensors], output: Tensors) -> None:
    save_call(ctx, Computation.parse(inputs[0]), decode_values(inputs[1]), inputs[2], output)


def _vmap_derived(
    _info: object, in_dims: Sequence[Any], computation: str, params: str, tensors: Tensors
) -> tuple[list[Any], list[int]]:
    results = vmap(Computation.parse(computation), decode_values(params), tensors, in_dims[2])
    return results, [0] * len(results)


derived = torch.library.custom_op(
    "stitch::derived",
    _run_derived,
    mutates_args=(),
    # Exported programs hold the names of these arguments.
    schema="(str recipe, str params, Tensor[] tensors) -> Tensor[]",
)
"""Every gradient and batch of every operator, to any depth."""
derived.register_fake(
    lambda computation, params, tensors: fake(
        Computation.parse(computation), decode_values(params), tensors
    )
)
derived.register_autograd(
    lambda ctx, cotangents: (None, None, backward(ctx, ctx.needs_input_grad[2], cotangents)),
    setup_context=_save_derived,
)
derived.register_vmap(_vmap_derived)
