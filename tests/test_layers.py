"""What the operator database leaves out of products and `nn.functional`: larger and changing sizes, ragged
inputs, and errors that depend on values."""

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls


def both(call, *inputs):
    """`call(library, functional, *inputs)` in Lissom and in PyTorch."""
    return call(ls, ls.nn.functional, *map(ours, inputs)), call(torch, torch.nn.functional, *inputs)


IMAGE_OPS = {
    "convolution": (lambda _, F, x, w, b: F.conv2d(x, w, b, padding=1), (100, 6, 3, 3), (100,)),
    "strided": (lambda _, F, x, w: F.conv2d(x, w, None, (2, 3), (3, 0), (3, 2)), (5, 6, 3, 2)),
    "pointwise": (lambda _, F, x, w, b: F.conv2d(x, w, b), (20, 6, 1, 1), (20,)),
    "grouped": (lambda _, F, x, w, b: F.conv2d(x, w, b, 2, groups=2), (8, 3, 2, 3), (8,)),
    "depthwise": (lambda _, F, x, w: F.conv2d(x, w, padding="same", groups=6), (6, 1, 3, 3)),
    "wide depthwise": (lambda _, F, x, w: F.conv2d(x, w, padding=4, groups=6), (6, 1, 9, 9)),
    "max_pool": (lambda _, F, x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),),
    "wide max_pool": (lambda _, F, x: F.max_pool2d(x, 8, 3, 2, return_indices=True)[1],),
    "avg_pool": (lambda _, F, x: F.avg_pool2d(x, 3, 2, 1, True, False),),
    "adaptive": (lambda _, F, x: F.adaptive_avg_pool2d(x, (3, 4)),),
    "pad": (lambda _, F, x: F.pad(x, (2, 3, 1, -1), "reflect"),),
    "group_norm": (lambda _, F, x, w: F.group_norm(x, 3, w, w), (6,)),
    "batch_norm": (lambda _, F, x, w: F.batch_norm(x, None, None, w, w, True), (6,)),
    "einsum": (lambda t, _, x, w: t.einsum("nchw,ocd->nohwd", x, w), (4, 6, 5)),
    "tensordot": (lambda t, _, x, w: t.tensordot(x, w, ([1], [0])), (6, 5)),
}


@pytest.mark.parametrize("name", IMAGE_OPS)
def test_images_of_any_size_share_a_program(name):
    call, *shapes = IMAGE_OPS[name]
    parameters = [torch.randn(shape) for shape in shapes]
    for batch, height, width in ((2, 20, 24), (3, 17, 31)):
        assert_matches(*both(call, torch.randn(batch, 6, height, width), *parameters))
    with no_compilation():
        for batch, height, width in ((1, 6, 6), (4, 12, 70)):
            assert_matches(*both(call, torch.randn(batch, 6, height, width), *parameters))


ROW_OPS = {
    "rms_norm": lambda _, F, x: F.rms_norm(x, (6,)),
    "glu": lambda _, F, x: F.glu(F.mish(x)),
    "cosine_similarity": lambda _, F, x: F.cosine_similarity(x, x.exp(), -1),
    "pad": lambda _, F, x: F.pad(x, (1, 0, 2, 1), value=7),
    "circular pad": lambda _, F, x: F.pad(x.mT, (1, 1), "circular"),
    "group_norm": lambda _, F, x: F.group_norm(x.mT, 2),
    "huber_loss": lambda _, F, x: F.huber_loss(x, -x, "none"),
    "einsum": lambda t, _, x: t.einsum("bik,bjk->bij", x, x),
    "cdist": lambda t, _, x: t.cdist(x, x + 1, 1),
}


@pytest.mark.parametrize("name", ROW_OPS)
def test_ragged_rows_match_the_dense_op(name):
    rows, call = [torch.randn(1, length, 6) for length in (5, 1, 30)], ROW_OPS[name]
    expected = [call(torch, torch.nn.functional, row) for row in rows]
    assert_matches(call(ls, ls.nn.functional, ours(rows)), expected)


def test_ragged_cross_entropy_averages_over_tokens(mode):
    rows = [torch.randn(1, length, 7) for length in (4, 0, 9)]
    targets = [torch.randint(7, row.shape[:2]) for row in rows]
    options = {"ignore_index": 2, "label_smoothing": 0.1}
    expected = torch.nn.functional.cross_entropy(torch.cat(rows, 1)[0], torch.cat(targets, 1)[0], **options)
    assert_matches(ls.nn.functional.cross_entropy(ours(rows), ours(targets), **options), expected)


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
def test_ragged_bags(how):
    weight, flat = torch.randn(9, 40), torch.tensor([1, 8, 1, 3])
    expected = torch.nn.functional.embedding_bag(flat, weight, torch.tensor([0, 3, 3]), mode=how)
    bags = ls.nested.nested_tensor([[1, 8, 1], [], [3]])
    assert_matches(ls.nn.functional.embedding_bag(bags, ours(weight), mode=how), expected)


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda F, x, bad: F.cross_entropy(x, bad), IndexError),
        (lambda F, x, bad: F.nll_loss(x, -bad, x[0]), IndexError),
        (lambda F, x, bad: F.embedding(bad, x, max_norm=1.0), IndexError),
        (lambda F, x, bad: F.embedding_bag(bad[None], x), RuntimeError),
        (lambda F, x, bad: F.one_hot(bad, 3), RuntimeError),
        (lambda F, x, bad: F.binary_cross_entropy(x + 1, x), RuntimeError),
    ],
)
def test_bad_values_are_errors_on_the_users_line(call, error, mode):
    with pytest.raises(error, match=r"test_layers\.py"):
        call(ls.nn.functional, ls.ones(2, 3), ls.tensor([0, 1 << 40])).tolist()


def test_a_loss_reads_its_scores_in_one_kernel():
    scores, target = ours(torch.randn(50, 300)), ours(torch.randint(300, (50,)))
    before = ls.counters().launches
    ls.sync(ls.nn.functional.cross_entropy(scores, target, reduction="none"))
    assert ls.counters().launches - before <= 3  # the others look for a target out of range


def test_as_tensor_shares_unless_it_converts():
    array = torch.zeros(3).numpy()
    shared, converted = ls.as_tensor(array), ls.as_tensor(array, ls.float64)
    array[0] = 5
    assert (shared.tolist(), converted.tolist()) == ([5, 0, 0], [0, 0, 0])
    assert ls.as_tensor(shared) is shared
    assert converted.new_tensor([1]).dtype is ls.float64


def test_factories_take_pytorchs_options():
    x = ls.empty(2, 3, 4, 5, memory_format=ls.channels_last, pin_memory=False, requires_grad=True)
    assert (x.stride(), x.requires_grad) == ((60, 1, 15, 3), True)
    assert ls.empty_like(x).stride() == x.stride()
    assert ls.zeros(3, **x.double().options()).dtype is ls.float64
    assert ls.ones(2, 3, names=("N", "C")).names == ("N", "C")
    with pytest.raises(RuntimeError, match="overflow"):
        ls.full((2,), 300, dtype=ls.uint8)
