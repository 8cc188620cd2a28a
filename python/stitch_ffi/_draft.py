"""Programs in the making, as the JSON data of their files. The library checks them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._program import Program, loads
from ._registry import Registry
from ._types import Type, encode_attribute, shape_text
from .errors import Error

Step = dict[str, Any]
"""An entry of a file's `calls`: a call or a view."""
Result = str | dict[str, Any] | None
"""An entry of a call's `results`."""


def result_name(result: Result) -> str | None:
    return result["name"] if isinstance(result, dict) else result


def long_result(result: Result) -> dict[str, Any]:
    return dict(result) if isinstance(result, dict) else {"name": result}


def defined_by(step: Step) -> list[str]:
    if "view" in step:
        return [step["view"]]
    return [name for name in map(result_name, step["results"]) if name]


def read_by(step: Step) -> list[str]:
    return [step["of"]] if "view" in step else [name for name in step["args"] if name]


def renamed(step: Step, names: Mapping[str, str]) -> Step:
    def new(result: Result) -> Result:
        if isinstance(result, dict):
            return {**result, "name": new(result["name"])}
        return result and names.get(result, result)

    if "view" in step:
        return {**step, "view": new(step["view"]), "of": new(step["of"])}
    return {**step, "args": [*map(new, step["args"])], "results": [*map(new, step["results"])]}


def build(document: Mapping[str, Any], registry: Registry, name: str = "the program") -> Program:
    try:
        program = loads(json.dumps(document), registry=registry)
    except Error as error:
        # The place in a text that nobody has seen would only mislead.
        raise type(error)(re.sub(r"^line \d+, column \d+: ", "", str(error))) from None
    program.name = name
    return program


class Draft:
    """A new program. With `like`, it starts with the metadata, dimensions and parameters of that
    document, and its fresh names avoid those of its values."""

    def __init__(self, registry: Registry, like: Mapping[str, Any] | None = None) -> None:
        like = like or {}
        self.registry = registry
        self.header = {key: dict(like.get(key, {})) for key in ("metadata", "dims", "params")}
        self.inputs: list[dict[str, Any]] = []
        self.steps: list[Step] = []
        self.taken = {each["name"] for each in like.get("inputs", ())}
        self.taken.update(name for step in like.get("calls", ()) for name in defined_by(step))

    def fresh(self, hint: str) -> str:
        name, number = hint, len(self.taken)
        while name in self.taken:
            name, number = f"{hint}.{number}", number + 1
        self.taken.add(name)
        return name

    def add_input(self, name: str, type_: Type | str, **more: Any) -> str:
        self.taken.add(name)
        self.inputs.append({"name": name, "type": str(type_), **more})
        return name

    def add_call(
        self,
        handler: str,
        args: Iterable[str | None],
        results: Iterable[Result],
        attrs: Mapping[str, Any],
        metadata: Mapping[str, str] | None = None,
    ) -> Step:
        """The attributes are encoded already."""
        version = self.registry.handler(handler).version
        step = {"handler": handler, "version": version, "args": [*args], "results": [*results]}
        self.steps.append({**step, "attrs": dict(attrs), "metadata": dict(metadata or {})})
        return self.steps[-1]

    def apply(self, handler: str, *args: str, **attrs: object) -> str:
        """A call with one result, whose name it returns."""
        name = self.fresh(handler.partition(".")[2])
        encoded = {key: encode_attribute(value) for key, value in attrs.items()}
        self.add_call(handler, args, [name], encoded)
        return name

    def reshape(self, base: str, shape: Iterable[int | str], name: str | None = None) -> str:
        name = name or self.fresh("reshape")
        self.steps.append({"view": name, "of": base, "reshape": shape_text(tuple(shape))})
        return name

    def slice(self, base: str, range_: str, axis: int = 0) -> str:
        name = self.fresh("slice")
        self.steps.append({"view": name, "of": base, "slice": range_, "axis": axis})
        return name

    def build(self, outputs: Sequence[str], name: str = "the program") -> Program:
        parts = {"inputs": self.inputs, "calls": self.steps, "outputs": list(outputs)}
        return build({"stitch": 1, **self.header, **parts}, self.registry, name)
