"""Fetching, compiling and loading the contenders."""

from __future__ import annotations

import ctypes
import importlib
import os
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from workloads import VALUE_BYTES, Workload

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ["STITCH_BUILD_DIR"]) / "bench" / "graphs"
LIBS = BUILT / ".libs"
PEERS = Path(os.environ.get("BENCH_PEERS") or BUILT / "peers")
CONDA_PACKAGES = {
    "taskflow": "taskflow",
    "tbb": "tbb-devel",
    "onnxruntime": "onnxruntime-cpp=*=*cpu",
}


class UnavailableError(Exception):
    """A peer cannot be had."""


class Graph(Protocol):
    def launch(self, times: int) -> None: ...
    def close(self) -> None: ...


class Contender(Protocol):
    def create(self, work: Workload) -> Graph: ...


class NativeGraph:
    def __init__(self, library: ctypes.CDLL, work: Workload, variant: str) -> None:
        self.library = library
        library.contender_create.restype = ctypes.c_void_p
        handle = library.contender_create(ctypes.byref(work.layout), variant.encode())
        if not handle:
            raise MemoryError
        self.handle = ctypes.c_void_p(handle)

    def launch(self, times: int) -> None:
        if self.library.contender_launch(self.handle, times):
            raise RuntimeError("a launch failed")

    def close(self) -> None:
        self.library.contender_destroy(self.handle)


class Native:
    """A library that exports the functions of contender.h."""

    def __init__(self, library: ctypes.CDLL, variant: str = "") -> None:
        self.library, self.variant = library, variant

    def create(self, work: Workload) -> Graph:
        return NativeGraph(self.library, work, self.variant)


def own(name: str, variant: str = "") -> Native:
    return Native(ctypes.CDLL(str(LIBS / f"{name}.so")), variant)


def fetch_peers() -> None:
    """Installs them from conda-forge if it can. The compiler may still find the system's."""
    installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    for name, package in CONDA_PACKAGES.items():
        if installer and not (PEERS / name / "include").exists():
            print(f"graphs: installing {package}", file=sys.stderr)
            command = [installer, "create", "--yes", "--quiet", "--prefix", str(PEERS / name)]
            channel = ["--override-channels", "--channel", "conda-forge"]
            subprocess.run([*command, *channel, package], stdout=sys.stderr, check=False)
    # A process gets one C++ library, and theirs is newer than most systems'.
    for library in sorted(PEERS.glob("*/lib/libstdc++.so.6.*[0-9]"), key=lambda p: p.name)[-1:]:
        ctypes.CDLL(str(library))


def compile_peer(name: str, symbol: str, flags: list[str]) -> ctypes.CDLL:
    source, library = HERE / f"{name}.cc", BUILT / f"peer-{name}.so"
    newest = max(source.stat().st_mtime, (HERE / "contender.h").stat().st_mtime)
    if not library.exists() or library.stat().st_mtime < newest:
        root = HERE.parent.parent
        command = [
            *shlex.split(os.environ["CXX"]),
            *("-std=c++20", "-O3", "-DNDEBUG", "-shared", "-fPIC", "-pthread", "-w"),
            *(f"-I{root}", f"-I{root / 'include'}", str(source), "-o", str(library)),
            *(f"-L{LIBS}", f"-Wl,-rpath,{LIBS}", "-lkernels", *flags),
        ]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            raise UnavailableError("it does not compile or link")
    try:
        loaded = ctypes.CDLL(str(library))
        getattr(loaded, symbol)
    except (OSError, AttributeError) as error:
        library.unlink()
        raise UnavailableError(f"it is not installed, or does not load ({error})") from error
    return loaded


def conda_peer(name: str, *libraries: str) -> Native:
    prefix = PEERS / name
    headers = [prefix / "include", *(p.parent for p in prefix.glob(f"include/**/{name}_c_api.h"))]
    paths = [f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}", *(f"-I{h}" for h in headers)]
    return Native(compile_peer(name, "contender_create", [*paths, *libraries]))


def taskflow() -> Contender:
    return conda_peer("taskflow")


def tbb() -> Contender:
    return conda_peer("tbb", "-ltbb")


def onnxruntime() -> Contender:
    if not onnx_chain(1):
        raise UnavailableError("the Python package onnx is missing")
    return conda_peer("onnxruntime", "-lonnxruntime")


def onnx_chain(count: int) -> bytes:
    """Empty without the package onnx."""
    try:
        onnx = importlib.import_module("onnx")
    except ImportError:
        return b""
    helper = onnx.helper
    names = ["input", *(f"v{i}" for i in range(1, count)), "output"]
    nodes = [helper.make_node("AddOne", [a], [b], domain="bench") for a, b in pairwise(names)]
    types = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16]) for name in names]
    graph = helper.make_graph(nodes, "chain", types[:1], types[-1:], value_info=types[1:-1])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("bench", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


class XlaChain:
    def __init__(self, work: Workload) -> None:
        self.jax, self.numpy = importlib.import_module("jax"), importlib.import_module("numpy")
        self.work = work
        value = self.jax.ShapeDtypeStruct((16,), self.numpy.float32)
        add_one = self.jax.ffi.ffi_call("bench_add_one", value)

        def chain(operand: object) -> object:
            for _ in range(work.count):
                operand = add_one(operand)
            return operand

        self.compiled = self.jax.jit(chain).lower(value).compile()

    def launch(self, times: int) -> None:
        floats = self.numpy.frombuffer(ctypes.string_at(self.work.input, VALUE_BYTES), "float32")
        operand = self.jax.device_put(floats)
        for _ in range(times):
            result = self.compiled(operand).block_until_ready()
        output = self.work.results + self.work.sinks[0] * VALUE_BYTES
        ctypes.memmove(output, self.numpy.asarray(result).tobytes(), VALUE_BYTES)

    def close(self) -> None:
        del self.compiled


class Xla:
    def __init__(self) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu"
        try:
            jax = importlib.import_module("jax")
        except ImportError as error:
            raise UnavailableError("the Python package jax is missing") from error
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # which is faster here
        library = compile_peer("xla", "xla_add_one", [f"-I{jax.ffi.include_dir()}"])
        jax.ffi.register_ffi_target("bench_add_one", jax.ffi.pycapsule(library.xla_add_one))

    def create(self, work: Workload) -> Graph:
        return XlaChain(work)
