"""Lissom functions and modules inside PyTorch."""

import copy

import pytest
import torch
from oracle import no_compilation
from torch.testing import assert_close

import lissom as ls
from lissom.torch_bridge import from_torch, to_torch, wrap


def jagged(lengths, width=4):
    values = torch.randn(sum(lengths), width, requires_grad=True)
    return values, torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, *lengths]).cumsum(0))


def pool(x, w):
    return ((x * w).sum(-1, keepdim=True).softmax(-2) * x).sum(-2)


def test_jagged_tensors_share_memory_both_ways():
    values, theirs = jagged([2, 0, 3])
    mine = from_torch(theirs)
    assert mine.tolist() == [row.tolist() for row in theirs.unbind()]
    mine[2] = 7
    back = to_torch(mine)
    assert (values[2:] == 7).all() and back.values().data_ptr() == values.data_ptr()
    assert back.layout is torch.jagged and back.offsets().tolist() == [0, 2, 2, 5]


def test_other_nested_layouts():
    dense = torch.arange(24.0).view(2, 4, 3)
    for theirs in (
        jagged([2, 1])[1].transpose(1, 2),
        torch.nested.narrow(dense, 1, torch.tensor([1, 0]), torch.tensor([2, 3]), layout=torch.jagged),
        torch.nested.nested_tensor([dense[0], dense[1, :1]]),
    ):
        rows = [row.tolist() for row in theirs.unbind()]
        assert from_torch(theirs).tolist() == rows
        assert [row.tolist() for row in to_torch(from_torch(theirs)).unbind()] == rows
        assert [row.tolist() for row in wrap(lambda x: x + 0)(theirs).unbind()] == rows


def test_gradients_of_ragged_pooling_with_no_copy_and_no_new_compilation():
    w, wrapped = torch.randn(4, requires_grad=True), wrap(pool)

    def check(lengths):
        values, x = jagged(lengths)
        actual, expected = wrapped(x, w), torch.stack([pool(row, w) for row in values.split(lengths)])
        assert_close(actual, expected)
        for a, b in zip(
            *[torch.autograd.grad(y.square().sum(), (values, w)) for y in (actual, expected)], strict=True
        ):
            assert_close(a, b, atol=1e-4, rtol=1e-4)

    check([3, 1, 5])
    check([2, 7])
    with no_compilation():
        check([4, 0, 9, 1])
    big = torch.randn(1 << 16, requires_grad=True)
    before = ls.counters().live_bytes
    total = wrap(lambda x: (x * x).sum())(big)
    assert total.requires_grad and ls.counters().live_bytes < before + big.nbytes


def test_containers_other_values_and_outputs_without_gradients():
    @wrap
    def split(pair, *, scale):
        a, b = pair["both"]
        return {"product": a * b * scale, "best": a.argmax(), "same": a, "note": "text", "fixed": b.detach()}

    a, b = (torch.randn(3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    result = split({"both": [a, b]}, scale=2)
    assert (result["note"], result["best"], result["fixed"].requires_grad) == ("text", a.argmax(), False)
    assert result["same"].data_ptr() != a.data_ptr()
    assert torch.autograd.gradcheck(lambda a, b: split({"both": (a, b)}, scale=2)["product"], (a, b))


def test_a_jagged_result_adds_to_its_input():
    values, x = jagged([2, 3])
    (wrap(lambda x: x.softmax(1) * x)(x) + x).values().sum().backward()
    expected = sum((row.softmax(0) * row + row).sum() for row in values.split([2, 3]))
    assert_close(values.grad, torch.autograd.grad(expected, values)[0])


def test_a_module_trains_with_pytorchs_optimiser():
    def layers(nn):
        return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 4))

    inner, oracle = layers(ls.nn), layers(torch.nn)
    for model in (inner, oracle):
        model[3].weight = model[0].weight
    wrapped, x = wrap(inner), torch.randn(6, 4)
    wrapped.load_state_dict(oracle.state_dict())
    for model in (wrapped, oracle):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            (model(x) - x).square().mean().backward()
            optimizer.step()
    assert_close(dict(wrapped.state_dict()), dict(oracle.state_dict()))
    assert_close(to_torch(inner[0].weight), oracle[0].weight.detach())
    assert_close(copy.deepcopy(wrapped).double().eval()(x.double()), oracle.double().eval()(x.double()))


def test_a_later_write_changes_nothing_that_was_kept():
    kept, x = [], torch.ones(3, requires_grad=True)
    y = wrap(lambda x: (kept.append(x * 2), x * x)[1])(x)
    with torch.no_grad():
        x.zero_()
    assert kept[0].tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_write_to_a_result_does_not_spoil_the_backward_pass():
    x = torch.randn(3, requires_grad=True)
    wrap(ls.exp)(x).mul_(2).sum().backward()
    assert_close(x.grad, 2 * x.detach().exp())


def test_what_cannot_work_is_refused():
    x, weight = torch.ones(2, requires_grad=True), ls.ones(2, requires_grad=True)
    for error, cause, attempt in [
        (RuntimeError, "cannot train", lambda: wrap(lambda x: x * weight)(x)),
        (RuntimeError, "cannot write", lambda: wrap(lambda x: x.add_(1))(x.detach())),
        (
            RuntimeError,
            "first derivatives",
            lambda: torch.autograd.grad(wrap(ls.sum)(x), x, create_graph=True),
        ),
        (IndexError, "5", lambda: wrap(lambda x, i: x[i])(x, torch.tensor([5]))),
        (TypeError, "one ragged", lambda: to_torch(ls.nested.nested_tensor([ls.ones(1, 2), ls.ones(2, 1)]))),
    ]:
        with pytest.raises(error, match=cause):
            attempt()
