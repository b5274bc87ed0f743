# Written by tools/write_stubs.py; run `make stubs` rather than editing it.
# mypy: disable-error-code="override"

import builtins
import collections.abc
import lissom.autograd.tape
import lissom.autograd.tracking
import lissom.ops.metadata
import lissom.ops.random
import lissom.ops.scattering
import lissom.ops.storage
import lissom.shapes.dtypes
import lissom.shapes.formats
import lissom.shapes.symint
import numpy
from typing import Any

from lissom.handles.tensor import Tensor

# True in Lissom's own run of mypy, as its source attaches and overrides these.
DEFINING: builtins.bool

class Methods:
    if not DEFINING:
        @property
        def H(self) -> Tensor:
            """A matrix's conjugate transpose."""
        @property
        def T(self) -> Tensor:
            """A view with the dimensions reversed."""
        def __arrow_c_array__(self, /, requested_schema: Any = None) -> builtins.tuple[Any, Any]:
            """The rows as Arrow lists, for `pyarrow.array` and its like. Later writes do not reach them.

            A ragged dimension becomes a large list, and a regular one a list of a fixed size."""
        def __bool__(self, /) -> builtins.bool:
            """Whether the only element is not zero."""
        def __complex__(self, /) -> builtins.complex:
            ...
        def __contains__(self, /, element: Any) -> builtins.bool:
            ...
        def __copy__(self, /) -> Tensor:
            ...
        def __deepcopy__(self, /, memo: builtins.dict[builtins.int, Any]) -> Tensor:
            """Aliases that are copied together stay aliases. No memory is copied until one side is written."""
        def __dlpack__(self, /, *, stream: builtins.int | None = None, max_version: builtins.tuple[builtins.int, builtins.int] | None = None, dl_device: builtins.tuple[builtins.int, builtins.int] | None = None, copy: builtins.bool | None = None) -> Any:
            """A DLPack capsule that shares the tensor's memory, for another library's `from_dlpack`."""
        def __dlpack_device__(self, /) -> builtins.tuple[builtins.int, builtins.int]:
            """DLPack's numbers for the tensor's device."""
        def __eq__(self, /, other: Any) -> Tensor:
            ...
        def __float__(self, /) -> builtins.float:
            ...
        def __format__(self, /, spec: builtins.str) -> builtins.str:
            ...
        def __iadd__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`add`, in place."""
        def __iand__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`bitwise_and`, in place."""
        def __ifloordiv__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`floor_divide`, in place."""
        def __ilshift__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`bitwise_left_shift`, in place."""
        def __imod__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`remainder`, in place."""
        def __imul__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`mul`, in place."""
        def __index__(self, /) -> builtins.int:
            ...
        def __init__(self, /, *args: Any, device: Any = None) -> None:
            """`Tensor(data)` or `Tensor(*sizes)`, in the default dtype. Prefer `lissom.tensor` or a factory."""
        def __int__(self, /) -> builtins.int:
            ...
        def __ior__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`bitwise_or`, in place."""
        def __ipow__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`pow`, in place."""
        def __irshift__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`bitwise_right_shift`, in place."""
        def __isub__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`sub`, in place."""
        def __iter__(self, /) -> collections.abc.Iterator[Tensor]:
            ...
        def __itruediv__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`true_divide`, in place."""
        def __ixor__(self, /, *args: Any, **keywords: Any) -> Tensor:
            """`bitwise_xor`, in place."""
        def __lshift__(self, /, other: Any) -> Tensor:
            ...
        def __ne__(self, /, other: Any) -> Tensor:
            ...
        def __pos__(self, /) -> Tensor:
            """The tensor itself."""
        def __rand__(self, /, other: Any) -> Any:
            ...
        def __reduce_ex__(self, /, protocol: builtins.int) -> builtins.tuple[Any, ...]:
            """A pickle holds the tensor's own elements, not the rest of its storage."""
        def __repr__(self, /) -> builtins.str:
            ...
        def __reversed__(self, /) -> Tensor:
            ...
        def __rfloordiv__(self, /, other: Any) -> Any:
            ...
        def __rlshift__(self, /, other: Any) -> Any:
            ...
        def __rmatmul__(self, /, other: Any) -> Any:
            ...
        def __rmod__(self, /, other: Any) -> Any:
            ...
        def __ror__(self, /, other: Any) -> Any:
            ...
        def __rrshift__(self, /, other: Any) -> Any:
            ...
        def __rshift__(self, /, other: Any) -> Tensor:
            ...
        def __rxor__(self, /, other: Any) -> Any:
            ...
        def __setstate__(self, /, attributes: builtins.dict[builtins.str, Any]) -> None:
            ...
        def abs(self, /) -> Tensor:
            """The magnitude of each element."""
        def abs_(self, /) -> Tensor:
            """`abs`, in place."""
        def absolute(self, /) -> Tensor:
            """The magnitude of each element."""
        def absolute_(self, /) -> Tensor:
            """`abs`, in place."""
        def accessor(self, /, dtype: lissom.shapes.dtypes.dtype, ndim: builtins.int, index_bits: builtins.int = 64) -> lissom.ops.metadata.Accessor:
            """What a user's own kernel needs, checked against what it expects. See `data_ptr` on sharing."""
        def acos(self, /) -> Tensor:
            """The inverse cosine of each element."""
        def acos_(self, /) -> Tensor:
            """`acos`, in place."""
        def acosh(self, /) -> Tensor:
            """The inverse hyperbolic cosine of each element."""
        def acosh_(self, /) -> Tensor:
            """`acosh`, in place."""
        def add(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`input + alpha * other`."""
        def add_(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`add`, in place."""
        def addcdiv(self, /, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
            """`input + value * tensor1 / tensor2`."""
        def addcdiv_(self, /, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
            """`addcdiv`, in place."""
        def addcmul(self, /, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
            """`input + value * tensor1 * tensor2`."""
        def addcmul_(self, /, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
            """`addcmul`, in place."""
        def addmm(self, /, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
            """`beta * input + alpha * (mat1 @ mat2)`."""
        def addmm_(self, /, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
            """`addmm`, in place."""
        def adjoint(self, /) -> Tensor:
            """A view of each matrix transposed and conjugated."""
        def all(self, /, dim: Any = None, keepdim: builtins.bool = False) -> Tensor:
            """Whether every element along the given dimensions is true."""
        def allclose(self, /, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = False) -> builtins.bool:
            """Whether `isclose` holds for every element."""
        def amax(self, /, dim: Any = None, keepdim: builtins.bool = False) -> Tensor:
            """The largest elements along the given dimensions."""
        def amin(self, /, dim: Any = None, keepdim: builtins.bool = False) -> Tensor:
            """The smallest elements along the given dimensions."""
        def aminmax(self, /, *, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Any:
            """The smallest elements and the largest."""
        def angle(self, /) -> Tensor:
            """The angle in the complex plane of each element."""
        def any(self, /, dim: Any = None, keepdim: builtins.bool = False) -> Tensor:
            """Whether any element along the given dimensions is true."""
        def arccos(self, /) -> Tensor:
            """The inverse cosine of each element."""
        def arccos_(self, /) -> Tensor:
            """`acos`, in place."""
        def arccosh(self, /) -> Tensor:
            """The inverse hyperbolic cosine of each element."""
        def arccosh_(self, /) -> Tensor:
            """`acosh`, in place."""
        def arcsin(self, /) -> Tensor:
            """The inverse sine of each element."""
        def arcsin_(self, /) -> Tensor:
            """`asin`, in place."""
        def arcsinh(self, /) -> Tensor:
            """The inverse hyperbolic sine of each element."""
        def arcsinh_(self, /) -> Tensor:
            """`asinh`, in place."""
        def arctan(self, /) -> Tensor:
            """The inverse tangent of each element."""
        def arctan2(self, /, other: Any) -> Tensor:
            """The angle of the point (`other`, `input`)."""
        def arctan2_(self, /, other: Any) -> Tensor:
            """`atan2`, in place."""
        def arctan_(self, /) -> Tensor:
            """`atan`, in place."""
        def arctanh(self, /) -> Tensor:
            """The inverse hyperbolic tangent of each element."""
        def arctanh_(self, /) -> Tensor:
            """`atanh`, in place."""
        def argmax(self, /, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
            """The index of the first largest element; -1 in an empty ragged row."""
        def argmin(self, /, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
            """The index of the first smallest element; -1 in an empty ragged row."""
        def argsort(self, /, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool | None = False) -> Tensor:
            """The indices that sort the elements along `dim`, with equal ones in their order."""
        def argwhere(self, /) -> Tensor:
            """The indices of the elements that are not zero, a row for each."""
        def as_strided(self, /, size: Any, stride: Any, storage_offset: builtins.int | None = None) -> Tensor:
            """Any strided view of the tensor's storage."""
        def as_strided_(self, /, size: Any, stride: Any, storage_offset: builtins.int | None = None) -> Tensor:
            """`as_strided`, in place."""
        def asin(self, /) -> Tensor:
            """The inverse sine of each element."""
        def asin_(self, /) -> Tensor:
            """`asin`, in place."""
        def asinh(self, /) -> Tensor:
            """The inverse hyperbolic sine of each element."""
        def asinh_(self, /) -> Tensor:
            """`asinh`, in place."""
        def atan(self, /) -> Tensor:
            """The inverse tangent of each element."""
        def atan2(self, /, other: Any) -> Tensor:
            """The angle of the point (`other`, `input`)."""
        def atan2_(self, /, other: Any) -> Tensor:
            """`atan2`, in place."""
        def atan_(self, /) -> Tensor:
            """`atan`, in place."""
        def atanh(self, /) -> Tensor:
            """The inverse hyperbolic tangent of each element."""
        def atanh_(self, /) -> Tensor:
            """`atanh`, in place."""
        def backward(self, /, gradient: Tensor | None = None, retain_graph: builtins.bool | None = None, create_graph: builtins.bool = False, inputs: Tensor | collections.abc.Sequence[Tensor] | None = None) -> None:
            """Adds the gradients of `tensors` to the `grad` of each leaf, or of `inputs` alone."""
        def baddbmm(self, /, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
            """`addmm` for batches of matrices."""
        def baddbmm_(self, /, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
            """`baddbmm`, in place."""
        def bernoulli(self, /, p: Any = None, *, generator: lissom.ops.random.Generator | None = None) -> Tensor:
            """Ones with the probabilities in `input`, or in `p` if it is given, and zeros elsewhere."""
        def bernoulli_(self, /, p: Any = ..., *, generator: lissom.ops.random.Generator | None = None) -> Tensor:
            """Fills the tensor with ones, each with probability `p`, and zeros."""
        def bfloat16(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as bfloat16."""
        def bincount(self, /, weights: Tensor | None = None, minlength: builtins.int = 0) -> Tensor:
            """How often each value occurs, or the sum of its weights. Each ragged row gets the bins that it needs."""
        def bitwise_and(self, /, other: Any) -> Tensor:
            """`input & other`."""
        def bitwise_and_(self, /, other: Any) -> Tensor:
            """`bitwise_and`, in place."""
        def bitwise_left_shift(self, /, other: Any) -> Tensor:
            """`input << other`."""
        def bitwise_left_shift_(self, /, other: Any) -> Tensor:
            """`bitwise_left_shift`, in place."""
        def bitwise_not(self, /) -> Tensor:
            """The complement of each element."""
        def bitwise_not_(self, /) -> Tensor:
            """`bitwise_not`, in place."""
        def bitwise_or(self, /, other: Any) -> Tensor:
            """`input | other`."""
        def bitwise_or_(self, /, other: Any) -> Tensor:
            """`bitwise_or`, in place."""
        def bitwise_right_shift(self, /, other: Any) -> Tensor:
            """`input >> other`."""
        def bitwise_right_shift_(self, /, other: Any) -> Tensor:
            """`bitwise_right_shift`, in place."""
        def bitwise_xor(self, /, other: Any) -> Tensor:
            """`input ^ other`."""
        def bitwise_xor_(self, /, other: Any) -> Tensor:
            """`bitwise_xor`, in place."""
        def bmm(self, /, mat2: Tensor) -> Tensor:
            """The products of two batches of matrices."""
        def bool(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as bool."""
        def broadcast_to(self, /, size: Any) -> Tensor:
            """A view that is expanded to this shape."""
        def byte(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as uint8."""
        def cdouble(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as complex128."""
        def ceil(self, /) -> Tensor:
            """The ceiling of each element."""
        def ceil_(self, /) -> Tensor:
            """`ceil`, in place."""
        def cfloat(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as complex64."""
        def char(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as int8."""
        def chunk(self, /, chunks: builtins.int, dim: builtins.int = 0) -> builtins.tuple[Tensor, ...]:
            """Views that divide a dimension into at most `chunks` parts of one size, the last perhaps smaller."""
        def clamp(self, /, min: Any = None, max: Any = None) -> Tensor:
            """Limits each element to `[min, max]`. Either bound may be left out."""
        def clamp_(self, /, min: Any = None, max: Any = None) -> Tensor:
            """`clamp`, in place."""
        def clamp_max(self, /, max: Any) -> Tensor:
            """Limits each element to at most `max`."""
        def clamp_max_(self, /, max: Any) -> Tensor:
            """`clamp_max`, in place."""
        def clamp_min(self, /, min: Any) -> Tensor:
            """Limits each element to at least `min`."""
        def clamp_min_(self, /, min: Any) -> Tensor:
            """`clamp_min`, in place."""
        def clip(self, /, min: Any = None, max: Any = None) -> Tensor:
            """Limits each element to `[min, max]`. Either bound may be left out."""
        def clip_(self, /, min: Any = None, max: Any = None) -> Tensor:
            """`clamp`, in place."""
        def clone(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The same values in storage of their own. Nothing is copied until one of the two is written."""
        def conj(self, /) -> Tensor:
            """A view of the complex conjugate."""
        def conj_physical(self, /) -> Tensor:
            """The complex conjugate, as a new tensor."""
        def conj_physical_(self, /) -> Tensor:
            """`conj_physical`, in place."""
        def contiguous(self, /, memory_format: lissom.shapes.formats.memory_format = ...) -> Tensor:
            """The tensor itself if it has no gaps and lies in this format, or else a copy that does."""
        def copy_(self, /, other: Any, non_blocking: builtins.bool = False) -> Tensor:
            """Writes `other` into the tensor, cast and broadcast."""
        def copysign(self, /, other: Any) -> Tensor:
            """The magnitudes of `input`, with the signs of `other`."""
        def copysign_(self, /, other: Any) -> Tensor:
            """`copysign`, in place."""
        def cos(self, /) -> Tensor:
            """The cosine of each element."""
        def cos_(self, /) -> Tensor:
            """`cos`, in place."""
        def cosh(self, /) -> Tensor:
            """The hyperbolic cosine of each element."""
        def cosh_(self, /) -> Tensor:
            """`cosh`, in place."""
        def count_nonzero(self, /, dim: Any = None) -> Tensor:
            """How many elements along the given dimensions are not zero."""
        def cpu(self, /, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor in main memory."""
        def cross(self, /, other: Tensor, dim: builtins.int | None = None) -> Tensor:
            """Without `dim`, along the first dimension of size 3."""
        def cuda(self, /, device: Any = None, non_blocking: builtins.bool = False, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor on a GPU."""
        def cummax(self, /, dim: builtins.int) -> Any:
            """The largest element so far along `dim`, and its index."""
        def cummin(self, /, dim: builtins.int) -> Any:
            """The smallest element so far along `dim`, and its index."""
        def cumprod(self, /, dim: builtins.int, *, dtype: Any = None) -> Tensor:
            """The running product along `dim`."""
        def cumprod_(self, /, dim: builtins.int, *, dtype: Any = None) -> Tensor:
            """`cumprod`, in place."""
        def cumsum(self, /, dim: builtins.int, *, dtype: Any = None) -> Tensor:
            """The running sum along `dim`."""
        def cumsum_(self, /, dim: builtins.int, *, dtype: Any = None) -> Tensor:
            """`cumsum`, in place."""
        def data_ptr(self, /) -> builtins.int:
            """The address of the first element. From now on the memory counts as shared."""
        def deg2rad(self, /) -> Tensor:
            """The radians, from degrees, of each element."""
        def deg2rad_(self, /) -> Tensor:
            """`deg2rad`, in place."""
        def dense_dim(self, /) -> builtins.int:
            """How many dimensions are dense."""
        def dequantize(self, /) -> Any:
            """The values as float32."""
        def detach_(self, /) -> Tensor:
            """Drops the tensor's history, which makes it a leaf."""
        def diag(self, /, diagonal: builtins.int = 0) -> Tensor:
            """The matrix with a vector on a diagonal, or a matrix's diagonal as a vector."""
        def diag_embed(self, /, offset: builtins.int = 0, dim1: builtins.int = -2, dim2: builtins.int = -1) -> Tensor:
            """Matrices with the last dimension's elements on a diagonal, and zeros elsewhere."""
        def diagonal(self, /, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
            """A view of a diagonal of two dimensions, as the last dimension."""
        def diff(self, /, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
            """The differences between neighbours, taken `n` times."""
        def div(self, /, other: Any, *, rounding_mode: builtins.str | None = None) -> Tensor:
            """The quotient: exact, or rounded by "floor" or "trunc"."""
        def div_(self, /, other: Any, *, rounding_mode: builtins.str | None = None) -> Tensor:
            """`div`, in place."""
        def divide(self, /, other: Any, *, rounding_mode: builtins.str | None = None) -> Tensor:
            """The quotient: exact, or rounded by "floor" or "trunc"."""
        def divide_(self, /, other: Any, *, rounding_mode: builtins.str | None = None) -> Tensor:
            """`div`, in place."""
        def dot(self, /, tensor: Tensor) -> Tensor:
            """The sum of the products of two vectors' elements."""
        def double(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as float64."""
        def eq(self, /, other: Any) -> Tensor:
            """Whether each element equals `other`."""
        def eq_(self, /, other: Any) -> Tensor:
            """`eq`, in place."""
        def equal(self, /, other: Tensor) -> builtins.bool:
            """Whether the shapes and all the elements are equal. It computes both tensors."""
        def erf(self, /) -> Tensor:
            """The error function of each element."""
        def erf_(self, /) -> Tensor:
            """`erf`, in place."""
        def erfc(self, /) -> Tensor:
            """The complementary error function of each element."""
        def erfc_(self, /) -> Tensor:
            """`erfc`, in place."""
        def erfinv(self, /) -> Tensor:
            """The inverse error function of each element."""
        def erfinv_(self, /) -> Tensor:
            """`erfinv`, in place."""
        def exp(self, /) -> Tensor:
            """The exponential of each element."""
        def exp2(self, /) -> Tensor:
            """The exponential to base 2 of each element."""
        def exp2_(self, /) -> Tensor:
            """`exp2`, in place."""
        def exp_(self, /) -> Tensor:
            """`exp`, in place."""
        def expand(self, /, *sizes: Any, size: Any = None) -> Tensor:
            """A view that repeats dimensions of size 1 up to these sizes. A size of -1 stays as it is."""
        def expand_as(self, /, other: Tensor) -> Tensor:
            """`expand`, to the shape of another tensor."""
        def expm1(self, /) -> Tensor:
            """The exponential less 1 of each element."""
        def expm1_(self, /) -> Tensor:
            """`expm1`, in place."""
        def fill_(self, /, value: Any) -> Tensor:
            """Sets every element to `value`."""
        def fix(self, /) -> Tensor:
            """The whole part of each element."""
        def fix_(self, /) -> Tensor:
            """`trunc`, in place."""
        def flatten(self, /, start_dim: builtins.int = 0, end_dim: builtins.int = -1) -> Tensor:
            """Merges the dimensions from `start_dim` to `end_dim`, as a view if the strides allow."""
        def flip(self, /, *order: Any, dims: Any = None) -> Tensor:
            """The elements in reverse order along the given dimensions."""
        def float(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as float32."""
        def floor(self, /) -> Tensor:
            """The floor of each element."""
        def floor_(self, /) -> Tensor:
            """`floor`, in place."""
        def floor_divide(self, /, other: Any) -> Tensor:
            """`input / other`, rounded down."""
        def floor_divide_(self, /, other: Any) -> Tensor:
            """`floor_divide`, in place."""
        def fmax(self, /, other: Any) -> Tensor:
            """The larger of each pair, passing over NaN."""
        def fmin(self, /, other: Any) -> Tensor:
            """The smaller of each pair, passing over NaN."""
        def fmod(self, /, other: Any) -> Tensor:
            """The remainder, with the sign of `input`."""
        def fmod_(self, /, other: Any) -> Tensor:
            """`fmod`, in place."""
        def frac(self, /) -> Tensor:
            """The fractional part of each element."""
        def frac_(self, /) -> Tensor:
            """`frac`, in place."""
        def gather(self, /, dim: builtins.int, index: Tensor, *, sparse_grad: builtins.bool = False) -> Tensor:
            """`result[i][j] = input[index[i][j]][j]` for `dim=0`, and likewise for others."""
        def ge(self, /, other: Any) -> Tensor:
            """Whether each element is at least `other`."""
        def ge_(self, /, other: Any) -> Tensor:
            """`ge`, in place."""
        def get_device(self, /) -> builtins.int:
            """The device's index, or -1 if it has none."""
        @property
        def grad_fn(self) -> lissom.autograd.tape.Edge | None:
            """How the tensor came about, or None."""
        def greater(self, /, other: Any) -> Tensor:
            """Whether each element is above `other`."""
        def greater_(self, /, other: Any) -> Tensor:
            """`gt`, in place."""
        def greater_equal(self, /, other: Any) -> Tensor:
            """Whether each element is at least `other`."""
        def greater_equal_(self, /, other: Any) -> Tensor:
            """`ge`, in place."""
        def gt(self, /, other: Any) -> Tensor:
            """Whether each element is above `other`."""
        def gt_(self, /, other: Any) -> Tensor:
            """`gt`, in place."""
        def half(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as float16."""
        def has_names(self, /) -> builtins.bool:
            """Whether any dimension has a name."""
        def has_storage(self, /) -> builtins.bool:
            """Whether the elements lie in a storage, as those of a sparse tensor do not."""
        def hypot(self, /, other: Any) -> Tensor:
            """`sqrt(input ** 2 + other ** 2)`."""
        def hypot_(self, /, other: Any) -> Tensor:
            """`hypot`, in place."""
        @property
        def imag(self) -> Tensor:
            """A view of the imaginary parts."""
        @imag.setter
        def imag(self, value: Any) -> None: ...
        def index_add(self, /, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> lissom.ops.scattering.Change:
            """Adds the slices of `alpha * source` along `dim` to those that `index` names."""
        def index_add_(self, /, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> lissom.ops.scattering.Change:
            """`index_add`, in place."""
        def index_copy(self, /, dim: builtins.int, index: Tensor, source: Tensor) -> lissom.ops.scattering.Change:
            """Puts the slices of `source` along `dim` where `index` says."""
        def index_copy_(self, /, dim: builtins.int, index: Tensor, source: Tensor) -> lissom.ops.scattering.Change:
            """`index_copy`, in place."""
        def index_fill(self, /, dim: builtins.int, index: Tensor, value: Any) -> lissom.ops.scattering.Change | lissom.ops.scattering.RowChange:
            """Fills the slices along `dim` that `index` names."""
        def index_fill_(self, /, dim: builtins.int, index: Tensor, value: Any) -> lissom.ops.scattering.Change | lissom.ops.scattering.RowChange:
            """`index_fill`, in place."""
        def index_put(self, /, indices: collections.abc.Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
            """A copy with `values` written, or added, at the places that index tensors give."""
        def index_put_(self, /, indices: collections.abc.Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
            """`self[indices] = values`, or with `accumulate` a sum in which repeated indices all count."""
        def index_reduce(self, /, dim: builtins.int, index: Tensor, source: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True) -> lissom.ops.scattering.Change:
            """`index_add`, combining by "prod", "mean", "amax" or "amin"."""
        def index_reduce_(self, /, dim: builtins.int, index: Tensor, source: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True) -> lissom.ops.scattering.Change:
            """`index_reduce`, in place."""
        def index_select(self, /, dim: builtins.int, index: Tensor) -> Tensor:
            """The slices along `dim` that a vector of indices names. A ragged index has a vector for each row."""
        def inner(self, /, other: Tensor) -> Tensor:
            """Sums of products over the last dimension of both tensors."""
        def int(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as int32."""
        def int_repr(self, /) -> Any:
            """A quantized tensor's integers."""
        def is_alias_of(self, /, other: Tensor) -> builtins.bool:
            """Whether both use one storage, be it different parts of it."""
        def is_complex(self, /) -> builtins.bool:
            """Whether the dtype is a complex one."""
        def is_conj(self, /) -> builtins.bool:
            """Whether this is a conjugate view, whose memory holds the other sign."""
        @property
        def is_cpu(self) -> Any:
            """Whether it is in main memory."""
        @property
        def is_cuda(self) -> Any:
            """Whether it is on a GPU."""
        is_ipu: builtins.bool
        @property
        def is_leaf(self) -> Any:
            """Whether it has no history to pass gradients to."""
        @property
        def is_meta(self) -> Any:
            """Whether it has a shape only."""
        is_mkldnn: builtins.bool
        is_mps: builtins.bool
        is_mtia: builtins.bool
        def is_neg(self, /) -> builtins.bool:
            """Whether this is a negative view, whose memory holds the other sign."""
        def is_non_overlapping_and_dense(self, /) -> builtins.bool:
            """Whether some permutation of the dimensions is contiguous."""
        def is_nonzero(self, /) -> builtins.bool:
            """Whether the only element is not zero."""
        is_quantized: builtins.bool
        def is_same(self, /, other: Tensor) -> builtins.bool:
            """Whether both are the same tensor."""
        def is_same_size(self, /, other: Tensor) -> builtins.bool:
            """Whether both tensors have one shape."""
        def is_set_to(self, /, tensor: Tensor) -> builtins.bool:
            """Whether both show the same part of one storage in the same way."""
        def is_signed(self, /) -> builtins.bool:
            """Whether the dtype has negative numbers."""
        is_sparse: builtins.bool
        is_sparse_csr: builtins.bool
        def is_strides_like(self, /, memory_format: lissom.shapes.formats.memory_format) -> builtins.bool:
            """Whether the strides are ordered as in this format, gaps allowed."""
        is_vulkan: builtins.bool
        is_xla: builtins.bool
        is_xpu: builtins.bool
        def isclose(self, /, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = False) -> Tensor:
            """Whether each difference is within `atol + rtol * abs(other)`."""
        def isfinite(self, /) -> Tensor:
            """Whether each element is finite."""
        def isinf(self, /) -> Tensor:
            """Whether each element is infinite."""
        def isnan(self, /) -> Tensor:
            """Whether each element is NaN."""
        def isneginf(self, /) -> Tensor:
            """Whether each element is minus infinity."""
        def isposinf(self, /) -> Tensor:
            """Whether each element is plus infinity."""
        def isreal(self, /) -> Tensor:
            """Whether each element has no imaginary part."""
        def item(self, /) -> Any:
            """The only element, as a Python number."""
        def kthvalue(self, /, k: builtins.int, dim: builtins.int = -1, keepdim: builtins.bool = False) -> Any:
            """The `k`th least element, counting from 1."""
        @property
        def layout(self) -> Any:
            """Whether it is strided, jagged or sparse."""
        def le(self, /, other: Any) -> Tensor:
            """Whether each element is at most `other`."""
        def le_(self, /, other: Any) -> Tensor:
            """`le`, in place."""
        def lengths(self, /, dim: builtins.int | None = None) -> Tensor:
            """Each row's length along a ragged dimension, by default the first. Those of a nested one are ragged."""
        def lerp(self, /, end: Tensor, weight: Any) -> Tensor:
            """The point that lies the fraction `weight` of the way from `input` to `end`."""
        def lerp_(self, /, end: Tensor, weight: Any) -> Tensor:
            """`lerp`, in place."""
        def less(self, /, other: Any) -> Tensor:
            """Whether each element is below `other`."""
        def less_(self, /, other: Any) -> Tensor:
            """`lt`, in place."""
        def less_equal(self, /, other: Any) -> Tensor:
            """Whether each element is at most `other`."""
        def less_equal_(self, /, other: Any) -> Tensor:
            """`le`, in place."""
        def lgamma(self, /) -> Tensor:
            """The logarithm of the gamma function of each element."""
        def lgamma_(self, /) -> Tensor:
            """`lgamma`, in place."""
        def log(self, /) -> Tensor:
            """The natural logarithm of each element."""
        def log10(self, /) -> Tensor:
            """The logarithm to base 10 of each element."""
        def log10_(self, /) -> Tensor:
            """`log10`, in place."""
        def log1p(self, /) -> Tensor:
            """The logarithm of 1 plus the value of each element."""
        def log1p_(self, /) -> Tensor:
            """`log1p`, in place."""
        def log2(self, /) -> Tensor:
            """The logarithm to base 2 of each element."""
        def log2_(self, /) -> Tensor:
            """`log2`, in place."""
        def log_(self, /) -> Tensor:
            """`log`, in place."""
        def log_softmax(self, /, dim: builtins.int, dtype: Any = None) -> Tensor:
            """The logarithm of the softmax along `dim`, without overflow."""
        def logaddexp(self, /, other: Any) -> Tensor:
            """`log(exp(input) + exp(other))`, without overflow."""
        def logcumsumexp(self, /, dim: builtins.int) -> Tensor:
            """The logarithm of the running sum of exponentials along `dim`."""
        def logical_and(self, /, other: Any) -> Tensor:
            """Whether each element and `other` are both true."""
        def logical_and_(self, /, other: Any) -> Tensor:
            """`logical_and`, in place."""
        def logical_not(self, /) -> Tensor:
            """The logical opposite of each element."""
        def logical_not_(self, /) -> Tensor:
            """`logical_not`, in place."""
        def logical_or(self, /, other: Any) -> Tensor:
            """Whether each element or `other` is true."""
        def logical_or_(self, /, other: Any) -> Tensor:
            """`logical_or`, in place."""
        def logical_xor(self, /, other: Any) -> Tensor:
            """Whether each element or else `other` is true."""
        def logical_xor_(self, /, other: Any) -> Tensor:
            """`logical_xor`, in place."""
        def logit(self, /, eps: builtins.float | None = None) -> Tensor:
            """The inverse of the sigmoid, after clamping to `[eps, 1 - eps]` if `eps` is given."""
        def logit_(self, /, eps: builtins.float | None = None) -> Tensor:
            """`logit`, in place."""
        def logsumexp(self, /, dim: Any, keepdim: builtins.bool = False) -> Tensor:
            """The logarithm of the sum of exponentials along the given dimensions, without overflow."""
        def long(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as int64."""
        def lt(self, /, other: Any) -> Tensor:
            """Whether each element is below `other`."""
        def lt_(self, /, other: Any) -> Tensor:
            """`lt`, in place."""
        @property
        def mH(self) -> Tensor:
            """A view of each matrix transposed and conjugated."""
        @property
        def mT(self) -> Tensor:
            """A view of each matrix, transposed."""
        def masked_fill(self, /, mask: Tensor, value: Any) -> Tensor:
            """A copy with `value` wherever `mask` is true."""
        def masked_fill_(self, /, mask: Tensor, value: Any) -> Tensor:
            """`masked_fill`, in place."""
        def masked_scatter(self, /, mask: Tensor, source: Tensor) -> Tensor:
            """`input` with the elements of `source`, in order, where `mask` holds. A ragged `source` has a row for
            each row of a ragged `input`, while a dense one serves all rows in turn."""
        def masked_scatter_(self, /, mask: Tensor, source: Tensor) -> Tensor:
            """`masked_scatter`, in place."""
        def masked_select(self, /, mask: Tensor) -> Tensor:
            """The elements where `mask` holds, as a vector. A ragged tensor keeps its rows."""
        def matmul(self, /, other: Tensor) -> Tensor:
            """The matrix product over the last two dimensions, broadcast over the others. It takes vectors too."""
        def max(self, /, dim: Any = None, keepdim: builtins.bool = False, *, other: Tensor | None = None) -> Any:
            """The greatest element; along `dim`, the values and their indices; with a second tensor, `maximum`."""
        def maximum(self, /, other: Any) -> Tensor:
            """The larger of each pair, or NaN if either is."""
        def mean(self, /, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None) -> Tensor:
            """The mean along the given dimensions, or of everything."""
        def median(self, /, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Any:
            """The lower median of all the elements, or along `dim` its values and indices."""
        def min(self, /, dim: Any = None, keepdim: builtins.bool = False, *, other: Tensor | None = None) -> Any:
            """The least element; along `dim`, the values and their indices; with a second tensor, `minimum`."""
        def minimum(self, /, other: Any) -> Tensor:
            """The smaller of each pair, or NaN if either is."""
        def mm(self, /, mat2: Tensor) -> Tensor:
            """The product of two matrices."""
        def moveaxis(self, /, source: Any, destination: Any) -> Tensor:
            """A view with dimensions moved to other places."""
        def movedim(self, /, source: Any, destination: Any) -> Tensor:
            """A view with dimensions moved to other places."""
        def mul(self, /, other: Any) -> Tensor:
            """`input * other`."""
        def mul_(self, /, other: Any) -> Tensor:
            """`mul`, in place."""
        def multinomial(self, /, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: lissom.ops.random.Generator | None = None) -> Tensor:
            """Indices drawn from each row of weights."""
        def multiply(self, /, other: Any) -> Tensor:
            """`input * other`."""
        def multiply_(self, /, other: Any) -> Tensor:
            """`mul`, in place."""
        def mv(self, /, vec: Tensor) -> Tensor:
            """The product of a matrix and a vector."""
        name: None
        @property
        def names(self) -> builtins.tuple[builtins.str | None, ...]:
            """The name of each dimension, or None for one without."""
        @names.setter
        def names(self, value: Any) -> None: ...
        def nan_to_num(self, /, nan: builtins.float | None = None, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
            """Replaces NaN and the infinities by numbers."""
        def nan_to_num_(self, /, nan: builtins.float | None = None, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
            """`nan_to_num`, in place."""
        def nanmean(self, /, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None) -> Tensor:
            """The mean of the elements that are not NaN."""
        def nanmedian(self, /, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Any:
            """The median of the elements that are not NaN."""
        def nanquantile(self, /, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: builtins.str = 'linear') -> Tensor:
            """The quantiles of the elements that are not NaN."""
        def nansum(self, /, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None) -> Tensor:
            """The sum, with NaN counted as zero."""
        def narrow(self, /, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
            """A view of `length` elements along `dim`, from `start`."""
        @property
        def nbytes(self) -> Any:
            """The bytes that its elements take."""
        def ndimension(self, /) -> builtins.int:
            """The number of dimensions."""
        def ne(self, /, other: Any) -> Tensor:
            """Whether each element differs from `other`."""
        def ne_(self, /, other: Any) -> Tensor:
            """`ne`, in place."""
        def neg(self, /) -> Tensor:
            """The negative of each element."""
        def neg_(self, /) -> Tensor:
            """`neg`, in place."""
        def negative(self, /) -> Tensor:
            """The negative of each element."""
        def negative_(self, /) -> Tensor:
            """`neg`, in place."""
        def nelement(self, /) -> builtins.int:
            """The number of elements. A ragged tensor has no padding to count."""
        def new_empty(self, /, *sizes: Any, **options: Any) -> Tensor:
            """`empty`, with this tensor's dtype and device."""
        def new_full(self, /, size: Any, fill_value: Any, **options: Any) -> Tensor:
            """`full`, with this tensor's dtype and device."""
        def new_ones(self, /, *sizes: Any, **options: Any) -> Tensor:
            """`ones`, with this tensor's dtype and device."""
        def new_tensor(self, /, data: Any, **options: Any) -> Tensor:
            """`tensor(data)`, with this tensor's dtype and device."""
        def new_zeros(self, /, *sizes: Any, **options: Any) -> Tensor:
            """`zeros`, with this tensor's dtype and device."""
        def nonzero(self, /, *, as_tuple: builtins.bool = False) -> Any:
            """The indices of the non-zero elements: a row for each, or with `as_tuple` a vector a dimension.

            A ragged tensor gives those of each of its rows, without the batch's index."""
        def norm(self, /, p: Any = 'fro', dim: Any = None, keepdim: builtins.bool = False, dtype: Any = None, out: Any = None) -> Tensor:
            """`linalg.vector_norm`, where "fro" means 2. There is no nuclear norm."""
        def normal_(self, /, mean: builtins.float = ..., std: builtins.float = ..., *, generator: lissom.ops.random.Generator | None = None) -> Tensor:
            """Fills the tensor from a normal distribution."""
        def not_equal(self, /, other: Any) -> Tensor:
            """Whether each element differs from `other`."""
        def not_equal_(self, /, other: Any) -> Tensor:
            """`ne`, in place."""
        def numpy(self, /, *, force: builtins.bool = False) -> numpy.ndarray:
            """An array that shares the tensor's memory. A selection from ragged rows has no strides, so it is
            copied. With `force`, so is a tensor on another device, and a conjugate or negative view."""
        def offsets(self, /, dim: builtins.int | None = None) -> Tensor:
            """Where each row of a ragged dimension, by default the first, starts when packed; then the total."""
        def options(self, /) -> builtins.dict[builtins.str, Any]:
            """Keywords that make a factory give a tensor like this one: `zeros(3, **t.options())`."""
        def outer(self, /, vec2: Tensor) -> Tensor:
            """The matrix of the products of each element of one vector with each of another."""
        @property
        def output_nr(self) -> Any:
            """Which output of its `grad_fn` it is."""
        def permute(self, /, *order: Any, dims: Any = None) -> Tensor:
            """A view with the dimensions in another order."""
        def positive(self, /) -> Tensor:
            """The tensor itself."""
        def pow(self, /, exponent: Any) -> Tensor:
            """Each element raised to a power."""
        def pow_(self, /, exponent: Any) -> Tensor:
            """`pow`, in place."""
        def prod(self, /, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None) -> Tensor:
            """The product along a dimension, or of everything."""
        def q_per_channel_axis(self, /) -> Any:
            """The dimension of the channels."""
        def q_per_channel_scales(self, /) -> Any:
            """Each channel's scale."""
        def q_per_channel_zero_points(self, /) -> Any:
            """Each channel's zero point."""
        def q_scale(self, /) -> Any:
            """The scale of all elements."""
        def q_zero_point(self, /) -> Any:
            """The integer that stands for 0 in all elements."""
        def qscheme(self, /) -> Any:
            """Its scheme."""
        def quantile(self, /, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: builtins.str = 'linear') -> Tensor:
            """The values below which the fractions `q` of the elements lie."""
        def quantizer(self, /) -> Any:
            """Its scheme and parameters together."""
        def rad2deg(self, /) -> Tensor:
            """The degrees, from radians, of each element."""
        def rad2deg_(self, /) -> Tensor:
            """`rad2deg`, in place."""
        def ravel(self, /) -> Tensor:
            """The elements as one contiguous vector."""
        @property
        def real(self) -> Tensor:
            """A view of the real parts."""
        @real.setter
        def real(self, value: Any) -> None: ...
        def reciprocal(self, /) -> Tensor:
            """The reciprocal of each element."""
        def reciprocal_(self, /) -> Tensor:
            """`reciprocal`, in place."""
        def refine_names(self, /, *names: Any) -> Tensor:
            """A view with these names, which may only add to those that the tensor has."""
        def register_hook(self, /, hook: collections.abc.Callable[[Tensor], Tensor | None]) -> lissom.autograd.tracking.RemovableHandle:
            """Calls `hook` with this tensor's gradient. If it returns a tensor, that replaces the gradient."""
        def relu(self, /) -> Tensor:
            """The positive part of each element."""
        def relu_(self, /) -> Tensor:
            """`relu`, in place."""
        def remainder(self, /, other: Any) -> Tensor:
            """The remainder, with the sign of `other`."""
        def remainder_(self, /, other: Any) -> Tensor:
            """`remainder`, in place."""
        def rename(self, /, *names: Any, **rename_map: builtins.str | None) -> Tensor:
            """`rename_` on a view."""
        def rename_(self, /, *names: Any, **rename_map: builtins.str | None) -> Tensor:
            """Sets all the names, changes some (`old="new"`), or drops them all (`None`)."""
        def repeat(self, /, *sizes: Any, repeats: Any = None) -> Tensor:
            """The tensor repeated so many times along each dimension."""
        def repeat_interleave(self, /, repeats: Any = None, dim: builtins.int | None = None, *, output_size: builtins.int | None = None) -> Tensor:
            """Each slice along `dim`, or each element, `repeats` times over. Given the repeats alone, it repeats
            0, 1, 2 and so on."""
        def reshape(self, /, *sizes: Any, shape: Any = None) -> Tensor:
            """The elements in another shape, as a view if the strides allow. One size may be -1."""
        def reshape_as(self, /, other: Tensor) -> Tensor:
            """`reshape`, to the shape of another tensor."""
        def resize_(self, /, *sizes: Any, size: Any = None, memory_format: Any = None) -> Tensor:
            """Gives the tensor a new shape over the same storage. Elements that this adds are zero."""
        def resize_as_(self, /, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
            """`resize_`, to the shape of another tensor."""
        def resolve_conj(self, /) -> Tensor:
            """The same values, copied if this is a conjugate view."""
        def resolve_neg(self, /) -> Tensor:
            """The same values, copied if this is a negative view."""
        def retain_grad(self, /) -> None:
            """Makes `backward` fill `grad` although this is not a leaf."""
        @property
        def retains_grad(self) -> Any:
            """Whether `retain_grad` was called."""
        def roll(self, /, shifts: Any, dims: Any = ...) -> Tensor:
            """The elements shifted along the given dimensions, those that fall off the end coming first."""
        def round(self, /, *, decimals: builtins.int = 0) -> Tensor:
            """Rounds halves to even."""
        def round_(self, /, *, decimals: builtins.int = 0) -> Tensor:
            """`round`, in place."""
        def rsqrt(self, /) -> Tensor:
            """The inverse square root of each element."""
        def rsqrt_(self, /) -> Tensor:
            """`rsqrt`, in place."""
        def scatter(self, /, dim: builtins.int, index: Tensor, src: Any = None, *, value: Any = None, reduce: builtins.str | None = None) -> lissom.ops.scattering.Change | None:
            """`result[index[i][j]][j] = src[i][j]` for `dim=0`, and likewise for others. The last write wins."""
        def scatter_(self, /, dim: builtins.int, index: Tensor, src: Any = None, *, value: Any = None, reduce: builtins.str | None = None) -> lissom.ops.scattering.Change | None:
            """`scatter`, in place."""
        def scatter_add(self, /, dim: builtins.int, index: Tensor, src: Tensor) -> lissom.ops.scattering.Change | None:
            """`scatter`, adding to what is there."""
        def scatter_add_(self, /, dim: builtins.int, index: Tensor, src: Tensor) -> lissom.ops.scattering.Change | None:
            """`scatter_add`, in place."""
        def scatter_reduce(self, /, dim: builtins.int, index: Tensor, src: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True) -> lissom.ops.scattering.Change | None:
            """`scatter`, combining the values that meet by "sum", "prod", "mean", "amax" or "amin"."""
        def scatter_reduce_(self, /, dim: builtins.int, index: Tensor, src: Tensor, reduce: builtins.str, *, include_self: builtins.bool = True) -> lissom.ops.scattering.Change | None:
            """`scatter_reduce`, in place."""
        def select(self, /, dim: builtins.int, index: builtins.int) -> Tensor:
            """A view at one index of a dimension, without that dimension."""
        def set_(self, /, source: Any = None, storage_offset: Any = 0, size: Any = None, stride: Any = None) -> Tensor:
            """Makes the tensor a view of another tensor or of a storage, or empties it."""
        def sgn(self, /) -> Tensor:
            """The direction in the complex plane of each element."""
        def sgn_(self, /) -> Tensor:
            """`sgn`, in place."""
        def short(self, /, *, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """The tensor as int16."""
        def sigmoid(self, /) -> Tensor:
            """The logistic function of each element."""
        def sigmoid_(self, /) -> Tensor:
            """`sigmoid`, in place."""
        def sign(self, /) -> Tensor:
            """The sign of each element."""
        def sign_(self, /) -> Tensor:
            """`sign`, in place."""
        def signbit(self, /) -> Tensor:
            """The sign bit of each element."""
        def sin(self, /) -> Tensor:
            """The sine of each element."""
        def sin_(self, /) -> Tensor:
            """`sin`, in place."""
        def sinh(self, /) -> Tensor:
            """The hyperbolic sine of each element."""
        def sinh_(self, /) -> Tensor:
            """`sinh`, in place."""
        def softmax(self, /, dim: builtins.int, dtype: Any = None) -> Tensor:
            """Exponentials, scaled to add up to 1 along `dim`."""
        def sort(self, /, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool | None = False) -> Any:
            """The elements in order along `dim`, and where each came from. Equal ones keep their order."""
        def sparse_dim(self, /) -> builtins.int:
            """How many dimensions are sparse: none, in a dense tensor."""
        def sparse_mask(self, /, mask: Tensor) -> Tensor:
            """The elements at the places where the sparse `mask` has entries, in its layout."""
        def split(self, /, split_size_or_sections: Any, dim: builtins.int = 0) -> builtins.tuple[Tensor, ...]:
            """Views that divide a dimension into parts of one size, or of the given sizes."""
        def split_with_sizes(self, /, split_sizes: collections.abc.Sequence[builtins.int], dim: builtins.int = 0) -> builtins.tuple[Tensor, ...]:
            """Views that divide a dimension into parts of the given sizes."""
        def sqrt(self, /) -> Tensor:
            """The square root of each element."""
        def sqrt_(self, /) -> Tensor:
            """`sqrt`, in place."""
        def square(self, /) -> Tensor:
            """Each element times itself."""
        def square_(self, /) -> Tensor:
            """`square`, in place."""
        def squeeze(self, /, *dims: Any, dim: Any = None) -> Tensor:
            """A view without the given dimensions of size 1, or without any."""
        def squeeze_(self, /, *dims: Any, dim: Any = None) -> Tensor:
            """`squeeze`, in place."""
        def std(self, /, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Any:
            """The standard deviation along the given dimensions."""
        def sub(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`input - alpha * other`."""
        def sub_(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`sub`, in place."""
        def subtract(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`input - alpha * other`."""
        def subtract_(self, /, other: Any, *, alpha: Any = 1) -> Tensor:
            """`sub`, in place."""
        def sum(self, /, dim: Any = None, keepdim: builtins.bool = False, *, dtype: Any = None) -> Tensor:
            """The sum along the given dimensions, or of everything."""
        def sum_to_size(self, /, *wanted: Any, size: Any = None) -> Tensor:
            """Sums over the dimensions along which `size` would broadcast to the tensor's shape."""
        def swapaxes(self, /, dim0: Any, dim1: Any) -> Tensor:
            """A view with two dimensions swapped."""
        def swapaxes_(self, /, dim0: Any, dim1: Any) -> Tensor:
            """`transpose`, in place."""
        def swapdims(self, /, dim0: Any, dim1: Any) -> Tensor:
            """A view with two dimensions swapped."""
        def swapdims_(self, /, dim0: Any, dim1: Any) -> Tensor:
            """`transpose`, in place."""
        def sym_nbytes(self, /) -> lissom.shapes.symint.SymInt:
            """`nbytes`, as a `SymInt`."""
        def sym_numel(self, /) -> lissom.shapes.symint.SymInt:
            """`numel`, as a `SymInt`."""
        def sym_size(self, /, dim: builtins.int | None = None) -> Any:
            """`size`, in `SymInt`s."""
        def sym_storage_offset(self, /) -> lissom.shapes.symint.SymInt:
            """`storage_offset`, as a `SymInt`."""
        def sym_stride(self, /, dim: builtins.int | None = None) -> Any:
            """`stride`, in `SymInt`s."""
        def t(self, /) -> Tensor:
            """A view of a matrix, transposed."""
        def t_(self, /) -> Tensor:
            """`t`, in place."""
        def take(self, /, index: Tensor) -> Tensor:
            """The elements at these positions of the flattened tensor. If both are ragged, of each flattened row."""
        def take_along_dim(self, /, indices: Tensor, dim: builtins.int | None = None) -> Tensor:
            """`gather`, with both tensors broadcast in the other dimensions, or flattened given no `dim`."""
        def tan(self, /) -> Tensor:
            """The tangent of each element."""
        def tan_(self, /) -> Tensor:
            """`tan`, in place."""
        def tanh(self, /) -> Tensor:
            """The hyperbolic tangent of each element."""
        def tanh_(self, /) -> Tensor:
            """`tanh`, in place."""
        def tensor_split(self, /, indices_or_sections: Any = None, dim: builtins.int = 0, *, sections: Any = None, indices: Any = None) -> builtins.tuple[Tensor, ...]:
            """Views that divide a dimension into nearly equal parts, or at the given indices."""
        def tile(self, /, *sizes: Any, dims: Any = None) -> Tensor:
            """The tensor repeated along each dimension. Missing counts, for the first dimensions, are 1."""
        def to(self, /, *args: Any, device: Any = None, dtype: Any = None, non_blocking: builtins.bool = False, copy: builtins.bool = False, memory_format: lissom.shapes.formats.memory_format | None = None) -> Tensor:
            """Takes a dtype, a device and perhaps a dtype, or a tensor to match; then `non_blocking` and `copy`."""
        def to_dense(self, /, dtype: Any = None, *, masked_grad: builtins.bool = True) -> Tensor:
            """The tensor with every element stored. A dense one is returned as it is."""
        def to_padded_tensor(self, /, padding: builtins.float, output_size: Any = None) -> Tensor:
            """A dense tensor with each row filled up with `padding`, to the longest row or to `output_size`."""
        def to_sparse(self, /, sparse_dim: builtins.int | None = None, *, layout: lissom.shapes.formats.layout | None = None, blocksize: None = None, dense_dim: builtins.int | None = None) -> Tensor:
            """The tensor in a sparse layout, COO by default. Its last `dense_dim` dimensions stay dense."""
        def to_sparse_coo(self, /) -> Tensor:
            """The tensor in the COO layout."""
        def to_sparse_csc(self, /, dense_dim: builtins.int | None = None) -> Tensor:
            """The matrix in the CSC layout."""
        def to_sparse_csr(self, /, dense_dim: builtins.int | None = None) -> Tensor:
            """The matrix in the CSR layout."""
        def tolist(self, /) -> Any:
            """The values as nested lists of Python numbers."""
        def topk(self, /, k: builtins.int, dim: builtins.int = -1, largest: builtins.bool = True, sorted: builtins.bool = True) -> Any:
            """The `k` greatest or least elements, always in order. A shorter ragged row gives all that it has."""
        def trace(self, /) -> Tensor:
            """The sum of a matrix's diagonal."""
        def transpose(self, /, dim0: Any, dim1: Any) -> Tensor:
            """A view with two dimensions swapped."""
        def transpose_(self, /, dim0: Any, dim1: Any) -> Tensor:
            """`transpose`, in place."""
        def tril(self, /, diagonal: builtins.int = 0) -> Tensor:
            """Each matrix with zeros above a diagonal."""
        def tril_(self, /, diagonal: builtins.int = 0) -> Tensor:
            """`tril`, in place."""
        def triu(self, /, diagonal: builtins.int = 0) -> Tensor:
            """Each matrix with zeros below a diagonal."""
        def triu_(self, /, diagonal: builtins.int = 0) -> Tensor:
            """`triu`, in place."""
        def true_divide(self, /, other: Any) -> Tensor:
            """`input / other`."""
        def true_divide_(self, /, other: Any) -> Tensor:
            """`true_divide`, in place."""
        def trunc(self, /) -> Tensor:
            """The whole part of each element."""
        def trunc_(self, /) -> Tensor:
            """`trunc`, in place."""
        def type(self, /, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
            """The type's name, such as "lissom.FloatTensor"; or the tensor cast to a dtype or to a named type."""
        def type_as(self, /, other: Tensor) -> Tensor:
            """The tensor with the dtype and device of `other`."""
        def unbind(self, /, dim: builtins.int = 0) -> builtins.tuple[Tensor, ...]:
            """The views along a dimension: of a ragged tensor, its rows."""
        def unflatten(self, /, dim: builtins.int, sizes: collections.abc.Sequence[builtins.int]) -> Tensor:
            """A view with one dimension split into several."""
        def unfold(self, /, dimension: builtins.int, size: builtins.int, step: builtins.int) -> Tensor:
            """Windows of `size` elements, `step` apart, along a new last dimension."""
        def uniform_(self, /, a: builtins.float = ..., b: builtins.float = ..., *, generator: lissom.ops.random.Generator | None = None, **named: builtins.float) -> Tensor:
            """Fills with values in [a, b), which PyTorch also calls `from` and `to`."""
        def unique(self, /, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
            """The distinct elements, or slices along `dim`, always in order. Each NaN is distinct.
            A ragged tensor gives those of each row."""
        def unique_consecutive(self, /, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
            """The first of each run of equal elements, or of equal slices along `dim`."""
        def unsqueeze(self, /, dim: builtins.int) -> Tensor:
            """A view with a new dimension of size 1."""
        def unsqueeze_(self, /, dim: builtins.int) -> Tensor:
            """`unsqueeze`, in place."""
        def untyped_storage(self, /) -> lissom.ops.storage.UntypedStorage:
            """The bytes that the tensor shares with its aliases."""
        def values(self, /) -> Tensor:
            """A view of all rows, joined along the first ragged dimension. If there are others, that one becomes the
            batch of a ragged tensor."""
        def var(self, /, dim: Any = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Any:
            """The variance along the given dimensions."""
        def view(self, /, *sizes: Any, size: Any = None, dtype: Any = None) -> Tensor:
            """A view of the elements in another shape, or of their bits as another dtype."""
        def view_as(self, /, other: Tensor) -> Tensor:
            """`view`, in the shape of another tensor."""
        def where(self, /, condition: Any, other: Any) -> Any:
            """The tensor's elements where `condition` is true, and those of `other` elsewhere."""
        def xlogy(self, /, other: Any) -> Tensor:
            """`input * log(other)`, or 0 if `input` is."""
        def xlogy_(self, /, other: Any) -> Tensor:
            """`xlogy`, in place."""
        def zero_(self, /) -> Tensor:
            """Sets every element to zero."""
