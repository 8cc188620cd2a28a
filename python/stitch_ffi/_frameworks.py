"""What DLPack does not cover: making arrays of a caller's framework, and finding its stream."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ._device import DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, Array, Device
from ._types import Type, numpy_dtype
from .errors import InvalidArgumentError, UnsupportedError


class Framework:
    """Any producer of DLPack. Its results start as Arrays, and become its own if it says how."""

    def gpu_of(self, array: Any) -> int | None:
        if not hasattr(array, "__dlpack_device__"):
            return None
        kind, ordinal = map(int, array.__dlpack_device__())
        if kind not in (DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED):
            raise InvalidArgumentError(f"an array is on a DLPack device of type {kind}")
        return ordinal if kind in (DL_CUDA, DL_CUDA_MANAGED) else None

    def exportable(self, array: Any, name: str) -> tuple[Any, bool]:
        """What DLPack can describe, and whether it must not be written whatever DLPack says."""
        return array, False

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
    def exportable(self, array: Any, name: str) -> tuple[Any, bool]:
        return array, True


class _Torch(Framework):
    def gpu_of(self, array: Any) -> int | None:
        """Not by `__dlpack_device__`, which starts CUDA, and which torch.compile fails on."""
        if not array.is_cpu and not array.is_cuda:
            raise InvalidArgumentError(f"a tensor is on {array.device}, expected cpu or cuda")
        return int(array.device.index) if array.is_cuda else None

    def exportable(self, array: Any, name: str) -> tuple[Any, bool]:
        if array.requires_grad:
            if sys.modules["torch"].is_grad_enabled():
                raise UnsupportedError(
                    f"{name} requires a gradient: use stitch_ffi.torch.function, or detach it"
                )
            array = array.detach()
        # A view may only note that it is negated or conjugated, which DLPack cannot say.
        if array.is_neg() or array.is_conj():
            return array.resolve_neg().resolve_conj(), True
        return array, False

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
