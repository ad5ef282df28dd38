"""Filters that are long or deep."""

import pyarrow as pa
import pytest
from sessions import metric, plan, rows

import pennon

ROWS = 30_000


def is_pushed(frame):
    return "BatchScan" in plan(frame) and "Filter " not in plan(frame)


def numbered(table, keys):
    data = pa.table({"id": range(ROWS), "key": keys})
    pennon.write_dataset(data, table.path, max_rows_per_file=ROWS // 5)


@pytest.mark.parametrize("kind", [int, str])
def test_200_000_keys_are_pushed_into_a_read_and_a_delete(spark, table, kind):
    keys = [kind(i * 37) if i % 11 else None for i in range(ROWS)]
    numbered(table, keys)
    wanted = {kind(i * 5) for i in range(200_000)}
    condition = f"key IN ({', '.join(map(repr, wanted))})"

    found = spark.sql(f"SELECT id FROM {table} WHERE {condition}")
    assert rows(found) == [(i,) for i, key in enumerate(keys) if key in wanted]
    assert is_pushed(found)
    assert metric(found, "BatchScanExec", "fragments") == 5

    deletion = spark.sql(f"DELETE FROM {table} WHERE {condition}")
    assert "DeleteFromTable" in plan(deletion)
    assert table.dataset().to_table()["key"].to_pylist() == [k for k in keys if k not in wanted]


@pytest.mark.parametrize(("unit", "per_microsecond"), [("us", 1), ("ns", 1000)])
def test_a_long_list_of_times_is_pushed_and_skips_fragments(spark, table, unit, per_microsecond):
    ticks = [i * 7 * per_microsecond + i % per_microsecond for i in range(ROWS)]
    numbered(table, pa.array(ticks, pa.timestamp(unit, "Asia/Tokyo")))
    wanted = range(0, 60_000, 3)
    times = ", ".join(f"TIMESTAMP '1970-01-01 00:00:00.{micros:06}Z'" for micros in wanted)
    found = spark.sql(f"SELECT id FROM {table} WHERE key IN ({times})")
    assert rows(found) == [(i,) for i in range(ROWS) if i * 7 in wanted]
    assert is_pushed(found)
    assert metric(found, "BatchScanExec", "fragments") == 2


def test_a_chain_is_one_level_however_long(spark, table):
    numbered(table, range(ROWS))
    frame = spark.table(str(table))
    chain = frame.key < 1
    for i in range(1, 300):
        chain |= frame.key == i * 3
    found = frame.where(chain).select("id")
    assert rows(found) == [(i * 3,) for i in range(300)]
    assert is_pushed(found)


@pytest.mark.parametrize(("levels", "pushed"), [(34, True), (36, False), (100, False)])
def test_a_filter_that_is_too_deep_is_left_to_spark(spark, table, levels, pushed):
    numbered(table, range(ROWS))
    frame = spark.table(str(table))
    nested, kept = frame.key.isin(1000, 1001), {1000, 1001}
    for i in range(0, levels, 2):
        nested = (nested & (frame.id > i)) | (frame.key == i + 3)
        kept = {row for row in kept if row > i} | {i + 3}
    found = frame.where(nested).select("id")
    assert rows(found) == [(row,) for row in sorted(kept)]
    assert is_pushed(found) == pushed
