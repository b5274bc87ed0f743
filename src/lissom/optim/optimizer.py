"""`Optimizer`: groups of parameters with their settings, and each parameter's state."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import lissom as ls
from lissom.graph.node import Node
from lissom.handles.reading import advance
from lissom.handles.recording import operand
from lissom.optim.rows import lookups
from lissom.optim.updates import BLEND, filled_like, numbers
from lissom.sparse import SparseTensor

Group = dict[str, Any]
State = dict[str, Any]
Params = Iterable[ls.Tensor] | Iterable[tuple[str, ls.Tensor]] | Iterable[Group]


def check_not_negative(**settings: Any) -> None:
    for name, value in settings.items():
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, not {value}")


class Optimizer:
    """The base of every optimiser. A subclass defines `step`."""

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, ls.Tensor):
            raise TypeError("an optimiser takes an iterable of tensors or of dicts, not one tensor")
        self.defaults = defaults
        self.state: defaultdict[ls.Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Adds `param_group["params"]`, whose other entries override the default settings."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters need a fixed order, so they cannot come as a set")
        params: list[Any] = [given] if isinstance(given, ls.Tensor) else list(given)
        if params and all(isinstance(entry, tuple) for entry in params):
            param_group["param_names"] = [name for name, _ in params]
            params = [parameter for _, parameter in params]
        for parameter in params:
            if not isinstance(parameter, ls.Tensor):
                raise TypeError(f"an optimiser updates tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
        known = {id(parameter) for parameter in self._parameters()}
        if len(known | set(map(id, params))) != len(known) + len(params):
            raise ValueError("some parameters appear more than once among the parameter groups")
        param_group["params"] = params
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)
        if params:  # pending initial values would make the first step a program of its own
            ls.sync(*params)

    def _parameters(self) -> list[ls.Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or fills them with zeros."""
        ls.nn.utils.zero_grads(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no step()")

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, with parameters named by number. Tensors are shared, not copied."""
        places = {parameter: place for place, parameter in enumerate(self._parameters())}
        return {
            "state": {places[p]: dict(state) for p, state in self.state.items() if p in places},
            "param_groups": [
                {**group, "params": [places[p] for p in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies in a saved state, matching parameters by order. A refused load changes nothing."""
        groups = copy.deepcopy(state_dict["param_groups"])
        counts, own = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if counts != own:
            raise ValueError(f"the saved groups hold {counts} parameters, but this optimiser's hold {own}")
        saved = state_dict["state"]
        places = [place for group in groups for place in group["params"]]
        state = {
            parameter: {name: _restored(name, value, parameter) for name, value in saved[place].items()}
            for place, parameter in zip(places, self._parameters(), strict=True)
            if place in saved
        }
        self.state = defaultdict(dict, state)
        self.param_groups = [
            {**old, **new, "params": old["params"]}
            for old, new in zip(self.param_groups, groups, strict=True)
        ]
        self._sync(state)

    def _sync(self, parameters: Iterable[ls.Tensor]) -> None:
        tensors = []
        for parameter in parameters:
            tensors.append(parameter)
            tensors += [x for x in self.state.get(parameter, {}).values() if isinstance(x, ls.Tensor)]
        if tensors:
            advance(*tensors)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _restored(name: str, value: Any, parameter: ls.Tensor) -> Any:
    if name == "step":  # PyTorch saves a tensor
        return int(value)
    if not isinstance(value, ls.Tensor):
        return copy.deepcopy(value)
    dtype = parameter.dtype if value.is_floating_point() else None
    return value.detach().to(device=parameter.device, dtype=dtype).clone()


class FusedOptimizer(Optimizer):
    """An optimiser whose step runs the pending forward pass, backward pass and update as one program.

    That also cuts a training loop at the same place each time round, so that one program serves every step.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient. `closure`, if given, is called first for the loss."""
        loss = None
        if closure is not None:
            with ls.enable_grad():
                loss = closure()
        with ls.no_grad():
            self._sync([parameter for group in self.param_groups for parameter in self._record(group)])
        return loss

    def _record(self, group: Group) -> list[ls.Tensor]:
        """Records the group's updates. No node outlives this call, or its buffer could not be overwritten."""
        decay = 0 if group.get("decoupled_weight_decay") else group.get("weight_decay", 0)
        penalty = numbers(-1 if group["maximize"] else 1, decay) if decay or group["maximize"] else None
        last, settings = None, list[Node]()  # neighbours at the same step share their numbers
        updated = []
        for parameter in group["params"]:
            grad = parameter.grad
            if grad is None:
                continue
            if parameter.dtype.is_complex:
                raise NotImplementedError("optimisers take real parameters; use view_as_real")
            gradient: Any
            if isinstance(grad, SparseTensor):
                self._check_sparse(decay)
                updated += lookups(parameter)
                update, gradient = self._update_rows, -grad if group["maximize"] else grad
            else:
                update, gradient = self._update, operand(grad)
                if penalty:
                    gradient = BLEND(gradient, operand(parameter), *penalty)
            state = self.state[parameter]
            step = self._advance(group, parameter, state)
            if last is None or step != last:
                last, settings = step, numbers(*self._settings(group, step))
            update(group, parameter, gradient, state, *settings)
            updated.append(parameter)
        return updated

    def _check_sparse(self, decay: float) -> None:
        if not hasattr(self, "_update_rows"):
            raise RuntimeError(
                f"{type(self).__name__} does not support sparse gradients; use SparseAdam, Adagrad or SGD"
            )
        if decay:
            raise RuntimeError(
                "weight_decay is not compatible with sparse gradients, as it changes every row"
            )

    def _advance(self, group: Group, parameter: ls.Tensor, state: State) -> int:
        """Makes any missing state, and gives the number of this step, from 1."""
        raise NotImplementedError

    def _settings(self, group: Group, step: int) -> Iterable[float]:
        """The numbers that `_update` takes at this step."""
        raise NotImplementedError

    _update: Callable[..., None]  # (group, parameter, gradient, state, *settings)
    _update_rows: Callable[..., None]  # the same for a sparse gradient, if the optimiser takes one


def counted(state: State, parameter: ls.Tensor, names: Iterable[str], initial: float = 0.0) -> int:
    """Gives `state` a tensor under each name that lacks one, and counts a step."""
    for name in names:
        if name not in state:
            state[name] = filled_like(parameter, initial)
    state["step"] = step = state.get("step", 0) + 1
    return step
