"""Reading PyTorch's memory for the length of a call, with no copy.

A shared tensor is copied each time that it is read, since its owner might write to it before the work runs.
PyTorch cannot do so during a call, and refuses a backward pass if it has done so since. So the memory is
borrowed as if it were read-only, and is copied only if the call has kept something that depends on it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import torch

import lissom as ls
from lissom.autograd.engine import reachable
from lissom.autograd.tape import Edge, Step
from lissom.graph.node import Node, topological
from lissom.runtime.devices import BACKENDS
from lissom.runtime.program import references
from lissom.torch_bridge.tensors import plain


class Loans:
    def __init__(self) -> None:
        self._leaves: list[Node] = []

    def borrow(self, x: torch.Tensor) -> ls.Tensor:
        if not x.is_cpu or x.data_ptr() % x.element_size():
            return ls.from_dlpack(plain(x), copy=True)
        is_bfloat = x.dtype is torch.bfloat16
        array = (x.detach().view(torch.int16) if is_bfloat else x).numpy(force=True)
        array.flags.writeable = False
        result = ls.from_numpy(array.view(ls.bfloat16.numpy) if is_bfloat else array)
        self._leaves.append(result._storage().node)
        return result

    def end(self, roots: Iterable[Edge] = ()) -> None:
        """Copies what is still in use, unless only by the backward pass from `roots`."""
        for leaf in _needed_elsewhere(self._leaves, list(roots)):
            leaf.data = BACKENDS[leaf.type.device].copy(leaf.data)


def _needed_elsewhere(leaves: list[Node], roots: list[Edge]) -> list[Node]:
    """The leaves that can be reached other than through the tape. Reference counts tell."""
    held = [node for edge in reachable(roots) if isinstance(edge, Step) for node in edge.saved or ()] + leaves
    nodes = topological(held)
    explained = Counter(map(id, held + [source for node in nodes for source in node.inputs]))
    del held
    counts = references(nodes)
    escaped = [node for node, count in zip(nodes, counts, strict=True) if count > explained[id(node)]]
    return list(set(topological(escaped)).intersection(leaves))
