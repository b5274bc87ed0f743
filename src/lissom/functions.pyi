# Written by tools/write_stubs.py; run `make stubs` rather than editing it.
# mypy: disable-error-code="override"

import builtins
import collections.abc
import lissom
import lissom.amp.modes
import lissom.amp.scaler
import lissom.handles.tensor
import lissom.ops.legacy
import lissom.ops.quantizers
import lissom.ops.random
import lissom.ops.scattering
import lissom.ops.storage
import lissom.shapes.dtypes
import lissom.shapes.formats
import lissom.shapes.limits
import lissom.shapes.symint
import numpy
from typing import Any

from lissom.handles.tensor import Tensor

BFloat16Tensor: lissom.ops.legacy.TensorType
BoolTensor: lissom.ops.legacy.TensorType
ByteTensor: lissom.ops.legacy.TensorType
CharTensor: lissom.ops.legacy.TensorType
DoubleTensor: lissom.ops.legacy.TensorType
FloatTensor: lissom.ops.legacy.TensorType
from lissom.ops.random import Generator as Generator
from lissom.amp.scaler import GradScaler as GradScaler
HalfTensor: lissom.ops.legacy.TensorType
IntTensor: lissom.ops.legacy.TensorType
LongTensor: lissom.ops.legacy.TensorType
from lissom.ops.quantizers import Quantizer as Quantizer
ShortTensor: lissom.ops.legacy.TensorType
from lissom.shapes.symint import SymInt as SymInt
from lissom.ops.storage import UntypedStorage as UntypedStorage
def abs(input: Tensor, *, out: Any = None) -> Tensor:
    """The magnitude of each element."""
def absolute(input: Tensor, *, out: Any = None) -> Tensor:
    """The magnitude of each element."""
def acos(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse cosine of each element."""
def acosh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def add(input: Any, other: Any, *, alpha: Any = 1, out: Any = None) -> Tensor:
    """`input + alpha * other`."""
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1, out: Any = None) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1, out: Any = None) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Any = None) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
def adjoint(input: Tensor, *, out: Any = None) -> Tensor:
    """A view of each matrix transposed and conjugated."""
def all(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """Whether every element along the given dimensions is true."""
def allclose(input: Tensor, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = False, *, out: Any = None) -> builtins.bool:
    """Whether `isclose` holds for every element."""
def amax(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """The largest elements along the given dimensions."""
def amin(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """The smallest elements along the given dimensions."""
def aminmax(input: Tensor, *, dim: builtins.int | None = None, keepdim: builtins.bool = False, out: Any = None) -> Any:
    """The smallest elements and the largest."""
def angle(input: Tensor, *, out: Any = None) -> Tensor:
    """The angle in the complex plane of each element."""
def any(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """Whether any element along the given dimensions is true."""
def arange(start: Any = 0, end: Any = None, step: Any = 1, *, out: Any = None, **options: Any) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart."""
def arccos(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse cosine of each element."""
def arccosh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def arcsin(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse sine of each element."""
def arcsinh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def arctan(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse tangent of each element."""
def arctan2(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The angle of the point (`other`, `input`)."""
def arctanh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def argmax(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """The index of the first largest element; -1 in an empty ragged row."""
def argmin(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """The index of the first smallest element; -1 in an empty ragged row."""
def argsort(input: Tensor, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool | None = False, *, out: Any = None) -> Tensor:
    """The indices that sort the elements along `dim`, with equal ones in their order."""
def argwhere(input: Tensor, *, out: Any = None) -> Tensor:
    """The indices of the elements that are not zero, a row for each."""
def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: builtins.int | None = None, *, out: Any = None) -> Tensor:
    """Any strided view of the tensor's storage."""
def as_tensor(data: Any, dtype: Any = None, device: Any = None, *, out: Any = None) -> Tensor:
    """`data` as a tensor, sharing the memory of a tensor or an array unless it has to be converted."""
def asin(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse sine of each element."""
def asinh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def atan(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse tangent of each element."""
def atan2(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The angle of the point (`other`, `input`)."""
def atanh(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def atleast_1d(*tensors: Any) -> Any:
    """Views of the tensors with at least 1 dimensions."""
def atleast_2d(*tensors: Any) -> Any:
    """Views of the tensors with at least 2 dimensions."""
def atleast_3d(*tensors: Any) -> Any:
    """Views of the tensors with at least 3 dimensions."""
from lissom.amp.modes import autocast as autocast
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Any = None) -> Tensor:
    """`addmm` for batches of matrices."""
def bernoulli(input: Tensor, p: Any = None, *, generator: lissom.ops.random.Generator | None = None, out: Any = None) -> Tensor:
    """Ones with the probabilities in `input`, or in `p` if it is given, and zeros elsewhere."""
bfloat16: lissom.shapes.dtypes.dtype
def bincount(input: Tensor, weights: Tensor | None = None, minlength: builtins.int = 0, *, out: Any = None) -> Tensor:
    """How often each value occurs, or the sum of its weights. Each ragged row gets the bins that it needs."""
def bitwise_and(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input & other`."""
def bitwise_left_shift(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input << other`."""
def bitwise_not(input: Tensor, *, out: Any = None) -> Tensor:
    """The complement of each element."""
def bitwise_or(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input | other`."""
def bitwise_right_shift(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input >> other`."""
def bitwise_xor(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input ^ other`."""
def bmm(input: Tensor, mat2: Tensor, *, out: Any = None) -> Tensor:
    """The products of two batches of matrices."""
bool: lissom.shapes.dtypes.dtype
def broadcast_shapes(*shapes: Any) -> lissom.handles.tensor.Size:
    """The shape that tensors of these shapes broadcast to."""
def broadcast_tensors(*tensors: Tensor) -> builtins.tuple[Tensor, ...]:
    """Views of the tensors, expanded to their common shape."""
def broadcast_to(input: Tensor, size: Any, *, out: Any = None) -> Tensor:
    """A view that is expanded to this shape."""
def bucketize(input: Any, boundaries: Tensor, *, out_int32: builtins.bool = False, right: builtins.bool = False, out: Any = None) -> Tensor:
    """For each element, the number of the gap between sorted `boundaries` that it falls in."""
def can_cast(source: lissom.shapes.dtypes.dtype, target: lissom.shapes.dtypes.dtype) -> builtins.bool:
    """Whether a result of type `source` may be written into a tensor of type `target`."""
def cat(tensors: collections.abc.Sequence[Tensor], dim: Any = 0, *, out: Any = None) -> Tensor:
    """Joins tensors along a dimension. One of shape (0,) counts only towards the dtype and memory format."""
def cdist(x1: Tensor, x2: Tensor, p: builtins.float = ..., compute_mode: builtins.str = 'use_mm_for_euclid_dist_if_necessary', *, out: Any = None) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
cdouble: lissom.shapes.dtypes.dtype
def ceil(input: Tensor, *, out: Any = None) -> Tensor:
    """The ceiling of each element."""
cfloat: lissom.shapes.dtypes.dtype
channels_last: lissom.shapes.formats.memory_format
channels_last_3d: lissom.shapes.formats.memory_format
def chunk(input: Tensor, chunks: builtins.int, dim: builtins.int = 0, *, out: Any = None) -> builtins.tuple[Tensor, ...]:
    """Views that divide a dimension into at most `chunks` parts of one size, the last perhaps smaller."""
def clamp(input: Tensor, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor:
    """Limits each element to `[min, max]`. Either bound may be left out."""
def clamp_max(input: Tensor, max: Any, *, out: Any = None) -> Tensor:
    """Limits each element to at most `max`."""
def clamp_min(input: Tensor, min: Any, *, out: Any = None) -> Tensor:
    """Limits each element to at least `min`."""
def clip(input: Tensor, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor:
    """Limits each element to `[min, max]`. Either bound may be left out."""
def clone(input: Tensor, *, memory_format: lissom.shapes.formats.memory_format | None = None, out: Any = None) -> Tensor:
    """The same values in storage of their own. Nothing is copied until one of the two is written."""
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers from their real and imaginary parts."""
complex128: lissom.shapes.dtypes.dtype
complex64: lissom.shapes.dtypes.dtype
def concat(tensors: collections.abc.Sequence[Tensor], dim: Any = 0, *, out: Any = None) -> Tensor:
    """Joins tensors along a dimension. One of shape (0,) counts only towards the dtype and memory format."""
def concatenate(tensors: collections.abc.Sequence[Tensor], dim: Any = 0, *, out: Any = None) -> Tensor:
    """Joins tensors along a dimension. One of shape (0,) counts only towards the dtype and memory format."""
def conj(input: Tensor, *, out: Any = None) -> Tensor:
    """A view of the complex conjugate."""
def conj_physical(input: Tensor, *, out: Any = None) -> Tensor:
    """The complex conjugate, as a new tensor."""
contiguous_format: lissom.shapes.formats.memory_format
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: builtins.int = 1, *, out: Any = None) -> Tensor:
    """Slides filters along the last dimension."""
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: builtins.int = 1, *, out: Any = None) -> Tensor:
    """Slides filters over the last two dimensions."""
def copysign(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The magnitudes of `input`, with the signs of `other`."""
def cos(input: Tensor, *, out: Any = None) -> Tensor:
    """The cosine of each element."""
def cosh(input: Tensor, *, out: Any = None) -> Tensor:
    """The hyperbolic cosine of each element."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: builtins.int = 1, eps: builtins.float = ..., *, out: Any = None) -> Tensor:
    """The cosine of the angle between two tensors along `dim`."""
def count_nonzero(input: Tensor, dim: Any = None, *, out: Any = None) -> Tensor:
    """How many elements along the given dimensions are not zero."""
def cross(input: Tensor, other: Tensor, dim: builtins.int | None = None, *, out: Any = None) -> Tensor:
    """Without `dim`, along the first dimension of size 3."""
def cummax(input: Tensor, dim: builtins.int, *, out: Any = None) -> Any:
    """The largest element so far along `dim`, and its index."""
def cummin(input: Tensor, dim: builtins.int, *, out: Any = None) -> Any:
    """The smallest element so far along `dim`, and its index."""
def cumprod(input: Tensor, dim: builtins.int, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The running product along `dim`."""
def cumsum(input: Tensor, dim: builtins.int, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The running sum along `dim`."""
default_generator: lissom.ops.random.Generator
def deg2rad(input: Tensor, *, out: Any = None) -> Tensor:
    """The radians, from degrees, of each element."""
def dequantize(input: Any, *, out: Any = None) -> Any:
    """The float32 values of a tensor, or of each in a list."""
def diag(input: Tensor, diagonal: builtins.int = 0, *, out: Any = None) -> Tensor:
    """The matrix with a vector on a diagonal, or a matrix's diagonal as a vector."""
def diag_embed(input: Tensor, offset: builtins.int = 0, dim1: builtins.int = -2, dim2: builtins.int = -1, *, out: Any = None) -> Tensor:
    """Matrices with the last dimension's elements on a diagonal, and zeros elsewhere."""
def diagonal(input: Tensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1, *, out: Any = None) -> Tensor:
    """A view of a diagonal of two dimensions, as the last dimension."""
def diff(input: Tensor, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None, *, out: Any = None) -> Tensor:
    """The differences between neighbours, taken `n` times."""
def div(input: Any, other: Any, *, rounding_mode: builtins.str | None = None, out: Any = None) -> Tensor:
    """The quotient: exact, or rounded by "floor" or "trunc"."""
def divide(input: Any, other: Any, *, rounding_mode: builtins.str | None = None, out: Any = None) -> Tensor:
    """The quotient: exact, or rounded by "floor" or "trunc"."""
def dot(input: Tensor, tensor: Tensor, *, out: Any = None) -> Tensor:
    """The sum of the products of two vectors' elements."""
double: lissom.shapes.dtypes.dtype
def dstack(tensors: collections.abc.Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 2, after giving each at least three."""
def einsum(*args: Any, out: Any = None) -> Tensor:
    """`einsum(equation, *operands)`, or each operand followed by a list of its subscripts and then the
    result's. Operands are contracted from left to right."""
def empty(*sizes: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """A tensor that is yet to be written, and holds zeros."""
def empty_like(input: Tensor, *, out: Any = None, **options: Any) -> Tensor:
    """`empty`, with the shape, dtype and device of a tensor."""
def eq(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element equals `other`."""
def equal(input: Tensor, other: Tensor, *, out: Any = None) -> builtins.bool:
    """Whether the shapes and all the elements are equal. It computes both tensors."""
def erf(input: Tensor, *, out: Any = None) -> Tensor:
    """The error function of each element."""
def erfc(input: Tensor, *, out: Any = None) -> Tensor:
    """The complementary error function of each element."""
def erfinv(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse error function of each element."""
def exp(input: Tensor, *, out: Any = None) -> Tensor:
    """The exponential of each element."""
def exp2(input: Tensor, *, out: Any = None) -> Tensor:
    """The exponential to base 2 of each element."""
def expm1(input: Tensor, *, out: Any = None) -> Tensor:
    """The exponential less 1 of each element."""
def eye(n: builtins.int, m: builtins.int | None = None, *, out: Any = None, **options: Any) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
def fill(input: Tensor, value: Any, *, out: Any = None) -> Tensor:
    """A tensor like `input`, with `value` in every place."""
from lissom.shapes.limits import finfo as finfo
def fix(input: Tensor, *, out: Any = None) -> Tensor:
    """The whole part of each element."""
def flatten(input: Tensor, start_dim: builtins.int = 0, end_dim: builtins.int = -1, *, out: Any = None) -> Tensor:
    """Merges the dimensions from `start_dim` to `end_dim`, as a view if the strides allow."""
def flip(input: Tensor, *order: Any, dims: Any = None, out: Any = None) -> Tensor:
    """The elements in reverse order along the given dimensions."""
float: lissom.shapes.dtypes.dtype
float16: lissom.shapes.dtypes.dtype
float32: lissom.shapes.dtypes.dtype
float64: lissom.shapes.dtypes.dtype
def floor(input: Tensor, *, out: Any = None) -> Tensor:
    """The floor of each element."""
def floor_divide(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input / other`, rounded down."""
def fmax(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The larger of each pair, passing over NaN."""
def fmin(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The smaller of each pair, passing over NaN."""
def fmod(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The remainder, with the sign of `input`."""
def frac(input: Tensor, *, out: Any = None) -> Tensor:
    """The fractional part of each element."""
def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: builtins.bool | None = None) -> Tensor:
    """A tensor over the memory of another library's array, or of a DLPack capsule.

    Writable memory is shared, as by `from_numpy`. Read-only memory is borrowed, and a write to the tensor
    leaves it alone. A layout that a tensor cannot have is copied, unless `copy` is False."""
def from_numpy(array: numpy.ndarray) -> Tensor:
    """A tensor that shares the array's memory.

    While the array can be written, each op that reads the tensor takes a snapshot. Read-only memory is
    borrowed as it is, and a write to the tensor then leaves it alone."""
def full(size: Any, fill_value: Any, *, out: Any = None, **options: Any) -> Tensor:
    """A tensor of one value. It holds no memory until it is read or written."""
def full_like(input: Tensor, fill_value: Any, *, out: Any = None, **options: Any) -> Tensor:
    """A tensor like `input`, with one value in every place."""
def gather(input: Tensor, dim: builtins.int, index: Tensor, *, sparse_grad: builtins.bool = False, out: Any = None) -> Tensor:
    """`result[i][j] = input[index[i][j]][j]` for `dim=0`, and likewise for others."""
def ge(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is at least `other`."""
def get_autocast_dtype(device_type: builtins.str) -> lissom.shapes.dtypes.dtype:
    """The dtype that autocast gives matrix products on this kind of device."""
def get_default_dtype() -> lissom.shapes.dtypes.dtype:
    """The dtype of Python floats and of factories such as `zeros`."""
def get_device(input: Tensor) -> builtins.int:
    """The device's index, or -1 if it has none."""
def get_float32_matmul_precision() -> builtins.str:
    """The setting of `set_float32_matmul_precision`."""
def get_rng_state() -> Tensor:
    """The default generator's state, as a tensor of bytes."""
def greater(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is above `other`."""
def greater_equal(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is at least `other`."""
def gt(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is above `other`."""
half: lissom.shapes.dtypes.dtype
def hstack(tensors: collections.abc.Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins matrices side by side, or vectors end to end."""
def hypot(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`sqrt(input ** 2 + other ** 2)`."""
from lissom.shapes.limits import iinfo as iinfo
def imag(input: Tensor, *, out: Any = None) -> Tensor:
    """A view of the imaginary parts."""
def index_add(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: Any = 1, out: Any = None) -> lissom.ops.scattering.Change:
    """Adds the slices of `alpha * source` along `dim` to those that `index` names."""
def index_copy(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, *, out: Any = None) -> lissom.ops.scattering.Change:
    """Puts the slices of `source` along `dim` where `index` says."""
def index_fill(input: Tensor, dim: builtins.int, index: Tensor, value: Any, *, out: Any = None) -> lissom.ops.scattering.Change | lissom.ops.scattering.RowChange:
    """Fills the slices along `dim` that `index` names."""
def index_put(input: Tensor, indices: collections.abc.Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False, *, out: Any = None) -> Tensor:
    """A copy with `values` written, or added, at the places that index tensors give."""
def index_reduce(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True, out: Any = None) -> lissom.ops.scattering.Change:
    """`index_add`, combining by "prod", "mean", "amax" or "amin"."""
def index_select(input: Tensor, dim: builtins.int, index: Tensor, *, out: Any = None) -> Tensor:
    """The slices along `dim` that a vector of indices names. A ragged index has a vector for each row."""
def initial_seed() -> builtins.int:
    """The seed that was set last."""
def inner(input: Tensor, other: Tensor, *, out: Any = None) -> Tensor:
    """Sums of products over the last dimension of both tensors."""
int: lissom.shapes.dtypes.dtype
int16: lissom.shapes.dtypes.dtype
int32: lissom.shapes.dtypes.dtype
int64: lissom.shapes.dtypes.dtype
int8: lissom.shapes.dtypes.dtype
def int_repr(input: Tensor, *, out: Any = None) -> Any:
    """`input.int_repr()`, of a quantized tensor."""
def is_autocast_enabled(device_type: builtins.str = 'cuda') -> builtins.bool:
    """Whether autocast is on in this thread."""
def is_complex(input: Tensor) -> builtins.bool:
    """Whether the dtype is a complex one."""
def is_conj(input: Tensor, *, out: Any = None) -> builtins.bool:
    """Whether this is a conjugate view, whose memory holds the other sign."""
def is_floating_point(self: Any) -> builtins.bool:
    """Whether the dtype is a real floating-point one."""
def is_neg(input: Tensor, *, out: Any = None) -> builtins.bool:
    """Whether this is a negative view, whose memory holds the other sign."""
def is_nonzero(input: Tensor, *, out: Any = None) -> builtins.bool:
    """Whether the only element is not zero."""
def is_same_size(input: Tensor, other: Tensor) -> builtins.bool:
    """Whether both tensors have one shape."""
def is_signed(input: Tensor) -> builtins.bool:
    """Whether the dtype has negative numbers."""
def is_tensor(value: Any) -> builtins.bool:
    """Whether the value is a `Tensor`."""
def isclose(input: Tensor, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = False, *, out: Any = None) -> Tensor:
    """Whether each difference is within `atol + rtol * abs(other)`."""
def isfinite(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element is finite."""
def isin(elements: Any, test_elements: Any, *, assume_unique: builtins.bool = False, invert: builtins.bool = False, out: Any = None) -> Tensor:
    """Whether each of `elements` is among `test_elements`. One of the two may be a number.
    If both are ragged, each row is looked up in its own."""
def isinf(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element is infinite."""
def isnan(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element is NaN."""
def isneginf(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element is minus infinity."""
def isposinf(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element is plus infinity."""
def isreal(input: Tensor, *, out: Any = None) -> Tensor:
    """Whether each element has no imaginary part."""
jagged: lissom.shapes.formats.layout
def kthvalue(input: Tensor, k: builtins.int, dim: builtins.int = -1, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The `k`th least element, counting from 1."""
def layer_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: builtins.float = ..., *, out: Any = None) -> Tensor:
    """Brings the last dimensions to mean 0 and variance 1, then scales and shifts."""
def le(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is at most `other`."""
def lerp(input: Tensor, end: Tensor, weight: Any, *, out: Any = None) -> Tensor:
    """The point that lies the fraction `weight` of the way from `input` to `end`."""
def less(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is below `other`."""
def less_equal(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is at most `other`."""
def lgamma(input: Tensor, *, out: Any = None) -> Tensor:
    """The logarithm of the gamma function of each element."""
def linspace(start: Any, end: Any, steps: builtins.int, *, out: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
def log(input: Tensor, *, out: Any = None) -> Tensor:
    """The natural logarithm of each element."""
def log10(input: Tensor, *, out: Any = None) -> Tensor:
    """The logarithm to base 10 of each element."""
def log1p(input: Tensor, *, out: Any = None) -> Tensor:
    """The logarithm of 1 plus the value of each element."""
def log2(input: Tensor, *, out: Any = None) -> Tensor:
    """The logarithm to base 2 of each element."""
def log_softmax(input: Tensor, dim: builtins.int, dtype: Any = None, *, out: Any = None) -> Tensor:
    """The logarithm of the softmax along `dim`, without overflow."""
def logaddexp(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
def logcumsumexp(input: Tensor, dim: builtins.int, *, out: Any = None) -> Tensor:
    """The logarithm of the running sum of exponentials along `dim`."""
def logical_and(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element and `other` are both true."""
def logical_not(input: Tensor, *, out: Any = None) -> Tensor:
    """The logical opposite of each element."""
def logical_or(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element or `other` is true."""
def logical_xor(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element or else `other` is true."""
def logit(input: Tensor, eps: builtins.float | None = None, *, out: Any = None) -> Tensor:
    """The inverse of the sigmoid, after clamping to `[eps, 1 - eps]` if `eps` is given."""
def logsumexp(input: Tensor, dim: Any, keepdim: builtins.bool = False, *, out: Any = None) -> Tensor:
    """The logarithm of the sum of exponentials along the given dimensions, without overflow."""
long: lissom.shapes.dtypes.dtype
def lt(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element is below `other`."""
def manual_seed(seed: builtins.int) -> lissom.ops.random.Generator:
    """Seeds the default generator."""
def masked_fill(input: Tensor, mask: Tensor, value: Any, *, out: Any = None) -> Tensor:
    """A copy with `value` wherever `mask` is true."""
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor, *, out: Any = None) -> Tensor:
    """`input` with the elements of `source`, in order, where `mask` holds. A ragged `source` has a row for
    each row of a ragged `input`, while a dense one serves all rows in turn."""
def masked_select(input: Tensor, mask: Tensor, *, out: Any = None) -> Tensor:
    """The elements where `mask` holds, as a vector. A ragged tensor keeps its rows."""
def matmul(input: Tensor, other: Tensor, *, out: Any = None) -> Tensor:
    """The matrix product over the last two dimensions, broadcast over the others. It takes vectors too."""
def max(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, other: Tensor | None = None, out: Any = None) -> Any:
    """The greatest element; along `dim`, the values and their indices; with a second tensor, `maximum`."""
def maximum(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The larger of each pair, or NaN if either is."""
def mean(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The mean along the given dimensions, or of everything."""
def median(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The lower median of all the elements, or along `dim` its values and indices."""
def meshgrid(*tensors: Any, indexing: builtins.str | None = None) -> builtins.tuple[Tensor, ...]:
    """Views that spread each vector over the grid of all of them."""
def min(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, other: Tensor | None = None, out: Any = None) -> Any:
    """The least element; along `dim`, the values and their indices; with a second tensor, `minimum`."""
def minimum(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The smaller of each pair, or NaN if either is."""
def mm(input: Tensor, mat2: Tensor, *, out: Any = None) -> Tensor:
    """The product of two matrices."""
def moveaxis(input: Tensor, source: Any, destination: Any, *, out: Any = None) -> Tensor:
    """A view with dimensions moved to other places."""
def movedim(input: Tensor, source: Any, destination: Any, *, out: Any = None) -> Tensor:
    """A view with dimensions moved to other places."""
def mul(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input * other`."""
def multinomial(input: Tensor, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: lissom.ops.random.Generator | None = None, out: Any = None) -> Tensor:
    """Indices drawn from each row of weights."""
def multiply(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input * other`."""
def mv(input: Tensor, vec: Tensor, *, out: Any = None) -> Tensor:
    """The product of a matrix and a vector."""
def nan_to_num(input: Tensor, nan: builtins.float | None = None, posinf: builtins.float | None = None, neginf: builtins.float | None = None, *, out: Any = None) -> Tensor:
    """Replaces NaN and the infinities by numbers."""
def nanmean(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The mean of the elements that are not NaN."""
def nanmedian(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The median of the elements that are not NaN."""
def nanquantile(input: Tensor, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: builtins.str = 'linear', out: Any = None) -> Tensor:
    """The quantiles of the elements that are not NaN."""
def nansum(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The sum, with NaN counted as zero."""
def narrow(input: Tensor, dim: builtins.int, start: builtins.int, length: builtins.int, *, out: Any = None) -> Tensor:
    """A view of `length` elements along `dim`, from `start`."""
def ne(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element differs from `other`."""
def neg(input: Tensor, *, out: Any = None) -> Tensor:
    """The negative of each element."""
def negative(input: Tensor, *, out: Any = None) -> Tensor:
    """The negative of each element."""
def nonzero(input: Tensor, *, as_tuple: builtins.bool = False, out: Any = None) -> Any:
    """The indices of the non-zero elements: a row for each, or with `as_tuple` a vector a dimension.

    A ragged tensor gives those of each of its rows, without the batch's index."""
def norm(input: Tensor, p: Any = 'fro', dim: Any = None, keepdim: builtins.bool = False, dtype: Any = None, out: Any = None) -> Tensor:
    """`linalg.vector_norm`, where "fro" means 2. There is no nuclear norm."""
def normal(mean: Any = ..., std: Any = ..., size: Any = None, *, generator: lissom.ops.random.Generator | None = None, out: Any = None, **options: Any) -> Tensor:
    """Of the given size for two numbers, and otherwise of the shape that the tensors broadcast to."""
def not_equal(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """Whether each element differs from `other`."""
def numel(self: Any) -> builtins.int:
    """The number of elements. A ragged tensor has no padding to count."""
def ones(*sizes: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """A tensor of ones."""
def ones_like(input: Tensor, *, out: Any = None, **options: Any) -> Tensor:
    """`ones`, with the shape, dtype and device of a tensor."""
def outer(input: Tensor, vec2: Tensor, *, out: Any = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
per_channel_affine: lissom.ops.quantizers.qscheme
per_channel_affine_float_qparams: lissom.ops.quantizers.qscheme
per_channel_symmetric: lissom.ops.quantizers.qscheme
per_tensor_affine: lissom.ops.quantizers.qscheme
per_tensor_symmetric: lissom.ops.quantizers.qscheme
def permute(input: Tensor, *order: Any, dims: Any = None, out: Any = None) -> Tensor:
    """A view with the dimensions in another order."""
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers from their magnitudes and angles."""
def positive(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself."""
def pow(input: Any, exponent: Any, *, out: Any = None) -> Tensor:
    """Each element raised to a power."""
preserve_format: lissom.shapes.formats.memory_format
def prod(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The product along a dimension, or of everything."""
def promote_types(a: lissom.shapes.dtypes.dtype, b: lissom.shapes.dtypes.dtype) -> lissom.shapes.dtypes.dtype:
    """The smallest dtype that holds the values of both."""
def q_per_channel_axis(input: Tensor, *, out: Any = None) -> Any:
    """`input.q_per_channel_axis()`, of a quantized tensor."""
def q_per_channel_scales(input: Tensor, *, out: Any = None) -> Any:
    """`input.q_per_channel_scales()`, of a quantized tensor."""
def q_per_channel_zero_points(input: Tensor, *, out: Any = None) -> Any:
    """`input.q_per_channel_zero_points()`, of a quantized tensor."""
def q_scale(input: Tensor, *, out: Any = None) -> Any:
    """`input.q_scale()`, of a quantized tensor."""
def q_zero_point(input: Tensor, *, out: Any = None) -> Any:
    """`input.q_zero_point()`, of a quantized tensor."""
qint32: lissom.shapes.dtypes.QuantizedType
qint8: lissom.shapes.dtypes.QuantizedType
from lissom.ops.quantizers import qscheme as qscheme
def quantile(input: Tensor, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: builtins.str = 'linear', out: Any = None) -> Tensor:
    """The values below which the fractions `q` of the elements lie."""
def quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: builtins.int, dtype: lissom.shapes.dtypes.QuantizedType, *, out: Any = None) -> Tensor:
    """`quantize_per_tensor`, with a scale and a zero point for each index along `axis`."""
def quantize_per_tensor(input: Tensor, scale: Any, zero_point: Any, dtype: lissom.shapes.dtypes.QuantizedType, *, out: Any = None) -> Tensor:
    """`round(input / scale + zero_point)`, clamped to the range of `dtype`."""
quint8: lissom.shapes.dtypes.QuantizedType
def rad2deg(input: Tensor, *, out: Any = None) -> Tensor:
    """The degrees, from radians, of each element."""
def rand(*sizes: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """Numbers drawn evenly from `[0, 1)`."""
def rand_like(input: Tensor, *, out: Any = None, **options: Any) -> Tensor:
    """`rand`, with the shape, dtype and device of a tensor."""
def randint(*args: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """`randint([low,] high, size)`."""
def randint_like(input: Tensor, *bounds: builtins.int, out: Any = None, **options: Any) -> Tensor:
    """`randint`, with the shape, dtype and device of a tensor."""
def randn(*sizes: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """Numbers drawn from the standard normal distribution."""
def randn_like(input: Tensor, *, out: Any = None, **options: Any) -> Tensor:
    """`randn`, with the shape, dtype and device of a tensor."""
def randperm(n: builtins.int, *, generator: lissom.ops.random.Generator | None = None, dtype: Any = None, device: Any = None, out: Any = None, **options: Any) -> Tensor:
    """The numbers below `n` in a random order."""
def ravel(input: Tensor, *, out: Any = None) -> Tensor:
    """The elements as one contiguous vector."""
def real(input: Tensor, *, out: Any = None) -> Tensor:
    """A view of the real parts."""
def reciprocal(input: Tensor, *, out: Any = None) -> Tensor:
    """The reciprocal of each element."""
def relu(input: Tensor, *, out: Any = None) -> Tensor:
    """The positive part of each element."""
def remainder(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """The remainder, with the sign of `other`."""
def repeat_interleave(input: Tensor, repeats: Any = None, dim: builtins.int | None = None, *, output_size: builtins.int | None = None, out: Any = None) -> Tensor:
    """Each slice along `dim`, or each element, `repeats` times over. Given the repeats alone, it repeats
    0, 1, 2 and so on."""
def reshape(input: Tensor, *sizes: Any, shape: Any = None, out: Any = None) -> Tensor:
    """The elements in another shape, as a view if the strides allow. One size may be -1."""
def resolve_conj(input: Tensor, *, out: Any = None) -> Tensor:
    """The same values, copied if this is a conjugate view."""
def resolve_neg(input: Tensor, *, out: Any = None) -> Tensor:
    """The same values, copied if this is a negative view."""
def result_type(tensor: Any, other: Any) -> lissom.shapes.dtypes.dtype:
    """The dtype that arithmetic on these tensors or numbers gives."""
def rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: builtins.float | None = None, *, out: Any = None) -> Tensor:
    """Divides by the root mean square of the last dimensions, then scales."""
def roll(input: Tensor, shifts: Any, dims: Any = ..., *, out: Any = None) -> Tensor:
    """The elements shifted along the given dimensions, those that fall off the end coming first."""
def round(input: Tensor, *, decimals: builtins.int = 0, out: Any = None) -> Tensor:
    """Rounds halves to even."""
def row_stack(tensors: collections.abc.Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 0, with vectors as rows."""
def rsqrt(input: Tensor, *, out: Any = None) -> Tensor:
    """The inverse square root of each element."""
def rsub(input: Tensor, other: Any, alpha: Any = 1, *, out: Any = None) -> Tensor:
    """`other - alpha * input`."""
def scatter(input: Tensor, dim: builtins.int, index: Tensor, src: Any = None, *, value: Any = None, reduce: builtins.str | None = None, out: Any = None) -> lissom.ops.scattering.Change | None:
    """`result[index[i][j]][j] = src[i][j]` for `dim=0`, and likewise for others. The last write wins."""
def scatter_add(input: Tensor, dim: builtins.int, index: Tensor, src: Tensor, *, out: Any = None) -> lissom.ops.scattering.Change | None:
    """`scatter`, adding to what is there."""
def scatter_reduce(input: Tensor, dim: builtins.int, index: Tensor, src: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True, out: Any = None) -> lissom.ops.scattering.Change | None:
    """`scatter`, combining the values that meet by "sum", "prod", "mean", "amax" or "amin"."""
def searchsorted(sorted_sequence: Tensor, input: Any, *, out_int32: builtins.bool = False, right: builtins.bool = False, side: builtins.str | None = None, sorter: Tensor | None = None, out: Any = None) -> Tensor:
    """Where each value would go in the last dimension of `sorted_sequence` to keep it in order."""
def seed() -> builtins.int:
    """Takes a seed from the operating system, and gives it."""
def select(input: Tensor, dim: builtins.int, index: builtins.int, *, out: Any = None) -> Tensor:
    """A view at one index of a dimension, without that dimension."""
def set_default_dtype(dtype: lissom.shapes.dtypes.dtype) -> None:
    """Sets the dtype of Python floats and of factories such as `zeros`."""
def set_float32_matmul_precision(precision: builtins.str) -> None:
    """With "high" or "medium", float32 matmul and attention on a GPU use TF32. The default is "highest"."""
def set_printoptions(precision: builtins.int | None = None, threshold: builtins.float | None = None, edgeitems: builtins.int | None = None, linewidth: builtins.int | None = None, profile: builtins.str | None = None, sci_mode: builtins.bool | None = None) -> None:
    """Sets how tensors print. A `profile` ("default", "short" or "full") applies before the rest."""
def set_rng_state(new_state: Tensor) -> None:
    """Makes the default generator continue from a state that `get_rng_state` gave."""
def sgn(input: Tensor, *, out: Any = None) -> Tensor:
    """The direction in the complex plane of each element."""
short: lissom.shapes.dtypes.dtype
def sigmoid(input: Tensor, *, out: Any = None) -> Tensor:
    """The logistic function of each element."""
def sign(input: Tensor, *, out: Any = None) -> Tensor:
    """The sign of each element."""
def signbit(input: Tensor, *, out: Any = None) -> Tensor:
    """The sign bit of each element."""
def sin(input: Tensor, *, out: Any = None) -> Tensor:
    """The sine of each element."""
def sinh(input: Tensor, *, out: Any = None) -> Tensor:
    """The hyperbolic sine of each element."""
def softmax(input: Tensor, dim: builtins.int, dtype: Any = None, *, out: Any = None) -> Tensor:
    """Exponentials, scaled to add up to 1 along `dim`."""
def sort(input: Tensor, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool | None = False, *, out: Any = None) -> Any:
    """The elements in order along `dim`, and where each came from. Equal ones keep their order."""
def sparse_compressed_tensor(compressed_indices: Any, plain_indices: Any, values: Any, size: Any = None, *, layout: lissom.shapes.formats.layout, dtype: Any = None, device: Any = None, pin_memory: builtins.bool = False, requires_grad: builtins.bool = False, check_invariants: builtins.bool | None = None) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
sparse_coo: lissom.shapes.formats.layout
def sparse_coo_tensor(indices: Any = None, values: Any = None, size: Any = None, *, dtype: Any = None, device: Any = None, pin_memory: builtins.bool = False, requires_grad: builtins.bool = False, check_invariants: builtins.bool | None = None, is_coalesced: builtins.bool | None = None) -> Tensor:
    """The tensor with `values[k]` at `indices[:, k]`; given only a size, one with no entries.

    The indices are copied and checked, whatever `check_invariants` says. If they are still pending or on
    another device, a bad one is reported when a result is read, unless `check_invariants` is true."""
sparse_csc: lissom.shapes.formats.layout
def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """`sparse_csr_tensor`, column by column."""
sparse_csr: lissom.shapes.formats.layout
def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """The matrix whose row `i` has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`.

    A row's columns may be unsorted, and may repeat. The options are those of `sparse_coo_tensor`."""
def split(input: Tensor, split_size_or_sections: Any, dim: builtins.int = 0, *, out: Any = None) -> builtins.tuple[Tensor, ...]:
    """Views that divide a dimension into parts of one size, or of the given sizes."""
def split_with_sizes(input: Tensor, split_sizes: collections.abc.Sequence[builtins.int], dim: builtins.int = 0, *, out: Any = None) -> builtins.tuple[Tensor, ...]:
    """Views that divide a dimension into parts of the given sizes."""
def spmm(mat1: Tensor, mat2: Tensor, reduce: builtins.str = 'sum') -> Tensor:
    """The product of two matrices, which is sparse if both are.

    With a sparse `mat1` and a dense `mat2`, `reduce` may be "mean", "amax" or "amin", which replaces the sum
    over each row's entries. An empty row gives zero."""
def sqrt(input: Tensor, *, out: Any = None) -> Tensor:
    """The square root of each element."""
def square(input: Tensor, *, out: Any = None) -> Tensor:
    """Each element times itself."""
def squeeze(input: Tensor, *dims: Any, dim: Any = None, out: Any = None) -> Tensor:
    """A view without the given dimensions of size 1, or without any."""
def stack(tensors: collections.abc.Sequence[Tensor], dim: builtins.int = 0, *, out: Any = None) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
def std(input: Tensor, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Any = None) -> Any:
    """The standard deviation along the given dimensions."""
def std_mean(input: Tensor, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Any = None) -> Any:
    """The standard deviation and the mean."""
strided: lissom.shapes.formats.layout
def sub(input: Any, other: Any, *, alpha: Any = 1, out: Any = None) -> Tensor:
    """`input - alpha * other`."""
def subtract(input: Any, other: Any, *, alpha: Any = 1, out: Any = None) -> Tensor:
    """`input - alpha * other`."""
def sum(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None, out: Any = None) -> Tensor:
    """The sum along the given dimensions, or of everything."""
def swapaxes(input: Tensor, dim0: Any, dim1: Any, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""
def swapdims(input: Tensor, dim0: Any, dim1: Any, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""
def sym_max(a: Any, b: Any) -> Any:
    """The larger of two numbers, without computing a symbolic one."""
def sym_min(a: Any, b: Any) -> Any:
    """The smaller of two numbers, without computing a symbolic one."""
def sync(*tensors: Tensor) -> None:
    """Computes these tensors now, together, and waits. Given none, it computes all pending work."""
def t(input: Tensor, *, out: Any = None) -> Tensor:
    """A view of a matrix, transposed."""
def take(input: Tensor, index: Tensor, *, out: Any = None) -> Tensor:
    """The elements at these positions of the flattened tensor. If both are ragged, of each flattened row."""
def take_along_dim(input: Tensor, indices: Tensor, dim: builtins.int | None = None, *, out: Any = None) -> Tensor:
    """`gather`, with both tensors broadcast in the other dimensions, or flattened given no `dim`."""
def tan(input: Tensor, *, out: Any = None) -> Tensor:
    """The tangent of each element."""
def tanh(input: Tensor, *, out: Any = None) -> Tensor:
    """The hyperbolic tangent of each element."""
def tensor(data: Any, *, dtype: Any = None, device: Any = None, out: Any = None, **options: Any) -> Tensor:
    """A tensor with a copy of `data`: numbers in nested lists, an array or another tensor."""
def tensor_split(input: Tensor, indices_or_sections: Any = None, dim: builtins.int = 0, *, sections: Any = None, indices: Any = None, out: Any = None) -> builtins.tuple[Tensor, ...]:
    """Views that divide a dimension into nearly equal parts, or at the given indices."""
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, *, out: Any = None) -> Tensor:
    """Contracts the last `dims` dimensions of `a` with the first of `b`, or those in a pair of lists.
    Ragged operands go row by row, and their batch comes first in the result."""
def tile(input: Tensor, *sizes: Any, dims: Any = None, out: Any = None) -> Tensor:
    """The tensor repeated along each dimension. Missing counts, for the first dimensions, are 1."""
def topk(input: Tensor, k: builtins.int, dim: builtins.int = -1, largest: builtins.bool = True, sorted: builtins.bool = True, *, out: Any = None) -> Any:
    """The `k` greatest or least elements, always in order. A shorter ragged row gives all that it has."""
def trace(input: Tensor, *, out: Any = None) -> Tensor:
    """The sum of a matrix's diagonal."""
def transpose(input: Tensor, dim0: Any, dim1: Any, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""
def tril(input: Tensor, diagonal: builtins.int = 0, *, out: Any = None) -> Tensor:
    """Each matrix with zeros above a diagonal."""
def tril_indices(row: builtins.int, col: builtins.int, offset: builtins.int = 0, *, dtype: Any = None, device: Any = None, out: Any = None) -> Tensor:
    """The rows, then the columns, of the elements on and below a diagonal."""
def triu(input: Tensor, diagonal: builtins.int = 0, *, out: Any = None) -> Tensor:
    """Each matrix with zeros below a diagonal."""
def triu_indices(row: builtins.int, col: builtins.int, offset: builtins.int = 0, *, dtype: Any = None, device: Any = None, out: Any = None) -> Tensor:
    """The rows, then the columns, of the elements on and above a diagonal."""
def true_divide(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input / other`."""
def trunc(input: Tensor, *, out: Any = None) -> Tensor:
    """The whole part of each element."""
uint8: lissom.shapes.dtypes.dtype
def unbind(input: Tensor, dim: builtins.int = 0, *, out: Any = None) -> builtins.tuple[Tensor, ...]:
    """The views along a dimension: of a ragged tensor, its rows."""
def unflatten(input: Tensor, dim: builtins.int, sizes: collections.abc.Sequence[builtins.int], *, out: Any = None) -> Tensor:
    """A view with one dimension split into several."""
def unique(input: Tensor, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None, *, out: Any = None) -> Any:
    """The distinct elements, or slices along `dim`, always in order. Each NaN is distinct.
    A ragged tensor gives those of each row."""
def unique_consecutive(input: Tensor, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None, *, out: Any = None) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
def unsqueeze(input: Tensor, dim: builtins.int, *, out: Any = None) -> Tensor:
    """A view with a new dimension of size 1."""
def var(input: Tensor, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Any = None) -> Any:
    """The variance along the given dimensions."""
def var_mean(input: Tensor, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Any = None) -> Any:
    """The variance and the mean."""
def view_as_complex(input: Tensor, *, out: Any = None) -> Tensor:
    """A complex view of pairs of floats along the last dimension."""
def view_as_real(input: Tensor, *, out: Any = None) -> Tensor:
    """A view with a last dimension of 2, for the real and imaginary parts."""
def vstack(tensors: collections.abc.Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 0, with vectors as rows."""
def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Any = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. Given neither, the indices where it holds."""
def xlogy(input: Any, other: Any, *, out: Any = None) -> Tensor:
    """`input * log(other)`, or 0 if `input` is."""
def zero_(input: Tensor, *, out: Any = None) -> Tensor:
    """Sets every element to zero."""
def zeros(*sizes: Any, size: Any = None, out: Any = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
def zeros_like(input: Tensor, *, out: Any = None, **options: Any) -> Tensor:
    """`zeros`, with the shape, dtype and device of a tensor."""
