"""Integer products and `ls.quantize`: exact on extreme inputs, in every processor's instructions."""

import copy
import math
import pickle
import re

import numpy as np
import pytest
from oracle import no_compilation

import lissom as ls
from lissom import nn
from lissom.backends import cache
from lissom.backends.cpu import backend, kernel, machine
from lissom.compiler.plan import plan
from lissom.nn.quantized import MODES
from lissom.runtime.devices import BACKENDS

pytestmark = pytest.mark.filterwarnings("ignore:this line has compiled")

ERRORS = {"int16": 1e-3, "int8": 5e-2, "int8-weights": 1e-2}  # of a result's length, on dense rows


def layer_of(weight, mode):
    layer = nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight.data = ls.tensor(weight, dtype=ls.float32)
    return ls.quantize(layer, mode)


def extreme_rows(width):
    """Rows that line up with one another in every way that could overflow a sum."""
    rng, place = np.random.default_rng(width), np.arange(width)
    masks = [place >= 0, place < 1, place < 2, place < 7, place % 4 < 2, place % 128 < 3, place % 2 == 0]
    rows = np.array([*masks, rng.choice([-1, 1], width), rng.normal(size=width)], np.float32)
    return np.concatenate([rows, -rows])


def check_extreme_layers(modes, widths):
    for mode, width in ((mode, width) for mode in modes for width in widths):
        rows = extreme_rows(width)
        layer = layer_of(rows, mode)
        actual = layer(ls.tensor(rows)).numpy()
        with ls.backend("reference"):  # plain integer arithmetic
            np.testing.assert_allclose(actual, layer(ls.tensor(rows)).numpy(), rtol=1e-5, atol=1e-3)
        lengths = np.linalg.norm(rows, axis=1)
        assert (abs(actual - rows @ rows.T) <= 2 * ERRORS[mode] * np.outer(lengths, lengths)).all()


def check_exact_products(dtypes, shapes):
    rng = np.random.default_rng(0)
    for (left, right), (rows, inner, columns) in ((pair, shape) for pair in dtypes for shape in shapes):
        a, b = (
            rng.choice([np.iinfo(kind).min, np.iinfo(kind).max, 1], shape).astype(kind)
            for kind, shape in ((left, (rows, inner)), (right, (inner, columns)))
        )
        a[0], b[:, 0], b[:, -1] = np.iinfo(left).min, np.iinfo(right).min, np.iinfo(right).max
        expected = (a.astype(np.int64) @ b).astype(np.int32)
        for weight in (ls.tensor(b), ls.tensor(b.T.copy()).t().clone() | 0):  # packed, and not
            np.testing.assert_array_equal((ls.tensor(a).int() @ weight.int()).numpy(), expected)


def test_integer_products_are_exact():
    check_exact_products([(np.int8, np.int8), (np.int16, np.int16)], [(13, 1603, 35), (100, 64, 16)])
    check_exact_products([(np.uint8, np.int8), (np.int8, np.int16)], [(7, 45, 17)])


def test_a_sum_too_large_for_int32_is_an_error(mode):
    def product(inner):
        return ls._int_mm(ls.full((2, inner), -128, dtype=ls.int8), ls.full((inner, 2), -128, dtype=ls.int8))

    assert product(131071).tolist() == [[131071 << 14] * 2] * 2 and product(0).tolist() == [[0, 0]] * 2
    with pytest.raises(OverflowError, match="2147483648 does not fit"):
        product(131072).tolist()


@pytest.mark.parametrize("kind", MODES)
def test_no_row_overflows(kind):
    check_extreme_layers([kind], [384, 1701])


@pytest.mark.parametrize("kind", MODES)
def test_rows_of_any_magnitude_and_nan(kind, mode):
    rng = np.random.default_rng(1)
    weight, x = rng.normal(size=(20, 64)) / 64, rng.normal(size=(7, 64)).astype(np.float32)
    x *= np.array([1e-30, 1, 1e30, 0, 1, 1, 1], np.float32)[:, None]
    x[4, 3], x[5, 63], weight[2, 5] = math.nan, -math.inf, math.nan
    actual, expected = layer_of(weight, kind)(ls.tensor(x)).numpy(), x @ weight.T
    assert np.isnan(actual[4]).all() and np.isnan(actual[:, 2]).all() and not np.isfinite(actual[5]).any()
    actual, expected = (np.delete(part[[0, 1, 2, 3, 6]], 2, 1) for part in (actual, expected))
    assert (
        np.linalg.norm(actual - expected, axis=1) <= ERRORS[kind] * np.linalg.norm(expected, axis=1)
    ).all()


@pytest.mark.parametrize("kind", MODES[:2])
def test_a_matmul_and_attention_round_the_rows_that_they_make(kind):
    layers = ls.quantize(nn.ModuleList(nn.Linear(*pair) for pair in [(32, 144), (144, 48), (48, 48)]), kind)

    def run(lengths):
        rows = [np.random.default_rng(n).normal(size=(n, 32)).astype(np.float32) for n in lengths]
        heads = (
            layers[1](layers[0](ls.nested.nested_tensor(rows)).relu()).unflatten(-1, (3, 16)).transpose(1, 2)
        )
        attended = nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return layers[2](attended.transpose(1, 2).flatten(2)).values()

    with ls.no_grad():
        ls.sync(run([2, 4]))  # this draws the biases too
        ls.sync(run([3, 9]))
        kernels = ls.explain(run([3, 9])).kernels
        for maker in ("relu", "attention"):  # the square root is that of a row's length
            assert any(maker in k.name and "dot add" in k.code and "sqrt" in k.code for k in kernels)
        for lengths in (
            [5, 0, 40],
            [7, 0, 33] * 30 * ls.get_num_threads(),
            [300, 1, 411],
        ):  # few rows, many, and long ones
            with no_compilation():
                actual = run(lengths).numpy()
            with ls.backend("reference"):
                np.testing.assert_allclose(actual, run(lengths).numpy(), atol=ERRORS[kind] / 5)


@pytest.mark.parametrize("kind", MODES)
def test_a_model_on_ragged_rows(kind):
    plain = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 50), nn.GELU(), nn.Linear(50, 24))
    model = copy.deepcopy(plain)
    assert ls.quantize(model, kind) is model and ls.quantize(model, kind)[1].mode == kind

    def batch(*lengths):
        return ls.nested.nested_tensor(
            [np.random.default_rng(n).normal(size=(n, 24)) for n in lengths]
        ).float()

    results = []
    for module in (plain, model):
        y = module(batch(5, 0, 120)).values()
        y.square().sum().backward()
        results.append((y.detach(), module[0].weight.grad, module[1].bias.grad))
    for expected, actual in zip(*results, strict=True):
        assert (actual - expected).norm().item() < ERRORS[kind] * expected.norm().item()
    with ls.no_grad():
        model(batch(2, 3)).tolist()
        with no_compilation():
            model(batch(1, 200, 0)).tolist()


def test_rows_are_rounded_by_the_kernel_that_makes_them():
    norm, x = nn.LayerNorm(64), ls.tensor(np.ones((9, 64), np.float32))
    layers = ls.quantize(nn.ModuleList([nn.Linear(64, 32) for _ in range(2)]), "int8")
    with ls.no_grad():
        for _ in range(2):
            before, rows = ls.counters().launches, norm(x)
            ls.sync(*[layer(rows) for layer in layers])
    assert ls.counters().launches - before <= 3


def test_a_compiled_model_notices_the_change_and_is_replayed():
    model, x = nn.Sequential(nn.Linear(64, 32)), ls.tensor(np.ones((9, 64), np.float32))
    compiled = ls.compile(model.forward)
    with ls.no_grad():
        compiled(x)
        ls.quantize(model, "int8")
        assert compiled(x).equal(model(x)) and compiled.fallback is None


def test_state_and_casts():
    source, x = ls.quantize(nn.Linear(10, 4), "int16"), ls.randn(10)
    twin = ls.quantize(nn.Linear(10, 4), "int16")
    twin.load_state_dict(source.state_dict())
    expected = source(x).detach()
    assert twin(x).equal(expected) and pickle.loads(pickle.dumps(source))(x).equal(expected)
    assert (x @ source.weight.t() + source.bias).allclose(expected, atol=1e-3)
    assert twin.half()(x.half()).float().allclose(expected, atol=5e-3)
    with pytest.raises(RuntimeError, match="missing keys"):
        ls.quantize(nn.Linear(10, 4), "int8").load_state_dict(source.state_dict())
    with pytest.raises(RuntimeError, match="10 features"):
        source(ls.ones(3, 9))
    with pytest.raises(ValueError, match="already quantized"):
        ls.quantize(source, "int8")
    with pytest.raises(ValueError, match="must be one of"):
        ls.quantize(source, "int4")


OTHERS = {
    "vpdpbusd": ("x86_64-unknown-linux-gnu", "icelake-server", "+avx,+avx512f,+avx512bw,+avx512vnni"),
    "avx512.pmaddubs": ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f,+avx512bw"),
    "vpdpwssd.256": ("x86_64-unknown-linux-gnu", "alderlake", "+avx,+avx2,+avxvnni"),
    "ssse3.pmadd": ("x86_64-unknown-linux-gnu", "core2", "+sse2,+ssse3"),
    "sdot": ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon,+dotprod"),
}


def spelled_out(declaration):
    """A definition of a multiplying instruction in plain LLVM, from the manuals' descriptions."""
    result, lanes, bits, name, types = declaration.groups()
    lanes, types = int(lanes), types.split(", ")
    group = 4 if "sdot" in name or "busd" in name else 2
    narrow, wide = f"<{lanes * group} x i{int(bits) // group}>", f"<{lanes * group} x i32>"
    unsigned, total = "busd" in name or "ub" in name, f"<{lanes} x i32>"
    lines = [f"%s0 = bitcast {total} {'%p0' if len(types) == 3 else 'zeroinitializer'} to {total}"]
    for side, how in enumerate(("zext" if unsigned else "sext", "sext")):
        lines.append(f"%n{side} = bitcast {types[-1]} %p{len(types) - 2 + side} to {narrow}")
        lines.append(f"%w{side} = {how} {narrow} %n{side} to {wide}")
    lines.append(f"%m = mul {wide} %w0, %w1")
    for at in range(group):
        picks = ", ".join(f"i32 {lane * group + at}" for lane in range(lanes))
        lines.append(f"%t{at} = shufflevector {wide} %m, {wide} poison, {total} <{picks}>")
        lines.append(f"%s{at + 1} = add {total} %s{at}, %t{at}")
    lines.append(f"%r = {'trunc' if bits == '16' else 'bitcast'} {total} %s{group} to {result}")
    parameters = ", ".join(f"{kind} %p{number}" for number, kind in enumerate(types))
    return "\n".join(
        [f"define internal {result} @llvm.{name}({parameters}) {{", *lines, f"ret {result} %r", "}"]
    )


@pytest.mark.parametrize("instruction", OTHERS)
def test_other_processors(instruction, monkeypatch):
    """Their kernels compile for them, and give the right values here with their instructions spelled out."""
    other, write, cached, used = machine.Machine(*OTHERS[instruction]), kernel.source, cache.fetch, []

    def source(listing, host):
        text = write(listing, other)
        if not re.search(r"@llvm\.(x86|aarch64)", text):
            return write(listing, host) if " dot " not in listing.text else text
        used.append(instruction in text and other.compile(text))
        text = re.sub(r"declare (<(\d+) x i(\d+)>) @llvm\.((?:x86|aarch64)\S+)\((.*)\)", spelled_out, text)
        text = re.sub(r'call (<.*>) asm sideeffect "", "=.,0"\((.*)\)', r"freeze \2", text)
        return re.sub(r"@llvm\.(x86|aarch64)", r"@\1", text)

    def fetch(description, build):
        return build() if " dot " in description else cached(description, build)

    monkeypatch.setattr(kernel, "source", source)
    monkeypatch.setattr(cache, "fetch", fetch)
    monkeypatch.setattr(backend, "plan", lambda graph, _: plan(graph, other.target))
    monkeypatch.setitem(BACKENDS, ls.device("cpu"), backend.CpuBackend())
    check_extreme_layers(["int8", "int16"], [256])
    check_exact_products([(np.int8, np.int8)], [(3, 64, 20)])
    assert any(used)
