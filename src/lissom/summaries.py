"""Docstrings for the public names that a factory makes, which have no definition of their own to hold one."""

from __future__ import annotations

from typing import Any

# Pairs of a name and what it gives for each element.
_ELEMENTWISE = """
abs: magnitude; acos: inverse cosine; acosh: inverse hyperbolic cosine; angle: angle in the complex plane
asin: inverse sine; asinh: inverse hyperbolic sine; atan: inverse tangent; atanh: inverse hyperbolic tangent
bitwise_not: complement; ceil: ceiling; cos: cosine; cosh: hyperbolic cosine; deg2rad: radians, from degrees,
erf: error function; erfc: complementary error function; erfinv: inverse error function; exp: exponential
exp2: exponential to base 2; expm1: exponential less 1; floor: floor; frac: fractional part
lgamma: logarithm of the gamma function; log: natural logarithm; log10: logarithm to base 10
log1p: logarithm of 1 plus the value; log2: logarithm to base 2; logical_not: logical opposite; neg: negative
rad2deg: degrees, from radians,; reciprocal: reciprocal; relu: positive part; rsqrt: inverse square root
sgn: direction in the complex plane; sigmoid: logistic function; sign: sign; signbit: sign bit; sin: sine
sinh: hyperbolic sine; sqrt: square root; tan: tangent; tanh: hyperbolic tangent; trunc: whole part
"""
_TESTS = """
isfinite: is finite; isinf: is infinite; isnan: is NaN; isneginf: is minus infinity
isposinf: is plus infinity; isreal: has no imaginary part; eq: equals `other`; ne: differs from `other`
ge: is at least `other`; gt: is above `other`; le: is at most `other`; lt: is below `other`
logical_and: and `other` are both true; logical_or: or `other` is true; logical_xor: or else `other` is true
"""
_OTHERS = """
add: `input + alpha * other`; sub: `input - alpha * other`; mul: `input * other`; true_divide: `input / other`
floor_divide: `input / other`, rounded down; fmod: The remainder, with the sign of `input`
remainder: The remainder, with the sign of `other`; atan2: The angle of the point (`other`, `input`)
bitwise_and: `input & other`; bitwise_or: `input | other`; bitwise_xor: `input ^ other`
bitwise_left_shift: `input << other`; bitwise_right_shift: `input >> other`
copysign: The magnitudes of `input`, with the signs of `other`; hypot: `sqrt(input ** 2 + other ** 2)`
maximum: The larger of each pair, or NaN if either is; minimum: The smaller of each pair, or NaN if either is
fmax: The larger of each pair, passing over NaN; fmin: The smaller of each pair, passing over NaN
logaddexp: `log(exp(input) + exp(other))`, without overflow; xlogy: `input * log(other)`, or 0 if `input` is
where: The tensor's elements where `condition` is true, and those of `other` elsewhere
zeros: A tensor of zeros; ones: A tensor of ones; empty: A tensor that is yet to be written, and holds zeros
rand: Numbers drawn evenly from `[0, 1)`; randn: Numbers drawn from the standard normal distribution
std: The standard deviation along the given dimensions; var: The variance along the given dimensions
std_mean: The standard deviation and the mean; var_mean: The variance and the mean
conv1d: Slides filters along the last dimension; conv2d: Slides filters over the last two dimensions
dequantize: The values as float32; T: A view with the dimensions reversed; H: A matrix's conjugate transpose
mT: A view of each matrix, transposed; mH: A view of each matrix, transposed and conjugated
grad: The gradient that `backward` has added up here, or None; grad_fn: How the tensor came about, or None
requires_grad: Whether gradients are recorded for it; is_leaf: Whether it has no history to pass gradients to
retains_grad: Whether `retain_grad` was called; output_nr: Which output of its `grad_fn` it is
is_cpu: Whether it is in main memory; is_cuda: Whether it is on a GPU; is_meta: Whether it has a shape only
layout: Whether it is strided, jagged or sparse; nbytes: The bytes that its elements take
int_repr: A quantized tensor's integers; qscheme: Its scheme; quantizer: Its scheme and parameters together
q_scale: The scale of all elements; q_zero_point: The integer that stands for 0 in all elements
q_per_channel_scales: Each channel's scale; q_per_channel_zero_points: Each channel's zero point
q_per_channel_axis: The dimension of the channels
names: The name of each dimension, or None for one without
"""


def _pairs(text: str) -> list[list[str]]:
    return [entry.split(": ") for line in text.strip().splitlines() for entry in line.split("; ")]


_SUMMARIES = {
    **{name: f"The {what} of each element" for name, what in _pairs(_ELEMENTWISE)},
    **{name: f"Whether each element {what}" for name, what in _pairs(_TESTS)},
    **{name: what for name, what in _pairs(_OTHERS)},
    **{f"atleast_{n}d": f"Views of the tensors with at least {n} dimensions" for n in (1, 2, 3)},
}
for _rank, _where in ((1, "the last dimension"), (2, "the last two dimensions")):
    _SUMMARIES[f"avg_pool{_rank}d"] = f"The mean of each window over {_where}"
    _SUMMARIES[f"max_pool{_rank}d"] = f"The maximum of each window over {_where}"
    _SUMMARIES[f"adaptive_avg_pool{_rank}d"] = f"The means of `output_size` windows that cover {_where}"


def _summary(name: str) -> str | None:
    if name.endswith("_"):
        return f"`{name[:-1]}`, in place"
    if name.endswith("_like"):
        return f"`{name.removesuffix('_like')}`, with the shape, dtype and device of a tensor"
    if name.startswith("new_"):
        return f"`{name.removeprefix('new_')}`, with this tensor's dtype and device"
    return _SUMMARIES.get(name)


def describe(*namespaces: Any) -> None:
    """Gives its docstring to each public function or property in these modules and classes that lacks one."""
    for namespace in namespaces:
        for name, value in vars(namespace).items():
            if name[0] != "_" and value is not None and not value.__doc__ and (summary := _summary(name)):
                value.__doc__ = f"{summary}."
