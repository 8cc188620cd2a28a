"""The types of tensors."""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

import numpy as np

from ._core import DTYPES
from ._expression import list_text
from .errors import TypeMismatchError, UnsupportedError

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
        return self.dtype + list_text(self.shape)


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
