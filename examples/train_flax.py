#!/usr/bin/env python3
"""Trains a Flax network on Fashion-MNIST. Nothing here is particular to xjit:

    pip install flax optax
    JAX_PLATFORMS=xjit python train_flax.py [FOLDER]

FOLDER holds {train,t10k}-{images-idx3,labels-idx1}-ubyte.gz. The default is where Debian's dataset-fashion-mnist
puts them.
"""
import gzip
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState

EPOCHS, BATCH = 3, 128


class Network(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = images[..., None] / 255
        for features in 16, 32:
            x = nn.max_pool(nn.relu(nn.Conv(features, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.relu(nn.Dense(128)(x.reshape(len(x), -1)))
        return nn.Dense(10)(x)


def read(folder: Path, part: str) -> tuple[Any, Any]:
    def data(name: str, header_bytes: int) -> Any:
        path = folder / f"{part}-{name}-ubyte.gz"
        if not path.exists():
            sys.exit(f"there is no {path}: install dataset-fashion-mnist, or name its folder")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)

    return data("images-idx3", 16).reshape(-1, 28, 28), data("labels-idx1", 8).astype(np.int32)


@partial(jax.jit, donate_argnums=0)
def train(state: TrainState, images: jax.Array, labels: jax.Array) -> TrainState:
    def loss(params: Any) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, images), labels).mean()

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


@jax.jit
def accuracy(state: TrainState, images: jax.Array, labels: jax.Array) -> jax.Array:
    return (state.apply_fn(state.params, images).argmax(-1) == labels).mean()


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    (images, labels), test = read(folder, "train"), read(folder, "t10k")
    steps, network, rng = len(images) // BATCH, Network(), np.random.default_rng(0)
    state = TrainState.create(apply_fn=network.apply, params=network.init(jax.random.key(0), images[:1]),
                              tx=optax.adam(optax.cosine_decay_schedule(3e-3, EPOCHS * steps)))
    print(f"on {jax.devices()[0]}")
    for epoch in range(1, EPOCHS + 1):
        start = time.perf_counter()
        for batch in rng.permutation(len(images))[: steps * BATCH].reshape(steps, BATCH):
            state = train(state, images[batch], labels[batch])
        print(f"epoch {epoch}: test accuracy {accuracy(state, *test):.1%}, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
