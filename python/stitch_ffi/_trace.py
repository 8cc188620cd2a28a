"""Making a program from an ordinary Python function."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from . import _core
from ._draft import Draft, Step, defined_by, read_by, renamed
from ._function import Function, draft_results, type_text
from ._hooks import refuse_keyword
from ._program import Program
from ._registry import Registry, registry_or_default
from ._scope import current_metadata, current_trace, entered, merge_pairs, pair_texts
from ._types import Param, Type, encode_attribute
from .errors import InvalidArgumentError, NotFoundError, TypeMismatchError


@dataclass(frozen=True)
class Input:
    """An argument of `trace` that has metadata."""

    type: object
    metadata: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Value:
    """Stands for an array while a function is traced. Its `shape` is that at the bounds."""

    name: str
    type: Type
    _trace: Trace = field(repr=False)

    __array_ufunc__ = None  # so that NumPy leaves `array + value` to us

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshape(self, *shape: int | str | Sequence[int | str]) -> Value:
        """A view. A size may be the name of a dimension, and one may be -1."""
        sizes: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        return self._trace.view(self, lambda draft: draft.reshape(self.name, sizes))

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Value:
        """A view of a compact range of one axis. An end may be the name of a dimension."""
        parts = key if isinstance(key, tuple) else (key,)
        cuts = [(axis, part) for axis, part in enumerate(parts) if part != slice(None)]
        if not cuts:
            return self
        axis, cut = cuts[0]
        if len(cuts) > 1 or not isinstance(cut, slice) or cut.step not in (None, 1):
            raise TypeMismatchError(
                f"a view is start:stop of one axis, unlike {key!r}; math.slice copies any other"
            )
        ends = ":".join("" if end is None else str(end) for end in (cut.start, cut.stop))
        return self._trace.view(self, lambda draft: draft.slice(self.name, ends, axis))

    def tag(self, pairs: Mapping[str, object] | None = None, /, **more: object) -> Value:
        """Sets metadata on this value, and returns it."""
        self._trace.tag(self, {**(pairs or {}), **more})
        return self

    def _math(self, name: str, *operands: object, **attrs: object) -> Value:
        result: Value = Function(f"math.{name}", registry=self._trace.registry)(*operands, **attrs)
        return result

    def __add__(self, other: Value) -> Value:
        return self._math("add", self, other)

    def __sub__(self, other: Value) -> Value:
        return self._math("sub", self, other)

    def __mul__(self, other: Value | Param | float) -> Value:
        if isinstance(other, Param | int | float | np.generic):
            return self._math("scale", self, factor=other)
        return self._math("mul", self, other)

    def __rmul__(self, other: Param | float) -> Value:
        return self * other

    def __truediv__(self, other: Value) -> Value:
        return self._math("div", self, other)

    def __neg__(self) -> Value:
        return self._math("neg", self)

    def __bool__(self) -> NoReturn:
        raise TypeMismatchError(f"{self.name} has no content while its function is traced")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        self.__bool__()


class Trace:
    """Each step is checked as a small program of its own, so that a mistake raises at its line."""

    def __init__(self, registry: Registry, dims: Mapping[str, int]) -> None:
        self.registry, self._draft = registry, Draft(registry, {"dims": dims})
        self._types: dict[str, Type] = {}
        self._roots: dict[str, str] = {}
        self._entries: dict[str, dict[str, Any]] = {}  # where each value's metadata goes

    def declare(self, name: str, spec: Any, nested: bool = False) -> Any:
        """What the traced function gets for an argument, or for a `nested` part of one."""
        if spec is None:
            return None
        if isinstance(spec, Mapping):
            prefix = f"{name}." if nested else ""
            return {key: self.declare(f"{prefix}{key}", each, True) for key, each in spec.items()}
        if type(spec) in (list, tuple):
            return type(spec)(
                self.declare(f"{name}.{i}", each, True) for i, each in enumerate(spec)
            )
        if isinstance(spec, int | float | np.generic):
            self._draft.header["params"][name] = encode_attribute(spec)
            return Param(name)
        spec = spec if isinstance(spec, Input) else Input(spec)
        if not isinstance(spec.type, str) and not hasattr(spec.type, "dtype"):
            raise TypeMismatchError(f"{name} is {spec.type!r}, expected a type, array or number")
        pairs = merge_pairs(current_metadata(), spec.metadata)
        self._draft.add_input(name, type_text(spec.type), metadata=pairs)
        alone = Draft(self.registry, self._draft.header)
        alone.inputs.append(self._draft.inputs[-1])
        self._types[name], self._entries[name] = alone.build([]).inputs[0].type, alone.inputs[0]
        return self._value(name)

    def _value(self, name: str) -> Value:
        return Value(name, self._types[name], self)

    def _name_of(self, value: object, role: str) -> str:
        if isinstance(value, Value) and value._trace is self and current_trace.get() is self:
            return value.name
        kind = "of another trace" if isinstance(value, Value) else f"of type {type(value).__name__}"
        raise TypeMismatchError(
            f"{role} is {kind}; a traced function takes only its arguments and what comes of them"
        )

    def _stage(self, names: Sequence[str]) -> Draft:
        stage = Draft(self.registry, self._draft.header)
        for name in dict.fromkeys(names):
            stage.add_input(name, self._types[name], mutated=True)
        return stage

    def _admit(self, steps: Sequence[Step]) -> None:
        names = [name for step in steps for name in defined_by(step)]
        stage = self._stage([each for step in steps for each in read_by(step) if each not in names])
        stage.steps += steps
        self._types.update((each.name, each.type) for each in stage.build(names).outputs)
        self._draft.taken.update(names)
        for step in steps:
            self._draft.steps.append(step)
            self._note(step)

    def _note(self, step: Step) -> None:
        if "view" in step:
            base: str = step["of"]
            self._roots[step["view"]] = self._roots.get(base, base)
            self._entries[step["view"]] = step
            return
        step["results"] = [{"name": r} if isinstance(r, str) else r for r in step["results"]]
        self._entries.update((each["name"], each) for each in step["results"] if each)
        handler = self.registry.handler(step["handler"])
        for index, name in enumerate(step["args"]):
            if name and handler.operand(index).mutated:
                root = self._entries[self._roots.get(name, name)]
                if any(root is each for each in self._draft.inputs):
                    root["mutated"] = True

    def view(self, base: Value, add: Callable[[Draft], str]) -> Value:
        self._name_of(base, base.name)
        name = add(self._draft)
        self._admit([self._draft.steps.pop()])
        return self._value(name)

    def tag(self, value: Value, pairs: Mapping[str, object]) -> None:
        entry = self._entries[self._name_of(value, value.name)]
        known = entry.get("metadata", {})
        is_view = "view" in entry  # whose None removes a key of its base
        entry["metadata"] = {**known, **pair_texts(pairs)} if is_view else merge_pairs(known, pairs)

    def _results(self, names: Sequence[str]) -> Value | tuple[Value, ...] | None:
        values = tuple(map(self._value, names))
        return values[0] if len(values) == 1 else values or None

    def call(self, function: Function, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        handler = function.handler
        if (
            function.registry is not self.registry
            and handler.name not in self.registry.handler_names
        ):
            raise NotFoundError(f"{handler.name} is of another registry: give that one to trace")
        args = [
            None if each is None else self._name_of(each, f"{handler.name}: operand {index}")
            for index, each in enumerate(operands)
        ]
        results = draft_results(handler, self._draft, function.results)
        encoded = {name: encode_attribute(value) for name, value in attrs.items()}
        pairs = merge_pairs(current_metadata(), function.metadata)
        self._draft.add_call(handler.name, args, results, encoded, pairs)
        self._admit([self._draft.steps.pop()])
        return self._results([each["name"] for each in results])

    def inline(self, program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        names = [each.name for each in program.inputs]
        for name in kwargs.keys() - names:
            refuse_keyword(program.name, name, names)
        given = [*args, *(kwargs[name] for name in names[len(args) :] if name in kwargs)]
        if not len(given) == len(args) + len(kwargs) == len(names):
            raise TypeError(f"{program.name} expects each of {', '.join(names)} once")
        operands = tuple(self._name_of(each, f"an input of {program.name}") for each in given)
        prefix = self._draft.fresh("inlined") + "/"
        results = tuple(f"{prefix}output.{index}" for index in range(len(program.outputs)))
        stage = self._stage(operands).build([])
        _core.inline(stage.handle, program.handle, prefix, operands, results)
        document = stage.document()
        for key in ("dims", "params"):
            self._draft.header[key] = document[key]
        for step in document["calls"]:
            if "handler" in step:
                step["metadata"] = {**current_metadata(), **step.get("metadata", {})}
        self._admit(document["calls"])
        return self._results(results)

    def finish(self, returned: Any, name: str) -> Program:
        draft = self._draft
        if isinstance(returned, Mapping):
            outputs = self._name_outputs(returned)
        else:
            values = returned if isinstance(returned, tuple | list) else [returned]
            outputs = [self._name_of(each, "a result") for each in values if returned is not None]
        return draft.build(outputs, name)

    def _name_outputs(self, returned: Mapping[str, Any]) -> list[str]:
        draft, names = self._draft, dict[str, str]()
        inputs = {each["name"] for each in draft.inputs}
        wanted = {key: self._name_of(value, key) for key, value in returned.items()}
        for key in wanted.keys() & draft.taken - inputs:
            names[key] = draft.fresh(key)
        aliases: list[Step] = []
        for key, name in wanted.items():
            if key in inputs and key != name:
                raise InvalidArgumentError(f"the output {key!r} has the name of an input")
            if name not in inputs and names.get(name) not in wanted:
                names[name] = key
            elif key != name:
                whole = {"slice": ":"} if self._types[name].shape else {"reshape": "[]"}
                aliases.append({"view": key, "of": names.get(name, name), **whole})
        draft.steps = [renamed(step, names) for step in draft.steps] + aliases
        return list(wanted)


def trace(
    function: Callable[..., Any],
    /,
    *args: Any,
    dims: Mapping[str, int] | None = None,
    registry: Registry | None = None,
    **kwargs: Any,
) -> Program:
    """Calls `function` once, and makes a program of the handlers and programs that it calls.

    Each argument is a type such as `"f32[batch,512]"`, an example array or an `Input`, which all
    become inputs; a number, which becomes a parameter; or a dict, list or tuple of those.
    `dims` has the bound of each dimension. The function returns a value, a tuple of them, a dict
    that names them, or None. An input that a handler writes is declared as mutated.
    """
    bounds = {name: operator.index(size) for name, size in (dims or {}).items()}
    tracer = Trace(registry_or_default(registry), bounds)
    bound = inspect.signature(function).bind(*args, **kwargs)
    for name, spec in bound.arguments.items():
        if bound.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            specs = (tracer.declare(f"{name}{index}", each) for index, each in enumerate(spec))
            bound.arguments[name] = tuple(specs)
        else:
            bound.arguments[name] = tracer.declare(name, spec)
    with entered(current_trace, tracer):
        returned = function(*bound.args, **bound.kwargs)
        return tracer.finish(returned, getattr(function, "__name__", "the program"))
