"""Files that are whole or absent, whenever the process dies, and that say which format they have."""

import json
import os
import re
import secrets
import socket
import sys
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from shapegraph.errors import ShapegraphError

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 3

DESCRIPTION_FILE, SETTINGS_FILE, PENDING_FILE = RUN_RECORDS = ("model.json", "run.json", "pending.json")
"""A training run's folder holds one of these at every moment."""
METRICS_FILE = "metrics.csv"

BUNDLED = Path(__file__).parent / "bundled"
"""The models and weights that come with the package."""

_OUTPUT_UNDER_WAY = re.compile(r"\.[0-9a-f]{16}(\.\w+)?\.partial")
# Some shared file systems keep locks on each machine. Another's file is left until it has lain this long.
_ABANDONED_SECONDS = 3600
_NAMES_PER_WRITE = 100
"""A fuller folder is not listed at every write, or filling it would take time by the square of its size."""

_writes_unlisted: dict[Path, int] = {}


def partial_name(name: str) -> str:
    """The name that a file has while it is being written."""
    return f".{name}.partial"


def write_atomically(path: Path, content: bytes) -> None:
    """For a folder that one process owns. The next write takes over what a killed one left."""
    with _replacing(path, partial_name(path.name)) as file:
        file.write(content)


def check_output(
    path: Path, suffixes: Collection[str], *, overwrite: bool, inputs: Iterable[PathLike] = ()
) -> None:
    """Raise now, before the work, if a file that the user has named could not be written."""
    if path.suffix.lower() not in suffixes:
        raise ShapegraphError(f"{path}: the extension must be one of {' '.join(suffixes)}")
    with _writing(path):
        if not path.parent.is_dir():
            raise ShapegraphError(f"{path}: the folder {path.parent} does not exist")
        if not os.access(path.parent, os.W_OK):
            raise ShapegraphError(f"{path}: the folder {path.parent} cannot be written to")
        if path.exists():
            if not path.is_file():
                raise ShapegraphError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}")
            if any(map(path.samefile, filter(os.path.exists, inputs))):
                raise ShapegraphError(f"{path} is an input, which is never overwritten")
    _check_free(path, overwrite)


@contextmanager
def open_output(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that the user has named. It appears whole or not at all, also if several processes write it."""
    machine = f"{zlib.crc32(socket.gethostname().encode()):08x}"
    _remove_abandoned(path.parent, machine)
    with _writing(path), _replacing(path, partial_name(machine + secrets.token_hex(4) + path.suffix)) as file:
        yield file
        _check_free(path, overwrite)  # it may have appeared meanwhile


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold this lock file, or refuse at once."""
    from filelock import FileLock, Timeout  # which is slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise ShapegraphError(refusal) from None
    with lock:
        yield


def first_bytes(path: Path) -> bytes:
    """Enough to tell who wrote a file. Nothing if there is none that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(128)
    return b""


def write_record(path: Path, fields: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1)
    write_atomically(path, f"{text}\n".encode())


def is_record(path: Path) -> bool:
    """Whether `write_record` made this file, and not some other program that likes the same name."""
    return b"".join(first_bytes(path).split()).startswith(b'{"format_version":')


def read_record(path: Path) -> dict[str, Any]:
    with reading(path):
        fields = json.loads(path.read_bytes())
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise ShapegraphError(
                f"it has format version {version} and this shapegraph reads {FORMAT_VERSION}; "
                "a newer shapegraph is needed"
            )
    return fields


def with_tuples(value: Any) -> Any:
    """Undo what JSON does to tuples."""
    if isinstance(value, dict):
        return {name: with_tuples(item) for name, item in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever goes wrong while its contents are put to use."""
    try:
        yield
    except ShapegraphError as error:
        raise ShapegraphError(f"{path} cannot be used: {error}") from error
    except OSError as error:
        raise ShapegraphError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:160]
        raise ShapegraphError(f"{path} is damaged ({type(error).__name__}: {cause})") from error


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ShapegraphError(f"{path} cannot be written: {error.strerror or error}") from error


@contextmanager
def _replacing(path: Path, name_meanwhile: str) -> Iterator[BinaryIO]:
    partial = path.with_name(name_meanwhile)
    try:
        with _opened_as_own(partial) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which renames no open file
                file.close()
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _opened_as_own(partial: Path) -> Iterator[BinaryIO]:
    """The lock tells others that the file's writer lives."""
    while True:
        with partial.open("wb") as file:
            with suppress(OSError):  # where there are no locks, nothing is removed either
                _lock(file, wait=True)
            if partial.exists():  # it looked abandoned until it was locked
                yield file
                return


def _remove_abandoned(folder: Path, machine: str) -> None:
    """Remove what killed writers have left."""
    if left := _writes_unlisted.pop(folder, 0):
        _writes_unlisted[folder] = left - 1
        return
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each name costs more than the listing)
    if len(names) >= _NAMES_PER_WRITE:
        _writes_unlisted[folder] = len(names) // _NAMES_PER_WRITE
    for partial in map(folder.joinpath, filter(_OUTPUT_UNDER_WAY.fullmatch, names)):
        with suppress(OSError):
            is_old = time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS
            if is_old or partial.name[1:9] == machine:
                if sys.platform == "win32":  # which removes no open file
                    partial.unlink()
                    continue
                with partial.open("r+b") as file:
                    _lock(file, wait=False)
                    partial.unlink()


def _lock(file: BinaryIO, *, wait: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _check_free(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise ShapegraphError(f"{path} already exists; choose another name, or ask to overwrite it")
