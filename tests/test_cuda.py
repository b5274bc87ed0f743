"""Tensors on a GPU. For the kernels themselves, see `test_cuda_kernels.py` and `LISSOM_TEST_CUDA`."""

import collections
import concurrent.futures
import contextlib

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
import lissom.nn.functional as F
from lissom.backends.cuda import memory
from lissom.models.bert import BertConfig, BertEncoder
from lissom.runtime.devices import BACKENDS

needs_gpu = pytest.mark.skipif(not ls.cuda.is_available(), reason="there is no GPU")


@pytest.mark.skipif(ls.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_the_error_says_what_is_missing():
    assert ls.cuda.device_count() == 0
    with pytest.raises(RuntimeError, match=r"no NVIDIA driver|finds no GPU|\[cuda\] extra"):
        ls.ones(2).to("cuda")


@needs_gpu
@pytest.mark.parametrize("count", [0, 1, 1000, 9_000_001])
def test_values_go_there_and_back(count):
    values = np.arange(count, dtype=np.int32)
    x = ls.tensor(values).cuda()
    assert x.device is ls.device("cuda:0") and x.cpu().device is ls.device("cpu")
    np.testing.assert_array_equal((x + 1).cpu().numpy(), values + 1)


@needs_gpu
def test_mistakes_are_named():
    x = ls.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="one device"):
        x + ls.ones(2)
    with pytest.raises(TypeError, match=r"Use Tensor.cpu\(\)"):
        x.numpy()
    with pytest.raises(RuntimeError, match="there is no cuda:99"):
        x.to("cuda:99")


@needs_gpu
def test_running_out_of_memory_leaves_the_process_usable():
    x = ls.arange(3, device="cuda")
    with pytest.raises(ls.cuda.OutOfMemoryError, match="tried to allocate"):
        ls.sync(ls.ones(1 << 40, device="cuda") + x[0])
    assert (x * 2).tolist() == [0, 2, 4]


@needs_gpu
def test_memory_is_counted_reused_and_given_back():
    ls.cuda.empty_cache()
    before = ls.cuda.memory_allocated()
    x = ls.tensor(np.ones(1 << 24, np.uint8), device="cuda")
    assert ls.cuda.max_memory_allocated() >= ls.cuda.memory_allocated() == before + (1 << 24)
    reserved = ls.cuda.memory_reserved()
    del x
    ls.tensor(np.ones(1 << 24, np.uint8), device="cuda")
    assert (ls.cuda.memory_allocated(), ls.cuda.memory_reserved()) == (before, reserved)
    ls.cuda.empty_cache()
    assert ls.cuda.memory_reserved() == reserved - (1 << 24)


@needs_gpu
def test_a_failed_check_waits_until_a_value_is_read(monkeypatch):
    table = ls.ones(4, 2, device="cuda")
    with monkeypatch.context() as patch:
        patch.setattr(BACKENDS[table.device], "download", None)
        bad, good = F.embedding(ls.tensor([1, 7], device="cuda"), table), table * 2
        ls.cuda.launch(bad, good)
        ls.cuda.launch(later := bad + 1)
    assert good.sum().item() == 16
    with pytest.raises(IndexError, match="7"):
        later.tolist()


@needs_gpu
@pytest.mark.parametrize("wrap", [lambda step: step, ls.compile])
def test_a_loop_runs_ahead_and_its_bad_step_is_named_later(wrap, monkeypatch):
    def trained(device, batches):
        ls.manual_seed(0)
        table, layer = ls.nn.Embedding(9, 16).to(device), ls.nn.Linear(16, 3).to(device)
        optimizer = ls.optim.Adam([table.weight, *layer.parameters()], 0.01)

        @wrap
        def step(ids):
            optimizer.zero_grad()
            layer(table(ids).softmax(1).square().sum(1)).square().sum().backward()
            optimizer.step()

        with monkeypatch.context() as patch:
            patch.setattr(BACKENDS[ls.device("cuda", 0)].gpu, "synchronize", None)
            for rows in batches:
                step(ls.nested.nested_tensor(rows, device=device))
        return layer.weight.detach().cpu().numpy()

    rng = np.random.default_rng(0)
    batches = [[rng.integers(9, size=n) for n in rng.integers(1, 40, size=rows)] for rows in (3, 5, 2, 70, 4)]
    np.testing.assert_allclose(trained("cuda", batches), trained("cpu", batches), atol=1e-4)
    batches[3][1][0] = 11
    with pytest.raises(IndexError, match="index 11"):
        trained("cuda", batches)


@needs_gpu
def test_the_results_of_many_checks_are_kept_apart(monkeypatch):
    monkeypatch.setattr(memory, "REPORTS", 4)
    monkeypatch.setattr(BACKENDS[ls.device("cuda", 0)], "_reports", collections.deque())
    table, results = ls.arange(5, device="cuda"), {}
    for index in range(30):
        ls.cuda.launch(picked := table[ls.tensor([index % 7], device="cuda")])
        if index % 3 == 0:  # the others' words are reused
            results[index % 7, index] = picked
    for (index, _), picked in results.items():
        with pytest.raises(IndexError, match=f"index {index}") if index > 4 else contextlib.nullcontext():
            assert picked.tolist() == [index]


@needs_gpu
def test_a_compiled_selection_is_one_program():
    def select(x):
        return x[x[:, 0] > 0].sort(0).values.cumsum(0)

    compiled = ls.compile(select)
    for rows in (50, 7, 0, 300):
        x = ls.randn(rows, 3)
        np.testing.assert_allclose(compiled(x.cuda()).cpu().numpy(), select(x).numpy(), atol=1e-4)
    assert len(ls.explain(compiled).programs) == 1


@needs_gpu
def test_a_profile_and_an_explanation_cover_each_kernel():
    x = ls.nested.nested_tensor([ls.randn(n, 8) for n in (5, 600, 0)]).cuda()
    y = (x - x.mean(1, keepdim=True)) @ ls.ones(8, 8, device="cuda")
    explanation = str(ls.explain(y))
    with ls.profile() as profile:
        ls.sync(y)
    assert "matmul" in explanation and "matmul" in str(profile)


@needs_gpu
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(ls.float32, 2e-5), (ls.float16, 5e-3), (ls.bfloat16, 4e-2)]
)
def test_one_program_and_its_graphs_serve_changing_lengths(dtype, tolerance):
    model, twin = (BertEncoder(BertConfig("bert", 100, 128, 2, 2, 520)) for _ in range(2))
    twin.load_state_dict(model.state_dict())
    ls.sync(*twin.to("cuda", dtype).parameters())
    rng = np.random.default_rng(0)

    def check(count):
        rows = [rng.integers(100, size=length) for length in rng.integers(200, size=count)]
        ids = ls.nested.nested_tensor(rows)
        expected = torch.tensor(model(ids).values().numpy())
        assert_matches(twin(ids.to("cuda")).values().float(), expected, tolerance)

    for count in (3, 5, 4):
        check(count)
    with no_compilation():
        for count in (3, 4, 1, 5, 2, 300, 300, 300, 3):
            check(count)


@needs_gpu
def test_tf32_is_used_on_request_only():
    x = ls.full((64, 64), 1 + 2**-15, device="cuda")
    before = x @ x
    try:
        ls.set_float32_matmul_precision("high")
        assert (x @ x).amax().item() == 64
    finally:
        ls.set_float32_matmul_precision("highest")
    assert before.amin().item() == (x @ x).amin().item() == 64 + 2**-8


@needs_gpu
def test_writes_keep_an_address_that_was_given_out():
    x = ls.zeros(3, device="cuda")
    address = x.data_ptr()
    x.add_(1)
    x[0] = 2
    assert (x.data_ptr(), x.tolist()) == (address, [2, 1, 1])


@needs_gpu
def test_threads_share_the_gpu():
    def total(seed):
        values = torch.full((50, 7), float(seed))
        return [(ours(values, "cuda").softmax(0) * seed).sum().item() for _ in range(50)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for seed, totals in enumerate(pool.map(total, range(8))):
            assert totals == pytest.approx([7 * seed] * 50, rel=1e-5)


@needs_gpu
def test_dlpack_shares_memory_both_ways():
    theirs = torch.arange(12.0, device="cuda").view(3, 4).bfloat16()
    x = ls.from_dlpack(theirs.T)
    before = x + 1
    x.mul_(2)
    theirs.add_(1)
    assert x.data_ptr() == theirs.data_ptr() and x.tolist() == theirs.T.tolist()
    assert (before[1].tolist(), theirs[0].tolist()) == ([2, 6, 10], [1, 3, 5, 7])
    back = torch.from_dlpack(before)
    back.zero_()
    assert back.is_cuda and before.sum().item() == 0


def slow_ones(lib):
    x = lib.full((2048, 2048), 1 / 2048, device="cuda")
    for _ in range(12):
        x = x @ x
    return x * 2048


@needs_gpu
def test_dlpack_is_ordered_between_streams():
    for number in range(3):  # once everything is compiled, the host runs far ahead
        with torch.cuda.stream(torch.cuda.Stream()):
            assert torch.from_dlpack(slow_ones(ls) + number).mean().item() == 1 + number
            assert ls.from_dlpack(slow_ones(torch) + number).mean().item() == 1 + number


@needs_gpu
def test_borrowed_memory_goes_back_only_when_our_kernels_are_done():
    for _ in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            held = torch.cuda.memory_allocated()
            x = ls.from_dlpack(torch.ones(1 << 20, device="cuda"))
            ls.cuda.launch(slow_ones(ls))
            ls.cuda.launch(total := x.sum())
            del x
            torch.zeros(1 << 20, device="cuda")
        assert total.item() == 1 << 20
        ls.cuda.synchronize()
        assert torch.cuda.memory_allocated() == held
