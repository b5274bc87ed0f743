"""Ways to fill a parameter in place. The values are lazy, so those that are never read cost nothing."""

from __future__ import annotations

import math

import lissom as ls

_FIXED_GAINS = {
    **dict.fromkeys(("linear", "sigmoid", "conv1d", "conv2d", "conv3d"), 1.0),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def uniform_(tensor: ls.Tensor, a: float = 0.0, b: float = 1.0) -> ls.Tensor:
    """Fills the tensor with numbers drawn evenly from `[a, b)`."""
    with ls.no_grad():
        return tensor.uniform_(a, b)


def normal_(tensor: ls.Tensor, mean: float = 0.0, std: float = 1.0) -> ls.Tensor:
    """Fills the tensor from a normal distribution."""
    with ls.no_grad():
        return tensor.normal_(mean, std)


def trunc_normal_(
    tensor: ls.Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> ls.Tensor:
    """A normal distribution kept within `[a, b]`, drawn by inverting its cumulative distribution."""
    scale = std * math.sqrt(2)
    with ls.no_grad():
        chances = ls.empty_like(tensor, dtype=ls.promote_types(tensor.dtype, ls.float32))
        chances.uniform_(math.erf((a - mean) / scale), math.erf((b - mean) / scale))
        # erfinv is infinite at either end, which would put a value at a bound however far off that is.
        inside = 1 - ls.finfo(chances.dtype).eps
        return tensor.copy_((chances.clamp(-inside, inside).erfinv() * scale + mean).clamp(a, b))


def orthogonal_(tensor: ls.Tensor, gain: float = 1.0) -> ls.Tensor:
    """A random matrix with orthonormal rows, or columns if those are fewer, times `gain`.

    It is the orthogonal factor of a normal matrix, which the Newton-Schulz iteration finds by products.
    """
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs two dimensions or more, not shape {tuple(tensor.shape)}")
    if not tensor.numel():
        return tensor
    rows, columns = len(tensor), tensor.numel() // len(tensor)
    x = ls.randn(sorted((rows, columns)), dtype=ls.float64, device=tensor.device)
    x = x / x.norm()
    while ((square := x @ x.T) - ls.eye(len(x), device=x.device)).abs().max() > 1e-12:
        x = 1.5 * x - 0.5 * (square @ x)
    with ls.no_grad():
        return tensor.copy_((x if rows <= columns else x.T).reshape(tensor.shape) * gain)


def eye_(tensor: ls.Tensor) -> ls.Tensor:
    """Fills a matrix with ones on its diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs two dimensions, not shape {tuple(tensor.shape)}")
    with ls.no_grad():
        return tensor.copy_(ls.eye(*tensor.shape, device=tensor.device))


def constant_(tensor: ls.Tensor, val: float) -> ls.Tensor:
    """Fills the tensor with `val`."""
    with ls.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: ls.Tensor) -> ls.Tensor:
    """Fills the tensor with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: ls.Tensor) -> ls.Tensor:
    """Fills the tensor with ones."""
    return constant_(tensor, 1)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for the activation after it."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _FIXED_GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _FIXED_GAINS[nonlinearity]


def xavier_normal_(tensor: ls.Tensor, gain: float = 1.0) -> ls.Tensor:
    """A normal fill with the variance `2 * gain ** 2 / (fan in + fan out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain))


def xavier_uniform_(tensor: ls.Tensor, gain: float = 1.0) -> ls.Tensor:
    """A uniform fill with the spread of `xavier_normal_`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def kaiming_normal_(
    tensor: ls.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> ls.Tensor:
    """A normal fill that keeps the variance of activations, or with "fan_out" that of gradients."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: ls.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> ls.Tensor:
    """A uniform fill with the spread of `kaiming_normal_`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def _fans(tensor: ls.Tensor) -> dict[str, int]:
    if len(tensor.shape) < 2:
        raise ValueError(f"fan in and fan out need two dimensions or more, not shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    # A fan of 0 means an empty tensor, for which any spread will do.
    return {"fan_in": inputs * math.prod(window) or 1, "fan_out": outputs * math.prod(window) or 1}


def _xavier_std(tensor: ls.Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: ls.Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, slope) / math.sqrt(fans[mode])


def _uniform_with_std(tensor: ls.Tensor, std: float) -> ls.Tensor:
    bound = math.sqrt(3) * std
    return uniform_(tensor, -bound, bound)
