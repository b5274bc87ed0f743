"""A seeded sample of the fuzzer's programs, and the cases that it has found. fuzz.py makes longer runs."""

import pytest
from fuzz import failure, first_failure, shrink
from fuzz_cases import MODES, Case, check
from fuzz_drawing import draw

FOUND = {
    "a selection from a selection, whose size is read first": Case(
        """
        v0 = dense(a, b, c)
        v2 = (v0 * 2).long().unique()
        v4 = v2[v2 > 0.5]
        v5 = v0[v0 < 1]
        v6 = v5[v5 > 0]
        return v4, v6
        """,
        ((3, 1, 3, (3,)), (4, 2, 3, (3,))),
    ),
    "equally long ragged rows written into part of a dense tensor": Case(
        """
        v0 = per_row(1)
        v1 = ragged()
        v3 = v1.narrow(1, 0, 1)
        v0[:, :2] = v3[:, :2] * 2
        return
        """,
        ((3, 1, 3, (1, 2)),),
    ),
    "a reduction of a selection from a view that flattens to its base": Case(
        """
        v1 = dense(b)
        v2 = v1.reshape(v1.shape[-1], -1)
        v8 = v2[v2 > 0.5]
        v9 = (v8 > 0).any(0)
        return v9
        """,
        ((0, 3, 3, (3, 2)),),
    ),
    "the gradient of a join along the ragged dimension": Case(
        """
        v0 = ragged(c, grad=True)
        v1 = ragged(c)
        v6 = lib.cat([v0, v0 * 1.5, v1], 1)
        v10 = grad(v6, v0, True)
        return v10
        """,
        ((2, 1, 3, (1, 3)),),
    ),
    "a scatter of nothing keeps its source's history": Case(
        """
        v0 = dense(a, b, grad=True)
        v2 = lib.zeros_like(v0).scatter(1, v0.argsort(dim=1, stable=True), v0)
        v3 = grad(v2, v0, True)
        return v3
        """,
        ((0, 1, 3, (1,)), (2, 0, 3, (1,)), (2, 3, 3, (1,))),
    ),
}


@pytest.mark.parametrize("seed", range(48))
def test_a_random_program_agrees_with_pytorch(seed):
    modes = ["reference", "lazy", *[("compiled",), ("compiled",), ("eager",), ()][seed % 4]]
    found = first_failure(draw(seed)[0], modes)
    assert found is None, found


@pytest.mark.parametrize("name", FOUND)
@pytest.mark.parametrize("mode", MODES)
def test_a_case_that_once_failed(name, mode):
    check(FOUND[name], mode)


def test_a_wrong_answer_is_noticed_and_a_case_shrinks_to_its_cause():
    case = Case(
        """
        v0 = ragged(c)
        v1 = dense(c)
        v2 = v0 * v1
        v3 = v2.cumsum(1) + (lib.__name__ == "torch")
        v4 = v3.tanh()
        v5 = v1.sum()
        return v4, v5
        """,
        ((1, 2, 8, (5, 0, 9)), (1, 2, 8, (4,))),
    )

    assert "v4 is wrong" in str(failure(case, "reference"))
    small = shrink(case, lambda smaller: failure(smaller, "reference"))
    assert small.lines == ["v0 = ragged(c)", 'v3 = v0.cumsum(1) + (lib.__name__ == "torch")', "return v3"]
    assert small.sizes == ((1, 2, 3, (3,)),)
