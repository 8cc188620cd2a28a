"""Runs the handlers of binding.cc in JAX, and through ffi-run, which has no Python in it.

If this JAX cannot take their version of the API, it says so, and NumPy alone is the reference.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

PLUGINS = Path(sys.argv[1]).resolve()
MINOR = int(sys.argv[2])
HEADER = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
JAX_TAKES_THEM = int(re.search(r"define XLA_FFI_API_MINOR (\d+)", HEADER)[1]) >= MINOR
BUILD = Path(os.environ["STITCH_BUILD_DIR"])
X = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)
LIKE_X = jax.ShapeDtypeStruct(X.shape, X.dtype)
library = ctypes.CDLL(str(PLUGINS / "libbinding.so"))


def capsule(symbol):
    return jax.ffi.pycapsule(ctypes.cast(library[symbol], ctypes.c_void_p).value)


def register():
    jax.devices()
    state = {"type_id": capsule("_ZN6Offset2idE"), "type_info": capsule("offset_info")}
    jax.ffi.register_ffi_type("offset", state, platform="cpu")
    for handler in json.loads((PLUGINS / "binding.xla.json").read_text())["handlers"]:
        cpu = handler["cpu"]
        target = capsule(cpu) if isinstance(cpu, str) else {k: capsule(v) for k, v in cpu.items()}
        jax.ffi.register_ffi_target(handler["name"].removeprefix("acme."), target, platform="cpu")


def ffi_run(name, args, attrs, device="cpu"):
    call = {"handler": f"acme.{name}", "args": args, "results": ["y"], "attrs": attrs}
    inputs = [{"name": "x", "type": "f32[5,7]"}]
    program = {"stitch": 1, "inputs": inputs, "calls": [call], "outputs": ["y"]}
    Path("program.json").write_text(json.dumps(program))
    command = [BUILD / "ffi-run", "program.json", "--plugins", PLUGINS, "--device", device]
    command += ["--threads", "3"] if device == "cpu" else ["--stats", "stats.json"]
    command += ["--input", "x=x.npy", "--output-dir", ".", "--repeat", "3"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def in_stitch(name, args, **attrs):
    done = ffi_run(name, args, attrs)
    assert done.returncode == 0, done.stderr
    assert "refused" not in done.stderr, done.stderr
    return np.load("y.npy")


def in_jax(name, *args, result=LIKE_X, **attrs):
    return lambda: np.asarray(jax.ffi.ffi_call(name, result)(*args, **attrs))


def check(ours, theirs, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-5)
    if theirs and JAX_TAKES_THEM:
        np.testing.assert_array_equal(ours, theirs(), strict=True)


def check_failure(name, words, **attrs):
    done = ffi_run(name, ["x"], attrs)
    assert done.returncode == 1, done.stderr
    for word in (f"acme.{name}", "binding.xla.json", words):
        assert word in done.stderr, done.stderr
    if JAX_TAKES_THEM:
        theirs = in_jax(name, X, **{key: np.float32(value) for key, value in attrs.items()})
        np.testing.assert_raises_regex(Exception, words, theirs)


@jax.jit
def accumulate(x):
    token = jax.lax.create_token()
    results = (jax.typeof(token), LIKE_X)
    call = jax.ffi.ffi_call("accumulate", results, input_output_aliases={1: 1})
    return call(token, x, x, x)[1]


def check_attributes():
    plain = {"text": "café!", "flag": True}
    ours = in_stitch(
        "attributes", [], taps=[1, -2], range={"dict": {"low": -3, "high": 4.5}}, small=200, **plain
    )
    typed = {"taps": np.int32([1, -2]), "small": np.uint8(200)}
    typed["range"] = {"low": np.int64(-3), "high": np.float64(4.5)}
    theirs = in_jax("attributes", result=jax.ShapeDtypeStruct([8], X.dtype), **plain, **typed)
    check(ours, theirs, [6, ord("!"), 2, -2, -3, 4.5, 1, 200])


def check_stream():
    """JAX has no stream on the CPU either."""
    check_failure("stream", "Failed to get platform stream")
    done = ffi_run("stream", ["x"], {}, "cuda")
    if (BUILD / "tests/cudasim/run").exists():
        assert done.returncode == 0, done.stderr
        assert json.loads(Path("stats.json").read_text())["child_graphs"] == 1


if JAX_TAKES_THEM:
    register()
else:
    print(f"the results match NumPy, but JAX {jax.__version__} is too old to compare")
np.save("x.npy", X)
check(
    in_stitch("rms_norm", ["x"], eps=0.5),
    in_jax("rms_norm", X, eps=np.float32(0.5)),
    X / np.sqrt((X * X).mean(-1, keepdims=True) + 0.5),
)
check_attributes()
check(in_stitch("accumulate", ["x", "x", "x"]), lambda: np.asarray(accumulate(X)), 3 * X)
# JAX 0.10 crashes on the state of version 0.1.
offset = in_jax("offset", X, base=np.float32(3)) if MINOR > 1 else None
check(in_stitch("offset", ["x"], base=3), offset, X + 9)
check(in_stitch("square", ["x"]), in_jax("square", X), X * X)
check(in_stitch("ordinal", []), in_jax("ordinal", result=jax.ShapeDtypeStruct([], "int32")), 100)
check_failure("rms_norm", "eps is negative", eps=-1)
check_failure("fail_later", "it failed later")
check_failure("mistaken", "Attribute name mismatch", epsilon=1)
check_stream()
# XLA has scratch memory only on GPUs.
check(in_stitch("reverse", ["x"]), None, X[::-1, ::-1])
