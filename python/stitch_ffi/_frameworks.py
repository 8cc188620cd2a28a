"""What DLPack does not cover: making arrays of a caller's framework, and finding its stream."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ._device import Array, Device
from ._types import Type, numpy_dtype


class Framework:
    """Any producer of DLPack. Its results start as Arrays, and become its own if it says how."""

    immutable = False

    def empty(self, wanted: Type, device: Device) -> Any:
        return Array(wanted, device)

    def adopt(self, result: Array, like: Any) -> Any:
        if not hasattr(like, "__array_namespace__"):
            return result
        return like.__array_namespace__().from_dlpack(result)

    def compact(self, array: Any) -> Any:
        """A row-major copy, or None if the framework cannot make one."""
        return None

    def current_stream(self, device: Device) -> int | None:
        """Only of a framework whose allocator follows the order of that stream."""
        return None

    def arena(self, size: int, device: Device) -> tuple[Any, int]:
        """An owner and an address that is aligned to 256 bytes, or 0 to leave it to Stitch."""
        return None, 0


class _NumPy(Framework):
    def empty(self, wanted: Type, device: Device) -> Any:
        if device.is_cuda:
            return Array(wanted, device)
        return np.empty(wanted.shape, numpy_dtype(wanted.dtype))

    def adopt(self, result: Array, like: Any) -> Any:
        return result


class _Jax(Framework):
    immutable = True


class _Torch(Framework):
    def empty(self, wanted: Type, device: Device) -> Any:
        torch = sys.modules["torch"]
        dtype = getattr(torch, wanted.numpy_name)
        return torch.empty(wanted.shape, dtype=dtype, device=device.name)

    def compact(self, array: Any) -> Any:
        return array.contiguous()

    def current_stream(self, device: Device) -> int | None:
        return int(sys.modules["torch"].cuda.current_stream(device.ordinal).cuda_stream)

    def arena(self, size: int, device: Device) -> tuple[Any, int]:
        memory = self.empty(Type("u8", (size,)), device)
        return memory, memory.data_ptr() if memory.data_ptr() % 256 == 0 else 0


NUMPY, TORCH, _OTHER = _NumPy(), _Torch(), Framework()
_BY_PACKAGE = {"numpy": NUMPY, "torch": TORCH, "jax": _Jax(), "jaxlib": _Jax()}


def framework_of(array: object) -> Framework:
    for base in type(array).__mro__:
        if framework := _BY_PACKAGE.get(base.__module__.partition(".")[0]):
            return framework
    return _OTHER
