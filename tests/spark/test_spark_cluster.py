"""Executors in processes of their own load the jar, and read, write and copy blobs."""

import os
import subprocess
import sys
from pathlib import Path

import lance
import lance.namespace
import pyspark
import sessions


def run_on_cluster(folder):
    settings = {"spark.executor.memory": "600m", "spark.sql.autoBroadcastJoinThreshold": "-1"}
    spark = sessions.start("local-cluster[2,1,600]", folder, **settings)
    frame = spark.range(0, 1000, numPartitions=4).selectExpr("id", "binary(string(id)) AS payload")
    frame.write.format("pennon").option("payload.lance.encoding", "blob").save("relative.lance")
    spark.read.format("pennon").load("relative.lance").createOrReplaceTempView("source")
    spark.sql(
        "CREATE TABLE lance.default.copy AS "
        "SELECT a.id, b.payload FROM source a JOIN source b ON a.id = 999 - b.id"
    )
    spark.sql("DELETE FROM lance.default.copy WHERE id % 2 = 1")
    total = "SELECT sum(int(string(lance_blob(payload)))) FROM lance.default.copy WHERE id < 10"
    assert sessions.rows(spark.sql(total)) == [(999 + 997 + 995 + 993 + 991,)]
    assert spark._jsc.sc().getExecutorIds().size() == 2
    spark.stop()


def test_separate_executor_processes(tmp_path):
    # One process can hold only one Spark, so this test has its own.
    environment = {**os.environ, "SPARK_SCALA_VERSION": "2.13"}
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
    assert got == [{"id": i, "payload": b"%d" % (999 - i)} for i in range(0, 1000, 2)]


if __name__ == "__main__":
    run_on_cluster(Path.cwd())
