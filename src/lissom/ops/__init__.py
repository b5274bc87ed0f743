"""The public operations, one file a family. Importing a file attaches its methods to `Tensor`."""

import importlib
import pkgutil

from lissom.ops.registry import FUNCTIONS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["FUNCTIONS"]
