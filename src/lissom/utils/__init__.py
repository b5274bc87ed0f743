"""Data loading and activation checkpointing."""

from lissom.utils import checkpoint, data

__all__ = ["checkpoint", "data"]
