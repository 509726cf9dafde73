"""The xjit module."""
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xjit
from numpy.testing import assert_array_equal


@pytest.fixture
def program(tmp_path):
    def write(text):
        (tmp_path / "model.xir").write_text(text)
        return tmp_path / "model.xir"

    return write


class OnlyDlpack:
    """As torch's and CuPy's arrays are, to xjit."""

    def __init__(self, x):
        self.shape, self.dtype = x.shape, x.dtype
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_a_function_is_compiled_once_for_each_shape(program):
    f = xjit.load(program("K = 1\ndef main(x: f32[n], scale: f32):\n    return K * scale * x"), settings={"K": 3})
    for n in 2, 5, 2, 0:
        assert_array_equal(f(np.ones(n, np.float32), scale=2), np.full(n, 6, np.float32), strict=True)
    assert "compiled for 3 " in repr(f)


def test_a_tree_of_lists_and_dicts_goes_in_nested(program):
    f = xjit.load(program("def main(layers):\n    return sum([w * b['scale'] for w, b in layers])"))
    assert f([(np.float32([1, 2]), {"scale": 2}), (np.float32([3, 4]), {"scale": 10})]).tolist() == [32, 44]


def test_dicts_go_in_and_dicts_and_tuples_come_out(program):
    weights = {"a": np.float32(2), "b": np.ones(2, np.float32), "unused": np.ones(3)}
    assert xjit.load(program("def main(w: dict):\n    return {'y': w['a'] * w['b']}"))(weights)["y"].tolist() == [2, 2]
    assert xjit.load(program("def main(x):\n    return x + 1, x > 0"))(2) == (3, True)


def test_results_are_of_the_arguments_kind(program):
    f, x = xjit.load(program("def main(x):\n    return x + x")), np.arange(6, dtype=np.float32).reshape(2, 3)
    for given in x.T, x.astype(">f4"), x.astype(jnp.bfloat16), jnp.asarray(x), jax.device_put(x, jax.devices("cpu")[0]):
        result = f(given)
        assert type(result) is type(given) and result.device == given.device
        assert_array_equal(result, 2 * given, strict=True)
    assert_array_equal(f(OnlyDlpack(x)), 2 * x)


def test_torch_tensors(program):
    torch = pytest.importorskip("torch")
    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    assert torch.equal(xjit.load(program("def main(x):\n    return x + x"))(x), 2 * x)


def test_arrays_are_not_copied(program):
    f, x = xjit.load(program("def main(x):\n    return x.sum()"), device="cpu"), np.ones(1 << 20, np.float32)
    tracemalloc.start()
    assert f(x) == x.size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_mistakes_are_named(program):
    f = xjit.load(program("def main(x: f32[2], n: i32):\n    return x * n"))
    assert f(np.array([1.0, 2.0]), 2).tolist() == f([1, 2], 2.0).tolist() == [2, 4]
    for args, error, message in [((np.array([0.1, 0.2]), 1), xjit.Error, "'x' must be float32, but is float64"),
                                 (([1, 2], 0.5), xjit.Error, "'n' must be int32"),
                                 (([1, 2], 1 << 40), xjit.Error, "'n' must be int32"),
                                 (([1, 2, 3], 1), xjit.Error, r"f32\[2\]"),
                                 ((np.array(["a", "b"]), 1), xjit.Error, "no type for str"),
                                 (([1, 2],), TypeError, "needs n"), ((1, 2, 3), TypeError, "takes 2 arguments")]:
        with pytest.raises(error, match=message):
            f(*args)
    with pytest.raises(xjit.Error, match="model.xir:2:.*tanh"):
        xjit.load(program("def main(x):\n    return tanhh(x)"))(1.0)
    with pytest.raises(xjit.Error, match="tf32"):
        xjit.load(program(""), precision="tf33")


def layer(params, x, scale):
    y = x @ params["w"]
    return scale * jax.nn.softmax(y)


arguments = {"w": np.linspace(-1, 1, 64 * 64, dtype=np.float32).reshape(64, 64)}, jax.ShapeDtypeStruct((64, 64), "f"), 2


def test_explain_shows_the_users_lines():
    report = xjit.explain(layer, *arguments)
    first = layer.__code__.co_firstlineno
    assert {line for kernel in report.data["kernels"] for line in kernel["lines"]} == {first + 1, first + 2}
    assert f'{first + 1} | y = x @ params["w"]' in repr(report)
    assert "params[&quot;w&quot;]" in report._repr_html_() and "<svg" in report._repr_html_()


def test_reports_take_calls_that_jax_would_not_export():
    def apply_q(a):
        reflectors, scales = jax.numpy.linalg.qr(a, mode="raw")
        return jax.lax.linalg.ormqr(reflectors.mT, scales, jax.pure_callback(np.sin, a, a))

    assert xjit.explain(apply_q, np.eye(4, dtype="f4")).data["kernels"]


def test_lines_of_other_files_are_named(tmp_path):
    (tmp_path / "layers.py").write_text("def square(x):\n    return x @ x\n")
    names = {}
    exec(compile((tmp_path / "layers.py").read_text(), tmp_path / "layers.py", "exec"), names)
    assert "layers.py:2: return x @ x" in xjit.explain(lambda x: names["square"](x), arguments[1]).text


def test_compare_blames_a_line():
    report = xjit.compare(layer, *arguments, precision="full,bf16", blame=True, seconds=0.001)
    exact, rough = (row["rel_error"] for row in report.data["rows"])
    assert exact < 1e-5 < rough
    assert 'y = x @ params["w"]' in report.text


def test_bench_takes_a_file_and_draws_what_is_not_given(program):
    path = program("def main(x: f32[n], y: f32[n]):\n    return exp(x) * y")
    report = xjit.bench(path, np.ones(1000, np.float32), seconds=0.001, kernels=True)
    assert [kernel["lines"] for kernel in report.data["steps"]] == [[2]]
    assert report.data["random_inputs"] and report.data["calls"] > 0
