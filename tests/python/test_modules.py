"""Files that are plain JAX: each composed function gives what JAX's does."""
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import xjit

HEAD = """
from __future__ import annotations
import functools, math
from functools import (partial, reduce,)
from typing import List, Optional
import jax, jax.numpy as jnp, jax.scipy.special
import numpy as np
from jax import lax, nn, random
from jax.scipy import special as sp
"""
rng = np.random.default_rng(0)
INPUTS = {"x": rng.standard_normal((4, 6), np.float32) * 3, "y": rng.standard_normal((4, 6), np.float32),
          "i": rng.integers(0, 7, 13, np.int32),
          "s": np.float32([[0, -0.0, np.nan, np.inf], [-np.inf, 1e30, -2.5, 1], [np.nan] * 4])}


def each(module, names, *arguments):
    return [f"{module}.{name}({given})" for name in names.split() for given in arguments]


CASES = [
    *each("jnp", """add subtract multiply divide true_divide equal not_equal less less_equal greater greater_equal fmax
          fmin logical_xor copysign hypot heaviside isclose allclose array_equal""", "x, y", "s, s[::-1]", "i, 3"),
    *each("jnp", "floor_divide remainder mod divmod atan2", "x, y", "i - 3, 2"),
    *each("jnp", "bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift bitwise_right_shift pow",
          "i, 2"),
    *each("jnp", "invert bitwise_not bitwise_invert", "i"),
    *each("jnp", """asarray copy negative positive reciprocal absolute fabs around deg2rad rad2deg radians degrees isposinf
          isneginf isreal iscomplex signbit nan_to_num ravel atleast_1d atleast_2d atleast_3d empty_like iscomplexobj
          isrealobj ndim shape size diagflat flipud""", "s", "i"),
    *each("jnp", "rint asin acos atan asinh acosh atanh fliplr matrix_transpose rot90 cov unstack", "y"),
    *each("jnp", "amax amin ptp count_nonzero nansum nanprod nanmax nanmin nanmean median average", "x", "i",
          "x, 1, keepdims=True", "x, (0, -1)"),
    *each("jnp", "nansum nanmax nanmin nanmean nancumsum nancumprod", "s, 1"),
    *each("jnp", "quantile percentile", "x, 0.3", "x, jnp.array([0, 0.25, 1]), 1", "x, 0.9, 0, keepdims=True"),
    *each("jnp", "hstack vstack dstack column_stack concat", "[x, y]", "[i, i]"),
    *each("jnp", "hsplit vsplit array_split", "x, 2", "x, [1, 3]"),
    *each("jnp", "triu_indices tril_indices", "4", "4, 1", "3, -1, 5"),
    *each("jnp", "nonzero flatnonzero argwhere", "x > 1, size=30", "i, size=4", "i > 4, size=9, fill_value=-1"),
    *each("jnp", "inner vecdot kron append", "x, y", "x[0], y"),
    *each("jnp", "convolve", "x[0], y[0, :4]", "i[:3], y[0], 'same'", "x[0], y[0, :4], 'same'", "i, i[:2], 'valid'"),
    *each("jnp", "searchsorted", "jnp.sort(i), i", "jnp.sort(i), x, 'right'", "jnp.sort(s.ravel()), s"),
    *each("jnp", "meshgrid", "i", "x[0], y[:, 0], i", "x[0], y[:, 0], indexing='ij', sparse=True"),
    *each("jnp", "histogram", "x", "i, 3, (1, 4)", "x, jnp.arange(4), weights=y", "x * 0, 2"),
    *each("jnp", "unique", "i, size=9", "i, size=3", "s, size=9, fill_value=7"),
    *each("jnp", "diff", "x", "i > 2", "x, 2, 0"),
    *each("jnp", "trapezoid", "x", "x, y", "x, dx=0.5, axis=0"),
    *each("jnp", "bincount", "i - 1, length=4", "i, i / 2, length=9"),
    *each("jnp", "identity tri diag_indices empty", "3"),
    "jnp.average(x, 1, y[0] ** 2), jnp.rot90(x, 3), jnp.array_split(i, 5), jnp.dsplit(x[None], 3), jnp.indices((2, 3))",
    "jnp.permute_dims(x, (1, 0)), jnp.broadcast_arrays(x, y[0], 2.0), jnp.broadcast_shapes((1, 3), (2, 1))",
    "jnp.logspace(0, 2, 5), jnp.select([x > 1, y > 0], [x, y], 5), jnp.unravel_index(i, (2, 4)), jnp.isin(i, i[:2])",
    "jnp.interp(x, jnp.sort(y[0]), y[1]), jnp.cross(x[:, :3], y[:, 3:]), jnp.polyval(y[0], x), jnp.astype(i, 'float16')",
    "jnp.matvec(x, y[0]), jnp.vecmat(y[:, 0], x), jnp.nan_to_num(s + 1j), jnp.median(s, 0), jnp.e, jnp.euler_gamma",
    "[[f.eps * 1.0, f.max / 2, f.tiny * 4, f.bits] for f in [jnp.finfo(x.dtype)]], jnp.iinfo('int8').min",
    "jnp.issubdtype(x.dtype, jnp.floating), jnp.issubdtype(int, jnp.inexact), jnp.dtype('int8').itemsize",
    "jnp.ones(2, jnp.promote_types('int8', 'uint8')), jnp.ones(2, jnp.bool_), jnp.sum(x), jnp.max(x, 0)",
    *each("jnp", "isscalar iterable modf sinc ediff1d sort_complex gradient unwrap histogram_bin_edges", "x", "i"),
    *each("jnp", "nanvar nanstd nanmedian nanargmax nanargmin", "x", "jnp.where(x > 1, jnp.nan, y).at[0].set(jnp.nan), 1"),
    *each("jnp", "nanquantile nanpercentile", "jnp.where(x > 1, jnp.nan, y), jnp.array([0.1, 1]), 0"),
    *each("jnp", "bartlett hanning hamming blackman", "1", "8"),
    *each("jnp", "gcd lcm array_equiv float_power logaddexp2", "i, i[::-1]", "i, 4"),
    *each("jnp", "polyadd polysub polymul correlate", "x[0], y[0, :4]", "y[0, :3], x[0]"),
    *each("jnp", "polyder polyint vander", "x[0]", "x[0], 2"),
    *each("jnp", "cumulative_sum cumulative_prod", "i", "y, axis=1, include_initial=True"),
    *each("jnp", "diag_indices_from triu_indices_from tril_indices_from corrcoef i0", "x[:, :4]"),
    *each("jnp", "correlate", "x[0], y[0, :4], 'same'", "y[0, :4], x[0], 'same'", "y[0, :4], x[0], 'full'"),
    *each("jnp", "digitize", "x, jnp.arange(3)", "i, jnp.array([5, 3, 1]), True"),
    *each("jnp", "delete", "x, 7", "x, -1, 1"),
    *each("jnp", "apply_along_axis", "jnp.sum, 0, x", "jnp.diag, 0, x"),
    "jnp.kaiser(7, 3.), jnp.geomspace(-1, -50, 4), jnp.fromfunction(lambda a, b: a - 2 * b, (2, 3)), jnp.ix_(i, i[:2])",
    "jnp.piecewise(x, [x < 0, x < -1], [jnp.sin, 4, jnp.cos]), jnp.resize(i, (5, 4)), jnp.rollaxis(x[None], 0, 2)",
    "jnp.block([[x, y], [x[0], y[0]]]), jnp.apply_over_axes(jnp.sum, x, [0]), jnp.lexsort([i[::-1], i % 2])",
    "jnp.extract(x > 1, y, size=20), jnp.compress(x[0] > 0, y, 1, size=5), jnp.ravel_multi_index((i, i), (3, 4), 'clip')",
    "jnp.put(x, jnp.array([9, 1, 4]), y[0, :2], inplace=False), jnp.place(x, y > 0, x[0], inplace=False)",
    "jnp.put_along_axis(x, y.argmax(1)[:, None], 9., 1, inplace=False), jnp.fill_diagonal(x, 1., inplace=False)",
    "jnp.unique_values(i, size=8), jnp.union1d(i, i + 5, size=9), jnp.gradient(x, 0.5, axis=1)",
    *each("nn", """identity relu6 leaky_relu elu celu selu log_sigmoid soft_sign hard_tanh hard_sigmoid hard_silu hard_swish
          mish sparse_plus sparse_sigmoid glu standardize swish""", "x"),
    *[f"jax.grad(lambda x: nn.{name}(x).sum())(x * 30)" for name in ("elu", "selu", "relu6", "mish", "leaky_relu")],
    "sp.ndtr(x), sp.expit(x), sp.entr(x), sp.xlogy(i / 2, i / 3), sp.xlog1py(x, y), jax.scipy.special.erf(x)",
    *each("lax", "max min add sub mul rem", "x, y"),
    *each("lax", "abs neg erf_inv lgamma logistic", "y"),
    "[lax.switch(k, [jnp.sin, jnp.cos, jnp.abs], x) for k in (i[0] - 9, i[0] * 0 + 1, i[0] + 9)], lax.map(jnp.sum, x)",
    "lax.dynamic_slice_in_dim(x, i[0], 2, 1), lax.dynamic_index_in_dim(x, i[1], keepdims=False), lax.clamp(0., x, 1.)",
    "lax.dynamic_update_slice_in_dim(x, y[:2], i[2], 0), lax.select(x > 0, x, y), lax.convert_element_type(x, 'int8')",
    "lax.bitcast_convert_type(x, 'int32'), jax.tree.map(jnp.add, {'a': x}, {'a': y}), jax.tree.leaves([x, (y,)])",
    *each("lax", "cumsum cumprod cummax cummin", "y", "y, 1, True"),
    *each("lax", "reduce_precision", "x * 99, 4, 3", "s, 8, 7"),
    *each("lax", "associative_scan", "jnp.add, i", "jnp.matmul, y.reshape(6, 2, 2), True",
          "lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (y, x), axis=1"),
    *each("lax", "reduce_window", "x, -jnp.inf, lax.max, (2, 3), (2, 2), 'SAME'", "i, 0, lax.add, (3,)",
          "x, 0., lax.add, (2, 2), (1, 2), [(1, 0), (2, 1)], (1, 2), (2, 1)", "x, jnp.inf, lax.min, (2, 2), (1, 1), 'SAME_LOWER'"),
    *each("lax", "conv_general_dilated", "x.reshape(1, 2, 3, 4), y.reshape(3, 2, 2, 2), (1, 2), 'SAME', None, (2, 1)",
          "x[None], y.reshape(2, 3, 4), (1,), [(1, -1)], (2,), None, ('NWC', 'WIO', 'NCW'), 2",
          "x.reshape(2, 2, 6), y.reshape(4, 2, 3), (2,), 'VALID', batch_group_count=2"),
    *each("lax", "conv_transpose", *[f"x.reshape(1, 3, 4, 2), y.reshape(3, 2, 2, 2), {rest}" for rest in (
        "(2, 3), 'SAME'", "(2, 3), 'VALID'", "(1, 2), 'SAME', (2, 1), transpose_kernel=True")]),
    "jax.grad(lambda x: (lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2)) ** 2).sum() + lax.cummax(x).sum())(x)",
    *each("nn", "dot_product_attention", "x.reshape(3, 4, 2), y[:2].reshape(3, 2, 2), y[2:].reshape(3, 2, 2), is_causal=True",
          "*[x.reshape(1, 4, 2, 3)] * 3, y[:, :4], x[:, :4] > 2, scale=0.1"),
    "[jnp.linalg.matrix_power(y[:, :4] / 4 + jnp.eye(4), n) for n in (0, 5, -2)], jnp.linalg.svdvals(x)",
    "jax.jacobian(jnp.sin)(x[0]), random.normal(random.key(0), (3,)), jnp.linalg.norm(x), jax.jit(partial(pow, x))(2)",
    *each("math", """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf erfc lgamma fabs floor
          ceil trunc isnan isinf isfinite radians degrees""", "0.3"),
    *each("np", "sqrt exp log log2 log10 sin cos tanh floor ceil", "7.5"),
    "math.gcd(12, 18), math.factorial(5), math.pow(2, 3), math.log(8, 2), math.tau, math.prod((2, 3)), np.prod(x.shape)",
    "sum(x), sum([x, y], 1), round(2.5), round(x), divmod(7, -2), reduce(jnp.add, [x, y]), reduce(max, [], 4)",
    "sorted([3, -1, 2, 1], key=abs), sorted([1, -1, 2], key=abs, reverse=True), list(map(abs, filter(None, [0, -2])))",
    "[isinstance(v, t) for v in (1, 1.0, True, (), x) for t in (int, float, bool, (list, tuple), jax.Array)], callable(x)",
]


def check(tmp_path, source):
    path = tmp_path / "program.py"
    path.write_text(HEAD + source)
    names = {"__name__": "program"}
    exec(compile(HEAD + source, path, "exec"), names)
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.jit(names["main"])(*INPUTS.values())
    got = xjit.load(path, device="interp")(**INPUTS)
    flat = {".".join(str(getattr(step, "key", getattr(step, "idx", ""))) for step in steps): value
            for steps, value in jax.tree.leaves_with_path(wanted)}
    assert got.keys() == flat.keys()
    for name, value in flat.items():
        assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), name
        np.testing.assert_allclose(got[name] * 1, value * 1, rtol=2e-5, atol=2e-6, err_msg=name)


@pytest.mark.parametrize("first", range(0, len(CASES), 40))
def test_functions_match_jax(tmp_path, first):
    items = ",\n".join(f"{case!r}: ({case})" for case in CASES[first:first + 40])
    check(tmp_path, f"def main(x, y, i, s):\n    return {{{items}}}")


def test_every_public_function_has_a_case_and_is_in_the_manual():
    root = Path(__file__).parents[2]
    tested = set(re.findall(r"\w+", HEAD + " ".join(CASES) + " wraps"))
    listed = set(re.findall(r"\w+", (root / "docs/language.md").read_text().split("## Imports")[1]))
    defined = {name for module in (root / "frontend/modules").glob("*.xir")
               for name in re.findall(r"^def ([a-z]\w*)", module.read_text(), re.M)}
    assert len(defined) > 100 and not defined - (tested & listed)


def test_a_script_runs_as_it_was_typed(tmp_path):
    check(tmp_path, """
Layers = List[tuple[jax.Array, Optional[int]]]

def twice(f):
    @functools.wraps(f)
    def wrapped(x: jax.Array) -> jax.Array:
        return f(f(x))
    return wrapped

@twice
@partial(jax.jit, static_argnames=())
def halve(x):
    return x / 2 + 1

@jax.jit
def main(x: jax.Array, y: jnp.ndarray, i, s):
    n, layers = 40, []
    while True:
        n //= 3
        if n < 2:
            break
        x = halve(x)
    kept: Layers = layers
    return {"x": x, "n": n + len(kept)}

if __name__ == "__main__":
    main()
""")


@pytest.mark.parametrize("line, message", [
    ("import optax", "no 'optax' to import .*JAX_PLATFORMS=xjit"),
    ("np.random.rand(3)", "no 'numpy.random'"),
    ("jnp.medain(x)", "did you mean 'median'"),
    ("jnp.unique(x)", r"program.py:11:\d+: error: unique needs a static size"),
    ("math.sqrt(x)", "sqrt needs a static number"),
    ("math.log(0)", "not a finite number"),
    ("from jax import *", "name what you need"),
    ("while x.sum() > 0: pass", "while_loop"),
    ("while True: pass", "trace steps"),
])
def test_what_is_absent_is_refused_at_the_users_line(tmp_path, line, message):
    path = tmp_path / "program.py"
    path.write_text(f"{HEAD}def main(x):\n    {line}\n")
    with pytest.raises(xjit.Error, match=message):
        xjit.load(path, device="interp")(INPUTS["x"])
