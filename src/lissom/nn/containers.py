"""Modules that hold other modules, or parameters, by position or by name."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

import lissom as ls
from lissom.nn.module import Module
from lissom.nn.parameter import Parameter


class _ModuleSequence(Module):
    """The list operations that `Sequential` and `ModuleList` share."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        return self._modules[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        kept = list(self)
        del kept[index]
        self._renumber(kept)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __add__(self, modules: Iterable[Module]) -> Self:
        return type(self)().extend(self).extend(modules)

    def append(self, module: Module) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        name = next(str(n) for n in itertools.count(len(self)) if str(n) not in self._modules)
        self.add_module(name, module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        if not isinstance(module, Module):
            raise TypeError(f"insert: expected a Module, not {type(module).__name__}")
        modules = list(self)
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        removed = self[key]
        del self[key]
        return removed

    def _slice(self, index: slice) -> Self:
        return type(self)().extend(list(self)[index])

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} modules")
        return list(self._modules)[index]

    def _renumber(self, modules: list[Module]) -> None:
        for name in list(self._modules):
            delattr(self, name)
        self.extend(modules)


class Sequential(_ModuleSequence):
    """Feeds each module's output to the next. Takes the modules, or one `OrderedDict` that names them."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input

    def _slice(self, index: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[index]))


class ModuleList(_ModuleSequence):
    """A list whose items count as submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _child_reprs(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            label = f"({start}):" if count == 1 else f"({start}-{start + count - 1}): {count} x"
            lines.append(f"{label} {text}")
            start += count
        return lines


class _Dictionary(Module):
    """The operations that `ModuleDict` and `ParameterDict` share."""

    def _members(self) -> dict[str, Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._members())

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        return self._members().keys()

    def values(self) -> ValuesView[Any]:
        return self._members().values()

    def items(self) -> ItemsView[str, Any]:
        return self._members().items()

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        for key, member in dict(members).items():
            self[key] = member

    def pop(self, key: str) -> Any:
        removed = self[key]
        delattr(self, key)
        return removed

    def clear(self) -> None:
        for key in list(self):
            del self[key]


class ModuleDict(_Dictionary):
    """A dictionary whose values count as submodules."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _members(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)


def _as_parameter(value: ls.Tensor | None) -> Parameter | None:
    return Parameter(value) if isinstance(value, ls.Tensor) and not isinstance(value, Parameter) else value


class ParameterList(Module):
    """A list whose items count as parameters. Plain tensors are made into parameters."""

    def __init__(self, values: Iterable[ls.Tensor] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int | slice) -> Any:
        return type(self)(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int, value: ls.Tensor) -> None:
        self.register_parameter(list(self._parameters)[index], _as_parameter(value))

    def append(self, value: ls.Tensor) -> Self:
        self.register_parameter(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[ls.Tensor]) -> Self:
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend


class ParameterDict(_Dictionary):
    """A dictionary whose values count as parameters. Plain tensors are made into parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            # The order of a plain dict's keys is PyTorch's, on which an optimiser's saved state depends.
            self.update(
                {key: parameters[key] for key in sorted(parameters)}
                if type(parameters) is dict
                else parameters
            )

    def _members(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, value: ls.Tensor) -> None:
        self.register_parameter(key, _as_parameter(value))
