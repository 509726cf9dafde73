"""Narrow formats against NumPy and ml_dtypes; and sites and policy files with JAX."""
import json

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import xjit
from numpy.testing import assert_allclose, assert_array_equal

TYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn,
         "e2m3": ml_dtypes.float6_e2m3fn, "e3m2": ml_dtypes.float6_e3m2fn, "e3m4": ml_dtypes.float8_e3m4,
         "e5m10": np.float16, "e8m7": ml_dtypes.bfloat16}


@pytest.fixture
def product(tmp_path):
    (tmp_path / "dot.xir").write_text("def main(x: f32[m, k], w: f32[k, n]):\n    return x @ w")
    rng = np.random.default_rng(0)
    x = rng.standard_normal((70, 200), np.float32) * np.float32(10) ** rng.integers(-3, 4, (70, 1), np.int8)
    return tmp_path / "dot.xir", x, rng.standard_normal((200, 45), np.float32)


def rounded(x, name):
    """What a format holds of each row."""
    if name.startswith("mx"):
        kind = TYPES["e4m3" if name == "mxfp8" else "e2m1"]
        largest = float(ml_dtypes.finfo(kind).max)
        blocks = np.split(x, range(32, x.shape[1], 32), 1)
        scales = [2.0 ** (np.floor(np.log2(abs(b).max(1, keepdims=True))) - np.floor(np.log2(largest))) for b in blocks]
        return np.hstack([np.clip(b / s, -largest, largest).astype(kind).astype(float) * s
                          for b, s in zip(blocks, scales)])
    if name == "e8m7":
        return x.astype(TYPES[name]).astype(float)
    scale = abs(x).max(1, keepdims=True) / np.float32(127 if name == "int8" else ml_dtypes.finfo(TYPES[name]).max)
    scaled = x * (1 / scale)
    return (np.rint(scaled) if name == "int8" else scaled.astype(TYPES[name])).astype(float) * scale


@pytest.mark.parametrize("device", ["interp", "cpu"])
@pytest.mark.parametrize("weights_only", [False, True])
@pytest.mark.parametrize("name", ["int8", "mxfp8", "mxfp4", *TYPES])
def test_a_dot_policy_rounds_as_ml_dtypes_does(product, name, weights_only, device):
    path, x, w = product
    precision = name + "_weights" * weights_only
    wanted = (x if weights_only else rounded(x, name)) @ rounded(w.T, name).T
    got = xjit.load(path, precision=precision, device=device)(x, w)
    assert_allclose(got / abs(x).max(1, keepdims=True), wanted / abs(x).max(1, keepdims=True), atol=2e-5)
    exact = x.astype(float) @ w
    report = xjit.compare(path, x, w, precision=precision, device=device, seconds=1e-4)
    assert_allclose(report.data["rows"][0]["rel_error"], np.linalg.norm(wanted - exact) / np.linalg.norm(exact), 0.01)


@pytest.mark.parametrize("name", TYPES)
def test_a_compute_format_rounds_each_op_as_ml_dtypes_does(tmp_path, name):
    (tmp_path / "f.xir").write_text("def main(x: f32[n], y: f32[n]):\n    return x * y + x")
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((2, 20000)) * 2.0 ** rng.integers(-20, 12, (2, 20000))).astype(np.float32)

    def near(a):
        return a.astype(TYPES[name]).astype(np.float32)

    with np.errstate(all="ignore"):
        wanted = near(near(near(x) * near(y)) + near(x))
    assert_array_equal(xjit.load(tmp_path / "f.xir", compute=name)(x, y), wanted)


MODEL = """
import jax, jax.numpy as jnp, numpy as np
def model(params, x):
    for i, layer in enumerate(params):
        with jax.named_scope(f"layer{i}"):
            x = jnp.tanh(x @ layer["w"])
    return x
rng = np.random.default_rng(0)
params = [{"w": rng.standard_normal((64, 64), np.float32) / 8} for _ in range(3)]
x = rng.standard_normal((32, 64), np.float32)
"""


def test_sites_have_jaxs_scopes_lines_and_weights():
    def model(params, x):
        with jax.named_scope("encoder"), jax.named_scope("first"):
            x = x @ params["a"]
        return jnp.tanh(x) @ params["b"]

    ones = jnp.linspace(0, 0.1, 4096).reshape(64, 64)
    report = xjit.compare(model, {"a": ones, "b": ones}, ones, precision="bf16", blame=True, seconds=1e-4)
    sites = sorted(report.data["blame"][0]["sites"], key=lambda site: site["line"])
    assert [(s["scope"], s["weight"]) for s in sites] == [("encoder/first", "params['a']"), ("", "params['b']")]
    assert sites[0]["source"] == 'x = x @ params["a"]'
    assert f"test_formats.py:{sites[0]['line']}:" in sites[0]["calls"]


def test_a_saved_policy_applies_on_the_platform(python, tmp_path):
    scope = {}
    (tmp_path / "model.py").write_text(MODEL)
    exec(compile(MODEL, tmp_path / "model.py", "exec"), scope)
    report = xjit.compare(scope["model"], scope["params"], scope["x"], precision="full,bf16", budget=3.2e-3,
                          seconds=1e-4, device="interp")
    policy = json.loads(report.policy)
    assert 0 < len(policy["rules"]) < 3
    policy["rules"].append({"scope": "absent", "precision": "f16"})
    (tmp_path / "p.json").write_text(json.dumps(policy, indent=1))
    done = python(MODEL + """
exact = x.astype(float)
for layer in params:
    exact = np.tanh(exact @ layer["w"])
print(np.linalg.norm(jax.jit(model)(params, x) - exact) / np.linalg.norm(exact))
""", XJIT_POLICY=str(tmp_path / "p.json"))
    assert_allclose(float(done.stdout), report.data["budget"]["rel_error"], 0.02)
    assert "nothing matches the rule on line" in done.stderr
