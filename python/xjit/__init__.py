"""An array-expression JIT compiler. JAX programs need none of this: set JAX_PLATFORMS=xjit."""
from ._library import Error
from ._programs import Function, load
from ._reports import Report, bench, compare, explain

__all__ = ["Error", "Function", "Report", "bench", "compare", "explain", "load"]
