"""An Adagrad step of a click model: embedding lookups, their pairwise products, an MLP."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

FIELDS = 26


class Model(nn.Module):
    rows: int

    @nn.compact
    def __call__(self, ids: Array) -> Array:
        vectors = nn.Embed(self.rows, 32)(ids)
        products = jnp.einsum("bid,bjd->bij", vectors, vectors)
        above, beside = np.triu_indices(FIELDS, 1)
        pairs = products[:, above, beside]
        x = jnp.concatenate([vectors.mean(1), pairs], 1)
        for width in (256, 128):
            x = nn.silu(nn.Dense(width)(x))
        return nn.Dense(1)(x)[:, 0]


def build(large: bool) -> tuple[Callable, tuple]:
    rows, batch = (1_000_000, 16384) if large else (100_000, 1024)
    rng = np.random.default_rng(0)
    ids = (rng.zipf(1.1, (batch, FIELDS)) % rows).astype(np.int32)
    clicks = (rng.random(batch) < 0.25).astype(np.float32)
    model, optimizer = Model(rows), optax.adagrad(0.05)
    params = model.init(jax.random.PRNGKey(0), ids[:1])

    def loss(params: Any, ids: Array, clicks: Array) -> Array:
        logits = model.apply(params, ids)
        return optax.sigmoid_binary_cross_entropy(logits, clicks).mean()

    def step(params: Any, state: Any, ids: Array, clicks: Array) -> tuple:
        value, grads = jax.value_and_grad(loss)(params, ids, clicks)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    return step, (params, optimizer.init(params), ids, clicks)
