"""Linear layers with integer weights, and `quantize`, which gives a model those."""

from __future__ import annotations

from typing import Any

import lissom as ls
from lissom.handles.recording import record
from lissom.nn.layers import Linear
from lissom.nn.module import Module
from lissom.ops.integer_products import MODES, MOST_FEATURES, QUANTIZED_LINEAR, Scheme, rounded_weight

__all__ = ["MODES", "QuantizedLinear", "quantize"]


# Each mode's integers keep to limits of their own, so a state saved in one must not load into another.
_BUFFERS = {"int16": "weight_int16", "int8": "weight_int8_runs", "int8-weights": "weight_int8"}


class QuantizedLinear(Linear):
    """What `quantize` turns a `Linear` into. Its weight is not trained, but gradients pass through it."""

    scale_bits: ls.Tensor  # held as int32, so that `half()` does not round the scales
    _scheme: Scheme

    def __init__(self, *args: Any, mode: str = "int8", **options: Any) -> None:
        vars(self).update(vars(quantize(Linear(*args, **options), mode)))

    @property
    def mode(self) -> str:
        return self._scheme.mode

    @property
    def weight(self) -> ls.Tensor:  # type: ignore[override]
        """A float32 copy of the rounded weight."""
        integers: Any = self._buffers[_BUFFERS[self.mode]]
        return integers[:, : self.in_features] * self.scale_bits.view(ls.float32).unsqueeze(1)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        scheme, bias = self._scheme, self.bias
        operands = (input, self._buffers[_BUFFERS[scheme.mode]], self.scale_bits)
        return record(QUANTIZED_LINEAR, scheme, (), *(operands if bias is None else (*operands, bias)))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


def quantize[M: Module](module: M, mode: str) -> M:
    """Rounds the weights of every `nn.Linear` in `module` to integers, in place, and returns `module`.

    - `"int16"` also rounds each row of a layer's input to int16, and is nearly lossless.
    - `"int8"` rounds both to int8, and is the fastest on many rows.
    - `"int8-weights"` leaves inputs as they are. It suits generation, which waits on reading the weights.

    Subclasses of `nn.Linear` stay as they are, since they may use their weight in other ways.
    """
    if not isinstance(module, Module):
        raise TypeError(f"quantize(): expected an nn.Module, not {type(module).__name__}")
    if mode not in MODES:
        raise ValueError(f"quantize(): the mode must be one of {', '.join(map(repr, MODES))}, not {mode!r}")
    rounded = []
    for name, layer in module.named_modules():
        if isinstance(layer, QuantizedLinear) and layer.mode != mode:
            raise ValueError(f"quantize(): layer {name!r} is already quantized to {layer.mode!r}")
        if type(layer) is Linear and layer.weight.numel():
            weight = layer.weight
            if not weight.dtype.is_floating_point or weight.ndim != 2 or weight.shape[1] > MOST_FEATURES:
                raise ValueError(
                    f"quantize(): layer {name!r} needs a matrix of floats with at most {MOST_FEATURES} "
                    f"columns, not {weight.dtype} of shape {list(weight.shape)}"
                )
            scheme = Scheme(mode, weight.shape[1])
            integers, scales = (part.clone() for part in rounded_weight(weight, scheme))
            ls.sync(integers, scales)
            rounded.append((layer, scheme, integers, scales))
    for layer, scheme, integers, scales in rounded:  # the same objects, so hooks and other references hold
        del layer.weight
        layer.__class__ = QuantizedLinear
        layer._scheme = scheme
        layer.register_buffer(_BUFFERS[mode], integers)
        layer.register_buffer("scale_bits", scales)
    return module
