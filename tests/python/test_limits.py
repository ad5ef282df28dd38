"""The limits in docs/guarantees.md, from just inside and just past. Some need gigabytes.

What is written inside a limit must read back, and a refusal must leave the table as it was.
Limits that Python cannot reach are tested beside their constants, and REST's with that client.
"""

import contextlib
import os
import shutil

import lance
import numpy as np
import pyarrow as pa
import pytest
from manifests import extend_manifest, field, newest_manifest

import pennon
from pennon.errors import CorruptionError, InvalidInputError, UnsupportedError

MIB, GIB = 1 << 20, 1 << 30


@pytest.fixture
def path(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # Even after a failure, which would else fill the disk for other tests.


@contextlib.contextmanager
def refused(path, error, words):
    before = set(path.rglob("*.*"))
    with pytest.raises(error, match=words):
        yield
    assert set(path.rglob("*.*")) == before


def repeated(batch, rows):
    whole, rest = divmod(rows, len(batch))
    return pa.RecordBatchReader.from_batches(batch.schema, [batch] * whole + [batch[:rest]])


def zeros(size):
    """Memory that costs nothing until it is written."""
    return pa.py_buffer(np.zeros(size, np.uint8))


def one_large_value(size):
    offsets = pa.py_buffer(np.array([0, size, size + 1]))
    return pa.table(
        {"a": pa.Array.from_buffers(pa.large_binary(), 2, [None, offsets, zeros(size + 1)])}
    )


def assert_zeros(value, size):
    found = np.frombuffer(value.as_buffer(), np.uint8)
    assert (len(found), found.any()) == (size, False)


def test_rows_in_a_fragment(path):
    most, batch = 2**32 - 1, pa.record_batch({"a": pa.nulls(1 << 24)})
    with refused(path, InvalidInputError, str(most)):
        pennon.write_dataset(batch, path, max_rows_per_file=most + 1)
    ds = pennon.write_dataset(repeated(batch, most + 1), path, max_rows_per_file=most)
    for engine in (pennon, lance):
        assert [part.count_rows() for part in engine.dataset(path).get_fragments()] == [most, 1]
    last = ds.to_table(offset=most - 1, with_row_address=True)
    assert last["_rowaddr"].to_pylist() == [most - 1, 1 << 32]
    assert ds.take([most - 1, most, 0])["a"].to_pylist() == [None] * 3


def test_fragment_ids(path):
    lance.write_dataset(pa.table({"id": [0]}), path)
    extend_manifest(path, field(11, 2**32 - 2))
    ds = pennon.write_dataset({"id": [1, 2, 3]}, path, mode="append")
    ds.delete("id = 2")
    found = ds.to_table(with_row_address=True).to_pydict()
    assert found == {"id": [0, 1, 3], "_rowaddr": [0, 2**64 - 2**32, 2**64 - 2**32 + 2]}
    assert lance.dataset(path).to_table()["id"].to_pylist() == [0, 1, 3]
    with refused(path, UnsupportedError, "fragment ids"):
        ds.insert({"id": [4]})


def test_any_number_of_a_fragments_rows_may_be_deleted(path):
    rows, batch = 2**27 + 2**20, pa.record_batch({"keep": np.arange(2**20) == 70_000})
    ds = pennon.write_dataset(repeated(batch, rows), path, max_rows_per_file=rows)
    assert ds.delete("NOT keep") == {"num_deleted_rows": rows - 129}
    addresses = ds.to_table(with_row_address=True)["_rowaddr"]
    assert addresses.to_pylist() == list(range(70_000, rows, 2**20))
    assert lance.dataset(path).take([0, 128])["keep"].to_pylist() == [True, True]


def test_size_of_a_manifest(path):
    """It has the setting twice: in the table's state, and in the record of the change."""
    ds = pennon.write_dataset({"id": [1]}, path)
    with refused(path, UnsupportedError, "512 MiB"):
        ds.update_config({"key": "x" * 256 * MIB})
    ds.update_config({"key": "x" * (256 * MIB - 500)})
    assert 512 * MIB - 1000 < newest_manifest(path).stat().st_size <= 512 * MIB
    assert len(pennon.dataset(path).config()["key"]) == 256 * MIB - 500


@pytest.mark.parametrize("pattern", ["_versions/*3.manifest", "_deletions/*"])
def test_a_file_past_512_mib_is_not_read(path, pattern):
    pennon.write_dataset({"id": [1, 2]}, path).delete("id = 1")
    (file,) = path.glob(pattern)
    os.truncate(file, 512 * MIB)
    with pytest.raises(CorruptionError):  # It was read, and has zeros at its end.
        pennon.dataset(path).to_table()
    os.truncate(file, 512 * MIB + 1)
    with pytest.raises(UnsupportedError, match="512 MiB"):
        pennon.dataset(path).to_table()


@pytest.mark.parametrize("size", [2 * GIB, 2 * GIB + 1])
def test_a_value_too_large_to_compress_is_stored_as_it_is(path, size):
    ds = pennon.write_dataset(one_large_value(size), path)
    (file,) = path.glob("data/*")
    assert (file.stat().st_size > size) == (size > 2 * GIB)
    assert_zeros(ds.take([0])["a"][0], size)


def test_another_writers_value_that_expands_past_2_gib_is_refused_by_its_size(path):
    compressed = pa.field("a", pa.large_binary(), metadata={"lance-encoding:compression": "zstd"})
    lance.write_dataset(one_large_value(2 * GIB + 1).cast(pa.schema([compressed])), path)
    with pytest.raises(UnsupportedError, match="2 GiB"):
        pennon.dataset(path).take([0])


def test_a_value_past_8_gib_is_refused(path):
    with refused(path, InvalidInputError, "over 8 GiB"):
        pennon.write_dataset(one_large_value(8 * GIB + 1), path)


def test_strings_of_one_row_must_fit_the_offsets_of_their_type(path):
    def views(size):
        lengths = np.array([[GIB, 0, 0, 0], [size - GIB, 0, 0, 0]], np.int32)
        values = [None, pa.py_buffer(lengths), zeros(GIB)]
        values = pa.Array.from_buffers(pa.binary_view(), 2, values)
        return pa.table({"a": pa.ListArray.from_arrays([0, 2], values)})

    with refused(path, InvalidInputError, "2 GiB or more"):
        pennon.write_dataset(views(2 * GIB), path)
    first, second = pennon.write_dataset(views(2 * GIB - 1), path).to_table()["a"][0]
    assert_zeros(first, GIB)
    assert_zeros(second, GIB - 1)


def test_items_in_one_list(path):
    def write(items):
        values = pa.Array.from_buffers(pa.int8(), items, [None, zeros(items)])
        table = pa.table({"a": pa.LargeListArray.from_arrays([0, items], values)})
        return pennon.write_dataset(table, path, data_storage_version="2.0")

    with refused(path, InvalidInputError, r"2\^31 items"):
        write(2**31)
    found = write(2**31 - 1).to_table()["a"][0].values.to_numpy()
    assert (len(found), found.any()) == (2**31 - 1, False)


def test_nulls_in_one_list(path):
    def nulls(items):
        return pa.table({"a": pa.ListArray.from_arrays([0, items], pa.nulls(items, pa.bool_()))})

    with refused(path, InvalidInputError, r"over 2\^28 items"):
        pennon.write_dataset(nulls(2**28 + 1), path)
    (found,) = pennon.write_dataset(nulls(2**28), path).to_table()["a"]
    assert len(found) == found.values.null_count == 2**28


def test_items_of_a_fixed_size_list_that_is_stored_as_a_plain_one(path):
    """A null takes no room in the file, but its whole width when it is read."""

    def null(width):
        return pa.table({"a": pa.nulls(1, pa.list_(pa.null(), width))})

    with refused(path, InvalidInputError, r"over 2\^28 items"):
        pennon.write_dataset(null(2**28 + 1), path)
    assert pennon.write_dataset(null(2**28), path).to_table() == null(2**28)


def nested_json(depth):
    return pa.table({"a": pa.array(["[" * depth + "]" * depth], pa.json_())})


def test_nesting_of_json(path):
    ds = pennon.write_dataset(nested_json(128), path)
    assert ds.to_table()["a"].to_pylist() == nested_json(128)["a"].to_pylist()
    with refused(path, InvalidInputError, "128 levels"):
        ds.insert(nested_json(129))
    lance.write_dataset(nested_json(256), path, mode="overwrite")
    assert pennon.dataset(path).to_table()["a"].to_pylist() == nested_json(256)["a"].to_pylist()
    lance.write_dataset(nested_json(257), path, mode="overwrite")
    with pytest.raises(UnsupportedError, match="256 levels"):
        pennon.dataset(path).to_table()


def test_size_of_json(path):
    def text(stored):
        return pa.table({"a": pa.array(['"' + "x" * (stored - 8) + '"'], pa.json_())})

    with refused(path, InvalidInputError, "256 MiB"):
        pennon.write_dataset(text(256 * MIB), path)
    (found,) = pennon.write_dataset(text(256 * MIB - 1), path).to_table()["a"]
    assert found.value == text(256 * MIB - 1)["a"][0].value


@pytest.mark.parametrize("fragments", [64, 65, 200])
def test_files_kept_open(path, fragments):
    ds = pennon.write_dataset({"id": range(fragments)}, path, max_rows_per_file=1)
    for row in range(fragments):
        assert ds.take([row])["id"].to_pylist() == [row]
    files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert sum(file.startswith(f"{path.resolve()}/data/") for file in files) == 64
