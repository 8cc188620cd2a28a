"""Taking assignments out of a program's history, so that each value has one content."""

from __future__ import annotations

from .._builder import Builder
from .._items import MUTATED_IF_WRITTEN
from .._program import Program
from .._steps import Source, Step, call_step

ASSIGN = "math.assign"


class _Versions:
    """For each value that is assigned to: its present version, and the views made of that."""

    def __init__(self, source: Source, builder: Builder, roots: set[str]) -> None:
        self._source, self._builder = source, builder
        self._names = {root: {root: root} for root in roots}

    def latest(self, name: str) -> str:
        names, missing = self._names.get(self._source.root(name)), []
        if names is None:
            return name
        while name not in names:
            missing.append(self._source.views[name])
            name = missing[-1].read[0]
        for view in reversed(missing):
            name = view.defined[0]
            names[name] = self._builder.names.fresh(name)
            view.renamed(names).add_to(self._builder)
        return names[name]

    def add(self, step: Step) -> None:
        step._replace(args=[name and self.latest(name) for name in step.args]).add_to(self._builder)
        if not step.is_call and step.defined:
            self._names.get(self._source.root(step.read[0]), {})[step.defined[0]] = step.defined[0]

    def add_assignment(self, step: Step, root: str) -> None:
        value, new = self.latest(step.read[1]), self._builder.names.fresh(root)
        copy = call_step("math.copy", [self.latest(root)], new)
        copy._replace(tags=[self._source.values[root].metadata]).add_to(self._builder)
        self._names[root] = {root: new}
        step._replace(args=[self.latest(step.read[0]), value]).add_to(self._builder)
        self._names[root] = {root: new}  # whatever reads it does so through a later view


def copy_on_write(source: Source) -> Program | None:
    """A program with the same outputs, in which each assignment writes to a copy of its own before
    anything reads that. What other handlers mutate stays as it is. None if nothing would change."""
    writes = [(step, source.root(name)) for step in source.steps for name in source.written(step)]
    roots = {root for _, root in writes} - {root for step, root in writes if step.handler != ASSIGN}
    if not roots:
        return None
    builder = source.start()
    source.add_inputs(builder, MUTATED_IF_WRITTEN)
    versions = _Versions(source, builder, roots)
    for step in source.steps:
        if step.handler == ASSIGN and (root := source.root(step.read[0])) in roots:
            versions.add_assignment(step, root)
        else:
            versions.add(step)
    inputs = {each.name for each in source.inputs}
    outputs = {name: versions.latest(name) for name in source.outputs}
    moved = {old: new for old, new in outputs.items() if old != new and old not in inputs}
    swaps = moved | {new: old for old, new in moved.items()}
    return builder.build([outputs[name] for name in source.outputs], source.program.name, swaps)
