"""The gradient through MobileNet blocks: depthwise convolutions, and squeeze-excite."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

TOLERANCE = 1e-2  # Rounding moves a few values across the kinks of the activations.


class Blocks(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        for channels, size, stride in ((24, 3, 1), (40, 5, 2), (40, 5, 1)):
            wide = 4 * x.shape[-1]
            y = nn.hard_swish(nn.Conv(wide, (1, 1))(x))
            y = nn.Conv(wide, (size, size), stride, feature_group_count=wide)(y)
            y = nn.hard_swish(y)
            squeezed = nn.relu(nn.Dense(wide // 4)(y.mean((1, 2), keepdims=True)))
            y = nn.Conv(channels, (1, 1))(y * nn.sigmoid(nn.Dense(wide)(squeezed)))
            x = x + y if x.shape == y.shape else y
        return x


def build(large: bool) -> tuple[Callable, tuple]:
    shape = (128, 56, 56, 24) if large else (2, 28, 28, 24)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    model = Blocks()

    def loss(params: Any, x: Array) -> Array:
        return (model.apply(params, x) ** 2).mean()

    return jax.value_and_grad(loss), (model.init(jax.random.PRNGKey(0), x[:1]), x)
