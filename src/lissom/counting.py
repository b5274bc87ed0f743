"""Counts of the work that laziness hides, so that tests and users can see it."""

from dataclasses import dataclass, replace


@dataclass(slots=True)
class Counters:
    """What this process has done so far."""

    compiles: int = 0  # kernels new to this process, built or read from disk
    builds: int = 0  # those of them that were not on disk
    programs: int = 0  # graphs planned
    traces: int = 0
    launches: int = 0  # kernels run
    live_bytes: int = 0  # memory that tensors and running programs hold now
    peak_bytes: int = 0


COUNTS = Counters()


def counters() -> Counters:
    """A snapshot of the counts. "No compilation" means that neither `compiles` nor `programs` moves."""
    return replace(COUNTS)
