"""Every op on ragged tensors, on a seeded choice of cases. `LISSOM_SEED` picks others; `ragged_database.py`
and `jagged_database.py`, run as commands, check them all."""

import os
import random

import jagged_database
import pytest
import ragged_table
from operator_table import FAMILIES, OPS
from oracle import no_compilation
from ragged_cases import CASES, NO_TENSOR
from ragged_database import BATCHES, failure

import lissom as ls
import lissom.nn.functional as F

SMALL = [name for name in BATCHES if name != "long"]
SEED = int(os.environ.get("LISSOM_SEED", 0))


def failures(cases, count, seed):
    rng = random.Random(f"{seed} {SEED}")
    results = [failure(case, rng.choice(SMALL)) for case in rng.sample(cases, min(count, len(cases)))]
    assert results
    return "\n".join(filter(None, results))


@pytest.mark.parametrize("name", [name for name in OPS if name not in NO_TENSOR])
def test_op_gives_what_it_gives_on_each_row(name):
    with ls.backend("reference"):
        assert not failures(
            [case for case in CASES if case.op == name], 1 if name in FAMILIES["elementwise"] else 2, name
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_kernels_agree_too(family):
    assert not failures(
        [case for case in CASES if case.op in FAMILIES[family] and case.along != "batch"], 2, family
    )


@pytest.mark.parametrize("name", ["softmax", "cumsum", "median", "roll", "nn.functional.conv1d"])
def test_one_row_a_thousand_times_longer(name):
    with ls.backend("reference"):
        assert not failure(next(case for case in CASES if case.op == name and case.along == "ragged"), "long")


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_scans_beside_two_ragged_dimensions(dim):
    case = next(case for case in CASES if (case.op, case.operands, case.dim) == ("cumsum", ("B2LM",), dim))
    assert not failure(case, "mixed")


def test_what_has_no_meaning_is_refused_with_advice():
    assert not list(filter(None, (failure(case, "full") for case in CASES if case.oracle == "refused")))


def test_jagged_samples_agree_with_their_references():
    with ls.backend("reference"):
        infos = random.Random(SEED).sample(jagged_database.INFOS, 12)
        results = [why for info in infos for _, why in jagged_database.outcomes(info, 4, SEED)]
    assert results and not any(results), results


def test_the_documented_table_is_current():
    assert ragged_table.PAGE.read_text() == ragged_table.page(), "run python tests/ragged_table.py"


def rows_of(lengths, *width):
    return ls.nested.nested_tensor([ls.randn(length, *width) for length in lengths])


def test_new_lengths_compile_nothing():
    weight = ls.randn(4, 3, 3)

    def run(lengths):
        x = rows_of(lengths, 3).mT
        y = F.max_pool1d(F.conv1d(x, weight, padding=1), 2).roll(1, 2).repeat_interleave(2, 2)
        F.adaptive_avg_pool1d(F.pad(y, (1, 2)).cumsum(2), 2).tolist()

    for lengths in ((5, 9), (4, 7, 12), (6, 3, 8, 2)):
        run(lengths)
    with no_compilation():
        for lengths in ((1, 0, 700), (3,), (2, 2, 2, 2, 2)):
            run(lengths)


@pytest.mark.parametrize(
    ("shape", "affine", "message"),
    [
        ((), {}, "at least one element"),
        ((3,), {"weight": (4,)}, r"expected weight of shape normalized_shape=\[3\], but got \[4\]"),
        ((3,), {"bias": (1, 3)}, r"expected bias of shape normalized_shape=\[3\], but got \[1, 3\]"),
        ((4,), {}, "does not match the last dimensions"),
        ((1, 2, 5, 3), {}, "does not match the last dimensions"),
        ((5, 3), {}, "reaches into a ragged dimension, 1, .* whose lengths differ, from 2 to 5"),
    ],
)
def test_each_check_of_layer_norm_has_its_message(shape, affine, message):
    with pytest.raises(RuntimeError, match=message):
        F.layer_norm(rows_of((5, 2), 3), shape, **{role: ls.ones(size) for role, size in affine.items()})


def test_layer_norm_reaches_into_lengths_that_agree():
    x, weight = rows_of((4, 4), 3), ls.randn(4, 3)
    expected = F.layer_norm(x.to_padded_tensor(0), (4, 3), weight)
    assert ls.allclose(F.layer_norm(x, (4, 3), weight).to_padded_tensor(0), expected, atol=1e-6)


def test_nested_rows_go_one_by_one():
    sentences = ls.nested.nested_tensor([[1, 1, 2], [0], [], [3, 3]])
    x = ls.nested.nested_tensor_from_jagged(sentences, [0, 3, 4])
    with ls.backend("reference"):
        assert x.unique().tolist() == [[[1, 2], [0], []], [[3]]]
        assert x.bincount().tolist() == [[[0, 2, 1], [1], []], [[0, 0, 0, 2]]]
        assert ls.dot(x, x).tolist() == [[6, 0, 0], [18]]
        assert ls.einsum("dst,dst->d", x, x).tolist() == [6, 18]
        assert x.roll(1, 1).tolist() == [[[], [1, 1, 2], [0]], [[3, 3]]]
