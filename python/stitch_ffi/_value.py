"""What stands for an array in a trace. It does what a NumPy array would do, or it raises."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ._attributes import Param
from ._builder import Builder
from ._expression import Extent, combine, list_text, parse_size, range_text
from ._items import STRIDED, Item, Kind
from ._scope import Tracer, converting_to_array, current_trace, pair_texts
from ._size import Size, as_extent, user_line
from ._storage import Storage
from ._types import Type, numpy_dtype
from .errors import InvalidArgumentError, TypeMismatchError, UnsupportedError

Number = Size | Param | int | float | np.generic
_FARTHEST = 2**62  # beyond any axis, and with room for the library's arithmetic


def _extent(size: Any) -> Extent:
    return parse_size(size) if isinstance(size, str) else as_extent(size)


def _range_part(part: Size | int | str | None) -> Extent | None:
    extent = None if part is None else _extent(part)
    return max(-_FARTHEST, min(extent, _FARTHEST)) if isinstance(extent, int) else extent


def _index_text(part: Any) -> str:
    if part is None or part is Ellipsis:
        return "None" if part is None else "..."
    if isinstance(part, slice):
        ends = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
        return range_text(*map(_range_part, ends))
    if isinstance(part, bool) or not isinstance(part, Size | int | str | np.integer):
        raise TypeMismatchError(
            f"an index is of type {type(part).__name__}, expected an integer, a slice, None or ..."
        )
    return str(_extent(part))


def _unpacked(args: tuple[Any, ...]) -> Sequence[Any]:
    """As in NumPy, a shape or a permutation is several arguments or one sequence."""
    return args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args


class Value:
    """Stands for an array while a function is traced. A dynamic axis of its `shape` is a Size."""

    __array_ufunc__ = None  # so that NumPy leaves `array + value` to us

    _cached: Item | None = None
    _origin: tuple[str, list[str]] | None = None  # the base and the parts of an index
    _is_permuted = False  # NumPy's axes might not be in row-major order

    def __init__(self, builder: Builder, name: str, storage: Storage | None = None) -> None:
        self.name, self._builder = name, builder
        self._storage = storage  # None while nothing but this object can reach the elements

    @property
    def _item(self) -> Item:
        self._cached = self._cached or self._builder.value(self.name)
        return self._cached

    @property
    def type(self) -> Type:
        """With each dimension at its bound."""
        return self._item.type

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        sizes = self._item.shape(alone=False)
        return tuple(each if isinstance(each, int) else Size(self._builder, each) for each in sizes)

    @property
    def ndim(self) -> int:
        return len(self._item.sizes)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeMismatchError(f"{self.name} has no axis, and so no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Value]:
        """The length is asked for late, since `np.iterable` takes an error here for a no."""

        def rows() -> Iterator[Value]:
            yield from map(self.__getitem__, range(len(self)))

        if not self.ndim:
            raise TypeMismatchError(f"{self.name} has no axis to iterate over")
        return rows()

    def __repr__(self) -> str:
        return f"<stitch_ffi.Value {self.name}: {self.dtype}{list_text(self.shape)}>"

    def _trace(self) -> Tracer:
        """Checks that this value can be read here and now."""
        trace = current_trace.get()
        if trace is None or trace is not self._builder:  # type: ignore[comparison-overlap]
            raise TypeMismatchError(f"{self.name} is of another trace")
        if self._storage:
            self._storage.check_read(self.name)
        return trace

    def _math(self, name: str, *operands: object, **attrs: object) -> Value:
        result: Value = self._trace().apply(f"math.{name}", operands, attrs)
        return result

    def tag(self, pairs: Mapping[str, object] | None = None, /, **more: object) -> Value:
        """Sets metadata on this value, and returns it."""
        self._trace()
        self._builder.set_metadata(self.name, pair_texts({**(pairs or {}), **more}))
        return self

    def copy(self) -> Value:
        """New, compact elements."""
        return type(self)(self._builder, self._math("copy", self).name)

    def __copy__(self) -> Value:
        """Unlike `copy`, NumPy's keeps the order of the axes."""
        result = self.copy()
        result._is_permuted = self._is_permuted
        return result

    def __deepcopy__(self, memo: object) -> Value:
        return self.__copy__()

    # ---- Views ----

    def _view(self, kind: Kind, text: str) -> Value:
        self._trace()
        base = self.copy() if isinstance(self, Scalar) else self
        name = self._builder.add_view(base.name, kind, text)
        base._storage = base._storage or Storage()
        view = Value(self._builder, name, base._storage)
        view._is_permuted = self._is_permuted or kind == Kind.TRANSPOSE
        return view

    def reshape(self, *shape: Size | int | str | Sequence[Size | int | str]) -> Value:
        """A view. A size may be a text such as the name of a dimension, and one may be -1."""
        view = self._view(Kind.RESHAPE, list_text(map(_extent, _unpacked(shape))))
        if isinstance(self, Scalar) and not view.ndim:
            return Scalar(self._builder, view.name)
        if self._storage and (self._is_permuted or self._item.flags & STRIDED):
            view._storage = self._storage.view_or_copy()
        return view

    def transpose(self, *axes: int | Sequence[int] | None) -> Value:
        """A view with the axes in that order, or else reversed."""
        order = range(self.ndim)[::-1] if not axes or axes[0] is None else _unpacked(axes)
        order = [axis + self.ndim if axis < 0 else axis for axis in map(operator.index, order)]
        if sorted(order) != [*range(self.ndim)]:
            raise InvalidArgumentError(f"the axes are {axes}, expected each of {self.ndim} once")
        is_identity = order == sorted(order)
        return self if is_identity else self._view(Kind.TRANSPOSE, list_text(order))

    @property
    def T(self) -> Value:
        return self.transpose()

    def _is_whole(self, key: Sequence[Any], skipped: int = 0) -> bool:
        return len(key) <= self.ndim and all(_index_text(each) == ":" for each in key[skipped:])

    def _index(self, key: Sequence[Any]) -> Value:
        """A range of the first axis is a slice, which files of format 1 can hold."""
        parts = [*map(_index_text, key)]
        is_range = key and isinstance(key[0], slice) and key[0].step is None
        if is_range and self._is_whole(key, 1) and not self._item.flags & STRIDED:
            view = self._view(Kind.SLICE, parts[0])
        else:
            view = self._view(Kind.INDEX, list_text(parts))
        view._origin = self.name, parts
        return view

    def __getitem__(self, key: Any) -> Value:
        """NumPy's basic indexing: a view or, with an integer for every axis, a copy."""
        key = key if isinstance(key, tuple) else (key,)
        if self.ndim and self._is_whole(key):
            return self
        view = self._index(key)
        if view.ndim or any(each is Ellipsis for each in key):
            return view
        return Scalar(self._builder, view.copy().name)

    # ---- Mutation ----

    def _check_write(self) -> None:
        if isinstance(self, Scalar):
            raise TypeMismatchError(f"{self.name} is a scalar, which cannot be written to")
        if self._storage:
            self._storage.check_write(self.name)

    def _note_write(self) -> None:
        if self._storage:
            self._storage.note_write()

    def _scalar(self, number: Any) -> Value:
        """The number as a value of this one's dtype."""
        if self.dtype == "f32":
            return self._math("scalar", value=+number if type(number) is bool else number)
        if not isinstance(number, Size | Param):
            wanted = np.array(number, numpy_dtype(self.dtype)).item()
            if not isinstance(wanted, complex) and np.array_equal(
                float(np.float32(wanted)), wanted, equal_nan=True
            ):
                return self._math("cast", self._math("scalar", value=+wanted), dtype=self.dtype)
        raise UnsupportedError(
            f"a trace makes numbers as f32, which may not hold {number} as {self.dtype} does: "
            "pass it as an array"
        )

    def _assign(self, source: Any) -> None:
        if isinstance(source, Number):
            source = self._scalar(source)
        elif isinstance(source, Value):
            if source.ndim > self.ndim:  # NumPy drops leading axes of size 1
                source = source.reshape(source.shape[source.ndim - self.ndim :])
            if source._item.root == self._item.root:
                source = source.copy()
        self._math("assign", self, source)

    def __setitem__(self, key: Any, source: Value | Number) -> None:
        self._check_write()
        key = key if isinstance(key, tuple) else (key,)
        # `x[i] += y` ends with such an assignment of a view to itself.
        if isinstance(source, Value) and source._origin == (self.name, [*map(_index_text, key)]):
            source._trace()
        elif source is not self or not self._is_whole(key):
            self._index(key)._assign(source)

    def _check_not_broadcast(self, other: Value) -> None:
        """The result of an operation in place must have this value's shape, at every size."""
        own, others = self._item.shape(alone=False), other._item.shape(alone=False)
        pairs = [*zip(self.type.shape[::-1], other.type.shape[::-1], strict=False)]
        if other.ndim > self.ndim or any(b not in (1, a) for a, b in pairs):
            raise TypeMismatchError(f"{other!r} does not broadcast to {self!r}")
        for a, b in zip(own[::-1], others[::-1], strict=False):
            if a != b and b != 1 and (a == 1 or not isinstance(a, int)):
                either = combine("*", combine("-", b, a), combine("-", b, 1))
                note = f"{user_line()}: {other.name} must broadcast to {self.name}"
                self._builder.require(combine("==", either, 0), note)

    def _in_place(self, name: str, other: Any) -> Value:
        if isinstance(self, Scalar):
            return self._binary(name, self, other)
        self._check_write()
        if isinstance(other, Value) and other._builder is self._builder:
            self._check_not_broadcast(other)
        result = self._binary(name, self, other)
        if self._storage:
            self._math("assign", self, result)
            return self
        # Nothing else can see the old elements, so the result takes their place, with no copy.
        self._builder.set_metadata(result.name, self._builder.value(self.name).metadata)
        self.name, self._cached = result.name, None
        return self

    # ---- Operators ----

    def _binary(self, name: str, a: Any, b: Any) -> Value:
        operands = (a, b) if a is self else (b, a)
        if name == "mul" and isinstance(operands[1], Number):
            return self._like(self._math("scale", self, factor=operands[1]), a, b)
        a, b = (self._scalar(each) if isinstance(each, Number) else each for each in (a, b))
        return self._like(self._math(name, a, b), a, b)

    def _like(self, result: Value, *operands: object) -> Value:
        """Gives the result of an operator the traits that NumPy's would have."""
        values = [each for each in operands if isinstance(each, Value)]
        result._is_permuted = any(each._is_permuted for each in values)
        return result if any(each.ndim for each in values) else Scalar(self._builder, result.name)

    def __add__(self, other: Value | Number) -> Value:
        return self._binary("add", self, other)

    def __radd__(self, other: Number) -> Value:
        return self._binary("add", other, self)

    def __iadd__(self, other: Value | Number) -> Value:
        return self._in_place("add", other)

    def __sub__(self, other: Value | Number) -> Value:
        return self._binary("sub", self, other)

    def __rsub__(self, other: Number) -> Value:
        return self._binary("sub", other, self)

    def __isub__(self, other: Value | Number) -> Value:
        return self._in_place("sub", other)

    def __mul__(self, other: Value | Number) -> Value:
        return self._binary("mul", self, other)

    def __rmul__(self, other: Number) -> Value:
        return self._binary("mul", other, self)

    def __imul__(self, other: Value | Number) -> Value:
        return self._in_place("mul", other)

    def __truediv__(self, other: Value | Number) -> Value:
        return self._binary("div", self, other)

    def __rtruediv__(self, other: Number) -> Value:
        return self._binary("div", other, self)

    def __itruediv__(self, other: Value | Number) -> Value:
        return self._in_place("div", other)

    def __neg__(self) -> Value:
        return self._like(self._math("neg", self), self)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeMismatchError(f"{self.name} has no content while its function is traced")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        with converting_to_array():
            self._refuse()

    __bool__ = __float__ = __contains__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__


class Scalar(Value):
    """Stands where NumPy would have an immutable scalar."""


numbers.Number.register(Scalar)  # for np.isscalar
