"""Errors that the user can mend. The command prints them as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShapegraphError(ValueError):
    """Bad input: a folder, a setting or a stored model that cannot be used."""


class ShapeError(ShapegraphError):
    """A shape that cannot be used. The message names the file, if there is one, and the cause."""

    def __init__(self, cause: str, source: str | None = None) -> None:
        super().__init__(cause, source)
        self.cause = cause
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}" if self.source else self.cause


class ReportedElsewhere(ShapegraphError):
    """Ends one of several training processes. Another one on this machine prints the same message."""


def is_full_gpu(error: RuntimeError) -> bool:
    """By the message, since MPS has no exception of its own for it. A CPU's message is another."""
    return "out of memory" in str(error)


@contextmanager
def naming(source: str | None) -> Iterator[None]:
    """Say which shape a `ShapeError` is about."""
    try:
        yield
    except ShapeError as error:
        raise ShapeError(error.cause, source) from None
