"""Times y = x + 1 on 16 floats. Stitch and tvm-ffi call the same C function."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shlex
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import stitch_ffi

ROUNDS, CALLS = 31, 5000
GIVEN, NEW = "A small call from Python, into a given array", "A small call from Python"
JAX_ON_DEVICE = "jax.jit, on a JAX array"
STATEMENTS = {
    GIVEN: {"Stitch": "y = stitch(x, out=y)", "tvm-ffi": "tvm(x, y)"},
    NEW: {
        "Stitch": "y = stitch(x)",
        "Stitch, a program": "y = program(x)",
        "tvm-ffi": "y = empty(16, float32); tvm(x, y)",
        "jax.jit": "y = jitted(x).block_until_ready()",
        JAX_ON_DEVICE: "y = jitted(jax_x).block_until_ready()",
    },
}
TARGETS = [
    (GIVEN, "Stitch", "tvm-ffi", "<= 1"),
    (NEW, "Stitch", "tvm-ffi", "<= 1"),
    (NEW, "jax.jit", "Stitch", ">= 5"),
    (NEW, JAX_ON_DEVICE, "Stitch", "-"),
]


def peer(module: str, name: str) -> Any:
    if importlib.util.find_spec(module):
        return importlib.import_module(module)
    print("skip", NEW, f"{name} is not installed", sep="\t")
    for contenders in STATEMENTS.values():
        for contender in [each for each in contenders if each.startswith(name)]:
            del contenders[contender]
    return None


def compile_kernel(library: Path, tvm: Any) -> None:
    command = [*shlex.split(os.environ["CC"]), "-O2", "-shared", "-fPIC", "-o", str(library)]
    command += [str(Path(__file__).with_name("kernel.c")), f"-I{stitch_ffi.get_include()}"]
    if tvm:
        info = importlib.import_module("tvm_ffi.libinfo")
        command += ["-DWITH_TVM_FFI", *(f"-I{path}" for path in info.include_paths())]
        command += [info.find_libtvm_ffi()]
    subprocess.run(command, check=True)


def set_up(library: Path) -> dict[str, Any]:
    """The names that the statements use."""
    tvm, jax = peer("tvm_ffi", "tvm-ffi"), peer("jax", "jax.jit")
    compile_kernel(library, tvm)
    registry = stitch_ffi.Registry(library, search=False)
    add_one = stitch_ffi.function("small.add_one", registry=registry)
    x = np.arange(16, dtype=np.float32)
    names = {"x": x, "empty": np.empty, "float32": x.dtype, "stitch": add_one}
    names["program"] = stitch_ffi.trace(add_one, x, registry=registry).compile()
    if tvm:
        names["module"] = module = tvm.load_module(str(library))
        names["tvm"] = module.add_one
    if jax:
        names |= {"jitted": jax.jit(lambda x: x + 1), "jax_x": jax.numpy.asarray(x)}
    return names


def measure(statement: str, names: dict[str, Any]) -> float:
    names["y"] = np.zeros_like(names["x"])
    seconds = timeit.timeit(statement, "global y", number=CALLS, globals=names)
    np.testing.assert_array_equal(names["y"], names["x"] + 1)
    return seconds / CALLS * 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        names = set_up(Path(folder, "small.so"))
    for round_ in range(-1, ROUNDS):  # the first one warms up
        for work, contenders in STATEMENTS.items():
            for contender, statement in contenders.items():
                time = measure(statement, names)
                if round_ >= 0:
                    print("sample", work, contender, f"{time:.1f}", "ns", sep="\t")
    for target in TARGETS:
        print("target", *target, sep="\t")


if __name__ == "__main__":
    main()
