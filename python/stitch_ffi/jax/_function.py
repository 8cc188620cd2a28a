"""From the arguments of a Python call to an operation and its arrays."""

from __future__ import annotations

import abc
import contextlib
import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np

from .. import transforms
from .._attributes import attribute_key
from .._function import Function, add_to_cache
from .._handler import unique_names
from .._hooks import number, refuse_keyword
from .._program import Program, describe_inputs
from .._scope import current_metadata
from .._steps import rebuild
from .._types import Type, dtype_name, numpy_dtype
from ..errors import InvalidArgumentError, TypeMismatchError, UnsupportedError
from ._gradient import apply
from ._operation import Operation, VmapMethod, under_metadata

_PLACEHOLDERS = {"bool": False, "int": 0, "float": 0.0}


def _type_of(array: Any, title: str) -> Type:
    """The type that JAX gives it, which may have fewer bits than it came with."""
    kind = None
    with contextlib.suppress(TypeError):
        kind = jax.typeof(array)
    if not isinstance(kind, jax.core.ShapedArray):
        raise TypeMismatchError(f"{title} got a {type(array).__name__}, expected an array")
    if not all(isinstance(size, int) for size in kind.shape):
        raise UnsupportedError(f"{title} got the symbolic shape {kind.shape}, expected fixed sizes")
    return Type(dtype_name(kind.dtype), kind.shape)


def _as_scalar(name: str, array: Any) -> Any:
    """Widens a parameter to a dtype that the handler reads."""
    wider = {"b": np.bool_, "i": np.int32, "u": np.uint32}.get(array.dtype.kind)
    wider = np.float32 if jnp.issubdtype(array.dtype, jnp.floating) else wider
    if array.shape or not wider or array.dtype == np.uint64:
        raise TypeMismatchError(
            f'the parameter "{name}" is {jax.typeof(array).str_short()}, expected a scalar: '
            "a bool, a float or an integer within i64"
        )
    return array.astype(wider) if array.dtype.itemsize < np.dtype(wider).itemsize else array


def _check_width(program: Program) -> None:
    for port in program.inputs + program.outputs:
        dtype = numpy_dtype(port.type.dtype)
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeMismatchError(
                f'"{port.name}" of {program.name} is {port.type}, which needs jax_enable_x64'
            )


class JaxFunction(abc.ABC):
    """What `function` returns."""

    def __init__(
        self, target: Function | Program, name: str, doc: str, vmap_method: VmapMethod | None
    ) -> None:
        if vmap_method not in (None, *get_args(VmapMethod)):
            known = ", ".join(get_args(VmapMethod))
            raise InvalidArgumentError(f"vmap_method is {vmap_method!r}, expected one of {known}")
        self.__name__ = self.__qualname__ = name
        self.__doc__, self._target, self._vmap_method = doc, target, vmap_method
        self._operations: dict[object, Operation] = {}

    @abc.abstractmethod
    def _sort(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arrays, with None for one that is left out, and the other arguments by name."""

    @abc.abstractmethod
    def _program(
        self, types: Sequence[Type | None], fixed: Mapping[str, Any], traced: Sequence[str]
    ) -> Program:
        """The program for arrays of these types, which has each of `traced` as a parameter."""

    @abc.abstractmethod
    def _is_parameter(self, name: str) -> bool: ...

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays, settings = self._sort(args, kwargs)
        traced = {
            name: _as_scalar(name, value)
            for name, value in settings.items()
            if isinstance(value, jax.Array) and self._is_parameter(name)
        }
        fixed = {name: self._fixed(name, settings[name]) for name in settings if name not in traced}
        types = tuple(None if each is None else _type_of(each, self.__name__) for each in arrays)
        operation = self._operation(types, fixed, tuple(traced))
        results = apply(operation, *(each for each in arrays if each is not None), *traced.values())
        return results[0] if len(results) == 1 else tuple(results) or None

    def _fixed(self, name: str, value: Any) -> Any:
        if isinstance(value, jax.core.Tracer):
            raise TypeMismatchError(
                f"{self.__name__}: {name} is traced, which only a parameter may be; make it static"
            )
        return np.asarray(value) if isinstance(value, jax.Array) else value

    def _operation(
        self, types: tuple[Type | None, ...], fixed: Mapping[str, Any], traced: tuple[str, ...]
    ) -> Operation:
        pairs = current_metadata()
        bits = fixed and attribute_key(fixed)
        key = (types, bits or "", traced, *pairs.items(), jax.config.jax_enable_x64)
        if known := self._operations.get(key):
            return known
        program = under_metadata(self._program(types, fixed, traced), pairs)
        _check_width(program)
        return add_to_cache(self._operations, key, Operation.of(program, traced, self._vmap_method))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._target, self._vmap_method)

    def __deepcopy__(self, memo: object) -> Self:
        """Models get copied with their functions, which must keep their registries."""
        return self

    def __repr__(self) -> str:
        return f"<stitch_ffi.jax function {self.__name__}>"


class HandlerFunction(JaxFunction):
    def __init__(self, function: Function, vmap_method: VmapMethod | None) -> None:
        handler = function.handler
        super().__init__(function, handler.name, handler.docstring, vmap_method)
        self.__signature__, self._function = handler.signature, function
        self._parameters = {each.name: each.type for each in handler.attributes if each.parameter}

    def _sort(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        return self._function.arguments(args, kwargs)

    def _is_parameter(self, name: str) -> bool:
        return name in self._parameters

    def _program(
        self, types: Sequence[Type | None], fixed: Mapping[str, Any], traced: Sequence[str]
    ) -> Program:
        first = {name: _PLACEHOLDERS[self._parameters[name]] for name in traced}
        return self._function.program(types, {**fixed, **first})


class ProgramFunction(JaxFunction):
    def __init__(self, program: Program, vmap_method: VmapMethod | None) -> None:
        super().__init__(program, program.name, _describe(program), vmap_method)
        self._source = program
        keywords = {**program.params, **{name: program.dims[name] for name in program.free_dims}}
        names = unique_names([*(port.name for port in program.inputs), *keywords], reserved=())
        self._inputs = names[: len(program.inputs)]
        self._keywords = dict(zip(names[len(program.inputs) :], keywords, strict=True))
        if names == unique_names(names) and all(name.isidentifier() for name in names):
            make = inspect.Parameter
            self.__signature__ = inspect.Signature(
                [make(name, make.POSITIONAL_OR_KEYWORD) for name in self._inputs]
                + [
                    make(k, make.KEYWORD_ONLY, default=keywords[v])
                    for k, v in self._keywords.items()
                ]
            )

    def _sort(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        for name in kwargs.keys() - self._keywords.keys() - set(self._inputs):
            refuse_keyword(self.__name__, name, [*self._inputs, *self._keywords])
        arrays = [*args, *map(kwargs.get, self._inputs[len(args) :])]
        repeated = not kwargs.keys().isdisjoint(self._inputs[: len(args)])
        if repeated or len(arrays) > len(self._inputs) or any(each is None for each in arrays):
            raise TypeError(f"{self.__name__} expects each of {', '.join(self._inputs)} once")
        given = {name: kwargs.get(keyword) for keyword, name in self._keywords.items()}
        return arrays, {name: value for name, value in given.items() if value is not None}

    def _is_parameter(self, name: str) -> bool:
        return name in self._source.params

    def _program(
        self, types: Sequence[Type | None], fixed: Mapping[str, Any], traced: Sequence[str]
    ) -> Program:
        source = self._source
        _check_width(source)
        dims = {name: operator.index(fixed[name]) for name in fixed if name not in source.params}
        program = transforms.specialise(source, [each for each in types if each], dims)
        if fixed.keys() <= dims.keys():
            return program
        params = {
            name: _like(first, name, fixed[name]) if name in fixed else first
            for name, first in source.params.items()
        }
        return rebuild(program, params=params)


def _describe(program: Program) -> str:
    results = [*program.outputs, *(port for port in program.inputs if port.mutated)]
    args = "\n    ".join(["Args:", *describe_inputs(program)])
    returns = "\n    ".join(["Returns:", *([port.name for port in results] or ["None"])])
    return "\n\n".join([program.name, args, returns])


def _like(first: bool | int | float, name: str, value: object) -> bool | int | float:
    """A parameter keeps its type, which a number takes if it loses nothing."""
    value, kind = number(value, name), type(first)
    if (kind is bool) != (type(value) is bool) or (kind is int and value % 1 != 0):
        raise TypeMismatchError(f'the parameter "{name}" is {value!r}, expected a {kind.__name__}')
    return kind(value)
