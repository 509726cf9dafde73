"""Two hundred conjugate-gradient iterations on Poisson's equation, with a 5-point stencil."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.sparse.linalg import cg

TOLERANCE = 1e-2


def stencil(u: Array) -> Array:
    p = jnp.pad(u, 1)
    return 4 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]


def solve(source: Array) -> Array:
    return cg(stencil, source, tol=1e-6, maxiter=200)[0]


def build(large: bool) -> tuple[Callable, tuple]:
    side = 2048 if large else 256
    return solve, (np.random.default_rng(0).standard_normal((side, side), np.float32),)
