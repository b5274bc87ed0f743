"""Compiled functions replay with sparse arguments, captured matrices and sparse gradients."""

import pytest

import lissom as ls


def test_matrices_of_any_size_replay():
    def smooth(a, x):
        return ls.sparse.softmax(a * 2, 1) @ x

    compiled = ls.compile(smooth)
    for size in range(4, 8):
        a, x = ls.randn(size, size + 3).relu().to_sparse_csr(), ls.randn(size + 3, 3)
        assert ls.allclose(compiled(a, x), smooth(a, x), atol=1e-6)
    assert (compiled.fallback, compiled.traces) == (None, 1)


def test_a_captured_matrix_is_followed_through_writes():
    a = ls.eye(2).to_sparse()
    compiled = ls.compile(lambda x: a.mul_(2) @ x)
    assert [compiled(ls.ones(2)).tolist() for _ in range(2)] == [[2, 2], [4, 4]]
    a.add_(ls.sparse_coo_tensor([[0], [1]], [1.0], (2, 2)))
    assert compiled(ls.ones(2)).tolist() == [10, 8] and compiled.fallback is None


@pytest.mark.parametrize("name", ["SGD", "SparseAdam"])
def test_a_sparse_step_replays_in_place(name):
    start, results = ls.randn(20_000, 16), []
    for wrapper in (lambda step: step, ls.compile):
        layer = ls.nn.EmbeddingBag.from_pretrained(start.clone(), freeze=False, sparse=True)
        optimiser = getattr(ls.optim, name)(layer.parameters(), lr=0.1)

        @wrapper
        def step(bags, layer=layer, optimiser=optimiser):
            optimiser.zero_grad()
            layer(bags).square().sum().backward()
            optimiser.step()

        addresses = []
        for count in range(6):
            step(ls.nested.nested_tensor([[1, 2, count], [3] * count]))
            ls.sync(layer.weight)
            addresses.append(layer.weight._storage().node.data.ptr)
        assert len(set(addresses[3:])) == 1 and layer.weight.grad.is_sparse
        results.append(layer.weight)
    assert ls.allclose(*results, atol=1e-6) and step.fallback is None
