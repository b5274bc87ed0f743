"""Calls of every op on ragged tensors, for `ragged_database.py` to compare with a loop over rows.

An operand is spelled as its shape, then perhaps a colon and a kind of value (see `ragged_database.VALUES`).
In a shape, B is the batch, L, M and N are ragged sizes, and a digit is a regular size.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from operator_table import FAMILIES

RAGGED = "LMN"
SHAPES = ("BL", "BL3", "B3L", "BLM", "B2LM")
ACTIVATIONS = "elu gelu hardswish hardtanh leaky_relu logsigmoid mish relu silu softplus"
BINARY = """add atan2 clamp_max clamp_min complex copysign div eq fmax fmin fmod ge gt hypot isclose le
    logaddexp logical_and logical_or logical_xor lt maximum minimum mul ne polar pow remainder rsub sub
    true_divide xlogy"""
REDUCTIONS = """all amax amin aminmax any argmax argmin max mean median min nanmean nansum norm prod std
    std_mean sum var var_mean linalg.vector_norm logsumexp count_nonzero"""
LOSSES = """binary_cross_entropy binary_cross_entropy_with_logits huber_loss kl_div l1_loss mse_loss
    smooth_l1_loss"""


class Case(NamedTuple):
    """`call(library, *operands)` is run on the ragged operands, and the oracle says what it must give.

    - kept: what it gives on each row, as a batch of one
    - dropped: what it gives on each row, without the batch
    - packed: what it gives on the rows joined along the ragged dimension
    - moved: the rows that it picks out of a vector of row numbers
    - refused: an error
    """

    op: str
    text: str
    call: Callable[..., Any]
    operands: tuple[str, ...]
    dim: int | None = None
    oracle: str = "kept"
    short: Any = None  # for a row that PyTorch refuses: what the results are filled with, or "empty"
    row_call: Callable[..., Any] | None = None  # the oracle's call, if it is another

    @property
    def along(self):
        if self.dim is None:
            return None
        return "batch" if not self.dim else "ragged" if self.operands[0][self.dim] in RAGGED else "regular"

    def __str__(self):
        return f"{self.text} of {', '.join(self.operands)}" + (
            "" if self.dim is None else f" with d={self.dim}"
        )


CASES: list[Case] = []
NO_TENSOR = ("arange", "eye", "linspace")  # these take no tensor and no shape


def _function(text, dim):
    """`text` is an expression in the library T, its functional F, the dimension d and operands x, y, z."""
    code = compile(text, "<case>", "eval")

    def call(library, *operands):
        names = {
            "T": library,
            "F": library.nn.functional,
            "d": dim,
            **dict(zip("xyzw", operands, strict=False)),
        }
        return eval(code, names)

    return call


def add(op, text, *choices, dim=None, row=None, **options):
    """A case for each choice of operands, which are separated by spaces."""
    op = op if op in functools.reduce(list.__add__, FAMILIES.values()) else f"nn.functional.{op}"
    for operands in choices:
        row_call = row and _function(row, dim)
        CASES.append(
            Case(op, text, _function(text, dim), tuple(operands.split()), dim, row_call=row_call, **options)
        )


def along(op, text, operands="*", batch="refused", shapes=SHAPES, **options):
    """Cases for every dimension of every shape. In `operands`, * is the shape, and *2 has 2 along `d`."""
    for shape in shapes:
        for dim in range(len(shape)):
            spelled = operands
            for size in "12M":
                spelled = spelled.replace(f"*{size}", shape[:dim] + size + shape[dim + 1 :])
            if dim:
                add(op, text, spelled.replace("*", shape), dim=dim, **options)
            elif batch and "*M" not in operands:
                add(op, text, spelled.replace("*", shape), dim=0, oracle=batch)


def anywhere(op, text, operands="*", shapes=SHAPES, **options):
    add(op, text, *(operands.replace("*", shape) for shape in shapes), **options)


def _elementwise():
    special = {
        "addcdiv addcmul lerp": ("T.{}(x, y, z)", "* * *:unit"),
        "acos asin atanh erfinv log log10 log1p log2 logit rsqrt sqrt lgamma": ("T.{}(x)", "*:unit"),
        "acosh": ("T.acosh(x + 1)", "*:unit"),
        "bitwise_not": ("T.{}(x)", "*:int"),
        "clamp": ("T.clamp(x, y, y + 1)", "* *"),
        "imag real angle conj conj_physical resolve_conj sgn": ("T.{}(T.complex(x, y))", "* *"),
        "floor_divide": ("T.floor_divide(x, y).detach()", "* *:unit"),
        "masked_fill": ("x.masked_fill(y, 2.0)", "* *:bool"),
        "where": ("T.where(y, x, z)", "* *:bool *"),
    }
    spelled = {name: value for names, value in special.items() for name in names.split()}
    for name in FAMILIES["elementwise"]:
        if name in spelled:
            anywhere(name, spelled[name][0].format(name), spelled[name][1])
        elif name in BINARY.split() or name.startswith("bitwise"):
            kind = ":int" if name.startswith("bitwise") else ":unit"
            anywhere(name, f"T.{name}(x, y)", f"*{kind} *{kind}")
            for a, b in (("BL3", "B13"), ("3", "BL3"), ("BL1", "B1M")):
                add(name, f"T.{name}(x, y)", f"{a}{kind} {b}{kind}")
        else:
            anywhere(name, f"T.{name}(x)")
    for name in ACTIVATIONS.split():
        anywhere(name, f"F.{name}(x * 3)")
    for name in ["bfloat16", "bool", "double", "float", "half", "int", "long"]:
        anywhere(name, f"x.detach().{name}()")
    for name in ("ones", "zeros", "full"):
        fill = ", 7.0" * (name == "full")
        anywhere(name, f"T.{name}(x.shape{fill})")
        anywhere(f"new_{name}", f"x.new_{name}(x.shape{fill})")
        anywhere(f"{name}_like", f"T.{name}_like(x{fill})")


def _reductions():
    inf, nan = math.inf, math.nan
    on_empty = {"amax": -inf, "amin": inf, "aminmax": (inf, -inf), "argmax": -1, "argmin": -1}
    on_empty |= {"max": (-inf, -1), "min": (inf, -1), "median": (nan, -1)}
    for name in REDUCTIONS.split():
        operand = {"all": "*:bool", "any": "*:bool", "count_nonzero": "*:int", "prod": "*:near"}.get(
            name, "*"
        )
        for keep in ("", ", keepdim=True")[: 1 + (name != "count_nonzero")]:
            along(name, f"T.{name}(x, dim=d{keep})", operand, short=on_empty.get(name))
        if name != "logsumexp":
            anywhere(name, f"T.{name}(x)", operand, SHAPES[:3], oracle="packed", short=on_empty.get(name))
    for name in ("sum", "mean", "amax", "var", "logsumexp"):
        anywhere(name, f"T.{name}(x, (-2, -1))", shapes=SHAPES[1:], short=on_empty.get(name))
        add(name, f"T.{name}(x, (0, 1))", "BL3", oracle="packed", short=on_empty.get(name))
    along("norm", "T.norm(x, 3, d)")
    along("quantile", "T.quantile(x, 0.3, d)", short=nan)
    along("quantile", "T.quantile(x, 0.7, d, True, interpolation='higher')", short=nan)
    along("quantile", "T.quantile(x, y, d)", "* 4:unit", row="T.quantile(x, y, d).transpose(0, 1)", short=nan)
    anywhere("quantile", "T.quantile(x, 0.3)", shapes=SHAPES[:3], oracle="packed")
    anywhere(
        "allclose",
        "T.tensor([T.allclose(x, x + 1e-12), T.allclose(x, x + 1)])",
        shapes=SHAPES[:3],
        oracle="packed",
    )
    anywhere("equal", "T.tensor([T.equal(x, x * 1), T.equal(x, x + 1)])", shapes=SHAPES[:3], oracle="packed")
    for name in ("cummax", "cummin", "cumsum", "logcumsumexp", "softmax", "log_softmax"):
        along(name, f"T.{name}(x, d)")
    along("cumprod", "T.cumprod(x, d)", "*:near")
    along("diff", "T.diff(x, 1, d)")
    along("diff", "T.diff(x, 2, d, y, z)", "* *1 *")


def _views():
    for name in ("mT", "mH"):
        anywhere(name, f"x.{name}", shapes=SHAPES[1:])
    for name in ("T", "H"):
        anywhere(name, f"x.{name}", oracle="refused")
    anywhere("t", "x.t()", oracle="refused")
    anywhere("as_strided", "x.as_strided((1,), (1,))", oracle="refused")
    for name in ("atleast_1d", "atleast_2d", "clone"):
        anywhere(name, f"T.{name}(x)")
    anywhere("contiguous", "x.contiguous()")
    add("broadcast_tensors", "T.broadcast_tensors(x, y)", "BL1 B13", "BL1 B1M")
    add("broadcast_to", "x.broadcast_to(y.shape)", "BL1 BL3", "B13 BL3", "BL1 BLM")
    add("expand", "x.expand(-1, -1, 3)", "BL1")
    add("expand_as", "x.expand_as(y)", "BL1 BL3", "B13 BL3", "BL1 BLM")
    along("cat", "T.cat([x, x * 2], d)", batch=None)
    along("cat", "T.cat([x, y, x, y], d)", "* *2", batch=None)
    along("cat", "T.cat([x, y], d)", "* *M", shapes=SHAPES[:3])
    anywhere("cat", "T.cat([x, x], d)", dim=0, oracle="moved")
    along("stack", "T.stack([x, x * 2], d)")
    anywhere("hstack", "T.hstack([x, x * 2])")
    anywhere("vstack", "T.vstack([x, x])", oracle="moved")
    along("chunk", "x.chunk(1, d)", batch="moved")
    along("split", "x.split(2000, d)", batch="moved")
    along("tensor_split", "x.tensor_split([1, 3], d)", batch="moved")
    along("tensor_split", "x.tensor_split(2, d)", batch="moved")
    along("narrow", "x.narrow(d, 0, 1)", batch="moved")
    along("select", "x.select(d, -1)", batch="moved")
    add("unbind", "x.unbind(d)", "BL3", dim=2)
    add("unbind", "x.unbind(d)", "BL3", dim=0, oracle="moved")
    add("unbind", "x.unbind(d)", "BL3", dim=1, oracle="refused")
    along("unfold", "x.unfold(d, 2, 1)", short="empty")
    along("unfold", "x.unfold(d, 2, 3)", short="empty")
    along("flip", "x.flip(d)", batch="moved")
    along("roll", "x.roll(2, d)", batch="moved")
    along("roll", "x.roll(-5, d)", batch="moved")
    anywhere("roll", "x.roll(4)")
    along("repeat", "x.repeat([1 + 2 * (i == d) for i in range(x.ndim)])", batch="moved")
    along("tile", "x.tile([2] + [1] * (x.ndim - 1 - d))", batch="moved")
    along("repeat_interleave", "x.repeat_interleave(2, d)", batch="moved")
    add(
        "repeat_interleave",
        "x.repeat_interleave(y, d)",
        "BL BL:int",
        "BL3 BL:int",
        "BLM BL:int",
        dim=1,
        row="x.repeat_interleave(y[0], d)",
    )
    add("repeat_interleave", "x.repeat_interleave(y, d)", "BL3 3:int", dim=2)
    add("repeat_interleave", "T.repeat_interleave(x)", "BL:int", oracle="dropped")
    along("transpose", "x.transpose(d, -1)")
    along("movedim", "x.movedim(d, -1)")
    along("permute", "x.permute([*range(d), *range(x.ndim - 1, d - 1, -1)])")
    add("cross", "T.cross(x, y, d)", "BL3 BL3", dim=0, oracle="refused")
    along("unsqueeze", "x.unsqueeze(d)")
    along("squeeze", "x.squeeze(d)", shapes=["B3L1"], batch=None, row="x.squeeze(d) if d == 3 else x")
    add("flatten", "x.flatten(2)", "BL23")
    add("flatten", "x.flatten(0, 1)", "BL3", oracle="packed")
    anywhere("ravel", "x.ravel()", shapes=SHAPES[:2], oracle="packed")
    add("unflatten", "x.unflatten(d, (2, -1))", "BL6", dim=2)
    anywhere("flatten", "x.flatten(1)")
    for name in ("reshape", "view"):
        add(name, f"x.{name}(len(x), -1, 3, 2)", "BL6", row="x.reshape(1, x.shape[1], 3, 2)")
        add(f"{name}_as", f"x.{name}_as(y)", "BL6 BL23")
    add("view_as_complex", "T.view_as_complex(x.contiguous())", "BL2")
    anywhere("view_as_real", "T.view_as_real(T.complex(x, y))", "* *")
    add("meshgrid", "T.meshgrid(x, y, indexing='ij')", "BL BM", oracle="dropped")
    add("sum_to_size", "x.sum_to_size(y.shape)", "BL3 BL1", "BL3 B13", "BLM B1M")
    for offset in (0, 1, -2):
        for name in ("tril", "triu"):
            anywhere(name, f"x.{name}({offset})", shapes=SHAPES[1:])
        anywhere("diagonal", f"x.diagonal({offset}, -2, -1)", shapes=SHAPES[1:])
        anywhere("diag_embed", f"x.diag_embed({offset})", shapes=SHAPES[:3])
        anywhere("diag", f"x.diag({offset})", shapes=SHAPES[:4], oracle="dropped")
    add("diag_embed", "x.diag_embed(1, 3, 1)", "B3L", "BL3")
    anywhere("trace", "x.trace()", shapes=SHAPES[1:4], oracle="dropped")


def _indexing():
    for part in ("slice(1, 3)", "slice(-2, None)", "slice(None, None, 2)", "0"):
        along("__getitem__", f"x[(slice(None),) * d + ({part},)]", batch="moved")
    along("__getitem__", "x[(slice(None),) * d + (y,)]", "* 4:low", batch="moved")
    along("argsort", "T.argsort(x, dim=d, stable=True)", "*:int")
    along("sort", "T.sort(x, d)")
    along("sort", "T.sort(x, dim=d, descending=True, stable=True)", "*:int")
    for largest in (True, False):
        along("topk", f"T.topk(x, 2, d, {largest})", row=f"T.topk(x, min(2, x.shape[d]), d, {largest})")
    along("kthvalue", "T.kthvalue(x, 2, d)")
    for name in ("nonzero", "argwhere"):
        anywhere(name, f"T.{name}(x)", "*:bool", oracle="dropped")
    anywhere("masked_select", "x.masked_select(y)", "* *:bool", oracle="dropped")
    anywhere("masked_scatter", "x.masked_scatter(y, z)", "* *:bool *")
    add("bincount", "T.bincount(x, minlength=2)", "BL:int", oracle="dropped")
    add("bincount", "T.bincount(x, y.detach()).double()", "BL:int BL", oracle="dropped")
    anywhere("bucketize", "T.bucketize(x, y.sort().values)", "* 5")
    add(
        "searchsorted",
        "T.searchsorted(x.sort().values, y)",
        "BL BM",
        "BL B3",
        "B5 BL",
        "5 BL3",
        "B2L B2M",
        "BL5 BL3",
    )
    add("searchsorted", "T.searchsorted(x, y, right=True, sorter=x.argsort())", "BL:int BM:int")
    anywhere("isin", "T.isin(x, y)", "*:int 2:int")
    anywhere("isin", "T.isin(x, y)", "*:int BN:int")
    add("isin", "T.isin(x, y, invert=True)", "BL:int BM2:int")
    for name in ("unique", "unique_consecutive"):
        text = f"T.{name}(x, return_inverse=True, return_counts=True"
        anywhere(name, f"{text})", "*:int", oracle="dropped")
        along(name, f"{text}, dim=d)", "*:bit", oracle="dropped", row=f"{text}, dim=d - 1)", short="any")
    for index in ("*:index", "*2:low"):
        along("gather", "x.gather(d, y)", f"* {index}")
        along("take_along_dim", "x.take_along_dim(y, d)", f"* {index}", row="x.gather(d, y)")
        values = index.partition(":")[0]
        along("scatter", "x.scatter(d, y, 2.0)", f"* {index}")
        along("scatter_add", "x.scatter_add(d, y, z)", f"* {index} {values}")
        for how in ("prod", "mean", "amax"):
            along("scatter_reduce", f"x.scatter_reduce(d, y, z, {how!r})", f"* {index} {values}:near")
    along("gather", "x.gather(d, y)", "* *M:low", shapes=SHAPES[:3])
    along("scatter", "x.scatter(d, x.argsort(d), y)", "* *")
    add("gather", "x.gather(d, y)", "B5 BL:index", "B53 BL3:index", dim=1)
    add("scatter_add", "x.scatter_add(d, y, z)", "B5 BL:index BL", "B53 BL3:index BL3", dim=1)
    along("index_select", "x.index_select(d, y)", "* 4:low", batch="moved")
    along("index_select", "x.index_select(d, y)", "* BN:low", batch=None, row="x.index_select(d, y[0])")
    along("index_add", "x.index_add(d, y, z)", "* 2:low *2", batch=None)
    along("index_copy", "x.index_copy(d, T.tensor([1, 0]), y)", "* *2", batch=None)
    along("index_fill", "x.index_fill(d, y, 2.0)", "* 2:low", batch=None)
    add(
        "index_add",
        "x.index_add(d, y, z)",
        "BL3 BM:low BM3",
        "B43 BM:low BM3",
        dim=1,
        row="x.index_add(d, y[0], z)",
    )
    add("index_fill", "x.index_fill(d, y, 2.0)", "BL3 BM:low", dim=1, row="x.index_fill(d, y[0], 2.0)")
    every = "T.arange(len(x)).flip(0)"
    anywhere("index_add", f"x.index_add(d, {every}, y.flip(0))", "* *", dim=0)
    anywhere("index_copy", f"x.index_copy(d, {every}, y.flip(0))", "* *", dim=0)
    anywhere("index_fill", f"x.index_fill(d, {every}, 2.0)", dim=0)
    add("index_put", "x.index_put((T.arange(len(x)), y), z)", "BL B:low B", "BL3 B:low B3")
    anywhere("index_put", "x.index_put((y,), T.tensor(2.0, dtype=x.dtype))", "* *:bool")
    anywhere("take", "x.take(y)", "* BN:low", oracle="dropped")
    add("take", "x.take(y)", "5 BL:low")
    anywhere("take", "x.take(y)", "* 3:low", SHAPES[:3], oracle="packed")


def _products():
    matrices = ("BL3 34", "BL3 B3M", "B3L BL4", "BLM BMN", "BLM BM3", "43 B3L")
    add(
        "matmul",
        "x @ y",
        *matrices,
        "BL3 B34",
        "BL3 3",
        "BL23 34",
        "B2L3 B23M",
        "B2LM B2M3",
        "BLM3 34",
        "3 B3L",
    )
    add("matmul", "x @ y", "BL BL", "BL BL3", "B3L BL", "BLM BM", oracle="dropped")
    add("matmul", "x @ y.transpose(1, 2)", "BL3 BM3", "BL3 BL3")
    add("mm", "T.mm(x, y)", *matrices, oracle="dropped")
    add("mv", "T.mv(x, y)", "BL3 3", "B3L BL", "BLM BM", oracle="dropped")
    add("dot", "T.dot(x, y)", "BL BL", oracle="dropped")
    add("outer", "T.outer(x, y)", "BL BM", "BL 3", "3 BL", oracle="dropped")
    add("addmm", "T.addmm(x, y, z, alpha=2)", "4 BL3 34", "BL4 BL3 34", "BLM BL3 B3M", oracle="dropped")
    add("bmm", "T.bmm(x, y)", "BL3 B34", "BL3 B3M", "B3L BL4", "BLM BMN")
    add("baddbmm", "T.baddbmm(x, y, z, beta=2)", "BL4 BL3 B34", "BLM BL3 B3M", "4 B3L BL4")
    add(
        "inner", "T.inner(x, y)", "BL BL", "BL3 BM3", "BL3 43", "43 BL3", "B3L B2L", "BL3 3", oracle="dropped"
    )
    add("tensordot", "T.tensordot(x, y, 1)", "BL3 34", "BL3 324")
    add("tensordot", "T.tensordot(x, y, 2)", "BL23 234")
    for ours, theirs, operands in (
        ("[2], [2]", "[1], [1]", "BL3 BM3"),
        ("[1, 2], [1, 2]", "[0, 1], [0, 1]", "BL3 BL3"),
        ("[1], [1]", "[0], [0]", "BL3 BLM"),
    ):
        add(
            "tensordot",
            f"T.tensordot(x, y, ({ours}))",
            operands,
            oracle="dropped",
            row=f"T.tensordot(x, y, ({theirs}))",
        )
    add("tensordot", "T.tensordot(x, y, ([0, 1], [0, 1]))", "BL3 BL4", oracle="packed")
    for equation, operands in {
        "blc,cd->bld": "BL3 34",
        "cd,blc->bdl": "34 BL3",
        "blc,bmc->blm": "BL3 BM3",
        "blc,bld->bcd": "BL3 BL4",
        "blc,blc->b": "BL3 BL3",
        "blc,blc->bl": "BL3 BL3",
        "bl,blc->bc": "BL BL3",
        "blhd,bmhd->bhlm": "BL23 BM23",
        "bhlm,bmhd->blhd": "B2LM BM23",
        "blc,bmhc->blmh": "BL3 BM23",
        "blm,blm->b": "BLM BLM",
        "blc,bc->bl": "BL3 B3",
        "bl,bm->blm": "BL BM",
        "blc,cd,bmd->blm": "BL3 34 BM4",
        "c,d,blc->bld": "3 4 BL3",
        "...c,cde->...de": "BL3 324",
        "blc->bc": "BL3",
        "bll->bl": "BLL",
    }.items():
        add("einsum", f"T.einsum({equation!r}, {', '.join('xyz'[: len(operands.split())])})", operands)
    add("einsum", "T.einsum('blc,bld->cd', x, y)", "BL3 BL4", oracle="packed")
    add("einsum", "T.einsum('blc,cd->d', x, y)", "BL3 34", oracle="packed")
    for p in (1, 2, 3):
        add("cdist", f"T.cdist(x, y, {p})", "BL3 BM3", "BL3 B43", "BL3 43", "43 BL3", "B2L B3L")
    add("cross", "T.cross(x, y, d)", "BL3 BL3", "BL3 B13", dim=2)
    add("cross", "T.cross(x, y, d)", "B3L B3L", dim=1)
    add("cross", "T.cross(x, y, d)", "B3L B3L", dim=2, oracle="refused")
    add("linear", "F.linear(x, y, z)", "BL3 43 4", "BL23 43 4", "BLM3 43 4", "B2L3 43 4")


def _windows():
    for options in ("", ", padding=1", ", stride=2, padding=2, dilation=2", ", padding='same'"):
        add("conv1d", f"F.conv1d(x, y, z{options})", "B3L 433 4", "B3L 431 4", dim=2, short="empty")
        add(
            "conv2d",
            f"F.conv2d(x, y, z{options})",
            "B3LM 4333 4",
            "B3L5 4323 4",
            "B35L 4311 4",
            dim=2,
            short="empty",
        )
    add("conv1d", "F.conv1d(x, y, padding=1, groups=2)", "B4L 623", "B2L 213", dim=2, short="empty")
    add("conv2d", "F.conv2d(x, y, padding=1, groups=2)", "B4LM 6233", "B2LM 2133", dim=2, short="empty")
    add("conv1d", "F.conv1d(x, y)", "BL35 432", dim=3, oracle="dropped")
    add("conv2d", "F.conv2d(x, y)", "BL345 4322", dim=3, oracle="dropped")
    add("conv1d", "F.conv1d(x, y)", "BL3 432", oracle="refused")
    for count, shapes in ((1, ("B3L", "BL5", "BL", "BLM")), (2, ("B2LM", "BLM", "BL5", "BL45"))):
        pools = {"max": ["2", "3, 2, 1", "3, 2, 0, 1, True", "3, 1, 1, 2, return_indices=True"]}
        pools["avg"] = ["2", "3, 2, 1", "3, 2, 1, True", "3, 1, 1, False, False"]
        pools["adaptive_avg"] = ["1", "3"] + ["(None, 2)"] * (count - 1)
        for kind, arguments in pools.items():
            for shape in shapes:
                dim = max(range(len(shape) - count, len(shape)), key=lambda dim: shape[dim] in RAGGED)
                for argument in arguments:
                    name = f"{kind}_pool{count}d"
                    add(
                        name,
                        f"F.{name}(x, {argument})",
                        shape,
                        dim=dim,
                        short=math.nan if kind[1] == "d" else "empty",
                    )
    amounts = "[0, 0] * (x.ndim - 1 - d) + "
    along("pad", f"F.pad(x, {amounts}[2, 1], value=7.0)")
    along("pad", f"F.pad(x, {amounts}[-1, 2])")
    for mode in ("reflect", "replicate", "circular"):
        add("pad", f"F.pad(x, (1, 1), {mode!r})", "B3L", dim=2)
        add("pad", f"F.pad(x, (1, 0, 0, 1), {mode!r})", "B2LM", dim=2)


def _layers():
    along("glu", "F.glu(x.repeat_interleave(2, d).cumsum(d) if d else x, d)")
    along("normalize", "F.normalize(x, dim=d)")
    along("cosine_similarity", "F.cosine_similarity(x, y, d)", "* *")
    add("layer_norm", "F.layer_norm(x, y.shape, y, z)", "BL3 3 3", "BL23 23 23", "BLM3 3 3", dim=None)
    add("rms_norm", "F.rms_norm(x, y.shape, y)", "BL3 3", "BL23 23", "BLM3 3")
    add(
        "group_norm",
        "F.group_norm(x, 2, y, z)",
        "B4L 4 4",
        "B4LM 4 4",
        "B4L3 4 4",
        row="T.group_norm(x, 2, y, z) if x.numel() else x",
    )
    add("batch_norm", "F.batch_norm(x, y.detach(), z.detach(), w)", "B3L 3 3:unit 3", "B3LM 3 3:unit 3")
    add("batch_norm", "F.batch_norm(x, None, None, y, z, True).pow(3).sum()", "B3L 3 3", oracle="packed")
    anywhere("embedding", "F.embedding(x, y)", "*:int 53")
    anywhere("one_hot", "F.one_hot(x, 5)", "*:int")
    for mode in ("sum", "mean", "max"):
        add(
            "embedding_bag",
            f"F.embedding_bag(x, y, mode={mode!r})",
            "BL:int 53",
            short=0,
            row=f"F.embedding_bag(x[0], y, T.tensor([0]), mode={mode!r})",
        )
    for options in ("", ", is_causal=True"):
        text = f"F.scaled_dot_product_attention(x, y, z{options})"
        add("scaled_dot_product_attention", text, "B2L4 B2L4 B2L3", "B2L4 B2M4 B2M3")
    for name in LOSSES.split():
        anywhere(name, f"F.{name}(x, y, reduction='none')", "*:unit *:unit")
        anywhere(name, f"F.{name}(x, y)", "*:unit *:unit", SHAPES[:3], oracle="packed")
    for name in ("cross_entropy", "nll_loss"):
        each = f"F.{name}(x, y, reduction='none')"
        add(
            name, each, "BL5 BL:int", "BLM5 BLM:int", row=each.replace("(x", "(x.movedim(-1, 1).contiguous()")
        )
        add(name, each, "B5L BL:int", "BL B:low")
        add(
            name,
            f"F.{name}(x, y, z.detach())",
            "BL5 BL:int 5:unit",
            oracle="packed",
            row=f"F.{name}(x[0], y[0], z.detach())",
        )
    add("cross_entropy", "F.cross_entropy(x, y, reduction='none', label_smoothing=0.1)", "BL B:low")


for _family in (_elementwise, _reductions, _views, _indexing, _products, _windows, _layers):
    _family()
