"""Regenerates `lissom.compiler.mathlib.coefficients`: python tools/fit_polynomials.py (needs mpmath).

Prints the error of each fit in the function that it serves, in units of half the type's epsilon.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from mpmath import mp

OUTPUT = Path(__file__).parent.parent / "src/lissom/compiler/mathlib/coefficients.py"
PRECISION = {"float32": 24, "float64": 53}
GRID = 500  # even, so that no point is the middle of an interval, where several targets are 0/0
mp.prec = 200

Real = Any  # mpmath has no type annotations


class Fit(NamedTuple):
    """`target` gives the wanted value, and the relative change in the final result for a unit of error."""

    form: str
    target: Callable[[Real], tuple[Real, Real]]
    low: float
    high: float
    terms: int
    centre: float = 0.0


def exponential(base: Real) -> Callable[[Real], tuple[Real, Real]]:
    return lambda r: ((base**r - 1) / r, r / base**r)


def expm1(r: Real) -> tuple[Real, Real]:
    return (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)


def odd(function: Callable[[Real], Real], cubic: Real = None) -> Callable[[Real], tuple[Real, Real]]:
    """What is left of an odd function after its linear term, and after its cubic term if that is given."""

    def target(square: Real) -> tuple[Real, Real]:
        x = mp.sqrt(square)
        known, power = (x, x**3) if cubic is None else (x + cubic * x**3, x**5)
        return (function(x) - known) / power, power / function(x)

    return target


def log(square: Real) -> tuple[Real, Real]:
    value, weight = odd(mp.atanh)(square)
    return 2 * value, weight / 2


def cos(square: Real) -> tuple[Real, Real]:
    value = mp.cos(mp.sqrt(square))
    return (value - 1) / square, square / value


def erf(a: Real) -> tuple[Real, Real]:
    return mp.log(mp.erfc(a)) / a + 1, a * mp.erfc(a) / mp.erf(a)


def erfc(t: Real) -> tuple[Real, Real]:
    v = (t + 1) / 2
    a = 2 * v / (1 - v)
    return (mp.log((1 + 2 * a) * mp.erfc(a)) + a * a) / v, v


def erfinv(w: Real) -> tuple[Real, Real]:
    x = mp.sqrt(-mp.expm1(-w))
    value = mp.erfinv(x) / x
    return value, 1 / value


def lgamma_near(zero: int) -> Callable[[Real], tuple[Real, Real]]:
    return lambda t: (mp.loggamma(zero + t) / t, t / mp.loggamma(zero + t))


def stirling(square: Real) -> tuple[Real, Real]:
    x = 1 / mp.sqrt(square)
    value = mp.loggamma(x)
    return (value - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x, 1 / (x * value)


def fits(name: str) -> dict[str, Fit]:
    def by_type(single: Any, double: Any) -> Any:
        return single if name == "float32" else double

    # Reduced arguments stray a little past their ideal range, so the intervals are rounded outwards.
    octant = by_type(0.8, 0.786) ** 2
    return {
        "exp": Fit("exp(r) = 1 + r P(r)", exponential(mp.e), -0.6932, 0.6932, by_type(7, 13)),
        "exp2": Fit("2^r = 1 + r P(r)", exponential(2), -0.5, 0.5, by_type(6, 11)),
        "expm1": Fit("expm1(r) = r + r^2 P(r)", expm1, -0.3466, 0.3466, by_type(5, 11)),
        "log": Fit("2 atanh(s) = 2s + s^3 P(s^2)", log, 0, 0.02944, by_type(3, 7)),
        "long_log": Fit(
            "atanh(s) = s + s^3/3 + s^5 P(s^2)", odd(mp.atanh, mp.mpf(1) / 3), 0, 0.02944, by_type(3, 8)
        ),
        "sin": Fit("sin(r) = r + r^3 P(r^2)", odd(mp.sin), 0, octant, by_type(3, 6)),
        "cos": Fit("cos(r) = 1 + r^2 P(r^2)", cos, 0, octant, by_type(4, 7)),
        "asin": Fit("asin(s) = s + s^3 P(s^2)", odd(mp.asin), 0, 0.25, by_type(5, 12)),
        "atan": Fit("atan(s) = s + s^3 P(s^2)", odd(mp.atan), 0, 1, by_type(8, 20)),
        "sinh": Fit("sinh(s) = s + s^3 P(s^2)", odd(mp.sinh), 0, 1, by_type(4, 7)),
        "erf": Fit("log(erfc(a)) = a P(a) - a", erf, 0, by_type(4, 6), by_type(8, 23)),
        "erfc": Fit(
            "log((1 + 2a) erfc(a)) + a^2 = v P(2v - 1), v = a / (a + 2)",
            erfc,
            -1,
            by_type(0.68, 0.87),
            by_type(13, 29),
        ),
        "erfinv": Fit("erfinv(x) = x P(w), w = -log(1 - x^2)", erfinv, 0, 6, by_type(11, 25), 2.0),
        "erfinv_tail": Fit(
            "erfinv(x) = x P(sqrt(w))",
            lambda root: erfinv(root**2),
            2.449,
            by_type(4, 6.01),
            by_type(8, 27),
            by_type(3.0, 4.0),
        ),
        "lgamma1": Fit("lgamma(1 + t) = t P(t)", lgamma_near(1), -0.5, 0.5, by_type(13, 28)),
        "lgamma2": Fit("lgamma(2 + t) = t P(t)", lgamma_near(2), -0.5, 0.5, by_type(8, 18)),
        "stirling": Fit(
            "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
            stirling,
            0,
            1 / 4.5**2,
            by_type(2, 7),
        ),
    }


def minimax(fit: Fit) -> tuple[list[Real], Real]:
    """Remez's exchange on a grid: the coefficients, lowest first, and the greatest weighted error."""
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID)) for i in range(GRID)]
    points = [(x - fit.centre, value, abs(weight)) for x in grid for value, weight in [fit.target(x)]]
    chosen = [(2 * i + 1) * GRID // (2 * fit.terms + 2) for i in range(fit.terms + 1)]
    for _ in range(50):
        rows = [
            [points[i][0] ** k for k in range(fit.terms)] + [(-1) ** turn / points[i][2]]
            for turn, i in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [points[i][1] for i in chosen])
        errors = [(mp.polyval(coefficients[::-1], x) - value) * weight for x, value, weight in points]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients, max(sizes)
        runs = groupby(range(GRID), key=lambda i: errors[i] > 0)
        chosen = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(chosen) > fit.terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    raise ArithmeticError(f"the fit of {fit.form} does not converge")


def rounded(value: Real, name: str) -> float:
    with mp.workprec(PRECISION[name]):
        return float(+value)


def words(value: Real, name: str, count: int) -> tuple[float, ...]:
    """Floats of falling size whose sum is close to `value`."""
    head = rounded(value, name)
    return (head, *words(value - head, name, count - 1)) if count > 1 else (head,)


def polynomial_lines(name: str) -> list[str]:
    lines = []
    for key, fit in fits(name).items():
        coefficients, error = minimax(fit)
        print(f"{name} {key}: {fit.terms} terms, error {float(error * 2 ** PRECISION[name]):.3g}")
        numbers = [repr(rounded(c, name)) + "," for c in coefficients]
        lines += [f"# {fit.form}, on [{fit.low:.4g}, {fit.high:.4g}]", f'"{key}": ({fit.centre}, (']
        lines += ["    " + " ".join(numbers[i : i + 4]) for i in range(0, len(numbers), 4)] + [")),"]
    return lines


def constant_lines(name: str) -> list[str]:
    constants = {
        "log(2)": (mp.log(2), 2),
        "log2(e)": (1 / mp.log(2), 2),
        "log10(2)": (mp.log10(2), 2),
        "log10(e)": (1 / mp.log(10), 2),
        "pi/2": (mp.pi / 2, 3),
        "1/3": (mp.mpf(1) / 3, 2),
    }
    return [f'"{key}": {words(value, name, count)},' for key, (value, count) in constants.items()]


def table(header: str, lines_of: Callable[[str], list[str]]) -> list[str]:
    lines = [header + " = {"]
    for name in PRECISION:
        lines += [f'    "{name}": {{', *[" " * 8 + line for line in lines_of(name)], "    },"]
    return [*lines, "}", ""]


def main() -> None:
    with mp.workprec(1400):
        digits = f"{int(mp.ldexp(2 / mp.pi, 1280)):x}"
    lines = [
        '"""Data written by tools/fit_polynomials.py. Change that script, not this file."""',
        "",
        "# fmt: off",
        "# A centre, and the coefficients of the powers of the distance from it, lowest first.",
        *table("POLYNOMIALS: dict[str, dict[str, tuple[float, tuple[float, ...]]]]", polynomial_lines),
        "# Each constant is the sum of its words.",
        *table("CONSTANTS: dict[str, dict[str, tuple[float, ...]]]", constant_lines),
        "# The hexadecimal digits of 2/pi after the point.",
        "TWO_OVER_PI = (",
        *[f'    "{digits[i : i + 80]}"' for i in range(0, len(digits), 80)],
        ")",
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
