"""Alterations do what was asked or fail, and structs go by the names of their fields."""

import uuid

import lance
import pyarrow as pa
import pytest

import pennon

ID = uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([[1.0, 2.0]]), pa.list_(pa.float32(), 2), [[1, 2]]),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), pa.list_(pa.int64()), [[1, 2]]),
        (pa.array(['{"a": 1}']), pa.json_(), ['{"a":1}']),
        (pa.array(["[1]"], pa.json_()), pa.string(), ["[1]"]),
        (pa.array([str(ID)]), pa.uuid(), [ID]),
        (pa.array([ID.bytes], pa.binary(16)), pa.uuid(), [ID]),
        (pa.array([ID.bytes], pa.uuid()), pa.binary(16), [ID.bytes]),
        (pa.array(["a"]), pa.dictionary(pa.int8(), pa.string()), ["a"]),
        (
            pa.array([{"a": 1, "b": 2}]),
            pa.struct({"b": pa.int8(), "a": pa.int8()}),
            [{"a": 1, "b": 2}],
        ),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_a_column_gets_the_type_that_was_asked_for(tmp_path, values, kind, expected):
    ds = pennon.write_dataset({"n": [0], "x": values}, tmp_path)
    ds.alter_columns({"path": "x", "data_type": kind})
    assert ds.schema.field("x").type == kind
    assert lance.dataset(tmp_path).to_table()["x"].to_pylist() == expected


@pytest.mark.parametrize(
    "alterations",
    [
        [{"path": "x", "data_type": pa.string_view()}],
        [{"path": "x", "data_type": pa.dictionary(pa.int8(), pa.string(), ordered=True)}],
        [{"path": "x", "data_type": pa.json_()}],
        [{"path": "x", "type": pa.large_string()}],
        [{"path": "x", "name": "y", "nulable": False}],
        [{"path": "x", "nullable": False}],
        [{"path": "x"}],
        [{"path": "x", "name": "y"}, {"path": "x", "name": "z"}],
        [{"path": "s", "data_type": pa.struct({"other": pa.int64()})}],
    ],
    ids=str,
)
def test_an_alteration_that_cannot_be_made_is_an_error(tmp_path, alterations):
    ds = pennon.write_dataset({"x": ["a", None], "s": [{"a": 1}] * 2}, tmp_path)
    with pytest.raises((ValueError, TypeError)):
        ds.alter_columns(*alterations)
    assert lance.dataset(tmp_path).version == 1


def test_a_binary_column_becomes_blobs(tmp_path):
    values = [b"a", None, bytes(100_000)]
    ds = pennon.write_dataset({"n": range(3), "b": values}, tmp_path)
    ds.alter_columns({"path": "b", "data_type": pennon.BlobType()})
    assert [
        data for _, data in lance.dataset(tmp_path).read_blobs("b", indices=[0, 1, 2])
    ] == values
    with pytest.raises(ValueError, match="holds blobs"):
        ds.alter_columns({"path": "b", "data_type": pa.large_binary()})


@pytest.mark.parametrize("where", [None, "n % 2 = 0"])
def test_an_update_matches_struct_fields_by_name(tmp_path, where):
    rows = [{"n": n, "to": {"x": 0, "y": 0}, "of": {"y": n, "x": -n}} for n in range(20_000)]
    rows = [row | {"l": [row["to"]], "m": [row["of"]], "odd": {"p": 1, "q": 2}} for row in rows]
    ds = pennon.write_dataset(rows, tmp_path, max_rows_per_file=9000)
    with pytest.raises(ValueError, match="p"):
        ds.update({"to": "odd"}, where)
    ds.update({"to": "`of`", "l": "m"}, where)
    changed = lance.dataset(tmp_path).to_table(filter=where).to_pylist()
    assert len(changed) == (10_000 if where else 20_000)
    assert all([row["to"]] == row["l"] == [{"x": -row["n"], "y": row["n"]}] for row in changed)


def test_fields_are_added_to_a_struct(tmp_path):
    structs = [{"a": n} for n in range(20_000)]
    ds = pennon.write_dataset({"s": structs}, tmp_path, max_rows_per_file=9000)
    ds.delete("s.a % 3 = 0")
    kept = [n for n in range(20_000) if n % 3]
    ds.add_columns(pa.table({"s": [{"b": str(n)} for n in kept]}))
    assert lance.dataset(tmp_path).to_table()["s"].to_pylist() == [
        {"a": n, "b": str(n)} for n in kept
    ]


@pytest.mark.parametrize("key", ["_rowid", "_rowaddr"])
def test_columns_are_joined_on_a_rows_id_or_address(tmp_path, key):
    options = {"max_rows_per_file": 9000, "enable_stable_row_ids": True}
    ds = pennon.write_dataset({"n": range(20_000)}, tmp_path, **options)
    ds.update({"n": "n"}, "n % 3 = 0")
    found = ds.to_table(filter="n % 2 = 0", with_row_id=True, with_row_address=True)
    ds.merge(pa.table({key: found[key], "copy": found["n"]}).sort_by("copy"), key)
    read = lance.dataset(tmp_path).to_table().sort_by("n")
    assert read["copy"].to_pylist() == [None if n % 2 else n for n in range(20_000)]


def test_the_versions_of_rows_are_pylances(tmp_path):
    options = {"max_rows_per_file": 9000, "enable_stable_row_ids": True}
    ds = pennon.write_dataset({"n": range(20_000)}, tmp_path, **options)
    ds.insert({"n": [-1]})
    ds.update({"n": "n"}, "n % 3 = 0")
    ds.delete("n % 5 = 0")
    columns = ["n", "_row_created_at_version", "_row_last_updated_at_version"]
    expected = [(-1, 2, 2), *((n, 1, 1 if n % 3 else 3) for n in range(20_000) if n % 5)]
    for reader in ds, lance.dataset(tmp_path):
        read = reader.to_table(columns).sort_by("n").to_pydict()
        assert list(zip(*read.values(), strict=True)) == expected


def test_an_update_casts_lists_to_vectors(tmp_path):
    vectors = pa.array([[0, 0]] * 20_000, pa.list_(pa.float32(), 2))
    ds = pennon.write_dataset({"n": range(20_000), "v": vectors}, tmp_path, max_rows_per_file=9000)
    ds.update({"v": "arrow_cast([n, -n], 'FixedSizeList(2, Float32)')"})
    assert lance.dataset(tmp_path).to_table()["v"].to_pylist() == [[n, -n] for n in range(20_000)]
    with pytest.raises(ValueError, match="FixedSizeList"):
        ds.update({"v": "arrow_cast([n], 'FixedSizeList(2000000000, Float32)')"})
