"""Compaction, cleanup, history, tags, branches and indices, in lance-spark's syntax."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sessions import bytes_read, rows, tasks_of

import pennon

ROWS = 80_000


def one(spark, statement):
    (row,) = spark.sql(statement).collect()
    return row.asDict()


def documents(first, count):
    ids = np.arange(first, first + count)
    vectors = np.random.default_rng(first).normal(size=(count, 16)) + (ids // 5000 % 7)[:, None]
    return pa.table(
        {
            "id": ids,
            "key": ids * 7919 % 1_000_003,
            "kind": [f"k{i % 50}" for i in ids],
            "text": [f"Word{i % 997} and other{i % 13}" for i in ids],
            "v": pa.FixedSizeListArray.from_arrays(vectors.astype("f4").ravel(), 16),
        }
    )


@pytest.mark.parametrize("stable", [False, True])
def test_optimize_is_shared_by_tasks_and_keeps_rows_and_indices(spark, table, stable):
    data = documents(0, ROWS).drop_columns("v")
    pennon.write_dataset(data, table.path, max_rows_per_file=5000, enable_stable_row_ids=stable)
    spark.sql(f"ALTER TABLE {table} CREATE INDEX by_key USING btree (key)")
    spark.sql(f"DELETE FROM {table} WHERE id % 4 = 0")
    before = table.dataset().to_table(with_row_id=stable)

    with tasks_of(spark) as tasks:
        result = one(spark, f"OPTIMIZE {table} WITH (target_rows_per_fragment = 16000)")
    counts = {"fragments_removed": 16, "fragments_added": 4, "files_removed": 32, "files_added": 4}
    assert (result, max(tasks)) == (counts, 4)
    dataset = table.dataset()
    assert (dataset.version, dataset.to_table(with_row_id=stable)) == (4, before)
    assert dataset.to_table(["id"], filter=f"key = {7919 * 5}").to_pylist() == [{"id": 5}]
    assert one(spark, f"SHOW INDEXES IN {table}")["indexed_percent"] == 100

    spark.sql(f"optimize {table};")
    assert one(spark, f"/* again */ OPTIMIZE {table}")["fragments_removed"] == 0
    assert table.dataset().version == 5


def test_vacuum_spares_young_and_tagged_versions(spark, table):
    for i in range(5):
        table.write(pa.table({"id": [i]}), mode="overwrite")
    spark.sql(f"ALTER TABLE {table} CREATE TAG kept AS OF VERSION 2")
    assert one(spark, f"VACUUM {table}")["old_versions"] == 0
    assert one(spark, f"VACUUM {table} WITH (retain_versions = 1, dry_run = TRUE)")["old_versions"]
    with pytest.raises(Exception, match="kept"):
        spark.sql(f"VACUUM {table} WITH (before_version = 4, error_if_tagged_old_versions = TRUE)")
    removed = one(spark, f"VACUUM {table} WITH (before_version = 4)")
    assert (removed["old_versions"], removed["data_files_removed"]) == (2, 2)
    spark.sql(f"VACUUM {table} WITH (before_timestamp_millis = {int(time.time() * 1000) + 1000})")
    assert [own["version"] for own in table.dataset().versions()] == [2, 5]
    assert rows(spark.sql(f"SELECT * FROM {table} VERSION AS OF 'kept'")) == [(1,)]


def test_history_leads_to_each_version(spark, table):
    spark.sql(f"CREATE TABLE {table} AS SELECT id FROM range(3)")
    spark.sql(f"DELETE FROM {table} WHERE id = 0")
    history = spark.sql(f"DESCRIBE HISTORY {table}")
    found = rows(history.selectExpr("version", "operation", "rows", "string(timestamp)"))
    assert [row[:3] for row in found] == [(2, "Delete", 2), (1, "Overwrite", 3)]
    for *_, count, when in found:
        assert spark.sql(f"SELECT * FROM {table} TIMESTAMP AS OF '{when}'").count() == count


def test_tags_and_branches(spark, table):
    def ids(frame):
        return sorted(i for (i,) in rows(frame))

    table.write(pa.table({"id": [1]})).write(pa.table({"id": [2]}), mode="append")
    for change in [
        "CREATE TAG `v1.0` AS OF VERSION 1",
        "CREATE BRANCH trial AS OF TAG `v1.0`",
        "CREATE BRANCH IF NOT EXISTS trial",
        "CREATE BRANCH latest",
    ]:
        spark.sql(f"ALTER TABLE {table} {change}")
    spark.sql(f"INSERT INTO {table}.branch_trial VALUES (3)")
    spark.range(4, 5).writeTo(str(table)).option("branch", "trial").append()
    saving = spark.range(5, 6).write.format("pennon").mode("append")
    saving.option("branch", "trial").save(table.path)
    spark.sql(f"UPDATE {table}.branch_trial SET id = 0 WHERE id = 1")
    spark.sql(f"ALTER TABLE {table} CREATE TAG mid AS OF BRANCH trial VERSION 2")
    spark.sql(f"ALTER TABLE {table} CREATE BRANCH child AS OF BRANCH trial")

    assert ids(spark.table(str(table))) == [1, 2]
    assert ids(spark.read.option("branch", "child").table(str(table))) == [0, 3, 4, 5]
    assert ids(spark.read.options(branch="trial", version=3).table(str(table))) == [1, 3, 4]
    assert ids(spark.sql(f"SELECT * FROM {table} VERSION AS OF 'mid'")) == [1, 3]
    theirs = table.dataset().checkout_version(("trial", None))
    assert sorted(theirs.to_table()["id"].to_pylist()) == [0, 3, 4, 5]
    tags = [row[:3] for row in rows(spark.sql(f"SHOW TAGS FROM {table}"))]
    assert tags == [("mid", "trial", 2), ("v1.0", None, 1)]
    branches = [row[:3] for row in rows(spark.sql(f"SHOW BRANCHES IN {table}"))]
    assert branches == [("child", "trial", 5), ("latest", None, 2), ("trial", None, 1)]

    for change, message in [
        ("CREATE TAG mid", "already"),
        ("CREATE TAG IF NOT EXISTS late AS OF VERSION 9", "version 9"),
        ("DROP BRANCH trial", "child|mid"),
        ("DROP TAG absent", "absent"),
    ]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"ALTER TABLE {table} {change}")
    for change in ["TAG mid", "TAG IF EXISTS mid", "BRANCH child", "BRANCH IF EXISTS child"]:
        spark.sql(f"ALTER TABLE {table} DROP {change}")
    assert list(table.dataset().tags.list()) == ["v1.0"]
    assert sorted(table.dataset().branches.list()) == ["latest", "trial"]


def test_indices_are_built_by_tasks_and_kept_up(spark, table):
    table.write(documents(0, ROWS), max_rows_per_file=10_000)
    for index in [
        "by_key USING btree (KEY) WITH (zone_size = 512, num_segments = 4)",
        "by_kind USING bitmap (kind)",
        "by_id USING zonemap (id) WITH (train = FALSE, rows_per_zone = 1000)",
        "by_text USING fts (text) WITH (lower_case = false, with_position = true)",
        "by_v USING ivf_sq (v) WITH (distance_type = 'cosine', num_segments = 8)",
    ]:
        version = table.dataset().version
        with tasks_of(spark) as tasks:
            spark.sql(f"ALTER TABLE {table} CREATE INDEX {index}")
        assert table.dataset().version == version + 1
    assert max(tasks) == 8

    def shown():
        found = spark.sql(f"SHOW INDEXES FROM {table}").collect()
        return {row.name: (row.num_segments, row.num_unindexed_rows) for row in found}

    segments = {"by_key": 4, "by_kind": 2, "by_text": 2, "by_v": 8}
    assert shown() == {name: (count, 0) for name, count in segments.items()} | {"by_id": (1, ROWS)}
    assert len(list(Path(table.path, "_indices").iterdir())) == 17

    table.write(documents(ROWS, 20_000), mode="append", max_rows_per_file=5000)
    for name in shown():
        result = one(spark, f"ALTER TABLE {table} REFRESH INDEX {name}")
        assert result["fragments_indexed"] == (12 if name == "by_id" else 4)
    assert {unindexed for _, unindexed in shown().values()} == {0}
    version = table.dataset().version
    assert one(spark, f"ALTER TABLE {table} OPTIMIZE INDEX by_v")["fragments_indexed"] == 0
    dataset, everything = table.dataset(), table.dataset().to_table()
    assert dataset.version == version

    assert "by_key" in dataset.scanner(filter="key = 7919").explain_plan()
    assert dataset.count_rows("kind = 'k7' AND id >= 50000") == 1000
    assert dataset.to_table(full_text_query="Word5").num_rows == len(range(5, 100_000, 997))
    assert dataset.to_table(full_text_query="word5").num_rows == 0
    for row in [3, 45_000, 99_999]:
        query = {"column": "v", "q": everything["v"][row].values, "k": 1, "refine_factor": 20}
        assert dataset.to_table(["id"], nearest=query)["id"].to_pylist() == [row]
    # pylance merges only segments that share their centroids.
    dataset.optimize.optimize_indices(index_names=["by_v"], num_indices_to_merge=9)
    assert shown()["by_v"] == (1, 0)
    assert table.dataset().to_table(["id"], nearest=query)["id"].to_pylist() == [99_999]

    retrained = one(spark, f"ALTER TABLE {table} OPTIMIZE INDEX by_v WITH (retrain = TRUE)")
    assert (retrained["segments_before"], retrained["segments_after"]) == (1, 2)
    spark.sql(f"ALTER TABLE {table} CREATE INDEX by_key USING btree (key) WITH (num_segments = 1)")
    spark.sql(f"ALTER TABLE {table} DROP INDEX by_kind")
    spark.sql(f"ALTER TABLE {table} DROP INDEX IF EXISTS by_kind")
    assert (sorted(shown()), shown()["by_key"]) == (["by_id", "by_key", "by_text", "by_v"], (1, 0))


def test_a_pushed_filter_uses_an_index_within_a_fragment(spark, table):
    keys = np.random.default_rng(2).integers(0, 2**62, 400_000)
    table.write(pa.table({"key": keys}))

    def cost():
        frame = spark.sql(f"SELECT key FROM {table} WHERE key IN ({keys[7]}, {keys[-7]})")
        assert rows(frame) == [(keys[7],), (keys[-7],)]
        return bytes_read(frame)

    scanned = cost()
    spark.sql(f"ALTER TABLE {table} CREATE INDEX by_key USING btree (key)")
    assert cost() < scanned / 10


def test_an_empty_table_is_indexed_once_it_has_rows(spark, table):
    table.write(documents(0, 1).slice(0, 0))
    for name, method in [("key", "btree"), ("v", "ivf_flat"), ("text", "fts")]:
        made = one(spark, f"ALTER TABLE {table} CREATE INDEX {name} USING {method} ({name})")
        assert made["fragments_indexed"] == 0
    table.write(documents(0, 600), mode="append", max_rows_per_file=300)
    for name in ["key", "v", "text"]:
        spark.sql(f"ALTER TABLE {table} REFRESH INDEX {name}")
    assert [row.num_indexed_rows for row in spark.sql(f"SHOW INDEX IN {table}").collect()] == [
        600
    ] * 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("OPTIMIZE {} WITH (target_rows = 5)", 'no option "target_rows".*target_rows_per_fragment'),
        ("OPTIMIZE {} WITH (max_bytes_per_file = -1)", 'cannot be "-1"'),
        ("OPTIMIZE {} ZORDER BY (id)", "expected the end of the statement, and found ZORDER"),
        ("VACUUM {} WITH (before_version = id)", "expected a string, a number"),
        ("VACUUM {}_absent", "TABLE_OR_VIEW_NOT_FOUND"),
        ("VACUUM a_view", "not a Lance table"),
        ("ALTER TABLE {} CREATE INDEX i USING btree (id, id)", "of one column"),
        ("ALTER TABLE {} CREATE INDEX i USING hash (id)", "the kinds are"),
        ("ALTER TABLE {} CREATE INDEX i USING btree (nope)", "no column nope"),
        ("ALTER TABLE {} CREATE INDEX i USING btree (id) WITH (m = 3)", 'no option "m"'),
        ("ALTER TABLE {} CREATE INDEX i USING btree (id) WITH (num_segments = 0)", "cannot be"),
        ("ALTER TABLE {} REFRESH INDEX absent", "absent"),
        ("ALTER TABLE {} CREATE TAG", "expected a name, and found the end"),
        ("ALTER TABLE {} ADD COLUMNS a b c", "PARSE_SYNTAX_ERROR"),
    ],
)
def test_a_wrong_statement_says_why(spark, table, statement, message):
    table.write(pa.table({"id": [1]}))
    spark.sql(f"CREATE OR REPLACE TEMP VIEW a_view AS SELECT * FROM {table}")
    with pytest.raises(Exception, match=message):
        spark.sql(statement.format(table))
    assert table.dataset().version == 1


def test_words_that_spark_also_reads_stay_its_own(spark):
    spark.range(1).selectExpr("id AS note").createOrReplaceTempView("history")
    assert ("col_name", "note") in rows(spark.sql("DESCRIBE history note"))
