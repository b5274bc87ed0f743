"""How a command reports what the user can put right."""

import contextlib
from collections.abc import Iterator


class CommandError(Exception):
    """Printed as one line, with no traceback."""


@contextlib.contextmanager
def os_errors_as(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"{failure}: {error.strerror or error}") from error


@contextlib.contextmanager
def needing(feature: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(
            f"{feature} needs {error.name}: install Lissom with its [{extra}] extra"
        ) from error
