"""The reader of bytecode, held to the graph that the same module gives as JAX prints it."""
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xjit
from jax import lax

matrix = np.linspace(-1, 2, 36, dtype=np.float32).reshape(6, 6) ** 3


def command(*words):
    return subprocess.run([Path(sys.executable).with_name("xjit"), *words], capture_output=True, text=True)


def constants(x):
    bools = [np.arange(n) % 3 == 0 for n in (1, 2, 8, 9, 20)] + [np.ones(5, bool), np.ones(30, bool), np.zeros(30, bool)]
    others = [np.arange(-3, 3).astype(dtype) for dtype in (np.int8, np.uint32, np.float16, jnp.bfloat16)]
    return [jnp.where(x[0, 0] > 0, c, c[::-1]) for c in (*bools, *others, np.zeros((2, 0)))]


def windows(x):
    image, kernel = x.reshape(1, 3, 6, 2), x[:2, :4].reshape(2, 2, 1, 2)
    y = lax.conv_general_dilated(image, kernel, (1, 2), [(1, 0), (2, 2)], (2, 1), (1, 2), ("NHWC", "HWIO", "NCWH"),
                                 feature_group_count=2)
    pool = jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "SAME").sum())
    return y, pool(x), jnp.cumsum(x, 1), lax.pad(x, 0.0, [(1, -1, 2), (0, 0, 0)])


def indexing(x):
    order = jnp.argsort(x, axis=0, descending=True)
    return (jax.vmap(lambda row, i: row[i] + row.at[i].add(2.0))(x, order), x[1:5:2, ::-1].T, lax.top_k(x, 2),
            lax.dynamic_slice(x, order[0, :2], (2, 2)), jnp.concatenate([x, x], 1).argmax(1))


def control(x):
    y, rows = lax.scan(lambda total, row: (total + row * x[0], total.max()), x[1], x)
    y = lax.while_loop(lambda y: y.sum() < 100, lambda y: jnp.exp(y), y)
    return lax.switch(y.argmin(), [jnp.sin, lambda y: y * rows, lambda y: lax.reduce_precision(y, 5, 7)], y)


def products(x):
    return (x @ x, jnp.dot(x, x.T, precision="highest"), jnp.dot(x, -x, precision="BF16_BF16_F32_X3"),
            jnp.einsum("ab,ab->a", x, x), jnp.linalg.solve(x, x), *jnp.linalg.eigh(x, UPLO="U"), *jnp.linalg.svd(x))


def draws(x):
    return jax.random.normal(jax.random.fold_in(jax.random.key(1), x.argmax()), (5,))


@pytest.mark.parametrize("f", [constants, windows, indexing, control, products, draws])
def test_bytecode_gives_the_graph_of_its_text(f, tmp_path):
    exported = jax.export.export(jax.jit(f), platforms=["cpu"])(matrix)
    graphs = []
    for form in exported.mlir_module().encode(), exported.mlir_module_serialized, exported.serialize():
        (tmp_path / "module").write_bytes(form)
        done = command("dump", tmp_path / "module")
        assert done.stderr == ""
        graphs.append([line.split("  #")[0] for line in done.stdout.splitlines()])
    assert graphs[0] == graphs[1] == graphs[2]


def test_an_export_knows_its_platforms(tmp_path):
    f = jax.jit(lambda x: lax.platform_dependent(x, tpu=lambda x: x + 1, cpu=lambda x: x + 2))
    for g, expected in (f, 3), (jax.jit(jnp.negative), -1):
        (tmp_path / "f.jax").write_bytes(jax.export.export(g, platforms=["tpu", "cpu"])(1.0).serialize())
        assert xjit.load(tmp_path / "f.jax")(1.0) == expected


def test_bytecode_that_is_cut_short_or_of_a_later_kind_is_refused(tmp_path):
    code = jax.export.export(jax.jit(control), platforms=["cpu"])(matrix).mlir_module_serialized
    cases = [(code[:length], "damaged or cut short") for length in range(4, len(code), 97)]
    cases += [(code.replace(b"add_v1", b"add_v9"), "add_v9, of StableHLO_v1"),
              (code.replace(b"compare_v1", b"compare_v2"), "compare_v2, of StableHLO_v1")]
    for data, message in cases:
        (tmp_path / "module").write_bytes(data)
        with pytest.raises(xjit.Error, match=message):
            xjit.explain(tmp_path / "module")
