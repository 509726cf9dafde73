"""Levenberg-Marquardt fits of a peak to each of many spectra, in Optimistix."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from jax import Array

TOLERANCE = 1e-2
GRID = np.linspace(-4, 4, 100, dtype=np.float32)


def residuals(params: Any, spectrum: Array) -> Array:
    height, centre, width, floor = params
    return height * jnp.exp(-(((GRID - centre) / width) ** 2)) + floor - spectrum


def fit(spectrum: Array) -> Array:
    solver = optimistix.LevenbergMarquardt(rtol=1e-3, atol=1e-3)
    guess = jnp.array([spectrum.max(), 0.0, 1.0, 0.0])
    return optimistix.least_squares(residuals, solver, guess, spectrum, max_steps=16, throw=False).value


def build(large: bool) -> tuple[Callable, tuple]:
    count, rng = 4096 if large else 256, np.random.default_rng(0)
    truths = rng.uniform((1, -0.5, 0.8, 0), (2, 0.5, 1.5, 0.3), (count, 4))
    noise = 0.02 * rng.standard_normal((count, len(GRID)), np.float32)
    return jax.vmap(fit), (jax.vmap(residuals)(truths.astype(np.float32), noise),)
