"""docs/python.md: its code runs, and it has every public name."""

import importlib.util
import re
from pathlib import Path

import pytest

import stitch_ffi

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "python.md").read_text()


def blocks(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("last", ["NumPy", "PyTorch"])
def test_the_code_runs(last, tmp_path, monkeypatch):
    if last == "PyTorch" and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(PAGE if last == "PyTorch" else PAGE.partition("\n## PyTorch")[0]):
        exec(block, names)
    assert ("torch" in names, "run" in names) == (last == "PyTorch", True)


def test_every_public_name_is_on_the_page():
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    names = [*stitch_ffi.__all__, *stitch_ffi.transforms.__all__, *dir(stitch_ffi.errors)]
    for kind in (getattr(stitch_ffi, name) for name in stitch_ffi.__all__):
        if isinstance(kind, type) and kind is not stitch_ffi.Error:
            names += [*set(dir(kind)) - set(dir(tuple)), *getattr(kind, "__annotations__", ())]
    assert {name for name in names if not name.startswith("_")} - quoted == set()
