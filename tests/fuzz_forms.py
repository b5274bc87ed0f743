"""The lines that the fuzzer draws from.

`{x}` is a variable, and `{y}` and `{z}` are others, usually of its shape. `{d}` and `{e}` are dimensions of
`x`. `{n}` is 1 to 3, `{i}` an index, `{c}` a number, `{s}` a slice, `{key}` a slice or an int along some
dimension, and `{order}` a permutation. `{row}`, `{matrix}` and `{other}` are new inputs to fit the last
dimension of `x`; `{table}` and `{ids}` are a new table and a list of integers. A line that starts with `!` is
not for ragged batches, and one that starts with `@` is only for them.

A last-bit difference must not grow into a different answer, so the lines are sorted by what they do to one.
"""

# Every library gives the same bits, given the same bits. Whether these are views is settled too.
EXACT = """
{x}.transpose({d}, {e})
{x}.permute({order})
{x}.unsqueeze({d})
{x}[{key}]
{x}[{key}]
{x}[..., {s}]
{x}[..., None]
{x}.narrow({d}, 0, 1)
{x}.detach()
{x}.clone()
{x}.flip({d})
{x}.roll({i}, {d})
{x}.unflatten({d}, (2, -1))
{x}.unsqueeze(-1).expand(*[-1] * {x}.ndim, {n})
!{x}.reshape(-1)
!{x}.reshape({x}.shape[-1], -1)
!{x}.reshape({x}.shape[0] * {x}.shape[1], -1)
!{x}.flatten({d})
!{x}.contiguous()
!{x}.diagonal({i}, {d}, {e})
!{x}.unfold({d}, 2, {n}).clone()
!{x}.chunk({n}, {d})[-1]
!{x}[: {x}.shape[0] // 2 + 1]
!{x}[{ids} % {x}.shape[0]]
!{x}.repeat(*[1] * {x}.ndim, {n})
!{x} + lib.arange({x}.shape[-1])
!{x} * {x}.shape[0]
!lib.cat([{x}, {y}], 0)
@{x}.flatten(-2).clone()
@pack({x})
@{x}.repeat(*[1] * ({x}.ndim - 1), {n})
{x}.unsqueeze({d}) - {y}.unsqueeze({d} + 1)
{x}.diff(dim={d})
{x}.movedim({d}, -1)
{x}.tensor_split([1, 3], {d})[{i}]
lib.cat([{x}, {y}, {z}, {x}], {d})
F.pad({x}.transpose({d}, -1), (1, {n})).transpose({d}, -1)
{x}.repeat_interleave({n}, {d})
{x}.tril({i})
{x}.triu({i})
lib.cat([{x}, {y}], {d})
lib.cat([{x}, {x} * {c}, {y}], {d})
lib.stack([{x}, {y}], {d})
F.pad({x}, ({n}, 1), value={c})
F.pad({x}, (0, 0, {n}, 0))
{x}.index_select(-1, {ids} % {x}.shape[-1])
{x} + {y}
{x} - {y}
{x} * {y}
{x} * {c}
{x} + {c}
{x} * {row}
-{x}
{x}.double()
{x}.float()
lib.zeros_like({x}) + {y}
lib.full_like({x}, {c})
"""

# Rounding may differ, and is not magnified much.
SMOOTH = """
{x}.tanh()
{x}.sin() + {y}
({x} @ {y}.transpose(-1, -2) / 8).detach().amax(-1)
{x}.sigmoid() * {y}
F.gelu({x})
F.silu({x})
F.softplus({x})
(-{x} * {x}).exp()
({x} ** 2 + 1).log()
({x} * {x} + 1).rsqrt()
{x} / ({y} * {y} + 1)
lib.addcmul({x}, {y}, {z})
lib.lerp({x}, {y}, 0.25)
{x}.sum({d})
{x}.sum({d}, keepdim=True)
{x}.sum(({d}, {e}))
({x} * {y}).sum({d})
{x}.mean({d}, keepdim=True)
{x} - {x}.mean({d}, keepdim=True)
{x} * {x}.sum({d}, keepdim=True).tanh()
{x}.tanh().prod({d})
{x}.logsumexp({d})
{x}.var({d}, correction=0, keepdim=True)
{x}.softmax({d})
{x}.log_softmax({d})
({x}.softmax({d}) * {y}).sum({d})
{x}.cumsum({d})
{x}.tanh().cumprod({d})
{x}.logcumsumexp({d})
{x}.square().sum({d}).add(1).sqrt()
{x}.flip({d}).cumsum({d}) / 8
({x} - {x}.mean({d}, keepdim=True)) / ({x}.var({d}, correction=0, keepdim=True) + 1).sqrt()
lib.einsum("...ik,...jk->...ij", {x} / 2, {y} / 2).tanh().sum(-2)
({x} @ {y}.transpose(-1, -2) / 8).logsumexp(-1)
({x} @ {y}.transpose(-1, -2) / 8).sigmoid() @ {z} / 8
F.scaled_dot_product_attention({x}, {y}.tanh(), {z}, {x}[..., :1] * {y}[..., :1].transpose(-1, -2).tanh())
!F.group_norm({x}, 1, eps=0.1)
!F.batch_norm({x}, None, None, training=True, eps=0.1)
!F.conv2d({x}.movedim(-1, 1), {matrix}[..., None, None].expand(-1, -1, 2, {n}), stride={n}, padding=1) / 8
!F.embedding_bag({ids} % 7, {table}, lib.tensor([0, 0, 1]))
!{x}.sum()
!{x} - {x}.mean()
F.layer_norm({x}, {x}.shape[-1:], {row}, eps=0.1)
F.rms_norm({x}, {x}.shape[-1:], eps=0.1)
F.linear({x}, {matrix}) / 8
F.linear({x}, {matrix}).tanh()
F.gelu(F.linear({x}, {other}, {row}) / 8) + {x}
{x} @ {matrix}.T / 8
{x} @ {row} / 8
{x} @ {y}.transpose(-1, -2) / 8
{x}.transpose(-1, -2) @ {y} / 8
({x} @ {y}.transpose(-1, -2) / 8).softmax(-1) @ {z}
F.scaled_dot_product_attention({x}.tanh(), {y}.tanh(), {z})
F.scaled_dot_product_attention({x}, {x}.tanh(), {y}, is_causal=True)
F.scaled_dot_product_attention(*[{x}.unflatten(-1, (2, -1)).transpose(-2, -3).tanh()] * 3).transpose(-2, -3)
!{x}.index_add(0, lib.arange({x}.shape[0]) // 2, {y})
!F.cross_entropy({x}, lib.arange({x}.shape[0]) % {x}.shape[1])
F.avg_pool1d({x}.transpose(-1, -2), 2, {n})
F.conv1d({x}.transpose(-1, -2), {matrix}[..., None].expand(-1, -1, {n}), padding=1) / 8
"""

# The value is continuous, but its slope is not.
KINKED = """
{x}.relu()
{x}.abs()
{x}.clamp(-1, {c})
lib.maximum({x}, {y})
lib.minimum({x}, {y})
{x}.amax({d})
{x}.amin({d}, keepdim=True)
{x} - {x}.amax({d}, keepdim=True)
{x}.sort(dim={d}, stable=True).values
{x}.detach().topk(1, {d}).values
{x}.cummax({d}).values
{x}.detach().topk(2, {d}, largest=False).values
{x}.detach().clone().median({d}).values
F.max_pool1d({x}.transpose(-1, -2), 2, {n})
!{x}.max()
"""

# The value jumps, so `x` must be exact.
JUMPING = """
{x} > {c}
({x} * 4).long()
({x} * 4).int() % 5
({x} * 4).long() // {n}
({x} * 4).long().abs().remainder(200).to(lib.uint8)
{x}.floor()
{x}.detach().half().float()
{x}.detach().bfloat16().float()
{x}.argmax({d})
{x}.max({d}).values
{x}.argsort(dim={d}, stable=True)
{y}.gather({d}, {x}.argsort(dim={d}, stable=True, descending=True))
lib.zeros_like({y}).scatter({d}, {x}.argsort(dim={d}, stable=True), {y})
({x} > 0).any({d})
({x} > 0).sum({d})
({x} > 0).cumsum({d})
lib.where({x} > 0, {y}, {z})
{y}.masked_fill({x} < {c}, {c})
F.embedding(({x} * 4).long() % 7, {table})
F.one_hot(({x} * 4).long() % 3, 3)
lib.zeros_like({y}).scatter_add({d}, ({x} > 0).long(), lib.ones_like({y}))
!{y}[{x} > {c}]
!{y}[{x} < 0].flip(0)[1:]
!{y}[{x}.flatten(1).amax(1) > 1]
!({x} > 1).nonzero()
!({x} * 2).long().unique()
!({x} * 4).long().flatten().remainder(9).bincount()
!{y}.flatten().repeat_interleave(({x}.flatten() > 0) * {n})
@by_row({y}.masked_select({x} > {c}))
@by_row(({x} * 2).long().unique())
!lib.searchsorted({x}.flatten().sort().values, {x}.contiguous() * 0.5)
"""

# An operand is copied or computed, as PyTorch promises nothing of one that overlaps the target.
WRITES = """
{x}.add_({c})
{x}.mul_({c})
{x}.zero_()
{x}.add_({y}.clone())
{x}.copy_({y} * 2)
{x}.mul_({x}.flip({d}))
{x}[{key}] = {c}
{x}[{key}] += {c}
{x}[{key}] = {y}[{key}] * 2
{x}[..., {s}].neg_()
{x}.transpose({d}, {e})[{key}].fill_({c})
{x}.index_fill_(-1, {ids} % {x}.shape[-1], {c})
!{x}[{ids} % {x}.shape[0]] = {c}
"""

JUMPING_WRITES = """
{x}.masked_fill_({x} > 0, {c})
!{x}[{x} < 0] = {c}
"""
