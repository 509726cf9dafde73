"""A few NUTS transitions of parallel chains on a hierarchical logistic regression."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy

TOLERANCE = 1e-2
GROUPS, TRANSITIONS = 32, 3


def model(x: Array, group: Array, y: Array) -> None:
    spread = numpyro.sample("spread", dist.HalfNormal(1.0))
    offset = numpyro.sample("offset", dist.Normal(0, spread).expand([GROUPS]))
    slope = numpyro.sample("slope", dist.Normal(0, 1).expand([x.shape[1]]))
    numpyro.sample("y", dist.Bernoulli(logits=x @ slope + offset[group]), obs=y)


def potential(*data: Any) -> Callable:
    return lambda z: potential_energy(model, data, {}, z)


def build(large: bool) -> tuple[Callable, tuple]:
    chains, rows, columns = (64, 20000, 54) if large else (4, 2000, 20)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns), np.float32)
    group = rng.integers(GROUPS, size=rows, dtype=np.int32)
    y = rng.integers(2, size=rows).astype(np.float32)
    start = {
        "spread": np.float32(-1),
        "offset": 0.05 * rng.standard_normal(GROUPS, np.float32),
        "slope": np.zeros(columns, np.float32),
    }

    def chain(key: Array, start: Any, data: Any) -> Array:
        begin, advance = hmc(potential_fn_gen=potential, algo="NUTS")
        options = dict(step_size=0.3 / rows**0.5, max_tree_depth=5)
        state = begin(start, 0, adapt_step_size=False, model_args=data, rng_key=key, **options)

        def transition(state: Any, _: Any) -> tuple:
            state = advance(state, model_args=data)
            return state, (state.z, state.num_steps)

        return jax.lax.scan(transition, state, length=TRANSITIONS)[1]

    keys = jax.random.split(jax.random.PRNGKey(0), chains)
    return jax.vmap(chain, (0, None, None)), (keys, start, (x, group, y))
