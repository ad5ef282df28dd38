"""pylance's indices give the right rows after each kind of change by Pennon."""

import shutil

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon

COLOURS = ["red", "green", "blue", "grey"]
INDICES = {"rank": "BTREE", "colour": "BITMAP", "size": "ZONEMAP", "text": "INVERTED"}


def rows(ids, shift=0):
    """With a `shift`, every indexed value differs from the row's first."""
    values = np.asarray(ids) + shift
    vectors = np.stack([np.random.default_rng(v).random(8, "f4") for v in values])
    return pa.table(
        {
            "id": ids,
            "rank": values * 2,
            "colour": [COLOURS[v % 4] for v in values],
            "size": values,
            "text": [f"{COLOURS[v % 3]} kite" for v in values],
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8),
            "note": ["none"] * len(values),
        }
    )


@pytest.fixture(scope="module", params=[False, True], ids=["addresses", "stable ids"])
def indexed(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("indexed") / "table"
    options = {"max_rows_per_file": 200, "enable_stable_row_ids": request.param}
    ds = lance.write_dataset(rows(range(600)), path, **options)
    for column, kind in INDICES.items():
        ds.create_scalar_index(column, kind)
    ds.create_index("vector", "IVF_FLAT", num_partitions=2)
    return path


def upsert(ds, source, mode="auto"):
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.write_mode(mode).execute(source)


def compact_some(ds):
    ds.delete("id < 100")
    assert ds.optimize.compact_files(target_rows_per_fragment=200).fragments_removed == 1


def compact_all(ds):
    ds.update({"rank": "rank + 1", "text": "'grey owl'"}, "id % 7 = 0")
    assert ds.optimize.compact_files().fragments_added == 1


def replace_column(ds):
    ds.drop_columns(["rank"])
    ds.add_columns({"rank": "id + 1"})


def restore(ds):
    version = ds.version
    compact_all(ds)
    ds.checkout_version(version).restore()


SET = {"rank": "rank + 501", "colour": "'red'", "size": "-size", "text": "'grey owl'"}
SOME = range(150, 650, 5)
CHANGES = {
    "insert": lambda ds: ds.insert(rows(range(600, 650))),
    "delete": lambda ds: ds.delete("id % 3 = 0 OR id >= 400"),
    "update": lambda ds: ds.update({**SET, "vector": "[0,0,0,0,0,0,0,id]"}, "id % 10 = 0"),
    "update another column": lambda ds: ds.update({"note": "'seen'"}, "id % 10 = 0"),
    "update every row": lambda ds: ds.update(SET),
    "upsert": lambda ds: upsert(ds, rows(SOME, 1001)),
    "upsert some columns": lambda ds: upsert(ds, rows(SOME[:80], 1001).select(["id", "rank"])),
    "upsert in place": lambda ds: upsert(ds, rows(SOME, 1001), "rewrite_columns"),
    "add": lambda ds: ds.add_columns({"double": "id * 2"}),
    "rename": lambda ds: ds.alter_columns({"path": "note", "name": "remark"}),
    "retype": lambda ds: ds.alter_columns({"path": "rank", "data_type": pa.int32()}),
    "drop and add": replace_column,
    "metadata": lambda ds: ds.update_field_metadata({"rank": {"unit": "place"}}),
    "compact some": compact_some,
    "compact all": compact_all,
    "restore": restore,
}
FILTERS = {
    "rank BETWEEN 300 AND 900": (pc.field("rank") >= 300) & (pc.field("rank") <= 900),
    "rank > 1100": pc.field("rank") > 1100,
    "colour = 'red'": pc.field("colour") == "red",
    "colour <> 'blue'": pc.field("colour") != "blue",
    "size < 170": pc.field("size") < 170,
    "size > 1000": pc.field("size") > 1000,
}


def ids(table):
    return sorted(table["id"].to_pylist())


def assert_searches_are_right(ds, truth):
    for sql, expression in FILTERS.items():
        assert ids(ds.to_table(["id"], filter=sql)) == ids(truth.filter(expression)), sql
    for word in ("red", "owl"):
        found = ds.to_table(["id", "_score"], full_text_query=word)
        assert ids(found) == ids(truth.filter(pc.match_substring(truth["text"], word))), word
    vectors = np.array(truth["vector"].to_pylist(), "f4")
    for query in rows([150, 1151, 20])["vector"].to_pylist():
        nearest = {"column": "vector", "q": query, "k": 5, "nprobes": 2}
        found = ds.to_table(["id", "_distance"], nearest=nearest)
        closest = np.argsort(((vectors - query) ** 2).sum(axis=1))[:5]
        assert ids(found) == ids(truth.take(closest))


@pytest.mark.parametrize("change", CHANGES)
def test_indexed_searches_after(tmp_path, indexed, change):
    path = shutil.copytree(indexed, tmp_path / "table")
    CHANGES[change](pennon.dataset(path))
    truth, ds = pennon.dataset(path).to_table(), lance.dataset(path)
    ds.validate()
    lost = change in ("retype", "drop and add")
    assert len(ds.describe_indices()) == len(INDICES) + 1 - lost
    if not change.startswith(("compact all", "update every", "upsert in")):
        assert "ScalarIndexQuery" in ds.scanner(filter="colour = 'red'").explain_plan()
    assert_searches_are_right(ds, truth)
    ds.optimize.optimize_indices()
    assert_searches_are_right(lance.dataset(path), truth)
