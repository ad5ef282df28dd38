"""Workers change fragments, and a coordinator commits them."""

import json
import pickle
import subprocess
import sys
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from comparison import assert_same

import pennon
from pennon import LanceOperation as Op
from pennon.errors import InvalidInputError, UnsupportedError
from pennon.fragment import RowIdSequence, write_fragments
from pennon.optimize import Compaction, CompactionPlan, RewriteResult

IDS = np.arange(200_000)
ROWS = pa.table({"id": IDS, "n": np.random.default_rng(3).integers(0, 500, len(IDS))})
ROWS = ROWS.append_column("text", ROWS["n"].cast(pa.string()))
LIVE = ROWS.filter(IDS % 5 != 1)
commit = pennon.LanceDataset.commit


@pytest.fixture(params=[False, True], ids=["addresses", "stable ids"])
def ds(tmp_path, request):
    table = pennon.write_dataset(
        ROWS, tmp_path, max_rows_per_file=70_000, enable_stable_row_ids=request.param
    )
    table.delete("id % 5 = 1")
    table.create_scalar_index("n", "BTREE")
    return table


def sent(value):
    return pickle.loads(pickle.dumps(value))


def check(uri, expected):
    for engine in (pennon, lance):
        table = engine.dataset(uri)
        table.validate()
        assert_same(table.to_table(), expected)
        if "n" in expected.column_names:
            assert_same(
                table.to_table(filter="n = 7").sort_by("id"),
                expected.filter(pc.field("n") == 7).sort_by("id"),
            )


def test_fragments_and_schemas_are_described_as_pylance_describes_them(ds):
    ds.drop_columns(["text"])
    theirs = lance.dataset(ds.uri)
    for own, other in zip(ds.get_fragments(), theirs.get_fragments(), strict=True):
        assert own.metadata.to_json() == json.loads(json.dumps(other.metadata.to_json()))
        assert own.metadata == pennon.FragmentMetadata.from_json(
            json.dumps(other.metadata.to_json())
        )
        assert own.deletion_file() == other.deletion_file()
        assert own.data_files()[0].path() == other.data_files()[0].path
        assert_same(
            own.open_session(["n"], True).take([3, 9]), other.open_session(["n"], True).take([3, 9])
        )
        sent(own).validate()
    assert ds.max_field_id == theirs.max_field_id == 2
    assert sent(ds.lance_schema).to_pyarrow() == theirs.lance_schema.to_pyarrow()


def test_a_schema_finds_its_fields(tmp_path):
    key = {"lance-schema:unenforced-primary-key": "true"}
    inner = pa.struct([("Town", pa.string()), ("a.b", pa.list_(pa.int8()))])
    schema = pa.schema([pa.field("id", pa.int64(), False, key), ("place", inner)])
    pennon.write_dataset(schema.empty_table(), tmp_path)

    def facts(engine):
        own = engine.dataset(tmp_path).lance_schema
        found = [
            own.field("place.`a.b`"),
            own.field_case_insensitive("PLACE.town"),
            *own.unenforced_primary_key(),
        ]
        return own.field("place.town"), [
            (f.id(), f.name(), f.metadata, f.to_arrow(), len(f.children())) for f in found
        ]

    assert facts(pennon) == facts(lance)


def test_a_backfill_takes_every_kind_of_source(ds):
    def doubled(rows):
        return pa.record_batch({"more": pc.multiply(rows["id"], 2)})

    first, second, third = map(sent, ds.get_fragments())
    ids = third.to_table(["id"])["id"].to_numpy()[::-1]
    done = [
        first.merge_columns({"more": "id * 2"}),
        second.merge_columns(doubled, ["id"], batch_size=9000),
        third.merge(pa.table({"key": ids, "more": ids * 2}), "id", "key"),
    ]
    fragments, schemas = zip(*sent(done), strict=True)
    assert schemas[0] == schemas[1] == schemas[2]
    ds.delete("id BETWEEN 69000 AND 71000")  # It stays deleted, whichever version is named.
    commit(ds, Op.Merge(fragments, schemas[0]), read_version=ds.version - ds.has_stable_row_ids)
    left = LIVE.filter((pc.field("id") < 69_000) | (pc.field("id") > 71_000))
    check(ds.uri, left.append_column("more", pc.multiply(left["id"], 2)))


def test_a_fragment_counts_row_offsets_in_the_table(ds):
    done = [part.merge_columns({"at": "_rowoffset"}) for part in ds.get_fragments()]
    commit(ds, Op.Merge([fragment for fragment, _ in done], done[0][1]), ds.version)
    check(ds.uri, LIVE.append_column("at", pa.array(range(len(LIVE)), pa.uint64())))


def test_files_that_were_not_committed_can_be_removed(ds, tmp_path):
    before = set(tmp_path.glob("data/*"))
    *_, token = ds.get_fragment(0).merge_columns({"more": "id"}, return_cleanup=True)
    assert len(set(tmp_path.glob("data/*")) - before) == 1
    sent(token).cleanup()
    assert set(tmp_path.glob("data/*")) == before


def test_deletions_by_offset_use_the_workers_file(ds, tmp_path):
    part = ds.get_fragment(1)
    assert part.delete("id < 0") == part.metadata
    assert part.delete_rows(range(70_000)) is None
    with pytest.raises(ValueError, match="70000"):
        part.delete_rows([70_000])
    fewer = part.delete_rows([0, 1, 65_537])
    after = commit(ds, Op.Delete([fewer], [2], "by hand"), ds.version)
    assert after.get_fragment(1).deletion_file() == fewer.deletion_file.path(1)
    ids = LIVE["id"].to_numpy()
    check(ds.uri, LIVE.filter((ids < 140_000) & ~np.isin(ids, [70_000, 135_537])))


@pytest.mark.parametrize("key", ["id", "_rowid", "_rowaddr"])
def test_columns_are_updated_by_key(ds, key):
    keys = ds.to_table(["id"], filter="id % 3 = 0", with_row_id=True, with_row_address=True)
    source = pa.table({"key": keys[key], "n": pc.bit_wise_and(keys["id"], 15)})[::-1]
    done = {
        p.fragment_id: p.update_columns(source, key, "key", with_offsets=True)
        for p in ds.get_fragments()
    }
    assert [fields for _, fields, _ in done.values()] == [[1]] * 3
    offsets = {id_: rows for id_, (*_, rows) in done.items()}
    update = Op.Update(
        updated_fragments=[f for f, *_ in done.values()], updated_fragment_offsets=offsets
    )
    after, ids = commit(ds, sent(update), ds.version), LIVE["id"].to_numpy()
    check(ds.uri, LIVE.set_column(1, "n", [np.where(ids % 3 == 0, ids & 15, LIVE["n"])]))
    if ds.has_stable_row_ids:
        changed = lance.dataset(ds.uri).to_table(
            ["id"], f"_row_last_updated_at_version = {after.version}"
        )
        assert changed["id"] == keys["id"]


def test_a_stream_must_have_every_row_once(ds):
    part = ds.get_fragment(2)
    rows = part.to_table({"n": "n * 0 + 7"}, with_row_address=True)
    for wrong in (
        rows[1:],
        pa.concat_tables([rows, rows[:1]]),
        pa.concat_tables([rows[1:], rows[1:2]]),
    ):
        with pytest.raises(InvalidInputError, match="rows once"):
            part.update_columns_from_stream(wrong)
    fragment, _ = part.update_columns_from_stream(rows)
    commit(ds, Op.Update(updated_fragments=[fragment]), ds.version)
    check(
        ds.uri, LIVE.set_column(1, "n", [np.where(LIVE["id"].to_numpy() < 140_000, LIVE["n"], 7)])
    )


def test_moved_rows_keep_the_ids_that_they_claim(tmp_path):
    ds = pennon.write_dataset(ROWS[:100], tmp_path, enable_stable_row_ids=True)
    rest = ds.get_fragment(0).delete("id IN (5, 9, 50)")

    def update(*claims):
        new = write_fragments(ROWS.take([9, 100, 50, 5]), ds, max_rows_per_file=2)
        for fragment, ids in zip(new, claims, strict=True):
            fragment.row_id_meta = RowIdSequence(ids).to_inline_metadata()
        return commit(ds, Op.Update(updated_fragments=[rest], new_fragments=new), 1)

    for claims in ([[9], [50, 6]], [[9], [9, 5]], [[9], [50, 5, 101]]):
        with pytest.raises(InvalidInputError, match="id"):
            update(*claims)
    update([9], [50, 5])
    found = lance.dataset(tmp_path).to_table(["id"], with_row_id=True)
    assert found["id"].to_pylist() == found["_rowid"].to_pylist()


def test_a_merge_is_committed_elsewhere(ds):
    source = pa.concat_tables([ROWS[1:2], LIVE[60_000:90_000]])
    source = source.set_column(1, "n", pc.add(source["n"], 1))
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    (transaction, counts), (rival, _) = (
        merge.execute_uncommitted(source),
        merge.execute_uncommitted(source[:1]),
    )
    assert (counts["num_inserted_rows"], counts["num_updated_rows"]) == (1, 30_000)
    assert ds.latest_version == ds.version
    ids = ds.to_table(["id"], with_row_id=True)
    after = commit(ds.uri, sent(transaction))
    assert after.read_transaction(after.version).uuid == transaction.uuid
    for again in (transaction, rival):
        with pytest.raises(pennon.commit.CommitConflictError):
            commit(ds.uri, again)
    check(ds.uri, pa.concat_tables([LIVE[:60_000], LIVE[90_000:], source[1:], source[:1]]))
    if ds.has_stable_row_ids:
        assert after.to_table(["id"], "id != 1", with_row_id=True).sort_by("id") == ids


def test_some_of_a_compaction_is_committed_after_other_changes(ds):
    ds.insert(ROWS[:3000], max_rows_per_file=100)
    plan = CompactionPlan.from_json(
        Compaction.plan(ds, {"target_rows_per_fragment": 60_000}).json()
    )
    assert [len(task.fragments) for task in plan.tasks] == [1, 1, 31]
    ds.insert(ROWS[:5])
    ds.create_scalar_index("n", "BITMAP", name="later")
    ids = ds.to_table([], with_row_id=True)
    results = [RewriteResult.from_json(sent(task).execute(ds).json()) for task in plan.tasks]
    metrics = Compaction.commit(ds, results[::2])
    assert (metrics.fragments_removed, metrics.fragments_added, len(ds.get_fragments())) == (
        32,
        2,
        4,
    )
    check(ds.uri, pa.concat_tables([LIVE, ROWS[:3000], ROWS[:5]]))
    assert not ds.has_stable_row_ids or ds.to_table([], with_row_id=True) == ids
    with pytest.raises(pennon.commit.CommitConflictError):
        Compaction.commit(ds, results[:1])


def test_the_operations_on_metadata(ds):
    first = ds.version
    [old] = ds.read_transaction(first).operation.new_indices
    parts = [
        ds.create_index_uncommitted("id", "BTREE", "by_id", fragment_ids=ids)
        for ids in ([0], [1, 2])
    ]
    ds = commit(ds, Op.CreateIndex(parts, [old]), ds.version)
    assert [
        (index.name, index.num_rows_indexed) for index in lance.dataset(ds.uri).describe_indices()
    ] == [("by_id", len(LIVE))]
    maps = Op.UpdateMap({"a": "1"}), Op.UpdateMap({"b": "2"}), None, {1: Op.UpdateMap({"c": "3"})}
    ds = commit(ds, Op.UpdateConfig(*maps), ds.version)
    theirs = lance.dataset(ds.uri)
    assert (theirs.config(), theirs.metadata, theirs.schema[1].metadata) == (
        {"a": "1"},
        {"b": "2"},
        {b"c": b"3"},
    )
    assert ds.read_transaction(ds.version).operation == Op.UpdateConfig(*maps)
    schema = pa.schema([pa.field("id", pa.int64(), False), ("count", pa.int64())])
    commit(ds, Op.Project(pennon.schema.LanceSchema.from_pyarrow(schema)), ds.version)
    check(ds.uri, pa.table(LIVE.columns[:2], schema=schema))
    commit(ds.uri, Op.Restore(first))
    check(ds.uri, LIVE)


@pytest.mark.parametrize("writer", [pennon, lance])
def test_transactions_are_read_as_pylance_reads_them(tmp_path, writer):
    options = {"commit_message": "first", "transaction_properties": {"job": "7"}}
    options["auto_cleanup_options"] = {"interval": 50, "older_than_seconds": 3600}
    ds = writer.write_dataset(ROWS[:100], tmp_path, max_rows_per_file=30, **options)
    ds.insert(ROWS[100:110])
    ds.delete("id < 40")
    ds.update({"n": "0"}, "id = 50")
    ds.add_columns({"more": "id"})
    ds.drop_columns(["more"])
    ds.update_config({"a": "b"})
    ds.create_scalar_index("id", "BTREE")
    ds.checkout_version(2).restore()
    ds.checkout_latest()
    ds.optimize.compact_files()

    def plain(value):
        if hasattr(value, "to_json"):
            return json.loads(json.dumps(value.to_json()))
        if hasattr(value, "to_pyarrow"):
            return value.to_pyarrow()
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if type(value).__name__ == "Index":
            return str(value.uuid), value.name, set(value.fragment_ids)
        if not hasattr(value, "__dataclass_fields__"):
            return value
        skipped = ("fields_for_preserving_frag_bitmap",)
        return type(value).__name__, {
            k: plain(v) for k, v in vars(value).items() if k not in skipped
        }

    ours, theirs = (engine.dataset(tmp_path).get_transactions(99) for engine in (pennon, lance))
    for own, other in zip(ours, theirs, strict=True):
        if not isinstance(own.operation, Op.Other):
            assert plain(own) == plain(other)
    assert ours[-1].transaction_properties == {"job": "7", "__lance_commit_message": "first"}
    assert pennon.dataset(tmp_path, 3).get_transactions(2) == ours[-3:-1]


def test_appends_are_committed_together(tmp_path):
    ds = pennon.write_dataset(ROWS[:10], tmp_path)
    parts = [write_fragments(ROWS[at : at + 10], ds, return_transaction=True) for at in (10, 20)]
    parts[0].operation.fragments[0].metadata["worker"] = "a"
    result = pennon.LanceDataset.commit_batch(ds, parts, commit_timeout=timedelta(seconds=5))
    assert (result["dataset"].version, len(result["merged"].operation.fragments)) == (2, 2)
    assert lance.dataset(tmp_path).get_fragment(1).metadata.metadata == {"worker": "a"}
    check(tmp_path, ROWS[:30])
    with pytest.raises(UnsupportedError, match="only appends"):
        pennon.LanceDataset.commit_batch(ds, [pennon.Transaction(1, Op.Restore(1))])


def test_an_overwrite_may_keep_fragments_and_refuse_rivals(tmp_path):
    ds = pennon.write_dataset(
        ROWS[:30], tmp_path, max_rows_per_file=10, enable_v2_manifest_paths=False
    )
    ds.drop_columns(["n"])
    ds.alter_columns({"path": "text", "name": "words"})
    overwrite = Op.Overwrite(ds.lance_schema, [part.metadata for part in ds.get_fragments()[1:]])
    ds.update_config({"a": "b"})
    with pytest.raises(pennon.commit.CommitConflictError):
        commit(ds, overwrite, 3, max_retries=0)
    commit(ds, overwrite, 4, max_retries=0)
    check(tmp_path, ROWS[10:30].drop_columns("n").rename_columns(["id", "words"]))
    assert (tmp_path / "_versions" / "5.manifest").exists()


def test_an_append_may_be_of_another_file_version(tmp_path):
    pennon.write_dataset(ROWS[:70_000], tmp_path / "plain", data_storage_version="2.1")
    for version, rows in (("2.0", ROWS[70_000:90_000]), ("2.2", ROWS[90_000:])):
        ds = pennon.write_dataset(
            rows, tmp_path / "plain", mode="append", data_storage_version=version
        )
    assert [part.data_files()[0].file_minor_version for part in ds.get_fragments()] == [1, 0, 2]
    assert ds.data_storage_version == "2.1"
    check(ds.uri, ROWS)
    blobs = pa.table({"body": pennon.blob_array([b"a"])})
    with pytest.raises(InvalidInputError, match="body"):
        pennon.write_dataset(blobs, tmp_path / "blobs").insert(blobs, data_storage_version="2.1")


def test_the_command_keeps_and_shows_a_message(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pennon", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    (tmp_path / "rows.csv").write_text("id\n1\n")
    run("import", "rows.csv", "table", "--message", "From \x1b[2Jthe shop")
    [kept] = lance.dataset(tmp_path / "table").read_transaction(1).transaction_properties.values()
    assert (
        json.loads(run("versions", "table", "--json"))["message"] == kept == "From \x1b[2Jthe shop"
    )
    assert "the shop" in run("versions", "table") and "\x1b" not in run("versions", "table")
