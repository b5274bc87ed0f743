"""Mixed precision against PyTorch. CUDA's rules run here on the CPU, against PyTorch's fake CUDA tensors."""

import threading

import pytest
import torch
from oracle import assert_matches, ours
from torch._subclasses import FakeTensorMode

import lissom as ls
from lissom.amp import rules

FUNCTIONS = """abs acos asin cos cosh erf erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sigmoid
sinh sqrt square tan tanh sum prod mean var norm trace amax"""

# Each takes the library, a half-precision (4, 4) matrix and a float32 one.
CALLS = {
    **{name: lambda T, h, f, name=name: getattr(T, name)(h) for name in FUNCTIONS.split()},
    **{
        name: lambda T, h, f, name=name: getattr(h, name)(1)
        for name in ("softmax", "log_softmax", "cumsum", "cumprod", "logsumexp", "logcumsumexp", "sum")
    },
    **{
        name: lambda T, h, f, name=name: getattr(T, name)(h, f)
        for name in ("matmul", "mm", "add", "atan2", "cdist", "cosine_similarity")
    },
    **{
        name: lambda T, h, f, name=name: getattr(T.nn.functional, name)(h, h)
        for name in (
            "mse_loss",
            "l1_loss",
            "huber_loss",
            "smooth_l1_loss",
            "binary_cross_entropy_with_logits",
        )
    },
    "operator": lambda T, h, f: f @ f,
    "power": lambda T, h, f: h**2,
    "double": lambda T, h, f: f.double() @ f.double(),
    "to double": lambda T, h, f: h.sum(dtype=T.float64),
    "integers": lambda T, h, f: h.long().sum(),
    "linear": lambda T, h, f: T.nn.functional.linear(h, f, f.select(0, 0)),
    "addmm": lambda T, h, f: T.addmm(f, h, f),
    "baddbmm": lambda T, h, f: T.baddbmm(f.unsqueeze(0), f.unsqueeze(0), h.unsqueeze(0)),
    "dot": lambda T, h, f: f.select(0, 0).dot(f.select(0, 1)),
    "mv": lambda T, h, f: T.mv(f, f.select(0, 0)),
    "einsum": lambda T, h, f: T.einsum("ij,jk", f, f),
    "tensordot": lambda T, h, f: T.tensordot(f, f, 1),
    "conv": lambda T, h, f: T.conv2d(h.view(1, 1, 4, 4), f.view(1, 1, 4, 4), f.amax().view(1)),
    "attention": lambda T, h, f: T.nn.functional.scaled_dot_product_attention(
        f.unsqueeze(0), h.unsqueeze(0), f.unsqueeze(0)
    ),
    "layer_norm": lambda T, h, f: T.nn.functional.layer_norm(h, (4,), f.select(0, 0), f.select(0, 1)),
    "group_norm": lambda T, h, f: T.nn.functional.group_norm(h, 2),
    "softplus": lambda T, h, f: T.nn.functional.softplus(h),
    "gelu": lambda T, h, f: T.nn.functional.gelu(h),
    "normalize": lambda T, h, f: T.nn.functional.normalize(h),
    "cross_entropy": lambda T, h, f: T.nn.functional.cross_entropy(h, f.argmax(1)),
    "reflect": lambda T, h, f: T.nn.functional.pad(h, (1, 1), "reflect"),
    "pad": lambda T, h, f: T.nn.functional.pad(h, (1, 1)),
    "cat": lambda T, h, f: T.cat([h, f]),
}
CUDA_ONLY = {"scatter_add": lambda T, h, f: f.scatter_add(0, f.argsort(0), h)}


@pytest.mark.parametrize("name", CALLS)
def test_cpu_rules_match_pytorch(name):
    half, full = torch.rand(4, 4).bfloat16(), torch.rand(4, 4)
    with torch.autocast("cpu"):
        expected = CALLS[name](torch, half, full)
    with ls.backend("reference"), ls.autocast("cpu"):
        assert_matches(CALLS[name](ls, ours(half), ours(full)), expected, 2e-2)


@pytest.mark.parametrize("name", CALLS | CUDA_ONLY)
def test_cuda_rules_match_pytorch(name, monkeypatch):
    call = (CALLS | CUDA_ONLY)[name]
    with FakeTensorMode():
        torch.set_autocast_enabled("cuda", True)
        try:
            expected = call(
                torch, *(torch.empty(4, 4, dtype=x, device="cuda") for x in (torch.half, torch.float))
            )
        finally:
            torch.set_autocast_enabled("cuda", False)
    monkeypatch.setitem(rules.RULES, "cpu", rules.RULES["cuda"])
    with ls.autocast("cpu", ls.float16):
        assert call(ls, ls.ones(4, 4).half(), ls.ones(4, 4)).dtype.name == str(expected.dtype)[6:]


def test_it_nests_and_holds_for_one_thread_and_device():
    x, seen = ls.ones(2, 2), []

    def note():
        seen.append((x @ x).dtype)

    with ls.autocast("cpu", ls.float16):
        note()
        ls.autocast("cpu", enabled=False)(note)()
        ls.amp.autocast("cpu")(note)()
        (thread := threading.Thread(target=note)).start()
        thread.join()
        assert ls.is_autocast_enabled("cpu") and ls.get_autocast_dtype("cpu") is ls.float16
    with ls.cuda.amp.autocast():
        note()
    assert seen == [ls.float16, ls.float32, ls.float16, ls.float32, ls.float32]
    assert not ls.is_autocast_enabled("cpu") and ls.get_autocast_dtype("cpu") is ls.bfloat16


def test_custom_functions_and_checkpoints_keep_the_setting():
    class Square(ls.autograd.Function):
        @staticmethod
        @ls.amp.custom_fwd(device_type="cpu")
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x @ x

        @staticmethod
        @ls.amp.custom_bwd(device_type="cpu")
        def backward(ctx, gradient):
            return gradient @ ctx.saved_tensors[0] * 2

    x = ls.ones(2, 2, requires_grad=True)
    with ls.backend("reference"):
        with ls.autocast("cpu"):
            y = Square.apply(x) + ls.utils.checkpoint.checkpoint(ls.mm, x, x.bfloat16())
        y.sum().backward()
        assert x.grad.dtype is ls.float32 and x.grad.tolist() == [[8, 8], [8, 8]]


def test_training_with_a_scaler_matches_pytorch():
    start, x, results = torch.randn(3, 4), torch.randn(8, 4), []
    for library, convert in ((torch, torch.clone), (ls, ours)):
        weight, scales = convert(start).requires_grad_(), []
        optimiser = library.optim.SGD([weight], 0.1)
        scaler = library.amp.GradScaler("cpu", init_scale=2.0**19, growth_interval=2)
        for _ in range(9):
            optimiser.zero_grad()
            with library.autocast("cpu", library.float16):
                logits = library.nn.functional.linear(convert(x), weight)
                loss = library.nn.functional.cross_entropy(logits, library.arange(8) % 3)
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            library.nn.utils.clip_grad_norm_([weight], 0.5)
            scaler.step(optimiser)
            scaler.update()
            scales.append(scaler.state_dict())
        results.append((weight, scales))
    assert results[1][1] == results[0][1] and len({state["scale"] for state in scales}) > 1
    assert_matches(results[1][0], results[0][0], 1e-3)
