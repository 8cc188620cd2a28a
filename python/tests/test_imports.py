"""No module of the package imports one that imports it, not even for annotations."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "stitch_ffi"


def imported_files(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            place = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in [place / each.name for each in node.names] if place.is_dir() else [place]:
                yield path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def sort(package):
    graph = {file: set(imported_files(file)) for file in package.rglob("*.py")}
    return [file.name for file in graphlib.TopologicalSorter(graph).static_order()]


def test_imports_have_no_cycle():
    order = sort(PACKAGE)
    assert order.index("_program.py") < order.index("_function.py") < order.index("_trace.py")


def test_a_cycle_would_be_found(tmp_path):
    (tmp_path / "a.py").write_text("from . import b")
    (tmp_path / "b.py").write_text("if TYPE_CHECKING:\n    from .a import A")
    with pytest.raises(graphlib.CycleError):
        sort(tmp_path)
