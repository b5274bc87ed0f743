"""The tensors that a module registers as its own."""

from __future__ import annotations

from lissom.handles.tensor import Tensor
from lissom.ops.creation import empty
from lissom.sparse import SparseTensor


class Parameter(Tensor):
    """An alias of `data` that a `Module` lists among its parameters when it is set as an attribute."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if isinstance(data, SparseTensor):
            self.__class__ = SparseParameter
        self.data = empty(0) if data is None else data
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """An alias of `data` that a `Module` lists among its buffers when it is set as an attribute."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.data = empty(0) if data is None else data
        self.persistent = persistent


class SparseParameter(Parameter, SparseTensor):
    """What `Parameter` gives for a sparse tensor."""
