"""DLPack under the names of `torch.utils.dlpack`."""

from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops.dlpack import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule that shares the tensor's memory. It can be imported once."""
    return tensor.detach().__dlpack__()
