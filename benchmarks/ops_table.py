"""The calls that `ops.py` times: one for each op that computes, written once for both libraries.

Each is an expression over `t` (the library), `F` (its `nn.functional`) and the names in `operands`.
"""

import numpy as np

UNARY = """
    abs acos angle asin asinh atan atanh ceil cos cosh deg2rad erf erfc erfinv exp exp2 expm1 floor frac
    isfinite isinf isnan lgamma log log10 log1p log2 logical_not logit nan_to_num neg rad2deg reciprocal
    round rsqrt sgn sigmoid sign signbit sin sinh sqrt square tan tanh trunc amax amin aminmax argmax argmin
    count_nonzero max mean median min nanmean nansum norm prod std std_mean sum var var_mean diff tril triu
    zeros_like ones_like rand_like randn_like bernoulli
"""
BINARY = """
    add atan2 complex copysign div eq floor_divide fmax fmin fmod ge gt hypot isclose le logaddexp
    logical_and logical_or logical_xor lt maximum minimum mul ne polar pow remainder rsub sub true_divide
    xlogy
"""
BITWISE = "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor"
ALONG = """
    argmax amax max median sum mean var logsumexp softmax log_softmax cumsum cumprod cummax cummin
    logcumsumexp
"""
ACTIVATIONS = "elu gelu glu hardswish hardtanh leaky_relu logsigmoid mish normalize relu silu softplus"
LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits cosine_similarity huber_loss l1_loss mse_loss
    smooth_l1_loss
"""
OTHERS = """
    t.acosh(large); t.addcdiv(x, y, z); t.addcmul(x, y, z); t.bitwise_not(i); t.clamp(x, 0.3, 0.7)
    t.clamp_max(x, 0.5); t.clamp_min(x, 0.5); t.conj_physical(c); t.resolve_conj(c.conj()); t.lerp(x, y, z)
    t.masked_fill(x, mask, 0.0); t.where(mask, x, y); t.all(mask, 1); t.any(mask, 1); t.allclose(x, same)
    t.equal(x, same); t.quantile(x, 0.3, 1); t.linalg.vector_norm(x, 2, 1); t.trace(x); x.sum_to_size(1, n)
    t.cat([x, y]); t.hstack([x, y]); t.vstack([x, y]); t.stack([x, y]); t.diag(v); t.diag_embed(v)
    t.flip(x, [1]); t.roll(x, 3, 1); x.repeat(1, 2); t.tile(x, (2, 1)); t.repeat_interleave(x, 2, 1)
    plain.T.contiguous(); x[rows]; x[mask]; x[rows, rows]; t.argsort(x); t.sort(x); t.topk(x, 10)
    t.kthvalue(x, 10); t.argwhere(mask); t.nonzero(mask); t.masked_select(x, mask)
    t.masked_scatter(x, mask, y); t.bincount(index.flatten()); t.bucketize(x, edges)
    t.searchsorted(edges, x); t.isin(index, rows[:20]); t.unique(index); t.unique_consecutive(i)
    t.gather(x, 1, index); t.take(x, index); t.take_along_dim(x, index, 1); t.index_select(x, 0, rows)
    t.index_add(x, 0, rows, y); t.index_copy(x, 0, rows, y); t.index_fill(x, 0, rows[: n // 2], 0.0)
    t.index_put(x, (rows,), y); t.scatter(x, 1, index, 1.0); t.scatter_add(x, 1, index, y)
    t.scatter_reduce(x, 1, index, y, "amax"); t.addmm(w, x, w); t.mm(x, w); t.matmul(x, w); t.mv(x, v)
    t.dot(flat, flat); t.outer(v, v); t.inner(x, w.T); t.bmm(stack, stack.mT)
    t.baddbmm(v[:1], stack, stack.mT); t.cdist(x, w.T); t.cross(triples, triples.flip(0), 1)
    t.einsum("ij,jk->ki", x, w); t.tensordot(x, w, 1); t.arange(n * n); t.eye(n); t.full((n, n), 2.0)
    t.linspace(0, 1, n * n); t.randint(9, (n, n)); t.randperm(n * n); t.multinomial(x, 8, True)
    x.bfloat16(); x.bool(); x.double(); x.half(); x.int(); x.long(); i.float()
    F.adaptive_avg_pool1d(stack, 5); F.adaptive_avg_pool2d(image, 7); F.avg_pool1d(stack, 2)
    F.avg_pool2d(image, 2); F.max_pool1d(stack, 2); F.max_pool2d(image, 3, 2, 1)
    F.conv1d(lines, filters[..., 0], padding=1); F.conv2d(image, filters, padding=1)
    F.batch_norm(image, None, None, training=True); F.group_norm(image, 4); F.layer_norm(x, (n,), v, v)
    F.rms_norm(x, (n,), v); F.cross_entropy(x, rows); F.nll_loss(x, rows); F.kl_div(x, y, reduction="sum")
    F.embedding(rows, x); F.embedding_bag(index[:, :4], x); F.one_hot(rows, n); F.linear(x, w.T)
    F.pad(x, (1, 1, 1, 1)); F.pad(image, (1, 1, 1, 1), "reflect")
    F.scaled_dot_product_attention(image, image, image)
"""

CALLS = [
    *(f"t.{name}(x)" for name in UNARY.split()),
    *(f"t.{name}(x, y)" for name in BINARY.split()),
    *(f"t.{name}(i, j)" for name in BITWISE.split()),
    *(f"t.{name}(x, 1)" for name in ALONG.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"F.{name}(x, y)" for name in LOSSES.split()),
    *(call.strip() for line in OTHERS.strip().splitlines() for call in line.split(";")),
]
RANDOM = ("rand", "bernoulli", "multinomial")


def operands(side: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The operands of `side ** 2` elements, which are also timed with their last two dimensions swapped in
    memory, and those that never are. `side` is a multiple of 96."""
    rng = np.random.default_rng(0)
    x, y, z = (0.1 + 0.8 * rng.random((side, side), np.float32) for _ in range(3))
    index = rng.integers(side, size=x.shape)
    image = x.reshape(-1, 16, 8, 8) if side == 96 else x.reshape(-1, 16, 24, 24)
    large = {
        **{"x": x, "y": y, "z": z, "same": x, "large": x + 1, "c": x + 1j * y, "mask": z < 0.5},
        **{"index": index, "i": index.astype(np.int32), "j": (index % 8).astype(np.int32)},
        **{"image": image, "stack": x.reshape(-1, 16, 64), "lines": x.reshape(-1, 16, side * 2)},
        "triples": x.reshape(-1)[: x.size // 3 * 3].reshape(-1, 3),
    }
    small = {
        **{"plain": x, "flat": x.reshape(-1), "v": x[0], "w": y[:, :64], "rows": rng.permutation(side)},
        **{"edges": np.sort(x[0]), "filters": rng.random((16, 16, 3, 3), np.float32)},
    }
    return large, small
