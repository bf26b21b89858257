"""Prepared points on disk: a file of points and an index into it, both only ever appended to.

Nothing is trusted without its checksum, so an interrupted write or a damaged byte costs only the
shapes it touched. Readers need no lock, and what they have mapped never changes under them.
"""

import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from struct import Struct
from typing import BinaryIO

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from platformdirs import user_cache_path

from shapegraph.errors import ShapegraphError

_log = logging.getLogger(__name__)

Cloud = NDArray[np.float32]

_ENTRY = Struct("<32sQII")  # key, first point, number of points, checksum
_POINT_BYTES = 12


class PointCache:
    """(n, 3) float32 arrays under 32-byte keys, in a folder of that name in the user's cache."""

    def __init__(self, name: str) -> None:
        root = os.environ.get("SHAPEGRAPH_CACHE") or user_cache_path("shapegraph")
        self.folder = Path(root).expanduser() / name
        self._points = self.folder / "points.bin"
        self._index = self.folder / "index.bin"

    def load(self, keys: Iterable[bytes]) -> dict[bytes, Cloud]:
        """Those of the keys that are stored intact, with read-only views of the mapped file."""
        with self._explained():
            if not (self._index.exists() and self._points.exists()):
                return {}
            # The index first: whatever it lists was written before it.
            index = self._index.read_bytes()
            length = self._points.stat().st_size // _POINT_BYTES
            if length == 0:
                return {}
            points = np.asarray(np.memmap(self._points, np.float32, "r", shape=(length, 3)))
        wanted, found = set(keys), {}
        for key, start, count, checksum in _ENTRY.iter_unpack(index[: len(index) - len(index) % _ENTRY.size]):
            if key in wanted and _checksum(key, cloud := points[start : start + count]) == checksum:
                found[key] = cloud
        return found

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes, Cloud], None]]:
        """Wait for any other writer to finish, then give a function that stores one cloud."""
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            with (
                self._locked(),
                _appending(self._points, _POINT_BYTES) as points,
                _appending(self._index, _ENTRY.size) as index,
            ):

                def store(key: bytes, cloud: Cloud) -> None:
                    start = points.tell() // _POINT_BYTES
                    points.write(cloud.tobytes())
                    points.flush()
                    index.write(_ENTRY.pack(key, start, len(cloud), _checksum(key, cloud)))
                    index.flush()

                yield store

    def _locked(self) -> AbstractContextManager[object]:
        lock = FileLock(self.folder / "lock")
        try:
            return lock.acquire(timeout=5)
        except Timeout:
            _log.warning("Waiting for another process to finish preparing shapes in %s", self.folder)
            return lock.acquire()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ShapegraphError(
                f"cannot use the cache in {self.folder}: {error.strerror}; SHAPEGRAPH_CACHE moves it"
            ) from error


def _checksum(key: bytes, cloud: Cloud) -> int:
    return zlib.crc32(cloud.tobytes(), zlib.crc32(key))


@contextmanager
def _appending(path: Path, record_bytes: int) -> Iterator[BinaryIO]:
    """Open for appending, after filling up a record that a killed writer left half done."""
    with path.open("ab") as file:
        file.write(bytes(-file.tell() % record_bytes))
        yield file
