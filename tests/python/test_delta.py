"""The changes between two versions, against the versions themselves and against pylance."""

import itertools

import lance
import numpy as np
import pyarrow as pa
import pytest

import pennon

CALLS = "get_inserted_rows", "get_updated_rows", "get_deleted_row_ids"


def batch(ids, value):
    return pa.table({"id": pa.array(ids, pa.int64()), "value": np.full(len(ids), value)})


def history(library, path):
    ds = library.write_dataset(
        batch(range(3000), 0), path, max_rows_per_file=700, enable_stable_row_ids=True
    )
    ds.delete("id % 13 = 0 OR id BETWEEN 700 AND 1399")
    ds.insert(batch(range(3000, 3500), 1))
    ds.update({"value": "2"}, "id % 5 = 0 AND id > 2000")
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(batch(range(3400, 3600, 3), 3))
    ds.optimize.compact_files()
    ds.delete("id % 10 = 5")
    return ds


def changes(ds, begin, end):
    delta = ds.delta(begin_version=begin, end_version=end)
    return [getattr(delta, call)().read_all() for call in CALLS]


def by_row_id(table):
    return {row["_rowid"]: (row["id"], row["value"]) for row in table.to_pylist()}


@pytest.mark.parametrize("writer", [pennon, lance])
def test_changes_are_those_that_pylance_finds(writer, tmp_path):
    versions = history(writer, tmp_path).version
    ours, theirs = pennon.dataset(tmp_path, 2), lance.dataset(tmp_path)
    for begin, end in itertools.combinations_with_replacement(range(versions + 1), 2):
        pairs = zip(changes(ours, begin, end), changes(theirs, begin, end), strict=True)
        for found, expected in pairs:
            assert found.sort_by("_rowid") == expected.sort_by("_rowid"), (begin, end)


def test_changes_lead_from_any_version_to_any_later_one(tmp_path):
    ds = history(pennon, tmp_path)
    ds.checkout_version(3).restore()
    ds.checkout_latest()
    ds.update({"value": "4"}, "id < 50")
    ds = pennon.write_dataset(batch(range(10), 5), tmp_path, mode="overwrite")
    states = [ds.checkout_version(n + 1).to_table(with_row_id=True) for n in range(ds.version)]
    states = [{}, *map(by_row_id, states)]
    for (begin, old), (end, new) in itertools.combinations(enumerate(states), 2):
        inserted, updated, deleted = changes(ds, begin, end)
        assert by_row_id(inserted) == {id: new[id] for id in new.keys() - old.keys()}
        assert by_row_id(updated) == {id: new[id] for id in new if new[id] != old.get(id, new[id])}
        assert deleted["_rowid"].to_pylist() == sorted(old.keys() - new.keys())


def test_a_delta_streams_and_keeps_its_versions(tmp_path):
    ds = pennon.write_dataset(batch(range(70_000), 0), tmp_path, enable_stable_row_ids=True)
    ds.delete("id > 0")
    delta = ds.delta(1)
    ds.delete("true")
    assert [len(ids) for ids in delta.get_deleted_row_ids()] == [65_536, 4463]


def test_mistakes_are_caught_as_in_pylance(tmp_path):
    plain = pennon.write_dataset(batch([1], 0), tmp_path / "plain")
    for call in CALLS:
        with pytest.raises(ValueError, match="stable row ids"):
            getattr(plain.delta(0), call)()
    ds = pennon.write_dataset(batch([1], 0), tmp_path / "t", enable_stable_row_ids=True)
    for versions in {}, {"begin_version": 1}, {"compared_against": 1, "end_version": 1}:
        with pytest.raises(ValueError, match="begin_version"):
            ds.delta(**versions)
    with pytest.raises(RuntimeError, match="9"):
        changes(ds, 1, 9)
    with pytest.raises(ValueError, match="newer"):
        changes(ds, 1, 0)
