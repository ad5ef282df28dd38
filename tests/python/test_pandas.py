"""Frames come back as they were written: categories, indices and types."""

import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import pennon
from pennon.fragment import write_fragments

SIZES = pd.CategoricalDtype(["small", "unused", "medium", "large"], ordered=True)


def sized(rows, seed=0, kind=SIZES):
    """In runs, so that pages and fragments each see other categories first."""
    codes = np.repeat(np.random.default_rng(seed).choice([3, 2, 0, -1], rows // 5000 + 1), 5000)
    return pd.DataFrame(
        {"n": range(rows), "size": pd.Categorical.from_codes(codes[:rows], dtype=kind)}
    )


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("categories", [SIZES.categories, [9, 1, 5, 3], [0.5, -1.0, 2.0, 0.25]])
def test_ordered_categories_stay_ordered_through_a_tables_life(tmp_path, version, categories):
    frame = sized(90_000, kind=pd.CategoricalDtype(categories, ordered=True))
    options = {"max_rows_per_file": 25_000, "data_storage_version": version}
    ds = pennon.write_dataset(frame[:60_000], tmp_path / "t", **options)
    ds.insert(frame[60_000:])
    assert_frame_equal(ds.to_pandas(), frame)
    rows = [89_999, 0, 30_000]
    assert_frame_equal(ds.take(rows).to_pandas(), frame.iloc[rows].reset_index(drop=True))
    assert ds.to_pandas(filter="n < 0")["size"].cat.ordered
    ds.delete("n % 3 = 0")
    ds.optimize.compact_files()
    kept = frame[frame.n % 3 != 0].reset_index(drop=True)
    assert_frame_equal(ds.to_pandas(), kept)
    assert_frame_equal(pennon.write_dataset(ds, tmp_path / "copy").to_pandas(), kept)
    theirs = lance.dataset(tmp_path / "t").to_table()["size"]
    assert theirs.to_pylist() == pa.array(kept["size"]).to_pylist()


def test_every_way_of_making_a_column_keeps_its_order(tmp_path):
    frame = sized(12_000)
    table = pa.Table.from_pandas(frame)
    fragments = write_fragments(table, tmp_path, mode="overwrite")
    stored = pennon.write_dataset(table, tmp_path / "model").schema
    ds = pennon.LanceDataset.commit(tmp_path, pennon.LanceOperation.Overwrite(stored, fragments))
    ds.add_columns(table.select(["size"]).rename_columns(["added"]))
    ds.merge(table.rename_columns(["n", "joined"]), "n")
    ds.add_columns(pa.table({"s": pa.StructArray.from_arrays(table["size"].chunks, ["size"])}))
    ds.alter_columns({"path": "size", "name": "renamed"})
    read = ds.to_table().flatten().to_pandas()
    for name in "renamed", "added", "joined", "s.size":
        assert read[name].equals(frame["size"]), name


def test_a_value_outside_the_order_is_refused_and_pylances_ranks_last(tmp_path):
    ds = pennon.write_dataset(sized(3), tmp_path)
    ds.insert([{"n": 3, "size": "unused"}])
    for change in (
        lambda: ds.insert([{"n": 4, "size": "huge"}]),
        lambda: ds.update({"size": "'huge'"}),
    ):
        with pytest.raises(ValueError, match="huge"):
            change()
    theirs = lance.dataset(tmp_path)
    theirs.insert(pa.table([[4], ["huge"]], theirs.schema))
    read = pennon.dataset(tmp_path).to_pandas()["size"]
    assert list(read[3:]) == ["unused", "huge"]
    assert list(read.cat.categories) == [*SIZES.categories, "huge"]


def test_an_append_in_another_order_keeps_its_values(tmp_path):
    ds = pennon.write_dataset(sized(2), tmp_path)
    ds.insert(pd.DataFrame({"n": [2, 3], "size": pd.Categorical(["large", "small"])}))
    read = ds.to_pandas()["size"]
    assert (list(read[2:]), read.dtype) == (["large", "small"], SIZES)


def test_a_filtered_or_shuffled_frame_appends_and_merges(tmp_path):
    frame = pd.DataFrame({"id": range(10), "x": list("abcdefghij")})
    ds = pennon.write_dataset(frame[:0].astype({"x": "string"}), tmp_path)
    parts = [frame[frame.id.isin([1, 2, 7])], frame.iloc[[9, 0, 4]]]
    ds.insert(parts[0])
    ds.merge_insert("id").when_not_matched_insert_all().execute(parts[1])
    assert lance.dataset(tmp_path).to_table().to_pydict() == pd.concat(parts).to_dict("list")
    with pytest.raises(ValueError, match="day"):
        ds.insert(frame.set_index(pd.date_range("2031-01-01", periods=10, name="day")))


def test_an_index_follows_its_rows(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3]}, pd.RangeIndex(10, 13, name="key"))
    ds = pennon.write_dataset(frame, tmp_path)
    ds.delete("x = 1")
    ds.insert(frame[:1])
    assert ds.to_pandas()["x"].to_dict() == {11: 2, 12: 3, 10: 1}


@pytest.mark.parametrize("reader", [pennon, lance], ids=["pennon", "pylance"])
def test_stored_metadata_never_outlives_a_change_to_its_column(tmp_path, reader):
    columns = {"a": pd.array([1, None], "Int64"), "b": pd.array([2**40, None], "Int64")}
    frame = pd.DataFrame(columns | {"c": pd.array([1, 2], "Int8")}, pd.Index(["p", "q"], name="k"))
    ds = pennon.write_dataset(frame, tmp_path)
    ds.drop_columns(["a"])
    ds.add_columns({"a": "0.5"})
    ds.alter_columns({"path": "c", "data_type": pa.float64()}, {"path": "k", "name": "key"})
    ds.update({"c": "c + 300.25"})
    ds.alter_columns({"path": "b", "name": "renamed"})
    ds.add_columns({"b": "'text'", "k": "7"})
    read = reader.dataset(tmp_path).to_table().to_pandas()
    assert (read.index.name, list(read.index), read["renamed"].dtype) == (
        "key",
        ["p", "q"],
        "Int64",
    )
    expected = {"a": [0.5] * 2, "b": ["text"] * 2, "c": [301.25, 302.25], "k": [7, 7]}
    assert read[list(expected)].to_dict("list") == expected
