"""XLA FFI handlers that a Python package ships as capsules, as handlers of Stitch.

    library = stitch_ffi.xla.Library(
        [{"name": "acme.rms_norm", "cpu": capsule, "args": ["f32"], "results": [{"like": 0}]}]
    )
    stitch_ffi.set_default_registry(stitch_ffi.Registry(linked=[library]))

This needs neither JAX nor jaxlib.
"""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping, Sequence
from typing import Any

__all__ = ["Library"]

# Prototypes of our own, since those of ctypes.pythonapi are shared with the whole process.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Symbol(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("address", ctypes.c_void_p))


class _Library(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("manifest", ctypes.c_char_p),
        ("symbols", ctypes.POINTER(_Symbol)),
    )


def _is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


class Library:
    """A manifest and its capsules, for the `linked` of a `Registry`, which checks them.

    `manifest` is a list of handlers, a whole manifest, or the JSON text of one. Where it would name
    a symbol, it has a capsule, or a key of `capsules`.
    """

    def __init__(
        self,
        manifest: Sequence[Mapping[str, Any]] | Mapping[str, Any] | str,
        capsules: Mapping[str, object] | None = None,
    ) -> None:
        self._capsules = dict(capsules or {})
        for name, capsule in self._capsules.items():
            if not _is_capsule(capsule):
                raise TypeError(f"capsules[{name!r}] is a {type(capsule).__name__}, not a capsule")
        if not isinstance(manifest, str):
            whole = manifest if isinstance(manifest, Mapping) else {"handlers": list(manifest)}
            manifest = json.dumps({"stitch_xla": 1, **whole}, default=self._symbol_for)
        symbols = [
            _Symbol(name.encode(), _capsule_pointer(capsule, _capsule_name(capsule)))
            for name, capsule in self._capsules.items()
        ]
        table = (_Symbol * (len(symbols) + 1))(*symbols)
        self._struct = _Library(ctypes.sizeof(_Library), manifest.encode(), table)

    def _symbol_for(self, value: object) -> str:
        if not _is_capsule(value):
            raise TypeError(f"a manifest holds JSON values and capsules, not {value!r}")
        name = f"capsule {len(self._capsules)}"
        self._capsules[name] = value
        return name

    @property
    def xla_address(self) -> int:
        """That of its `stitch_xla_library`, which lives as long as this object."""
        return ctypes.addressof(self._struct)
