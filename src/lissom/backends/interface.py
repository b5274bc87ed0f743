"""What the runtime needs of a back end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lissom.backends.timing import Outline
from lissom.graph.panels import Panel
from lissom.graph.symbolic import Graph
from lissom.shapes.algebra import Int

if TYPE_CHECKING:  # it brings in the compiler, which `import lissom` does without
    from lissom.backends.stopping import Stopping


class Buffer:
    """The memory of one computed value, packed in storage order."""

    ptr: int
    nbytes: int
    error: Callable[[], Exception] | None = None  # set if the value depends on a failed check
    flags: tuple[Any, ...] = ()  # checks that it depends on, whose results are still on the device
    derived: dict[Any, Buffer] | None = None  # copies in other layouts, made once
    made_by: Outline | None = None
    borrowed = False  # the memory is someone else's, so it is never written in passing

    def is_exported(self) -> bool:
        """Whether code outside Lissom can still reach the memory."""
        return False

    def is_ready(self) -> bool:
        """False while the result of a check is still to come, so that a download would wait."""
        return True


@dataclass
class Executable:
    """`call(*sizes, *inputs, *scalars, *packed, *outputs)` fills the outputs.

    `sizes` are those of `Graph.names`. An input that `updates` names is changed in place: the runtime passes
    the same buffer for it and for its output.
    """

    call: Callable[..., None]
    output_bytes: list[Int]  # the graph's outputs come first
    updates: dict[int, int] = field(default_factory=dict)  # output number to input number
    packed: list[tuple[int, bool, Panel]] = field(default_factory=list)  # input number, transposed, panel
    listings: list[str] = field(default_factory=list)
    reuses: dict[int, int] = field(default_factory=dict)  # like `updates`, but a fresh buffer will do too
    outline: Outline | None = None
    stopping: Stopping | None = None  # if a call that overwrites inputs can be cut short
    report: Callable[[], Buffer] | None = None  # allocates for a check's result, if `allocate` will not do


@dataclass
class Precision:
    float32_matmul: str = "highest"


PRECISION = Precision()


class Backend(Protocol):
    counts_sizes: bool  # whether it takes graphs with `counts`

    def allocate(self, nbytes: int) -> Buffer: ...

    def upload(self, array: NDArray[Any]) -> Buffer:
        """A buffer with a copy of the array's elements, in row-major order."""

    def lend(self, array: NDArray[Any]) -> Buffer:
        """`upload`, of a contiguous array that will never change. The buffer may be its own memory."""

    def download(self, buffer: Buffer) -> NDArray[np.uint8]:
        """The buffer's bytes. On the CPU they are its own memory."""

    def copy(self, buffer: Buffer) -> Buffer: ...

    def synchronize(self) -> None:
        """Waits for all the work that has been started."""

    def build(self, graph: Graph) -> Executable: ...
