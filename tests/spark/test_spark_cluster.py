"""Executors in processes of their own load the jar, and send their results with Kryo."""

import subprocess
import sys
from pathlib import Path

import lance
import lance.namespace
import pyspark
import pytest
import sessions
from servers import BUCKET, Proxy, Vendor, s3_options, s3_server

import pennon


def renew_in_executors(spark):
    """A catalog's own token must not be sent with a key that its namespace vends."""
    with s3_server() as port, Proxy(port) as s3, Vendor(s3, f"s3://{BUCKET}/t") as vendor:
        pennon.write_dataset({"id": [1, 2]}, vendor.uri, storage_options=s3_options(port))
        own = {f"storage.{k}": v for k, v in s3_options(s3.port, session_token="mine").items()}
        spark.conf.set("spark.sql.catalog.vended", "pennon.spark.PennonCatalog")
        for key, value in {"impl": "rest", "uri": f"http://127.0.0.1:{vendor.port}", **own}.items():
            spark.conf.set(f"spark.sql.catalog.vended.{key}", value)
        frame = spark.table("vended.t")
        frame._jdf.queryExecution().toRdd().partitions()
        vendor.expire()
        assert sessions.rows(frame) == [(1,), (2,)]
        assert s3.requests[-1].signer in set(vendor.keys) - vendor.revoked
        assert not any(request.headers["x-amz-security-token"] for request in s3.requests)


def run_on_cluster(folder):
    settings = {"spark.executor.memory": "600m", "spark.sql.autoBroadcastJoinThreshold": "-1"}
    settings["spark.serializer"] = "org.apache.spark.serializer.KryoSerializer"
    spark = sessions.start("local-cluster[2,1,600]", folder, **settings)
    frame = spark.range(0, 1000, numPartitions=4).selectExpr("id", "binary(string(id)) AS payload")
    frame.write.format("pennon").option("payload.lance.encoding", "blob").save("relative.lance")
    spark.read.format("pennon").load("relative.lance").createOrReplaceTempView("source")
    spark.sql(
        "CREATE TABLE lance.default.copy AS "
        "SELECT a.id, b.payload FROM source a JOIN source b ON a.id = 999 - b.id"
    )
    spark.sql("DELETE FROM lance.default.copy WHERE id % 2 = 1")
    spark.sql("""
        MERGE INTO lance.default.copy t USING source s ON t.id = s.id - 1
        WHEN MATCHED AND t.id >= 500 THEN UPDATE SET payload = s.payload""")
    names = "SELECT _rowaddr, 'n' || id AS name FROM lance.default.copy"
    spark.sql(names).createOrReplaceTempView("names")
    spark.sql("ALTER TABLE lance.default.copy ADD COLUMNS name FROM names")
    spark.sql("OPTIMIZE lance.default.copy WITH (target_rows_per_fragment = 300)")
    spark.sql("ALTER TABLE lance.default.copy CREATE INDEX by_name USING fts (name)")
    found = spark.sql("SELECT id FROM search('lance.default.copy', 'n42')")
    assert sessions.rows(found) == [(42,)]
    total = "SELECT sum(int(string(lance_blob(payload)))) FROM lance.default.copy WHERE id < 10"
    assert sessions.rows(spark.sql(total)) == [(999 + 997 + 995 + 993 + 991,)]
    renew_in_executors(spark)
    assert spark._jsc.sc().getExecutorIds().size() == 2
    spark.stop()


@pytest.mark.short
def test_separate_executor_processes(tmp_path):
    # One process can hold only one Spark, so this test has its own.
    environment = {
        **sessions.child(),
        "SPARK_SCALA_VERSION": "2.12" if pyspark.__version__ < "4" else "2.13",
    }
    environment["SPARK_HOME"] = str(tmp_path / "home")
    # Workers write under Spark's home, which should not be the installed package.
    (tmp_path / "home").mkdir()
    for part in ["bin", "jars", "python"]:
        (tmp_path / "home" / part).symlink_to(Path(pyspark.__file__).parent / part)
    (tmp_path / "home" / "RELEASE").touch()
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=environment, check=True)

    namespace = lance.namespace.DirectoryNamespace(root=str(tmp_path / "tables"))
    copy = lance.dataset(namespace_client=namespace, table_id=["copy"])
    got = copy.scanner(blob_handling="all_binary").to_table().sort_by("id").to_pylist()
    numbers = {i: 999 - i if i < 500 else i + 1 for i in range(0, 1000, 2)}
    assert got == [{"id": i, "payload": b"%d" % n, "name": f"n{i}"} for i, n in numbers.items()]


if __name__ == "__main__":
    run_on_cluster(Path.cwd())
