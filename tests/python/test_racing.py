"""Pennon and pylance writing to one table at once, and machines that run out of things."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest

import pennon


def rows(ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "count": pa.array([0] * len(ids))})


def contents(ds):
    return sorted(zip(*ds.to_table(columns=["id", "count"]).to_pydict().values(), strict=True))


def upsert(ds, key):
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(rows([key]))


CHANGES = {
    "append": lambda ds, n: ds.insert(rows([100 + n])),
    "delete its own row": lambda ds, n: ds.delete(f"id = {20 + n}"),
    "delete 15": lambda ds, n: ds.delete("id = 15"),
    "count 15": lambda ds, n: ds.update({"count": "count + 1"}, "id = 15"),
    "count all": lambda ds, n: ds.update({"count": "count + 1"}, "id < 30"),
    "upsert": lambda ds, n: upsert(ds, 200 + n),
    "compact": lambda ds, n: ds.optimize.compact_files(target_rows_per_fragment=10),
    "add column": lambda ds, n: ds.add_columns({f"copy{n}": "id"}),
    "index": lambda ds, n: ds.create_scalar_index("count", "ZONEMAP", name=f"index{n}"),
}


@pytest.mark.parametrize("first", CHANGES)
@pytest.mark.parametrize("engines", [(pennon, lance), (lance, pennon)], ids=["pennon", "pylance"])
@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable"])
def test_a_change_from_a_stale_version_follows_the_other_librarys(stable, engines, first, tmp_path):
    """It has the effect that it would have had afterwards, or is refused as a conflict."""
    for number, second in enumerate(CHANGES):
        raced, serial = (tmp_path / f"{name}{number}" for name in ("raced", "serial"))
        for folder in (raced, serial):
            options = {"max_rows_per_file": 10, "enable_stable_row_ids": stable}
            # Compaction then rewrites the first fragment, and Pennon renumbers the others.
            pennon.write_dataset(rows(range(30)), folder, **options).delete("id < 4")
        stale = engines[1].dataset(raced)
        CHANGES[first](engines[0].dataset(raced), 0)
        CHANGES[first](pennon.dataset(serial), 0)
        try:
            CHANGES[second](stale, 1)
        except (OSError, RuntimeError) as error:
            assert "conflict" in str(error).lower(), (second, error)
            assert second in ("compact", "add column", "index") or first == "add column", second
        else:
            CHANGES[second](pennon.dataset(serial), 1)
        expected = contents(pennon.dataset(serial))
        assert contents(pennon.dataset(raced)) == contents(lance.dataset(raced)) == expected, second
        counted = sum(count > 0 for _, count in expected)
        assert lance.dataset(raced).count_rows("count > 0") == counted, second


def test_both_libraries_write_while_pennon_compacts_and_cleans(tmp_path):
    pennon.write_dataset(rows(range(100)), tmp_path)

    def append(engine, first):
        for key in range(first, first + 15):
            engine.write_dataset(rows([key]), tmp_path, mode="append")

    def delete(engine, first):
        for key in range(first, first + 10):
            engine.dataset(tmp_path).delete(f"id = {key}", conflict_retries=100)

    def count(engine, key):
        for _ in range(8):
            ds = engine.dataset(tmp_path)
            ds.update({"count": "count + 1"}, f"id = {key}", conflict_retries=100)

    jobs = [(append, pennon, 100), (append, lance, 115), (delete, pennon, 0), (delete, lance, 10)]
    jobs += [(count, pennon, 50), (count, lance, 50)]
    with ThreadPoolExecutor(len(jobs)) as threads:
        writers = [threads.submit(*job) for job in jobs]
        for writer in writers:
            with suppress(pennon.errors.RetryableConflictError):
                pennon.dataset(tmp_path).optimize.compact_files()
            pennon.dataset(tmp_path).cleanup_old_versions(retain_versions=40)
            writer.result()
    expected = [(key, 16 * (key == 50)) for key in range(20, 130)]
    assert contents(lance.dataset(tmp_path)) == expected
    pennon.dataset(tmp_path).validate()


@contextmanager
def limited(what, most):
    before = resource.getrlimit(what)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(what, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(what, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_leaves_the_table_as_it_was(tmp_path):
    ds = pennon.write_dataset(rows(range(400)), tmp_path, max_rows_per_file=4)
    before = set(tmp_path.rglob("*.*"))
    large = rows(np.random.default_rng(0).integers(0, 2**60, 50_000))
    # The first fails in its data file, and the others in the manifest.
    for change in (
        lambda: ds.insert(large),
        lambda: ds.insert(rows([1])),
        lambda: ds.delete("id=1"),
    ):
        with limited(resource.RLIMIT_FSIZE, 4000), pytest.raises(OSError, match="too large"):
            change()
        assert set(tmp_path.rglob("*.*")) == before
    ds.insert(rows([400]))
    assert contents(ds) == [(key, 0) for key in range(401)]


def test_ten_thousand_fragments_need_few_open_files(tmp_path):
    table = rows(range(20_000))
    with limited(resource.RLIMIT_NOFILE, 256):
        ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=2)
        assert len(ds.get_fragments()) == 10_000
        assert ds.to_table() == table
        picked = np.random.default_rng(0).permutation(20_000)
        assert ds.take(picked) == table.take(picked)
        ds.delete("id % 40 = 0")
        ds.optimize.compact_files()
        assert ds.cleanup_old_versions(timedelta(0)).data_files_removed == 10_000
        assert ds.to_table() == table.filter(np.arange(20_000) % 40 != 0)
