"""The gradient of a graph attention network, which gathers by edge and sums by node."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.ops import segment_max, segment_sum

TOLERANCE = 1e-2  # Rounding moves a few scores across the kink of the leaky ReLU.
HEADS, CLASSES = 4, 40


def attend(weights: Any, x: Array, senders: Array, receivers: Array) -> Array:
    mix, speak, listen = weights
    n = len(x)
    h = (x @ mix).reshape(n, HEADS, -1)
    scores = (h * speak).sum(-1)[senders] + (h * listen).sum(-1)[receivers]
    scores = jax.nn.leaky_relu(scores)
    highest = segment_max(jax.lax.stop_gradient(scores), receivers, n)
    shares = jnp.exp(scores - highest[receivers])
    shares /= segment_sum(shares, receivers, n)[receivers]
    heard = segment_sum(shares[..., None] * h[senders], receivers, n)
    return x + jax.nn.elu(heard.reshape(x.shape))


def loss(params: Any, x: Array, senders: Array, receivers: Array, labels: Array) -> Array:
    layers, readout = params
    for weights in layers:
        x = attend(weights, x, senders, receivers)
    return optax.softmax_cross_entropy_with_integer_labels(x @ readout, labels).mean()


def build(large: bool) -> tuple[Callable, tuple]:
    nodes, edges, width = (170_000, 1_200_000, 128) if large else (4000, 30_000, 64)
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / width**0.5

    layers = [(weights(width, width), *weights(2, HEADS, width // HEADS)) for _ in "abc"]
    x = rng.standard_normal((nodes, width), np.float32)
    ends = rng.integers(nodes, size=(2, edges), dtype=np.int32)
    labels = rng.integers(CLASSES, size=nodes, dtype=np.int32)
    params = (layers, weights(width, CLASSES))
    return jax.value_and_grad(loss), (params, x, *ends, labels)
