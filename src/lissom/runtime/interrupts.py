"""Makes a run that overwrites its inputs all or nothing, wherever a KeyboardInterrupt strikes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.backends.interface import Executable


def _interrupted() -> Exception:
    return RuntimeError("this tensor was being updated in place when its program was interrupted")


def in_place(executable: Executable) -> str:
    """Python that says whether the call's `updates` may be given their inputs' own buffers."""
    return executable.stopping.brief if executable.stopping else "True"


def names(executable: Executable) -> dict[str, Any]:
    """What the lines of `all_or_nothing` use."""
    progress, _, finish = executable.stopping or (None, None, None)
    return {"interrupted": _interrupted, "progress": progress, "finish": finish}


def all_or_nothing(executable: Executable, updated: Sequence[str], call: str, commit: list[str]) -> list[str]:
    """Lines that run `call`, which overwrites the buffers in `updated`, and then `commit`, which must
    bear being run twice.

    The buffers hold an error meanwhile. It stays only if a second interrupt strikes the repair.
    """
    if not updated:
        return [call, *commit]
    save = [f"error_{name} = {name}.error" for name in updated]
    restore = [f"{name}.error = error_{name}" for name in updated]
    attempt = [*(f"{name}.error = interrupted" for name in updated), call, *restore, *commit]
    if not executable.stopping:
        return [*save, *attempt]
    repair = ["ended = finish()", *restore, "if ended:", *_indented(commit), "raise"]
    return [
        *save,
        "progress[0] = -1",
        "try:",
        *_indented(attempt),
        "except BaseException:",
        *_indented(repair),
    ]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]
