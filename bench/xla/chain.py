"""Both sides are launched from Python, wait for their result, and take turns."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ["STITCH_BUILD_DIR"]) / "bench" / "xla" / "plugins"
LIBRARY = BUILT / "libhandler.so"
WORK = "Chain of 1,000 calls of an unmodified XLA handler"
CALLS, ELEMENTS, ROUNDS, LAUNCHES = 1000, 16, 31, 100

Launch = Callable[[], Any]


def report(*fields: object) -> None:
    print(*fields, sep="\t", flush=True)


def build_plugin(include: str) -> None:
    BUILT.mkdir(parents=True, exist_ok=True)
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "-shared", "-fPIC", "-w", f"-I{include}"]
    command = [*shlex.split(os.environ["CXX"]), *flags, str(HERE / "handler.cc")]
    subprocess.run([*command, "-o", str(LIBRARY)], check=True)
    shutil.copyfile(HERE / "handler.xla.json", BUILT / "handler.xla.json")


def chain_of(add: Callable[..., Any], amount: object) -> Callable[[Any], Any]:
    def chain(x: Any) -> Any:
        for _ in range(CALLS):
            x = add(x, amount=amount)
        return x

    return chain


def in_xla(jax: Any, x: Any) -> Launch:
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # which is faster here
    jax.ffi.register_ffi_target("add", jax.ffi.pycapsule(ctypes.CDLL(str(LIBRARY)).Add))
    add = jax.ffi.ffi_call("add", jax.ShapeDtypeStruct(x.shape, x.dtype))
    compiled = jax.jit(chain_of(add, x.dtype.type(0.5))).lower(x).compile()
    operand = jax.device_put(x)
    return lambda: compiled(operand).block_until_ready()


def in_stitch(stitch: Any, x: Any) -> Launch:
    stitch.set_default_registry(stitch.Registry(BUILT, search=False))
    chain = chain_of(stitch.function("bench.add"), 0.5)
    compiled = stitch.trace(chain, x).compile(device="cpu")
    return lambda: compiled(x)


def main() -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    for name in ("jax", "stitch_ffi._core"):
        if not importlib.util.find_spec(name):
            report("skip", WORK, f"the Python module {name} is missing")
            return
    jax, numpy, stitch = map(importlib.import_module, ("jax", "numpy", "stitch_ffi"))
    build_plugin(jax.ffi.include_dir())
    x = numpy.arange(ELEMENTS, dtype="float32")
    contenders = {"XLA FFI": in_xla(jax, x), "Stitch": in_stitch(stitch, x)}
    for turn in range(ROUNDS + 1):
        for name, launch in contenders.items():
            start = time.perf_counter_ns()
            for _ in range(LAUNCHES):
                y = launch()
            elapsed = time.perf_counter_ns() - start
            if not numpy.array_equal(y, x + CALLS / 2):
                sys.exit(f"{name} gave {y}")
            if turn:  # The first warms up.
                report("sample", WORK, name, f"{elapsed / LAUNCHES / CALLS:.4g}", "ns a call")
    report("target", WORK, "XLA FFI", "Stitch", ">= 3")


if __name__ == "__main__":
    main()
