"""The steps of RNN, GRU and LSTM, and a whole layer of them as one op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lissom.graph import layout, recurrence, reductions
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.recurrence import columns
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.pointwise import sigmoid_of
from lissom.ops.products import check_same_dtype
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def step(
    mode: str, xs: Sequence[Any], hs: Sequence[Any], states: Sequence[Any], call: Callable[..., Any]
) -> Any:
    """The new states, given each gate's share from the input and from the hidden state. It takes tensors or
    nodes: `call(name, x)` applies an activation."""
    if mode == "GRU":
        reset, update = call("sigmoid", xs[0] + hs[0]), call("sigmoid", xs[1] + hs[1])
        new = call("tanh", xs[2] + reset * hs[2])
        return [(1 - update) * new + update * states[0]]
    gates = [x + h for x, h in zip(xs, hs, strict=True)]
    if mode == "LSTM":
        cell = call("sigmoid", gates[1]) * states[1] + call("sigmoid", gates[0]) * call("tanh", gates[2])
        return [call("sigmoid", gates[3]) * call("tanh", cell), cell]
    return [call(mode.removeprefix("RNN_").lower(), gates[0])]


def _activation(name: str, x: Node) -> Node:
    if name == "sigmoid":  # short of where the exponential overflows, which would make the slope NaN
        lowest = -700 if x.dtype is dtypes.float64 else -80
        return sigmoid_of(x.lt(lowest).where(lowest, x))
    return x.le(0).where(0.0, x) if name == "relu" else x.call(name)


class Layer(NamedTuple):
    mode: str
    widths: tuple[int, ...]  # of the states
    reverse: bool
    biased: bool


def _layer_shape(layer: Layer, _: Shape, gates: Type, *rest: Type) -> Result:
    check_same_dtype(layer.mode, gates, *rest)
    (batch, time, _), output, hidden = gates.shape, layer.widths[0], layer.widths[-1]
    total = GATES[layer.mode] * hidden
    wanted = [(batch, time, total), *((batch, width) for width in layer.widths), (total, output)]
    wanted += [(total,)] * layer.biased + [(output, hidden)]
    for part, shape in zip((gates, *rest), wanted, strict=False):
        if len(part.shape) != len(shape) or not all(map(sizes.equal, part.shape, shape)):
            raise RuntimeError(
                f"{layer.mode}: expected a tensor of shape {list(shape)}, not {list(part.shape)}"
            )
    if not gates.dtype.is_floating_point:
        raise RuntimeError(f"{layer.mode} needs floating point tensors, not {gates.dtype}")
    return gates.dtype, (batch, time, sum(layer.widths))


def _layer(layer: Layer, _: Shape, *given: Node) -> Node:
    gates, *rest = (x.cast(x.dtype.compute) for x in given)
    firsts = [layout.arrange(x, (0, None, 1)) for x in rest[: len(layer.widths)]]
    weight, *rest = rest[len(layer.widths) :]
    each = [layer.widths[-1]] * GATES[layer.mode]
    earlier = [recurrence.placeholder(gates.shape[:2], first) for first in firsts]
    hs = [reductions.matmul(earlier[0], part) for part in columns(layout.transpose(weight), each)]
    if layer.biased:
        hs = [h + bias for h, bias in zip(hs, columns(rest.pop(0), each), strict=True)]
    results = step(layer.mode, columns(gates, each), hs, earlier, _activation)
    if rest:
        results[0] = reductions.matmul(results[0], layout.transpose(rest[0]))
    return recurrence.recur(results, earlier, firsts, layer.reverse).cast(given[0].dtype)


def _final(reverse: bool, _: Shape, states: Node, first: Node) -> Node:
    return layout.arrange(recurrence.final(states, layout.arrange(first, (0, None, 1)), reverse), (0, 2))


def _final_shape(_: bool, __: Shape, states: Type, first: Type) -> Result:
    assert sizes.equal(states.shape[0], first.shape[0]) and sizes.equal(states.shape[2], first.shape[1])
    return first.dtype, first.shape


_LAYER = Op("recurrent", _layer_shape, _layer)
_FINAL = Op("final_state", _final_shape, _final)


def run_layer(
    mode: str,
    reverse: bool,
    gates: Tensor,
    firsts: Sequence[Tensor],
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """The hidden state at every time, and each row's final states. `gates` is the input's share of the gates,
    as `(batch, time, gates * hidden)`."""
    widths = tuple([int(first.shape[1]) for first in firsts])
    optional = [part for part in (bias, projection) if part is not None]
    layer = Layer(mode, widths, reverse, bias is not None)
    states = record(_LAYER, layer, (), gates, *firsts, weight, *optional).split(widths, 2)
    return states[0], [record(_FINAL, reverse, (), *pair) for pair in zip(states, firsts, strict=True)]
