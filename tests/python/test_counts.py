"""Rows are counted against the manifest, and a table is called damaged only if it is."""

import os
import subprocess
import sys
from datetime import datetime, timedelta

import lance
import pyarrow as pa
import pytest
from manifests import extend_manifest, field, newest_manifest, varint

import pennon
from pennon.errors import CorruptionError, NotFoundError

ROWS = 100_000


def replace_in_manifest(folder, old, new):
    """In the body of one that pylance wrote, which is the last place that has `old`."""
    before, found, after = newest_manifest(folder).read_bytes().rpartition(old)
    assert found and len(old) == len(new)
    newest_manifest(folder).write_bytes(before + new + after)


@pytest.fixture
def path(tmp_path):
    """Has 20,000 of its rows deleted."""
    table = pa.table({"id": range(ROWS), "n": range(ROWS)})
    lance.write_dataset(table, tmp_path).delete("id % 5 = 0")
    return tmp_path


@pytest.mark.parametrize(
    ("right", "wrong"), [(ROWS, ROWS - 1), (ROWS, ROWS + 1), (20_000, 19_999), (20_000, 20_001)]
)
def test_a_count_that_disagrees_with_the_files_is_an_error(path, right, wrong):
    replace_in_manifest(path, varint(right), varint(wrong))
    ds, files = pennon.dataset(path), set(path.rglob("*.*"))
    for call in [
        ds.to_table,
        lambda: ds.take([3]),
        lambda: ds.count_rows("n % 2 = 0"),
        lambda: ds.update({"n": "0"}, "id % 2 = 0"),
        lambda: ds.add_columns({"twice": "id * 2"}),
        lambda: ds.merge_insert("id").when_matched_delete().execute({"id": [1]}),
        ds.optimize.compact_files,
    ]:
        with pytest.raises(CorruptionError, match=str(wrong)):
            call()
    with pytest.raises(CorruptionError, match="newest intact version is 1"):
        ds.validate()
    assert set(path.rglob("*.*")) == files


@pytest.mark.parametrize("count", [ROWS, 20_000])
def test_a_count_that_a_writer_left_out_is_taken_from_the_files(path, count):
    replace_in_manifest(path, field(4, count), field(4, 0)[:1] + b"\x80\x80\x00")
    ds = pennon.dataset(path)
    assert ds.count_rows() == 80_000
    assert ds.to_table()["id"].to_pylist() == [id_ for id_ in range(ROWS) if id_ % 5]
    ds.insert({"id": [-1], "n": [0]})
    assert lance.dataset(path).count_rows() == 80_001


def test_row_ids_are_not_given_out_twice_if_the_manifest_lacks_the_next_one(tmp_path):
    lance.write_dataset(pa.table({"id": [1, 2]}), tmp_path, enable_stable_row_ids=True)
    extend_manifest(tmp_path, field(14, 0))
    with pytest.raises(CorruptionError, match="which row ids are in use"):
        pennon.dataset(tmp_path).insert({"id": [3]})


def test_a_version_without_a_time_is_not_taken_for_an_old_one(path):
    extend_manifest(path, field(7, field(1, 2**62)))  # No date has so many seconds.
    ds = pennon.dataset(path)
    ds.delete("id = 1")
    assert ds.cleanup_old_versions(timedelta(days=1)).old_versions == 0
    with pytest.raises(NotFoundError):
        pennon.dataset(path, asof=datetime(2000, 1, 1))


def test_strings_are_not_all_null_if_their_page_does_not_say_how_nulls_are_marked(tmp_path):
    lance.write_dataset(pa.table({"a": ["x" * 12_344]}), tmp_path, data_storage_version="2.0")
    (file,) = tmp_path.glob("data/*")
    assert file.read_bytes().count(field(3, 12_345)) == 1
    file.write_bytes(file.read_bytes().replace(field(3, 12_345), field(15, 12_345)))
    with pytest.raises(CorruptionError, match="how its nulls are marked"):
        pennon.dataset(tmp_path).to_table()


FORBIDDEN = """
import os, pathlib, sys, tempfile, pennon, pennon.errors
with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter pytest's.
    os.chmod(folder, 0o755)
    ds = pennon.write_dataset({"id": [1, 2]}, folder)
    ds.delete("id = 1")
    ds.tags.create("first", 1)
    for path in list(pathlib.Path(folder).glob(sys.argv[1])):
        path.chmod(0)
    os.seteuid(os.getuid() or 65534)  # Nothing is forbidden to root.
    try:
        ds.validate()
    except OSError as error:
        print(type(error).__name__, error)
    os.seteuid(os.getuid())
"""


@pytest.mark.parametrize(
    "pattern", ["data", "data/*", "_versions", "_versions/*", "_deletions/*", "_refs/tags/*"]
)
def test_a_forbidden_file_is_not_damage(pattern):
    command = [sys.executable, "-c", FORBIDDEN, pattern]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.startswith("PennonError") and os.strerror(13) in said and "damage" not in said
