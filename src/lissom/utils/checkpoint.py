"""Activation checkpointing: intermediate values are dropped, and computed again for the gradient.

A checkpoint ends a program, both ways. Within one program the compiler would notice that the two computations
are the same, and keep the first one's values after all.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import lissom as ls
from lissom.handles import casting


def _tracked(value: Any) -> bool:
    return isinstance(value, ls.Tensor) and value.requires_grad


def _parts(result: Any) -> list[Any]:
    """The members of a result, which may be tuples, lists and dicts within one another."""
    if not isinstance(result, (tuple, list, dict)):
        return [result]
    return [
        part for item in (result.values() if isinstance(result, dict) else result) for part in _parts(item)
    ]


def _replaced(result: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(result, dict):
        return type(result)({key: _replaced(item, replace) for key, item in result.items()})
    if isinstance(result, (tuple, list)):
        return getattr(result, "_make", type(result))([_replaced(item, replace) for item in result])
    return replace(result)


def _leaves(outputs: Sequence[ls.Tensor]) -> list[ls.Tensor]:
    """The leaves that `outputs` depend on, in a repeatable order."""
    found = {id(x): x for x in outputs if x.grad_fn is None}
    steps = list(dict.fromkeys(x.grad_fn for x in outputs if x.grad_fn is not None))
    seen = set(steps)
    for step in steps:
        if (leaf := getattr(step, "variable", None)) is not None:
            found[id(leaf)] = leaf
        for source, _ in step.next_functions:
            if source is not None and source not in seen:
                seen.add(source)
                steps.append(source)
    return list(found.values())


def _sync(values: Iterable[Any]) -> None:
    if tensors := [value for value in values if isinstance(value, ls.Tensor)]:
        ls.sync(*tensors)


class _Segment:
    """A call that can be made again, on the same random numbers and under the same autocast."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], same_random: bool) -> None:
        self.function, self.casts = function, casting.present()
        self.places = [place for place, arg in enumerate(args) if isinstance(arg, ls.Tensor)]
        self.args = [None if isinstance(arg, ls.Tensor) else arg for arg in args]
        self.random = dict(vars(ls.default_generator)) if same_random else {}

    def run(self, tensors: Sequence[ls.Tensor], detach: bool = True) -> tuple[list[ls.Tensor], Any]:
        """The call on detached arguments: those, and its result."""
        inputs = [x.detach().requires_grad_(x.requires_grad) if detach else x for x in tensors]
        args = list(self.args)
        for place, x in zip(self.places, inputs, strict=True):
            args[place] = x
        with ls.enable_grad(), casting.casting(self.casts):
            return inputs, self.function(*args)

    def gradients(self, saved: Sequence[ls.Tensor], grads: Sequence[ls.Tensor]) -> list[ls.Tensor | None]:
        """Those of `saved`, which are the tensor arguments and then the leaves that the function captured."""
        state: Any = vars(ls.default_generator)
        again = ls.is_grad_enabled()  # a checkpoint has detached the arguments, to differentiate this too
        present = dict(state)
        state.update(self.random)
        try:
            inputs, result = self.run(saved[: len(self.places)], not again)
        finally:
            if self.random:
                state.update(present)
        sources = [*inputs, *saved[len(inputs) :]]
        outputs, wanted = list(filter(_tracked, _parts(result))), list(filter(_tracked, sources))
        # Retained, because the function may have captured a value whose history others still need.
        found = iter(ls.autograd.grad(outputs, wanted, grads, True, again, allow_unused=True))
        return [next(found) if x.requires_grad else None for x in sources]


class Checkpoint(ls.autograd.Function):
    @staticmethod
    def forward(ctx: Any, segment: _Segment, values: list[ls.Tensor], *sources: ls.Tensor) -> Any:
        ctx.segment = segment
        ctx.save_for_backward(*sources)
        return tuple(values)

    @staticmethod
    def backward(ctx: Any, *grads: ls.Tensor) -> Any:
        segment, saved = ctx.segment, ctx.saved_tensors
        count = len(segment.places)

        def gradients(*parts: ls.Tensor) -> Any:
            return segment.gradients([*parts[:count], *saved[count:]], parts[count:])

        found = checkpoint(gradients, *saved[:count], *grads)
        _sync(found)
        return None, None, *found


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass. Parameters that it uses
    get their gradients as usual. `use_reentrant` changes nothing."""
    if not ls.is_grad_enabled():
        return function(*args, **kwargs)
    segment = _Segment(functools.partial(function, **kwargs), args, preserve_rng_state)
    tensors = [args[place] for place in segment.places]
    inputs, result = segment.run(tensors)
    outputs, own = list(filter(_tracked, _parts(result))), set(map(id, inputs))
    if not outputs:
        return result
    captured = [leaf for leaf in _leaves(outputs) if id(leaf) not in own]
    linked = iter(Checkpoint.apply(segment, [x.detach() for x in outputs], *tensors, *captured))
    result = _replaced(result, lambda part: next(linked) if _tracked(part) else part)
    del outputs  # and with them the history, whose saved values the program would have had to store
    _sync(_parts(result))
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]], segments: int, input: Any, **options: Any
) -> Any:
    """Runs `functions` in turn, in `segments` stretches of which all but the last are checkpointed."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"cannot divide {len(steps)} functions into {segments} segments")

    def run(stretch: Sequence[Callable[[Any], Any]], x: Any) -> Any:
        for step in stretch:
            x = step(x)
        return x

    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, steps[start : start + size], input, **options)
    return run(steps[last:], input)
