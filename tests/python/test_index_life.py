"""Making, listing, updating and dropping indices, alone and beside other writers."""

import dataclasses
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest
from index_cases import COLUMNS, SERVED, assert_indexed_equals_scanned, create_indices, ids, used
from index_cases import rows as all_kinds

import pennon
from pennon.errors import CorruptionError, InvalidInputError, UnsupportedError
from pennon.indices import IndexConfig

each_id_kind = pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])


def rows(start, stop):
    numbers = np.arange(start, stop)
    return pa.table({"id": numbers, "key": numbers * 7919 % 1_000_003, "text": numbers.astype(str)})


def table(path, count=3000, per_file=1000, **options):
    return pennon.write_dataset(rows(0, count), path, max_rows_per_file=per_file, **options)


def coverage(ds):
    return [sorted(segment["fragment_ids"]) for segment in ds.list_indices()]


def segment_rows(ds):
    return ds.stats.index_stats("key_idx")["num_indexed_rows_per_delta"]


def assert_keys_are_found(path):
    sql = "key < 3000 OR key = 7919"
    scanned = ids(pennon.dataset(path), sql, use_scalar_index=False)
    assert np.array_equal(ids(pennon.dataset(path), sql), scanned)
    assert sorted(ids(lance.dataset(path), sql)) == sorted(scanned)


@pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "pylance"])
def test_indices_are_described_as_pylance_describes_them(builder, tmp_path):
    ds = builder.write_dataset(all_kinds(range(5000)), tmp_path, max_rows_per_file=2000)
    assert not pennon.dataset(tmp_path).has_index
    create_indices(ds)
    ds.insert(all_kinds(range(5000, 5100)))
    ds.delete("id < 2000 OR id % 9 = 0")
    ours, theirs = pennon.dataset(tmp_path), lance.dataset(tmp_path)
    assert ours.has_index
    listed = [s | {"fragment_ids": set(s["fragment_ids"])} for s in theirs.list_indices()]
    assert ours.list_indices() == sorted(listed, key=lambda segment: segment["version"])
    described = {index.name: index for index in theirs.describe_indices()}
    for index in ours.describe_indices():
        own, other = dataclasses.asdict(index), described.pop(index.name)
        for segment, twin in zip(own.pop("segments"), other.segments, strict=True):
            assert segment.pop("fragment_ids") == set(twin.fragment_ids)
            assert segment == {name: getattr(twin, name) for name in segment}
        assert own == {name: getattr(other, name) for name in own}
        stats, expected = (ds.stats.index_stats(index.name) for ds in (ours, theirs))
        assert stats == expected
    assert not described


@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_mistakes_raise_what_they_do_in_pylance(engine, tmp_path):
    ds = engine.write_dataset(all_kinds(range(10)), tmp_path)
    ds.create_scalar_index("key", "BTREE")
    create = ds.create_scalar_index
    for error, text, call in [
        (RuntimeError, "already exists", lambda: create("key", "BTREE", replace=False)),
        (RuntimeError, "already exists", lambda: create("id", "BTREE", "key_idx")),
        (KeyError, "nothing", lambda: create("nothing", "BTREE")),
        (TypeError, "id", lambda: create("id", "NGRAM")),
        (TypeError, "key", lambda: create("key", "LABEL_LIST")),
        (TypeError, "labels", lambda: create("labels", "BTREE")),
        (NotImplementedError, "HEAP", lambda: create("key", "HEAP")),
        (ValueError, "create_index_uncommitted", lambda: create("key", "BTREE", fragment_ids=[0])),
        (RuntimeError, "nothing", lambda: ds.drop_index("nothing")),
        (KeyError, "nothing", lambda: ds.stats.index_stats("nothing")),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert ds.latest_version == 2
    assert len(list(tmp_path.glob("_indices/*"))) == 1


@pytest.mark.parametrize(
    ("index_type", "options", "text"),
    [
        (IndexConfig("btree", {"zone_size": 0}), {}, "1 to"),
        (IndexConfig("btree", {"zone_size": -1}), {}, "zone_size"),
        (IndexConfig("bitmap", {"zone_size": 9}), {}, "zone_size"),
        (IndexConfig("bloomfilter", {"probability": 1.0}), {}, "between 0 and 1"),
        ("BTREE", {"name": "__lance_frag_reuse"}, "another name"),
        ("BTREE", {"with_position": True}, "with_position"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(index_type, options, text, tmp_path):
    ds = table(tmp_path)
    with pytest.raises(ValueError, match=text):
        ds.create_scalar_index("key", index_type, **options)
    assert ds.latest_version == 1


def test_names_replacement_dropping_and_cleanup(tmp_path):
    ds = table(tmp_path)
    for kind in ["BTREE", "BITMAP", "BTREE", "BLOOMFILTER", "BITMAP"]:
        ds.create_scalar_index("key", kind)
    kinds = {index.name: index.index_type for index in ds.describe_indices()}
    assert kinds == {"key_idx": "BTree", "key_idx_2": "Bitmap", "key_idx_3": "BloomFilter"}
    ds.drop_index("key_idx_2")
    ds.cleanup_old_versions(timedelta(0))
    kept = {segment["uuid"] for segment in lance.dataset(tmp_path).list_indices()}
    assert len(kept) == 2
    assert {path.parent.name for path in tmp_path.glob("_indices/*/*")} == kept
    assert_keys_are_found(tmp_path)


@pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "pylance"])
@pytest.mark.parametrize("filler", [pennon, lance], ids=["pennon", "pylance"])
@pytest.mark.parametrize("count", [0, 500])
def test_an_index_of_no_rows_is_filled_later(builder, filler, count, tmp_path):
    ds = builder.write_dataset(all_kinds(range(500))[:count], tmp_path)
    for column, kind in COLUMNS.items():
        ds.create_scalar_index(column, kind, train=not count)
    assert {index.num_rows_indexed for index in pennon.dataset(tmp_path).describe_indices()} == {0}
    assert_indexed_equals_scanned(pennon.dataset(tmp_path), lance.dataset(tmp_path))
    ds.insert(all_kinds(range(500, 900)))
    filler.dataset(tmp_path).optimize.optimize_indices()
    ds = pennon.dataset(tmp_path)
    assert {index.num_rows_indexed for index in ds.describe_indices()} == {count + 400}
    assert_indexed_equals_scanned(ds, lance.dataset(tmp_path))


def test_the_work_of_an_update_follows_the_new_rows(tmp_path):
    ds = table(tmp_path, 300_000, 100_000)
    ds.create_scalar_index("key", IndexConfig("btree", {"zone_size": 1000}))
    whole = ds.io_stats_incremental().written_bytes
    for start in range(300_000, 303_000, 1000):
        ds.insert(rows(start, start + 1000))
        ds.io_stats_incremental()
        ds.optimize.optimize_indices()
        assert ds.io_stats_incremental().written_bytes < whole / 50
    assert segment_rows(ds) == [300_000, 3000]
    assert ds.stats.index_stats("key_idx")["segments"][1]["num_pages"] == 3
    version = ds.version
    ds.optimize.optimize_indices()
    assert ds.version == version

    ds.insert(rows(303_000, 303_500), max_rows_per_file=200)
    ds.optimize.optimize_indices(num_indices_to_merge=0, max_rows_per_segment=400)
    assert segment_rows(ds) == [300_000, 3000, 400, 100]
    assert_keys_are_found(tmp_path)
    ds.optimize.compact_files(target_rows_per_fragment=100_000)
    assert segment_rows(ds) == [300_000, 3500]
    ds.optimize.optimize_indices(num_indices_to_merge=2, index_names=["key_idx"])
    assert segment_rows(ds) == [303_500]
    assert_keys_are_found(tmp_path)


@each_id_kind
def test_compaction_keeps_the_order_and_the_coverage_of_later_fragments(stable, tmp_path):
    ds = table(tmp_path, 200_000, 50_000, enable_stable_row_ids=stable)
    ds.create_scalar_index("key", "BTREE")
    ds.delete("id >= 50000 AND id < 70000 OR id = 199999")
    before, version = ds.to_table(), ds.version
    assert ds.optimize.compact_files(target_rows_per_fragment=50_000).fragments_removed == 1
    assert (ds.to_table(), ds.version) == (before, version + 1)
    assert sum(segment_rows(ds)) == len(before)
    assert_keys_are_found(tmp_path)


@each_id_kind
def test_an_index_that_cannot_be_built_is_skipped_listed_and_kept_right(stable, tmp_path):
    table(tmp_path, enable_stable_row_ids=stable)
    lance.dataset(tmp_path).create_scalar_index("text", "INVERTED", analyzer="code")
    ds = pennon.dataset(tmp_path)
    assert "IndexSkipped: text_idx" in ds.scanner(filter="text = '5'").explain_plan()
    assert [index.index_type for index in ds.describe_indices()] == ["Inverted"]
    ds.insert(rows(3000, 3010))
    with pytest.warns(UserWarning, match="text_idx.*code"):
        ds.optimize.optimize_indices()
    with pytest.raises(UnsupportedError, match="code"):
        ds.optimize.optimize_indices(index_names=["text_idx"])
    ds.delete("id < 500")
    ds.optimize.compact_files(target_rows_per_fragment=1000)
    # Without stable ids it loses the rewritten rows, and those move behind the ones that it pins.
    assert ds.stats.index_stats("text_idx")["num_indexed_rows"] == (2500 if stable else 2000)
    assert ds.take([0])["id"][0].as_py() == (500 if stable else 1000)
    found = lance.dataset(tmp_path).to_table(["id", "_score"], full_text_query="5 777 2999 3005")
    assert sorted(found["id"].to_pylist()) == [777, 2999, 3005]
    ds.drop_index("text_idx")
    assert not lance.dataset(tmp_path).has_index


@each_id_kind
@pytest.mark.parametrize("column", ["key", "colour", "labels", "text", "serial", "day"])
@pytest.mark.parametrize("worker", [pennon, lance], ids=["pennon", "pylance"])
def test_workers_build_segments_that_are_committed_together(worker, column, stable, tmp_path):
    options = {"max_rows_per_file": 1000, "enable_stable_row_ids": stable}
    ds, name = pennon.write_dataset(all_kinds(range(4000)), tmp_path, **options), f"{column}_idx"

    def work(fragment):
        own = worker.dataset(tmp_path)
        return own.create_index_uncommitted(column, COLUMNS[column], fragment_ids=[fragment])

    segments = [pickle.loads(pickle.dumps(work(fragment))) for fragment in range(4)]
    assert not ds.checkout_version(ds.latest_version).has_index
    merged = ds.merge_existing_index_segments(segments[1:3])
    assert ds.commit_existing_index_segments(name, column, [segments[0], merged]) is ds
    ds.commit_existing_index_segments(name, column, segments[3:])
    assert coverage(ds) == coverage(lance.dataset(tmp_path)) == [[0], [1, 2], [3]]
    assert used(ds, column)
    assert_indexed_equals_scanned(ds, lance.dataset(tmp_path))


def test_segments_are_checked_before_they_are_committed(tmp_path):
    ds = table(tmp_path)

    def build(fragments, column="key", kind="BTREE"):
        return ds.create_index_uncommitted(column, kind, replace=True, fragment_ids=fragments)

    first, both = build([0]), build([0, 1])
    ds.commit_existing_index_segments("key_idx", "key", [both])
    gone = dataclasses.replace(build([2]), uuid="00000000-0000-4000-8000-000000000000")
    for error, text, segments in [
        (InvalidInputError, "at least one", []),
        (InvalidInputError, "overlaps", [first, build([0, 1])]),
        (InvalidInputError, "without covering its fragment 1", [first]),
        (InvalidInputError, "not of the column", [build([2], "id")]),
        (InvalidInputError, "another kind", [first, build([1], kind="BITMAP")]),
        (InvalidInputError, "names a fragment", [dataclasses.replace(first, fragment_ids={9})]),
        (CorruptionError, "page_lookup", [gone]),
    ]:
        with pytest.raises(error, match=text):
            ds.commit_existing_index_segments("key_idx", "key", segments)
    with pytest.raises(InvalidInputError, match="no fragment 7"):
        build([7])
    assert ds.latest_version == 2


def test_a_segment_does_not_cover_what_has_changed_since_it_was_built(tmp_path):
    ds = table(tmp_path)
    ds.delete("id = 1")
    segment = ds.create_index_uncommitted("key", "BTREE")
    ds.checkout_version(1).restore()
    ds = pennon.dataset(tmp_path)
    for changed in ({"id": [1500], "key": [1]}, {"id": [2500], "text": ["new"]}):
        merge = ds.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
        merge.execute(pa.table(changed))
    ds.commit_existing_index_segments("key_idx", "key", [segment])
    assert coverage(ds) == [[2]]
    assert_keys_are_found(tmp_path)


RIVALS = {
    "append": lambda ds: ds.insert(rows(3000, 3100)),
    "delete": lambda ds: ds.delete("id % 2 = 0"),
    "update": lambda ds: ds.update({"key": "id % 9"}, "id % 10 = 0"),
    "update every row": lambda ds: ds.update({"key": "id"}),
    "compact": lambda ds: ds.optimize.compact_files(),
    "index another column": lambda ds: ds.create_scalar_index("id", "BTREE"),
}


@each_id_kind
@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_a_build_may_race_with_a_writer(engine, rival, stable, tmp_path):
    def meddle(event):
        if (event.event, event.stage) == ("complete", "load_data"):
            RIVALS[rival](engine.dataset(tmp_path))

    ds = table(tmp_path, enable_stable_row_ids=stable)
    ds.create_scalar_index("key", "BTREE", progress_callback=meddle)
    assert ds.version > 2
    assert_keys_are_found(tmp_path)
    stale = pennon.dataset(tmp_path)
    stale.insert(rows(4000, 4010))
    RIVALS[rival](engine.dataset(tmp_path))
    stale.optimize.optimize_indices()
    assert_keys_are_found(tmp_path)


def test_compaction_and_updates_of_an_index_keep_up_with_steady_appends(tmp_path):
    table(tmp_path, 60_000, 10_000).create_scalar_index("key", "BTREE")
    done = threading.Event()

    def append():
        end = 60_000
        while not done.wait(0.05):
            pennon.write_dataset(rows(end, end := end + 5), tmp_path, mode="append")
        return end

    with ThreadPoolExecutor(1) as threads:
        appended = threads.submit(append)
        try:
            for _ in range(2):
                pennon.dataset(tmp_path).optimize.compact_files()
                pennon.dataset(tmp_path).optimize.optimize_indices()
        finally:
            done.set()
    ds = pennon.dataset(tmp_path)
    assert ds.to_table() == rows(0, appended.result())
    assert sum(segment_rows(ds)) >= ds.get_fragments()[0].count_rows() >= 60_000
    assert_keys_are_found(tmp_path)
    ds.cleanup_old_versions(timedelta(0))
    assert {path.parent.name for path in tmp_path.glob("_indices/*/*")} == {
        segment["uuid"] for segment in ds.list_indices()
    }


def test_progress_is_reported(tmp_path):
    events = []
    table(tmp_path, 200_000, 100_000).create_scalar_index(
        "key", "BTREE", progress_callback=events.append
    )
    for stage in ("load_data", "write_index"):
        own = [event for event in events if event.stage == stage]
        assert [own[0].event, own[1].event, own[-1].event] == ["start", "progress", "complete"]
        fractions = [event.fraction for event in own]
        assert fractions == sorted(fractions) and 0 < fractions[1] < fractions[-1] == 1


@pytest.mark.parametrize("stage", ["load_data", "write_index"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_build_that_is_stopped_leaves_nothing(error, stage, tmp_path, interruptible):
    def stop(event):
        if (event.stage, event.event) == (stage, "progress"):
            return os.kill(os.getpid(), signal.SIGINT) if error is KeyboardInterrupt else 1 / 0

    ds = table(tmp_path, 200_000, 100_000)
    with pytest.raises(error):
        ds.create_scalar_index("key", "BTREE", progress_callback=stop, memory_limit=1)
    assert ds.latest_version == 1
    assert not list(tmp_path.glob("_indices/*"))


@pytest.mark.parametrize("column", ["key", "colour", "labels", "text", "serial"])
def test_a_prewarmed_index_is_not_read_again(column, tmp_path):
    ds = pennon.write_dataset(all_kinds(range(10_000)), tmp_path)
    ds.create_scalar_index(column, COLUMNS[column])
    ds = pennon.dataset(tmp_path)
    ds.prewarm_index(f"{column}_idx")
    ds.io_stats_incremental()
    ds.scanner(filter=SERVED[column]).explain_plan()
    assert ds.io_stats_incremental().read_iops == 0
