"""Sorts the objects that a trace meets by what can be known of them."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import sys
import types
from typing import Any

import numpy as np

from lissom.tracing import code as codes

_SINGLE = (type(None), bool, type(...), type(NotImplemented))
VALUES = (int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype)
_FIXED = (
    dataclasses.Field,
    *(enum.Enum, types.CodeType, types.GenericAlias, types.UnionType, np.ufunc, type(np.sum)),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, type(collections.namedtuple("Pair", "first").first)),  # type: ignore[attr-defined]
)
_CONTAINERS = (object, tuple, list, dict, set, frozenset, collections.OrderedDict, collections.defaultdict)
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
}
# The native classes whose constructors have no effects.
HARMLESS = ("builtins", "collections", "functools", "itertools", "operator", "types", "numpy")
_NATIVE_PARTS = (types.WrapperDescriptorType, types.MethodDescriptorType, types.GetSetDescriptorType)


@functools.lru_cache(1024)
def is_native(kind: Any) -> bool:
    """Whether a class was not made by a `class` statement. An extension's flags would not tell."""
    return any(
        getattr(part, "__self__", None) is kind
        if type(part) is types.BuiltinFunctionType
        else type(part) in _NATIVE_PARTS
        and part.__objclass__ is kind
        and name not in ("__dict__", "__weakref__")
        for name, part in vars(kind).items()
    )


def is_engine(kind: type) -> bool:
    return codes.is_engine_file(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def is_transparent(kind: type) -> bool:
    """Whether all that an object of this class holds can be seen from Python."""
    return kind is types.SimpleNamespace or all(
        base in _CONTAINERS or not (is_native(base) or "weakref" in base.__module__) for base in kind.__mro__
    )


def is_constant(value: Any) -> bool:
    kind: Any = type(value)
    if kind in _SINGLE or kind is object or isinstance(value, _FIXED) or kind.__module__ == "typing":
        return True
    return isinstance(value, VALUES) and is_native(kind)
