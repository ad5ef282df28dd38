"""`to_polars` answers as Polars does in memory, and reads only what a query needs."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars import col
from polars.testing import assert_frame_equal

import pennon

ROWS = 200_000
TOKYO = ZoneInfo("Asia/Tokyo")
START = datetime(2031, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(4), np.arange(ROWS)
    holes = rng.random(ROWS) < 0.1
    seconds = int(START.timestamp()) + n
    columns = {
        "n": n,
        "few": pa.array(rng.integers(-3, 4, ROWS), pa.int8(), mask=holes),
        "x": pa.array(rng.choice([np.nan, -0.0, 0.0, 0.7, np.inf], ROWS), mask=holes),
        "x32": rng.choice([0.1, 0.7, np.nan], ROWS).astype(np.float32),
        "text": pa.array(rng.choice(["it's", 'a"b', "50%", "é", ""], ROWS), mask=holes),
        "label": pa.array(rng.choice(["b", "a", "c"], ROWS)).dictionary_encode(),
        "tokyo": pa.array(seconds * 10**6, pa.timestamp("us", "Asia/Tokyo")),
        "naive": pa.array(seconds, pa.timestamp("s")),
        "nanos": pa.array(seconds * 10**9 + 1, pa.timestamp("ns")),
        "day": pa.array((n // 1000).astype(np.int32), pa.date32()),
        "price": pa.array(n % 100, pa.int32()).cast(pa.decimal128(12, 2)),
        "flag": pa.array(n % 2 == 0, mask=holes),
        "s": pa.StructArray.from_arrays([n], ["two words"], mask=pa.array(holes)),
        "noise": rng.random(ROWS),
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def ds(table, tmp_path_factory):
    return pennon.write_dataset(table, tmp_path_factory.mktemp("t"), max_rows_per_file=70_000)


NOON = START + timedelta(hours=12)
NAIVE = NOON.replace(tzinfo=None)
PRUNING = [
    col("n") == 7,
    pl.lit(500) > col("n"),
    col("n").is_between(10, 20, closed="left"),
    col("n").is_in([5, 190_000, None]),
    (col("n") < 9) | (col("n") > ROWS - 9),
    (col("n") < 900) & (col("noise").sin() > 0.5),
    ~(col("n") >= 10),
    col("tokyo").is_between(NOON.astimezone(TOKYO), NOON.astimezone(TOKYO) + timedelta(minutes=1)),
    col("naive") == NAIVE,
    col("day") == date(1970, 1, 9),
    col("s").struct.field("two words") < 50,
]
OTHERS = [
    col("tokyo") >= NOON.astimezone(TOKYO),
    col("tokyo").dt.hour() == 3,
    col("naive") < NAIVE + timedelta(milliseconds=500),
    col("nanos") <= NAIVE,
    col("nanos") == NAIVE,
    col("day") < datetime(1970, 1, 9, 12),
    col("few") > 1.5,
    col("few") < 1000,
    ~col("few").is_in([1, None]),
    col("few").is_in([1, None], nulls_equal=True),
    col("few").ne_missing(1),
    ~((col("few") > 0) & (col("noise").sin() > 0.5)),
    (col("few") & 1) == 1,
    *(col(x) > 0.5 for x in ("x", "x32")),
    *(~(col(x) <= 0.7) for x in ("x", "x32")),
    *(col(x) == float("nan") for x in ("x", "x32")),
    col("x32") == 0.7,
    col("x32") < pl.lit(0.7, pl.Float64),
    col("x") < 0.0,
    col("x").is_in([0.0, float("nan")]),
    col("text") == "it's",
    col("text") > "a",
    col("text").str.starts_with("50%") | col("text").is_null(),
    col("label") == "a",
    col("label") > "a",
    col("price") >= Decimal("49.995"),
    col("flag") | (col("few") == 0),
    ~col("flag"),
    col("s").is_null(),
    col("s").struct.field("two words").is_null(),
    col("n") > col("n").mean(),
]


def same(query, ds, table):
    ds.io_stats_incremental()
    assert_frame_equal(query(ds.to_polars()).collect(), query(pl.DataFrame(table).lazy()).collect())
    return ds.io_stats_incremental().read_bytes


@pytest.mark.parametrize("predicate", OTHERS, ids=str)
def test_a_filter_keeps_the_rows_that_polars_keeps(ds, table, predicate):
    same(lambda frame: frame.filter(predicate).select("n"), ds, table)


@pytest.mark.parametrize("predicate", PRUNING, ids=str)
def test_a_filter_is_pushed_down(ds, table, predicate):
    ds.count_rows("n < 0")
    assert same(lambda frame: frame.filter(predicate).select("noise"), ds, table) < ROWS * 8 / 4


def test_columns_and_limits_are_pushed_down(ds, table):
    whole = same(lambda frame: frame, ds, table)
    assert same(lambda frame: frame.select("few", "flag"), ds, table) < whole / 8
    assert same(lambda frame: frame.head(3), ds, table) < whole / 8
    assert same(lambda frame: frame.select(pl.len()), ds, table) < whole / 8
    for query in (
        lambda frame: frame.filter(col("n") > 100_000).head(5),
        lambda frame: frame.head(100).filter(col("n") > 90),
        lambda frame: frame.slice(69_999, 3),
        lambda frame: frame.head(0),
        lambda frame: frame.tail(2),
        lambda frame: frame.filter(col("flag")).sort("noise").head(2),
        lambda frame: frame.with_row_index().filter(col("n") == 150_000),
        lambda frame: frame.join(frame.filter(col("n") < 3), "n").sort("n"),
    ):
        same(query, ds, table)


def test_a_frame_keeps_its_version_and_its_scanners_choices(tmp_path):
    ds = pennon.write_dataset({"n": range(10), "m": range(10)}, tmp_path)
    whole = ds.to_polars()
    part = ds.to_polars({"n": "-n"}, "m > 2", limit=4, offset=1)
    ds.delete("n < 9")
    assert whole.collect().height == 10
    assert part.filter(col("n") < -5).collect()["n"].to_list() == [-6, -7]
    assert part.head(1).collect()["n"].to_list() == [-4]
