"""Who uses indices and when, shown by plans and by the bytes that are read."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon

ROWS = 400_000
RNG = np.random.default_rng(0)
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "key": RNG.permutation(ROWS) * 2**40,
        "real": RNG.random(ROWS),
        "group": RNG.integers(0, 500, ROWS),
        "spare": RNG.integers(0, 2**60, ROWS),
    }
)
WANTED = TABLE.take([123_456])
KEY, REAL = WANTED["key"][0].as_py(), WANTED["real"][0].as_py()
COLUMN_BYTES = 8 * ROWS


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("indexed")
    ds = pennon.write_dataset(TABLE, path, max_rows_per_file=150_000)
    for column, kind in {"id": "BTREE", "key": "BTREE", "real": "BTREE", "group": "BITMAP"}.items():
        ds.create_scalar_index(column, kind)
    return path


@pytest.fixture
def ds(path):
    yield pennon.dataset(path)
    pennon.dataset(path, version=5).restore()


def bytes_read(call):
    before = pennon.bytes_read_counter()
    call()
    return pennon.bytes_read_counter() - before


def upsert(ds, on, use_index=True):
    merge = ds.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()
    return merge.use_index(use_index).execute(WANTED)["num_updated_rows"]


CALLS = {
    "scan": lambda ds: len(ds.to_table(filter=f"key = {KEY}")),
    "expression": lambda ds: len(ds.to_table(filter=pc.field("key").isin([KEY, 5]))),
    "count": lambda ds: ds.count_rows(f"NOT (key < {KEY} OR key > {KEY})"),
    "fragment": lambda ds: len(ds.get_fragment(0).to_table(filter=f"key = {KEY}")),
    "delete": lambda ds: ds.delete(f"key = {KEY}")["num_deleted_rows"],
    "update": lambda ds: ds.update({"spare": "0"}, f"key = {KEY}")["num_rows_updated"],
    "merge": lambda ds: upsert(ds, "key"),
    "merge on a float": lambda ds: upsert(ds, "real"),
    "merge on two columns": lambda ds: upsert(ds, ["spare", "key"]),
    "duckdb": lambda ds: len(duckdb.sql(f"FROM ds WHERE key = {KEY}").fetchall()),
    "polars": lambda ds: len(ds.to_polars().filter(pl.col("key") == KEY).collect()),
}


@pytest.mark.parametrize("call", CALLS)
def test_one_row_is_found_without_reading_its_column(ds, call):
    found = []
    assert bytes_read(lambda: found.append(CALLS[call](ds))) < COLUMN_BYTES / 10
    assert found == [1]


@pytest.mark.parametrize(
    "call",
    [
        lambda ds: ds.to_table(filter=f"real = {REAL!r}", use_scalar_index=False),
        lambda ds: ds.to_table(filter=f"real = {REAL!r}", ignored_scalar_indices=["real_idx"]),
        lambda ds: upsert(ds, "real", use_index=False),
    ],
)
def test_indices_can_be_done_without(ds, call):
    assert bytes_read(lambda: call(ds)) > COLUMN_BYTES / 2


def test_a_count_that_indices_settle_reads_no_rows_but_the_new_ones(ds):
    ds.insert(WANTED)
    sql, chosen = (
        "group < 250 AND real < 0.01",
        (pc.field("group") < 250) & (pc.field("real") < 0.01),
    )
    assert ds.count_rows(sql) == len(TABLE.filter(chosen))
    ds.prewarm_index("group_idx")
    assert bytes_read(lambda: ds.count_rows("group < 50")) < 2000


@pytest.mark.parametrize(
    ("sql", "options", "used", "skipped"),
    [
        ("real < 0.01", {}, ["real"], []),
        ("real < 0.9", {}, [], ["real"]),
        ("real < 0.1", {"limit": 10}, [], ["real"]),
        ("group = 7 OR real < 0.001", {}, ["group", "real"], []),
        ("group = 7 OR spare = 1", {}, [], []),
        ("group = 7 AND spare = 1", {}, ["group"], []),
        ("group = 7 AND real < 0.9", {}, ["group"], ["real"]),
        # Zones find a run of a sorted column for less.
        ("id BETWEEN 1000 AND 50000", {}, [], ["id"]),
        ("id BETWEEN 1000 AND 50000", {"use_stats": False}, ["id"], []),
    ],
)
def test_the_plan_says_which_indices_are_worth_using(ds, sql, options, used, skipped):
    plan = ds.scanner(filter=sql, **options).explain_plan()
    columns = sorted(TABLE.column_names)
    assert [name for name in columns if f"@{name}_idx" in plan] == used, plan
    assert [name for name in columns if f"IndexSkipped: {name}_idx" in plan] == skipped, plan
    scanned = ds.to_table(filter=sql, use_scalar_index=False, **options)
    assert ds.to_table(filter=sql, **options) == scanned


def test_an_analysis_says_what_was_read(ds):
    report = ds.scanner(filter=f"key = {KEY}").analyze_plan()
    read = ds.io_stats_incremental()
    assert "output_rows=1," in report and "rows=1, fragments=1 of 3" in report
    assert 0 < int(report.split("bytes_read=")[1].split()[0]) <= read.read_bytes


@pytest.mark.parametrize("size", [1, 100, 5000])
def test_scattered_rows_come_in_batches_of_the_size_asked_for(ds, size):
    batches = list(ds.to_batches(filter="group < 5", batch_size=size))
    assert max(map(len, batches)) <= size
    assert pa.Table.from_batches(batches) == TABLE.filter(pc.field("group") < 5)
