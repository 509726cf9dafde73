"""Files that are plain JAX: each composed function gives what JAX's does."""
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import xjit

HEAD = """
from __future__ import annotations
import collections, functools, itertools, math, operator
from functools import (partial, reduce,)
from typing import List, Optional
import jax, jax.numpy as jnp, jax.scipy.special
import numpy as np
from jax import lax, nn, random
from jax.flatten_util import ravel_pytree
from jax.nn import initializers as init
from jax.scipy import linalg as sl, signal, special as sp, stats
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
    *[f"{a}.at[{index}].get(mode='{mode}')" for a in ("x", "x.astype(int)", "abs(x).astype('uint8')", "(x > 0)")
      for index, mode in (("i - 5", "fill"), ("..., None, i", "fill"), ("i, i - 8", "drop"), ("1:, 9 - i", "clip"))],
    "x.at[2, i].get(mode='fill', fill_value=3), jnp.take(x, i, 1, mode='fill'), x.at[i].get(unique_indices=False)",
    "jax.grad(lambda x: x.at[i].get(mode='fill', fill_value=0).sum())(x)",
    "jnp.ones(jax.eval_shape(lambda a, b: a @ b.T, x, jax.ShapeDtypeStruct((5, 6), jnp.float32)).shape)",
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
    "lax.dynamic_slice_in_dim(x, i[0], 2, 1), lax.dynamic_index_in_dim(x, i[1], keepdims=False), lax.clamp(y[0, 0], x, y[0, 0] + 1)",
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
    *each("nn", "squareplus log1mexp logmeanexp", "abs(x)"),
    *each("lax", "eq ne lt le gt ge div atan2 sort_key_val", "x, y"),
    *each("lax", "bitwise_and bitwise_or bitwise_xor shift_left div", "i - 3, i[::-1] + 1"),
    *each("lax", "round sort asin acos atan is_finite reciprocal cumlogsumexp optimization_barrier", "jnp.round(x * 2) / 8"),
    *each("lax", "dot_general", "x, y, (((0,), (0,)), ((), ()))", "x, y.T, (((0,), (1,)), ((1,), (0,))), lax.Precision.HIGHEST"),
    "lax.iota('int8', 3), lax.broadcast(i, (2,)), lax.broadcasted_iota('int32', (2, 3), 0), lax.concatenate([x, y], 1)",
    "lax.select_n(i % 3, i, -i, i * i), lax.slice(x, (1, 0), (3, 5), (1, 2)), lax.slice_in_dim(x, 1, None, axis=1)",
    "lax.broadcast_in_dim(x, (4, 2, 6), (0, 2)), lax.pad(x, x[0, 0], [(1, -1, 0), (0, 2, 1)]), lax.rev(x, (1,))",
    "lax.reduce_window(i, i[0] * 0, lambda a, b: a | b, (3,), (2,), 'VALID'), lax.dot(x, y.T), lax.integer_pow(x, 3)",
    "jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2), 'SAME').sum())(jnp.sign(x))",
    *each("jax.ops", "segment_sum segment_prod segment_max segment_min", "x.T, i[:6] - 1, 4", "i, i[::-1], 9"),
    *each("random", "rademacher cauchy logistic laplace", "random.key(1), (9,)"),
    *each("random", "gamma loggamma chisquare dirichlet lognormal", "random.key(2), abs(y) + 0.3"),
    *each("random", "choice", "random.key(3), 9, (4,)", "random.key(3), x, (2, 2), False, axis=1",
          "random.key(3), 6, (5,), p=nn.softmax(y[0])", "random.key(3), x[0], (3,), False, nn.softmax(y[0])"),
    "random.beta(random.key(4), 2.0, abs(y) + 0.5), random.t(random.key(4), 3.0, (5,)), random.poisson(random.key(4), x * x * 3)",
    "random.multivariate_normal(random.key(5), x[:, 0], y @ y.T, (3,)), random.key_data(random.wrap_key_data(random.PRNGKey(1)))",
    *[f"init.{name}(random.key(6), (2, 3, 4))" for name in """zeros ones constant(2) uniform() normal(2.) truncated_normal()
      lecun_normal() lecun_uniform() he_normal() he_uniform() glorot_normal() xavier_uniform() orthogonal()
      variance_scaling(3,'fan_out','normal',0,1)""".split()],
    *each("jnp.linalg", "pinv matrix_rank cond matrix_norm vector_norm", "y", "y.reshape(2, 4, 3)"),
    "jnp.linalg.lstsq(y.T, x[0]), jnp.linalg.multi_dot([x, y.T, x]), jnp.linalg.matrix_rank(jnp.outer(i, i) / 1)",
    *each("sl", "cholesky cho_factor", "y @ y.T", "y @ y.T, True"),
    *each("sl", "solve", "y @ y.T, x", "y @ y.T, x[:, 0], assume_a='pos'"),
    "sl.cho_solve(sl.cho_factor(y @ y.T, True), x), sl.eigh(y @ y.T, eigvals_only=True), abs(sl.qr(y, mode='economic')[1])",
    "sl.block_diag(x, y[0], 2.0), sl.toeplitz(x[0], y[0, :3]), sl.expm(y[:, :4]), sl.expm(x[:, :4] - x[:, :4].T)",
    *each("signal", "convolve correlate convolve2d correlate2d", "x, y[:2, :3]", "x, y[:2, :4], 'same'", "x, y[:3], 'valid'"),
    *each("sp", "logit ndtri", "nn.sigmoid(y)", "jnp.array([0, 1e-30, 1e-4, 0.01, 0.5, 0.95, 1, 2])"),
    *each("sp", "rel_entr kl_div betaln beta", "abs(x), abs(y)"),
    "sp.gamma(x), sp.factorial(i), sp.i0(x), sp.i1(x), sp.log_ndtr(x * 9), jax.grad(lambda x: sp.log_ndtr(x).sum())(y)",
    *each("stats", "norm.logpdf norm.pdf norm.cdf norm.logcdf norm.sf uniform.logpdf expon.pdf laplace.logpdf cauchy.pdf "
          "logistic.logpdf", "x, y, 2.0", "y, scale=3.0"),
    "stats.gamma.logpdf(x, 2.5, scale=2.0), stats.beta.pdf(y, 2.0, 3.0), stats.t.logpdf(x, 4.0, y), stats.norm.ppf(0.3, y)",
    "stats.bernoulli.logpmf(i / 6, 0.3), stats.poisson.pmf(i, 2.5), stats.multivariate_normal.logpdf(x.T, y[:, 0], y @ y.T)",
    "jax.tree.map(lambda p: p[0] - p[1], {'a': (x, y), 'b': [(y, x)]}, is_leaf=lambda p: isinstance(p, tuple))",
    "jax.tree.unflatten(*jax.tree.flatten({'b': x, 'a': [y, None]})[::-1]), jax.tree.reduce(operator.add, [x, [y]])",
    "jax.tree.transpose(jax.tree.structure([0, 0]), jax.tree.structure({'a': 0}), [{'a': x}, {'a': y}]), jax.tree.all([1, 0])",
    "[(flat, unravel(flat * 2)) for flat, unravel in [ravel_pytree({'x': x, 'i': [i]})]], jax.tree_util.tree_leaves([x])",
    "jax.linearize(jnp.sin, x)[1](y), jax.block_until_ready(jax.device_get(jax.device_put(x))), x.copy().nbytes, x.ptp(1)",
    "jnp.ones(2, jnp.result_type(i, 'float16', 1.0)), math.comb(5, 2), math.hypot(3, 4), math.isqrt(99), x[slice(1, 3)]",
    "[list(each) for each in (itertools.chain([1], [2]), itertools.pairwise([1, 2, 3]), itertools.repeat(1, 2),"
    " itertools.product([1, 2], repeat=2), itertools.combinations(range(3), 2), itertools.permutations(range(3)),"
    " itertools.accumulate([2, 3], operator.mul))], operator.itemgetter(1)([x, y]), operator.truediv(x, 2)",
    "next(iter([x, y])), next(iter([]), 3), round(2.675, 2), round(1250, -2), functools.cache(functools.lru_cache(2)(abs))(-2)",
    "collections.namedtuple('P', 'a, b')(x, b=y)._replace(a=i)._asdict()",
    "jnp.array(1, ndmin=2), jnp.where(x > 0, size=4), x.at[0].mul(2), jnp.finfo(x).eps * x, jnp.ones(2, jnp.float_)",
    *each("jnp", "vectorize", "lambda a, b: a * b)(x, y[0]", "jnp.matmul, signature='(m,n),(n)->(m)')(x, y",
          "jnp.sum, excluded=[1], signature='(n)->()')(x, 0"),
    "jnp.unique(i, size=9, return_inverse=True, return_counts=True), jnp.diff(x, prepend=0.0, append=y), jnp.cov(x, y, False)",
    "jnp.histogram(x, 4, density=True), jnp.polyfit(x[0], y[0], 2), jnp.insert(x, 1, y[0], 0), jnp.insert(i, -1, i[:2])",
    "jnp.partition(x, 2)[:, 2], jnp.argpartition(x, 2)[:, 2], sp.logsumexp(x, 1, abs(y)), nn.logsumexp(x, b=y > 0)",
    "lax.map(jnp.cumsum, x, batch_size=3), lax.cond(i[0] > 0, lambda _: x, lambda _: y, operand=None)",
    "lax.conv_with_general_padding(x[None], y[None], (1,), [(1, 1)], None, None), hasattr(x, 'T'), hasattr(1, 'T')",
    "lax.conv_general_dilated(x[None], y[None], (1,), 'SAME', None, None, lax.conv_dimension_numbers((1, 4, 6), (1, 4, 6), None))",
    *[f"jax.image.resize(x, (9, 4), '{method}')" for method in ("nearest", "bilinear", "cubic")],
    "jnp.split(x, np.cumsum([1, 2]), 1), jnp.zeros(np.array([2, 3]).sum()), getattr(jnp, 'tanh')(x), np.arange(3).tolist()",
    "[x if np.linalg.norm(np.ones(4)) > 1 else y, x * float(np.linspace(0, 1, 5)[1]), [x, y][np.array(1)]]",
]

TEXTS = r"""
    f"{1.5:8.3f}|{-12345.678:,.1f}|{42:05d}|{0.256:.1%}|{1e-5:.2e}|{'ab':^6}|{7:*<4}|{3:+}|{2.0:.3}|{1234567:,}|{0.1 + 0.2:g}"
    f"{x.shape=} {'a'!r} {x.ndim = :3d} {{}}" + format(3.14159, ".2f") + repr([1, "a"])
    "{} {name} {:>5} {{x}}".format(1, 2.5, name="n") + "{1}{0}".format("a", "b") + "%d%% %5.2f %-3s|%03i" % (5, 1.5, "a", 7)
    "a.b..c".split("."), " a  b ".split(), "a.b.c".split(".", 1), "a.b.c".rsplit(".", 1), "a=b=c".partition("="), "-".join("abc")
    "layer.0".startswith(("x", "la")), "w.bias".endswith("bias"), "ab".removeprefix("a"), "ab".removesuffix("b")
    " a ".strip(), "xxa".lstrip("x"), "a\n".rstrip(), "aXb".lower(), "aXb".upper(), "aaa".replace("a", "bb", 2)
    "abc".find("c"), "abc".find("z"), "abab".count("ab"), "12".isdigit(), "".isdigit(), "7".zfill(3), "a".ljust(2), "a".rjust(2)
    [(a.insert(1, 9), a.pop(), a.pop(0), a.remove(1), a.sort(reverse=True), a.index(2), a.reverse(), a) for a in [[3, 1, 2, 5]]]
    [(d.update({"b": 2}, c=3), d.setdefault("a", 0), d.pop("b"), d.pop("z", 4), d.copy()) for d in [{"a": 1}]], (1, 2, 1).count(1)
"""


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


def test_x64_widens_the_defaults(tmp_path):
    wider = ["jnp.zeros(2), jnp.arange(3), jnp.arange(3.0), jnp.eye(2), jnp.linspace(0, 1, 7), jnp.array([1, 2]), jnp.sqrt(2.0)",
             "x * 0.1, i.sum(), (x > 0).cumsum(), x.argmax(), x.argsort(), nn.one_hot(i, 3), x.astype(complex), i.astype('uint32') + i",
             "random.normal(random.key(0), (3,)), random.randint(random.key(0), (3,), 0, 9), random.permutation(random.key(0), 9)",
             "lax.fori_loop(0, 3, lambda k, c: c / 3 + k, 1.0), jax.grad(jnp.sin)(0.3), jnp.fft.fftfreq(5), x[x.argmax(0)]"]
    items = ",\n".join(f"{case!r}: ({case})" for case in wider)
    try:
        check(tmp_path, f"jax.config.update('jax_enable_x64', True)\ndef main(x, y, i, s):\n    return {{{items}}}")
    finally:
        jax.config.update("jax_enable_x64", False)
    check(tmp_path, "def main(x, y, i, s):\n    return {'narrow again': jnp.zeros(2)}")


def test_print_and_text_are_pythons(tmp_path, capfd):
    lines = "".join(f"    print({line.strip()}, sep=' ; ')\n" for line in TEXTS.strip().splitlines())
    check(tmp_path, f"def main(x, y, i, s):\n{lines}    return {{'x': x}}")
    printed = capfd.readouterr()
    assert printed.err == printed.out and printed.out.count("\n") == len(TEXTS.strip().splitlines())


CUSTOM = """
@jax.custom_vjp
def clipped(lo, x):
    return x
clipped.defvjp(lambda lo, x: (x, lo), lambda lo, g: (None, jnp.clip(g, lo, 1)))

@partial(jax.custom_jvp, nondiff_argnums=(0,))
def wrong(n, x, scale=1.5):
    return jnp.sin(x) * scale
@wrong.defjvp
def wrong_jvp(n, primals, tangents):
    return wrong(n, *primals), n * wrong(n + 1, *primals) * tangents[0] + tangents[1]

@jax.custom_vjp
def layer(p, x):
    return {"y": jnp.tanh(p["w"] * x), "n": (x > 0).sum()}
layer.defvjp(lambda p, x: (layer(p, x), (p, x)), lambda kept, g: ({"w": 2 * (g["y"] * kept[1]).sum()}, g["y"] * kept[0]["w"] ** 2))

@jax.custom_jvp
def root(a):
    return lax.while_loop(lambda r: abs(r * r - a) > 1e-5 * a, lambda r: (r + a / r) / 2, a + 1)
root.defjvps(lambda t, r, a: t / (2 * r))

# JAX forgets a rule in a scan or a checkpoint once it has used it, so it is given plain Python as the reference.
in_jax = __name__ == "program"
checkpoint = (lambda f: f) if in_jax else jax.checkpoint

def loop(f, x):
    if in_jax:
        return reduce(lambda c, row: f(c * 0.5 + row), x, x[0]).sum()
    return lax.scan(lambda c, row: (f(c * 0.5 + row), c), x[0], x)[0].sum()

def main(x, y, i, s):
    v, grad, one = y[0], jax.grad, y[0, 0]
    through = lambda w, x: (layer({"w": w}, x)["y"] ** 2).sum()
    return {
        "clip": jax.value_and_grad(lambda x: (clipped(-0.5, x) ** 3).sum())(y),
        "clip twice": jax.vmap(grad(grad(lambda x: clipped(-2.0, x) ** 3 / 9)))(v),
        "bounds mapped": grad(lambda x: (jax.vmap(clipped, (0, None))(-abs(v), x) ** 3).sum())(one),
        "orders": [grad(grad(grad(lambda x: wrong(2, x) ** 2)))(one), jax.hessian(lambda x: wrong(1, x, scale=x).prod())(v[:3])],
        "forward": jax.jvp(jax.vmap(partial(wrong, 3)), (y,), (x,)),
        "inactive": grad(lambda w: grad(lambda x: x * wrong(2, w))(one))(one),
        "shared": grad(lambda w, x: jax.vmap(through, (None, 0))(w, x).sum(), (0, 1))(one, y),
        "tree": jax.jacrev(grad(through, (0, 1)), (0, 1))(one, v),
        "solver": [jax.vmap(grad(grad(root)))(abs(v)), grad(lambda a: jax.vmap(root)(a).sum())(abs(v))],
        "scan": [grad(partial(loop, partial(clipped, 0.2)))(y), jax.hessian(partial(loop, partial(wrong, 1)))(y[:2, :2])],
        "cond": grad(lambda x: lax.cond(i[0] >= 0, partial(wrong, 2), jnp.cos, x))(one),
        "checkpoint": jax.hessian(lambda w: loop(checkpoint(lambda x: wrong(1, w * x)), y))(one),
        "mapped checkpoint": grad(lambda x: jax.vmap(jax.remat(lambda r: {"a": jnp.sin(r * x[0])}))(x)["a"].sum())(y),
        "plain": wrong(1, x),
    }
"""


def test_custom_derivatives_are_jaxs_to_any_order(tmp_path):
    check(tmp_path, CUSTOM)


def test_a_file_imports_those_beside_it(tmp_path, monkeypatch):
    (tmp_path / "sizes.py").write_text("WIDTH = 3\n")
    (tmp_path / "layers.py").write_text("import jax.numpy as jnp\nfrom sizes import WIDTH\n\ndef _head(x):\n    return x[:, :WIDTH]\n"
                                        "def bad(x):\n    return jnp.tanh(x) @ x\n")
    monkeypatch.syspath_prepend(tmp_path)
    check(tmp_path, "import layers, sizes as n\ndef main(x, y, i, s):\n    return {'x': layers._head(x) * n.WIDTH}")
    (tmp_path / "program.py").write_text("from layers import bad\ndef main(x):\n    return bad(x)")
    with pytest.raises(xjit.Error, match=r"layers.py:7:24: error: cannot multiply(.|\n)*called from main, .*program.py:3"):
        xjit.load(tmp_path / "program.py", device="interp")(INPUTS["x"])


def test_every_public_function_has_a_case_and_is_in_the_manual():
    root = Path(__file__).parents[2]
    tested = set(re.findall(r"\w+", HEAD + " ".join(CASES) + Path(__file__).read_text()))
    listed = set(re.findall(r"\w+", (root / "docs/language.md").read_text().split("## Imports")[1]))
    defined = {name for module in (root / "frontend/modules").glob("*.xir") if not module.stem.startswith("_")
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
    def count(a, /, unused: int | None = None):
        nonlocal n
        global calls
        del unused, table["a"]
        if a < 0:
            raise ValueError("negative")
        n, calls = n + a, calls + 1
    table = {"a": 1, "b": 2}
    count(2)
    with jax.default_matmul_precision("highest"):
        return {"x": x @ y.T, "n": n + len(kept) + calls + len(table)}

calls = 5

if __name__ == "__main__":
    main()
""")


@pytest.mark.parametrize("line, message", [
    ("import optax", "no 'optax' to import.*JAX_PLATFORMS=xjit"),
    ("np.random.rand(3)", "no 'numpy.random'"),
    ("jnp.medain(x)", "did you mean 'median'"),
    ("jnp.unique(x)", r"program.py:13:\d+: error: unique needs a static size"),
    ("math.sqrt(x)", "sqrt needs a static number"),
    ("math.log(0)", "not a finite number"),
    ("from jax import *", "name what you need"),
    ("while x.sum() > 0: pass", "while_loop"),
    ("raise ValueError(f'bad {x.ndim}')", r"program.py:13:\d+: error: ValueError: bad 2"),
    ("print(f'{x:.3f}')", "use jax.debug.print"),
    ("x.sum().item()", "no value while tracing"),
    ("jax.config.update('jax_debug_nans', True)", "no setting jax_debug_nans"),
    ("jax.grad(jax.custom_vjp(jnp.sum))(x)", "no rule for its derivative yet: call its defvjp"),
    ("f = jax.custom_vjp(jnp.sum); f.defvjp(lambda x: (f(x), 0), lambda r, g: g); jax.grad(f)(x)", "a tuple of 1"),
    ("f = jax.custom_vjp(jnp.sum); f.defvjp(lambda x: (f(x), 0), lambda r, g: (g,)); jax.grad(f)(x)", r"f32\[4, 6\] is exp"),
    ("f = jax.custom_vjp(abs); f.defvjp(lambda x: (x, 0), lambda r, g: (g,)); jax.jvp(f, (x,), (x,))", "no forward"),
    ("jax.grad(lambda w: [f.defjvps(None) or f(w) for f in [jax.custom_jvp(lambda x: x * w)]][0])(1.0)", "closes over"),
    ("while True: pass", "trace steps"),
])
def test_what_is_absent_is_refused_at_the_users_line(tmp_path, line, message):
    path = tmp_path / "program.py"
    path.write_text(f"{HEAD}def main(x):\n    {line}\n")
    with pytest.raises(xjit.Error, match=message):
        xjit.load(path, device="interp")(INPUTS["x"])
