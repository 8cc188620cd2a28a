"""Plugin files and forks that must not bring the interpreter down."""

import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import stitch_ffi

PLUGIN = """
#include <stitch/plugin.h>
#include <unistd.h>
%s
static stitch_status infer(const stitch_call *call, stitch_type *out, stitch_error *error) {
  *out = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}
static stitch_status execute(const stitch_call *call, stitch_error *error) {
  int *x = call->operands[0]->data, *y = call->results[0]->data;
  %s
  return STITCH_OK;
}
STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("p", .handlers = STITCH_HANDLERS(STITCH_HANDLER("p.f",
    .operands = STITCH_OPERANDS(STITCH_OPERAND("x")), .infer = infer, .flags = STITCH_NOT_REENTRANT,
    .results = STITCH_OPERANDS(STITCH_OPERAND("y")), .cpu = STITCH_IMPL(.execute = execute)))));
"""


def build(folder, body, *flags, top=""):
    include = Path(stitch_ffi.__file__).parent / "include"
    command = ["cc", "-w", "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-o", "p.so", *flags]
    subprocess.run(command, input=PLUGIN % (top, body), text=True, cwd=folder, check=True)
    return folder / "p.so"


def run_alone(code, folder, **environment):
    command = [sys.executable, "-c", "import numpy as np, stitch_ffi, sys\n" + code, folder]
    return subprocess.check_output(command, text=True, env={**os.environ, **environment})


def test_damaged_files_stop_neither_python_nor_other_plugins(tmp_path):
    whole, draw = build(tmp_path, "").read_bytes(), random.Random(0)
    (tmp_path / "p.so").unlink()
    for number in range(60):
        damaged = bytearray(whole)
        start = draw.choice([draw.randrange(0x800), draw.randrange(0x1000, 0x1100)])
        damaged[start : start + 32] = draw.randbytes(32)
        (tmp_path / f"d{number}.so").write_bytes(damaged)
    code = """registry = stitch_ffi.Registry(sys.argv[1])
print(stitch_ffi.function("math.neg", registry=registry)(np.ones(1, "f4")))
print(any("crashed" in (file.reason or "") for file in registry.files))"""
    assert run_alone(code, tmp_path, STITCH_SCAN_TIMEOUT_MS="2000") == "[-1.]\nTrue\n"


def test_a_plugin_may_print_unless_the_guard_is_asked_for(tmp_path):
    path = build(tmp_path, "", top='__attribute__((constructor)) void f() { write(2, "hi", 2); }')
    assert "printed" in stitch_ffi.Registry(path, guarded=True).files[0].reason
    assert "p.f" in stitch_ffi.Registry(path).handler_names


def test_an_openmp_team_outlives_its_plugin(tmp_path):
    build(tmp_path, '_Pragma("omp parallel num_threads(2)") *y = 3;', "-fopenmp")
    code = """import gc, time
x = np.ones(1, "i4")
print(stitch_ffi.function("p.f", registry=stitch_ffi.Registry(sys.argv[1]))(x))
gc.collect()
stitch_ffi.function("math.neg")(x.view("f4"))
time.sleep(0.1)"""
    assert run_alone(code, tmp_path, OMP_WAIT_POLICY="active") == "[3]\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_needs_no_lock_that_another_thread_held_at_the_fork(tmp_path):
    body = "if (x[0]) write(x[0], x, 1), read(x[1], y, 1); y[0] = 5;"
    f = stitch_ffi.function("p.f", registry=stitch_ffi.Registry(build(tmp_path, body)))
    entered, resumed = os.pipe(), os.pipe()

    def hold_locks():
        with stitch_ffi._registry._default_lock():
            f(np.int32([entered[1], resumed[0]]))

    thread = threading.Thread(target=hold_locks)
    thread.start()
    os.read(entered[0], 1)
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            stitch_ffi.default_registry()
            os._exit(f(np.int32([0, 0]))[0])
        finally:
            os._exit(1)
    os.write(resumed[1], b".")
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5
