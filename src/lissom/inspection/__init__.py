"""Shows what laziness hides: the programs behind a result, and where their time goes."""

from lissom.inspection.explaining import Explanation, explain
from lissom.inspection.profiling import Profile, profile
from lissom.runtime.causes import RecompileWarning
from lissom.runtime.lines import source_lines

__all__ = ["Explanation", "Profile", "RecompileWarning", "explain", "profile", "source_lines"]
