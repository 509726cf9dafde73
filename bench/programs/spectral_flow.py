"""Ten pseudo-spectral steps of two-dimensional Navier-Stokes flow, by FFT."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.numpy.fft import fftfreq, irfft2, rfft2, rfftfreq

VISCOSITY, DT = 1e-3, 1e-3


def advance(vorticity: Array) -> Array:
    n = len(vorticity)
    kx, ky = n * fftfreq(n)[:, None], n * rfftfreq(n)
    k2 = kx**2 + ky**2
    resolved = (abs(kx) < n / 3) & (ky < n / 3)

    def tendency(w: Array) -> Array:
        stream = w / jnp.maximum(k2, 1)
        u, v = irfft2(1j * ky * stream), irfft2(-1j * kx * stream)
        return -rfft2(u * irfft2(1j * kx * w) + v * irfft2(1j * ky * w)) * resolved

    def step(_: Any, w: Array) -> Array:
        midpoint = w + DT / 2 * tendency(w)
        return (w + DT * tendency(midpoint)) * jnp.exp(-VISCOSITY * DT * k2)

    return irfft2(jax.lax.fori_loop(0, 10, step, rfft2(vorticity)))


def build(large: bool) -> tuple[Callable, tuple]:
    shape = (2048, 2048) if large else (256, 256)
    return advance, (np.random.default_rng(0).standard_normal(shape, np.float32),)
