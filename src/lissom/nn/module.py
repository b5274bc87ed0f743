"""`Module`: a tree of named parameters, buffers and submodules."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import lissom as ls
from lissom.nn import hooks, utils
from lissom.nn.parameter import Buffer, Parameter

_TABLES = ("_parameters", "_buffers", "_modules")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """The base of every layer and model. Subclasses call `super().__init__()` and define `forward`.

    Each member is held twice: in the instance's `__dict__`, so that `self.weight` is a plain attribute
    read, and in one of three tables, which give its kind and its order. `_put` keeps the two in step.
    """

    training: bool
    forward: Callable[..., Any]
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, ls.Tensor | None]
    _modules: dict[str, Any]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: list[hooks.Hook]
    _forward_hooks: list[hooks.Hook]
    _backward_pre_hooks: list[hooks.Hook]
    _backward_hooks: list[hooks.Hook]

    def __init__(self) -> None:
        self.__dict__.update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _unsaved_buffers=set(),
            _forward_pre_hooks=[],
            _forward_hooks=[],
            _backward_pre_hooks=[],
            _backward_hooks=[],
        )

    # Calling

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks or self._backward_hooks or self._backward_pre_hooks:
            return hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no forward()")

    forward = _no_forward  # assigned, so that type checkers let subclasses choose their own signature

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> hooks.RemovableHandle:
        """Call `hook(module, args)` before `forward`; a result other than None replaces the arguments."""
        return hooks.register(self._forward_pre_hooks, hooks.Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> hooks.RemovableHandle:
        """Call `hook(module, args, output)` after `forward`; a result other than None replaces the output."""
        return hooks.register(self._forward_hooks, hooks.Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> hooks.RemovableHandle:
        """Call `hook(module, grad_output)` once the outputs have their gradients; a result other than None
        replaces `grad_output`."""
        return hooks.register(self._backward_pre_hooks, hooks.Hook(hook, False), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> hooks.RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the positional arguments have their gradients; a
        result other than None replaces `grad_input`."""
        return hooks.register(self._backward_hooks, hooks.Hook(hook, False), prepend)

    # Adding and removing members

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._put("_parameters", name, value)
        elif isinstance(value, Module) and self._table_of(name) != "_parameters":
            self._put("_modules", name, value)
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif table := self._table_of(name):
            self._put(table, name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if table := self._table_of(name):
            del self.__dict__[table][name]
            self._unsaved_buffers.discard(name)
        object.__delattr__(self, name)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, or with None the place for one."""
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: ls.Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. Unless `persistent`, it is left out of `state_dict`."""
        self._register("_buffers", name, tensor)
        if persistent:
            self._unsaved_buffers.discard(name)
        else:
            self._unsaved_buffers.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child under this name."""
        self._register("_modules", name, module)

    register_module = add_module

    def _table_of(self, name: str) -> str | None:
        return next((table for table in _TABLES if name in self.__dict__.get(table, ())), None)

    def _register(self, table: str, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name cannot be empty or contain a dot: {name!r}")
        if name in self.__dict__ and self._table_of(name) != table:
            raise KeyError(f"attribute {name!r} already exists")
        self._put(table, name, value)

    def _put(self, table: str, name: str, value: Any) -> None:
        if table not in self.__dict__:
            raise AttributeError(f"cannot assign {name!r} before Module.__init__() has run")
        kind = {"_parameters": Parameter, "_buffers": ls.Tensor, "_modules": Module}[table]
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}")
        if hasattr(type(self), name):
            raise KeyError(f"attribute {name!r} already exists on {type(self).__name__}")
        if self._table_of(name) not in (None, table):
            delattr(self, name)
        self.__dict__[table][name] = self.__dict__[name] = value

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children with their names, each once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A tied one comes once."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ls.Tensor]]:
        """The buffers with their dotted names."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        """The direct children, each once."""
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimiser takes them. A tied one comes once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[ls.Tensor]:
        """The tensors that are state, but are not trained."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        return self._find("_modules", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return self._find("_parameters", target)

    def get_buffer(self, target: str) -> ls.Tensor:
        """The buffer with this dotted name."""
        return self._find("_buffers", target)

    def _find(self, table: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        found = owner.__dict__[table].get(name)
        if found is None:
            raise AttributeError(f"{type(owner).__name__} has no {name!r} among its {table[1:]}")
        return found

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, tensor in owner.__dict__[table].items():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets whether every module is training, which dropout and batch norm heed."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets `requires_grad` on every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or fills them with zeros."""
        utils.zero_grads(self.parameters(), set_to_none)

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move every tensor, and cast those that hold floats. A lone argument may be a dtype or a tensor."""
        if isinstance(device, ls.Tensor):
            device, dtype = device.device, device.dtype
        elif isinstance(device, ls.dtype):
            device, dtype = None, device
        if dtype is not None and not (isinstance(dtype, ls.dtype) and dtype.is_floating_point):
            raise TypeError(f"Module.to: dtype must be a floating-point dtype, not {dtype!r}")

        def convert(tensor: ls.Tensor) -> ls.Tensor:
            return tensor.to(device=device, dtype=dtype if tensor.dtype.is_floating_point else None)

        with ls.no_grad():
            for parameter in self.parameters():
                if (converted := convert(parameter)) is not parameter:
                    grad, parameter.grad = parameter.grad, None
                    parameter.data = converted  # the same object, for ties and for whoever else holds it
                    parameter.grad = None if grad is None else convert(grad)
            for module in self.modules():
                for name, buffer in module._buffers.items():
                    if buffer is not None:
                        module._put("_buffers", name, convert(buffer))
        return self

    def cpu(self) -> Self:
        """Moves every tensor to main memory."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Moves every tensor to a GPU."""
        return self.to(f"cuda:{device}" if isinstance(device, int) else device or "cuda")

    def half(self) -> Self:
        """Casts every tensor of floats to float16."""
        return self.to(ls.float16)

    def bfloat16(self) -> Self:
        """Casts every tensor of floats to bfloat16."""
        return self.to(ls.bfloat16)

    def float(self) -> Self:
        """Casts every tensor of floats to float32."""
        return self.to(ls.float32)

    def double(self) -> Self:
        """Casts every tensor of floats to float64."""
        return self.to(ls.float64)

    # Saving and loading

    def state_dict(
        self, *, destination: dict[str, ls.Tensor] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, ls.Tensor]:
        """Parameters and persistent buffers by dotted name. They share memory with the module's own."""
        state = OrderedDict() if destination is None else destination
        for key, _, _, tensor in self._saved_tensors():
            state[prefix + key] = tensor if keep_vars else tensor.detach()
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, ls.Tensor], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy the given tensors in or, with `assign`, adopt them. A refused load changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a mapping, not {type(state_dict).__name__}")
        slots = {key: (owner, name, tensor) for key, owner, name, tensor in self._saved_tensors()}
        missing = [key for key in slots if key not in state_dict]
        unexpected = [key for key in state_dict if key not in slots]
        loads = [(key, state_dict[key], *slot) for key, slot in slots.items() if key in state_dict]

        problems = []
        if strict and missing:
            problems.append(f"missing keys: {', '.join(missing)}")
        if strict and unexpected:
            problems.append(f"unexpected keys: {', '.join(unexpected)}")
        for key, new, _, _, old in loads:
            if not isinstance(new, ls.Tensor):
                problems.append(f"{key} is a {type(new).__name__}, not a Tensor")
            elif new.shape != old.shape:
                problems.append(f"size mismatch for {key}: got {tuple(new.shape)}, need {tuple(old.shape)}")
        if problems:
            raise RuntimeError(f"cannot load the state of {type(self).__name__}: {'; '.join(problems)}")

        with ls.no_grad():
            for _, new, owner, name, old in loads:
                if not assign:
                    old.copy_(new)
                elif name in owner._buffers:
                    owner._put("_buffers", name, new)
                else:
                    adopted = new if isinstance(new, Parameter) else Parameter(new, old.requires_grad)
                    adopted.requires_grad = old.requires_grad
                    owner._put("_parameters", name, adopted)
        return IncompatibleKeys(missing, unexpected)

    def _saved_tensors(self) -> Iterator[tuple[str, Module, str, ls.Tensor]]:
        """Each state entry's key, its owner, its name there, and the tensor."""
        for path, owner in self.named_modules(remove_duplicate=False):
            for name, tensor in (*owner._parameters.items(), *owner._buffers.items()):
                if tensor is not None and name not in owner._unsaved_buffers:
                    yield _join(path, name), owner, name, tensor

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows after the class's name."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in settings:
            return f"{type(self).__name__}({settings})"
        body = "\n".join([*settings.splitlines(), *children]).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"
