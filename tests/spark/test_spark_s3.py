"""Storage options reach the tasks, and never show in a plan."""

import lance
import pytest
import servers
from sessions import rows


@pytest.fixture(scope="module")
def storage():
    with servers.s3_server() as port:
        yield servers.s3_options(port)


def test_blobs_are_copied_between_a_path_and_a_catalog_on_s3(spark, storage, setting):
    options = {f"storage.{key}": value for key, value in storage.items()}
    root = f"s3://{servers.BUCKET}"
    setting("spark.sql.catalog.cloud", "pennon.spark.PennonCatalog")
    for key, value in {"impl": "dir", "root": f"{root}/catalog", **options}.items():
        setting(f"spark.sql.catalog.cloud.{key}", value)

    given = spark.sql("SELECT id, binary(repeat('x', int(id))) payload FROM range(1, 99999, 70000)")
    writer = given.write.format("pennon").options(**options)
    writer.option("payload.lance.encoding", "blob").save(f"{root}/path.lance")
    source = spark.read.format("pennon").options(**options).load(f"{root}/path.lance")
    source.writeTo("cloud.default.copy").create()

    fetched = source.union(spark.table("cloud.default.copy")).selectExpr("lance_blob(payload)")
    assert sorted(rows(fetched)) == [(b"x",)] * 2 + [(b"x" * 70001,)] * 2
    assert servers.SECRET not in fetched._jdf.queryExecution().toString()
    assert lance.dataset(f"{root}/path.lance", storage_options=storage).count_rows() == 2


def test_a_table_on_s3_is_changed_kept_up_searched_and_renamed(spark, storage, setting, tmp_path):
    options = {f"storage.{key}": value for key, value in storage.items()}
    root = f"s3://{servers.BUCKET}/lake"
    setting("spark.sql.catalog.far", "pennon.spark.PennonCatalog")
    for key, value in {"impl": "dir", "root": root, **options}.items():
        setting(f"spark.sql.catalog.far.{key}", value)
    for statement in [
        "CREATE TABLE far.t AS SELECT id, 'old' word FROM range(4)",
        "UPDATE far.t SET word = 'new' WHERE id = 1",
        "CREATE TEMP VIEW far_rows AS SELECT _rowaddr, -id n FROM far.t",
        "ALTER TABLE far.t ADD COLUMNS n FROM far_rows",
        "OPTIMIZE far.t",
        "ALTER TABLE far.t CREATE INDEX by_word USING fts (word)",
        "ALTER TABLE far.t RENAME TO u",
    ]:
        spark.sql(statement)
    found = spark.sql("SELECT n FROM search('far.u', 'new')")
    assert rows(found) == [(-1,)]
    assert servers.SECRET not in found._jdf.queryExecution().toString()
    assert [row[1] for row in rows(spark.sql("SHOW TABLES IN far.default"))] == ["u"]

    writer = spark.readStream.table("far.u").writeStream.format("pennon").options(**options)
    writer = writer.option("checkpointLocation", str(tmp_path)).trigger(availableNow=True)
    writer.start(f"{root}/copy.lance").awaitTermination()
    assert lance.dataset(f"{root}/copy.lance", storage_options=storage).count_rows() == 4
    assert not any(
        servers.SECRET in path.read_text() for path in tmp_path.glob("*/0") if path.is_file()
    )
