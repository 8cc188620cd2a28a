"""The peer in JAX: one jitted step a token, with donated caches and no wait between steps."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from models import EMBEDDING, FINAL_NORM, Model


def decoder(model: Model, steps: int) -> Callable[[], list[int]]:
    config, size = model.config, model.head_size
    kv_heads = config["num_key_value_heads"]

    def norm(x: Any, weight: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x) + config["rms_norm_eps"]) * weight

    def rope(x: Any, position: Any) -> Any:
        angles = position * config["rope_theta"] ** (-jnp.arange(0, size, 2) / size)
        cosine, sine = jnp.cos(angles), jnp.sin(angles)
        first, second = jnp.split(x, 2, axis=-1)
        return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1)

    def layer(x: Any, weights: Any, cache: Any, position: Any) -> tuple[Any, Any]:
        attention_norm, q, k, v, o, mlp_norm, gate, up, down = weights
        normed = norm(x, attention_norm)
        queries = rope((q @ normed).reshape(kv_heads, -1, size), position)
        keys = cache[0].at[:, position].set(rope((k @ normed).reshape(kv_heads, size), position))
        values = cache[1].at[:, position].set((v @ normed).reshape(kv_heads, size))
        scores = jnp.einsum("hgd,htd->hgt", queries, keys) * size**-0.5
        shares = jax.nn.softmax(jnp.where(jnp.arange(steps) <= position, scores, -jnp.inf))
        x += o @ jnp.einsum("hgt,htd->hgd", shares, values).reshape(-1)
        normed = norm(x, mlp_norm)
        return x + down @ (jax.nn.silu(gate @ normed) * (up @ normed)), (keys, values)

    def step(weights: Any, token: Any, position: Any, caches: Any) -> tuple[Any, Any, Any]:
        embedding, layers, final_norm, classifier = weights
        x, updated = embedding[token], []
        for layer_weights, cache in zip(layers, caches, strict=True):
            x, cache = layer(x, layer_weights, cache, position)
            updated.append(cache)
        return jnp.argmax(classifier @ norm(x, final_norm)), position + 1, updated

    jitted = jax.jit(step, donate_argnums=3)
    on_cpu = jax.devices("cpu")[0]
    weights = (model.weights[EMBEDDING], model.layers, model.weights[FINAL_NORM], model.classifier)
    weights = jax.device_put(jax.tree.map(jnp.array, weights), on_cpu)
    start = jax.device_put((jnp.int32(config["bos_token_id"]), jnp.int32(0)), on_cpu)
    shape = (kv_heads, steps, size)
    caches = jax.device_put([(jnp.zeros(shape), jnp.zeros(shape)) for _ in model.layers], on_cpu)

    def generate() -> list[int]:
        nonlocal caches
        (token, position), tokens = start, []
        for _ in range(steps):
            token, position, caches = jitted(weights, token, position, caches)
            tokens.append(token)
        return [int(token) for token in tokens]

    return generate
