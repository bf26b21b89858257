import subprocess
import sys

import pytest

import shapegraph as sg


def test_every_public_name_resolves():
    assert all(getattr(sg, name) is not None for name in sg.__all__)
    assert set(sg.__all__) <= set(dir(sg))
    with pytest.raises(AttributeError):
        _ = sg.no_such_name


def test_the_command_starts_without_numpy_and_reading_needs_no_torch():
    code = (
        "import sys, shapegraph, shapegraph.cli; print('numpy' in sys.modules);"
        "shapegraph.read; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
