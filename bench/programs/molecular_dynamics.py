"""Verlet steps of a periodic Lennard-Jones fluid, with neighbour lists and forces by grad."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import KDTree

SPACING, CUTOFF, DT = 1.1, 2.5, 2e-3


def energy(positions: Array, neighbours: Array, box: Array) -> Array:
    gaps = positions[:, None] - positions[neighbours]
    squares = jnp.sum((gaps - box * jnp.round(gaps / box)) ** 2, -1)
    sixth = squares**-3
    return 2 * jnp.sum(jnp.where(squares < CUTOFF**2, sixth * sixth - sixth, 0))


def simulate(positions: Array, velocities: Array, neighbours: Array, box: Array) -> tuple:
    def step(_: Any, state: Any) -> tuple:
        x, v, slope = state
        v -= DT / 2 * slope
        x = (x + DT * v) % box
        slope = jax.grad(energy)(x, neighbours, box)
        return x, v - DT / 2 * slope, slope

    start = (positions, velocities, jax.grad(energy)(positions, neighbours, box))
    x, v, _ = jax.lax.fori_loop(0, 20, step, start)
    return x, v, energy(x, neighbours, box)


def build(large: bool) -> tuple[Callable, tuple]:
    side, rng = 40 if large else 12, np.random.default_rng(0)
    sites, box = np.indices((side,) * 3).reshape(3, -1).T, side * SPACING
    positions = SPACING * (sites + rng.uniform(0.45, 0.55, sites.shape))
    neighbours = KDTree(positions, boxsize=box).query(positions, 65)[1][:, 1:]
    velocities = rng.standard_normal(sites.shape, np.float32)
    state = (positions.astype(np.float32), velocities)
    return simulate, (*state, neighbours.astype(np.int32), np.float32(box))
