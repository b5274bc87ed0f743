"""The operations that Lissom has, by their names in PyTorch's operator database, and where it departs."""

from collections.abc import Callable
from typing import Any, NamedTuple

_NAMES = {
    "elementwise": """
        abs acos acosh add addcdiv addcmul angle asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
        bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min complex conj
        conj_physical copysign cos cosh deg2rad div eq erf erfc erfinv exp exp2 expm1 floor floor_divide
        fmax fmin fmod frac ge gt hypot imag isclose isfinite isinf isnan le lerp lgamma log log10 log1p
        log2 logaddexp logical_and logical_not logical_or logical_xor logit lt masked_fill maximum minimum
        mul nan_to_num ne neg polar pow rad2deg real reciprocal remainder resolve_conj resolve_neg round
        rsqrt rsub sgn sigmoid sign signbit sin sinh sqrt square sub tan tanh true_divide trunc where xlogy
    """,
    "reductions": """
        all allclose amax amin aminmax any argmax argmin count_nonzero cummax cummin cumprod cumsum diff
        equal log_softmax logcumsumexp logsumexp max mean median min nanmean nansum norm prod quantile
        softmax std std_mean sum var var_mean linalg.vector_norm
    """,
    "views": """
        H T mH mT as_strided atleast_1d atleast_2d broadcast_tensors broadcast_to cat chunk clone contiguous
        diag diag_embed diagonal expand expand_as flatten flip hstack meshgrid movedim narrow permute ravel
        repeat repeat_interleave reshape reshape_as roll select split squeeze stack sum_to_size t
        tensor_split tile trace transpose tril triu unbind unflatten unfold unsqueeze view view_as
        view_as_complex view_as_real vstack
    """,
    "indexing": """
        __getitem__ argsort argwhere bincount bucketize gather index_add index_copy index_fill index_put
        index_select isin kthvalue masked_scatter masked_select nonzero scatter scatter_add scatter_reduce
        searchsorted sort take take_along_dim topk unique unique_consecutive
    """,
    "products": """
        addmm baddbmm bmm cdist cross dot einsum inner matmul mm mv outer tensordot
    """,
    "creation": """
        arange bfloat16 bool double eye float full full_like half int linspace long new_full new_ones
        new_zeros ones ones_like zeros zeros_like
    """,
    "functional": """
        adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d batch_norm binary_cross_entropy
        binary_cross_entropy_with_logits conv1d conv2d cosine_similarity cross_entropy elu embedding
        embedding_bag gelu glu group_norm hardswish hardtanh huber_loss kl_div l1_loss layer_norm leaky_relu
        linear logsigmoid max_pool1d max_pool2d mish mse_loss nll_loss normalize one_hot pad relu rms_norm
        scaled_dot_product_attention silu smooth_l1_loss softplus
    """,
}
FAMILIES = {
    family: [f"nn.functional.{name}" if family == "functional" else name for name in names.split()]
    for family, names in _NAMES.items()
}
OPS = [name for names in FAMILIES.values() for name in names]

# The nuclear norm needs a singular value decomposition, and the other variant a GPU kernel of PyTorch's.
LEFT_OUT = {"norm.nuc", "bmm.triton_optimized"}


class Departure(NamedTuple):
    """Cases of `ops` that may disagree with PyTorch. `applies` takes an `operator_database.Case`."""

    ops: str
    reason: str
    applies: Callable[[Any], bool]


def _special(case):
    return case.kind == "special"


DEPARTURES = [
    Departure(
        "arange",
        "As in PyTorch 2.13, fractional limits of an int64 range are truncated first.",
        lambda case: (
            str(case.kwargs.get("dtype", case.dtype)) == "torch.int64"
            and any(isinstance(x, float) and x % 1 for x in (*case.args, *case.kwargs.values()))
        ),
    ),
    Departure(
        "adaptive_avg_pool1d adaptive_avg_pool2d complex",
        "As in PyTorch 2.13, a bad argument raises RuntimeError, where later releases raise another type.",
        lambda case: case.error,
    ),
    Departure(
        "group_norm logcumsumexp",
        "Empty groups and integers are taken, which PyTorch 2.16 refuses.",
        lambda case: case.error and not (case.args[0].numel() and case.args[0].is_floating_point()),
    ),
    Departure(
        "complex polar view_as_complex",
        "There is no complex32.",
        lambda case: str(case.dtype) == "torch.float16",
    ),
    Departure("int long", "NaN and infinities have no integer value, so any may be given.", _special),
    Departure(
        "amax amin aminmax cat gather index_select kthvalue masked_select take topk",
        "`out` may be of any dtype that the result casts to, and may overlap an input, which is read first.",
        lambda case: case.error and "out" in case.kwargs,
    ),
    Departure(
        "amax amin aminmax",
        "A tensor has at most 64 dimensions, so this input cannot be made.",
        lambda case: case.args[0].ndim > 64,
    ),
    Departure(
        "std_mean var_mean",
        "The mean of values with an infinity is what `mean` gives, where PyTorch's running mean may be NaN.",
        _special,
    ),
    Departure(
        "median",
        "An empty integer tensor has no median, and gives 0.",
        lambda case: not case.args[0].numel() and not case.dtype.is_floating_point,
    ),
    Departure(
        "logcumsumexp",
        "The imaginary part may differ by a multiple of 2 pi.",
        lambda case: case.dtype.is_complex,
    ),
    Departure(
        "unique",
        "Slices with a NaN sort last, where PyTorch leaves their order undefined.",
        lambda case: _special(case) and case.kwargs.get("dim") is not None,
    ),
    Departure(
        "cdist embedding_bag",
        "A NaN goes through a maximum and counts as a difference, as in `amax` and `norm`.",
        _special,
    ),
    Departure(
        "scaled_dot_product_attention",
        "A query with a NaN or an infinite score gives NaN, where some of PyTorch's kernels give zero.",
        _special,
    ),
    Departure(
        "scaled_dot_product_attention",
        "Batches must broadcast even when they are empty.",
        lambda case: case.kind == "empty" and case.args[0].ndim != case.args[1].ndim,
    ),
]
