"""SQL statements on catalogs over directory and REST namespaces."""

from pathlib import Path

import lance
import lance.namespace
import pyarrow as pa
import pytest
from pyspark.errors import SparkRuntimeException
from sessions import rows


def contents(table):
    return sorted(tuple(row.values()) for row in table.dataset().to_table().to_pylist())


@pytest.fixture(params=["dir", "rest"])
def catalog(request, setting, tmp_path):
    """The name of a new catalog, and pylance's client of the same namespace."""
    name = f"over_{request.param}"
    key = f"spark.sql.catalog.{name}"
    setting(key, "pennon.spark.PennonCatalog")
    setting(f"{key}.impl", request.param)
    if request.param == "dir":
        setting(f"{key}.root", str(tmp_path))
        yield name, lance.namespace.DirectoryNamespace(root=str(tmp_path))
        return
    root = {"root": str(tmp_path)}
    with lance.namespace.RestAdapter("dir", root, host="127.0.0.1", port=0) as server:
        uri = f"http://127.0.0.1:{server.port}"
        setting(f"{key}.uri", uri)
        setting(f"{key}.headers.X-Team", "tests")
        yield name, lance.namespace.RestNamespace(uri=uri)


def test_namespaces_and_their_tables(spark, catalog):
    name, client = catalog
    spark.sql(f"CREATE NAMESPACE {name}.ns")
    spark.sql(f"CREATE TABLE {name}.ns.ours AS SELECT 1 AS id")
    spark.sql(f"CREATE TABLE {name}.default.top (id INT)")
    spark.sql(f"INSERT INTO {name}.default.top VALUES (3)")
    lance.write_dataset(pa.table({"id": [2]}), namespace_client=client, table_id=["ns", "theirs"])

    for table_id, value in [(["ns", "ours"], 1), (["top"], 3)]:
        dataset = lance.dataset(namespace_client=client, table_id=table_id)
        assert dataset.to_table().to_pylist() == [{"id": value}]
    assert rows(spark.table(f"{name}.ns.theirs")) == [(2,)]
    assert rows(spark.sql(f"SHOW NAMESPACES IN {name}")) == [("default",), ("ns",)]
    assert [row[1] for row in rows(spark.sql(f"SHOW TABLES IN {name}.ns"))] == ["ours", "theirs"]

    for statement, error in [
        (f"CREATE TABLE {name}.ns.ours (id INT)", "TABLE_OR_VIEW_ALREADY_EXISTS"),
        (f"CREATE TABLE {name}.nowhere.t (id INT)", "SCHEMA_NOT_FOUND"),
        (f"SELECT * FROM {name}.ns.absent", "TABLE_OR_VIEW_NOT_FOUND"),
        (f"DROP NAMESPACE {name}.ns", "SCHEMA_NOT_EMPTY"),
    ]:
        with pytest.raises(Exception, match=error):
            spark.sql(statement)
    spark.sql(f"ALTER TABLE {name}.ns.ours RENAME TO ns.renamed")
    assert lance.dataset(namespace_client=client, table_id=["ns", "renamed"]).count_rows() == 1
    assert [row[1] for row in rows(spark.sql(f"SHOW TABLES IN {name}.ns"))] == ["renamed", "theirs"]
    spark.sql(f"DROP TABLE {name}.default.top")
    spark.sql(f"DROP TABLE IF EXISTS {name}.default.top")
    spark.sql(f"DROP NAMESPACE {name}.ns CASCADE")
    assert rows(spark.sql(f"SHOW TABLES IN {name}.default")) == []
    assert rows(spark.sql(f"SHOW NAMESPACES IN {name}")) == [("default",)]


def test_inserts_and_dataframe_writers(spark, table):
    spark.sql(f"CREATE TABLE {table} (id BIGINT NOT NULL, name VARCHAR(9))")
    spark.sql(f"INSERT INTO {table} VALUES (1, 'a')")
    spark.sql(f"INSERT INTO {table} (id) VALUES (2)")
    spark.sql("SELECT 'c' AS name, 3 AS id").writeTo(str(table)).append()
    spark.sql("SELECT 4, 'd'").write.insertInto(str(table))
    spark.sql("SELECT 5 AS id, 'e' AS name").write.mode("append").saveAsTable(str(table))
    assert contents(table) == [(1, "a"), (2, None), (3, "c"), (4, "d"), (5, "e")]
    with pytest.raises(Exception, match=r"NOT_NULL|non-nullable field"):
        spark.sql(f"INSERT INTO {table} VALUES (NULL, 'x')")

    spark.sql(f"INSERT OVERWRITE {table} SELECT id + 10, name FROM {table} WHERE id = 1")
    assert contents(table) == [(11, "a")]
    assert table.dataset().schema.field("id") == pa.field("id", pa.int64(), nullable=False)
    spark.sql("SELECT 'new' AS only").write.mode("overwrite").saveAsTable(str(table))
    assert (table.dataset().version, contents(table)) == (8, [("new",)])


def test_delete(spark, table):
    data = pa.table({"id": range(8), "name": ["a", None] * 4})
    table.write(data, max_rows_per_file=3)
    for condition, left in [
        ("name <> 'a' OR id = 0", [1, 2, 3, 4, 5, 6, 7]),
        ("id % 3 = 1", [2, 3, 5, 6]),
        ("id IN (SELECT id * 2 FROM range(2, 4))", [2, 3, 5]),
        ("id % 9 = 8", [2, 3, 5]),
    ]:
        spark.sql(f"DELETE FROM {table} WHERE {condition}")
        assert [row[0] for row in contents(table)] == left
    spark.sql(f"TRUNCATE TABLE {table}")
    assert contents(table) == []


def test_alter_and_describe(spark, table):
    spark.sql(
        f"CREATE TABLE {table} (id INT COMMENT 'key', s STRUCT<a: INT, b: INT>, old INT) "
        "TBLPROPERTIES ('team' = 'ml', 'file_format_version' = '2.1')"
    )
    spark.sql(f"INSERT INTO {table} VALUES (1, (2, 3), 4)")
    for change in [
        "SET TBLPROPERTIES ('v.arrow.fixed-size-list.size' = '2')",
        "ADD COLUMNS (v ARRAY<FLOAT>, note STRING COMMENT 'free')",
        "RENAME COLUMN id TO key",
        "RENAME COLUMN s.a TO c",
        "DROP COLUMNS (old, s.b)",
        "ADD COLUMNS (s.d INT, s.e INT)",
        "ALTER COLUMN s COMMENT 'pair'",
    ]:
        spark.sql(f"ALTER TABLE {table} {change}")
    spark.sql(f"INSERT INTO {table} VALUES (5, (6, 7, 8), array(7, 8), 'x')")

    assert contents(table) == [
        (1, {"c": 2, "d": None, "e": None}, None, None),
        (5, {"c": 6, "d": 7, "e": 8}, [7, 8], "x"),
    ]
    assert table.dataset().schema.field("v").type == pa.list_(pa.float32(), 2)
    assert table.dataset().data_storage_version == "2.1"
    assert rows(spark.sql(f"DESCRIBE {table}")) == [
        ("key", "int", "key"),
        ("s", "struct<c:int,d:int,e:int>", "pair"),
        ("v", "array<float>", None),
        ("note", "string", "free"),
    ]
    assert ("team", "ml") in rows(spark.sql(f"SHOW TBLPROPERTIES {table}"))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE {new} (id INT, x INT) PARTITIONED BY (id)", "not partitioned"),
        ("CREATE TABLE {new} (id INT) LOCATION '/elsewhere'", "namespace decides"),
        ("CREATE TABLE {new} (v VARIANT)", 'column "v".*variant|UNSUPPORTED_DATATYPE'),
        ("CREATE TABLE {new} AS SELECT INTERVAL 1 YEAR v", 'column "v".*interval year'),
        ("CREATE TABLE {new} (s STRING COLLATE UTF8_LCASE)", "no collations|near 'COLLATE'"),
        ("CREATE TABLE {new} (id INT) TBLPROPERTIES ('id.lance.encoding' = 'blob')", "only BINARY"),
        ("ALTER TABLE {old} ADD COLUMN x INT FIRST", "go last"),
    ],
)
def test_what_is_not_honoured_is_refused(spark, new_table, statement, message):
    old, new = new_table().write(pa.table({"id": [1]})), new_table()
    with pytest.raises(Exception, match=message):
        spark.sql(statement.format(old=old, new=new))
    assert old.dataset().version == 1
    assert new.name not in [row[1] for row in rows(spark.sql("SHOW TABLES IN lance.default"))]


def test_a_damaged_table_is_named_in_the_error_and_can_be_dropped(spark, table):
    table.write(pa.table({"id": [1]}))
    [manifest] = Path(table.path, "_versions").glob("*.manifest")
    manifest.write_bytes(b"not a manifest" * 9)
    with pytest.raises(SparkRuntimeException, match=manifest.name) as raised:
        spark.table(str(table))
    assert raised.value.getErrorClass() == "PENNON_CORRUPT"
    spark.sql(f"DROP TABLE {table}")
    assert not Path(table.path).exists()


@pytest.mark.parametrize(
    "key",
    [
        "b.lance.encodng",
        "b.lance_encoding",
        "b.arrow.fixed-size-list.sise",
        "b.lance-encoding:blob-inline-size-treshold",
        "enable_stable_rowids",
        "file_format_verison",
    ],
)
def test_a_misspelt_property_is_an_error(spark, table, key):
    with pytest.raises(Exception, match=key):
        spark.sql(f"CREATE TABLE {table} (b BINARY) TBLPROPERTIES ('{key}' = '1')")
    spark.sql(f"CREATE TABLE {table} (b BINARY) TBLPROPERTIES ('team.name' = 'search')")
    with pytest.raises(Exception, match=key):
        spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('fine' = '1', '{key}' = '1')")
    assert table.dataset().version == 1


def test_one_alter_table_is_one_commit_or_none(spark, table):
    spark.sql(f"CREATE TABLE {table} AS SELECT 1 id, named_struct('x', 2) s")
    for version, change in enumerate(
        [
            "ADD COLUMNS (a INT COMMENT 'first', b STRING, s.y INT)",
            "ALTER COLUMN a COMMENT 'one'" + ", b COMMENT 'two'" * (spark.version >= "4"),
            "SET TBLPROPERTIES ('p' = '1', 'q' = '2')",
            "UNSET TBLPROPERTIES ('p', 'q')",
            "DROP COLUMNS (a, b)",
        ],
        start=2,
    ):
        spark.sql(f"ALTER TABLE {table} {change}")
        assert table.dataset().version == version, change
    with pytest.raises(Exception, match=r"(?i)variant"):
        spark.sql(f"ALTER TABLE {table} ADD COLUMNS (c INT, d VARIANT)")
    assert table.dataset().to_table().to_pylist() == [{"id": 1, "s": {"x": 2, "y": None}}]
