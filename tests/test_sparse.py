"""Sparse tensors against PyTorch's dense results, with empty rows, duplicates and unsorted indices."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
import lissom.nn.functional as F

SHAPE = (5, 4)
ROWS = torch.tensor([0, 0, 0, 2, 2, 4, 4])  # rows 1 and 3 are empty
COLUMNS = torch.tensor([3, 1, 3, 2, 0, 1, 1])  # unsorted, and two places repeat
SHUFFLE = torch.tensor([4, 0, 6, 2, 5, 3, 1])
LAYOUTS = ("coo", "csr", "csc")


def build(layout, values, rows=ROWS, columns=COLUMNS, shape=SHAPE):
    """The sparse tensor with these entries, which come row by row, as they are."""
    size = (*shape, *values.shape[1:])
    if layout == "coo":
        order = SHUFFLE if len(rows) == len(SHUFFLE) else torch.arange(len(rows))
        return ls.sparse_coo_tensor(ours(torch.stack([rows, columns])[:, order]), values[ours(order)], size)
    major, minor, count = (rows, columns, shape[0]) if layout == "csr" else (columns, rows, shape[1])
    order = major.argsort(stable=True)
    starts = torch.searchsorted(major[order], torch.arange(count + 1))
    return getattr(ls, f"sparse_{layout}_tensor")(ours(starts), ours(minor[order]), values[ours(order)], size)


def dense(values, rows=ROWS, columns=COLUMNS, shape=SHAPE):
    return values.new_zeros(*shape, *values.shape[1:]).index_put((rows, columns), values, accumulate=True)


PRESENT = dense(torch.ones(7)) != 0


def compare(layout, sparse_form, dense_form, *shapes, features=()):
    """Results, and the gradients of the values and of dense operands with these shapes."""
    given = [torch.randn(shape, requires_grad=True) for shape in ((7, *features), *shapes)]
    twins = [ours(x).requires_grad_() for x in given]
    expected = dense_form(dense(given[0]), *given[1:])
    actual = sparse_form(build(layout, twins[0]), *twins[1:]).to_dense()
    seed = torch.randn(expected.shape)
    gradients = ls.autograd.grad(actual, twins, ours(seed))
    ls.sync(actual, *gradients)
    for mine, wanted in zip(
        (actual, *gradients), (expected, *torch.autograd.grad(expected, given, seed)), strict=True
    ):
        assert_matches(mine, wanted)


def masked_softmax(x, dim, log=False):
    present = PRESENT.reshape(*SHAPE, *[1] * (x.ndim - 2))
    scores = x.masked_fill(~present, -1e30)
    return (scores.log_softmax(dim) if log else scores.softmax(dim)).masked_fill(~present, 0)


# Each runs alike on a sparse and on a dense matrix, beside dense operands of the shapes given.
ALIKE = {
    "neg": (lambda a: -a * 2 / 3,),
    "tanh": (lambda a: a.tanh().pow(2),),
    "clamp": (lambda a: a.clamp(-0.5, 0.5),),
    "times dense": (lambda a, row: row * a, (4,)),
    "plus dense": (lambda a, x: x.sub(a, alpha=2) + (a - x[0]), SHAPE),
    "plus sparse": (lambda a: a + a.sin() - a,),
    "times sparse": (lambda a: (a.t() @ a) * (a.t() @ a).t().sin(),),
    "transpose": (lambda a: a.t(),),
    "sum": (lambda a: a.sum(),),
    "column sums": (lambda a: a.sum(0),),
    "row sums": (lambda a: a.sum(1, keepdim=True),),
    "matmul": (lambda a, x: a @ x, (4, 3)),
    "mv": (lambda a, x: a.mv(x), (4,)),
    "dense first": (lambda a, x: x @ a, (2, 3, 5)),
    "batches": (lambda a, x: a.matmul(x), (2, 4, 3)),
    "addmm": (lambda a, x, bias: bias.addmm(a, x, beta=0.5, alpha=2), (4, 3), (3,)),
    "chosen": (lambda a: a.index_select(1, a.new_tensor([3, 3, 0]).long()),),
    "row": (lambda a: a[2],),
}


@pytest.mark.parametrize("name", ALIKE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_and_gradients_equal_the_dense_ones(layout, name):
    form, *shapes = ALIKE[name]
    with ls.backend("reference"):
        compare(layout, form, form, *shapes)


@pytest.mark.parametrize("name", ["matmul", "mv", "tanh", "plus dense"])
@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_compiled_kernels(layout, name):
    form, *shapes = ALIKE[name]
    compare(layout, form, form, *shapes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("features", [(), (3,)])
def test_softmax_and_sums(layout, features):
    cases = [(ls.sparse.sum, torch.sum, dims) for dims in ([0], [-1], [0, 1], [0, -1])]
    cases += [(ls.sparse.softmax, masked_softmax, dim) for dim in range(2)]
    cases += [(ls.sparse.log_softmax, partial(masked_softmax, log=True), dim) for dim in range(2)]
    with ls.backend("reference"):
        for mine, theirs, dim in cases:
            compare(layout, partial(mine, dim=dim), partial(theirs, dim=dim), features=features)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_sampled_addmm(layout):
    compare(
        layout,
        lambda a, x, y: ls.sparse.sampled_addmm(a, x, y, beta=0.5, alpha=2),
        lambda a, x, y: 0.5 * a + 2 * (x @ y) * PRESENT,
        (5, 3),
        (3, 4),
    )


def test_functions_and_layers_take_sparse_operands():
    with ls.backend("reference"):
        compare("csr", lambda a, x: ls.sparse.mm(ls.transpose(a, 0, 1), x), lambda a, x: a.t() @ x, (5, 2))
        compare("coo", F.linear, torch.nn.functional.linear, (3, 4), (3,))
        compare("csr", lambda a, x: F.linear(x, a), lambda a, x: x @ a.t(), (3, 4))
        compare("coo", lambda a: ls.cat([a, ls.abs(a)], 1), lambda a: torch.cat([a, a.abs()], 1))
        compare("coo", lambda a: ls.stack([a, a]).permute(1, 0, 2), lambda a: torch.stack([a, a], 1))
        compare("csr", lambda a, x: x.sparse_mask(a) + a, lambda a, x: x * PRESENT + a, SHAPE)


@pytest.mark.parametrize("reduce", ["mean", "amax", "amin"])
def test_products_with_other_reductions(reduce):
    a, x = dense(torch.randn(7)), torch.randn(4, 3)
    with ls.backend("reference"):
        actual = ls.sparse.mm(ours(a).to_sparse_csr(), ours(x), reduce)
        assert_matches(actual, torch.sparse.mm(a.to_sparse_csr(), x, reduce))


def test_accessors_match_pytorch():
    values, indices = torch.randn(7, 2), torch.stack([ROWS, COLUMNS])
    theirs, mine = torch.sparse_coo_tensor(indices, values), ls.sparse_coo_tensor(ours(indices), ours(values))
    assert (mine.shape, mine.sparse_dim(), mine.dense_dim(), mine._nnz()) == ((5, 4, 2), 2, 1, 7)
    assert (mine.layout, mine.is_sparse, mine.is_sparse_csr) == (ls.sparse_coo, True, False)
    assert not mine.is_coalesced() and mine._indices().tolist() == indices.tolist()
    with pytest.raises(RuntimeError, match="coalesce"):
        mine.values()
    with pytest.raises(RuntimeError, match=r"_indices\(\).nbytes \+ _values\(\).nbytes"):
        _ = mine.nbytes
    assert_matches(mine.coalesce().indices(), theirs.coalesce().indices())
    assert_matches(mine.coalesce().values(), theirs.coalesce().values())
    x = theirs.to_dense()[..., 0]
    for name in ("indices", "values"):
        assert_matches(getattr(ours(x).to_sparse(1), name)(), getattr(x.to_sparse(1), name)())
    csr, csc = ours(x).to_sparse_csr(), ours(x).to_sparse_csr().to_sparse_csc()
    assert (csr.layout, csr.is_sparse, csr.is_sparse_csr) == (ls.sparse_csr, False, True)
    for name in ("crow_indices", "col_indices", "values"):
        assert_matches(getattr(csr, name)(), getattr(x.to_sparse_csr(), name)())
    for name in ("ccol_indices", "row_indices", "values"):
        assert_matches(getattr(csc, name)(), getattr(x.to_sparse_csc(), name)())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_leaf_gets_a_sparse_gradient(layout):
    values, x = torch.randn(7), torch.randn(4, 3)
    with ls.backend("reference"):
        a = build(layout, ours(values)).requires_grad_()
        for _ in range(2):
            (a @ ours(x)).square().sum().backward()
        assert a.is_leaf and a.grad.layout is a.layout
        assert_matches(a.grad.to_dense(), 4 * (dense(values) @ x @ x.t()) * PRESENT)


def test_second_derivatives():
    values, x = (ls.randn(shape, dtype=ls.float64, requires_grad=True) for shape in (7, (4, 2)))
    with ls.backend("reference"):
        assert ls.autograd.gradgradcheck(lambda values, x: build("csr", values).sin() @ x, (values, x))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
def test_no_entries(layout, shape):
    none = torch.zeros(0, dtype=torch.int64)
    a = build(layout, ls.zeros(0), none, none, shape)
    assert_matches(a @ ls.ones(shape[1], 3), torch.zeros(shape[0], 3))
    with ls.backend("reference"):
        for result in (
            a.coalesce(),
            a + a.t().t(),
            a * -a.t().t(),
            ls.sparse.softmax(a, 0),
            a.to_sparse_csr(),
        ):
            assert_matches(result.to_dense(), torch.zeros(shape))


def test_indices_are_checked():
    for indices in ([[0, 3]], [[-1, 0]], [[0, 1 << 40]]):
        with pytest.raises(RuntimeError, match="out of bounds for dimension 0 with size 3"):
            ls.sparse_coo_tensor(indices, [1.0, 2.0], (3,))
    for starts in ([0, 3, 2], [1, 1, 2], [0, 1, 3], [0, 2]):
        with pytest.raises(RuntimeError, match="crow_indices"):
            ls.sparse_csr_tensor(starts, [0, 1], [1.0, 2.0], (2, 2))
    with pytest.raises(RuntimeError, match="unsorted"):
        ls.sparse_coo_tensor([[1, 0]], [1.0, 2.0], is_coalesced=True)
    pending = ls.sparse_csr_tensor([0, 1, 2], ls.tensor([0, 1]) << 40, [1.0, 2.0], (2, 2)) @ ls.ones(2)
    with pytest.raises(RuntimeError, match="index 1099511627776"):
        pending.tolist()
    indices = ls.tensor([[0, 1]])
    a = ls.sparse_coo_tensor(indices, [1.0, 2.0], (2,))
    indices += 100
    a._indices().add_(100)
    assert a.to_dense().tolist() == [1, 2]


def test_a_new_matrix_compiles_nothing():
    def run(seed, rows, columns, density):
        matrix = scipy.sparse.random_array((rows, columns), density=density, rng=seed, dtype=np.float32)
        x = np.ones((columns, 3), np.float32)
        for form in (matrix, matrix.tocsr()):
            actual = ls.sparse.from_scipy(form).coalesce().abs() @ ls.tensor(x)
            np.testing.assert_allclose(actual.numpy(), matrix @ x, 1e-5)

    run(0, 30, 20, 0.2), run(1, 31, 25, 0.3)
    with no_compilation():
        run(2, 200, 7, 0.1), run(3, 9, 90, 0.5)


@pytest.mark.parametrize("format", [*LAYOUTS, "lil"])
def test_exchange_with_scipy(format):
    matrix = scipy.sparse.random_array((6, 9), density=0.3, rng=0, format=format)
    a = ls.sparse.from_scipy(matrix)
    assert a.dtype is ls.float64 and a.to_dense().tolist() == matrix.toarray().tolist()
    back = a.to_scipy()
    assert back.format == (format if format in LAYOUTS else "coo") and not (back != matrix).nnz


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copies_and_writes(layout):
    values = torch.randn(7)
    with ls.backend("reference"):
        a = build(layout, ours(values))
        copies = [a.clone(), copy.deepcopy(a), pickle.loads(pickle.dumps(a)), a.double().float()]
        alias = a.detach()
        a *= 2
        assert_matches(alias.to_dense(), 2 * dense(values))
        a += copies[0].coalesce()
        assert_matches(a.to_dense(), 3 * dense(values))
        assert not a.zero_()._nnz() and a.layout is alias.layout
        for other in copies:
            assert other.layout is a.layout
            assert_matches(other.to_dense(), dense(values))


def test_printing_matches_pytorch():
    x = torch.tensor([[0, 1.5, 0], [2, 0, 0]])
    for convert in (lambda x: x.to_sparse(), lambda x: x.to_sparse(1), lambda x: (x * 0).to_sparse()):
        assert repr(convert(ours(x))).split() == repr(convert(x)).replace("torch", "lissom").split()
    assert "crow_indices=tensor([0, 1, 2])" in f"{ours(x).to_sparse_csr()}"


def test_other_ops_say_to_call_to_dense():
    a = ls.eye(3).to_sparse()
    for attempt in (
        lambda: a.exp(),
        lambda: a + 1,
        lambda: ls.cumsum(a, 0),
        lambda: a.view(-1),
        lambda: a[1:],
        lambda: a.tolist(),
        lambda: a.add_(ls.ones(3, 3)),
        lambda: ls.ones(3, 3).copy_(a),
        lambda: F.layer_norm(a, (3,)),
    ):
        with pytest.raises(NotImplementedError, match=r"to_dense\(\)"):
            attempt()


def test_a_sparse_parameter_trains():
    layer = ls.nn.Module()
    layer.weight = ls.nn.Parameter(ls.eye(2).to_sparse())
    optimiser = ls.optim.SGD(copy.deepcopy(layer).double().parameters(), lr=0.25)
    (weight,) = optimiser.param_groups[0]["params"]
    with ls.backend("reference"):
        (weight @ ls.ones(2).double()).sum().backward()
        optimiser.step()
        assert weight.is_sparse and weight.to_dense().tolist() == [[0.75, 0], [0, 0.75]]
