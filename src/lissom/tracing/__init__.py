"""`lissom.compile`: runs a function once with symbolic sizes, and then replays what it did."""

from lissom.tracing.compiled import Compiled, compile, compiled_of

__all__ = ["Compiled", "compile", "compiled_of"]
