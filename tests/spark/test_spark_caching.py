"""What a process remembers of a table from one query to the next."""

import shutil

import pyarrow as pa
import pytest
from sessions import bytes_read, rows

import pennon


def test_a_second_query_does_not_read_the_files_metadata_again(spark, table):
    data = pa.table({f"c{i}": range(i, i + 800) for i in range(20)})
    pennon.write_dataset(data, table.path, max_rows_per_file=100)
    first, second = (spark.sql(f"SELECT c3 FROM {table}") for _ in range(2))
    assert rows(first) == rows(second) == [(i + 3,) for i in range(800)]
    assert 0 < bytes_read(second) < bytes_read(first) / 2


@pytest.mark.parametrize("by_spark", [True, False])
def test_a_table_that_is_made_again_gives_its_own_rows(spark, table, by_spark):
    for start in [0, 100]:
        ids = range(start, start + 10)
        gone = start + 2 + start // 100
        if by_spark:
            spark.sql(f"CREATE TABLE {table} AS SELECT id FROM range({start}, {start + 10}, 1, 1)")
            spark.sql(f"DELETE FROM {table} WHERE id = {gone}")
        else:
            pennon.write_dataset({"id": ids}, table.path).delete(f"id = {gone}")
        found = spark.sql(f"SELECT id FROM {table} WHERE id > {start}")
        assert rows(found) == [(i,) for i in ids[1:] if i != gone]
        if by_spark:
            spark.sql(f"DROP TABLE {table}")
        else:
            shutil.rmtree(table.path)
