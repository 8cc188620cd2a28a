"""The gradient of a program, composed from the gradient handlers of its calls."""

from __future__ import annotations

from collections.abc import Sequence

from .._draft import Draft, Result, Step, defined_by, read_by, renamed, result_name
from .._program import Port, Program
from ..errors import InvalidArgumentError, UnsupportedError
from ._sizes import Analysis


def _chosen(ports: Sequence[Port], mask: Sequence[bool] | None) -> list[bool]:
    if mask is None:
        return [each.type.is_inexact for each in ports]
    if len(mask) != len(ports):
        raise InvalidArgumentError(f"got {len(mask)} flags, expected {len(ports)}")
    return list(mask)


class _Backward:
    def __init__(self, program: Program, wanted: Sequence[str]) -> None:
        self.source = Analysis(program)
        self.draft = Draft(program.registry, self.source.document)
        self.cotangents: dict[str, str] = {}
        self._active = set(wanted)  # the roots that depend on a wanted input
        for step in self.source.steps:
            if "handler" in step and any(map(self._is_active, read_by(step))):
                changed = map(self.source.root, defined_by(step) + self.source.written(step))
                self._active.update(name for name in changed if self.source.type(name).is_inexact)

    def _is_active(self, name: str) -> bool:
        return self.source.root(name) in self._active

    def _check_unchanged(self, name: str) -> None:
        if handler := self.source.writers.get(self.source.root(name)):
            raise UnsupportedError(f'there is no gradient through "{name}": {handler} mutates it')

    def declare(self, port: Port) -> None:
        """Takes a value of the forward run. A second input for the same value goes unused."""
        known = any(each["name"] == port.name for each in self.draft.inputs)
        name = self.draft.fresh(port.name) if known else port.name
        self.draft.add_input(name, port.type, metadata=dict(port.metadata))

    def accumulate(self, name: str, cotangent: str) -> None:
        if not self._is_active(name):
            return
        self._check_unchanged(name)
        if name in self.cotangents:
            cotangent = self.draft.apply("math.add", self.cotangents[name], cotangent)
        self.cotangents[name] = cotangent

    def cotangent(self, name: str) -> str:
        return self.cotangents.get(name) or self.draft.apply("math.zeros_like", name)

    def through_view(self, view: Step) -> None:
        base, name = view["of"], view["view"]
        if "reshape" in view:
            cotangent = self.draft.reshape(self.cotangents[name], self.source.type(base).shape)
        else:
            ends = zip(("start", "stop"), view["slice"].split(":"), strict=True)
            attrs = {"axis": [view["axis"]], **{key: [int(end)] for key, end in ends if end}}
            cotangent = self.draft.apply(
                "math.slice_grad", base, name, self.cotangents[name], **attrs
            )
        self.accumulate(base, cotangent)

    def _differentiable(self, call: Step, args: Sequence[str | None]) -> list[str | None]:
        handler = self.source.registry.handler(call["handler"])
        if not handler.gradient:
            raise UnsupportedError(f"{handler.name} has no gradient")
        for index, name in enumerate(args):
            if name and self._is_active(name) and not handler.operand(index).differentiable:
                operand = handler.operand(index).name
                raise UnsupportedError(f"{handler.name} has no gradient for its operand {operand}")
        return [name for index, name in enumerate(args) if handler.operand(index).differentiable]

    def through_call(self, call: Step) -> None:
        handler = self.source.registry.handler(call["handler"])
        args, results = list(call["args"]), list(map(result_name, call["results"]))
        for names, declared in ((args, handler.operands), (results, handler.results)):
            names += [None] * (sum(not each.variadic for each in declared) - len(names))
        operands = self._differentiable(call, args)
        made = [name and self.draft.fresh(f"d_{name}") for name in operands]
        stated: list[Result] = [
            {"name": new, "type": str(self.source.type(name))} if name else None
            for name, new in zip(operands, made, strict=True)
        ]
        given = [*args, *results, *(name and self.cotangent(name) for name in results)]
        attrs, pairs = call.get("attrs", {}), call.get("metadata")
        self.draft.add_call(str(handler.gradient), given, stated, attrs, pairs)
        for name, new in zip(operands, made, strict=True):
            if name and new:
                self.accumulate(name, new)

    def recompute(self) -> None:
        """Puts first the forward steps that make what the gradient reads and is not given."""
        given = {each["name"] for each in self.draft.inputs}
        needed = {name for step in self.draft.steps for name in read_by(step)}
        for name in needed:
            self._check_unchanged(name)
        repeated = []
        for step in reversed(self.source.steps):
            if not needed.intersection(defined_by(step)) - given:
                continue
            for name in read_by(step):
                self._check_unchanged(name)
                needed.add(name)
            repeated.append(self._repeat(step, given))
        self.draft.steps[:0] = reversed(repeated)

    def _repeat(self, step: Step, given: set[str]) -> Step:
        if "view" in step:
            return step
        if self.source.registry.handler(step["handler"]).side_effects:
            raise UnsupportedError(
                f"the gradient needs a result of {step['handler']}, whose side effects must not "
                "happen again: make that result an output"
            )
        spare = {name: self.draft.fresh(name) for name in given.intersection(defined_by(step))}
        results = renamed(step, spare)["results"]
        return {**step, "results": results, "after": []}


def gradient(
    program: Program, wrt: Sequence[bool] | None = None, of: Sequence[bool] | None = None
) -> Program:
    """The program that pulls cotangents back through `program`, which has no dimensions.

    `wrt` has a flag for each input, and `of` for each output; by default all that are not integers.
    The new program takes all inputs, all outputs, and a cotangent of each output in `of`. It
    returns a cotangent of each input in `wrt`. It recomputes the intermediates that it needs.
    """
    chosen = zip(program.inputs, _chosen(program.inputs, wrt), strict=True)
    wanted = [port.name for port, flag in chosen if flag]
    backward = _Backward(program, wanted)
    draft = backward.draft
    for port in program.inputs + program.outputs:
        backward.declare(port)
    for port, flag in zip(program.outputs, _chosen(program.outputs, of), strict=True):
        if flag:
            backward.accumulate(
                port.name, draft.add_input(draft.fresh(f"d_{port.name}"), port.type)
            )
    for step in reversed(backward.source.steps):
        if any(name in backward.cotangents for name in defined_by(step)):
            (backward.through_view if "view" in step else backward.through_call)(step)
    outputs = [backward.cotangent(name) for name in wanted]
    backward.recompute()
    return draft.build(outputs, f"the gradient of {program.name}")
