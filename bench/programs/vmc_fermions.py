"""A variational Monte Carlo step for an atom: Metropolis moves, Laplacian, and gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TOLERANCE = 5e-2  # Near a node, the determinants are ill conditioned.
DETERMINANTS, MOVES = 4, 10


def separations(r: Array) -> tuple:
    gaps, same = r[:, None] - r, jnp.eye(len(r))
    return gaps, jnp.linalg.norm(gaps + same[..., None], axis=-1) * (1 - same)


def log_psi(params: Any, r: Array) -> Array:
    n, radius = len(r), jnp.linalg.norm(r, axis=-1, keepdims=True)
    gaps, distance = separations(r)
    one = jnp.concatenate([r, radius], -1)
    two = jnp.concatenate([gaps, distance[..., None]], -1)
    for w, v in params["layers"]:
        spins = [jnp.broadcast_to(h.mean(0), one.shape) for h in jnp.split(one, 2)]
        pairs = [h.mean(0) for h in jnp.split(two, 2)]
        one = jnp.tanh(jnp.concatenate([one, *spins, *pairs], -1) @ w)
        two = jnp.tanh(two @ v)
    orbitals = (one @ params["orbitals"]) * jnp.exp(-radius * params["decay"])
    blocks = orbitals.reshape(2, n // 2, DETERMINANTS, n // 2).transpose(2, 0, 1, 3)
    signs, logs = jnp.linalg.slogdet(blocks)
    return jax.nn.logsumexp(logs.sum(1), b=signs.prod(1), return_sign=True)[0]


def local_energy(params: Any, r: Array) -> Array:
    gradient = jax.grad(lambda x: log_psi(params, x.reshape(r.shape)))
    slope, curvature = jax.linearize(gradient, r.ravel())
    laplacian = jnp.trace(jax.vmap(curvature)(jnp.eye(r.size)))
    repulsion = jnp.sum(1 / separations(r)[1][np.triu_indices(len(r), 1)])
    attraction = jnp.sum(len(r) / jnp.linalg.norm(r, axis=-1))
    return repulsion - attraction - (laplacian + slope @ slope) / 2


def step(params: Any, walkers: Array, key: Array) -> tuple:
    amplitudes = jax.vmap(log_psi, (None, 0))

    def move(state: Any, key: Array) -> tuple:
        (walkers, old), (jump, toss) = state, jax.random.split(key)
        trial = walkers + 0.05 * jax.random.normal(jump, walkers.shape)
        new = amplitudes(params, trial)
        taken = jnp.log(jax.random.uniform(toss, old.shape)) < 2 * (new - old)
        walkers = jnp.where(taken[:, None, None], trial, walkers)
        return (walkers, jnp.where(taken, new, old)), None

    start = (walkers, amplitudes(params, walkers))
    (walkers, _), _ = jax.lax.scan(move, start, jax.random.split(key, MOVES))
    energies = jax.vmap(local_energy, (None, 0))(params, walkers)
    centre = jnp.median(energies)
    excess = jnp.clip(energies - centre, -20, 20)
    grads = jax.grad(lambda p: 2 * jnp.mean(excess * amplitudes(p, walkers)))(params)
    return jax.tree.map(lambda p, g: p - 1e-3 * g, params, grads), walkers, centre


def build(large: bool) -> tuple[Callable, tuple]:
    walkers, electrons, one, two = (1024, 10, 256, 32) if large else (64, 6, 64, 16)
    rng, orbitals = np.random.default_rng(0), DETERMINANTS * electrons // 2

    def weights(rows: int, columns: int) -> np.ndarray:
        return rng.standard_normal((rows, columns), np.float32) / rows**0.5

    widths = [(4, 4), (one, two), (one, two)]
    params = {
        "layers": [(weights(3 * a + 2 * b, one), weights(b, two)) for a, b in widths],
        "orbitals": weights(one, orbitals),
        "decay": np.ones(orbitals, np.float32),
    }
    positions = rng.standard_normal((walkers, electrons, 3), np.float32)
    return step, (params, positions, jax.random.PRNGKey(0))
