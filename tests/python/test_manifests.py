"""What Pennon keeps of other writers' metadata, and what it refuses."""

import random
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from manifests import extend_manifest, field, newest_manifest

import pennon
from pennon.errors import CorruptionError, PennonError, UnsupportedError


def rows(ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "value": [str(id) for id in ids]})


def fragment(id, path, more=b""):
    columns = field(2, b"\0\1") + field(3, b"\0\1") + field(4, 2) + field(5, 2)
    file = field(1, path.encode()) + columns + more
    return field(2, field(1, id) + field(2, file) + field(4, 3) + more)


def test_unknown_fields_survive_a_commit(tmp_path):
    (part,) = lance.write_dataset(rows(range(3)), tmp_path).get_fragments()
    marker = field(77, b"from the future")
    extend_manifest(tmp_path, fragment(1, part.data_files()[0].path, marker) + marker)
    pennon.write_dataset(rows([3]), tmp_path, mode="append")
    assert newest_manifest(tmp_path).read_bytes().count(marker) == 3
    assert lance.dataset(tmp_path).to_table() == rows([0, 1, 2, 0, 1, 2, 3])


def test_unknown_feature_flags_are_obeyed(tmp_path):
    lance.write_dataset(rows(range(3)), tmp_path)
    extend_manifest(tmp_path, field(10, 1 << 40))
    ds, before = pennon.dataset(tmp_path), set(tmp_path.rglob("*.*"))
    assert ds.count_rows() == 3
    changes = [lambda: ds.insert(rows([3])), lambda: ds.delete("id = 1"), ds.restore]
    for change in [*changes, lambda: ds.cleanup_old_versions(delete_unverified=True)]:
        with pytest.raises(UnsupportedError, match="feature flag 40"):
            change()
    assert set(tmp_path.rglob("*.*")) == before
    extend_manifest(tmp_path, field(9, 1 << 12))
    with pytest.raises(UnsupportedError, match="fragment tree"):
        pennon.dataset(tmp_path)


@pytest.mark.parametrize("path", ["../../other/data/{}", "{root}/other/data/{}"])
def test_a_path_in_a_manifest_cannot_leave_the_table(path, tmp_path):
    lance.write_dataset(rows(range(3)), tmp_path / "other")
    (outside,) = (tmp_path / "other" / "data").iterdir()
    lance.write_dataset(rows(range(3)), table := tmp_path / "table")
    extend_manifest(table, fragment(1, path.format(outside.name, root=tmp_path)))
    with pytest.raises(CorruptionError, match="not inside the table"):
        pennon.dataset(table).to_table()
    ds = pennon.write_dataset(rows([9]), table, mode="overwrite")
    assert ds.cleanup_old_versions(timedelta(0), delete_unverified=True).data_files_removed == 1
    assert outside.exists()


def test_a_manifest_cannot_ask_for_memory_out_of_all_proportion(tmp_path):
    lance.write_dataset(rows(range(3)), tmp_path)
    extend_manifest(tmp_path, field(2, field(1, 1) + field(2, b"") * 2_000_000))
    with pytest.raises(CorruptionError, match="empty entries"):
        pennon.dataset(tmp_path)


@pytest.mark.parametrize("pattern", ["_versions/*.manifest", "_deletions/*"])
def test_damage_to_metadata_without_checksums_is_never_a_crash(pattern, tmp_path):
    theirs = lance.write_dataset(rows(range(400)), tmp_path, enable_stable_row_ids=True)
    theirs.update({"value": "'x'"}, "id % 3 = 0")
    path, rng, failures = min(tmp_path.glob(pattern)), random.Random(0), 0
    whole = path.read_bytes()
    for _ in range(600):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= rng.choice([1 << rng.randrange(8), 255])
        path.write_bytes(damaged)
        try:
            pennon.dataset(tmp_path).to_table(with_row_id=True).validate(full=True)
        except PennonError as error:
            assert "panicked" not in str(error)
            failures += 1
    assert failures > 100


LINEAGE = ["id", "value", "_rowid", "_row_created_at_version", "_row_last_updated_at_version"]


def upsert(ds, table):
    ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(table)


@pytest.mark.parametrize("seed", range(4))
def test_row_ids_and_versions_follow_their_rows(seed, tmp_path):
    """pylance reads the lineage, and either library makes each change."""
    rng = random.Random(seed)
    options = {"enable_stable_row_ids": True, "max_rows_per_file": 700}
    pennon.write_dataset(rows(range(2000)), tmp_path, **options)

    def lineage():
        table = lance.dataset(tmp_path).to_table(columns=LINEAGE)
        assert pennon.dataset(tmp_path).to_table(columns=LINEAGE[:3]) == table.select(range(3))
        return {row.pop("id"): tuple(row.values()) for row in table.to_pylist()}

    before = lineage()
    for step in range(12):
        engine = rng.choice([pennon, pennon, lance])
        ds, mark, change = engine.dataset(tmp_path), f"step {step}", step % 4
        where = f"id % {rng.choice([2, 7, 300])} = {step % 2} AND id > {rng.randrange(1500)}"
        if change == 0:
            ds.update({"value": f"'{mark}'"}, where)
        elif change == 1:
            ds.delete(where)
        elif change == 2:
            keys = rng.sample(range(2200), 150)
            upsert(ds, pa.table({"id": keys, "value": [mark] * len(keys)}))
        else:
            ds.optimize.compact_files(target_rows_per_fragment=900)
        after, used = lineage(), max(row[1] for row in before.values())
        assert len({row[1] for row in after.values()}) == len(after)
        for key, (value, row_id, created, updated) in after.items() if engine is pennon else ():
            if key not in before:
                assert row_id > used and created == updated == ds.version
            elif value == mark:
                assert (row_id, created, updated) == (*before[key][1:3], ds.version)
            else:
                assert after[key] == before[key]
        before = after
    lance.dataset(tmp_path).validate()


def test_deferred_index_remapping_allows_only_safe_changes(tmp_path):
    theirs = lance.write_dataset(rows(range(40)), tmp_path, max_rows_per_file=10)
    theirs.create_scalar_index("id", "BTREE")
    theirs.optimize.compact_files(defer_index_remap=True)
    ds = pennon.dataset(tmp_path)
    ds.insert(rows([40]))
    ds.delete("id = 3")
    before = set(tmp_path.rglob("*.*"))
    with pytest.raises(UnsupportedError, match="__lance_frag_reuse"):
        ds.optimize.compact_files()
    assert set(tmp_path.rglob("*.*")) == before
    assert lance.dataset(tmp_path).to_table(filter="id IN (3, 17, 40)") == rows([17, 40])


def test_deletions_kept_in_the_manifest_are_honoured(tmp_path):
    theirs = lance.write_dataset(rows(range(12)), tmp_path, max_rows_per_file=6)
    theirs.update_config({"lance.deletions.inline_max_bytes": "1000"})
    theirs.delete("id IN (1, 7)")
    assert not list(tmp_path.glob("_deletions/*"))
    ds = pennon.dataset(tmp_path)
    assert ds.to_table() == theirs.to_table()
    ds.delete("id = 2")
    ds.cleanup_old_versions(timedelta(0))
    kept = rows([id for id in range(12) if id not in (1, 2, 7)])
    assert ds.to_table() == lance.dataset(tmp_path).to_table() == kept


def test_zone_seeds_do_not_mislead_pylance_after_a_change(tmp_path):
    table = rows(range(10_000)).select(["id"])
    theirs = lance.write_dataset(table, tmp_path)
    theirs.update_config({"lance.zone_write_seeds.version": "1"})
    theirs.create_scalar_index("id", "ZONEMAP", use_seeds=True)
    theirs.insert(table)
    pennon.dataset(tmp_path).update({"id": "id + 50000"}, "id < 9000")
    lance.dataset(tmp_path).optimize.optimize_indices()
    for engine in (pennon, lance):
        assert engine.dataset(tmp_path).count_rows("id >= 50000") == 18_000


@pytest.mark.filterwarnings("ignore")
def test_a_legacy_table_can_only_be_overwritten(tmp_path):
    lance.write_dataset(rows(range(3)), tmp_path, data_storage_version="legacy")
    with pytest.raises(UnsupportedError, match="legacy"):
        pennon.dataset(tmp_path).update_config({"a": "b"})
    pennon.write_dataset(rows([7]), tmp_path, mode="overwrite", data_storage_version="2.2")
    assert lance.dataset(tmp_path).to_table() == rows([7])


def test_field_ids_are_not_reused_where_the_table_forbids_it(tmp_path):
    lance.write_dataset(rows(range(3)), tmp_path)
    extend_manifest(tmp_path, field(10, 1 << 15) + field(24, 40))
    ds = pennon.dataset(tmp_path)
    ds.add_columns({"twice": "id * 2"})
    assert lance.dataset(tmp_path).lance_schema.field("twice").id() == 41
    ds.insert(rows([7]), mode="overwrite")
    theirs = lance.dataset(tmp_path)
    assert (theirs.lance_schema.field("id").id(), theirs.to_table()) == (42, rows([7]))
