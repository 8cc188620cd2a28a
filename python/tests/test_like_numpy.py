"""Random code with dynamic sizes, views and mutation does in a trace what it does on NumPy.

STITCH_TEST_SEEDS says how many programs to try.
"""

import os
import random
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stitch_ffi
from stitch_ffi.errors import OutOfRangeError, UnsupportedError
from stitch_ffi.transforms import batch, gradient, specialise

SEEDS = int(os.environ.get("STITCH_TEST_SEEDS", "60"))
INPUTS = {"a": "f32[n,m]", "b": "f32[n+1,3,m]", "c": "f32[m]", "d": "f32[4,2*n]"}
BOUNDS = {"n": 5, "m": 4}
LINES = 10
NUMPY = types.SimpleNamespace(sum=lambda x, axis: np.array(np.sum(x, (axis,)), order="C"))


def arrays(n, m, generator, dtype=np.float32):
    shapes = (n, m), (n + 1, 3, m), (m,), (4, 2 * n)
    return [generator.uniform(-1, 1, shape).astype(np.float32).astype(dtype) for shape in shapes]


class Code:
    """A function that grows by random lines. Those that NumPy refuses at any size are left out."""

    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        least = self.random.choice([0, 1, 2])
        self.sizes = [(least, self.between(1, 4)), (5, 4), (self.between(2, 4), max(least, 1))]
        self.lines, self.ranks = [], {"a": 2, "b": 3, "c": 1, "d": 2}
        while len(self.lines) < LINES:
            self.try_line(self.line())

    def between(self, low, high):
        return self.random.randint(low, high)

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self):
        return self.pick(*self.ranks, *[*self.ranks][-2:])

    def size(self):
        name = self.pick(*(name for name, rank in self.ranks.items() if rank))
        size = f"{name}.shape[{self.between(-self.ranks[name], self.ranks[name] - 1)}]"
        forms = "{}", "{} - 1", "{} // 2", "-{}", "{} % 3", "2 * {} - 3", "np.minimum({}, 2)"
        return self.pick(*forms).format(size)

    def integer(self):
        return self.pick(self.size, self.between(-3, 3), self.between(-1, 1))

    def range(self):
        start, stop = self.pick("", self.integer), self.pick("", "", self.integer)
        return f"{start}:{stop}{self.pick('', '', ':2', ':-1', ':-2')}"

    def view(self):
        name = self.name()
        count = self.between(1, max(self.ranks[name], 1))
        parts = [self.pick(self.integer, self.range, self.range, ":") for _ in range(count)]
        parts.insert(self.between(0, count), self.pick("None", "...", "", ""))
        return f"{name}[{', '.join(str(part) for part in parts if part != '')}]"

    def operand(self):
        name = self.name()
        order = self.random.sample(range(self.ranks[name]), self.ranks[name])
        shapes = "-1", f"{name}.shape[::-1]", f"-1, {name}.shape[-1]", f"1, {name}.size", "2, -1"
        moved = f"{name}.T", f"{name}.transpose({order})", f"{name}.reshape({self.pick(*shapes)})"
        return self.pick(name, self.view, self.view, self.view, *moved)

    def number(self):
        return self.pick("0.5", "-2", f"({self.size()}) / 4", f"1 / (abs({self.size()}) + 1)")

    def line(self):
        right = self.pick(self.operand, self.operand, self.number)
        new = self.pick(
            self.operand,
            self.operand,
            f"{self.operand()} {self.pick(*'+-*')} ({right})",
            f"({self.number()}) {self.pick(*'+-*')} {self.operand()}",
            f"-{self.operand()}.copy() / (abs({self.size()}) + 1)",
            f"math.sum({self.operand()}, axis={self.between(-1, 1)})",
        )
        return self.pick(
            f"v{len(self.lines)} = {new}",
            f"v{len(self.lines)} = {new}",
            f"{self.view()} = {right}",
            f"{self.pick(self.name, self.view)} {self.pick(*'+-*')}= {right}",
            f"{self.name()} {self.pick('/= 2', '+= ' + right)}",
        )

    def try_line(self, line):
        try:
            for n, m in self.sizes:
                names = dict(zip(INPUTS, arrays(n, m, self.generator), strict=True))
                exec("\n".join([*self.lines, line]), {"np": np, "math": NUMPY}, names)
        except (IndexError, ValueError, TypeError):
            return
        kept = all(np.asarray(each).dtype == np.float32 for each in names.values())
        if kept and all(each.ndim <= 5 for each in names.values()):
            self.lines.append(line)
            self.ranks = {name: each.ndim for name, each in names.items()}

    def __str__(self):
        body = "\n    ".join([*self.lines, f"return {', '.join(self.ranks)}"])
        return f"def f({', '.join(INPUTS)}):\n    {body}"

    def function(self, math):
        names = {"np": np, "math": math}
        exec(str(self), names)
        return names["f"]


@pytest.fixture(scope="module")
def traced(math):
    """Each piece of code with its program. A trace may refuse what depends on whether a reshape
    copies, and nothing else."""
    pairs = []
    for code in map(Code, range(SEEDS)):
        try:
            program = stitch_ffi.trace(code.function(math), *INPUTS.values(), dims=BOUNDS)
        except Exception as error:
            error.add_note(str(code))
            if not isinstance(error, UnsupportedError) or "a view or a copy" not in str(error):
                raise
        else:
            pairs.append((code, program))
    assert len(pairs) > 0.7 * SEEDS
    return pairs


def check(got, right, code, tolerance=1e-5):
    for one, other in zip(got, right, strict=True):
        assert one.shape == other.shape, str(code)
        slack = tolerance * (1 + np.abs(other).max(initial=0))
        assert_allclose(one, other, atol=slack, err_msg=str(code))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_program_equals_numpy_at_each_size(traced, device, capfd):
    try:
        stitch_ffi.Device(device)
    except LookupError as error:
        pytest.skip(str(error))
    for code, program in traced:
        run, function = program.compile(device), code.function(NUMPY)
        for n, m in code.sizes:
            xs = arrays(n, m, code.generator)
            placed = [stitch_ffi.to_device(x, device) for x in xs]
            got = [each.numpy() for each in (*run(*placed), *placed)]
            check(got, [*function(*xs), *xs], code)
    assert "cudasim:" not in capfd.readouterr().err


def test_a_saved_program_is_the_same(traced):
    for _, program in traced:
        assert stitch_ffi.loads(program.dumps()).dumps() == program.dumps()


def test_its_batch_equals_a_loop(traced):
    for code, program in traced:
        mapped = [port.mutated or code.pick(False, True) for port in program.inputs]
        mapped[code.between(0, 3)] = True
        run, function = batch(program, mapped, 2).compile(), code.function(NUMPY)
        for n, m in code.sizes:
            rows = arrays(n, m, code.generator), arrays(n, m, code.generator)
            rows[1][:] = [y if flag else x for x, y, flag in zip(*rows, mapped, strict=True)]
            xs = [np.stack([x, y]) if flag else x for x, y, flag in zip(*rows, mapped, strict=True)]
            right = zip(function(*rows[0]), function(*rows[1]), strict=True)
            check(run(*xs), [*map(np.stack, right)], code)


def test_its_gradient_equals_a_complex_step(traced):
    """The imaginary part of f(x + ih) is h times the derivative, with no cancellation."""
    for code, program in traced:
        run, function = gradient(program).compile(), code.function(NUMPY)
        for n, m in code.sizes:
            xs, steps = arrays(n, m, code.generator), arrays(n, m, code.generator, np.float64)
            ys = program(*(x.copy() for x in xs))
            dys = [code.generator.uniform(-1, 1, y.shape).astype(np.float32) for y in ys]
            moved = function(*(x + 1e-20j * step for x, step in zip(xs, steps, strict=True)))
            right = [dy * y.imag * 1e20 for dy, y in zip(dys, moved, strict=True)]
            try:
                dxs = run(*xs, *ys, *dys)
            except OutOfRangeError as error:  # an undeclared size is larger than at the bounds
                if "the dimension size" not in str(error):
                    raise
                dxs = gradient(specialise(program, [*map(stitch_ffi.Type.of, xs)]))(*xs, *ys, *dys)
            got = [dx * step for dx, step in zip(dxs, steps, strict=True)]
            slack = 1e-5 * (1 + sum(np.abs(each).sum() for each in right))
            assert abs(sum(map(np.sum, got)) - sum(map(np.sum, right))) < slack, str(code)
