"""One program against as many ffi_calls, with the same kernel."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import stitch_ffi
import stitch_ffi.jax

CALLS, RUN_ROUNDS, RUNS_IN_A_TURN, COMPILE_ROUNDS = 1000, 31, 200, 9
BUILT = Path(os.environ["STITCH_BUILD_DIR"]) / "bench"
RUNNING, COMPILING = (
    f"{verb} a chain of {CALLS:,} calls in jax.jit" for verb in ("Run", "Compile")
)
STITCH, TRACED, PEER = "Stitch", "Stitch, tracing the program too", "ffi_call"
FLOOR = "one ffi_call, the floor"

Step = Callable[[Any], Any]


def report(*fields: object) -> None:
    print(*fields, sep="\t", flush=True)


def chain_of(step: Step, calls: int = CALLS) -> Step:
    def chain(x: Any) -> Any:
        for _ in range(calls):
            x = step(x)
        return x

    return chain


def contenders(x: jax.Array) -> dict[str, Callable[[], Step]]:
    """Each makes a function that JAX has not seen."""
    registry = stitch_ffi.Registry(BUILT / "graphs" / ".libs" / "libkernels.so")
    peer = ctypes.CDLL(str(BUILT / "jax" / ".libs" / "peer.so"))
    to_capsule: Callable[[object], object] = jax.ffi.pycapsule
    jax.ffi.register_ffi_target("add_one", to_capsule(peer.xla_add_one))

    def traced() -> stitch_ffi.Program:
        add_one = stitch_ffi.function("bench.add_one", registry=registry)
        return stitch_ffi.trace(chain_of(add_one), x, registry=registry)

    text = traced().dumps()
    numbers = itertools.count()

    def as_new(program: stitch_ffi.Program) -> Step:
        program.name = f"chain {next(numbers)}"  # or caches would know it from the round before
        return stitch_ffi.jax.function(program)

    return {
        STITCH: lambda: as_new(stitch_ffi.loads(text, registry=registry)),
        TRACED: lambda: as_new(traced()),
        PEER: lambda: chain_of(jax.ffi.ffi_call("add_one", x)),
        FLOOR: lambda: chain_of(jax.ffi.ffi_call("add_one", x), 1),
    }


def check(name: str, x: jax.Array, result: jax.Array) -> None:
    if not np.array_equal(result, np.asarray(x) + (1 if name == FLOOR else CALLS)):
        sys.exit(f"jax: {name} gave wrong results")


def race_compiling(makers: dict[str, Callable[[], Step]], x: jax.Array) -> None:
    """From nothing, or from a file's text, through tracing and lowering to the first result."""
    for round_ in range(COMPILE_ROUNDS + 1):
        for name, make in makers.items():
            start = time.perf_counter()
            result = jax.jit(make())(x).block_until_ready()
            seconds = time.perf_counter() - start
            check(name, x, result)
            if round_:
                report("sample", COMPILING, name, seconds * 1e3, "ms")
    report("target", COMPILING, PEER, STITCH, ">= 10")
    report("target", COMPILING, PEER, TRACED, "-")
    report("target", COMPILING, PEER, FLOOR, "-")


def race_running(functions: dict[str, Step], x: jax.Array) -> None:
    for round_ in range(RUN_ROUNDS + 1):
        operand = x + round_
        for name, function in functions.items():
            start = time.perf_counter()
            for _ in range(RUNS_IN_A_TURN):
                result = function(operand).block_until_ready()
            seconds = time.perf_counter() - start
            check(name, operand, result)
            if round_:
                report("sample", RUNNING, name, seconds * 1e6 / RUNS_IN_A_TURN, "µs")
    report("target", RUNNING, PEER, STITCH, ">= 5")


def main() -> None:
    configure: Callable[[str, bool], None] = jax.config.update
    configure("jax_cpu_enable_async_dispatch", False)  # which is faster for both
    x = jax.numpy.arange(16, dtype=np.float32)
    makers = contenders(x)
    race_running({name: jax.jit(makers[name]()) for name in (STITCH, PEER)}, x)
    race_compiling(makers, x)


if __name__ == "__main__":
    main()
