"""One call of Lissom code, as one node of PyTorch's backward graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

import lissom as ls
from lissom.autograd.engine import reachable
from lissom.autograd.tape import Accumulate, absent
from lissom.autograd.tracking import edge_of
from lissom.handles.tensor import wrap
from lissom.shapes.ragged import Ragged
from lissom.torch_bridge.loans import Loans
from lissom.torch_bridge.tensors import Rows, dense_part, jagged, unpacked


class _Call:
    """Only dense tensors cross into `_Bridge`. Containers and rows are taken off before, and put on after."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.arguments, self.argument_tree = pytree.tree_flatten((args, kwargs))
        self.tracked = torch.is_grad_enabled()
        self.inputs: list[torch.Tensor] = []
        self.rows: dict[int, Rows | None] = {}  # for the place of each tensor among the arguments
        for place, argument in enumerate(self.arguments):
            if isinstance(argument, torch.Tensor):
                values, self.rows[place] = unpacked(argument)
                self.inputs.append(values)
        self.offsets: dict[Ragged, torch.Tensor] = {}

    def run(self, inputs: list[ls.Tensor]) -> list[ls.Tensor]:
        arguments = list(self.arguments)
        for (place, rows), x in zip(self.rows.items(), inputs, strict=True):
            arguments[place] = rows.of(x) if rows else x
            if rows and rows.offsets[0] == 0 and arguments[place].numel() == x.numel():
                self.offsets.setdefault(arguments[place].shape[rows.dim], rows.offsets)
        args, kwargs = pytree.tree_unflatten(arguments, self.argument_tree)
        results, self.result_tree = pytree.tree_flatten(self.function(*args, **kwargs))
        if any(x._version for x in inputs):
            raise RuntimeError("a wrapped function cannot write to its arguments or parameters; clone() them")
        self.types = {place: x._type for place, x in enumerate(results) if isinstance(x, ls.Tensor)}
        self.results = [None if place in self.types else x for place, x in enumerate(results)]
        return [dense_part(results[place]) for place in self.types]

    def result(self, outputs: Sequence[torch.Tensor]) -> Any:
        for (place, type), output in zip(self.types.items(), outputs, strict=True):
            for dim in type.ragged:
                output = jagged(output, size := type.shape[dim], dim, self.offsets.get(size))
                self.offsets[size] = output.offsets()
            self.results[place] = output
        return pytree.tree_unflatten(self.results, self.result_tree)


def _history(x: ls.Tensor) -> ls.Tensor:
    """A stand-in with the tensor's place on the tape, which does not hold on to its value."""
    result = wrap(absent(x._type))
    result._edge = edge_of(x)
    return result


def _exported(tensors: list[Any]) -> list[Any]:
    """Computes the tensors together, and empties the list, as exporting a value that is still held copies it.
    Each result gets memory of its own, since PyTorch may write to it."""
    with ls.no_grad():
        separate = [
            None if x is None else wrap((x.to_dense() if x.is_sparse else x)._read()) for x in tensors
        ]
    tensors.clear()
    if computed := [x for x in separate if x is not None]:
        ls.sync(*computed)
    return [None if x is None else torch.from_dlpack(x.__dlpack__() if x.is_cpu else x) for x in separate]


class _Bridge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        loans, roots = Loans(), []
        try:
            with ls.set_grad_enabled(call.tracked):
                inputs = [loans.borrow(x).requires_grad_(call.tracked and x.requires_grad) for x in tensors]
                outputs = call.run(inputs)
            ctx.inputs, ctx.outputs = list(map(_history, inputs)), list(map(_history, outputs))
            del inputs
            roots = [x._edge for x in ctx.outputs if x._edge]
            _check_closed(roots, ctx.inputs)
            results = _exported(outputs)
        finally:
            loans.end(roots)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[y for x, y in zip(ctx.outputs, results, strict=True) if not x._edge])
        if roots:
            ctx.save_for_backward(*tensors)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "a wrapped Lissom function gives first derivatives only; drop create_graph=True"
            )
        _ = ctx.saved_tensors  # raises if one has been written to, or if the graph has been freed
        loans, wanted = Loans(), [x for x in ctx.inputs if x.requires_grad]
        used = [(x, grad) for x, grad in zip(ctx.outputs, grads, strict=True) if x._edge and grad is not None]
        keep = torch._C._autograd._get_current_graph_task_keep_graph()
        seeds = [loans.borrow(grad) for _, grad in used]
        found = list(ls.autograd.grad([x for x, _ in used], wanted, seeds, keep, allow_unused=True))
        del seeds
        results = iter(_exported(found))
        loans.end()
        return None, *[next(results) if x.requires_grad else None for x in ctx.inputs]


def _check_closed(roots: list[Any], inputs: list[ls.Tensor]) -> None:
    own = {x._edge for x in inputs}
    if any(
        isinstance(edge, Accumulate) and edge.variable is not None and edge not in own
        for edge in reachable(roots)
    ):
        raise RuntimeError(
            "the wrapped function uses a Lissom tensor that requires grad, which PyTorch cannot train. "
            "Wrap the module that holds it, pass it as an argument, or detach() it"
        )


def _call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    one = _Call(function, args, kwargs)
    return one.result(_Bridge.apply(one, *one.inputs))


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps `torch.compile` out of a function. Doing so in advance would import it, which takes seconds."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)`, where the function is Lissom's and the tensors are PyTorch's."""
    return untraced(_call)(function, args, kwargs)
