"""Updates by a sparse gradient, which touch only the rows that it names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph.node import Node
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.optim.updates import DESCEND_ROWS, REPLACE_ROWS
from lissom.sparse.tensor import SparseTensor, values_at


def lookups(table: Tensor) -> list[Tensor]:
    """The pending lookups in a table. Left pending, they would need its old value, and so a copy of it."""
    cell = table._cell
    return [wrap(node) for node in cell.readers if node.inputs] if cell and cell.readers else []


def descend_rows(parameter: Tensor, direction: Tensor, rate: Node) -> None:
    """Subtracts `rate * direction`. That is linear, so repeated rows need no sorting."""
    if isinstance(parameter, SparseTensor) or not isinstance(direction, SparseTensor):
        parameter.sub_(direction, alpha=rate)
    else:
        operands = (direction._entries, rate, *direction._pattern.coordinates)
        write(parameter, record(DESCEND_ROWS, None, (), parameter, *operands))


def update_rows(
    update: Callable[..., None],
    group: dict[str, Any],
    parameter: Tensor,
    grad: SparseTensor,
    state: dict[str, Any],
    *settings: Node,
) -> None:
    """Runs an optimiser's dense `update` on the rows of the parameter and its state that `grad` names."""
    grad = grad.coalesce()
    wholes = {name: x for name, x in state.items() if isinstance(x, Tensor)}
    rows = {name: values_at(x, grad._pattern) for name, x in wholes.items()}
    own = values_at(parameter, grad._pattern)
    update(group, own, operand(grad._entries), rows, *settings)
    for whole, part in zip((*wholes.values(), parameter), (*rows.values(), own), strict=True):
        write(whole, record(REPLACE_ROWS, None, (), whole, part, *grad._pattern.coordinates))
