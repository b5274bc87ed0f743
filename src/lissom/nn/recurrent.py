"""Recurrent layers and cells. A ragged batch goes straight in: nothing is padded, sorted or packed."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn import init
from lissom.nn.layers import empty_parameter
from lissom.nn.module import Module
from lissom.ops.recurrent import GATES, run_layer, step

_WEIGHTS = ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")


class _Recurrent(Module):
    """What layers and cells share. Only an LSTM has two states, which come and go as a tuple."""

    _DEFAULTS: tuple[tuple[str, Any], ...] = (("bias", True),)

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.bias = mode, input_size, hidden_size, bias

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size or 1)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: ls.Tensor, ranks: tuple[int, int]) -> None:
        name = type(self).__name__
        if not isinstance(input, ls.Tensor):
            raise TypeError(f"{name} takes a dense or ragged tensor, not {type(input).__name__}")
        if input.ndim not in ranks:
            raise ValueError(f"{name} takes {ranks[0]} or {ranks[1]} dimensions, not {input.ndim}")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"{name} takes {self.input_size} features, not shape {list(input.shape)}")

    def _states(self, hx: Any, input: ls.Tensor, leading: tuple[int, ...], width: int) -> list[ls.Tensor]:
        """The first states, checked against these leading sizes; zeros if none are given."""
        shapes = [(*leading, width), (*leading, self.hidden_size)][: 1 + (self.mode == "LSTM")]
        if hx is None:
            return [ls.zeros(shape, dtype=input.dtype, device=input.device) for shape in shapes]
        states = list(hx) if isinstance(hx, (tuple, list)) else [hx]
        found = [tuple(state.shape) for state in states]
        if found != shapes:
            wanted, given = (" and ".join(map(str, each)) for each in (shapes, found))
            raise RuntimeError(f"{type(self).__name__}: expected hidden size {wanted}, got {given}")
        return states

    def _returned(self, states: Sequence[ls.Tensor]) -> Any:
        return tuple(states) if self.mode == "LSTM" else states[0]

    def extra_repr(self) -> str:
        changed = [
            f"{name}={getattr(self, name)}" for name, usual in self._DEFAULTS if getattr(self, name) != usual
        ]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class RNNBase(_Recurrent):
    """Layers that carry a state along each sequence. A ragged input is `(batch, ragged, features)` whatever
    `batch_first` says, and its final states are those at each row's own end."""

    _DEFAULTS = (
        ("proj_size", 0),
        ("num_layers", 1),
        ("bias", True),
        ("batch_first", False),
        ("dropout", 0),
        ("bidirectional", False),
    )

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if hidden_size <= 0 or num_layers <= 0:
            raise ValueError(
                f"hidden_size and num_layers must be positive, not {hidden_size} and {num_layers}"
            )
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be between 0 and 1, not {dropout}")
        if not 0 <= proj_size < hidden_size or (proj_size and mode != "LSTM"):
            raise ValueError(f"proj_size must be 0, or for an LSTM less than hidden_size, not {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn("dropout comes between layers, so it does nothing when num_layers=1", stacklevel=3)
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size

        gates, width, directions = (
            GATES[mode] * hidden_size,
            proj_size or hidden_size,
            1 + bool(bidirectional),
        )
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, width * directions if layer else input_size),
                "weight_hh": (gates, width),
            }
            shapes |= {"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in self._suffixes(layer):
                for name, shape in shapes.items():
                    self.register_parameter(name + suffix, empty_parameter(shape, device, dtype))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + bool(self.bidirectional)]

    def flatten_parameters(self) -> None:
        """Changes nothing: the compiler lays the weights out as it needs them."""

    def forward(self, input: ls.Tensor, hx: Any = None) -> tuple[ls.Tensor, Any]:
        """The last layer's hidden state at every time, and every layer's final states."""
        self._check_input(input, (2, 3))
        batched = input.ndim == 3
        time_first = batched and not (self.batch_first or input.is_nested)
        x = input.transpose(0, 1) if time_first else input if batched else input.unsqueeze(0)
        leading = (self.num_layers * (1 + bool(self.bidirectional)), *x.shape[:batched])
        states = self._states(hx, input, leading, self.proj_size or self.hidden_size)
        finals: list[list[ls.Tensor]] = []
        for layer in range(self.num_layers):
            if layer:
                x = F.dropout(x, self.dropout, self.training)
            outputs = []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                own: Any = [getattr(self, name + suffix, None) for name in _WEIGHTS]
                firsts = [state[len(finals)] if batched else state[len(finals), None] for state in states]
                output, final = run_layer(self.mode, bool(reverse), F.linear(x, *own[:2]), firsts, *own[2:])
                outputs.append(output)
                finals.append(final)
            x = ls.cat(outputs, 2) if self.bidirectional else outputs[0]
        x = x.transpose(0, 1) if time_first else x if batched else x[0]
        join = ls.stack if batched else ls.cat
        return x.contiguous(), self._returned([join(parts) for parts in zip(*finals, strict=True)])


class RNN(RNNBase):
    """`h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)` along each sequence."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_elman_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. The arguments are those of `RNNBase` after `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory, whose states are `(hidden, cell)`. The arguments are those of `RNNBase` after
    `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step, for a `(batch, features)` input or a single one."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        gates = GATES[mode] * hidden_size
        self.weight_ih = empty_parameter((gates, input_size), device, dtype)
        self.weight_hh = empty_parameter((gates, hidden_size), device, dtype)
        self.bias_ih = empty_parameter((gates,), device, dtype) if bias else None
        self.bias_hh = empty_parameter((gates,), device, dtype) if bias else None
        self.reset_parameters()

    def forward(self, input: ls.Tensor, hx: Any = None) -> Any:
        self._check_input(input, (1, 2))
        states = self._states(hx, input, tuple(input.shape[:-1]), self.hidden_size)
        xs = F.linear(input, self.weight_ih, self.bias_ih).split(self.hidden_size, -1)
        hs = F.linear(states[0], self.weight_hh, self.bias_hh).split(self.hidden_size, -1)
        return self._returned(step(self.mode, xs, hs, states, lambda name, x: getattr(x, name)()))


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_elman_mode(nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)
