"""Columns are filled from a query, or widened, and the others are not rewritten."""

import numpy as np
import pyarrow as pa
import pytest
from sessions import rows
from test_spark_blobs import blob_table, stored
from test_spark_row_changes import files

import pennon

ROWS = 90_000


def view(spark, query):
    spark.sql(f"CREATE OR REPLACE TEMP VIEW filling AS {query}")


def data_files(table):
    return {file.path for own in table.dataset().get_fragments() for file in own.data_files()}


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_backfills_of_some_rows_in_any_order(spark, table, setting, version):
    setting("spark.sql.files.maxPartitionBytes", "200000")
    setting("spark.sql.adaptive.coalescePartitions.enabled", "false")
    ids = np.random.default_rng(5).permutation(ROWS)
    data = pa.table({"id": ids, "text": [f"t{i}" for i in ids]})
    table.write(data, max_rows_per_file=40_000, data_storage_version=version)
    table.dataset().delete("id % 10 = 0")
    table.dataset().create_scalar_index("text", "BTREE")
    before = data_files(table)

    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('v.arrow.fixed-size-list.size' = '2')")
    view(
        spark,
        f"""SELECT _rowaddr, _fragid, id * 2 AS twice, array(float(id), 1F) AS v FROM {table}
            WHERE id % 3 > 0 AND _fragid <> 1 ORDER BY id""",
    )
    spark.sql(f"ALTER TABLE {table} ADD COLUMNS twice, v FROM filling")
    view(spark, f"SELECT _rowaddr, 'new' AS text, -1 AS twice FROM {table} WHERE id % 7 = 0")
    spark.sql(f"ALTER TABLE {table} UPDATE COLUMNS TEXT, twice FROM filling")

    dataset = table.dataset()
    kept = [(at, int(i)) for at, i in enumerate(ids) if i % 10]
    filled = [i if i % 3 and at // 40_000 != 1 else None for at, i in kept]
    assert dataset.to_table().to_pydict() == {
        "id": [i for _, i in kept],
        "text": [f"t{i}" if i % 7 else "new" for _, i in kept],
        "twice": [f and 2 * f if i % 7 else -1 for (_, i), f in zip(kept, filled, strict=True)],
        "v": [f and [f, 1] for f in filled],
    }
    assert dataset.schema.field("v").type == pa.list_(pa.float32(), 2)
    assert dataset.count_rows("text = 'new'") == sum(i % 7 == 0 for _, i in kept)
    assert (dataset.version, before <= data_files(table)) == (6, True)


def test_blobs_are_read_copied_and_added_by_a_backfill(spark, table):
    blobs = [b"%d" % i if i % 10 else None for i in range(40_000)]
    table.write(blob_table(blobs), data_storage_version="2.2", max_rows_per_file=36_000)
    table.dataset().delete("id = 5")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('small.lance.encoding' = 'blob')")
    columns = "length(lance_blob(payload)) n, substr(lance_blob(payload), 2) small, payload twin"
    view(spark, f"SELECT _rowaddr, {columns} FROM {table} WHERE id > 1")
    spark.sql(f"ALTER TABLE {table} ADD COLUMNS n, small, twin FROM filling")
    dataset, given = table.dataset(), {i: it if i > 1 else None for i, it in enumerate(blobs)}
    del given[5]
    assert dataset.to_table(["n"])["n"].to_pylist() == [it and len(it) for it in given.values()]
    assert stored(dataset, "small") == {i: it and it[1:] for i, it in given.items()}
    assert stored(dataset, "twin") == given
    assert all(
        pennon.dataset(table.path).take_blobs(it, indices=[2])[0] for it in ["small", "twin"]
    )


@pytest.mark.parametrize(
    ("query", "change", "message"),
    [
        ("SELECT id, 1 x FROM {}", "ADD COLUMNS x", "must have the table's _rowaddr"),
        ("SELECT _rowaddr FROM {}", "ADD COLUMNS x", "UNRESOLVED_COLUMN"),
        ("SELECT _rowaddr, id FROM {}", "ADD COLUMNS ID", "has a column ID already"),
        ("SELECT _rowaddr, 1 x FROM {}", "UPDATE COLUMNS x", "has no column x"),
        ("SELECT _rowaddr, 1 x FROM {}", "ADD COLUMNS x, X", "named twice"),
        ("SELECT _rowaddr, 1 x FROM {}, range(2)", "ADD COLUMNS x", "given twice"),
        ("SELECT _rowaddr + 1 _rowaddr, 1 x FROM {}", "ADD COLUMNS x", "no row at address"),
        ("SELECT -1L _rowaddr, 1 x FROM {} LIMIT 1", "ADD COLUMNS x", "no row at address"),
        ("SELECT _rowaddr, id / 2 id FROM {}", "UPDATE COLUMNS id", "would be changed"),
        ("SELECT _rowaddr, bigint(NULL) id FROM {}", "UPDATE COLUMNS id", "null"),
    ],
)
def test_a_wrong_backfill_changes_nothing(spark, table, query, change, message):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False)])
    before = files(table.write(pa.table([range(4)], schema=schema), max_rows_per_file=2))
    view(spark, query.format(table))
    with pytest.raises(Exception, match=message):
        spark.sql(f"ALTER TABLE {table} {change} FROM filling")
    assert files(table) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.optimize.compact_files(), "no row at address"),
        (lambda own: own.update({"id": "7"}, "id = 1"), "no row at address"),
        (lambda own: own.insert(pa.table({"id": [9] * 4}), mode="overwrite"), "replaced since"),
    ],
    ids=["compaction", "update", "overwrite"],
)
def test_addresses_that_have_gone_stale_are_refused(spark, table, change, message):
    table.write(pa.table({"id": range(4)}), max_rows_per_file=2)
    first = spark.read.option("version", 1).table(str(table))
    first.selectExpr("_rowaddr", "id x", "id y").createOrReplaceTempView("old")
    spark.sql(f"ALTER TABLE {table} ADD COLUMNS x FROM old")
    change(table.dataset())
    with pytest.raises(Exception, match=message):
        spark.sql(f"ALTER TABLE {table} ADD COLUMNS y FROM old")
    assert table.dataset().schema.names[-1] != "y"


def test_types_are_widened(spark, table):
    spark.sql(f"""CREATE TABLE {table} (
        id INT COMMENT 'key', d DECIMAL(4, 1), s STRUCT<n: TINYINT>, v ARRAY<FLOAT>, day DATE
    ) TBLPROPERTIES ('v.arrow.fixed-size-list.size' = '1')""")
    spark.sql(f"""INSERT INTO {table}
                  SELECT id, 1.5, struct(2), array(0.5), DATE '2020-01-02' FROM range({ROWS})""")
    for column, kind in [
        ("id", "BIGINT"),
        ("d", "DECIMAL(30, 5)"),
        ("s.n", "INT"),
        ("v.element", "DOUBLE"),
    ]:
        spark.sql(f"ALTER TABLE {table} ALTER COLUMN {column} TYPE {kind}")
    spark.sql(f"INSERT INTO {table} VALUES (pow(2, 40), 1.5, struct(2), array(0.5), NULL)")
    found = table.dataset().to_table()
    vector, inner = pa.list_(pa.float64(), 1), pa.struct([("n", pa.int32())])
    assert found.schema.types[:4] == [pa.int64(), pa.decimal128(30, 5), inner, vector]
    assert sorted(found["id"].to_pylist()) == [*range(ROWS), 2**40]
    assert rows(spark.sql(f"SELECT DISTINCT d, s.n, v FROM {table}")) == [(1.5, 2, [0.5])]
    assert rows(spark.sql(f"DESCRIBE {table}"))[0] == ("id", "bigint", "key")
    for change, message in [("id TYPE INT", "NOT_SUPPORTED"), ("day TYPE STRING", "cannot be wid")]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"ALTER TABLE {table} ALTER COLUMN {change}")
