"""JAX on a GPU. python/tests/xla_frames.c covers the same handler where there is none."""

import functools

import numpy as np
import pytest
from jax_support import close, function, jax, jnp, layer, layer_in_jax, sites_of

import stitch_ffi


@pytest.fixture(autouse=True)
def gpus():
    try:
        found = jax.devices("cuda")
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    with jax.default_device(found[0]):
        yield found


@pytest.fixture
def arrays(gpus, draw):
    return jax.device_put((draw(16, 8), draw(8), draw(4, 8)), gpus[0])


def test_a_program_is_ordered_with_the_work_around_it(gpus, arrays):
    def around(forward, x, norm, weight):
        return jnp.sin(forward(jnp.cos(x), norm, weight))

    got = jax.jit(functools.partial(around, function(layer())))(*arrays)
    assert got.devices() == {gpus[0]}
    close(got, around(layer_in_jax, *arrays))


def test_moved_buffers_cost_a_patch(arrays):
    run, inputs = jax.jit(function(layer("moved on a GPU"))), [arrays[0] + i for i in range(4)]
    close([run(x, *arrays[1:]) for x in inputs], [layer_in_jax(x, *arrays[1:]) for x in inputs])
    sites = [site for site in sites_of("moved on a GPU") if site.launches]
    assert [(site.launches, site.rebuilds, site.own_arenas) for site in sites] == [(4, 0, 0)]


def test_vmap_grad_and_a_traced_parameter_in_scan(arrays):
    def through(forward):
        def loss(weight, x, gain):
            return (forward(x, arrays[1], weight, gain=gain) ** 2).sum()

        each = jax.vmap(jax.grad(loss), (None, 0, None))
        return jax.lax.map(lambda gain: each(arrays[2], arrays[0][:, None], gain), jnp.arange(3.0))

    close(through(function(layer())), through(layer_in_jax))


def test_shard_map_over_all_gpus(gpus, draw):
    mesh, spec = jax.sharding.Mesh(np.array(gpus), ("rows",)), jax.sharding.PartitionSpec
    specs = {"in_specs": (spec("rows"), spec(), spec()), "out_specs": spec("rows")}
    arrays = draw(2 * len(gpus), 8), draw(8), draw(4, 8)
    sharded = jax.jit(jax.shard_map(function(layer()), mesh=mesh, **specs))
    close(sharded(*arrays), layer_in_jax(*arrays))


def test_cpu_handlers_mutate_and_have_effects_through_host_nodes(acme, arrays):
    def traced(state, x):
        acme.accumulate(state, x + x)
        return acme.tick(state)

    x = arrays[0]
    step = jax.jit(function(stitch_ffi.trace(traced, x, x)))
    first, state = step(x, x)
    second, state = step(state, x)
    assert second == first + 1
    close(state, 5 * x)
