"""The peers in C, built for this machine: the plain decoder and the memory reader."""

import ctypes
import os
import shlex
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from models import EMBEDDING, FINAL_NORM, Model


def build(folder: Path) -> ctypes.CDLL:
    """Linked in a step of its own, or -Ofast would turn on flush-to-zero for the whole process."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    sources = [Path(__file__).resolve().with_name(name) for name in ("plain.c", "bandwidth.c")]
    compile_flags = ["-Ofast", "-march=native", "-fPIC", "-c"]
    subprocess.run([*compiler, *compile_flags, *sources], cwd=folder, check=True)
    objects = [source.with_suffix(".o").name for source in sources]
    subprocess.run(
        [*compiler, "-shared", "-o", "peers.so", *objects, "-lm"], cwd=folder, check=True
    )
    return ctypes.CDLL(str(folder / "peers.so"))


class PlainModel(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_int * 7),
        ("numbers", ctypes.c_float * 2),
        ("weights", ctypes.c_void_p * 4),
    )


def decoder(library: ctypes.CDLL, model: Model, steps: int) -> Callable[[], list[int]]:
    config = model.config
    keys = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
    layers = np.array([[w.ctypes.data for w in layer] for layer in model.layers], np.uintp)
    arrays = (model.weights[EMBEDDING], model.weights[FINAL_NORM], model.classifier, layers)
    plain = PlainModel(
        (*(config[key] for key in keys.split()), model.head_size, config["vocab_size"]),
        (config["rms_norm_eps"], config["rope_theta"]),
        tuple(array.ctypes.data for array in arrays),
    )
    plain.kept_alive = arrays
    tokens = (ctypes.c_int32 * steps)()

    def generate() -> list[int]:
        if library.plain_generate(ctypes.byref(plain), config["bos_token_id"], steps, tokens):
            raise MemoryError
        return tokens[:]

    return generate


def bandwidth_meter(library: ctypes.CDLL, threads: int, size: int) -> Callable[[], float]:
    """Bytes a nanosecond over about `size` bytes, with the best number of streams a thread."""
    lines = size // 64 // threads // 8 * 8
    memory = np.ones((lines * threads + 1) * 8, np.uint64)
    first = memory.ctypes.data + -memory.ctypes.data % 64
    library.read_memory.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    library.read_memory.restype = ctypes.c_uint64

    def read(pool: ThreadPoolExecutor, streams: int) -> float:
        starts = range(first, memory.ctypes.data + lines * threads * 64, lines * 64)
        start = time.perf_counter_ns()
        words = sum(pool.map(lambda at: library.read_memory(at, lines, streams), starts))
        elapsed = time.perf_counter_ns() - start
        if words != lines * threads * 8:
            raise RuntimeError("the memory reader missed some words")
        return float(8 * words / elapsed)

    def measure() -> float:
        with ThreadPoolExecutor(threads) as pool:
            return max(read(pool, streams) for streams in (1, 2, 4, 8))

    return measure
