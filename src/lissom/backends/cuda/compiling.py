"""From Triton source to a cubin. It needs no GPU, and no Triton while kernels come from disk."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import linecache
import os
import struct
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from lissom.backends import cache
from lissom.backends.cuda import kernel
from lissom.backends.cuda.tiling import Tiling
from lissom.compiler.listing import Listing

MOST_THREADS = 8  # Triton's front end is Python, so more would only wait for one another


@dataclass(frozen=True)
class Chip:
    """What code depends on in a GPU."""

    capability: int  # 90 for sm_90
    shared_bytes: int  # the most that a thread block may have

    @property
    def overlaps(self) -> bool:
        """Whether a kernel can be started while the one before it ends."""
        return self.capability >= 90


class Binary(NamedTuple):
    threads: int
    shared_bytes: int
    cubin: bytes


_HEAD = struct.Struct("=2i")


@contextlib.contextmanager
def defined(source: str, **names: Any) -> Iterator[Any]:
    """The function that `kernel.source` wrote. Triton reads its text back through `linecache`."""
    import triton
    from triton.language.extra import cuda, libdevice

    scope = {"__name__": "lissom_kernel", "jit": triton.jit, "tl": triton.language, "libdevice": libdevice}
    scope.update(gdc_wait=cuda.gdc_wait, gdc_launch_dependents=cuda.gdc_launch_dependents, **names)
    path = f"<lissom kernel {id(scope)}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    try:
        exec(compile(source, path, "exec"), scope)
        yield scope["kernel"]
    finally:
        del linecache.cache[path]


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    """Triton's own cache has no bound, so it gets a folder that does not last."""
    import triton

    with (
        tempfile.TemporaryDirectory() as folder,
        triton.knobs.cache.scope(),
        triton.knobs.compilation.scope(),
    ):
        triton.knobs.cache.dir, triton.knobs.compilation.disable_line_info = folder, True
        yield


def _build(source: str, tiling: Tiling, chip: Chip) -> bytes:
    import triton
    from triton.backends.compiler import GPUTarget

    with defined(source) as function:
        for stages in range(tiling.stages(), 0, -1):
            options = {"num_warps": tiling.warps(), "num_stages": stages, "maxnreg": tiling.most_registers()}
            built = triton.compile(
                triton.compiler.ASTSource(function, {"records": "*i64"}),
                GPUTarget("cuda", chip.capability, 32),
                {**options, "enable_fp_fusion": False, "enable_reflect_ftz": False},
            )
            if built.metadata.shared <= chip.shared_bytes:
                return _HEAD.pack(32 * built.metadata.num_warps, built.metadata.shared) + built.asm["cubin"]
    raise RuntimeError(
        f"a kernel needs {built.metadata.shared} bytes of shared memory, and this GPU has {chip.shared_bytes}"
    )


@functools.cache
def _triton_version() -> str:
    try:
        return importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        raise RuntimeError("CUDA needs Triton: install Lissom with its [cuda] extra") from None


def binaries(kernels: Sequence[tuple[Listing, Tiling, bool]], chip: Chip) -> list[Binary]:
    """Each kernel comes with whether it may use TF32. Those that the disk lacks are compiled side by side."""
    keys = [
        cache.key_of(f"{chip} {tf32} {_triton_version()}\n{listing.text}") for listing, _, tf32 in kernels
    ]
    codes = {key: code for key in keys if (code := cache.read(key))}
    missing = {key: part for key, part in zip(keys, kernels, strict=True) if key not in codes}
    if missing:
        with _settings():
            pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_THREADS))
            try:
                builds = [
                    pool.submit(_build, kernel.source(listing, tiling, chip.overlaps, tf32), tiling, chip)
                    for listing, tiling, tf32 in missing.values()
                ]
                for key, build in zip(missing, builds, strict=True):
                    codes[key] = cache.keep(key, build.result())
            finally:
                pool.shutdown(cancel_futures=True)
    return [_unpacked(codes[key]) for key in keys]


def _unpacked(code: bytes) -> Binary:
    threads, shared_bytes = _HEAD.unpack_from(code)
    return Binary(threads, shared_bytes, code[_HEAD.size :])
