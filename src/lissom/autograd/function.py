"""`Function`: an op whose gradient the user writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.autograd.modes import MODE, no_grad
from lissom.autograd.tape import Edge, released
from lissom.autograd.tracking import edge_of
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS

_Saved = list[tuple[Tensor | None, Edge | int | None]]


def _zeros(type: Any) -> Tensor | None:
    return FUNCTIONS["zeros"](type.shape, dtype=type.dtype, device=type.device) if type else None


class _Gradients(dict[int, Tensor]):
    """The gradients of a call's outputs, by number, as they gather."""

    def __add__(self, other: _Gradients) -> _Gradients:
        return _Gradients(self | other)


class _Output(Edge):
    def __init__(self, call: FunctionCtx, number: int) -> None:
        super().__init__()
        self.call, self.sources, self.output_nr = call, (call,), number

    def name(self) -> str:
        return self.call.name()

    @property
    def next_functions(self) -> tuple[tuple[Edge | None, int], ...]:
        return self.call.next_functions

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Any]:
        return [_Gradients({self.output_nr: gradient})]


class FunctionCtx(Edge):
    """One call of a `Function`: the `ctx` that its methods receive."""

    def __init__(self, function: type[Function], args: Sequence[Any]) -> None:
        super().__init__()
        self._function = function
        self._input_types = [x._type if isinstance(x, Tensor) else None for x in args]
        self.sources = [edge_of(x) if MODE.enabled and isinstance(x, Tensor) else None for x in args]
        self.needs_input_grad = tuple(source is not None for source in self.sources)
        self._output_types: list[Any] = []
        self._to_save: Sequence[Tensor | None] = ()
        self._to_push: Sequence[Tensor | None] = ()
        self._saved: _Saved | None = []
        self._saved_for_forward: _Saved = []
        self._constant: set[Tensor] = set()
        self._dirty: set[Tensor] = set()
        self._materialize = True

    def name(self) -> str:
        return f"{self._function.__name__}Backward"

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        self._to_push = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constant.update(tensors)

    def mark_dirty(self, *tensors: Tensor) -> None:
        self._dirty.update(tensors)

    def set_materialize_grads(self, value: bool) -> None:
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors as they were when `forward` returned, whatever has been written to them since."""
        if self._saved is None:
            raise released(self.name())
        restored = []
        for value, history in self._saved:
            if value is not None:
                value = value.detach()
                value._edge = _Output(self, history) if isinstance(history, int) else history
            restored.append(value)
        return tuple(restored)

    def release(self) -> None:
        self._saved = None if self._saved else []

    def _finish(self, results: Sequence[Any]) -> list[Any]:
        outputs = list(results)
        self._output_types = [x._type if isinstance(x, Tensor) else None for x in results]
        numbers = {}
        for number, x in enumerate(results):
            if isinstance(x, Tensor) and x.dtype.category > 1 and x not in self._constant:
                if x in self._dirty and (x._base is not None or (x.is_leaf and x.requires_grad)):
                    raise RuntimeError(f"{self._function.__name__} may not change a view or a leaf in place")
                outputs[number] = x if x in self._dirty else x.detach()
                outputs[number]._edge = _Output(self, number)
                numbers[x] = number  # an output is saved by its number, as its edge would make a cycle
        self._saved, self._saved_for_forward = (
            [(None, None) if x is None else (x.detach().clone(), numbers.get(x, edge_of(x))) for x in tensors]
            for tensors in (self._to_save, self._to_push)
        )
        self._to_save, self._to_push, self._constant, self._dirty = (), (), set(), set()
        return outputs

    def backward(self, gradient: _Gradients, wanted: Sequence[bool]) -> Sequence[Any]:
        given: list[Any] = [gradient.get(number) for number in range(len(self._output_types))]
        for number, type in enumerate(self._output_types):
            if given[number] is None and type and self._materialize:
                given[number] = _zeros(type)
        if MODE.transposing and self._function.jvp:
            return _Tangents.apply(self, *given)
        answer = self._function.backward(self, *given)
        results = list(answer) if isinstance(answer, tuple) else [answer]
        parts = [x for x in results if isinstance(x, Tensor)]
        if MODE.transposing and parts and not any(x.requires_grad for x in parts):
            raise NotImplementedError(
                f"{self._function.__name__} needs a jvp method for the forward mode, as its backward method "
                "cannot be differentiated"
            )
        if len(results) < len(wanted) or any(extra is not None for extra in results[len(wanted) :]):
            raise RuntimeError(
                f"function {self.name()} returned an incorrect number of gradients (expected "
                f"{len(wanted)}, got {len(results)})"
            )
        return [
            (part if part.shape == type.shape else part.sum_to_size(type.shape)).to(type.dtype)
            if is_wanted and type and part is not None
            else None
            for part, type, is_wanted in zip(results, self._input_types, wanted, strict=False)
        ]


class Function:
    """Subclass it with static `forward` and `backward` methods, and call `apply`."""

    forward: Any
    backward: Any
    setup_context: Any = None
    jvp: Any = None  # without one, the forward mode differentiates `backward`

    @classmethod
    def apply(cls, *args: Any) -> Any:
        ctx = FunctionCtx(cls, args)
        with no_grad():
            result = cls.forward(*args) if cls.setup_context else cls.forward(ctx, *args)
            if cls.setup_context:
                cls.setup_context(ctx, args, result)
        if not any(ctx.needs_input_grad):
            return result
        return tuple(ctx._finish(result)) if isinstance(result, tuple) else ctx._finish([result])[0]


class _Tangents(Function):
    """Stands in for a call's backward pass, of which the forward mode needs only the derivative: `jvp`."""

    @staticmethod
    def forward(ctx: Any, call: FunctionCtx, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        ctx.call = call
        return tuple(map(_zeros, call._input_types))

    @staticmethod
    def backward(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        call = ctx.call
        saved, call._saved = call._saved, call._saved_for_forward
        try:
            answer = call._function.jvp(call, *tangents)
        finally:
            call._saved = saved
        return None, *(answer if isinstance(answer, tuple) else (answer,))
