"""A program as one graph on a device."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _core
from ._callable import called_directly, describe_signature, signature_property
from ._device import Device
from ._handler import unique_names
from ._hooks import refuse_keyword
from .errors import BusyError

if TYPE_CHECKING:
    from ._program import Program

_SUMMED_STATS = ("launches", "records", "updates", "node_updates", "rebuilds")


def _argument_names(program: Program, inputs: list[str]) -> list[str]:
    names = [*inputs, *program.params, *program.free_dims, "out", "stream"]
    return unique_names(names, reserved=())


def call_signature(program: Program, bound: Container[str] = ()) -> inspect.Signature:
    make, defaults = inspect.Parameter, {**program.dims, **program.params}
    inputs = [each.name for each in program.inputs if each.name not in bound]
    names = _argument_names(program, inputs)
    if not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        return inspect.signature(lambda *args, **kwargs: None)
    return inspect.Signature(
        [make(name, make.POSITIONAL_OR_KEYWORD) for name in names[: len(inputs)]]
        + [make(key, make.KEYWORD_ONLY, default=defaults.get(key)) for key in names[len(inputs) :]]
    )


@called_directly
class Executable(_core.Executable):
    """What `Program.compile` gives. Call it with the inputs, by position or by name.

    Parameters, and dimensions that no input has, are keywords; one that is left out has the value
    that the program gives it. The result is an array, or a tuple of several. `out=` supplies them,
    and `stream=` names a CUDA stream. Threads may call it at once: each then gets a clone.
    """

    program: Program
    device: Device
    _flags: int
    _bound: Mapping[str, object]

    def __new__(
        cls, program: Program, device: Device, flags: int, bound: Mapping[str, object]
    ) -> Self:
        indices = {each.name: index for index, each in enumerate(program.inputs)}
        title = program.name
        for name in bound.keys() - indices.keys():
            refuse_keyword(title, name, indices)
        free = [name for name in indices if name not in bound]
        dims = {name: list(program.dims).index(name) for name in program.free_dims}
        self = super().__new__(
            cls,
            program.handle,
            device.handle,
            device if device.is_cuda else None,
            flags,
            describe_signature(title, [*_argument_names(program, free), None], len(free)),
            tuple(indices[name] for name in (*free, *bound)),
            tuple(dims.values()),
            describe_signature(title, [*bound, None, None, None], len(bound)),
            tuple(bound.values()),
        )
        self.program, self.device, self._flags, self._bound = program, device, flags, bound
        return self

    def bind(self, /, **inputs: object) -> Executable:
        """A new executable that keeps these inputs, such as weights, and takes only the others."""
        for name, array in inputs.items():
            if array is None:
                raise TypeError(f"{name} is None, expected an array")
        return Executable(self.program, self.device, self._flags, {**self._bound, **inputs})

    @property
    def stats(self) -> dict[str, Any]:
        """The members of `stitch_stats`. Counts of events cover all clones that are idle."""
        clones = self._stats()
        if not clones:
            raise BusyError("the executable has no statistics while it runs")
        return clones[0] | {key: sum(each[key] for each in clones) for key in _SUMMED_STATS}

    @signature_property
    def __signature__(self) -> inspect.Signature:
        return call_signature(self.program, self._bound)

    def __reduce__(self) -> tuple[Any, ...]:
        return Executable, (self.program, self.device, self._flags, self._bound)

    def __repr__(self) -> str:
        return f"<stitch_ffi.Executable of {self.program.name} on {self.device.name}>"
