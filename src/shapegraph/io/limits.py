"""Checks of sizes and declared counts, made before anything is allocated for them."""

import stat
from pathlib import Path

from shapegraph.errors import ShapeError

MAX_BYTES = 2 * 2**30
MAX_COUNT = 100_000_000


def check_file(path: Path) -> None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ShapeError("this is not a file")
    if not status.st_size:
        raise ShapeError("the file is empty")
    check_bytes(status.st_size)


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ShapeError(
            f"{size:,} bytes are over the limit of {MAX_BYTES >> 30} GiB; split or thin the shape"
        )


def check_count(declared: int, things: str) -> None:
    if not 0 <= declared <= MAX_COUNT:
        raise ShapeError(f"{declared:,} {things} declared; the limit is {MAX_COUNT:,}")


def check_complete(declared: int, found: int, things: str) -> None:
    check_count(declared, things)
    if found < declared:
        raise ShapeError(f"truncated: {declared} {things} declared, {max(found, 0)} found")


def check_only_padding(rest: bytes, declared: int, record_size: int, things: str) -> None:
    """A count that is too low would otherwise leave part of the shape out."""
    if len(rest) >= record_size and rest.strip(b"\0 \r\n"):
        found = declared + len(rest) // record_size
        raise ShapeError(f"{declared} {things} declared, but the file holds {found}")
