#!/usr/bin/env python3
"""Derives the math functions' polynomials and constants. Needs mpmath, and takes about a minute:

tools/derive_coefficients.py | clang-format-19 > codegen/math/coefficients.h
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped,import-not-found,unused-ignore]

Real = Any  # mpmath has no types
Function = Callable[[Real], Real]

SAMPLES = 160
REWEIGHTINGS = 25


@dataclass(frozen=True)
class Format:
    bits: int  # of precision
    range_bits: int  # every number is below 2 ** range_bits

    def pick(self, for_f32: Any, for_f64: Any) -> Any:
        return for_f32 if self == F32 else for_f64

    def round(self, x: Real, mode: str = "n") -> Real:
        return mp.fadd(x, 0, prec=self.bits, rounding=mode)


F32, F64 = Format(24, 128), Format(53, 1024)


@dataclass(frozen=True)
class Fit:
    """A polynomial P(t - centre) near function(t). weight(t) turns its error into the result's relative one."""

    meaning: str
    terms: int
    interval: tuple[Real, Real]
    function: Function
    weight: Function
    centre: float = 0


def least_squares(ts: list[Real], ys: list[Real], weights: list[Real], terms: int) -> tuple[Real, Real]:
    """The normal equations of a weighted fit."""
    moments, sums = [], []
    for power in range(2 * terms - 1):
        moments.append(mp.fsum(weights))
        if power < terms:
            sums.append(mp.fdot(weights, ys))
        weights = [w * t for w, t in zip(weights, ts, strict=True)]
    return mp.matrix([moments[i : i + terms] for i in range(terms)]), mp.matrix(sums)


def minimax(fit: Fit, form: Format) -> tuple[list[Real], Real]:
    """Lawson's iteration. Then each coefficient is rounded in turn, and the later ones make up for it."""
    low, high = (mp.mpf(end) for end in fit.interval)
    points = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / SAMPLES / 2) ** 2 for i in range(SAMPLES)]
    ts = [point - fit.centre for point in points]
    ys = [fit.function(point) for point in points]
    scales = [abs(fit.weight(point)) for point in points]

    def errors(terms: list[Real]) -> list[Real]:
        return [abs(mp.polyval(terms[::-1], t) - y) * s for t, y, s in zip(ts, ys, scales, strict=True)]

    weights = [scale**2 for scale in scales]
    for _ in range(REWEIGHTINGS):
        matrix, sums = least_squares(ts, ys, weights, fit.terms)
        weights = [w * e for w, e in zip(weights, errors(list(mp.lu_solve(matrix, sums))), strict=True)]

    rounded = []
    for i in range(fit.terms):
        rounded.append(form.round(mp.lu_solve(matrix[i:, i:], sums[i:, 0])[0]))
        sums -= matrix[:, i] * rounded[i]
    return rounded, max(errors(rounded))


def odd(name: str, function: Function, terms: int, end: float) -> Fit:
    return Fit(
        f"{name}(x) = x + x^3 P(x^2), up to {end}",
        terms,
        (0, end**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def exp2(terms: int) -> Fit:
    return Fit("2^x = 1 + x P(x)", terms, (-0.5, 0.5), lambda x: (2**x - 1) / x, lambda x: x / 2**x)


def scaled_erfc(w: Real) -> Real:
    x = 2 * w / (1 - w)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(1 - 2**-w)
    return mp.erfinv(x) / x


def fits(form: Format) -> dict[str, Fit]:
    """The intervals and centres here are those that codegen/math/ reduces its arguments to."""
    pick = form.pick
    near_one = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
    erfc_end = pick(10.1, 27.3)
    return {
        "exp": Fit(
            "exp(x) = 1 + x + x^2 P(x)",
            pick(5, 11),
            (-0.347, 0.347),
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.expm1(x),
        ),
        "exp2": exp2(pick(6, 11)),
        "rough_exp2": exp2(pick(5, 11)),
        "log": Fit(
            "log(1 + x) = x + x^2 P(x)",
            pick(8, 20),
            near_one,
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x),
        ),
        "rough_log2": Fit(
            "log2(1 + x) = x P(x), with the error that it gives erfinv",
            pick(7, 19),
            near_one,
            lambda x: mp.log1p(x) / mp.ln2 / x,
            lambda x: x / 5,
        ),
        "log_ratio": Fit(
            "log((1 + x) / (1 - x)) = 2 x + 2/3 x^3 + x^5 P(x^2)",
            pick(3, 7),
            (0, 0.0295),
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2 / 2,
        ),
        "sin": odd("sin", mp.sin, pick(3, 6), 0.79),
        "cos": Fit(
            "cos(x) = 1 + x^2 P(x^2)",
            pick(4, 7),
            (0, 0.79**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        "asin": odd("asin", mp.asin, pick(5, 12), 0.5),
        "atan": odd("atan", mp.atan, pick(9, 20), 1),
        "sinh": odd("sinh", mp.sinh, pick(4, 8), 1.5),
        "tanh": odd("tanh", mp.tanh, pick(5, 12), 0.6875),
        "erf": Fit(
            "erf(x) = x + x P(x^2), up to 1",
            pick(6, 12),
            (0, 1),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        "erf_tail": Fit(
            "erf(x) = 1 - P(x - 1)^4, from 1",
            pick(9, 21),
            (1, pick(4.125, 6.125)),
            lambda x: mp.erfc(x) ** 0.25,
            lambda x: 4 * max(mp.erfc(x), 2.0**-form.bits) ** 0.75,
            centre=1,
        ),
        "erfc": Fit(
            "(1 + 2 x) exp(x^2) erfc(x) = 1 + w P(w - 1/2), where w = x / (x + 2)",
            pick(10, 24),
            (0, erfc_end / (erfc_end + 2)),
            lambda w: (scaled_erfc(w) - 1) / w,
            lambda w: w / scaled_erfc(w),
            centre=0.5,
        ),
        "erfinv": Fit(
            "erfinv(x) = x P(w - 3), where w = -log2(1 - x^2) is up to 9",
            pick(10, 24),
            (0, 9),
            erfinv_ratio,
            lambda w: 1 / erfinv_ratio(w),
            centre=3,
        ),
        "erfinv_tail": Fit(
            "erfinv(x) = x P(sqrt(w) - c), from there, where c is 4 for f32 and 5 for f64",
            pick(8, 30),
            (3, mp.sqrt(form.bits - 1)),
            lambda root: erfinv_ratio(root**2),
            lambda root: 1 / erfinv_ratio(root**2),
            centre=pick(4, 5),
        ),
    }


def parts(x: Real, form: Format, count: int) -> list[Real]:
    """Numbers that sum to x. They are all positive, which keeps the signs of zeros and infinities."""
    found: list[Real] = []
    for _ in range(count):
        found.append(form.round(x - mp.fsum(found), "d"))
    return found


def digits_of_two_over_pi(form: Format) -> list[Real]:
    """Enough of them for the largest argument, at its closest to a multiple of pi / 2."""
    width = form.bits - 4
    count = (form.range_bits + 2 * form.bits + 16) // width + 1
    with mp.workprec(count * width + 64):
        return [mp.floor(mp.frac(mp.ldexp(2 / mp.pi, i * width)) * 2**width) / 2**width for i in range(count)]


def literal(x: Real) -> str:
    mantissa, exponent = float(x).hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}"


def print_series(name: str, comment: str, rows: list[list[Real]]) -> None:
    terms = ", ".join(f"TERMS({', '.join(map(literal, row))})" for row in rows)
    print(f"\n/* {comment} */\nstatic const Series {name} = {{{terms}}};")


def main() -> None:
    mp.mp.dps = 90
    formats = (F32, F64)
    print("/* Written by tools/derive_coefficients.py: do not edit. Each polynomial's error is relative to")
    print(" * the result, in units of 2^-24 and 2^-53. */")
    print('#pragma once\n\n#include "codegen/math/floats.h"')
    for name, fit in fits(F32).items():
        results = [minimax(fits(form)[name], form) for form in formats]
        errors = [f"{float(error * 2**form.bits):.2g}" for (_, error), form in zip(results, formats, strict=True)]
        print_series(f"{name}_series", f"{fit.meaning}; errors {' and '.join(errors)}", [r[0] for r in results])
    for name, meaning, value, count in [
        ("ln2", "log(2)", mp.log(2), 2),
        ("log2_e", "log2(e)", 1 / mp.log(2), 2),
        ("log10_e", "log10(e)", 1 / mp.log(10), 2),
        ("log10_2", "log10(2)", mp.log10(2), 2),
        ("two_thirds", "2 / 3", mp.mpf(2) / 3, 2),
        ("half_pi", "pi / 2", mp.pi / 2, 3),
    ]:
        print_series(f"{name}_parts", f"Their sum is {meaning}", [parts(value, form, count) for form in formats])
    digits = [digits_of_two_over_pi(form) for form in formats]
    print_series("two_over_pi_digits", "Fractions that hold 2 / pi, 20 or 49 bits in each", digits)


if __name__ == "__main__":
    main()
