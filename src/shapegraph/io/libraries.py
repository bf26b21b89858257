"""Other libraries' absence and failures, as errors that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from shapegraph.errors import ShapeError

_REQUIREMENTS = {"las": "laspy lazrs", "pcd": "python-neo-lzf", "step": "cascadio"}


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ShapeError(f"this file needs the '{extra}' extra: pip install {_REQUIREMENTS[extra]}")


@contextmanager
def failures_as(cause: str) -> Iterator[None]:
    """Parsers raise all kinds of exceptions on a damaged file; each becomes a `ShapeError`."""
    try:
        yield
    except (ShapeError, PermissionError):
        raise
    except BaseException as error:
        # A panic in a Rust extension is no `Exception`, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        detail = f"no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ShapeError(f"{cause} ({detail[:120]})") from error
