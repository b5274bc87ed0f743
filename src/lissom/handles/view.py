"""A view: the steps that lead from a storage cell's value to a tensor's, and the strides PyTorch would report."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, windows
from lissom.graph.node import Node, Op, Signature, Type, signature
from lissom.shapes import strides as strided
from lissom.shapes.sizes import Shape
from lissom.shapes.strides import Strides

_REVERSIBLE = (layout.ARRANGE, layout.RESHAPE, layout.PACK, layout.UNPACK)
_MOST_STEPS = 16


class View:
    """It says nothing of any one cell, so a view is worked out once and then reused.

    `exact` means that the strides and offset really locate the elements. They do not once a ragged dimension
    has been cut, as rows then lie at uneven distances.
    """

    __slots__ = ("contiguous", "exact", "offset", "root", "steps", "strides", "type")

    def __init__(
        self,
        root: Type,
        steps: tuple[Signature, ...] = (),
        strides: Strides | None = None,
        offset: Any = 0,
        exact: bool = True,
    ) -> None:
        self.root = root
        self.steps = steps
        self.type = steps[-1].type if steps else root
        self.strides = strided.packed_strides(root.shape) if strides is None else strides
        self.offset = offset
        self.exact = exact
        self.contiguous = not steps or (exact and strided.is_contiguous(self.type.shape, self.strides))

    def then(
        self, op: Op, attrs: Any, values: Shape, strides: Strides, shift: Any = 0, exact: bool = True
    ) -> View:
        """This view and one more step, which moves the offset by `shift`."""
        step = signature(op, attrs, values, self.type)
        exact = exact and self.exact
        if len(self.steps) >= _MOST_STEPS and exact and not step.type.ragged:
            return self.restrided(step.type.shape, strides, self.offset + shift)
        return View(self.root, (*self.steps, step), strides, self.offset + shift, exact)

    def restrided(self, shape: Shape, strides: Strides, offset: Any) -> View:
        """Another view of the same cell. The caller has checked that it lies inside."""
        kinds = tuple([stride if stride in (0, 1) else None for stride in strides])
        values = (*shape, offset, *(stride for stride in strides if stride not in (0, 1)))
        return View(self.root, (signature(windows.STRIDED, kinds, values, self.root),), strides, offset)

    def of(self, node: Node) -> Node:
        """The view of a value of the root's shape."""
        for step in self.steps:
            node = Node(step, (node,))
        return node

    def positions(self) -> Node:
        """Where each element lies in the cell."""
        node = layout.POSITIONS(None, self.root.shape)
        for step in self.steps:
            node = step.op(step.attrs, step.sizes, node)
        return node

    @property
    def reversible(self) -> bool:
        """Whether the view shows every element once, only regrouped."""
        return all(step.op in _REVERSIBLE for step in self.steps)

    def reverse(self, node: Node) -> Node:
        """The root value whose view is `node`."""
        sources = [self.root, *(step.type for step in self.steps)]
        for step, source in zip(self.steps[::-1], sources[-2::-1], strict=True):
            if step.op is layout.ARRANGE:
                order = [
                    step.attrs.index(dim) if dim in step.attrs else None for dim in range(len(source.shape))
                ]
                node = layout.ARRANGE(tuple(order), (), node)
            elif step.op is layout.RESHAPE:
                node = layout.RESHAPE(None, source.shape, node)
            else:
                node = (
                    layout.UNPACK(None, source.shape[1:2], node)
                    if step.op is layout.PACK
                    else layout.PACK(None, (), node)
                )
        return node
