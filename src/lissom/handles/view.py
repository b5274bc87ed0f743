"""A view: the steps from a storage cell's value to a tensor's, and the strides that PyTorch would report."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, windows
from lissom.graph.node import Node, Op, Signature, Type, inferred, signature
from lissom.shapes import strides as strided
from lissom.shapes.devices import META
from lissom.shapes.dtypes import dtype
from lissom.shapes.memo import TRACES
from lissom.shapes.sizes import Shape, same_shape
from lissom.shapes.strides import Strides

_REVERSIBLE = (layout.ARRANGE, layout.RESHAPE, layout.PACK, layout.UNPACK, windows.RETYPE)
_MOST_STEPS = 16
_LARGE = 1 << 20  # bytes


class View:
    """It says nothing of any one cell, so a view is worked out once and then reused.

    `exact` means that the strides and offset really locate the elements. They do not once a ragged dimension
    has been cut, as rows then lie at uneven distances. They count elements of the view's own dtype.

    `flags` are elementwise ops that undo themselves, such as conjugation. They apply after the steps.
    """

    __slots__ = (
        "_contiguous",
        "_strides",
        "exact",
        "flags",
        "offset",
        "root",
        "sliver",
        "steps",
        "type",
        "usual",
    )

    def __init__(
        self,
        root: Type,
        steps: tuple[Signature, ...] = (),
        strides: Strides | None = None,
        offset: Any = 0,
        exact: bool = True,
        flags: tuple[Op, ...] = (),
    ) -> None:
        self.root = root
        self.flags = flags
        self.steps = steps
        self.type = steps[-1].type if steps else root
        # Those of a new tensor are seldom asked for. A trace's sizes can be worked with only while it lasts.
        self._strides = strided.packed_strides(self.type.shape) if strides is None and TRACES else strides
        self.offset = offset
        self.exact = exact
        self.sliver = False  # whether it is a small part of a large value
        if steps and type(whole := root.nbytes) is int and whole >= _LARGE and root.device is not META:
            self.sliver = type(part := self.type.nbytes) is int and whole >= 4 * part
        # Whether it is known to have the strides of a new tensor.
        self.usual = strides is None or same_shape(strides, strided.dense_strides(self.type.shape))
        self._contiguous = True if not steps or (exact and self.usual) else None

    @property
    def strides(self) -> Strides:
        if self._strides is None:
            self._strides = strided.packed_strides(self.type.shape)
        return self._strides

    @property
    def is_whole(self) -> bool:
        """Whether it is the cell's value as that was made."""
        return not (self.steps or self.flags) and self.usual

    @property
    def contiguous(self) -> bool:
        if self._contiguous is None:  # not before it is asked, as it may compute an unknown size
            self._contiguous = self.exact and strided.is_contiguous(self.type.shape, self.strides)
        return self._contiguous

    def then(
        self, op: Op, attrs: Any, values: Shape, strides: Strides | None, shift: Any = 0, exact: bool = True
    ) -> View:
        """This view and one more step, which moves the offset by `shift`. `strides` are None if usual."""
        step = inferred(op, attrs, values, (self.type,))  # the view is remembered whole
        exact = exact and self.exact
        if len(self.steps) >= _MOST_STEPS and exact and not step.type.ragged:
            strides = strided.dense_strides(step.type.shape) if strides is None else strides
            return self.restrided(step.type.shape, strides, self.offset + shift, step.type.dtype)
        return View(self.root, (*self.steps, step), strides, self.offset + shift, exact, self.flags)

    def restrided(self, shape: Shape, strides: Strides, offset: Any, to: dtype | None = None) -> View:
        """Another view of the same cell. The caller has checked that it lies inside."""
        to, source = to or self.type.dtype, self.root
        steps: tuple[Signature, ...] = ()
        if to is not source.dtype:
            whole = source.numel - source.numel % max(to.itemsize // source.dtype.itemsize, 1)
            flat = signature(windows.STRIDED, (1,), (whole, 0), source)
            steps = (flat, signature(windows.RETYPE, to, (), flat.type))
            source = steps[-1].type
        kinds = tuple([stride if stride in (0, 1) else None for stride in strides])
        values = (*shape, offset, *(stride for stride in strides if stride not in (0, 1)))
        step = signature(windows.STRIDED, kinds, values, source)
        return View(self.root, (*steps, step), strides, offset, flags=self.flags)

    def flagged(self, *flags: Op) -> View:
        """This view with each of `flags` set if it was clear, and cleared if it was set."""
        kept = tuple(sorted({*self.flags} ^ {*flags}, key=lambda flag: flag.name))
        return View(self.root, self.steps, self.strides, self.offset, self.exact, kept)

    def of(self, node: Node) -> Node:
        """The view of a value of the root's shape."""
        for step in self.steps:
            node = Node(step, (node,))
        for flag in self.flags:
            node = flag(None, (), node)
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
        """The root value whose view, flags aside, is `node`."""
        sources = [self.root, *(step.type for step in self.steps)]
        for step, source in zip(self.steps[::-1], sources[-2::-1], strict=True):
            if step.op is layout.ARRANGE:
                order = [
                    step.attrs.index(dim) if dim in step.attrs else None for dim in range(len(source.shape))
                ]
                node = layout.ARRANGE(tuple(order), (), node)
            elif step.op is windows.RETYPE:
                node = windows.RETYPE(source.dtype, (), node)
            elif step.op is layout.RESHAPE:
                node = layout.RESHAPE(None, source.shape, node)
            else:
                ragged = source.shape[1 : len(source.ragged) + 1]
                node = (layout.UNPACK if ragged else layout.PACK)(None, ragged, node)
        return node
