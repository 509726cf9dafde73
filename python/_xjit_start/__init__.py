"""The entry points. They stand apart from the package, so that they load nothing which they do not need."""
import os
import signal
import sys


def main() -> None:
    """The `xjit` command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "..", "xjit", "bin", "xjit"), ["xjit", *sys.argv[1:]])


def initialize() -> None:
    """JAX calls this in every process. It does nothing unless the platform is asked for."""
    import jax

    platforms = (getattr(jax.config, "jax_platforms", None) or "").split(",")
    if "xjit" in platforms:
        from xjit import _platform

        _platform.register(platforms)
