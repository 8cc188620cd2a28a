"""Shards a program, and its gradient, over two `jax.distributed` processes on this machine.

    python distributed.py

Stitch runs each shard as one graph, and JAX does all that is between the processes. On a cluster,
start `work` on each machine with the coordinator's address.
"""

import importlib
import socket
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import stitch_ffi
import stitch_ffi.jax

PROCESSES, ROWS, WIDTH = 2, 8, 16
LOOPBACK = "127.0.0.1"


def layer(x: stitch_ffi.Value, weight: stitch_ffi.Value) -> Any:
    return x + stitch_ffi.function("math.tanh")(stitch_ffi.function("nn.linear")(x, weight))


def layer_in_jax(x: jax.Array, weight: jax.Array) -> jax.Array:
    return x + jnp.tanh(x @ weight.T)


def loss_and_gradient(forward: Callable[..., Any], x: Any, weight: Any) -> Any:
    return jax.jit(jax.value_and_grad(lambda w, x: (forward(x, w) ** 2).mean()))(weight, x)


def work(coordinator: str, index: int) -> None:
    jax.distributed.initialize(
        coordinator,
        PROCESSES,
        index,
        coordinator_bind_address=coordinator,
        initialization_timeout=120,
    )
    mesh, rows, whole = (
        Mesh(np.array(jax.devices()), ("rows",)),
        PartitionSpec("rows"),
        PartitionSpec(),
    )
    types = f"f32[rows,{WIDTH}]", f"f32[{WIDTH},{WIDTH}]"
    program = stitch_ffi.trace(layer, *types, dims={"rows": ROWS})
    sharded = jax.shard_map(
        stitch_ffi.jax.function(program), mesh=mesh, in_specs=(rows, whole), out_specs=rows
    )

    generator = np.random.default_rng(0)  # the same in each process
    x = generator.standard_normal((ROWS, WIDTH), np.float32)
    weight = generator.standard_normal((WIDTH, WIDTH), np.float32)
    shards = jax.make_array_from_callback(x.shape, NamedSharding(mesh, rows), lambda part: x[part])
    got = loss_and_gradient(sharded, shards, weight)
    for ours, theirs in zip(got, loss_and_gradient(layer_in_jax, x, weight), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)

    own = shards.addressable_shards[0].index[0]
    sys.stdout.write(
        f"process {index} of {jax.process_count()} ran rows {own.start} to {own.stop - 1}; "
        "the loss and its gradient match JAX's own\n"
    )
    jax.distributed.shutdown()


def start_workers() -> int:
    with socket.create_server((LOOPBACK, 0)) as free:
        coordinator = f"{LOOPBACK}:{free.getsockname()[1]}"
    command = [sys.executable, __file__, coordinator]
    workers = [subprocess.Popen([*command, str(index)]) for index in range(PROCESSES)]
    return int(any([worker.wait() for worker in workers]))  # noqa: C419 (waits for all)


def stay_on_loopback() -> None:
    """Gloo would listen wherever the host's name leads, and JAX has no setting for that."""
    native: Any = importlib.import_module("jaxlib._jax")
    native.make_gloo_tcp_collectives = partial(native.make_gloo_tcp_collectives, hostname=LOOPBACK)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(start_workers())
    jax.config.update("jax_platforms", "cpu")
    stay_on_loopback()
    work(sys.argv[1], int(sys.argv[2]))
