"""The graphs that every contender runs, in the layout of contender.h."""

from __future__ import annotations

import ctypes
import random
import struct

MOST_OPERANDS = 3
VALUE_BYTES = 64
NO_TASK = 2**32 - 1
WIDTH = 100

Shape = list[list[int]]  # the predecessors of each task


def chain(count: int) -> Shape:
    return [[task - 1] if task else [] for task in range(count)]


def fan_out(count: int) -> Shape:
    return [[0] if task else [] for task in range(count)]


def layers(count: int) -> Shape:
    """Each task has one to three predecessors in the layer before."""
    draw = random.Random(1)
    shape: Shape = [[] for _ in range(WIDTH)]
    for task in range(WIDTH, count):
        before = range(task // WIDTH * WIDTH - WIDTH, task // WIDTH * WIDTH)
        shape.append(draw.sample(before, draw.randint(1, MOST_OPERANDS)))
    return shape


class Layout(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_uint32),
        ("is_add_one", ctypes.c_uint32),
        ("predecessors", ctypes.POINTER(ctypes.c_uint32)),
        ("input", ctypes.c_void_p),
        ("results", ctypes.c_void_p),
        ("places", ctypes.POINTER(ctypes.c_uint32)),
        ("steps", ctypes.POINTER(ctypes.c_uint64)),
        ("model", ctypes.c_char_p),
        ("model_bytes", ctypes.c_size_t),
    )


class Workload:
    """With `steps` of None the tasks add one; otherwise they do that much arithmetic."""

    def __init__(self, shape: Shape, steps: int | None, model: bytes = b"") -> None:
        self.count = len(shape)
        self.steps = ctypes.c_uint64(steps or 0)
        edges = [
            task for row in shape for task in (row + [NO_TASK] * MOST_OPERANDS)[:MOST_OPERANDS]
        ]
        # A chain goes back and forth between two values, as it would if written by hand.
        is_chain = shape == chain(self.count)
        places = [task % 2 if is_chain else task for task in range(self.count)]
        self.sinks = [places[task] for task in sorted(set(range(self.count)) - set(edges))]
        self.memory = ctypes.create_string_buffer((self.count + 2) * VALUE_BYTES)
        self.input = -(-ctypes.addressof(self.memory) // VALUE_BYTES) * VALUE_BYTES
        self.results = self.input + VALUE_BYTES
        self.layout = Layout(
            self.count,
            steps is None,
            (ctypes.c_uint32 * len(edges))(*edges),
            self.input,
            self.results,
            (ctypes.c_uint32 * self.count)(*places),
            ctypes.pointer(self.steps),
            model,
            len(model),
        )

    def reset(self, seed: int) -> None:
        """A new input, and no results."""
        ctypes.memmove(self.input, struct.pack("16f", *range(seed, seed + 16)), VALUE_BYTES)
        ctypes.memset(self.results, 0xFF, self.count * VALUE_BYTES)

    def outputs(self) -> list[bytes]:
        return [ctypes.string_at(self.results + s * VALUE_BYTES, VALUE_BYTES) for s in self.sinks]
