"""From a folder of shape files to batches of points, in NumPy."""

from shapegraph.data.augmentation import Augmentation
from shapegraph.data.batches import evaluation_batch, training_batch
from shapegraph.data.files import find_files
from shapegraph.data.layouts import find_samples
from shapegraph.data.prepared import PreparedSet, prepare_samples
from shapegraph.data.preprocessing import Preprocessing, network_input, prepare
from shapegraph.data.sample import Sample
from shapegraph.data.splitting import split_validation

__all__ = [
    "Augmentation",
    "PreparedSet",
    "Preprocessing",
    "Sample",
    "evaluation_batch",
    "find_files",
    "find_samples",
    "network_input",
    "prepare",
    "prepare_samples",
    "split_validation",
    "training_batch",
]
