"""The types of tensors, and the values of attributes."""

from __future__ import annotations

import importlib
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ._core import DTYPES
from .errors import OutOfRangeError, TypeMismatchError, UnsupportedError

_SHORT_NAMES = {numpy_name: name for name, (_, numpy_name, _) in DTYPES.items()}


class Type(NamedTuple):
    """A dtype, by its name in programs, and a shape. `str` gives text such as `f32[2,3]`."""

    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: Any) -> Type:
        """The type of anything that has a `dtype` and a `shape`."""
        if not hasattr(array, "dtype") or not hasattr(array, "shape"):
            raise TypeMismatchError(f"got a {type(array).__name__}, expected an array or a Type")
        return cls(dtype_name(array.dtype), tuple(int(size) for size in array.shape))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype][2]

    @property
    def numpy_name(self) -> str:
        """The name of the dtype in NumPy, JAX and PyTorch."""
        return DTYPES[self.dtype][1]

    @property
    def is_inexact(self) -> bool:
        return self.numpy_name.startswith(("float", "bfloat", "complex"))

    def __str__(self) -> str:
        return self.dtype + shape_text(self.shape)


def shape_text(shape: tuple[int | str, ...]) -> str:
    return f"[{','.join(map(str, shape))}]"


def dtype_name(dtype: object) -> str:
    """The name in programs of a dtype of any framework."""
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    name = _SHORT_NAMES.get(name, name)
    if name not in DTYPES:
        raise TypeMismatchError(f"Stitch lacks the dtype {dtype}; it has {', '.join(DTYPES)}")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    numpy_name = DTYPES[name][1]
    if numpy_name in np.sctypeDict:
        return np.dtype(numpy_name)
    try:
        kind: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), numpy_name)
        return np.dtype(kind)
    except ImportError:
        raise UnsupportedError(f"NumPy has {numpy_name} only with the package ml_dtypes") from None


@dataclass(frozen=True)
class Param:
    """Stands for a parameter of a program, as the value of an attribute."""

    name: str

    def __bool__(self) -> NoReturn:
        raise TypeMismatchError(f"the parameter {self.name} has no value while it is traced")


def check_keys(mapping: Mapping[Any, object], role: str) -> list[str]:
    for key in mapping:
        if not isinstance(key, str):
            raise TypeMismatchError(f"{role} has the key {key!r}, expected a str")
    return list(mapping)


def _encode_float(value: float) -> float | str:
    if math.isnan(value):
        return "nan:" + struct.pack(">d", value).hex()
    return value if math.isfinite(value) else str(value)


def _check_int(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise OutOfRangeError(f"{value} does not fit in 64 bits")
    return int(value)


def _encode_numbers(values: list[Any]) -> dict[str, Any]:
    numbers = [each.item() if isinstance(each, np.generic) else each for each in values]
    if all(isinstance(each, int) and not isinstance(each, bool) for each in numbers):
        return {"ints": [_check_int(each) for each in numbers]}
    if all(isinstance(each, int | float) and not isinstance(each, bool) for each in numbers):
        return {"floats": [_encode_float(float(each)) for each in numbers]}
    raise TypeMismatchError(f"an attribute's list must be flat and hold numbers, unlike {values}")


def encode_attribute(value: object) -> dict[str, Any]:
    """The value as program files have it. Equal encodings mean equal types and bits."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    match value:
        case Param(name):
            return {"param": name}
        case bool():
            return {"bool": value}
        case int():
            return {"int": _check_int(value)}
        case float():
            return {"float": _encode_float(value)}
        case str():
            return {"string": value}
        case bytes() | bytearray() | memoryview():
            return {"bytes": value.hex()}
        case list() | tuple() | range():
            return _encode_numbers(list(value))
        case Mapping():
            keys = sorted(check_keys(value, "an attribute's dict"))
            return {"dict": {key: encode_attribute(value[key]) for key in keys}}
    raise TypeMismatchError(
        f"an attribute is a number, str, bytes, list of numbers or dict, not {type(value).__name__}"
    )


def _decode_float(value: float | str) -> float:
    if isinstance(value, str) and value.startswith("nan:"):
        return float(struct.unpack(">d", bytes.fromhex(value[4:]))[0])
    return float(value)


def decode_attribute(encoded: Mapping[str, Any]) -> Any:
    ((kind, value),) = encoded.items()
    match kind:
        case "param":
            return Param(value)
        case "float":
            return _decode_float(value)
        case "floats":
            return tuple(map(_decode_float, value))
        case "ints":
            return tuple(value)
        case "bytes":
            return bytes.fromhex(value)
        case "dict":
            return {key: decode_attribute(each) for key, each in value.items()}
    return value
