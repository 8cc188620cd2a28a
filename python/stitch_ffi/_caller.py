"""The side of a call that is not plain NumPy on the CPU: its device, stream and framework."""

from __future__ import annotations

import enum
import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import _core
from ._device import Array, Device, as_device
from ._frameworks import NUMPY, Framework, framework_of
from ._types import Type
from .errors import InvalidArgumentError, TypeMismatchError

_LEGACY_STREAM = 1  # DLPack's and CUDA's number for the default stream


class Completion(enum.IntEnum):
    """How a launch on a GPU keeps its memory from being reused too early."""

    WAIT = 0
    ORDERED = 1  # by the framework's allocator, on whose stream it runs
    HOLD = 2  # by references, on a stream that the caller named


def device_of(arrays: list[Any]) -> Device:
    """The first GPU that has one of the arrays, or else the CPU."""
    for array in arrays:
        if (ordinal := framework_of(array).gpu_of(array)) is not None:
            return as_device(f"cuda:{ordinal}")
    return as_device("cpu")


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__index__") or operator.index(handle) < 0:
        raise TypeMismatchError(f"stream is {stream!r}, expected a CUDA stream or its handle")
    return operator.index(handle)


def _gather(address: int, wanted: Type, strides: tuple[int, ...], device: Device) -> Array:
    """A compact copy by way of the host, for a producer that cannot make one."""
    element = Type(wanted.dtype, ()).nbytes
    steps = [stride * element for stride in strides]
    reaches = [step * (size - 1) for step, size in zip(steps, wanted.shape, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = np.empty(sum(map(abs, reaches)) + element, np.uint8)
    _core.copy(device.handle, span.ctypes.data, address - before, span.nbytes)
    copy = Array(wanted, device)
    copy._write_bytes(as_strided(span[before:], (*wanted.shape, element), (*steps, 1)))
    return copy


class Caller:
    """The extension makes one for a call, and uses all that has no underscore."""

    def __init__(self, arrays: list[Any], device: Device | str | None, stream: Any) -> None:
        self.device = device_of(arrays) if device is None else as_device(device)
        self.device_key = id(self.device)  # an executable keeps its device alive
        frameworks = [framework_of(array) for array in arrays]
        foreign = [pair for pair in zip(frameworks, arrays, strict=True) if pair[0] is not NUMPY]
        self._framework: Framework
        self._like: Any
        self._framework, self._like = foreign[0] if foreign else (NUMPY, None)
        self._made: list[Array] = []
        self.stream, self.completion = 0, Completion.WAIT
        if self.device.is_cuda:
            self._choose_stream(stream, all(each is self._framework for each in frameworks))
        elif stream is not None:
            raise InvalidArgumentError("a stream was given, but the call runs on the CPU")

    def _choose_stream(self, stream: Any, one_framework: bool) -> None:
        if stream is not None:
            self.completion = Completion.HOLD
        elif (stream := self._framework.current_stream(self.device)) is not None and one_framework:
            self.completion = Completion.ORDERED
        self.stream = _stream_handle(stream or 0) or _LEGACY_STREAM

    def export(self, array: Any, name: str) -> tuple[object, bool]:
        """A DLPack capsule, and whether the array must not be written whatever that says."""
        if isinstance(array, np.generic):
            copy: Any = np.array(array)
            return copy.__dlpack__(), True
        if not hasattr(array, "__dlpack__"):
            hint = " or a NumPy scalar" if isinstance(array, int | float | complex) else ""
            kind = type(array).__name__
            raise TypeMismatchError(f"{name} is of type {kind}, expected an array{hint}")
        framework = framework_of(array)
        array, read_only = framework.exportable(array, name)
        stream = None if framework.gpu_of(array) is None else self.stream or _LEGACY_STREAM
        try:
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
        return capsule, read_only

    def compact(
        self, array: Any, address: int, wanted: tuple[str, Any], strides: tuple[int, ...]
    ) -> Any:
        copy = framework_of(array).compact(array)
        if copy is not None:
            return copy
        if framework_of(array).gpu_of(array) is not None:
            array.__dlpack__(stream=_LEGACY_STREAM)  # on which the device copies
        return _gather(address, Type(*wanted), strides, self.device)

    def empty(self, dtype: str, shape: tuple[int, ...]) -> Any:
        result = self._framework.empty(Type(dtype, shape), self.device)
        if isinstance(result, Array):
            self._made.append(result)
            self.completion = Completion.WAIT
        return result

    def arena(self, size: int) -> int:
        if not size or self.completion != Completion.ORDERED:
            return 0
        self._arena, address = self._framework.arena(size, self.device)
        return address

    def finish(self, results: Any) -> Any:
        if not self._made:
            return results
        if isinstance(results, tuple):
            return tuple(map(self.finish, results))
        is_new = any(results is each for each in self._made)
        return self._framework.adopt(results, self._like) if is_new else results
