"""Sparse gradients of embedding tables, and the optimisers that take them, against PyTorch."""

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
import lissom.nn.functional as F

INDICES, OFFSETS = torch.tensor([3, 1, 3, 0, 7, 1, 1]), torch.tensor([0, 3, 3, 4])

LOOKUPS = {
    "rows": lambda F, x, w, _, **options: F.embedding(x(INDICES[:6].view(2, 3)), w, **options),
    "sum": lambda F, x, w, _, **options: F.embedding_bag(x(INDICES), w, x(OFFSETS), mode="sum", **options),
    "mean": lambda F, x, w, _, **options: F.embedding_bag(x(INDICES), w, x(OFFSETS), **options),
    "even bags": lambda F, x, w, _, **options: F.embedding_bag(x(INDICES[:6].view(2, 3)), w, **options),
    "weighted": lambda F, x, w, weights, **options: F.embedding_bag(
        x(INDICES), w, x(OFFSETS), mode="sum", per_sample_weights=weights, **options
    ),
}


@pytest.mark.parametrize("padding", [None, 1])
@pytest.mark.parametrize("name", LOOKUPS)
def test_gradients_match_pytorch(name, padding):
    given = [torch.randn(shape, requires_grad=True) for shape in ((9, 4), 7)]
    twins = [ours(x).requires_grad_() for x in given]
    with ls.backend("reference"):
        for library, convert, tensors in ((torch.nn.functional, lambda x: x, given), (F, ours, twins)):
            LOOKUPS[name](library, convert, *tensors, sparse=True, padding_idx=padding).sin().sum().backward()
        mine, theirs = twins[0].grad, given[0].grad
        assert mine.is_sparse and mine._nnz() == theirs._nnz()
        assert_matches(mine.to_dense(), theirs.to_dense())
        if name == "weighted":
            assert_matches(twins[1].grad, given[1].grad)


def test_scaling_by_frequency_matches_the_dense_gradient():
    table = ls.randn(9, 2, requires_grad=True)
    with ls.backend("reference"):
        losses = [
            F.embedding(ours(INDICES), table, scale_grad_by_freq=True, sparse=x).sin().sum() for x in (0, 1)
        ]
        dense, sparse = (ls.autograd.grad(loss, table)[0] for loss in losses)
        assert sparse.is_sparse and ls.allclose(sparse.to_dense(), dense)


def test_sparse_and_dense_gradients_accumulate():
    table = ls.randn(5, 2, requires_grad=True)
    rows = ls.nested.nested_tensor([[1, 1], [4]])
    for _ in range(2):
        F.embedding(rows, table, sparse=True).sum().backward()
    assert table.grad.is_sparse and table.grad.to_dense()[:, 0].tolist() == [0, 4, 0, 0, 2]
    (table.sum() + F.embedding(rows, table, sparse=True).sum()).backward()
    assert not table.grad.is_sparse and table.grad[:, 0].tolist() == [1, 7, 1, 1, 4]


OPTIMISERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("SGD", {"momentum": 0.5, "dampening": 0.2}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.1}),
    ("SparseAdam", {"eps": 1e-2}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_steps_match_pytorch(name, options):
    start, results = torch.randn(9, 4), []
    for library, convert in ((torch, torch.clone), (ls, ours)):
        layer = library.nn.EmbeddingBag.from_pretrained(convert(start), freeze=False, sparse=True)
        optimiser = getattr(library.optim, name)(layer.parameters(), lr=0.1, **options)
        with ls.backend("reference" if "momentum" in options else "llvm"):
            for step in range(3):
                optimiser.zero_grad(set_to_none=step != 1)
                layer(convert(INDICES + step % 2), convert(OFFSETS)).square().sum().backward()
                optimiser.step()
        results.append(layer.weight)
    assert_matches(results[1], results[0])


def test_clipping_counts_each_row_once():
    table = ls.zeros(5, 1, requires_grad=True)
    F.embedding(ls.tensor([1, 1, 1, 2, 2, 2, 2]), table, sparse=True).sum().backward()
    assert ls.nn.utils.clip_grad_norm_([table], 1.0).item() == pytest.approx(5)
    assert table.grad.to_dense()[:, 0].tolist() == pytest.approx([0, 0.6, 0.8, 0, 0])


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
@pytest.mark.parametrize("loss", [lambda y: y.sum(), lambda y: y.square().sum()])
def test_a_step_neither_copies_the_table_nor_compiles(name, loss):
    layer = ls.nn.EmbeddingBag(20_000, 16, sparse=True)
    optimiser, losses = getattr(ls.optim, name)(layer.parameters(), lr=0.1), []

    def step(count):
        optimiser.zero_grad()
        losses.append(loss(layer(ls.nested.nested_tensor([[5] * count, [], list(range(2 * count))]))))
        losses[-1].backward()
        optimiser.step()

    def addresses():
        tensors = [layer.weight, *(x for x in optimiser.state[layer.weight].values() if ls.is_tensor(x))]
        return [x._storage().node.data.ptr for x in tensors]

    step(2), step(3), step(4)
    before = addresses()
    with no_compilation():
        step(9)
    assert addresses() == before


def test_other_optimisers_refuse():
    layer = ls.nn.Embedding(4, 2, sparse=True)
    layer(ls.tensor([1])).sum().backward()
    with pytest.raises(RuntimeError, match="SparseAdam"):
        ls.optim.Adam(layer.parameters()).step()
    with pytest.raises(RuntimeError, match="weight_decay"):
        ls.optim.SGD(layer.parameters(), weight_decay=0.1).step()
    layer.weight.grad = layer.weight.grad.to_dense()
    with pytest.raises(RuntimeError, match="dense gradients"):
        ls.optim.SparseAdam(layer.parameters()).step()


def test_a_bad_index_is_reported():
    layer = ls.nn.Embedding(4, 2, sparse=True)
    layer(ls.tensor([1 << 40])).sum().backward()
    with pytest.raises(RuntimeError, match="out of bounds"):
        layer.weight.grad.to_dense().tolist()
