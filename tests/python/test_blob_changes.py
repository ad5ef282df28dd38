"""Blobs outlive changes, compaction and cleanup, and are copied only when they must be."""

import random
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from blob_tables import (
    ANYWHERE,
    KIB,
    MIB,
    V1,
    both_read,
    descriptors,
    each_kind,
    marked,
    noise,
    sidecars,
    table_of,
    writers,
)

import pennon


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def upsert(ds, source):
    ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(source)


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@writers
def test_changing_other_columns_writes_no_blob_bytes(path, writer):
    values = [noise(size) for size in (60 * KIB, 61 * KIB, 200 * KIB, 5 * MIB)]
    writer.write_dataset(table_of(values, writer), path)
    ds, before = pennon.dataset(path), sidecars(path)
    ds.update({"label": "'new'"}, "id > 0")
    ds.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [3], "label": ["m"]}))
    ds.add_columns({"size": "b.size"})
    assert ds.io_stats_incremental().written_bytes < 30 * KIB
    assert sidecars(path) == before
    assert ds.to_table()["label"].to_pylist() == ["row 0", "new", "new", "m"]
    both_read(path, dict(enumerate(values)))


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_changes_to_other_columns_copy_no_blob(tmp_path, version):
    rng = random.Random(0)
    bodies = [rng.randbytes(size) for size in (60_000, 60_000, 200_000, 60_000)]
    blob = pa.field("body", pa.large_binary(), metadata=V1)
    schema = pa.schema([("id", pa.int64()), ("label", pa.string()), blob])
    table = pa.table([range(4), ["old"] * 4, bodies], schema)
    ds = pennon.write_dataset(table, tmp_path, data_storage_version=version)
    before = stored_bytes(tmp_path)
    ds.delete("id = 1")
    ds.update({"label": "'large'"}, "body.size > 100000")
    upsert(ds, pa.table({"id": [3, 4], "label": ["merged", "new"]}))
    ds.add_columns({"bytes": "body.size"})
    ds.alter_columns({"path": "id", "data_type": pa.int32()})
    assert stored_bytes(tmp_path) - before < 30_000
    for engine in (pennon, lance):
        found = engine.dataset(tmp_path).scanner(blob_handling="all_binary").to_table()
        assert found["label"].to_pylist() == ["old", "large", "merged", "new"]
        assert found["body"].to_pylist() == [bodies[0], *bodies[2:], None]


def test_one_blob_column_changes_and_the_other_stays(tmp_path):
    videos = [random.Random(seed).randbytes(100_000) for seed in range(3)]
    blobs = {"video": pennon.blob_array(videos), "icon": pennon.blob_array([b"a", b"b", None])}
    ds = pennon.write_dataset(pa.table({"id": range(3), **blobs}), tmp_path)
    ds.delete("id = 0")
    before = stored_bytes(tmp_path)
    ds.update({"icon": "X'00ff'"}, "id = 2")
    upsert(ds, pa.table({"id": [1], "icon": [b"new"]}))
    ds.add_columns(pa.table({"more": pennon.blob_array([b"x", None])}))
    ds.add_columns({"where": "video"})
    assert stored_bytes(tmp_path) - before < 30_000
    expected = {"video": videos[1:], "icon": [b"new", b"\0\xff"], "more": [b"x", None]}
    for engine in (pennon, lance):
        scan = engine.dataset(tmp_path).scanner(list(expected), blob_handling="all_binary")
        assert scan.to_table().to_pydict() == expected
    assert ds.to_table(["where.size"]).column(0).to_pylist() == [100_000] * 2


@pytest.mark.parametrize("source", ["2.0", "2.1"])
@pytest.mark.parametrize("target", ["2.0", "2.2"])
def test_first_version_blobs_are_compacted_and_copied(tmp_path, path, source, target):
    values = [b"one", None, b"", noise(9 * MIB), b"two"]
    options = {"data_storage_version": source, "max_rows_per_file": 2}
    ds = pennon.write_dataset(marked(values, V1), path, **options)
    ds.optimize.compact_files()
    assert len(ds.get_fragments()) == 1
    pennon.write_dataset(ds, tmp_path / "copy", data_storage_version=target)
    for table in path, tmp_path / "copy":
        both_read(table, dict(enumerate(values)))


@pytest.mark.parametrize("managed", [False, True])
def test_blobs_survive_a_tables_life(tmp_path, path, managed):
    five = each_kind(tmp_path)
    values, expected = five[0] + [b"", noise(MIB)], dict(enumerate(five[1] + [b"", noise(MIB)]))
    writer, metadata = (lance, {"lance.blob.managed": "true"}) if managed else (pennon, None)
    writer.write_dataset(table_of(values, writer, metadata), path, max_rows_per_file=3, **ANYWHERE)
    ds, first = pennon.dataset(path), dict(expected)
    ds.delete("id = 6")
    del expected[6]
    new = table_of([noise(90 * KIB), None]).set_column(0, "id", pa.array([0, 7]))
    upsert(ds, new)
    ds.update({"b": "X'00ff'"}, "id = 4")
    expected |= {0: noise(90 * KIB), 7: None, 4: b"\0\xff"}
    both_read(path, expected)
    ds.checkout_version(1).restore()
    both_read(path, first)
    ds.restore()
    ds = pennon.dataset(path)
    kept = [d for d in descriptors(ds) if d and d["kind"] >= 3]
    assert len(kept) == (3 if managed else 1)
    ds.optimize.compact_files()
    assert len(ds.get_fragments()) == 1
    assert [d for d in descriptors(ds) if d and d["kind"] >= 3] == kept
    ds.cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)
    both_read(path, expected)
    assert sum(sidecars(path).values()) == 5 * MIB + 290 * KIB
    lance.dataset(path).delete("id = 5")
    lance.dataset(path).optimize.compact_files(materialize_deletions_threshold=0)
    del expected[5]
    both_read(path, expected)


def test_a_blob_column_is_added_and_dropped(path):
    ds = pennon.write_dataset(pa.table({"id": [0, 1, 2]}), path, max_rows_per_file=2)
    ds.delete("id = 0")
    ds.add_columns(pa.table({"b": pennon.blob_array([noise(MIB), b"x"])}))
    both_read(path, {1: noise(MIB), 2: b"x"})
    ds.drop_columns(["b"])
    ds.cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)
    assert sidecars(path) == {}
