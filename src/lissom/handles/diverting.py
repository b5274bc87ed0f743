"""How an op meets a tensor that has no dense value, at no cost to those that have one.

Reading a sparse tensor raises `NotDense`. The places where ops begin catch it and ask here for the op's
sparse form. An op that has none, or that reads its operands in some other way, lets the error through.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# What `lissom.sparse` offers. A function's form takes that function's arguments, and is found by its name. So
# is a recorded op's, or else by its class. That takes the op, its attrs or options, and its operands.
FUNCTION_FORMS: dict[str, Callable[..., Any]] = {}
OP_FORMS: dict[str | type, Callable[..., Any]] = {}


class NotDense(NotImplementedError):
    def __init__(self, what: str = "this operation") -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return f"{self.args[0]} does not take a sparse tensor; call to_dense() on it first"


def _divert(form: Callable[..., Any] | None, name: str, /, *args: Any, **keywords: Any) -> Any:
    if form is None:
        raise NotDense(f"{name}()") from None
    try:
        return form(*args, **keywords)
    except Exception as error:
        raise error from error.__cause__  # the refusal that led here is no part of its story


def divert_function(name: str, args: Any, keywords: dict[str, Any]) -> Any:
    return _divert(FUNCTION_FORMS.get(name), name, *args, **keywords)


def divert_op(op: Any, attrs: Any, operands: Any) -> Any:
    return _divert(OP_FORMS.get(op.name) or OP_FORMS.get(type(op)), op.name, op, attrs, *operands)
