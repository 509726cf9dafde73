"""One token from a Llama-style decoder: cached keys and values, grouped queries, rotary."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TOLERANCE = 5e-2
HEAD, GROUP = 64, 4


def rms_norm(x: Array, gain: Array) -> Array:
    y = x.astype(jnp.float32)
    y *= jax.lax.rsqrt(jnp.mean(y * y, -1, keepdims=True) + 1e-5)
    return y.astype(x.dtype) * gain


def rotate(x: Array, position: Array) -> Array:
    angle = position * 1e4 ** -jnp.linspace(0, 1, HEAD // 2, endpoint=False)
    cos, sin, (a, b) = jnp.cos(angle), jnp.sin(angle), jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(x.dtype)


def block(w: Any, keys: Array, values: Array, x: Array, position: Array) -> tuple:
    h = rms_norm(x, w["gain1"])
    q = rotate((h @ w["q"]).reshape(len(x), -1, GROUP, HEAD), position)
    k = rotate((h @ w["k"]).reshape(len(x), 1, -1, HEAD), position)
    v = (h @ w["v"]).reshape(k.shape)
    keys = jax.lax.dynamic_update_slice_in_dim(keys, k, position, 1)
    values = jax.lax.dynamic_update_slice_in_dim(values, v, position, 1)
    scores = jnp.einsum("bhgd,bthd->bhgt", q, keys).astype(jnp.float32) / HEAD**0.5
    seen = jnp.arange(keys.shape[1]) <= position
    weights = jax.nn.softmax(jnp.where(seen, scores, -jnp.inf)).astype(x.dtype)
    x += jnp.einsum("bhgt,bthd->bhgd", weights, values).reshape(x.shape) @ w["out"]
    h = rms_norm(x, w["gain2"])
    return x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"], (keys, values)


def decode(table: Array, gain: Array, layers: Any, caches: Any, tokens: Array, position: Array) -> tuple:
    x, updated = table[tokens], []
    for weights, cache in zip(layers, caches):
        x, cache = block(weights, cache[0], cache[1], x, position)
        updated.append(cache)
    return (rms_norm(x, gain) @ table.T).astype(jnp.float32), updated


def build(large: bool) -> tuple[Callable, tuple]:
    depth, width, batch, length = (6, 1024, 8, 1024) if large else (4, 512, 4, 512)
    dtype = jnp.bfloat16 if large else jnp.float32
    rng = np.random.default_rng(0)

    def normal(*shape: int, scale: float = 0.02) -> np.ndarray:
        return (scale * rng.standard_normal(shape, np.float32)).astype(dtype)

    hidden, shared, gain = width * 11 // 4, width // GROUP, np.ones(width, dtype)
    columns = dict(q=width, k=shared, v=shared, out=width, gate=hidden, up=hidden)
    layers = [
        {name: normal(width, n) for name, n in columns.items()}
        | {"down": normal(hidden, width), "gain1": gain, "gain2": gain}
        for _ in range(depth)
    ]
    shape = (2, batch, length, shared // HEAD, HEAD)
    caches = [tuple(normal(*shape, scale=1)) for _ in range(depth)]
    tokens = rng.integers(32000, size=batch, dtype=np.int32)
    return decode, (normal(32000, width), gain, layers, caches, tokens, np.int32(400))
