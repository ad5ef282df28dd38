"""Reading and writing under pylance's names gives what pylance gives."""

import copy
import json
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon
from pennon.fragment import write_fragments

TABLE = pa.table(
    {
        "id": range(100),
        "name": [None if row % 9 == 0 else f"row {row}" for row in range(100)],
        "point": [{"x": row / 2, "y": -row} for row in range(100)],
    }
)


@pytest.fixture
def ds(tmp_path):
    ds = pennon.write_dataset(TABLE, tmp_path, max_rows_per_file=30)
    ds.delete("id IN (4, 31, 32)")
    return ds


CALLS = [
    "ds.version, ds.latest_version, ds.schema, ds.count_rows(), len(ds), ds.data_storage_version",
    "ds.count_rows('id < 40'), ds.count_rows(pc.field('id') < 40), ds.has_stable_row_ids",
    "ds.to_table()",
    "ds.to_table(['point', 'id'], 'id > 10', 20, 5)",
    "ds.to_table(columns=['point.x'], offset=95)",
    "ds.to_table(columns={'twice': 'id * 2'}, limit=0)",
    "ds.to_table(columns=['id'], with_row_id=True, with_row_address=True)",
    "ds.to_table(columns=[], with_row_id=True, filter='name IS NULL')",
    "ds.to_table(batch_readahead=2, scan_in_order=True, nearest=None, use_stats=False)",
    "pa.Table.from_batches(ds.to_batches(columns=['id'], batch_size=7))",
    "[len(b) for b in ds.to_batches(batch_size=40, strict_batch_size=True)]",
    "ds.head(3), ds.head(2, columns=['id'], filter='id > 50'), ds.slice(28, 33)",
    "ds.take([96, 0, 4, 4]), ds.take([]), ds.take([1], columns=['name'])",
    "ds.take(np.array([5, 2], 'i4')), ds.take(pa.array([5, 2])), ds.take(range(3))",
    "ds.take([3], ['point.y', 'id']), ds._take_rows([3], ['point.y']), ds.take([3], ['_rowid'])",
    "ds.take([3], columns={'next': 'id + 1'})",
    "ds._take_rows([1 << 32, 3], ['id'])",
    "(s := ds.scanner(['id'], 'id < 9')).projected_schema, s.count_rows(), s.head(2)",
    "ds.scanner(limit=5).to_reader().read_all(), ds.scanner().dataset_schema",
    "ds.scanner(fragments=ds.get_fragments()[1:3]).to_table()",
    "[(f.count_rows(), f.physical_rows, f.num_deletions) for f in ds.get_fragments()]",
    "(f := ds.get_fragment(1)).to_table(['id'], 'id < 40'), f.take([1, 0]), f.head(2), f.schema",
    "[file.path for file in ds.get_fragment(2).data_files()], ds.get_fragment(9)",
    "ds.to_pandas(columns=['id', 'name'], limit=3).to_dict()",
    "ds.checkout_version(1).count_rows(), ds.stats.dataset_stats()",
    "engine.dataset(ds.uri, default_scan_options={'with_row_id': True}).schema",
    "engine.dataset(ds.uri, default_scan_options={'columns': ['id']}).to_table(limit=2)",
]


@pytest.mark.parametrize("call", CALLS)
def test_results_are_those_of_pylance(call, ds):
    ours, theirs = (
        eval(call, {"np": np, "pa": pa, "pc": pc, "ds": engine.dataset(ds.uri), "engine": engine})
        for engine in (pennon, lance)
    )
    assert ours == theirs


def test_modes_of_writing(tmp_path):
    assert pennon.write_dataset(TABLE, tmp_path, mode="append").version == 1
    before = pennon.write_dataset(TABLE[:5], tmp_path, mode="append")
    after = pennon.write_dataset({"other": [1.5]}, before, mode="overwrite")
    assert (before.version, len(before), after.version) == (2, 105, 3)
    assert lance.dataset(tmp_path).to_table().to_pylist() == [{"other": 1.5}]
    before.checkout_latest()
    assert before.schema.names == ["other"]


def test_asof_picks_the_version_of_that_time(tmp_path):
    ds = pennon.write_dataset(TABLE, tmp_path)
    between = datetime.now()
    ds.insert(TABLE)
    for asof in (between, between.astimezone(timezone.utc), between.isoformat()):
        assert pennon.dataset(tmp_path, asof=asof).version == 1
    with pytest.raises(ValueError, match="2001"):
        pennon.dataset(tmp_path, asof="2001-06-01")


def test_an_expression_without_sql_is_left_to_pyarrow(ds):
    odd = (pc.bit_wise_xor(pc.field("id"), 1) < pc.field("id")) & (pc.sin(pc.field("id")) > 0)
    expected = ds.to_table().filter(odd & (pc.field("id") > 20)).select(["name"])
    scanner = ds.scanner(["name"], odd & (pc.field("id") > 20), limit=9, offset=4, batch_size=8)
    assert (scanner.to_table(), scanner.count_rows()) == (expected[4:13], 9)


def test_samples_are_distinct_rows(ds):
    random.seed(1)
    ids = ds.sample(40, ["id"])["id"].to_pylist()
    assert len(set(ids)) == 40 and ids != sorted(ids)
    random.seed(1)
    assert ds.sample(40, randomize_order=False) == TABLE.take(sorted(ids))


def test_results_outlive_the_dataset(tmp_path):
    batches = pennon.write_dataset(TABLE, tmp_path).to_batches(batch_size=10)
    first = next(batches)
    del batches
    assert pa.table(first) == TABLE[:10]


def test_copies_and_pickles_stay_at_their_version(ds):
    kept = [copy.copy(ds), copy.deepcopy(ds), pickle.loads(pickle.dumps(ds))]
    fragment = ds.get_fragment(0)
    ds.delete("true")
    assert [len(other) for other in [*kept, ds]] == [97, 97, 97, 0]
    assert pickle.loads(pickle.dumps(fragment)).count_rows() == 29


def test_io_is_counted(ds):
    ds, before = pennon.dataset(ds.uri), pennon.bytes_read_counter()
    ds.io_stats_incremental()
    ds.to_table()
    assert ds.io_stats_snapshot().read_bytes == pennon.bytes_read_counter() - before > 0
    assert ds.io_stats_incremental().read_iops > 0
    ds.count_rows()
    assert ds.io_stats_incremental().read_bytes == 0


def test_workers_write_and_a_coordinator_commits(tmp_path):
    def work(start):
        return pickle.dumps(write_fragments(TABLE[start : start + 25], tmp_path, TABLE.schema))

    with ThreadPoolExecutor() as workers:
        fragments = [f for done in workers.map(work, (0, 25, 50)) for f in pickle.loads(done)]
    with pytest.raises(ValueError, match=tmp_path.name):
        pennon.dataset(tmp_path)
    create = pennon.LanceOperation.Overwrite(TABLE.schema, fragments)
    ds = pennon.LanceDataset.commit(tmp_path, create)
    sent = json.dumps(pennon.LanceFragment.create(tmp_path, TABLE[75:]).to_json())
    last = pennon.FragmentMetadata.from_json(sent)
    assert last.num_rows == 25 and (tmp_path / "data" / last.files[0].path).exists()
    append = pennon.LanceOperation.Append([last])
    assert pennon.LanceDataset.commit(ds, append, read_version=ds.version).version == 2
    assert lance.dataset(tmp_path).to_table() == TABLE


def test_fragments_written_before_an_overwrite_conflict_with_it(ds):
    append = pennon.LanceOperation.Append(write_fragments(TABLE, ds))
    pennon.write_dataset(TABLE[:1], ds.uri, mode="overwrite")
    with pytest.raises(pennon.commit.CommitConflictError):
        pennon.LanceDataset.commit(ds.uri, append, read_version=ds.version)
    assert len(pennon.dataset(ds.uri)) == 1


def test_users_text_is_escaped_in_both_views(tmp_path):
    table = {"<b>\x1b[2J": ["<script>alert(1)</script>"], "v": [list(range(1000))], "t": [None]}
    ds = pennon.write_dataset(table, tmp_path / "a&b")
    assert "version 1, 1 row" in repr(ds) and r"<b>\x1b[2J: string" in repr(ds)
    html = ds._repr_html_()
    assert "&lt;script&gt;alert(1)" in html and "a&amp;b" in html and "1,000 items" in html
    assert not any(raw in html for raw in ("<script", "<b>", "\x1b"))


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, pennon; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pennon" in loaded and not {"pyarrow", "numpy", "pandas"} & set(loaded)


def test_every_public_name_resolves():
    from pennon.dataset import LanceDataset

    assert callable(pennon.dataset) and LanceDataset is pennon.LanceDataset
    assert all(hasattr(pennon, name) for name in pennon.__all__)
