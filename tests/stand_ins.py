"""Back ends that run the CUDA kernels for CPU tensors, so that any test can exercise them unchanged."""

import ctypes
import functools
import os
import types

import numpy as np

import lissom as ls
from lissom.backends.cpu.backend import CpuBackend
from lissom.backends.cuda import building, compiling, kernel, launching
from lissom.backends.interface import Buffer
from lissom.backends.reference import functions
from lissom.graph.elementwise import LIBRARY
from lissom.runtime import devices


def install(name):
    """Puts the named stand-in in the place of the compiled CPU back end."""
    if name == "interpreter":
        os.environ["TRITON_INTERPRET"] = "1"
    else:
        launching.Runner.has_run = True  # so that kernels overlap from a program's first run on
    backend = {"gpu": OnGpu, "interpreter": Interpreted}[name]()
    devices._made["llvm"] = devices.BACKENDS[ls.device("cpu")] = backend


class OnGpu(CpuBackend):
    """Copies each program's operands to the GPU, runs it there, and copies the results back."""

    def build(self, graph):
        gpu = devices.BACKENDS[ls.device("cuda", 0)]
        executable = gpu.build(graph)
        call, outputs = executable.call, len(executable.output_bytes)

        def through_gpu(*arguments):
            copies = {x: gpu.upload(self.download(x)) for x in arguments if isinstance(x, Buffer)}
            call(*[copies[x] if isinstance(x, Buffer) else x for x in arguments])
            for output in arguments[-outputs:]:
                self.download(output)[:] = gpu.download(copies[output])

        executable.call, executable.report = through_gpu, None
        return executable


class Interpreted(CpuBackend):
    """Runs the kernels in Triton's interpreter, which cannot share a process with its compiler."""

    processors = 4

    def build(self, graph):
        return building.build(graph, self)

    def report(self):
        return self.allocate(8)

    def frame_memory(self, nbytes):
        return self.allocate(nbytes)

    def send(self, ptr, data):
        ctypes.memmove(ptr, data.ctypes.data, len(data))

    def load(self, kernels):
        return [kernel.source(listing, tiling, overlaps=False) for listing, tiling, _ in kernels]

    def runner(self, steps, frame):
        def run(counts):
            for step in steps:
                if counts[step.grid]:
                    grid = (counts[step.grid] + 1, step.copies)  # as a graph has spare blocks
                    interpret(step.function, grid, frame.ptr + 8 * step.record)

        return run


def interpret(source, grid, records):
    with compiling.defined(source, **_missing()) as function, np.errstate(all="ignore"):
        function[grid](_Records(records))


class _Records:
    """What the interpreter asks of a tensor."""

    dtype = "int64"

    def __init__(self, address):
        self.data_ptr = lambda: address


@functools.cache
def _missing():
    """Stand-ins for what the interpreter lacks: libdevice, and loops up to a loaded bound."""
    import triton.language as tl
    from triton.runtime import interpreter

    def library(name, *args):
        result = functions.apply(name, args[0].handle.data.dtype, *[arg.handle.data for arg in args])
        widest = max(args, key=lambda arg: len(arg.shape))
        kind = tl.block_type(widest.dtype, list(result.shape)) if widest.shape else widest.dtype
        return tl.tensor(interpreter.TensorHandle(result, widest.dtype), kind)

    def turns(*limits):
        numbers = [limit.handle.data.item() if isinstance(limit, tl.tensor) else limit for limit in limits]
        return (tl.full((), number, tl.int64) for number in range(*numbers))

    def reduce(self, operands):  # its own takes one element at a time
        (x,) = operands
        data = np.moveaxis(x.handle.data, self.axis, 0)
        while len(data) > 1:
            halves = [self.to_tensor(half, x.dtype) for half in np.split(data, 2)]
            data = self.combine_fn.fn(*halves).handle.data
        return [self.to_tensor(data[0], x.dtype)]

    def scan(self, operands):
        lines, step = [np.moveaxis(x.handle.data, self.axis, 0).copy() for x in operands], 1
        while step < len(lines[0]):
            parts = [part for cut in (slice(-step), slice(step, None)) for part in (x[cut] for x in lines)]
            tensors = [_tensor(part, x.dtype) for part, x in zip(parts, operands * 2, strict=True)]
            for line, new in zip(lines, self.combine_fn.fn(*tensors), strict=True):
                line[step:] = new.handle.data[: len(line) - step]
            step *= 2
        return [
            self.to_tensor(np.moveaxis(a, 0, self.axis), x.dtype)
            for a, x in zip(lines, operands, strict=True)
        ]

    def _tensor(data, dtype):  # a tile's sides are powers of two
        padded = np.resize(data, (1 << (len(data) - 1).bit_length(), *data.shape[1:]))
        return tl.tensor(interpreter.TensorHandle(padded, dtype), tl.block_type(dtype, list(padded.shape)))

    def binary_op(*args, plain=interpreter.InterpreterBuilder.binary_op):  # it types a comparison wrongly
        result = plain(*args)
        return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result

    interpreter.InterpreterBuilder.binary_op = binary_op
    interpreter.ReduceOps.generic_reduce, interpreter.ScanOps.generic_scan = reduce, scan
    # Arguments are in host memory already.
    interpreter.GridExecutor._init_args_hst = lambda self, args, keywords: (args, keywords)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None
    names = (*LIBRARY, "floor", "ceil", "trunc", "rint", "fmod", "copysign")
    libdevice = types.SimpleNamespace(**{name: functools.partial(library, name) for name in names})
    return {"libdevice": libdevice, "range": turns}
