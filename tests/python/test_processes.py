"""Threads, forks, exits and Ctrl-C."""

import faulthandler
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import pennon

ROWS = 60_000
TABLE = pa.table({"id": np.arange(ROWS), "text": [f"row {row}" for row in range(ROWS)]})


@pytest.fixture
def ds(tmp_path):
    return pennon.write_dataset(TABLE, tmp_path, max_rows_per_file=5000)


def read(ds, seed=0):
    rows = np.random.default_rng(seed).integers(0, ROWS, 500)
    assert ds.take(rows) == TABLE.take(rows)
    assert ds.to_table(filter=f"id >= {seed}") == TABLE[seed:]


def test_threads_share_a_dataset_and_an_iterator(ds):
    batches = ds.to_batches(["id"], batch_size=100)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: read(ds, seed), range(8)))
        shares = threads.map(lambda _: [batch["id"][0].as_py() for batch in batches], range(4))
        assert sorted(first for share in shares for first in share) == list(range(0, ROWS, 100))


def test_threads_that_change_one_dataset_each_see_their_own_change(ds):
    def add(id_):
        ds.insert({"id": [id_], "text": ["new"]})
        ds.delete("text = 'absent'")
        return ds.count_rows(f"id = {id_}")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(add, range(-40, 0))) == [1] * 40
    assert (ds.version, len(ds)) == (ds.latest_version, ROWS + 40)


DAEMON = """
import itertools, sys, threading, time, pennon
ds, running = pennon.dataset(sys.argv[1]), threading.Barrier(3)

def work():
    for turn in itertools.count():
        if turn == 1:
            running.wait()
        {}

for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
running.wait()
time.sleep(0.05)
"""


@pytest.mark.parametrize(
    "work",
    [
        "for _ in ds.to_batches(['id'], batch_size=100): pass",
        "for _ in ds.scanner(batch_size=1000).to_reader(): pass",
        "ds.to_table(filter='id > 5'), ds.take(range(0, 60000, 7))",
        "ds.insert(batch for batch in ds.to_batches(limit=5000, batch_size=100))",
    ],
)
def test_the_interpreter_exits_while_daemon_threads_work(ds, work):
    for _ in range(4):
        command = [sys.executable, "-c", DAEMON.format(work), ds.uri]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, "")
    ds.validate()


def read_and_write(ds, folder):
    faulthandler.dump_traceback_later(50)
    read(ds)
    read(pennon.write_dataset(ds, folder))


def run_child(method, ds, folder):
    child = multiprocessing.get_context(method).Process(target=read_and_write, args=(ds, folder))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_spawned_child_gets_the_dataset(ds, tmp_path_factory):
    run_child("spawn", ds, tmp_path_factory.mktemp("child"))


def test_forked_children_work_while_the_parents_threads_read(ds, tmp_path_factory):
    done = threading.Event()

    def keep_reading(reopen):
        while not done.is_set():
            table = pennon.dataset(ds.uri) if reopen else ds
            assert len(table.to_table()) == ROWS and len(table.take([5, ROWS - 1])) == 2

    with ThreadPoolExecutor() as threads:
        readers = [threads.submit(keep_reading, reopen) for reopen in (False, True)]
        try:
            for _ in range(8):
                run_child("fork", ds, tmp_path_factory.mktemp("child"))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]


def test_a_table_made_again_at_the_same_path_is_read_afresh(ds, tmp_path):
    read(ds)
    shutil.rmtree(tmp_path)
    pennon.write_dataset({"id": ["other"]}, tmp_path)
    assert pennon.dataset(tmp_path).to_table().to_pylist() == [{"id": "other"}]


def interrupt_when(condition):
    """Presses Ctrl-C from another thread, which can run only if the GIL has been released."""

    def watch():
        while not condition():
            if done.wait(0.001):
                return
        os.kill(os.getpid(), signal.SIGINT)

    done = threading.Event()
    threading.Thread(target=watch).start()
    return done


@pytest.fixture
def ctrl_c(interruptible):
    watchers = []
    yield lambda condition: watchers.append(interrupt_when(condition))
    for done in watchers:
        done.set()


def test_ctrl_c_stops_a_write_within_one_batch(ds, tmp_path, ctrl_c):
    files = set((tmp_path / "data").iterdir())
    ctrl_c(lambda: len(os.listdir(tmp_path / "data")) > len(files))
    with pytest.raises(KeyboardInterrupt):
        ds.insert(TABLE.to_batches()[0], max_rows_per_file=1)
    assert ds.io_stats_snapshot().write_iops < ROWS / 2
    assert (ds.latest_version, set((tmp_path / "data").iterdir())) == (1, files)


def test_ctrl_c_stops_a_scan(ds, ctrl_c):
    def scan(repeats):
        ds.to_table(filter="text LIKE '%x%'", fragments=ds.get_fragments() * repeats)
        return ds.io_stats_incremental().read_bytes

    scan(1)
    once = scan(1)
    ctrl_c(lambda: ds.io_stats_snapshot().read_bytes > once)
    with pytest.raises(KeyboardInterrupt):
        scan(5000)
    assert ds.io_stats_snapshot().read_bytes < once * 2500
