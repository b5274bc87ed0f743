"""The cases that PyTorch's operator database gives for an op, and variations on them."""

import functools
import itertools
import random
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from operator_table import DEPARTURES, LEFT_OUT
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

DTYPES = "float32 int64 bool float64 float16 bfloat16 uint8 int8 int16 int32 complex64 complex128"
FORMS = "function method inplace out"
KINDS = "plain noncontiguous special empty scalar error"


@dataclass
class Case:
    """One call. `kind` says how it was derived from sample `number`, and `form` how the op is spelled."""

    info: Any
    dtype: torch.dtype
    number: int
    kind: str
    form: str
    args: tuple
    kwargs: dict
    error: type[Exception] | None = None

    def __str__(self):
        shown = [*map(brief, self.args), *(f"{name}={brief(value)}" for name, value in self.kwargs.items())]
        return f"{self.info.full_name} #{self.number} {self.kind} {self.form} ({', '.join(shown)[:240]})"

    @property
    def departure(self):
        name = self.info.name.removeprefix("nn.functional.")
        return next((d for d in DEPARTURES if name in d.ops.split() and d.applies(self)), None)


def brief(value):
    if isinstance(value, torch.Tensor):
        shown = f"={value.tolist()}" if value.numel() == 1 else ""
        return f"{str(value.dtype)[6:]}{list(value.shape)}{shown}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(brief, value))}]"
    return repr(value)


def each(function, value):
    """`function` of every leaf. Unlike `tree_map`, it keeps a `torch.Size` as one of its own."""
    return tree_map(function, value, is_leaf=lambda part: isinstance(part, torch.Size))


def with_special_values(x):
    if not (x.is_floating_point() and x.numel()):
        return None
    flat = x.flatten().clone()
    places = random.Random(x.numel()).sample(range(x.numel()), min(3, x.numel()))
    flat[places] = torch.tensor([torch.nan, torch.inf, -torch.inf], dtype=x.dtype)[: len(places)]
    return flat.view(x.shape)


def derived(sample, kind):
    """The arguments of a sample, or of a variation on it. None if it has no such variation."""
    first = sample.input
    if kind == "noncontiguous":
        sample = sample.noncontiguous()
    args = (sample.input, *sample.args)
    if kind in ("plain", "error"):
        return args, sample.kwargs
    if not isinstance(first, torch.Tensor):
        return (args, sample.kwargs) if kind == "noncontiguous" and isinstance(first, list) else None
    if kind == "special":
        first = with_special_values(first)
        return None if first is None else ((first, *args[1:]), sample.kwargs)
    if kind == "noncontiguous":
        return args, sample.kwargs
    if not (first.ndim and first.numel()):
        return None

    def cut(x):
        if not isinstance(x, torch.Tensor):
            return x
        if kind == "empty" and x.shape[:1] == first.shape[:1]:
            return x[:0].clone()
        return x.flatten()[0].clone() if kind == "scalar" and x.shape == first.shape else x

    return each(cut, (args, sample.kwargs))


def forms_of(info):
    name = info.name.rpartition(".")[2]
    plain = "." not in info.name
    return {
        "function": True,
        "method": plain and info.method_variant is not None and callable(getattr(torch.Tensor, name, None)),
        "inplace": plain and info.inplace_variant is not None and hasattr(torch.Tensor, name + "_"),
        "out": info.supports_out,
    }


@functools.lru_cache(16)
def samples(place, dtype, seed):
    info = op_db[place]
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    return list(info.sample_inputs_func(info, "cpu", dtype, False))


def candidates(name, seed, dtypes, forms, kinds):
    """Each case of an op, with its sample in place of its arguments, which are costly to derive.
    Variations are tried as functions, and the other forms on plain samples."""
    for place, info in enumerate(op_db):
        if info.name != name or info.full_name in LEFT_OUT:
            continue
        has = forms_of(info)
        ways = [
            (kind, form)
            for kind, form in itertools.product(kinds, forms)
            if has[form] and kind != "error" and (form == "function" or kind == "plain")
        ]
        for dtype in (getattr(torch, dtype) for dtype in dtypes):
            if ways and dtype in info.supported_dtypes("cpu"):
                for number, sample in enumerate(samples(place, dtype, seed)):
                    yield from (((info, dtype, number, *way), sample, None) for way in ways)
        if "error" in kinds and info.error_inputs_func:
            for number, bad in enumerate(info.error_inputs_func(info, "cpu")):
                yield (info, torch.float32, number, "error", "function"), bad.sample_input, bad.error_type


def selection(name, count, seed=0, dtypes=DTYPES, forms=FORMS, kinds=KINDS):
    """`count` cases of an op, the same for the same seed, or all of them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lists = (words.replace(",", " ").split() for words in (dtypes, forms, kinds))
        found = list(candidates(name, seed, *lists))
    if count:
        random.Random(f"{name} {seed}").shuffle(found)
    cases = (Case(*head, *call, error) for head, sample, error in found if (call := derived(sample, head[3])))
    return list(itertools.islice(cases, count or None))
