"""What an editor shows of the public names."""

import inspect
import runpy
from pathlib import Path

import lissom as ls
from lissom import models, torch_bridge

TOOL = Path(__file__).parent.parent / "tools" / "write_stubs.py"


def test_the_stubs_are_up_to_date():
    stale = [path.name for path, text in runpy.run_path(TOOL)["stubs"]().items() if path.read_text() != text]
    assert not stale, "run `make stubs`"


def test_every_public_name_has_a_docstring():
    spaces = [ls, ls.Tensor, ls.nested, ls.sparse, ls.autograd, ls.distributed, ls.optim, ls.utils.data]
    spaces += [ls.nn, ls.nn.Module, ls.nn.functional, ls.nn.init, ls.cuda, ls.amp, models, torch_bridge]
    missing = [
        f"{space.__name__}.{name}"
        for space in spaces
        for name in (space is not ls and getattr(space, "__all__", None)) or vars(space)
        if name[0] != "_" and name not in ("Any", "forward")
        if inspect.isroutine(value := getattr(space, name)) or isinstance(value, (type, property))
        if not value.__doc__
    ]
    assert missing == []
