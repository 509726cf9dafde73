"""Kalman filters over a batch of series, each with its own noise, and their likelihoods."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve
from jax.scipy.stats import multivariate_normal

HIDDEN, SEEN = 8, 4


def track(dynamics: Array, sensor: Array, noise: Array, readings: Array) -> tuple:
    def update(belief: Any, reading: Array) -> tuple:
        mean = dynamics @ belief[0]
        spread = dynamics @ belief[1] @ dynamics.T + 0.1 * jnp.eye(HIDDEN)
        surprise = sensor @ spread @ sensor.T + noise * jnp.eye(SEEN)
        likelihood = multivariate_normal.logpdf(reading, sensor @ mean, surprise)
        gain = cho_solve(cho_factor(surprise), sensor @ spread).T
        mean += gain @ (reading - sensor @ mean)
        spread -= gain @ surprise @ gain.T
        return (mean, (spread + spread.T) / 2), (mean, likelihood)

    prior = (jnp.zeros(HIDDEN), jnp.eye(HIDDEN))
    means, likelihoods = jax.lax.scan(update, prior, readings)[1]
    return means, likelihoods.sum()


def build(large: bool) -> tuple[Callable, tuple]:
    series, length = (1024, 256) if large else (16, 256)
    rng = np.random.default_rng(0)
    dynamics = 0.95 * np.linalg.qr(rng.standard_normal((HIDDEN, HIDDEN), np.float32))[0]
    sensor = rng.standard_normal((SEEN, HIDDEN), np.float32)
    noise = 0.5 + rng.random(series, np.float32)
    readings = rng.standard_normal((series, length, SEEN), np.float32)
    return jax.vmap(track, (None, None, 0, 0)), (dynamics, sensor, noise, readings)
