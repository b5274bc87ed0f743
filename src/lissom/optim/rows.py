"""Updates by a sparse gradient, which touch only the rows that it names."""

from __future__ import annotations

from collections.abc import Callable

from lissom.graph import layout
from lissom.graph.node import Node, Op
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.shapes.sizes import Shape
from lissom.sparse.pattern import places, updated_shape
from lissom.sparse.tensor import SparseTensor, values_at


def _replaced(_: None, __: Shape, base: Node, rows: Node, *coordinates: Node) -> Node:
    return layout.put(base, *places(coordinates, rows.shape[1:]), rows, distinct=True)


_REPLACED = Op("replace_rows", updated_shape, _replaced)


def update_rows(
    update: Callable[..., None],
    group: dict,
    parameter: Tensor,
    grad: SparseTensor,
    state: dict,
    *settings: Node,
) -> None:
    """Runs an optimiser's dense `update` on the rows of the parameter and its state that `grad` names."""
    grad = grad.coalesce()
    wholes = {name: x for name, x in state.items() if isinstance(x, Tensor)}
    rows = {name: values_at(x, grad._pattern) for name, x in wholes.items()}
    own = values_at(parameter, grad._pattern)
    update(group, own, operand(grad._entries), rows, *settings)
    parameter._storage().release()
    for whole, part in zip((*wholes.values(), parameter), (*rows.values(), own), strict=True):
        write(whole, record(_REPLACED, None, (), whole, part, *grad._pattern.coordinates))
