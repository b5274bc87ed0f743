"""Sparse tensors in a trace, which knows each by its dense parts and its sizes."""

from __future__ import annotations

from typing import Any

from lissom.graph.node import type_of
from lissom.shapes.sizes import as_size
from lissom.sparse.pattern import Pattern
from lissom.sparse.tensor import SparseTensor
from lissom.tracing.holders import Holder


def visit(state: Any, x: SparseTensor, name: str, path: str, loose: bool) -> None:
    """Guards `x`, and for the time of the trace gives it a pattern with the trace's sizes."""
    if x.requires_grad or x._entries.requires_grad:
        state.trace.give_up(f"{path} is a sparse tensor that requires a gradient")
        return
    script = state.script
    script.require(f"{name}._edge is None and {name}._grad is None", f"{path} needs no gradient")
    holder = state._holder(Holder, vars(x), script.assign(f"{name}.__dict__"), path, named=True)
    state.distinct.append(name)
    fields = state.visit(x._pattern.fields(), script.assign(f"{name}._pattern.fields()"), path, loose)
    state.visit(x._entries, f"{name}._entries", f"{path}.values", loose)
    if script.open:
        pattern = Pattern.of(tuple(map(as_size, fields[0])), *fields[1:])
        shape = (*pattern.sizes, *x._entries._type.shape[1:])
        holder.given.update(_pattern=pattern, _type=type_of(x.dtype, shape, x.device))
        vars(x).update(holder.given)
