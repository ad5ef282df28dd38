"""Long jobs that add columns: blobs' bytes, checkpoints and progress."""

import sqlite3

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon
from pennon.errors import InvalidInputError
from pennon.progress import FragmentWriteProgress

IDS = np.arange(150_000)


class Stop(Exception):
    pass


@pytest.fixture
def ds(tmp_path):
    table = pennon.write_dataset({"id": IDS}, tmp_path / "table", max_rows_per_file=70_000)
    table.delete("id % 10 = 0")
    return table


def test_a_function_gets_the_bytes_of_blobs(tmp_path):
    rng = np.random.default_rng(1)
    bodies = [None if n == 1 else rng.bytes(n) for n in rng.choice([0, 1, 300, 70_000], 300)]
    bodies[7] = rng.bytes(5 << 20)
    ds = pennon.write_dataset({"body": pennon.blob_array(bodies)}, tmp_path, max_rows_per_file=110)

    def tail(name):
        return lambda batch: pa.record_batch({name: pc.binary_slice(batch["body"], -4)})

    ds.add_columns(tail("a"), ["body"], blob_handling="all_binary")
    done = [
        f.merge_columns(tail("b"), ["body"], blob_handling="all_binary") for f in ds.get_fragments()
    ]
    ds.commit(ds, pennon.LanceOperation.Merge([f for f, _ in done], done[0][1]), ds.version)
    tails = [body and body[-4:] for body in bodies]
    assert lance.dataset(tmp_path).to_table(["a", "b"]).to_pydict() == {"a": tails, "b": tails}


def failing_once(path, seen, after):
    @pennon.batch_udf(checkpoint_file=path)
    def twice(batch):
        if after and sum(seen) >= after[0]:
            raise Stop(after.pop())
        seen.append(len(batch))
        return pa.record_batch({"twice": pc.multiply(batch["id"], 2)})

    return twice


def test_a_checkpoint_spares_the_rows_that_were_done(ds, tmp_path):
    path, seen = tmp_path / "checkpoint", []
    twice = failing_once(path, seen, [80_000])
    with pytest.raises(Stop):
        ds.add_columns(twice, batch_size=9000)
    for other in ({"batch_size": 8000}, {"batch_size": 9000, "read_columns": ["id", "_rowid"]}):
        with pytest.raises(InvalidInputError, match="another table, version"):
            ds.add_columns(twice, **other)
    with pytest.raises(InvalidInputError, match="another table, version"):
        ds.checkout_version(1).add_columns(twice, batch_size=9000)
    pennon.dataset(ds.uri).add_columns(twice, batch_size=9000)
    assert sum(seen) == len(ds) and not path.exists()
    assert np.array_equal(lance.dataset(ds.uri).to_table()["twice"], IDS[IDS % 10 != 0] * 2)


def test_fragments_share_a_checkpoint(ds, tmp_path):
    seen = []
    twice = failing_once(tmp_path / "checkpoint", seen, [20_000])
    with pytest.raises(Stop):
        ds.get_fragment(1).merge_columns(twice, batch_size=9000)
    done = [part.merge_columns(twice, batch_size=9000) for part in ds.get_fragments()]
    after = ds.commit(ds, pennon.LanceOperation.Merge([f for f, _ in done], done[0][1]), ds.version)
    assert sum(seen) == after.count_rows("twice = id * 2") == len(ds)


def test_a_file_that_is_no_checkpoint_is_left_alone(ds, tmp_path):
    (tmp_path / "notes").write_text("some words " * 50)
    sqlite3.connect(tmp_path / "base").execute("CREATE TABLE mine (a)").connection.close()
    for path in (tmp_path / "notes", tmp_path / "base"):
        before = path.read_bytes()
        with pytest.raises(InvalidInputError, match="cannot be the checkpoint_file"):
            ds.add_columns(failing_once(path, [], []))
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    "job",
    [
        lambda ds, **options: ds.add_columns({"twice": "id * 2"}, **options),
        lambda ds, **options: ds.merge({"id": IDS, "twice": IDS * 2}, "id", **options),
        lambda ds, **options: ds.optimize.compact_files(**options),
    ],
    ids=["add_columns", "merge", "compact_files"],
)
def test_progress_counts_rows_and_can_stop_the_job(ds, tmp_path, job):
    def stop(done, total):
        if done == total:
            raise Stop

    files, steps = sorted(tmp_path.rglob("*")), []
    with pytest.raises(Stop):
        job(ds, progress=stop)
    assert sorted(tmp_path.rglob("*")) == files
    job(ds, progress=lambda *step: steps.append(step))
    assert len(steps) >= 3 and steps == sorted(set(steps)) and steps[-1] == (len(ds), len(ds))


def test_a_write_reports_its_own_fragments(tmp_path):
    class Notes(FragmentWriteProgress):
        def begin(self, fragment):
            begun.append(fragment.files[0].path)

        def complete(self, fragment):
            completed.append(fragment.files)

    def batches():
        pennon.write_dataset({"id": [1]}, tmp_path / "other")
        yield pa.record_batch({"id": IDS})

    begun, completed = [], []
    rows = pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())
    ds = pennon.write_dataset(rows, tmp_path / "table", max_rows_per_file=70_000, progress=Notes())
    assert completed == [part.data_files() for part in ds.get_fragments()]
    assert begun == [files[0].path for files in completed]


def test_a_constant_null_writes_no_file(ds):
    files = [part.data_files() for part in ds.get_fragments()]
    ds.add_columns(
        {"a": "CAST(NULL AS string)", "b": "arrow_cast(NULL, 'FixedSizeList(4, Float32)')"}
    )
    assert [part.data_files() for part in ds.get_fragments()] == files
    found = lance.dataset(ds.uri).to_table(["a", "b"])
    assert found.schema.types == [pa.string(), pa.list_(pa.float32(), 4)]
    assert [column.null_count for column in found] == [len(ds)] * 2
