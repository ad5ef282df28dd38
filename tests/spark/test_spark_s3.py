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
