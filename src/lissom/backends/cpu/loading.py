"""Loads machine code, and frees it once no program uses it.

LLVM gives memory back only when a whole JIT is dropped. So kernels are loaded a generation at a time, each
into a JIT of its own. All of this happens under the runtime's lock, which a fork waits for.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from lissom.backends import cache
from lissom.backends.cpu import machine

GENERATION = 64  # modules


class Code:
    """The addresses of a module's functions, which stay valid for as long as this object lives."""

    def __init__(self, addresses: list[int]) -> None:
        self.addresses = addresses


class _Generation:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.handles: list[Any] = []  # the JIT, then its libraries, each of which keeps it alive
        # LLVM's older linker maps code and constants apart, and aborts if they land over 2 GB apart.
        self.jit = self._keep(llvm.create_lljit_compiler(use_jit_link=True))
        self.users: weakref.WeakSet[Code] = weakref.WeakSet()
        self.count = 0

    def _keep(self, handle: Any) -> Any:
        """Worker threads may be running the code while Python shuts down, so only `free` disposes of it."""
        handle._dispose = lambda: None
        self.handles.append(handle)
        return handle

    def link(self, code: bytes, symbols: tuple[str, ...]) -> Code:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        self.count += 1
        library = self._keep(builder.link(self.jit, f"library{self.count}"))
        self.users.add(loaded := Code([library[symbol] for symbol in symbols]))
        return loaded

    def free(self) -> None:
        for handle in reversed(self.handles):
            del handle._dispose
            handle.close()


_generations: list[_Generation] = []


def load(description: str, source: Callable[[], str], *symbols: str) -> Code:
    """The module that `source` writes, which is only asked for if its code is not in the disk cache."""
    host = machine.host()
    code = cache.fetch(f"{host} {llvm.llvm_version_info}\n{description}", lambda: host.compile(source()))
    if not _generations or _generations[-1].count >= GENERATION:
        for generation in [generation for generation in _generations if not generation.users]:
            _generations.remove(generation)
            generation.free()
        _generations.append(_Generation())
    return _generations[-1].link(code, symbols)
