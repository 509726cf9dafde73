"""Many predator-prey systems, each solved with its own adaptive steps, in Diffrax."""

from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def field(t: Array, y: Array, rates: Any) -> Array:
    prey, hunters = y
    meetings = prey * hunters
    return jnp.stack(
        [
            rates[0] * prey - rates[1] * meetings,
            rates[2] * meetings - rates[3] * hunters,
        ]
    )


def solve(start: Any, rates: Any) -> Array:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        t0=0.0,
        t1=10.0,
        dt0=0.1,
        y0=start,
        args=rates,
        saveat=diffrax.SaveAt(ts=jnp.linspace(0, 10, 20)),
        stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
        throw=False,
    ).ys


def build(large: bool) -> tuple[Callable, tuple]:
    systems, rng = 65536 if large else 1024, np.random.default_rng(0)
    starts = 0.5 + rng.random((systems, 2), np.float32)
    return jax.vmap(solve), (starts, 0.5 + rng.random((systems, 4), np.float32))
