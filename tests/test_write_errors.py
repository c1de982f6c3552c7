"""Slips in a write get an error that says what to do."""

import numpy as np
import pytest

from cloudindex import ArgumentError, ImageError, Index
from tests.conftest import python


def test_slips_in_add_vectors(tmp_path):
    index, matrix = Index.create(tmp_path, "vectors"), np.ones((2, 5))
    with pytest.raises(ArgumentError, match="a list with a dict for each vector"):
        index.add_vectors(["a", "b"], matrix, {"label": [1, 2]})
    with pytest.raises(ArgumentError, match="2 ids for 5 vectors: give a matrix with one row for each id"):
        index.add_vectors(["a", "b"], matrix.T)


def test_slips_in_add_and_remove(index, tmp_path):
    with pytest.raises(ArgumentError, match=r"remove\(\*ids\)"):
        index.remove(["x"])
    with pytest.raises(ImageError, match=r"missing\.jpg: can't read the file"):
        index.add("y", tmp_path / "missing.jpg")


WITHOUT_EXTRA = """
import sys
sys.modules["onnxruntime"] = sys.modules["platformdirs"] = None
sys.stderr = sys.stdout
from cloudindex.cli import main
main(["build", *sys.argv[1:], "--preset", "semantic"])
"""


def test_build_without_a_presets_extra_leaves_no_index(folder, tmp_path):
    assert "needs the 'semantic' extra" in python(WITHOUT_EXTRA, folder, tmp_path / "new")
    assert not (tmp_path / "new").exists()
