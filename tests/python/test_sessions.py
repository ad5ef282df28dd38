"""What datasets share through a session, and what they never do."""

import multiprocessing
import pickle
import shutil

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata
from servers import BUCKET, Proxy, s3_options, s3_server

import pennon
from pennon.errors import PennonError, UnsupportedError

ROWS = 100_000


def rows(first=0):
    return pa.table({"id": np.arange(first, first + ROWS)})


def reads(ds):
    before = ds.io_stats_snapshot().read_iops
    assert ds.to_table(filter="id = 70001")["id"].to_pylist() == [70_001]
    return ds.io_stats_snapshot().read_iops - before


def test_a_session_carries_what_was_read_to_the_next_open(tmp_path):
    session = pennon.Session()
    ds = pennon.write_dataset(rows(), tmp_path, max_rows_per_file=10_000, session=session)
    cold, warm = reads(ds), reads(ds)
    assert ds.session().is_same_as(session) and session.size_bytes() > 0
    assert reads(pennon.dataset(tmp_path, session=ds.session())) == warm < cold / 4
    assert reads(pennon.dataset(tmp_path)) == cold
    assert reads(pennon.dataset(tmp_path, session=lance.Session())) == cold
    assert reads(pennon.dataset(tmp_path, session=pickle.loads(pickle.dumps(session)))) == cold


def test_its_size_stays_within_what_was_asked(tmp_path):
    pennon.write_dataset(rows(), tmp_path, max_rows_per_file=500)
    small = pennon.Session(index_cache_size_bytes=20_000, metadata_cache_size_bytes=30_000)
    large, picks = pennon.Session(), np.random.default_rng(1).permutation(ROWS)[:5000]
    for session in small, large:
        assert pennon.dataset(tmp_path, session=session).take(picks) == rows().take(picks)
    assert 30_000 < small.size_bytes() <= 50_000 < large.size_bytes()


def make_with_a_fixed_name(folder, first):
    """As a pipeline does that names its own files."""
    shutil.rmtree(folder, ignore_errors=True)
    table = rows(first)
    with LanceFileWriter(str(folder / "data" / "part-0.lance"), version="2.1") as writer:
        writer.write_batch(table)
    file = DataFile("part-0.lance", [0], [0], 2, 1)
    overwrite = lance.LanceOperation.Overwrite(table.schema, [FragmentMetadata(0, [file], ROWS)])
    lance.LanceDataset.commit(str(folder), overwrite)


def test_a_table_that_is_made_again_gives_its_own_rows(tmp_path):
    folder, session = tmp_path / "table", pennon.Session()
    make_with_a_fixed_name(folder, 0)
    kept = pennon.dataset(folder, session=session)
    for first in 0, 1 << 20, 1 << 21:
        make_with_a_fixed_name(folder, first)
        kept.checkout_latest()
        for ds in kept, pennon.dataset(folder, session=session):
            assert ds.take([5])["id"].to_pylist() == [first + 5]
            assert ds.to_table() == rows(first)


@pytest.mark.parametrize("source", ["options", "environment"])
def test_other_credentials_are_served_nothing(source, monkeypatch):
    uri, session = f"s3://{BUCKET}/private.lance", pennon.Session()
    with s3_server() as port, Proxy(port) as proxy:

        def read_as(key):
            options = s3_options(proxy.port, aws_access_key_id=key)
            if source == "environment":
                for name in "aws_access_key_id", "aws_secret_access_key":
                    monkeypatch.setenv(name.upper(), options.pop(name))
            return pennon.dataset(uri, storage_options=options, session=session).to_table()

        # So small that opening its file reads it whole.
        table = pa.table({"secret": [1, 2, 3]})
        pennon.write_dataset(table, uri, storage_options=s3_options(proxy.port))
        assert read_as("owner") == table
        proxy.fail((403, b""), lambda request: "/data/" in request.path, times=100)
        assert read_as("owner") == table
        with pytest.raises(PennonError):
            read_as("stranger")


def take_in_child(path, session, results):
    results.put(pennon.dataset(path, session=session).take([7])["id"].to_pylist())


def test_a_forked_child_can_use_its_parents_session(tmp_path):
    session, context = pennon.Session(), multiprocessing.get_context("fork")
    reads(pennon.write_dataset(rows(), tmp_path, session=session))
    results = context.Queue()
    child = context.Process(target=take_in_child, args=(tmp_path, session, results))
    child.start()
    assert results.get(timeout=60) == [7]
    child.join()


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(TypeError, match=r"pennon\.Session"):
        pennon.write_dataset(rows(), tmp_path, session="shared")
    with pytest.raises(ValueError, match="at least 0"):
        pennon.Session(-1)
    with pytest.raises(UnsupportedError, match="index_cache_backend"):
        pennon.Session(index_cache_backend="moka://")
