"""How stages are gathered into kernels."""

import lissom as ls


def test_elementwise_results_that_meet_share_one_kernel():
    g, m, v, p = (ls.tensor([[1.0, 2.0], [3.0, 4.0]]) for _ in range(4))
    m, v = m * 0.5 + g, v * 0.5 + g * g
    p = p - m / v
    before = ls.counters().launches
    assert p.tolist()[0][0] == 0
    assert ls.counters().launches - before == 1
    assert (m.tolist(), v.tolist()) == ([[1.5, 3], [4.5, 6]], [[1.5, 5], [10.5, 18]])


def test_a_result_is_not_delayed_past_a_write_to_its_source():
    x, y = ls.tensor([1.0, 2.0]), ls.tensor([3.0, 4.0])
    early = x.exp2()
    x[0] = 10.0
    late = (x + y).exp2()
    assert (early + late).tolist() == [2 + 2**13, 4 + 2**6]
