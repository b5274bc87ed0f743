"""The tape: gradients through views, writes, hooks and user functions, against PyTorch."""

import random

import pytest
import torch
from oracle import assert_matches, no_compilation, ours
from test_random_programs import dense_program, ragged_program

import lissom as ls
import lissom.nn.functional as F


def in_both(program):
    """Runs `program(lib)` in each library, and compares the tensors that it gives."""
    for actual, expected in zip(program(ls), program(torch), strict=True):
        assert actual is None if expected is None else assert_matches(actual, expected) is None


def leaf(lib, *values):
    return lib.tensor(values, requires_grad=True)


def test_the_opening_example(mode):
    rows, w = [torch.randn(1, n, 64) for n in (5, 200, 0, 17)], torch.randn(64)

    def loss(functional, x, w):
        weight = (functional.layer_norm(x, (64,)) * w).sum(-1, keepdim=True).softmax(1)
        return (weight * x).sum(1).square().sum()

    mine = ours(w).requires_grad_()
    loss(F, ours(rows), mine).backward()
    sum(loss(torch.nn.functional, row, w.requires_grad_()) for row in rows).backward()
    assert_matches(mine.grad, w.grad, 1e-4)


def test_new_lengths_compile_nothing():
    w = ls.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)

    def step(lengths):
        w.grad = None
        F.linear(ls.nested.nested_tensor([ls.ones(n, 2) for n in lengths]), w).sum(1).sum().backward()
        assert w.grad.tolist() == [[sum(lengths)] * 2] * 2

    step([2, 3])
    with no_compilation():
        step([1]), step([0, 7, 2])


def test_padding_and_back(mode):
    x, p = ls.nested.nested_tensor([[1.0, 2.0], [3.0]], requires_grad=True), leaf(ls, 10.0, 20.0)
    total = (ls.nested.from_padded(x.to_padded_tensor(0) + p, x.lengths()) * x).sum()
    total.backward()
    assert (total.item(), x.grad.tolist(), p.grad.tolist()) == (94, [[12, 24], [16]], [4, 2])


def test_rows_get_their_gradients():
    rows = [leaf(ls, 1.0, 2.0), leaf(ls, 3.0)]
    ls.nested.as_nested_tensor(rows).amax(1).sum().backward()
    assert [row.grad.tolist() for row in rows] == [[0, 1], [1]]


def test_a_value_that_is_written_to_no_element_has_a_gradient_of_zero(mode):
    x, scale = leaf(ls, 1.0, 2.0).clone(), leaf(ls, 3.0)
    x[2:] *= scale
    x.sum().backward()
    assert scale.grad.tolist() == [0]


def weighted(results):
    return sum((y.sin() * (number + 1)).sum() for number, y in enumerate(results))


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("seed", range(25))
def test_gradients_of_ragged_programs(seed):
    rng = random.Random(seed)
    width = rng.choice([1, 6, 18])
    rows, scales = [torch.randn(1, n, width) for n in (7, 20, 9)], torch.randn(3, 1, 1)
    x, mine = ours(rows).requires_grad_(), ours(scales).requires_grad_()
    weighted(ragged_program(ls, seed, x, mine)).backward()
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        for row, scale in zip(rows, scales.requires_grad_()[:, None], strict=True):
            weighted(ragged_program(torch, seed, row.requires_grad_(), scale)).backward()
    assert_matches(x.grad, [row.grad for row in rows], 2e-3)
    if scales.grad is not None:
        assert_matches(mine.grad, scales.grad, 2e-3)


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("seed", range(25))
def test_gradients_of_dense_programs(seed):
    x = torch.randn(3, 8, 6)
    mine = ours(x).requires_grad_()
    weighted(dense_program(ls, seed, mine)).backward()
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        weighted(dense_program(torch, seed, x.requires_grad_())).backward()
    assert_matches(mine.grad, x.grad, 2e-3)


def test_a_value_that_is_overwritten_later_gives_the_right_gradient(mode):
    x = leaf(ls, 1.0, 2.0)
    y = x * 3
    z = y * y
    y.zero_()
    with ls.no_grad():
        x += 100
    z.sum().backward()
    assert x.grad.tolist() == [18, 36]


def test_writes_through_views(mode):
    def program(lib):
        x, buffer = leaf(lib, 1.0, 2.0, 3.0, 4.0), lib.zeros(2, 4)
        column = buffer[:, 1]  # made before the buffer has any history
        buffer[0] = x * 2
        buffer.t()[1:3, 1] += x[2:]
        buffer[0, 0] = 7.0
        buffer[lib.tensor([1]), lib.tensor([3])] = x[:1]
        (buffer.sin().sum() + (column * 5).sum()).backward()
        return [buffer, x.grad]

    in_both(program)


def test_leaves_views_and_copies_each_have_their_own_gradient():
    def program(lib):
        x = lib.arange(6.0).view(2, 3).t().requires_grad_()
        row, copy, unused = x[1], x.clone(), x[0]
        total = (row[1:] * 3).sum() + (copy * copy).sum() + (x * x.detach()).sum()
        with lib.no_grad():
            frozen = x[2] * 2
        assert x.is_leaf and not row.is_leaf and not frozen.requires_grad
        return lib.autograd.grad(total + frozen.sum(), [x, row, copy, unused], allow_unused=True)

    in_both(program)


def test_hooks_retained_gradients_and_accumulation():
    def program(lib):
        x, seen = leaf(lib, 1.0, 2.0), []
        y = x.exp()
        y.retain_grad()
        x.register_hook(seen.append)
        handle = y.register_hook(lambda g: g * 10)
        y.sum().backward(retain_graph=True)
        handle.remove()
        y.backward(lib.tensor([1.0, -1.0]))
        return [x.grad, y.grad, *seen]

    in_both(program)


def test_higher_orders_and_forward_mode():
    def program(lib):
        x = leaf(lib, 0.5, -1.5, 2.0)
        (first,) = lib.autograd.grad((x.softmax(0) * x.tanh()).sum(), x, create_graph=True)
        (second,) = lib.autograd.grad(first.square().sum(), x, create_graph=True)
        (third,) = lib.autograd.grad(second[0], x)
        point = x.detach()
        forward = lib.func.jvp(lambda a: a.cumsum(0).sin(), (point,), (point * 2,))
        return [first, second, third, *forward, lib.func.grad(lambda a: a.prod())(point)]

    in_both(program)


def test_user_functions():
    def program(lib):
        class Pair(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x, scale):
                power = x.exp()
                ctx.save_for_backward(x, power)
                ctx.scale = scale
                return power, x * x * scale

            @staticmethod
            def backward(ctx, first, second):
                x, power = ctx.saved_tensors
                return first * power + second * 2 * x * ctx.scale, None

        x = lib.tensor([0.5, 2.0], dtype=lib.float64, requires_grad=True)
        assert lib.autograd.gradcheck(Pair.apply, (x, 3.0)) and lib.autograd.gradgradcheck(
            Pair.apply, (x, 3.0)
        )
        square = Pair.apply(x, 3.0)[1]
        assert (square.grad_fn.name(), square.output_nr) == ("PairBackward", 1)
        return lib.autograd.grad(square.sum(), x)

    in_both(program)


def test_gradcheck_finds_a_wrong_gradient():
    x = ls.tensor([1.0, 2.0], dtype=ls.float64, requires_grad=True)
    assert not ls.autograd.gradcheck(lambda a: a * a.detach(), x, raise_exception=False)


def test_misuse_is_refused():
    x = leaf(ls, 1.0, 2.0)
    y = (x * x).sum()
    y.backward()
    for message, bad in {
        "second time": y.backward,
        "a leaf Variable": lambda: x.add_(1),
        "view of a leaf": lambda: x[0].zero_(),
        "scalar outputs": (x * 2).backward,
        "does not require grad": ls.ones(1).backward,
        "floating point": ls.tensor([1]).requires_grad_,
    }.items():
        with pytest.raises(RuntimeError, match=message):
            bad()
    assert x.tolist() == [1, 2]


def test_a_bad_index_spoils_the_gradient():
    logits = ls.zeros(2, 3, requires_grad=True)
    F.cross_entropy(logits, ls.tensor([0, 9])).backward()
    with pytest.raises(IndexError, match="test_autograd"):
        logits.grad.tolist()


def test_changes_of_shape_in_place():
    def program(lib):
        x = lib.arange(6.0).view(2, 3).requires_grad_()
        y = x * 2
        row = y[1]
        y.t_().unsqueeze_(0)[0, 0].mul_(3)
        row.unsqueeze_(1)
        return [y, *lib.autograd.grad(y.sin().sum() + (row * row).sum(), x)]

    in_both(program)
    with pytest.raises(RuntimeError, match="a leaf Variable"):
        leaf(ls, 1.0).unsqueeze_(0)


def test_dual_tensors():
    def program(lib):
        forward, x, w = lib.autograd.forward_ad, lib.tensor([0.5, 2.0]), leaf(lib, 3.0, 4.0)
        with forward.dual_level():
            dual = forward.make_dual(x, x + 1)
            plain, weighted = (forward.unpack_dual((dual * k).sin().cumsum(0)) for k in (2, w))
            assert forward.unpack_dual(w * 2).tangent is None
        assert weighted.tangent.requires_grad and not plain.tangent.requires_grad
        return [*plain, *weighted, *lib.autograd.grad(weighted.tangent.sum(), w)]

    in_both(program)


def test_transforms_keep_only_the_history_of_the_caller():
    def program(lib):
        x, w = lib.tensor(0.5), lib.tensor(3.0, requires_grad=True)
        value, pull = lib.func.vjp(lib.sin, x)
        second = lib.func.grad(lib.func.grad(lib.sin))(x)
        free = [value, *pull(x), second, *lib.func.jvp(lib.exp, (x,), (x,))]
        assert not any(y.requires_grad for y in free)
        return [*free, *lib.autograd.grad(lib.func.grad(lambda a: (a * w).sin())(x), w)]

    in_both(program)


def test_second_derivatives_of_products_with_zeros():
    x = ls.tensor([[2, 0, 3], [0, 4, 0], [0, 0, 0]], dtype=ls.float64, requires_grad=True)
    assert ls.autograd.gradgradcheck(lambda a: (a.prod(1), a.cumprod(1)), x)


def test_selections_of_unknown_size(mode):
    def program(lib):
        x = leaf(lib, -1.0, 2.0, -3.0, 4.0)
        (x[x > 0].cumsum(0).square().sum() + x[x < 0].exp().mean() + x[x > 9].sum()).backward()
        return [x.grad]

    in_both(program)


def test_ragged_windows(mode):
    x = ls.nested.nested_tensor([[1.0, 2.0, 3.0], [4.0]], requires_grad=True)
    parts = x[:, 0], x[:, -1], x[:, 1:], x[:, -2:], x[:, ::2], x[1], x[:1]
    sum(part.sum() * 10**number for number, part in enumerate(parts)).backward()
    assert x.grad.tolist() == [[1010001, 1001100, 1011110], [111011]]


def test_inference_tensors():
    def program(lib):
        x = leaf(lib, 1.0, 2.0)
        with lib.inference_mode():
            made, view = x * 2, x[0]
        tensors = x, made, view, made[0], made.detach(), made + 1
        return [lib.tensor([y.is_inference() for y in tensors] + [made.requires_grad])]

    in_both(program)


def test_the_forward_mode_uses_a_functions_jvp():
    class Power(ls.autograd.Function):
        @staticmethod
        def forward(ctx, x, n):
            ctx.save_for_forward(x)
            ctx.n = n
            return ls.tensor(x.detach().numpy() ** n)

        @staticmethod
        def backward(ctx, g):
            return ls.tensor(g.detach().numpy()), None

    x, along = ls.tensor([1.0, 2.0]), ls.tensor([1.0, 10.0])
    with pytest.raises(NotImplementedError, match="Power needs a jvp"):
        ls.func.jvp(lambda x: Power.apply(x, 3), (x,), (along,))
    Power.jvp = staticmethod(lambda ctx, t, _: ctx.n * ctx.saved_tensors[0] ** (ctx.n - 1) * t)
    assert ls.func.jvp(lambda x: Power.apply(2 * x, 3) + x, (x,), (along,))[1].tolist() == [25, 970]


@pytest.mark.parametrize(
    "function", [ls.clamp_min, ls.clamp_max, ls.fmax, ls.fmin, lambda x, y: x.clamp(y, y + 1)]
)
def test_a_tie_with_a_bound_gives_the_gradient_to_the_input(function):
    """As in PyTorch 2.13. The present oracle shares it."""
    x, y = (ls.ones(2, requires_grad=True) for _ in range(2))
    function(x, y).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([1, 1], [0, 0])
