"""How JAX lowers for xjit, where its rules for an unknown platform would fail, be slow or lose accuracy.

All of this is private to JAX. `register` touches each name, so that a JAX which lacks one is refused at once.
"""
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax._src import callback, checkify, debugging
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg, special
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import func, hlo

from ._callbacks import Registry

Rule = Callable[..., Any]


def _as_on_cpu(rule: Rule, ctx: Any, *args: Any, **params: Any) -> Any:
    """JAX emits callbacks only for the platforms that it knows."""
    module, platforms = ctx.module_context, ctx.platforms
    ctx.module_context, ctx.platforms = copy.copy(module), None
    ctx.module_context.platforms, ctx.module_context.backend = ("cpu",), None
    ctx.module_context.host_callbacks = Registry(module.add_keepalive)
    try:
        return rule(ctx, *args, **params)
    finally:
        ctx.module_context, ctx.platforms = module, platforms


def _keep_whole(rule: Rule, ctx: Any, *args: Any, **params: Any) -> Any:
    """jaxlib would expand a CHLO operation into XLA's formula. As a composite it reaches xjit, which has a better."""
    [result] = rule(ctx, *args, **params)
    op = result.owner
    if not getattr(op, "name", "").startswith("chlo.") or ctx.avals_out[0].dtype.kind == "c":
        return [result]
    operands = list(op.operands)
    with ir.InsertionPoint.at_block_begin(ctx.module_context.module.body):
        body = func.FuncOp(op.name, ([x.type for x in operands], [result.type]), visibility="private")
    name = ctx.module_context.symbol_table.insert(body)
    block = body.add_entry_block()
    with ir.InsertionPoint(block):
        func.return_(ir.Operation.create(op.name, [result.type], list(block.arguments)).results)
    attributes = {"name": ir.StringAttr.get(op.name), "decomposition": ir.FlatSymbolRefAttr.get(name.value)}
    op.erase()
    return ir.Operation.create(hlo.CompositeOp.OPERATION_NAME, [body.type.results[0]], operands, attributes).results


def _on_host(primitive: Any, ctx: Any, *args: Any, **params: Any) -> Any:
    """Calls back to JAX's own LAPACK routine, for a factorisation that xjit lacks."""
    types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in ctx.avals_out]
    return mlir.lower_fun(partial(jax.pure_callback, partial(primitive.bind, **params), types))(ctx, *args)


def _rule_on(platform: str, primitive: Any) -> Rule:
    rule: Rule = (mlir._platform_specific_lowerings[platform].get(primitive) or mlir._lowerings[primitive]).rule
    return rule


def register() -> None:
    lower = partial(mlir.register_lowering, platform="xjit")
    mlir._platforms_with_donation.append("xjit")

    # xjit reads either library's calls as its own factorisations, on any device. LAPACK's rules take a while
    # to import SciPy, and cuSOLVER's for svd works round limits that xjit does not have.
    for primitive in linalg.lu_p, linalg.eigh_p, linalg.geqrf_p, linalg.householder_product_p:
        lower(primitive, _rule_on("cuda", primitive))
    lower(linalg.svd_p, _rule_on("cpu", linalg.svd_p))
    for primitive in (linalg.eig_p, linalg.schur_p, linalg.hessenberg_p, linalg.tridiagonal_p, linalg.geqp3_p):
        lower(primitive, partial(_on_host, primitive))
    for primitive in (callback.pure_callback_p, callback.io_callback_p, debugging.debug_callback_p,
                      debugging.debug_print_p, checkify.check_p):
        lower(primitive, partial(_as_on_cpu, _rule_on("cpu", primitive)))
    for primitive in (special.lgamma_p, special.digamma_p, special.polygamma_p, special.zeta_p, special.erf_p,
                      special.erfc_p, special.erf_inv_p, special.bessel_i1e_p, lax.nextafter_p, lax.asin_p,
                      lax.acos_p, lax.atan_p, lax.sinh_p, lax.cosh_p, lax.asinh_p, lax.acosh_p, lax.atanh_p):
        lower(primitive, partial(_keep_whole, mlir._lowerings[primitive].rule))
