"""ResNet-18 classifying a batch of images, in Flax."""

from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np
from jax import Array


class ResNet18(nn.Module):
    training: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def layer(x: Array, channels: int, size: int, stride: int) -> Array:
            x = nn.Conv(channels, (size, size), stride, size // 2, use_bias=False)(x)
            return nn.BatchNorm(use_running_average=not self.training)(x)

        x = nn.max_pool(nn.relu(layer(x, 64, 7, 2)), (3, 3), (2, 2), "SAME")
        for channels in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = channels // x.shape[-1]
            y = layer(nn.relu(layer(x, channels, 3, stride)), channels, 3, 1)
            x = nn.relu(y + (x if stride == 1 else layer(x, channels, 1, stride)))
        return nn.Dense(1000)(x.mean((1, 2)))


def build(large: bool) -> tuple[Callable, tuple]:
    batch = 64 if large else 1
    images = np.random.default_rng(0).random((batch, 224, 224, 3), np.float32)
    model = ResNet18(training=False)
    return model.apply, (model.init(jax.random.PRNGKey(0), images[:1]), images)
