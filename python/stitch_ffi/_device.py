"""Devices, and arrays on them for callers who have no framework that can make any."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from . import _core
from ._types import Type, numpy_dtype
from .errors import InvalidArgumentError, OutOfRangeError

DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED = 1, 2, 3, 13


class Device:
    """`cpu`, `cuda` or `cuda:N`. Each CPU device has a pool of `threads`, by default all there are.

    Where a name stands in place of a Device, it means one that the whole process shares.
    """

    def __init__(self, name: str = "cpu", *, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise OutOfRangeError(f"threads is {threads}, expected at least 1")
        self.handle, kind, self.ordinal, self.threads = _core.open_device(name, threads or 0)
        self.is_cuda = kind == DL_CUDA
        self.name = f"cuda:{self.ordinal}" if self.is_cuda else "cpu"

    def __repr__(self) -> str:
        return f"Device({self.name!r})"


_shared_device = functools.cache(Device)


def as_device(device: Device | str) -> Device:
    if isinstance(device, Device):
        return device
    name = str(device)
    return _shared_device("cuda:0" if name == "cuda" else name)


class Array:
    """Compact memory on a device, which any framework can take with `from_dlpack`."""

    def __init__(self, type: Type, device: Device | str = "cpu") -> None:  # noqa: A002
        """Leaves the content undefined."""
        if min(type.shape, default=0) < 0:
            raise InvalidArgumentError(f"{type} has a negative size")
        self.type, self.device = type, as_device(device)
        self._buffer, self.address = _core.allocate(self.device.handle, type.nbytes)

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host."""
        host = np.empty(self.shape, numpy_dtype(self.dtype))
        _core.copy(self.device.handle, host.ctypes.data, self.address, host.nbytes)
        return host

    def write(self, host: np.ndarray[Any, Any]) -> None:
        """Replaces the content with as many bytes from the host."""
        if host.nbytes != self.type.nbytes:
            raise InvalidArgumentError(f"got {host.nbytes} bytes for an array of {self.type}")
        host = np.require(host, requirements="C")
        _core.copy(self.device.handle, self.address, host.ctypes.data, host.nbytes)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CUDA if self.device.is_cuda else DL_CPU, self.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Any stream will do: a call that makes an Array waits for it."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a stitch_ffi.Array is only exported as it is, with no copy")
        versioned = max_version is not None and max_version[0] >= 1
        return _core.export(self._buffer, _core.DTYPES[self.dtype][0], self.shape, versioned)

    def __repr__(self) -> str:
        return f"<stitch_ffi.Array {self.type} on {self.device.name}>"


def to_device(host: np.ndarray[Any, Any], device: Device | str) -> Array:
    """A copy of a NumPy array on a device."""
    array = Array(Type.of(host), device)
    array.write(host)
    return array
