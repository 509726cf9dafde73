"""A training step of ResNet-18, with batch normalisation and momentum."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from resnet_forward import ResNet18

TOLERANCE = 1e-1  # Rounding can flip a ReLU, and one flip moves the gradient by 3%.


def build(large: bool) -> tuple[Callable, tuple]:
    batch, side = (32, 224) if large else (4, 64)
    rng = np.random.default_rng(0)
    images = rng.random((batch, side, side, 3), np.float32)
    labels = rng.integers(1000, size=batch, dtype=np.int32)
    model, optimizer = ResNet18(training=True), optax.sgd(0.1, momentum=0.9)
    variables = model.init(jax.random.PRNGKey(0), images[:1])
    params, stats = variables["params"], variables["batch_stats"]

    def loss(params: Any, stats: Any, images: Array, labels: Array) -> tuple:
        variables = {"params": params, "batch_stats": stats}
        logits, changed = model.apply(variables, images, mutable="batch_stats")
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean(), changed["batch_stats"]

    def step(params: Any, stats: Any, state: Any, images: Array, labels: Array) -> tuple:
        slope = jax.value_and_grad(loss, has_aux=True)
        (value, stats), grads = slope(params, stats, images, labels)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), stats, state, value

    return step, (params, stats, optimizer.init(params), images, labels)
