"""Unchanged JAX programs on the plug-in."""
import gc
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from jax.experimental import checkify, io_callback
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(0)


def test_the_platform_is_the_default_and_draws_what_jax_draws():
    assert jnp.ones(3).device.platform == "xjit"
    assert jax.random.split(jax.random.key_data(jax.random.key(42))).tolist() == [
        [1832780943, 270669613], [64467757, 2916123636]]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "float16", "bfloat16", "float32", "complex64",
                                   "int4", "float8_e3m4"])
def test_host_arrays_of_any_type_and_strides_come_back(dtype):
    whole = rng.integers(0, 4, (4, 6, 5)).astype(jnp.dtype(dtype))
    for x in (whole, whole.T, whole[::-1, ::2], whole[:, :, 1], whole[:0], np.broadcast_to(whole[0, 0], (3, 5))):
        on_device = jax.device_put(x)
        assert_array_equal(np.asarray(on_device), x, strict=True)
        assert_array_equal(np.asarray(jax.device_put(on_device, may_alias=False)), x, strict=True)


def test_programs_with_no_inputs_or_no_outputs_run():
    assert jax.jit(lambda: jnp.arange(3))().tolist() == [0, 1, 2]
    assert jax.jit(lambda x: None)(1.0) is None


def test_a_donated_array_is_updated_in_place():
    x = jnp.arange(1000.0) + 1
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x.at[3].set(-1), donate_argnums=0)(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    assert y[2:5].tolist() == [3, -1, 5]


def test_donating_spoils_no_view_and_no_other_argument():
    x = jnp.arange(4.0) + 1
    view = np.asarray(x)
    assert jax.jit(lambda x: -x, donate_argnums=0)(x).tolist() == [-1, -2, -3, -4]
    assert view.tolist() == [1, 2, 3, 4]
    x = jnp.arange(4.0) + 1
    assert jax.jit(lambda a, b: a + b[::-1], donate_argnums=0)(x, x).tolist() == [5, 5, 5, 5]


def test_memory_statistics_follow_arrays():
    device = jax.devices()[0]
    x = jax.device_put(np.ones(1 << 20, np.float32))
    held = device.memory_stats()
    x.delete()
    assert held["bytes_in_use"] - device.memory_stats()["bytes_in_use"] >= 4 << 20
    assert held["bytes_in_use"] <= held["peak_bytes_in_use"] <= held["bytes_limit"]


def test_threads_share_a_compiled_function():
    f, x = jax.jit(lambda x, k: (x * k).sum()), jnp.ones(100_000)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: float(f(x, k)), range(100))) == [100_000 * k for k in range(100)]


@pytest.mark.parametrize("ours, exact, low, high", [
    (lax.lgamma, scipy.special.gammaln, 0.5, 3), (lax.digamma, scipy.special.digamma, 0.5, 3),
    (lax.erf_inv, scipy.special.erfinv, -0.999, 0.999), (lax.erfc, scipy.special.erfc, 0, 8)])
def test_special_functions_keep_their_accuracy(ours, exact, low, high):
    x = np.linspace(low, high, 2000, dtype=np.float32)
    np.testing.assert_array_max_ulp(np.asarray(ours(x)), exact(x.astype(np.float64)).astype(np.float32), 4)


def test_factorisations():
    a = rng.standard_normal((2, 40, 40)).astype(np.float32)
    assert_allclose(jnp.linalg.inv(a) @ a, np.broadcast_to(np.eye(40), a.shape), atol=1e-3)
    assert_allclose(jnp.matmul(*jnp.linalg.qr(a)), a, atol=1e-4)
    assert_allclose(jnp.linalg.svdvals(a), np.linalg.svd(a)[1], atol=1e-4)
    assert_allclose(jnp.linalg.eigvalsh(a + a.mT), np.linalg.eigvalsh(a + a.mT), atol=1e-4)
    h, q = jax.scipy.linalg.hessenberg(a, calc_q=True)  # which xjit lacks
    assert_allclose(q @ h @ q.mT, a, atol=1e-4)


def test_prints_come_in_order_from_loops_and_branches(capsys):
    def step(total, x):
        lax.cond(x % 2 == 1, lambda: jax.debug.print("odd {} after {}", x, total, ordered=True), lambda: None)
        return total + x, None

    jax.jit(lambda xs: lax.scan(step, 0, xs))(jnp.arange(4))
    jax.jit(lambda x: jax.debug.print("last {}", x))(jnp.ones(2))
    jax.effects_barrier()
    assert capsys.readouterr().out == "odd 1 after 0\nodd 3 after 3\nlast [1. 1.]\n"


def test_callbacks_take_and_give_arrays():
    seen = []

    def f(x):
        y = jax.pure_callback(np.cumsum, x, x, vmap_method="sequential")
        io_callback(seen.append, None, y.astype(jnp.bfloat16))
        return 2 * y

    assert jax.jit(jax.vmap(f))(jnp.ones((2, 3))).tolist() == [[2, 4, 6]] * 2
    assert [x.tolist() for x in seen] == [[1, 2, 3]] * 2


def test_each_function_keeps_its_own_callback_as_long_as_it_lives():
    class Constant(float):
        __hash__, __eq__ = object.__hash__, object.__eq__

        def __call__(self):
            return np.float32(self)

    def compiled(callback):
        return jax.jit(lambda: jax.pure_callback(callback, jnp.float32(0))).lower().compile()

    callbacks = [Constant(1), Constant(2)]
    functions, alive = list(map(compiled, callbacks)), weakref.WeakSet(callbacks)
    del callbacks
    jax.clear_caches()
    gc.collect()
    assert [f() for f in functions] == [1, 2]
    del functions
    gc.collect()
    assert not alive


def test_an_exception_in_a_callback_reaches_the_caller():
    def refuse(x):
        raise ValueError(f"no {x}")

    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: no 7"):
        jax.jit(lambda x: jax.pure_callback(refuse, x, x))(7)
    with pytest.raises(checkify.JaxRuntimeError, match="is -1"):
        jax.jit(checkify.checkify(lambda x: checkify.check(x > 0, "is {}", x)))(-1)[0].throw()


def test_an_error_has_its_cause_and_the_users_line():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)f4E2M1FN is not supported.*traced at .*test_platform.py:\d+"):
        jax.jit(lambda x: x.astype(jnp.float4_e2m1fn).astype(jnp.float32))(1.0)


@jax.jit
def count_to(n):
    return lax.while_loop(lambda i: i != n, lambda i: i + 2, 0)


def interrupt_soon():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


def test_ctrl_c_ends_a_run_even_after_the_handler_is_set_again():
    for _ in range(2):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        assert count_to(4) == 4
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            count_to(1).block_until_ready()


def test_ctrl_c_in_a_callback_is_a_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt):
        jax.jit(lambda: io_callback(lambda: signal.raise_signal(signal.SIGINT), None))()


def test_ctrl_c_spares_a_run_if_the_user_handles_it():
    signals = []

    def slowly(i):
        io_callback(lambda: os.kill(os.getpid(), signal.SIGINT), None)
        return i + 1

    previous = signal.signal(signal.SIGINT, lambda *_: signals.append(1))
    try:
        assert lax.while_loop(lambda i: i * i < 9, slowly, 0) == 3
    finally:
        signal.signal(signal.SIGINT, previous)
    assert signals


def test_installing_changes_nothing_for_those_who_do_not_ask(python):
    done = python("import jax, sys; print(jax.default_backend(), 'xjit' in sys.modules)", JAX_PLATFORMS=None)
    assert done.stdout == "cpu False\n" and "xjit" not in done.stderr


def test_the_environment_sets_the_device_and_policies(python):
    done = python("import jax; x = jax.numpy.full((64, 64), 1.001); print(x.device, (x @ x)[0, 0])",
                  XJIT_DEVICE="interp", XJIT_PRECISION="bf16")
    assert done.stdout == "XjitDevice(interp) 64.0\n"


@pytest.mark.parametrize("setup, variables, message", [
    ("", {"XJIT_MATH": "quick"}, "XJIT_MATH: "), ("", {"XJIT_DEVICE": "tpu"}, "XJIT_DEVICE is 'tpu'"),
    ("jax.__version__ = '0.9.2'", {}, "xjit cannot serve JAX 0.9.2, which is too old: pip install"),
    ("del jax._src.interpreters.mlir._platforms_with_donation", {}, "whose internals have changed")])
def test_a_platform_that_cannot_start_says_why(python, setup, variables, message):
    errors = python(f"import jax\n{setup}\njax.devices()", **variables).stderr
    assert message in errors.splitlines()[-1] and "AttributeError" not in errors
