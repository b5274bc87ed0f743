"""The CUDA kernels without a GPU: that they compile, and their values when interpreted."""

import functools
import importlib.util
import os
import subprocess
import sys

import cuda_samples
import pytest
import stand_ins
import wide_programs

import lissom as ls
from lissom.backends.cuda import compiling
from lissom.runtime.devices import BACKENDS

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("triton") or "TRITON_INTERPRET" in os.environ,
    reason="needs Triton's compiler",
)

CHIPS = {"sm_80": compiling.Chip(80, 166912), "sm_90": compiling.Chip(90, 232448)}
IN_BFLOAT16 = {
    f"{sample.__name__}_bfloat16": functools.partial(sample, ls.bfloat16)
    for sample in (cuda_samples.linear, cuda_samples.attention)
}
SAMPLES = {sample.__name__: sample for sample in cuda_samples.SAMPLES} | IN_BFLOAT16


class Compiled(stand_ins.Interpreted):
    def __init__(self, chip):
        super().__init__()
        self.chip, self.binaries, self.steps = chip, [], []

    def load(self, kernels):
        binaries = compiling.binaries(kernels, self.chip)
        self.binaries += [(binary, *part[:2]) for binary, part in zip(binaries, kernels, strict=True)]
        return binaries

    def runner(self, steps, frame):
        self.steps = steps
        return lambda counts: None


def compiled(sample, chip, monkeypatch):
    result, backend = SAMPLES[sample](), Compiled(CHIPS[chip])
    monkeypatch.setitem(BACKENDS, result.device, backend)
    ls.cuda.launch(result)
    return backend.binaries


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_kernels_compile(sample, chip, monkeypatch):
    binaries = compiled(sample, chip, monkeypatch)
    assert binaries and all(binary.cubin.startswith(b"\x7fELF") for binary, _, _ in binaries)


def test_attention_stays_in_registers_and_on_tensor_cores(monkeypatch):
    _, listing, tiling = next(part for part in compiled("attention", "sm_90", monkeypatch) if part[2].sides)
    assert len(tiling.sides) == 2 and set(tiling.registers) == set(listing.locals)


def test_equal_work_on_the_gradients_of_all_layers_shares_a_launch(monkeypatch):
    layers = ls.nn.Sequential(*(ls.nn.Linear(8, 8, bias=False) for _ in range(5)))
    x, backend = ls.randn(3, 8), Compiled(CHIPS["sm_90"])
    ls.sync(x, *layers.parameters())
    layers(x).square().sum().backward()
    grads = [layer.weight.grad for layer in layers]
    monkeypatch.setitem(BACKENDS, x.device, backend)
    ls.cuda.launch(*(grad - grad.mean(1, keepdim=True) for grad in grads))
    assert backend.steps[-1].copies == 5


def test_interpreted_kernels_agree_with_the_reference():
    run = subprocess.run(
        [sys.executable, cuda_samples.__file__, "interpreter"], capture_output=True, text=True
    )
    assert run.stdout.count("agrees") == len(cuda_samples.SAMPLES), run.stderr


def test_random_programs_along_rows_agree_with_the_reference():
    run = subprocess.run(
        [sys.executable, wide_programs.__file__, "interpreter", "0", "15"], capture_output=True, text=True
    )
    assert run.stdout.count("agrees") == 15, run.stderr


def test_the_runtime_on_a_simulated_gpu():
    """The tests left out need PyTorch's GPU, TF32 or bfloat16, or would take the interpreter too long."""
    chosen = "not (dlpack or borrowed or tf32 or graphs_serve or threads or 9000001)"
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            os.path.join(os.path.dirname(__file__), "test_cuda.py"),
            "-k",
            chosen,
        ],
        env={**os.environ, "LISSOM_TEST_CUDA": "simulated"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and " passed, 1 skipped" in run.stdout, run.stdout
