"""Registers the plug-in with JAX."""
import ctypes as c
import re
import signal
from typing import Any, NoReturn

import jax

from ._library import FOLDER

OLDEST, NEWEST_TESTED = (0, 10), (0, 11)


@c.CFUNCTYPE(c.c_bool)
def _interruptible() -> bool:
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _address(function: Any) -> int | None:
    return c.cast(function, c.c_void_p).value


def _refuse(reason: str) -> None:
    """JAX only logs what `initialize` raises, so it is the platform's factory that fails."""
    from jax.extend.backend import register_backend_factory

    def factory() -> NoReturn:
        raise RuntimeError(f"xjit cannot serve JAX {jax.__version__}{reason}: pip install "
                           f"'jax>={OLDEST[0]}.{OLDEST[1]},<{NEWEST_TESTED[0]}.{NEWEST_TESTED[1] + 1}'")

    register_backend_factory("xjit", factory)


def register(platforms: list[str]) -> None:
    if tuple(map(int, re.findall(r"\d+", jax.__version__)[:2])) < OLDEST:
        return _refuse(", which is too old")
    try:
        from jax._src import xla_bridge

        from . import _callbacks, _lowering

        options: Any = {"call_python": _address(_callbacks.run), "interruptible": _address(_interruptible)}
        xla_bridge.register_plugin("xjit", library_path=str(FOLDER / "libxjit-pjrt.so"), options=options)
        _lowering.register()
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        return _refuse(f", whose internals have changed ({error})")
    if "cpu" not in platforms:  # callbacks are given their arguments there
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))
