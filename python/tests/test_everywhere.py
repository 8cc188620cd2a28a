"""One third party's .so, from C, NumPy, JAX and PyTorch."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stitch_ffi

X = np.linspace(-2, 2, 7, dtype=np.float32)


@pytest.fixture(scope="module")
def program(acme):
    return stitch_ffi.trace(lambda x: {"y": acme.sin_cos(acme.cube(x, k=0.3))[0]}, X)


@pytest.fixture(scope="module")
def from_c(program, acme_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    program.save(folder / "program.json")
    np.save(folder / "x.npy", X)
    command = [acme_path.parents[3] / "ffi-run", "program.json", "--plugins", acme_path]
    command += ["--device", "cpu", "--input", "x=x.npy", "--output-dir", "."]
    subprocess.run(command, cwd=folder, check=True)
    return np.load(folder / "y.npy")


def forms(function, program):
    """The same work as separate calls, and as one."""
    cube, sin_cos = function("acme.cube"), function("acme.sin_cos")
    return lambda x: sin_cos(cube(x, k=0.3))[0], program


def test_numpy(program, from_c):
    np.testing.assert_allclose(from_c, np.sin(0.3 * X**3), atol=1e-6)
    for form in forms(stitch_ffi.function, program):
        assert_array_equal(form(X), from_c)


def test_jax(program, from_c):
    jax, test_util = map(pytest.importorskip, ("jax", "jax.test_util"))
    with jax.default_device(jax.devices("cpu")[0]):
        for form in forms(stitch_ffi.jax.function, stitch_ffi.jax.function(program)):
            assert_array_equal(jax.jit(form)(X), from_c)
            test_util.check_grads(form, (X,), order=1, modes=["rev"], eps=1e-3)


def test_pytorch(program, from_c):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    expected = torch.autograd.grad((0.3 * x**3).sin().sum(), x)
    for form in forms(stitch_ffi.torch.function, stitch_ffi.torch.function(program)):
        assert_array_equal(form(x).detach(), from_c)
        torch.testing.assert_close(torch.autograd.grad(form(x).sum(), x), expected)
