import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapegraph.data import split_validation
from shapegraph.errors import ShapegraphError


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(None, [0, 0, 1, 10, 200]), (0.2, [0, 1, 2, 20, 2000]), (0, [0, 0, 0, 0, 0])],
)
def test_each_class_gives_its_share(fraction, expected):
    labels = np.repeat(range(5), [1, 2, 10, 100, 10_000])
    chosen = split_validation(labels, [str(i) for i in range(len(labels))], 0, fraction)
    assert np.bincount(labels[chosen], minlength=5).tolist() == expected


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcdefghijklmnop")), min_size=1),
    st.floats(0, 0.99),
)
def test_nothing_leaks_and_no_class_is_emptied(files, fraction):
    labels, digests = map(np.array, zip(*files, strict=True))
    chosen = split_validation(labels, digests, 0, fraction)
    assert not set(digests[chosen]) & set(digests[~chosen])
    assert set(labels[~chosen]) == set(labels)


def test_the_seed_decides_and_file_order_does_not():
    labels, digests = [0] * 100, [str(i) for i in range(100)]
    chosen = split_validation(labels, digests, 1)
    assert np.array_equal(split_validation(labels, digests[::-1], 1)[::-1], chosen)
    assert not np.array_equal(split_validation(labels, digests, 2), chosen)


def test_a_percentage_is_refused():
    with pytest.raises(ShapegraphError, match="fraction"):
        split_validation([0], ["a"], 0, 10)
