"""The time to make programs in Python. It is CPU time, since all of this runs on one thread."""

from __future__ import annotations

import gc
import importlib.util
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial, reduce
from operator import add, mul
from pathlib import Path
from typing import Any

import numpy as np

import stitch_ffi
from stitch_ffi import Program, trace
from stitch_ffi.transforms import gradient

CALLS, CALL_ROUNDS = 1000, 15
COUNTS, GROWTH_ROUNDS = (200, 2000), 5
INSPECTED_COUNTS = (1500, 15000)  # large enough to outweigh the start of a process
BUILT = Path(os.environ["STITCH_BUILD_DIR"])
# With one plugin, or the time of the scan would hide that of the program.
INSPECT = [BUILT / "ffi-inspect", "--plugins", BUILT / "plugins" / "bundled" / "math.so"]
X = np.ones(4, np.float32)


def report(*fields: object) -> None:
    print(*fields, sep="\t", flush=True)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    gc.collect()
    start = cpu_seconds()
    result = work()
    return result, cpu_seconds() - start


def expect(what: str, got: object, right: object) -> None:
    if not np.array_equal(np.asarray(got), np.asarray(right)):
        sys.exit(f"tracing: {what} is {got}, expected {right}")


def chain_of(step: Callable[[Any, Any], Any], calls: int) -> Callable[[Any], Any]:
    """A new function each time, so that no cache knows it."""
    return lambda x: reduce(step, [x] * calls, x)


def race_with_jax() -> None:
    """Each side has its cheapest call, and its operator."""
    work = f"Tracing a call, in a chain of {CALLS:,}"
    if not importlib.util.find_spec("jax"):
        report("skip", work, "JAX is missing")
        return
    jax = importlib.import_module("jax")
    pairs: dict[tuple[str, str], tuple[Any, Any]] = {
        ("Stitch, math.add", "jax.make_jaxpr, lax.add"): (
            stitch_ffi.function("math.add"),
            jax.lax.add,
        ),
        ("Stitch, +", "jax.make_jaxpr, +"): (add, add),
    }
    for round_ in range(CALL_ROUNDS + 1):
        for names, (ours, theirs) in pairs.items():
            program, own = timed(partial(trace, chain_of(ours, CALLS), X))
            jaxpr, peer = timed(partial(jax.make_jaxpr(chain_of(theirs, CALLS)), X))
            expect("the program's result", program(X), X * (CALLS + 1))
            expect("the number of JAX's equations", len(jaxpr.eqns), CALLS)
            for name, seconds in zip(names, (own, peer), strict=True) if round_ else ():
                report("sample", work, name, seconds * 1e6 / CALLS, "µs")
    for own_name, peer_name in pairs:
        report("target", work, peer_name, own_name, ">= 3")


def calls(count: int) -> Program:
    return trace(chain_of(add, count - 1), X)


def inputs(count: int) -> Program:
    return trace(lambda xs: reduce(add, xs), [X] * count)


def parameters(count: int) -> Program:
    return trace(lambda x, gains: reduce(mul, gains, x) * count, X, [1.0] * count)


def dimensions(count: int) -> Program:
    def tail_sums(xs: list[Any]) -> Any:
        return reduce(add, (x[x.shape[0] - 1 :].reshape(1) for x in xs))

    dims = {f"n{index}": len(X) for index in range(count)}
    return trace(tail_sums, [f"f32[{name}]" for name in dims], dims=dims)


def views(count: int) -> Program:
    def reverse(x: Any, index: int) -> Any:
        return x[::-1] if index % 2 else x.reshape(-1)

    return trace(lambda x: reduce(reverse, range(count), x) * count, X)


def metadata_keys(count: int) -> Program:
    with stitch_ffi.metadata({f"key{index}": index for index in range(count)}):
        return trace(lambda x: chain_of(add, 9)(x) * (count / 10), X)


def compare_growth(work: str, jobs: dict[int, Callable[[], Any]]) -> None:
    for _ in range(GROWTH_ROUNDS):
        for count, job in jobs.items():
            report("sample", work, f"{count:,}", timed(job)[1] * 1e3, "ms")
    report("target", work, f"{max(jobs):,}", f"{min(jobs):,}", "<= 15")


def inspection(program: Program, file: Path) -> Callable[[], Any]:
    program.save(file)
    return partial(subprocess.run, [*INSPECT, file], stdout=subprocess.DEVNULL, check=True)


def measure_growth(make: Callable[[int], Program], folder: Path) -> None:
    part, programs = make.__name__.replace("_", " "), {count: make(count) for count in COUNTS}
    for count, program in programs.items():
        check(part, program, count)
    jobs: dict[str, dict[int, Callable[[], Any]]] = {
        "Tracing": {count: partial(make, count) for count in COUNTS},
        "Gradient": {count: partial(gradient, programs[count]) for count in COUNTS},
        "ffi-inspect": {n: inspection(make(n), folder / f"{n}.json") for n in INSPECTED_COUNTS},
    }
    for verb, by_count in jobs.items():
        compare_growth(f"{verb}, by the number of {part}", by_count)


def check(part: str, program: Program, count: int) -> None:
    """Each program is linear, and gives `count` in every element when its inputs are ones."""
    xs, backward = [X] * len(program.inputs), gradient(program)
    y = program(*xs)
    expect(f"the result with many {part}", y, np.full_like(y, count))
    expect(f"the gradient with many {part}", np.sum(backward(*xs, y, np.ones_like(y))), y.sum())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for make in (calls, inputs, parameters, dimensions, views, metadata_keys):
            measure_growth(make, Path(folder))
    race_with_jax()


if __name__ == "__main__":
    main()
