"""Datasets, samplers and collation."""

from collections import namedtuple

import numpy as np
import pytest

import lissom as ls
from lissom.utils import data

Pair = namedtuple("Pair", "ids label")


def test_lists_of_numbers_are_always_ragged():
    samples = [([1, 2, 3], 0), ([], 1), ([4], 2), ([5], 3), ([], 4)]
    loader = data.DataLoader(samples, batch_size=2)
    batches = list(loader)
    assert len(loader) == 3
    assert [ids.tolist() for ids, _ in batches] == [[[1, 2, 3], []], [[4], [5]], [[]]]
    assert all(ids.is_nested and ids.dtype is labels.dtype is ls.int64 for ids, labels in batches)


def test_structures_are_collated_field_by_field():
    samples = [
        {"pair": Pair(ls.ones(n), 0.5), "image": np.zeros((2, 2), np.float32), "name": str(n)} for n in (1, 2)
    ]
    batch = data.default_collate(samples)
    assert batch["pair"].ids.tolist() == [[1], [1, 1]]
    assert batch["pair"].label.dtype is ls.float64
    assert batch["image"].shape == (2, 2, 2)
    assert batch["name"] == ["1", "2"]
    assert data.ragged_collate(samples)["image"].is_nested
    assert data.default_collate([ls.tensor(1), ls.tensor(2)]).tolist() == [1, 2]


def test_a_tensor_dataset_is_shuffled_whole_and_repeatably():
    rows = ls.nested.nested_tensor([[n] * n for n in range(10)])
    parts = data.random_split(data.TensorDataset(ls.arange(10), rows), [0.75, 0.25])

    def epoch(loader):
        batches = [(numbers.tolist(), rows.tolist()) for numbers, rows in loader]
        assert all(rows == [[n] * n for n in numbers] for numbers, rows in batches)
        return [n for numbers, _ in batches for n in numbers]

    loaders = [data.DataLoader(parts[0], 3, True, generator=ls.Generator().manual_seed(1)) for _ in range(2)]
    first = epoch(loaders[0])
    assert first == epoch(loaders[1]) != epoch(loaders[0])
    assert sorted(first + epoch(data.DataLoader(parts[1]))) == list(range(10))
    assert sorted(epoch(data.DataLoader(parts[0] + parts[1], 4, collate_fn=data.ragged_collate))) == list(
        range(10)
    )


def test_a_stream_is_batched():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [x.tolist() for x in data.DataLoader(Stream(), 2, drop_last=True)] == [[0, 1], [2, 3]]
    assert list(data.DataLoader(Stream(), None)) == [0, 1, 2, 3, 4]


def test_a_token_budget_is_filled():
    assert list(data.TokenBudgetSampler([3, 4, 1, 20, 0, 8], 8)) == [[0, 1, 2], [3], [4, 5]]
    lengths = np.random.default_rng(0).integers(0, 30, 200)
    sampler = data.TokenBudgetSampler(lengths, 64, shuffle=True)
    count, batches = len(sampler), list(sampler)
    assert count == len(batches) and batches != list(sampler)
    assert sorted(index for batch in batches for index in batch) == list(range(200))
    assert all(64 - 30 < lengths[batch].sum() <= 64 for batch in batches[:-1])


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: data.DataLoader([1], 0), ValueError, "batch_size"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), ValueError, "only one"),
        (lambda: data.default_collate([None]), TypeError, "collate_fn"),
        (lambda: data.default_collate([(1, 2), (1,)]), RuntimeError, "number of fields"),
        (lambda: data.random_split([1, 2, 3], [1, 1]), ValueError, "divide"),
    ],
)
def test_mistakes(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
