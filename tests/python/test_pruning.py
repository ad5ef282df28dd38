"""Zone maps pass between Pennon and pylance, and skipping rows never changes a result."""

import datetime
import decimal

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon

ROWS = 40_000
LONG = "é" * 200


def clustered():
    """Rising columns, with whole zones of nulls and of NaN and a few strays of each."""
    n = np.arange(ROWS)
    absent = (n % 1013 == 0) | ((n >= 8192) & (n < 16384))
    real = np.where((n % 9973 == 5) | ((n >= 20_000) & (n < 28_192)), np.nan, n - 3.0)
    real[30_001] = -np.nan
    day = datetime.date(2000, 1, 1)
    inner = pa.StructArray.from_arrays([pa.array(n)], ["n"], mask=pa.array(absent))
    return pa.table(
        {
            "id": n,
            "whole": pa.array(n - 500, pa.int32(), mask=absent),
            "real": pa.array(real, mask=absent),
            "text": pa.array([f"{LONG}{i:06}" for i in n], mask=absent),
            "day": [day + datetime.timedelta(int(i) // 10) for i in n],
            "price": pa.array([decimal.Decimal(int(i)) / 100 for i in n], pa.decimal128(9, 2)),
            "flag": n > 33_000,
            "jittery": n + np.random.default_rng(0).random(ROWS),
            "inner": inner,
        }
    )


TABLE = clustered()
INDEXED = ["whole", "real", "text", "day", "price", "flag", "jittery", "inner.n"]
FILTERS = [
    "whole < 0",
    "whole = 15884",
    "whole IN (19499, 19500)",
    "whole IS NULL",
    "NOT (whole > 100)",
    "real < 10",
    "real > 39000",
    "real != 17",
    "real IS NOT NULL",
    f"text >= '{LONG}039000'",
    f"text = '{LONG}000007'",
    "day = DATE '2008-03-04'",
    "price BETWEEN 163.83 AND 163.85",
    "flag",
    "inner.n > 39990",
    "inner.n IS NULL",
    "whole < 0 OR day > DATE '2010-12-01'",
]


def ids(dataset, where, **options):
    return dataset.to_table(columns=["id"], filter=where, **options)["id"].to_pylist()


def bytes_read(path, where, **options):
    dataset = pennon.dataset(path)
    ids(dataset, where, **options)
    return dataset.io_stats_incremental().read_bytes


def indexed_table(path, writer, indexer, **options):
    """With rows deleted before the index was built and after, and a fragment newer than it."""
    dataset = writer.write_dataset(TABLE, path, max_rows_per_file=20_000, **options)
    dataset.delete("id BETWEEN 8000 AND 8300")
    for column in INDEXED if indexer else []:
        indexer.dataset(path).create_scalar_index(column, "ZONEMAP")
    writer.write_dataset(TABLE.take([3, 9000, 39_999]), path, mode="append").delete("id % 77 = 0")


@pytest.mark.parametrize(
    ("writer", "indexer", "stable"),
    [(pennon, None, False), (lance, lance, False), (lance, lance, True), (lance, pennon, False)],
)
def test_pruning_saves_bytes_and_changes_no_result(tmp_path, writer, indexer, stable):
    indexed_table(tmp_path, writer, indexer, enable_stable_row_ids=stable)
    dataset = pennon.dataset(tmp_path)
    for where in FILTERS:
        unpruned = ids(dataset, where, use_stats=False)
        assert unpruned, where
        assert ids(dataset, where) == unpruned, where
    narrow = "jittery < 10"
    assert bytes_read(tmp_path, narrow) < bytes_read(tmp_path, narrow, use_stats=False) / 2


@pytest.mark.parametrize("stable", [False, True])
def test_pylance_uses_our_zone_maps_and_can_extend_them(tmp_path, stable):
    indexed_table(tmp_path, pennon, pennon, enable_stable_row_ids=stable)
    dataset = lance.dataset(tmp_path)
    assert "ScalarIndexQuery" in dataset.scanner(filter="whole < 0").explain_plan()
    expected = {where: sorted(ids(dataset, where, use_scalar_index=False)) for where in FILTERS}
    for _ in range(2):
        for where in FILTERS:
            assert sorted(ids(lance.dataset(tmp_path), where)) == expected[where], where
        dataset.optimize.optimize_indices()


def test_an_index_is_not_trusted_for_a_column_rewritten_in_place(tmp_path):
    dataset = lance.write_dataset(TABLE.select(["id", "whole", "day"]), tmp_path)
    dataset.create_scalar_index("whole", "ZONEMAP")
    changed = pa.table({"id": [39_000], "whole": pa.array([-9999], pa.int32())})
    dataset.merge_insert("id").when_matched_update_all().execute(changed)
    assert ids(pennon.dataset(tmp_path), "whole < -1000") == [39_000]


@pytest.mark.parametrize("column", ["id", "text"])
def test_duckdbs_lists_prune_as_or_does(tmp_path, column):
    n, wanted = np.arange(300_000), [5, 7, 299_990]
    table = {"id": n, "text": [f"{i:06}" for i in n], "x": np.random.default_rng(0).random(len(n))}
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=100_000)
    keys = [f"'{table['text'][i]}'" if column == "text" else str(i) for i in wanted]

    def cost(condition):
        ds.io_stats_incremental()
        found = duckdb.connect().register("ds", ds).sql(f"SELECT x FROM ds WHERE {condition}")
        assert sorted(found.fetchall()) == sorted((x,) for x in table["x"][wanted])
        return ds.io_stats_incremental().read_bytes

    either = " OR ".join(f"{column} = {key}" for key in keys)
    cost(either)  # Reads the files' metadata.
    assert cost(f"{column} IN ({', '.join(keys)})") <= cost(either) < table["x"].nbytes / 10


def test_the_filters_that_duckdb_makes_of_a_join_prune(tmp_path):
    """The DuckDB of the tests passes none on, so they are built as its other releases do."""
    x, key, wanted = np.random.default_rng(0).random(300_000), pc.field("id"), [5, 7, 299_990]
    ds = pennon.write_dataset({"id": np.arange(len(x)), "x": x}, tmp_path, max_rows_per_file=10**5)
    listed = pc.if_else(key.is_valid(), key.isin(wanted), pa.scalar(None, pa.bool_()))
    ds.count_rows("id < 0")
    for keys in listed, (key == 299_990) | (key == 7) | (key == 5):
        ds.io_stats_incremental()
        found = ds.scanner(["x"], keys & (key >= 5) & (key <= 299_990)).to_table()
        assert found["x"].to_pylist() == list(x[wanted])
        assert ds.io_stats_incremental().read_bytes < x.nbytes / 10
