"""Shows what laziness hides: the programs behind a result, and where their time goes."""

from lissom.inspection.profiling import Profile, profile

__all__ = ["Profile", "profile"]
