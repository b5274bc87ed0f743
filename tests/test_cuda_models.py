"""Training and the commands on a GPU, against the same on the CPU."""

import copy

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation
from test_embedder import TEXTS, save_raw
from test_generator import PROMPTS, save_tiny

import lissom as ls
import lissom.nn.functional as F
from lissom.cli import main
from lissom.models import BertConfig, BertEncoder, Embedder, Generator
from lissom.runtime.devices import BACKENDS

pytestmark = pytest.mark.skipif(not ls.cuda.is_available(), reason="there is no GPU")


def trainer(model, device, half=False):
    optimizer = ls.optim.SGD(model.to(device).parameters(), 0.05, momentum=0.9)

    def step(ids):
        with ls.autocast(device, ls.bfloat16, enabled=half):
            loss = F.cross_entropy(model(ids), ids % 64)
        optimizer.zero_grad()
        loss.backward()
        ls.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    return step


def batch(rng, count):
    return ls.nested.nested_tensor([rng.integers(100, size=n) for n in rng.integers(1, 150, size=count)])


@pytest.mark.parametrize(("compiled", "half"), [(False, False), (True, False), (True, True)])
def test_training_follows_the_cpu_and_never_waits(compiled, half, monkeypatch):
    model, rng = BertEncoder(BertConfig("bert", 100, 64, 2, 2, 136)), np.random.default_rng(0)
    twin = copy.deepcopy(model)
    on_cpu, on_gpu = trainer(model, "cpu"), trainer(twin, "cuda", half)
    on_gpu = ls.compile(on_gpu) if compiled else on_gpu
    batches = [batch(rng, count) for count in (3, 5, 4, 2, 90, 1, 90, 7)]
    losses = [on_gpu(ids.cuda()) for ids in batches[:4]]
    with no_compilation(), monkeypatch.context() as patch:
        patch.setattr(BACKENDS[ls.device("cuda", 0)].gpu, "synchronize", None)
        losses += [on_gpu(ids.cuda()) for ids in batches[4:]]
    tolerance = 2e-2 if half else 1e-4
    assert [x.item() for x in losses] == pytest.approx([on_cpu(ids).item() for ids in batches], rel=tolerance)
    for ours, expected in zip(twin.parameters(), model.parameters(), strict=True):
        assert_matches(ours, torch.tensor(expected.detach().numpy()), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 5e-2)])
def test_embed_command(dtype, tolerance, tmp_path):
    save_raw(tmp_path)
    texts, folder = [text for text in TEXTS if "\n" not in text], str(tmp_path / "raw")
    (tmp_path / "in.txt").write_text("\n".join(texts))
    files = [str(tmp_path / "in.txt"), "-o", str(tmp_path / "out.npy")]
    assert main(["embed", *files, "--model", folder, "--device", "cuda", "--dtype", dtype]) == 0
    expected = Embedder.from_pretrained(folder).encode(texts)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, tolerance, tolerance)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_generation(model_type, tmp_path, capsys):
    save_tiny(tmp_path, model_type)
    on_cpu, on_gpu = (Generator.from_pretrained(tmp_path, device=device) for device in ("cpu", "cuda"))
    assert on_gpu.generate(PROMPTS, max_new_tokens=12) == on_cpu.generate(PROMPTS, max_new_tokens=12)
    printed = []
    for device in ("cpu", "cuda"):
        options = ["--model", str(tmp_path), "-n", "12", "--device", device]
        assert main(["generate", PROMPTS[0], *options]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
