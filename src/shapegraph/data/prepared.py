"""Preparing a whole data set, once."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from shapegraph.data.cache import Cloud, PointCache
from shapegraph.data.hdf5 import read_row
from shapegraph.data.preprocessing import PREPARATION_VERSION, Preprocessing, prepare
from shapegraph.data.sample import Sample
from shapegraph.data.workers import parallel_map
from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io import read

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False, repr=False)
class PreparedSet:
    """The usable samples of a data set, in their given order. `set[i]` is (n, 3), read-only."""

    samples: list[Sample] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    """The SHA-256 of each sample's content"""
    failures: list[tuple[Sample, ShapeError]] = field(default_factory=list)
    """The samples left out, and why"""
    clouds: list[Cloud] = field(default_factory=list)
    """Views of the memory-mapped cache"""

    def __len__(self) -> int:
        return len(self.clouds)

    def __getitem__(self, index: int) -> Cloud:
        return self.clouds[index]


def prepare_samples(
    samples: Sequence[Sample], preprocessing: Preprocessing, *, up: Axis | None = None, progress: bool = False
) -> PreparedSet:
    """Prepare those samples that the cache lacks, and map them all. `up` overrides each format's own."""
    digests = [_digest(sample) for sample in _shown(samples, len(samples), "Checking", progress)]
    jobs = {
        _key(sample, digest): (sample, digest)
        for sample, digest in zip(samples, digests, strict=True)
        if isinstance(digest, str)
    }
    cache = PointCache(f"v{PREPARATION_VERSION}-{preprocessing.stored_points}-points-{up or 'own'}-up")
    clouds = cache.load(jobs)
    errors: dict[bytes, ShapeError] = {}
    if len(clouds) < len(jobs):
        with cache.writing() as store:
            # Another process may have done the work while this one waited.
            clouds |= cache.load(jobs.keys() - clouds.keys())
            missing = {key: job for key, job in jobs.items() if key not in clouds}
            work = partial(_prepare_job, preprocessing, up)
            with closing(parallel_map(work, list(missing.values()))) as results:
                for result, key in zip(
                    _shown(results, len(missing), "Preparing", progress), missing, strict=True
                ):
                    if isinstance(result, ShapeError):
                        errors[key] = result
                    else:
                        store(key, result)
            clouds |= cache.load(missing)

    prepared = PreparedSet()
    for sample, digest in zip(samples, digests, strict=True):
        if isinstance(digest, ShapeError):
            prepared.failures.append((sample, digest))
        elif (key := _key(sample, digest)) in clouds:
            prepared.samples.append(sample)
            prepared.digests.append(digest)
            prepared.clouds.append(clouds[key])
        else:
            cause = errors[key].cause if key in errors else "was removed from the cache during preparation"
            prepared.failures.append((sample, ShapeError(cause, sample.name)))
    return prepared


def _digest(sample: Sample) -> str | ShapeError:
    try:
        if sample.row is not None:
            return hashlib.sha256(read_row(sample.path, sample.row).tobytes()).hexdigest()
        with sample.path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return ShapeError(f"cannot be read: {error.strerror}", sample.name)
    except ShapeError as error:
        return ShapeError(error.cause, sample.name)


def _key(sample: Sample, digest: str) -> bytes:
    """The extension chooses the reader, so the same bytes under another one are another shape."""
    return hashlib.sha256(digest.encode() + ascii(sample.path.suffix.lower()).encode()).digest()


def _prepare_job(
    preprocessing: Preprocessing, up: Axis | None, job: tuple[Sample, str]
) -> Cloud | ShapeError:
    sample, digest = job
    try:
        if sample.row is None:
            shape = read(sample.path, up=up)
        else:
            shape = Shape(read_row(sample.path, sample.row), up=up or "y")
        # New content must never be stored under the digest of the old.
        if _digest(sample) != digest:
            return ShapeError("changed while it was being read")
        return prepare(shape, preprocessing)
    except ShapeError as error:
        # A fresh error, since a traceback would keep the file's arrays alive.
        return ShapeError(error.cause)


def _shown(items: Iterable[Item], total: int, title: str, progress: bool) -> Iterator[Item]:
    if not progress:
        return iter(items)
    from tqdm import tqdm

    return iter(tqdm(items, title, total, leave=False, unit="shape", delay=1))
