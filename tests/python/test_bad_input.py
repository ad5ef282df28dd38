"""A mistake gets an error that names it, of a type that pylance's users catch, and no version."""

import lance
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

import pennon
from pennon.errors import InvalidInputError, UnsupportedError

TABLE = pa.table({"id": [1, 2, 3], "name": ["a", "b", "c"]})


@pytest.fixture
def ds(tmp_path):
    """A table that the test must leave as it is."""
    ds = pennon.write_dataset(TABLE, tmp_path / "t")
    files = {path for path in tmp_path.rglob("*") if path.is_file()}
    yield ds
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == files
    assert pennon.dataset(ds.uri).to_table() == TABLE


def raised(call, engine, uri):
    names = {"engine": engine, "ds": engine.dataset(uri), "uri": uri}
    with pytest.raises(Exception) as caught:
        eval(call, globals() | names)
    return caught.value


MISTAKES = {
    "engine.dataset(uri + 'ypo')": "typo",
    "engine.dataset(uri, version=19)": "19",
    "engine.dataset(uri, version='audit')": "audit",
    "engine.dataset()": "uri",
    "engine.write_dataset(TABLE, uri)": "exists",
    "engine.write_dataset(TABLE, uri, mode='upsert')": "upsert",
    "engine.write_dataset(TABLE, uri + '2', data_storage_version='9.1')": "9.1",
    "engine.write_dataset(TABLE, uri + '2', max_rows_per_file=0)": "max_rows_per_file",
    "engine.write_dataset(7, uri + '2')": "int",
    "engine.write_dataset(iter([]), uri + '2')": "schema",
    "ds.insert(pa.table({'id': [1], 'extra': [2]}))": "extra",
    "ds.insert(pa.table({'id': ['one']}))": "id",
    "ds.take([0, 317])": "317",
    "ds.take([-4])": "-4",
    "ds.take(pa.array([-4]))": "-4",
    "ds.take([1.5])": "float",
    "ds.take([None])": "None",
    "ds.take([0], columns=['nmae'])": "nmae",
    "ds._take_rows([317])": "317",
    "ds.to_table(columns=['nmae'])": "nmae",
    "ds.to_table(columns='name')": "columns",
    "ds.to_table(filter='nmae > 1')": "nmae",
    "ds.to_table(filter='id >')": "id >",
    "ds.to_table(limit=-1)": "limit",
    "ds.to_table(colums=['id'])": "colums",
    "ds.sample(99)": "99",
    "ds.checkout_version(19)": "19",
    "ds.delete('nmae = 1')": "nmae",
    "ds.update({'nmae': '1'})": "nmae",
    "ds.merge_insert('nmae').when_matched_update_all().execute(TABLE)": "nmae",
    "ds.merge_insert('id').execute(TABLE)": "merge",
    "ds.add_columns({'name': '1'})": "name",
    "ds.alter_columns({'path': 'nmae', 'name': 'x'})": "nmae",
    "ds.drop_columns(['nmae'])": "nmae",
    "ds.tags.delete('audit')": "audit",
    "engine.LanceDataset.commit(uri, engine.LanceOperation.Append([]))": "read_version",
}


@pytest.mark.parametrize("call", MISTAKES)
def test_mistakes_are_named_and_caught_as_in_pylance(call, ds, tmp_path_factory):
    ours = raised(call, pennon, ds.uri)
    twin = lance.write_dataset(TABLE, tmp_path_factory.mktemp("pylance") / "t")
    assert isinstance(ours, type(raised(call, lance, twin.uri))), repr(ours)
    assert MISTAKES[call] in str(ours)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("ds.create_scalar_index('id', 'RTREE')", "RTREE"),
        ("ds.scanner(row_addr_allowlist=b'rows')", "row_addr_allowlist"),
        ("ds.insert(TABLE, commit_lock=print)", "commit_lock"),
        ("ds.update({'id': '1'}, data_storage_version='2.0')", "data_storage_version"),
        ("ds.sort_by('id')", "sorting"),
    ],
)
def test_what_is_missing_says_so(call, named, ds):
    error = raised(call, pennon, ds.uri)
    assert isinstance(error, UnsupportedError) and named in str(error)


def test_pyarrow_is_told_how_to_scan_a_dataset(ds):
    for name in dir(pyarrow.dataset.Dataset):
        if not name.startswith("_"):
            assert getattr(pennon.LanceDataset, name) is not getattr(pyarrow.dataset.Dataset, name)
    with pytest.raises(OSError, match=r"to_reader\(\)"):
        pyarrow.dataset.Scanner.from_dataset(ds).to_table()


def test_a_mask_is_not_taken_for_row_numbers(ds):
    with pytest.raises(TypeError, match="mask"):
        ds.take(np.array([True, False, True]))


def test_a_file_that_is_not_lance(tmp_path):
    pennon.write_dataset(TABLE, tmp_path)
    [path] = (tmp_path / "data").iterdir()
    path.write_bytes(b"x" * path.stat().st_size)
    with pytest.raises(pennon.errors.CorruptionError, match=path.name):
        pennon.dataset(tmp_path).to_table()


def buffer(values, dtype):
    return pa.py_buffer(np.array(values, dtype))


def malformed():
    """Arrays that pyarrow makes without complaint."""
    text, offsets = pa.py_buffer(b"abcdefghijklmnopqrstuvwxyz"), buffer([0, 3, 1, 4], "i4")
    yield pa.Array.from_buffers(pa.string(), 3, [None, offsets, text])
    yield pa.ListArray.from_arrays(pa.array([0, 3, 1, 4], "i4"), [1, 2, 3, 4])
    yield pa.Array.from_buffers(pa.string_view(), 1, [None, buffer([20, 0, 0, 7], "u4"), text])
    yield pa.Array.from_buffers(pa.binary_view(), 1, [None, buffer([20, 0, 5, 0], "u4"), text])
    yield pa.DictionaryArray.from_arrays([0, 5], ["a"], safe=False)
    yield pa.array([b"caf\xe9"]).view(pa.string())
    yield pa.array([b"\xc3", b"\xa9"], pa.large_binary()).view(pa.large_string())
    yield pa.array([b"\xff"], pa.binary_view()).view(pa.string_view())
    yield pa.array([b"a long value that ends badly \xff"], pa.binary_view()).view(pa.string_view())


@pytest.mark.parametrize("array", list(malformed()), ids=lambda array: str(array.type))
def test_malformed_arrays_are_refused(array, ds):
    with pytest.raises(InvalidInputError, match="broken"):
        ds.insert({"broken": array}, mode="overwrite")


def test_a_stream_whose_batches_break_its_schema(ds):
    batches = [*TABLE.to_batches(), pa.record_batch({"id": ["x"], "name": [1]})]
    for data in (pa.RecordBatchReader.from_batches(TABLE.schema, batches), iter(batches)):
        with pytest.raises(ValueError, match=r"id.*(string|Utf8)"):
            ds.insert(data)


class Unlucky(Exception):
    pass


@pytest.mark.parametrize("error", [Unlucky(7), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize(
    "call",
    [
        "ds.insert(batches(), max_rows_per_file=2)",
        "ds.insert(pa.RecordBatchReader.from_batches(TABLE.schema, batches()), mode='overwrite')",
        "ds.merge_insert('id').when_matched_update_all().execute(batches())",
        "ds.add_columns(b.rename_columns(['x', 'y'])[:2] for b in batches())",
        "ds.add_columns(lambda batch: list(batches()))",
    ],
)
def test_what_a_stream_raises_halfway_is_raised_again(call, error, ds):
    def batches():
        yield from TABLE.to_batches()
        raise error

    with pytest.raises(type(error)) as caught:
        eval(call, globals() | {"ds": ds, "batches": batches})
    assert caught.value is error
