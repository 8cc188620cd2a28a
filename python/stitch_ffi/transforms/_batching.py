"""Mapping a program over a new leading axis, by the batching rule of each call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from .._draft import Draft, Result, Step, defined_by, long_result, read_by, renamed
from .._handler import Batching, Handler
from .._program import Program
from .._types import Type
from ..errors import InvalidArgumentError, UnsupportedError
from ._sizes import Analysis

BatchMethod = Literal[Batching, "sequential_unrolled", "legacy_vectorized"]
"""The rules that a handler can declare, and the two other names that JAX has."""


def batching_rule(
    handler: Handler,
    mapped: Sequence[bool],
    attrs: Mapping[str, Any],
    method: BatchMethod | None = None,
) -> BatchMethod:
    """How one call is mapped: `method`, or else as the handler declares, or `sequential` where that
    cannot be. `mapped` has a flag for each operand, and `attrs` are as in `Program.document`."""
    if method not in (None, *get_args(BatchMethod)):
        known = ", ".join(get_args(BatchMethod))
        raise InvalidArgumentError(f"the batching method is {method!r}, expected one of {known}")
    rule = method or handler.batching
    axes = [attrs[each.name] for each in handler.attributes if each.axis]
    if any("param" in axis or axis.get("ints") == [] for axis in axes):
        return "sequential"
    if rule == "sequential_unrolled" or (rule == "first_operand" and any(mapped[1:])):
        return "sequential"
    return rule


def _raised(axis: Mapping[str, Any]) -> dict[str, Any]:
    if "int" in axis:
        return {"int": axis["int"] + (axis["int"] >= 0)}
    return {"ints": [each + (each >= 0) for each in axis["ints"]]}


class _NeedsWholeElements(Exception):
    """Batching call by call would lose a mutation, so each element must run the whole program."""


class _Batcher:
    """Values keep their names. Those in `mapped` have the new axis."""

    def __init__(self, source: Analysis, mapped: Sequence[bool], size: int) -> None:
        self.source, self.size = source, size
        self.draft = Draft(source.registry, source.document)
        self.mapped: set[str] = set()
        self._calls: dict[str, list[str]] = {}  # what has become of each call with a name
        for entry, flag in zip(source.document["inputs"], mapped, strict=True):
            name = entry["name"]
            if entry.get("mutated") and not flag:
                raise UnsupportedError(f'"{name}" is mutated, so it must be mapped too')
            self.draft.inputs.append({**entry, "type": str(self._type(name))} if flag else entry)
            self.mapped.update([name] * flag)

    def _type(self, name: str) -> Type:
        element = self.source.type(name)
        return Type(element.dtype, (self.size, *element.shape))

    def _add(self, step: Step, suffix: str = "") -> None:
        if "handler" in step:
            after = [each for name in step.get("after", ()) for each in self._calls.get(name, ())]
            step = {**step, "after": after}
            if "name" in step:
                self._calls.setdefault(step["name"], []).append(step["name"] + suffix)
                step["name"] += suffix
        self.draft.steps.append(step)

    def _stack(self, names: Sequence[str], like: str, name: str) -> str:
        """Values that have the type of `like`, along the new axis."""
        wanted, pairs = self._type(like), dict(self.source.values[like].metadata)
        rows = {
            each: self.draft.reshape(each, (1, *wanted.shape[1:])) for each in dict.fromkeys(names)
        }
        result: list[Result] = [{"name": name, "metadata": pairs}]
        if names:
            self.draft.add_call("math.concat", [rows[each] for each in names], result, {})
        else:
            nothing = self.draft.reshape(min(self.mapped), wanted.shape)
            self.draft.add_call("math.cast", [nothing], result, {"dtype": wanted.dtype})
        return name

    def broadcast(self, name: str) -> str:
        if name in self.mapped:
            return name
        return self._stack([name] * self.size, name, self.draft.fresh(name))

    def unroll(self, steps: Sequence[Step], wanted: Sequence[str]) -> None:
        """Runs the steps for each element, and stacks the values that are wanted of them."""
        defined = [name for step in steps for name in defined_by(step)]
        read = dict.fromkeys(
            name for step in steps for name in read_by(step) if name in self.mapped
        )
        elements = []
        for index in range(self.size):
            names = {name: self.draft.fresh(f"{name}#{index}") for name in (*read, *defined)}
            for name in read:
                row = self.draft.slice(name, f"{index}:{index + 1}")
                self.draft.reshape(row, self.source.type(name).shape, names[name])
            for step in steps:
                self._add(renamed(step, names), f"#{index}")
            elements.append(names)
        for name in dict.fromkeys(wanted):
            self._stack([names[name] for names in elements], name, name)
        self.mapped.update(wanted)

    def add_step(self, step: Step, method: BatchMethod | None) -> None:
        if self.mapped.isdisjoint(read_by(step)):
            self._add(step)
            return
        if "handler" in step:
            self._add_call(step, method)
        elif "reshape" in step:
            self.draft.reshape(step["of"], self._type(step["view"]).shape, step["view"])
            self.draft.steps[-1]["metadata"] = step.get("metadata", {})
        else:
            self._add_slice(step)
        self.mapped.update(defined_by(step))

    def _add_slice(self, view: Step) -> None:
        """Behind the new axis a slice is no longer compact, so it becomes a copy."""
        if self.source.root(view["of"]) in self.source.writers:
            raise _NeedsWholeElements
        ends = zip(("start", "stop"), view["slice"].split(":"), strict=True)
        attrs = {
            "axis": view["axis"] + (view["axis"] >= 0),
            **{k: int(end) for k, end in ends if end},
        }
        pairs = dict(self.source.values[view["view"]].metadata)
        result = {"name": view["view"], "metadata": pairs}
        self.draft.add_call("math.slice", [view["of"]], [result], attrs)

    def _operand(self, name: str, rule: BatchMethod, longest: int) -> str:
        shape = self.source.type(name).shape
        if rule == "broadcast_all":
            return self.broadcast(name)
        if rule == "expand_dims" and name not in self.mapped:
            return self.draft.reshape(name, (1, *shape))
        if rule == "elementwise" and name in self.mapped and len(shape) < longest:
            return self.draft.reshape(name, (self.size, *[1] * (longest - len(shape)), *shape))
        return name

    def _add_call(self, call: Step, method: BatchMethod | None) -> None:
        if not self.mapped.issuperset(self.source.written(call)):
            raise _NeedsWholeElements
        handler, attrs = self.source.registry.handler(call["handler"]), call.get("attrs", {})
        rule = batching_rule(handler, [name in self.mapped for name in call["args"]], attrs, method)
        if rule == "sequential":
            self.unroll([call], defined_by(call))
            return
        longest = max(len(self.source.type(name).shape) for name in read_by(call))
        args = [name and self._operand(name, rule, longest) for name in call["args"]]
        axes = {each.name: _raised(attrs[each.name]) for each in handler.attributes if each.axis}
        # With the types stated, the library checks that the rule holds.
        results = [each and long_result(each) for each in call["results"]]
        stated = [each and {**each, "type": str(self._type(each["name"]))} for each in results]
        self._add({**call, "args": args, "results": stated, "attrs": {**attrs, **axes}})


def batch(
    program: Program, mapped: Sequence[bool], size: int, method: BatchMethod | None = None
) -> Program:
    """`program`, which has no dimensions, over a new leading axis of `size`.

    The inputs that are flagged in `mapped` get the axis, and so do all outputs. `method` overrides
    the rule of every call. A sequential call is unrolled, so the result is still one graph.
    """
    if len(mapped) != len(program.inputs) or not any(mapped):
        raise InvalidArgumentError(
            f"expected {len(program.inputs)} flags, at least one of them set"
        )
    source = Analysis(program)
    outputs: list[str] = source.document["outputs"]
    batcher = _Batcher(source, mapped, size)
    try:
        for step in source.steps:
            batcher.add_step(step, method)
    except _NeedsWholeElements:
        batcher = _Batcher(source, mapped, size)
        inputs = {each.name for each in program.inputs}
        batcher.unroll(source.steps, [name for name in outputs if name not in inputs])
    return batcher.draft.build([*map(batcher.broadcast, outputs)], f"a batch of {program.name}")
