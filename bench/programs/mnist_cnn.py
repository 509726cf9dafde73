"""A training step of the small convolutional network that every Flax user starts with."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array


class Network(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        for channels in (32, 64):
            x = nn.avg_pool(nn.relu(nn.Conv(channels, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(10)(nn.relu(nn.Dense(256)(x.reshape(len(x), -1))))


def build(large: bool) -> tuple[Callable, tuple]:
    batch = 1024 if large else 32
    rng = np.random.default_rng(0)
    images = rng.random((batch, 28, 28, 1), np.float32)
    labels = rng.integers(10, size=batch, dtype=np.int32)
    model, optimizer = Network(), optax.sgd(0.01, momentum=0.9)
    params = model.init(jax.random.PRNGKey(0), images[:1])

    def loss(params: Any, images: Array, labels: Array) -> Array:
        logits = model.apply(params, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(params: Any, state: Any, images: Array, labels: Array) -> tuple:
        value, grads = jax.value_and_grad(loss)(params, images, labels)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    return step, (params, optimizer.init(params), images, labels)
