"""To and from SciPy's sparse arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor
from lissom.shapes.formats import COO, CSC, CSR
from lissom.sparse.building import sparse_compressed_tensor, sparse_coo_tensor
from lissom.sparse.tensor import check_sparse, sparse_form


def from_scipy(matrix: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    """A copy of a SciPy sparse array or matrix. CSR and CSC keep their layout, and any other becomes COO."""
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise TypeError(f"from_scipy() expected a SciPy sparse array or matrix, not {type(matrix).__name__}")
    layout = {"csr": CSR, "csc": CSC}.get(matrix.format)
    if layout and matrix.ndim == 2:
        parts = (matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz], matrix.shape)
        return sparse_compressed_tensor(*parts, layout=layout, dtype=dtype, device=device)
    matrix = matrix.tocoo()
    return sparse_coo_tensor(np.stack(matrix.coords), matrix.data, matrix.shape, dtype=dtype, device=device)


@sparse_form
def to_scipy(input: Tensor) -> Any:
    """A copy as a SciPy `coo_array`, `csr_array` or `csc_array`."""
    import scipy.sparse

    x = check_sparse("to_scipy", input)
    if x.dense_dim():
        raise RuntimeError(f"to_scipy: SciPy has no dense dimensions, but this tensor has {x.dense_dim()}")
    *indices, values = (peek(part).copy() for part in x._parts())
    if x.layout is COO:
        return scipy.sparse.coo_array((values, tuple(indices)), shape=x.shape)
    starts = (x.crow_indices() if x.layout is CSR else x.ccol_indices()).cpu().numpy()
    kind = scipy.sparse.csr_array if x.layout is CSR else scipy.sparse.csc_array
    return kind((values, *indices, starts), shape=x.shape)
