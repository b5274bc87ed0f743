"""Data loading, activation checkpointing and DLPack."""

from lissom.utils import checkpoint, data, dlpack

__all__ = ["checkpoint", "data", "dlpack"]
