"""A training step of a character-level GPT, with dropout, clipping and AdamW, in f32."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

VOCABULARY = 65


class GPT(nn.Module):
    layers: int
    width: int
    dtype: type

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        dense = partial(nn.Dense, use_bias=False, dtype=self.dtype)
        norm = partial(nn.LayerNorm, use_bias=False, dtype=self.dtype)
        dropout = partial(nn.Dropout, 0.1, deterministic=False)
        embed = nn.Embed(VOCABULARY, self.width, dtype=self.dtype)
        batch, length = tokens.shape
        places = nn.Embed(length, self.width, dtype=self.dtype)(jnp.arange(length))
        x = embed(tokens) + places
        for _ in range(self.layers):
            heads = dense(3 * self.width)(norm()(x)).reshape(batch, length, -1, 64)
            y = jax.nn.dot_product_attention(*jnp.split(heads, 3, 2), is_causal=True)
            x += dropout()(dense(self.width)(y.reshape(x.shape)))
            x += dropout()(dense(self.width)(nn.gelu(dense(4 * self.width)(norm()(x)))))
        return embed.attend(norm()(x)).astype(jnp.float32)


def build(large: bool, dtype: type = jnp.float32) -> tuple[Callable, tuple]:
    layers, width, batch, length = (6, 384, 64, 256) if large else (4, 128, 8, 64)
    rng, key = np.random.default_rng(0), jax.random.PRNGKey(0)
    text = rng.integers(VOCABULARY, size=(batch, length + 1), dtype=np.int32)
    model = GPT(layers, width, dtype)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-4))
    params = model.init(key, text[:1, 1:])

    def loss(params: Any, text: Array, key: Array) -> Array:
        logits = model.apply(params, text[:, :-1], rngs={"dropout": key})
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, text[:, 1:])
        return losses.mean()

    def step(params: Any, state: Any, text: Array, key: Array) -> tuple:
        value, grads = jax.value_and_grad(loss)(params, text, key)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, value

    return step, (params, optimizer.init(params), text, key)
