"""pylance reads what Spark writes, and a write that fails leaves nothing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from fixtures import FOLDER
from pyspark import TaskContext
from sessions import rows

WIDTH = "v.arrow.fixed-size-list.size"


def ids(dataset):
    return sorted(dataset.to_table()["id"].to_pylist())


def save(frame, path, mode, **options):
    frame.write.format("pennon").mode(mode).options(**options).save(str(path))
    return lance.dataset(path)


def unused_files(path):
    used = {file.path for part in lance.dataset(path).get_fragments() for file in part.data_files()}
    return {file.name for file in Path(path, "data").iterdir()} - used


def test_save_modes(spark, tmp_path):
    path = tmp_path / "it's a table.lance"
    assert ids(save(spark.range(2), path, "error")) == [0, 1]
    with pytest.raises(Exception, match="ALREADY_EXISTS"):
        save(spark.range(3), path, "error")
    assert save(spark.range(3), path, "ignore").version == 1
    appended = save(spark.sql("SELECT 7 AS ID"), path, "append")
    assert (appended.version, ids(appended)) == (2, [0, 1, 7])
    replaced = save(spark.sql("SELECT 'a' AS id"), path, "overwrite")
    assert (replaced.version, ids(replaced)) == (3, ["a"])
    assert ids(save(spark.range(0), tmp_path / "empty", "overwrite")) == []


def test_racing_first_appends_both_land(spark, tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda i: save(spark.range(i, i + 1), tmp_path / "t", "append"), [1, 2]))
    assert ids(lance.dataset(tmp_path / "t")) == [1, 2]


def test_many_batches_of_nested_values_are_one_commit(spark, tmp_path):
    frame = spark.range(0, 40_000, numPartitions=2).selectExpr(
        "id",
        "IF(id % 7 = 0, NULL, id % 3 = 0) AS flag",
        "IF(id = 5, NULL, CAST(id - 100 AS DECIMAL(12, 2))) AS price",
        "IF(id % 5 = 0, NULL, repeat('é', id % 4)) AS text",
        "IF(id % 11 = 0, NULL, struct(id, array_repeat(string(id), int(id % 3)) AS b)) AS s",
        "IF(id % 13 = 0, NULL, map('k', array(id, NULL))) AS m",
    )
    dataset = save(frame, tmp_path / "t", "error", max_rows_per_file=15_000)
    assert (dataset.version, len(dataset.get_fragments())) == (1, 4)
    expected = [row.asDict(recursive=True) for row in frame.collect()]
    assert dataset.to_table().to_pylist(maps_as_pydicts="strict") == expected


def test_vectors_keep_their_width(spark, new_table, tmp_path):
    table, copy, vector = new_table(), new_table(), pa.list_(pa.float32(), 2)
    spark.sql(f"CREATE TABLE {table} (id INT, v ARRAY<FLOAT>) TBLPROPERTIES ('{WIDTH}' = '2')")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (1, NULL), (2, array(1, 2))")
    with pytest.raises(Exception, match='column "v": its vectors have 2 values, and a row has 3'):
        spark.sql(f"INSERT INTO {table} VALUES (3, array(1, 2)), (4, array(1, 2, 3))")
    spark.sql(f"CREATE TABLE {copy} AS SELECT v AS w FROM {table}")
    assert table.dataset().to_table()["v"] == pa.chunked_array([[None, [1, 2]]], vector)
    assert copy.dataset().schema.field("w").type == vector

    frame, path = spark.sql("SELECT array(1F, 2F) AS v"), tmp_path / "t"
    assert save(frame, path, "error", **{WIDTH: 2}).schema.field("v").type == vector
    assert save(frame, path, "overwrite").schema.field("v").type == vector
    with pytest.raises(Exception, match="cannot be given"):
        save(frame, path, "append", **{WIDTH: 3})


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ("300 AS small", {}, 'column "small".*300'),
        ("TIMESTAMP_NTZ '2020-01-01 00:00:00.5' AS at", {}, 'column "at".*would be changed'),
        ("CAST(X'ff' AS STRING) AS text", {}, "(?i)UTF-?8"),
        ("1 AS other", {}, "other|CANNOT_FIND_DATA"),
        ("1 AS small", {"replaceWhere": "small = 1"}, "no write option"),
        ("1 AS small", {"version": 1}, "latest version"),
        ("1 AS small", {"x.lance.encoding": "blob"}, 'column "x"'),
    ],
)
def test_a_bad_append_changes_nothing(spark, tmp_path, values, options, message):
    schema = pa.schema({"small": pa.uint8(), "at": pa.timestamp("s"), "text": pa.string()})
    lance.write_dataset(pa.Table.from_pylist([{"small": 1}], schema), tmp_path)
    with pytest.raises(Exception, match=message):
        save(spark.sql(f"SELECT {values}"), tmp_path, "append", **options)
    assert lance.dataset(tmp_path).version == 1
    assert not unused_files(tmp_path)


def failing(spark, attempts, marks):
    """Rows whose last task fails `attempts` times, after it has written whole fragments."""

    def pass_on(batches):
        task = TaskContext.get()
        yield from batches
        if task.partitionId() == 1 and task.attemptNumber() < attempts:
            Path(marks, f"failed {task.attemptNumber()}").touch()
            raise RuntimeError("injected")

    return spark.range(0, 200_000, numPartitions=2).mapInArrow(pass_on, "id long")


def test_a_retried_task_duplicates_nothing(spark, tmp_path):
    dataset = save(failing(spark, 1, tmp_path), tmp_path / "t", "error", max_rows_per_file=20_000)
    assert (tmp_path / "failed 0").exists()
    assert (dataset.version, ids(dataset)) == (1, list(range(200_000)))
    assert not unused_files(tmp_path / "t")


def test_a_failed_job_commits_nothing(spark, new_table, tmp_path):
    table, absent = new_table().write(pa.table({"id": [-1]})), new_table()
    frame = failing(spark, 2, tmp_path)
    for write in [
        frame.writeTo(str(table)).append,
        frame.writeTo(str(table)).replace,
        frame.writeTo(str(absent)).create,
    ]:
        with pytest.raises(Exception, match="injected"):
            write()
    assert (table.dataset().version, ids(table.dataset())) == (1, [-1])
    assert not spark.catalog.tableExists(str(absent))
    assert rows(spark.sql(f"SHOW TABLES IN lance.default LIKE '{absent.name}'")) == []
    spark.range(1).writeTo(str(absent)).create()
    assert rows(spark.table(str(absent))) == [(0,)]


@pytest.mark.parametrize("unit", ["DAY", "HOUR", "MINUTE", "SECOND", "DAY TO HOUR"])
def test_an_interval_keeps_its_unit(spark, table, unit):
    wait = f"CAST(INTERVAL '3' DAY AS INTERVAL {unit})"
    frame = spark.sql(f"SELECT {wait} w, array({wait}) l, map(1, struct({wait} AS x)) m")
    frame.writeTo(str(table)).create()
    frame.writeTo(str(table)).append()
    read = spark.table(str(table))
    assert read.dtypes == frame.dtypes
    assert rows(read.selectExpr("string(w)")) == rows(frame.selectExpr("string(w)")) * 2
    assert table.dataset().to_table()["w"][0].as_py().days == 3
    spark.sql("SELECT INTERVAL '1.5' SECOND w").writeTo(str(table)).replace()
    assert spark.table(str(table)).first().w.total_seconds() == 1.5


def test_columns_keep_their_metadata(spark, tmp_path):
    notes = {"unit": "kg", "ml_attr": {"vals": ["a", "b"], "n": 2, "exact": True, "by": 0.5}}
    frame = spark.range(1).withMetadata("id", notes).selectExpr("id", "struct(id) AS s")
    frame.write.format("pennon").save(str(tmp_path))
    read = spark.read.format("pennon").load(str(tmp_path)).schema
    assert read["id"].metadata == read["s"].dataType["id"].metadata == notes
    spark.range(1).write.format("pennon").mode("overwrite").save(str(tmp_path))
    assert spark.read.format("pennon").load(str(tmp_path)).schema["id"].metadata == {}


def test_a_released_table_keeps_its_interval_and_metadata(spark):
    read = spark.read.format("pennon").load(str(FOLDER / "0.2.0" / "from-spark"))
    assert read.dtypes == [("wait", "interval day")]
    assert read.schema["wait"].metadata == {"unit": "days", "steps": [1, 2]}
    assert rows(read.selectExpr("CAST(wait AS INT)")) == [(3,)]
