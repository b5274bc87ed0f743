"""`ls.explain`, `ls.profile` and the warning about loops that keep compiling."""

import itertools
import json
import shutil
import sys
import warnings
from xml.etree import ElementTree

import pytest
from oracle import no_compilation

import lissom as ls
import lissom.nn.functional as F
from lissom.graph.node import CLOCK
from lissom.runtime import causes, evaluate

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


@pytest.fixture(autouse=True)
def no_programs_yet(monkeypatch):
    causes.LATEST.clear()
    monkeypatch.setattr(evaluate, "_structures", {})


def data(*shape):
    return ls.tensor(ls.ones(shape).numpy())


def pooled(x):
    weights = x.sum(-1, keepdim=True).softmax(1)
    return (weights * x).sum(1)


def batch(width=8):
    return ls.nested.nested_tensor([[[1.0] * width] * n for n in (3, 1, 5)])


def test_a_lazy_tensor_shows_its_graph_kernels_code_and_lines_and_stays_lazy():
    data(1)  # the first run of a process also loads the thread pool
    with ls.source_lines():
        y = pooled(batch())
    launches = ls.counters().launches
    explanation = ls.explain(y)
    text = str(explanation)
    assert y.is_lazy and ls.counters().launches == launches
    assert "float32[n0, ragged0, 8]" in text and "float32[n0, 8]" in text
    assert f"test_explain.py:{pooled.__code__.co_firstlineno + 2}: return (weights * x).sum(1)" in text
    (kernel,) = explanation.kernels
    assert kernel.name == "sum x2, softmax, mul" and kernel.code.splitlines()[-1].strip() in text
    assert "define void @kernel" in kernel.lowered()
    with no_compilation():
        assert y.flatten().tolist() == pytest.approx([1.0] * 24)
    assert [kernel.name for kernel in ls.explain(y).kernels] == [kernel.name]
    assert "return (weights * x).sum(1)" in str(ls.explain(y))


def test_a_program_that_serves_two_lines_shows_each_tensor_its_own():
    x = data(3)
    with ls.source_lines():
        ls.sync(first := x.cos())
        ls.sync(second := x.cos())
    assert "first :=" in str(ls.explain(first)) and "first :=" not in str(ls.explain(second))


def test_a_settled_loop_notes_no_lines_and_explaining_starts_again():
    x = data(3)
    for _ in range(1100):
        y = x.tan()
    assert CLOCK.patience > 0 and "source_lines" in str(ls.explain(y))
    y = x.tan()
    assert "y = x.tan()" in str(ls.explain(y))


def test_explaining_changes_no_value(mode):
    def work(look):
        ls.manual_seed(0)
        w = ls.ones(4, requires_grad=True)
        x = look(ls.randn(5, 4))
        shared = x.numpy()
        look(x)[1].mul_(2)
        y = look(F.dropout(x * w, 0.5))
        kept = look(y[y > 0])
        look(kept.sum()).backward()
        return [look(t).tolist() for t in (x, y[1:], kept, w.grad, ls.rand(1))], shared.tolist()

    assert work(lambda x: (str(ls.explain(x)), x)[1]) == work(lambda x: x)


def test_each_kind_of_cause_is_named():
    x, wide, whole = data(2, 8), data(2, 9), ls.tensor([[1] * 8] * 2)
    graphs = [x.exp().sum(1), wide.exp().sum(1), whole.exp().sum(1), whole.exp().sum(0), whole.sin().sum(0)]
    found = [ls.explain(graph).cause for graph in graphs]
    assert "first time" in found[0]
    assert found[1] == "the guard `%0.shape[1] == 8` failed: %0.shape[1] is 9"
    assert "dtype of %0 (input) changed from float32 to int64" in found[2]
    assert "options of %2 (sum)" in found[3] and "from exp to sin" in found[4]
    assert "from float32 to int64" in [ls.explain(x.atan()), ls.explain(whole.atan())][1].cause
    held = x.exp()
    assert "variables hold" in ls.explain(held.sum(1)).cause == ls.explain().cause


def test_a_compiled_function_names_the_guard_behind_its_last_trace():
    @ls.compile
    def scaled(x):
        return x.exp() if x.shape[0] > 2 else x.sin()

    assert "traces: 0" in str(ls.explain(scaled))
    scaled(data(5))
    assert "first call" in str(ls.explain(scaled))
    result = scaled(data(2))
    explanation = ls.explain(scaled)
    assert "shape[0]" in explanation.cause and explanation.cause in str(explanation)
    assert "return x.exp() if" in str(explanation) and "float32[n0]" in str(explanation)
    assert [kernel.name for kernel in (*explanation.kernels, *ls.explain(result).kernels)] == ["sin"] * 2


def test_a_compiled_function_says_what_keeps_it_from_one_program():
    reads, filters, module = map(
        ls.compile, [lambda x: x * x.sum().item(), lambda x: x[x > 0], ls.nn.Linear(3, 2)]
    )
    assert [f(data(3)).shape for f in (reads, filters, module)] == [(3,), (3,), (2,)]
    assert "ran lazily" in str(ls.explain(reads))
    assert "gt(" in str(ls.explain(filters))
    assert any("linear" in kernel.name for kernel in ls.explain(module).kernels)


def test_what_has_no_program_says_so():
    assert "no program" in str(ls.explain(ls.tensor([1, 2])))
    with pytest.raises(TypeError, match="not str"):
        ls.explain("x")


def test_a_loop_that_keeps_compiling_warns_once_and_one_that_settles_does_not():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for size in range(30):
            pooled(data(2, size, size % 3)).tolist()
        assert not caught
        for length in range(25):
            x = ls.tensor([1.0])
            for _ in range(length + 1):
                x = x.neg()
            x.item()
            line = sys._getframe().f_lineno - 1
    (warning,) = caught
    assert (warning.category, warning.filename, warning.lineno) == (ls.RecompileWarning, __file__, line)
    assert "it has 11 nodes, not 10" in str(warning.message)


@needs_dot
def test_the_picture_keeps_text_as_text(tmp_path):
    odd = r'<script>"&amp;\N\l{a|b}]]>'
    path = tmp_path / "<b>&.py"
    path.write_text(f"y = x.exp()  # {odd}\x07\n")
    names = {"x": data(3)}
    with ls.source_lines():
        exec(compile(path.read_text(), path, "exec"), names)
    explanation = ls.explain(names["y"])
    explanation.save(tmp_path / "graph.svg")
    picture = ElementTree.parse(tmp_path / "graph.svg").getroot()
    shown = "".join(picture.itertext())
    assert odd in shown and "<b>&.py:1" in shown and "kernel 0" in shown
    assert "<svg" in (page := explanation._repr_html_()) and "<script" not in page


def test_a_profile_gives_each_kernels_time_bytes_operations_and_ops(tmp_path):
    x, w, table, ids = data(100, 64), data(32, 64), data(5000, 16), ls.tensor([1, 2, 3])
    F.linear(x, w).tolist()  # packs the weight
    with ls.profile() as profile:
        for _ in range(3):
            y = F.linear(x, w).relu()
            ls.sync(y)
        ls.sync(table[ids])
    ls.sync(x * 2)
    assert y.tolist() == [[64] * 32] * 100
    linear, *others = profile.kernels("operations")
    assert (linear.name, linear.calls) == ("linear, relu", 3) and linear.time > 0
    assert linear.nbytes == 3 * 4 * (100 * 64 + 32 * 64 + 100 * 32)
    assert linear.operations == pytest.approx(3 * 2 * 100 * 64 * 32, rel=0.03)
    assert max(kernel.nbytes for kernel in others) == 2 * 3 * 16 * 4 + 3 * 8  # the rows, not the table
    assert "linear, relu" in profile.table() and "mul" not in str(profile)
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events[:3]] == ["linear, relu"] * 3
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(events))


def test_attention_is_not_charged_for_the_layers_that_it_reads():
    x, w = data(2, 10, 64), data(64, 64)
    with ls.profile() as profile:
        heads = F.linear(x, w).unflatten(-1, (2, 32)).transpose(1, 2)
        ls.sync(F.scaled_dot_product_attention(heads, heads, heads))

    assert profile.events()[-1].name == "attention"
    assert profile.events()[-1].operations < 2 * 20 * 64 * 64
