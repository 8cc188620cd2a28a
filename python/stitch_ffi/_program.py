"""Programs, which never change: loading, saving and compiling them."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal

from . import _core
from ._callable import signature_property
from ._caller import device_of
from ._device import Device, as_device
from ._executable import Executable, call_signature
from ._registry import Registry, StrPath, encode_path, expecting_files, registry_or_default
from ._scope import current_trace
from ._types import Type, shape_text
from .errors import InvalidArgumentError, TypeMismatchError

_INPUTS, _OUTPUTS, _PARAMS, _DIMS, _CALLS = range(5)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    type: Type
    """At the bounds of the dimensions."""
    dims: tuple[str | None, ...]
    """Of an input: the dimension of each axis."""
    mutated: bool
    metadata: Mapping[str, str]


@dataclass(frozen=True)
class Call:
    """One call of a program."""

    handler: str
    name: str | None
    side_effects: bool
    metadata: Mapping[str, str]


class Program:
    """Calls over named, typed values. `load`, `loads` and `trace` make one."""

    def __init__(self, handle: object, registry: Registry, name: str = "the program") -> None:
        self.handle, self.registry, self.name = handle, registry, name
        self._executables: dict[Device, Executable] = {}

    def _ports(self, part: int) -> tuple[Port, ...]:
        return tuple(
            Port(name, Type(*type_), tuple(dims), bool(flags), pairs)
            for name, pairs, type_, dims, flags, _, _ in _core.items(self.handle, part)
        )

    def _values(self, part: int) -> Mapping[str, Any]:
        return MappingProxyType({item[0]: item[5] for item in _core.items(self.handle, part)})

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return self._ports(_INPUTS)

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return self._ports(_OUTPUTS)

    @cached_property
    def params(self) -> Mapping[str, bool | int | float]:
        """Each parameter with its first value."""
        return self._values(_PARAMS)

    @cached_property
    def dims(self) -> Mapping[str, int]:
        """Each dimension with its bound."""
        return self._values(_DIMS)

    @property
    def free_dims(self) -> list[str]:
        """The dimensions that no input has, and that a call sets by keyword."""
        used = {dim for each in self.inputs for dim in each.dims}
        return [name for name in self.dims if name not in used]

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(
            Call(handler, name, bool(flags), pairs)
            for name, pairs, _, _, flags, _, handler in _core.items(self.handle, _CALLS)
        )

    @property
    def metadata(self) -> Mapping[str, str]:
        return _core.metadata(self.handle)

    def dumps(self, *, versions: Mapping[str, int] | None = None) -> str:
        """The text of the program's file. `versions` names handlers to downgrade."""
        targets = tuple((versions or {}).items())
        return b"".join(_core.write_program(self.handle, None, targets)).decode()

    def save(self, path: StrPath, *, versions: Mapping[str, int] | None = None) -> None:
        """Replaces the file whole or not at all."""
        with expecting_files(os.path.dirname(path) or "."):
            _core.write_program(self.handle, encode_path(path), tuple((versions or {}).items()))

    def document(self) -> dict[str, Any]:
        """The program's file as JSON data, with every optional key at the top."""
        empty: dict[str, Any] = {"metadata": {}, "dims": {}, "params": {}}
        empty |= {"inputs": [], "calls": [], "outputs": []}
        return {**empty, **json.loads(self.dumps())}

    def compile(
        self,
        device: Device | str = "cpu",
        *,
        schedule: Literal["concurrent", "serial"] = "concurrent",
        eager: bool = False,
        small_arena: bool = False,
        strict: bool = False,
    ) -> Executable:
        """Plans the program for a device. The options are an executable's flags in stitch.h."""
        if schedule not in ("concurrent", "serial"):
            raise InvalidArgumentError(f"schedule is {schedule!r}, expected concurrent or serial")
        options = (schedule == "serial", eager, small_arena, strict)
        flags = sum(1 << bit for bit, chosen in enumerate(options) if chosen)
        return Executable(self, as_device(device), flags, {})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs on the device of the arguments. Inside a trace, it adds its calls instead."""
        if trace := current_trace.get():
            return trace.inline(self, args, kwargs)
        return self._executable_on(device_of([*args, *kwargs.values()]))(*args, **kwargs)

    def _executable_on(self, device: Device) -> Executable:
        if device not in self._executables:
            # Of a twin, so that no cycle delays the release of its memory.
            twin = Program(self.handle, self.registry, self.name)
            self._executables[device] = twin.compile(device)
        return self._executables[device]

    @signature_property
    def __signature__(self) -> inspect.Signature:
        return call_signature(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(loads, self.dumps(), registry=self.registry), (), {"name": self.name}

    def __repr__(self) -> str:
        inputs = ", ".join(f"{each.name}: {_declared_type(each)}" for each in self.inputs)
        outputs = ", ".join(each.name for each in self.outputs)
        return f"<stitch_ffi.Program ({inputs}) -> ({outputs}), calls: {len(self.calls)}>"


def _declared_type(port: Port) -> str:
    sizes = zip(port.dims, port.type.shape, strict=True)
    return port.type.dtype + shape_text(tuple(dim or size for dim, size in sizes))


def load(path: StrPath, *, registry: Registry | None = None) -> Program:
    """Reads a program file, and upgrades its calls to the handlers at hand."""
    registry = registry_or_default(registry)
    with expecting_files(path):
        handle = _core.read_program(registry.handle, encode_path(path), True)
    return Program(handle, registry, os.path.basename(path))


def loads(text: str | bytes, *, registry: Registry | None = None) -> Program:
    """As `load`, from the text of a file."""
    registry = registry_or_default(registry)
    if not isinstance(text, str | bytes):
        raise TypeMismatchError(f"got a {type(text).__name__}, expected the text of a program")
    data = text.encode() if isinstance(text, str) else text
    return Program(_core.read_program(registry.handle, data, False), registry)
