"""What users of Spark and of lance-spark write without thinking."""

import shutil
from pathlib import Path

import lance
import lance.namespace
import pyarrow as pa
import pytest
from sessions import rows
from test_spark_blobs import blob_table

import pennon


def names(spark, namespace):
    return [row[1] for row in rows(spark.sql(f"SHOW TABLES IN {namespace}"))]


def test_the_format_is_also_called_lance(spark, tmp_path):
    spark.range(2).write.format("lance").save(str(tmp_path / "t"))
    assert rows(spark.read.format("lance").load(str(tmp_path / "t"))) == [(0,), (1,)]
    assert lance.dataset(tmp_path / "t").count_rows() == 2


def test_a_path_is_a_table_in_sql(spark, tmp_path):
    path = tmp_path / "it's 100% 🦀 `odd`"
    name = f"Pennon . `{str(path).replace('`', '``')}`"
    spark.sql(f"CREATE TABLE {name} AS SELECT 1 AS id")
    spark.sql(f"INSERT OVERWRITE {name} VALUES (2), (3)")
    spark.sql(f"UPDATE {name} SET id = 4 WHERE id = 3")
    spark.sql(f"ALTER TABLE {name} CREATE TAG now")
    text = "🦀 pennon.`/a`"
    joined = f"SELECT '{text}', a.id FROM {name} a JOIN {name} VERSION AS OF 2 b ON a.id = b.id"
    assert rows(spark.sql(joined)) == [(text, 2)]
    assert sorted(rows(spark.table(name))) == [(2,), (4,)]
    assert pennon.dataset(path, version="now").schema.names == ["id"]


def test_a_database_called_pennon_is_not_hidden(spark):
    spark.sql("CREATE DATABASE pennon")
    spark.sql("CREATE TABLE pennon.`own` USING parquet AS SELECT 1")
    assert rows(spark.table("pennon.`own`")) == [(1,)]
    spark.sql("DROP DATABASE pennon CASCADE")


def test_a_table_of_sparks_own_catalog(spark, tmp_path):
    path = tmp_path / "a 100% table"
    pennon.write_dataset(pa.table({"id": [1]}), path)
    spark.sql(f"CREATE TABLE known USING pennon LOCATION '{path}'")
    spark.sql(f"CREATE TABLE IF NOT EXISTS known (x INT) USING pennon LOCATION '{tmp_path}/no'")
    assert rows(spark.table("known")) == [(1,)]
    pennon.write_dataset(pa.table({"id": [2]}), path, mode="append")
    spark.sql("INSERT INTO known VALUES (3)")
    spark.sql("UPDATE known SET id = 4 WHERE id = 1")
    spark.sql("OPTIMIZE known")
    assert rows(spark.sql("SELECT * FROM known WHERE id > 1 ORDER BY id")) == [(2,), (3,), (4,)]
    if spark.version >= "4":
        spark.sql("ALTER TABLE known ADD COLUMN note STRING")
        assert lance.dataset(path).schema.names == ["id", "note"]
    spark.sql("DROP TABLE known")
    assert (lance.dataset(path).count_rows(), (tmp_path / "no").exists()) == (3, False)

    spark.sql(f"""CREATE TABLE made (v ARRAY<FLOAT>) USING pennon LOCATION '{tmp_path}/made'
                  TBLPROPERTIES ('v.arrow.fixed-size-list.size' = '2')""")
    spark.sql(f"CREATE TABLE filled USING lance LOCATION '{tmp_path}/filled' AS SELECT 1 AS id")
    assert lance.dataset(tmp_path / "made").schema.types == [pa.list_(pa.float32(), 2)]
    assert rows(spark.table("filled")) == [(1,)]
    shutil.rmtree(tmp_path / "filled")
    with pytest.raises(Exception, match="there is no table at"):
        spark.table("filled").collect()
    spark.sql("DROP TABLE made")
    spark.sql("DROP TABLE filled")

    for rest, message in [
        (f"USING pennon LOCATION '{tmp_path}/absent'", "NOT_FOUND|without columns|schema"),
        (f"(x INT) USING pennon LOCATION '{path}'", "has the columns id BIGINT"),
        (f"USING pennon LOCATION '{path}' TBLPROPERTIES ('a' = 'b')", "does not have the prop"),
        ("(x INT) USING pennon", "needs a LOCATION"),
    ]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"CREATE TABLE refused {rest}")
    assert not {"known", "made", "filled", "refused"} & {*names(spark, "spark_catalog.default")}


@pytest.fixture
def lake(spark, setting, tmp_path, request):
    """The name of a catalog of its own, in `tmp_path`."""
    name = f"lake_{abs(hash(request.node.name))}"
    setting(f"spark.sql.catalog.{name}", "pennon.spark.PennonCatalog")
    setting(f"spark.sql.catalog.{name}.impl", "dir")
    setting(f"spark.sql.catalog.{name}.root", str(tmp_path))
    return name


def test_tables_are_renamed(spark, lake, tmp_path):
    def theirs(*name):
        client = lance.namespace.DirectoryNamespace(root=str(tmp_path))
        return lance.dataset(namespace_client=client, table_id=list(name)).to_table()["id"][0]

    spark.sql(f"CREATE NAMESPACE {lake}.ns")
    spark.sql(f"CREATE TABLE {lake}.default.a AS SELECT 1 AS id")
    spark.sql(f"ALTER TABLE {lake}.default.a RENAME TO b")
    assert (names(spark, f"{lake}.default"), theirs("b").as_py()) == (["b"], 1)
    assert [path.name for path in tmp_path.glob("*.lance")] == ["b.lance"]

    # A branch knows its table by the path, so that stays.
    spark.sql(f"ALTER TABLE {lake}.b CREATE BRANCH trial")
    spark.sql(f"ALTER TABLE {lake}.b RENAME TO {lake}.default.c")
    spark.sql(f"CREATE TABLE {lake}.b AS SELECT 2 AS id")
    spark.sql(f"ALTER TABLE {lake}.c RENAME TO ns.d")
    assert (names(spark, f"{lake}.default"), names(spark, f"{lake}.ns")) == (["b"], ["d"])
    assert rows(spark.table(f"{lake}.ns.d.branch_trial")) == [(1,)]
    assert (rows(spark.table(f"{lake}.b")), theirs("ns", "d").as_py()) == ([(2,)], 1)
    with pytest.raises(Exception, match="not found"):
        theirs("b")
    for rename, message in [
        ("b RENAME TO ns.D", "ALREADY_EXISTS"),
        ("c RENAME TO e", "NOT_FOUND"),
        ("b RENAME TO nowhere.e", "nowhere"),
        ("b RENAME TO `../e`", "cannot name a table"),
    ]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"ALTER TABLE {lake}.{rename}")
    spark.sql(f"DROP TABLE {lake}.b")
    assert rows(spark.table(f"{lake}.ns.d")) == [(1,)]


def test_names_are_found_in_any_case(spark, lake, tmp_path, setting):
    spark.sql(f"CREATE NAMESPACE {lake}.Shop")
    spark.sql(f"CREATE TABLE {lake}.shop.Items AS SELECT 1 AS id")
    spark.sql(f"INSERT INTO {lake}.SHOP.ITEMS VALUES (2)")
    with pytest.raises(Exception, match="ALREADY_EXISTS"):
        spark.sql(f"CREATE TABLE {lake}.shop.items (id INT)")
    assert (names(spark, f"{lake}.shop"), spark.table(f"{lake}.shop.items").count()) == (
        ["Items"],
        2,
    )
    spark.sql(f"ALTER TABLE {lake}.shop.items RENAME TO items")
    assert names(spark, f"{lake}.shop") == ["items"]
    spark.sql(f"DROP TABLE {lake}.shop.ITEMS")
    assert names(spark, f"{lake}.shop") == []

    for name in ["ab", "AB"]:
        lance.write_dataset(pa.table({"name": [name]}), tmp_path / f"{name}.lance")
    assert rows(spark.table(f"{lake}.AB")) == [("AB",)]
    with pytest.raises(Exception, match="may be any of"):
        spark.table(f"{lake}.Ab")
    setting("spark.sql.caseSensitive", "true")
    with pytest.raises(Exception, match="NOT_FOUND"):
        spark.table(f"{lake}.Ab")


def test_column_properties_come_back_from_show_create_table(spark, table):
    spark.sql(f"""
        CREATE TABLE {table} (
            id BIGINT NOT NULL COMMENT "it's", v ARRAY<FLOAT>, body STRING, photo BINARY,
            s STRUCT<frames: ARRAY<BINARY>, w: ARRAY<DOUBLE>>
        ) COMMENT 'all' TBLPROPERTIES (
            'v.arrow.fixed-size-list.size' = '2', 'v.arrow.float16' = 'true',
            'body.arrow.large_var_char' = 'true', 'body.lance.compression' = 'ZSTD',
            'photo.lance.encoding' = 'blob',
            'photo.lance-encoding:blob-inline-size-threshold' = '9',
            's.frames.lance.encoding' = 'blob', 's.w.arrow.fixed-size-list.size' = '3',
            'enable_stable_row_ids' = 'true', 'team' = 'ml')""")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('later.lance.encoding' = 'blob')")
    spark.sql(f"INSERT INTO {table} VALUES (1, array(0.1, 2), 'text', X'01', NULL)")
    found = table.dataset().to_table(["v", "body"])
    assert found.schema.types == [pa.list_(pa.float16(), 2), pa.large_string()]
    assert found.to_pylist() == [{"v": pytest.approx([0.1, 2], abs=1e-3), "body": "text"}]
    schema = table.dataset().schema
    assert schema.field("body").metadata == {b"lance-encoding:compression": b"zstd"}

    statement = spark.sql(f"SHOW CREATE TABLE {table}").first()[0]
    spark.sql(f"DROP TABLE {table}")
    spark.sql(statement)
    again = table.dataset()
    assert again.schema.remove_metadata().equals(schema.remove_metadata(), check_metadata=True)
    assert again.schema.metadata == {b"team": b"ml", b"comment": b"all"}
    assert again.has_stable_row_ids


def test_compression_is_obeyed(spark, new_table):
    def size(kind):
        table = new_table()
        spark.sql(f"""CREATE TABLE {table} TBLPROPERTIES ('t.lance.compression' = '{kind}')
                      AS SELECT repeat(id, 30) AS t FROM range(20000)""")
        assert table.dataset().take([7])["t"][0].as_py() == "7" * 30
        return sum(path.stat().st_size for path in Path(table.path, "data").iterdir())

    assert size("zstd") < size("none") / 5


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("arrow.float16", "true", "only for FLOAT"),
        ("arrow.large_var_char", "yes", "true or false"),
        ("lance.compression", "gzip", "one of zstd"),
        ("lance.compression-level", "high", "must be a number"),
        ("lance.compresion", "zstd", "no Lance table property"),
    ],
)
def test_a_wrong_column_property_is_refused(spark, table, key, value, message):
    with pytest.raises(Exception, match=message):
        spark.sql(f"CREATE TABLE {table} (t STRING) TBLPROPERTIES ('t.{key}' = '{value}')")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT payload FROM {} GROUP BY GROUPING SETS ((payload))",
        "SELECT id, max(payload) payload FROM {} GROUP BY ROLLUP (id) HAVING id >= 0",
        "SELECT payload FROM (SELECT payload a FROM {}) UNPIVOT (payload FOR k IN (a))",
        "SELECT s.payload FROM range(2) r, LATERAL (SELECT payload FROM {} t WHERE t.id = r.id) s",
        "SELECT explode(collect_list(payload)) payload FROM {}",
        "SELECT inline(array(struct(payload))) FROM {}",
        "SELECT stack(1, payload) payload FROM {}",
        "SELECT v payload FROM {} LATERAL VIEW explode(map(id, payload)) AS k, v",
    ],
)
def test_blobs_are_followed_through(spark, new_table, query):
    """Their descriptors are the same."""
    table, copy = new_table(), new_table()
    table.write(blob_table([b"cat", b"dog"]), data_storage_version="2.2", max_rows_per_file=1)
    frame = spark.sql(query.format(table))
    frame.writeTo(str(copy)).create()
    assert {row.payload.blob_uri for row in frame.collect()} == {""}
    for own in [frame, spark.table(str(copy))]:
        assert sorted(rows(own.selectExpr("lance_blob(payload)"))) == [(b"cat",), (b"dog",)]
