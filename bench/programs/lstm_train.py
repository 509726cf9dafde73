"""A training step of a two-layer LSTM language model, in Flax."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

VOCABULARY = 256


class Model(nn.Module):
    width: int

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        x = nn.Embed(VOCABULARY, self.width)(tokens)
        for _ in range(2):
            x = nn.RNN(nn.OptimizedLSTMCell(self.width))(x)
        return nn.Dense(VOCABULARY)(x)


def build(large: bool) -> tuple[Callable, tuple]:
    width, batch, length = (512, 64, 128) if large else (128, 16, 48)
    rng = np.random.default_rng(0)
    text = rng.integers(VOCABULARY, size=(batch, length + 1), dtype=np.int32)
    model = Model(width)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.rmsprop(1e-3))
    params = model.init(jax.random.PRNGKey(0), text[:1, :2])

    def loss(params: Any, text: Array) -> Array:
        logits = model.apply(params, text[:, :-1])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, text[:, 1:])
        return losses.mean()

    def step(params: Any, state: Any, text: Array) -> tuple:
        value, grads = jax.value_and_grad(loss)(params, text)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    return step, (params, optimizer.init(params), text)
