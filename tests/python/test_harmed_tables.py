"""The changelog's way to find and mend a table that 0.1.0 harmed, on one that it did harm.

The fixture has stable row ids, and 200,000 rows whose `part` is their number // 4096. Version 2
deleted parts 16 to 31, and version 3 added 50 to the parts from 15 on, which brought those back.
"""

import shutil

import lance
import numpy as np
import pytest
from fixtures import FOLDER
from manual import ROOT, examples

import pennon

PARTS = np.arange(200_000) // 4096


@pytest.fixture
def first_version_at_risk():
    names = {}
    exec(next(examples(ROOT / "CHANGELOG.md"))[2], names)
    return names["first_version_at_risk"]


def test_the_harm_is_found_and_undone(first_version_at_risk, tmp_path):
    path = shutil.copytree(FOLDER / "0.1.0" / "harmed", tmp_path / "table")
    assert first_version_at_risk(path) == 2
    with pytest.raises(pennon.errors.CorruptionError, match=r"is 2\n.*200000 rows of the 134464"):
        pennon.dataset(path).validate()
    ds = pennon.dataset(path, version=2)
    ds.restore()
    ds.update({"part": "part + 50"}, "part >= 15")
    kept = PARTS[(PARTS < 16) | (PARTS >= 32)]
    assert np.array_equal(lance.dataset(path).to_table()["part"], kept + 50 * (kept >= 15))
    with pytest.raises(pennon.errors.CorruptionError, match="newest intact version is 5"):
        ds.validate()


@pytest.mark.parametrize(
    ("deleted", "version"),
    [("id < 65536", 2), ("id BETWEEN 1 AND 131070", None), ("id >= 131073", None)],
)
def test_only_a_whole_block_is_a_risk(first_version_at_risk, tmp_path, deleted, version):
    pennon.write_dataset({"id": np.arange(200_000)}, tmp_path).delete(deleted)
    assert first_version_at_risk(tmp_path) == version
