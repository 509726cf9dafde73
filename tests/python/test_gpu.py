"""The paths that only a GPU takes, on the stand-in for its driver, whose kernels compute nothing."""
from pathlib import Path

import pytest

STANDIN = Path(__file__).parents[2] / "build/standin/libcuda.so.1"

SCRIPT = """
import jax, numpy as np, xjit
x = jax.device_put(np.arange(6.0).reshape(2, 3).T)
print(x.device, x.tolist(), jax.device_put(x, may_alias=False).tolist())
y = jax.jit(lambda x: x + 1, donate_argnums=0)(x).block_until_ready()
print(x.is_deleted(), y.shape, jax.jit(lambda x: jax.pure_callback(np.negative, x, x))(np.ones(2)))

open(path, "w").write("def main(x):\\n    return x")
for device, x in (None, jax.device_put(np.ones(2))), ("cpu", jax.device_put(np.ones(2))), ("cuda", np.ones(2)):
    y = xjit.load(path, device=device)(x)
    print(y, y.device)
"""


@pytest.mark.skipif(not STANDIN.exists(), reason="the stand-in is not built")
def test_arrays_travel_to_and_from_a_gpu(python, tmp_path):
    done = python(f"path = '{tmp_path}/same.xir'{SCRIPT}", XJIT_LIBCUDA=str(STANDIN), XJIT_DEVICE=None,
                  XJIT_CACHE_DIR=str(tmp_path))
    rows = [[0.0, 3.0], [1.0, 4.0], [2.0, 5.0]]
    assert done.stdout.splitlines() == [f"XjitDevice(cuda:0) {rows} {rows}", "True (3, 2) [-1. -1.]",
                                        *["[1. 1.] XjitDevice(cuda:0)"] * 2, "[1. 1.] cpu"], done.stderr
