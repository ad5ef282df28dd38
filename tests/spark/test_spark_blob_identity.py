"""Different blobs with equal descriptors stay different, and their references stay unseen."""

import json

import lance
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as f
from sessions import arrow, metric, rows

import pennon

FILES, ROWS = 4, 5000
BLOBS = [b"%05d" % n for n in range(FILES * ROWS)]


@pytest.fixture(scope="module")
def twins(new_table):
    """Each version adds a file whose descriptors are those of the files before it."""
    table = new_table()
    for ids in (range(file * ROWS, (file + 1) * ROWS) for file in range(FILES)):
        data = pa.table({"id": ids, "b": pennon.blob_array([BLOBS[n] for n in ids])})
        pennon.write_dataset(data, table.path, mode="append")
    described = table.dataset().to_table(["b"])["b"].to_pylist()
    assert len({tuple(blob.values()) for blob in described}) == ROWS
    return table


def blobs_of(frame):
    return sorted(blob for (blob,) in rows(frame.selectExpr("lance_blob(b)")))


@pytest.mark.parametrize("mode", ["descriptor", "lazy"])
def test_dataframe_operators_keep_different_blobs_apart(spark, twins, mode):
    frame = spark.read.option("blob_mode", mode).table(str(twins))
    blobs, early = frame.select("b"), frame.where("id < 7000").select("b")
    assert blobs.union(blobs).distinct().count() == len(BLOBS)
    assert frame.dropDuplicates(["b"]).count() == len(BLOBS)
    assert frame.join(early, "b").count() == 7000
    assert blobs_of(blobs.exceptAll(early)) == blobs_of(blobs.subtract(early)) == BLOBS[7000:]
    assert blobs_of(blobs.intersect(early)) == BLOBS[:7000]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT count(DISTINCT b) FROM {t}", FILES * ROWS),
        ("SELECT size(collect_set(b)) FROM {t}", FILES * ROWS),
        ("SELECT max(n) FROM (SELECT count(*) OVER (PARTITION BY b) n FROM {t})", 1),
        ("SELECT count(*) FROM (SELECT DISTINCT array(named_struct('x', b)) FROM {t})", 20_000),
        ("SELECT count(*) FROM {t} WHERE b IN (SELECT b FROM {t} WHERE id < 10)", 10),
        ("SELECT count(*) FROM {t} WHERE b = (SELECT b FROM {t} WHERE id = 3)", 1),
        ("SELECT count(*) FROM {t} x ANTI JOIN {t} VERSION AS OF 1 y ON x.b = y.b", 3 * ROWS),
        ("SELECT min(id) FROM (TABLE {t} EXCEPT SELECT * FROM {t} VERSION AS OF 3)", 3 * ROWS),
        (
            "SELECT count(*) FROM (SELECT b FROM {t} UNION SELECT b FROM {t} VERSION AS OF 2)",
            20_000,
        ),
        ("SELECT count(DISTINCT b.size, b.position, b.blob_uri) FROM {t}", ROWS),
        ("SELECT string(lance_blob((SELECT b FROM {t} WHERE id = 5003)))", "05003"),
        (
            "SELECT transform(array(b), x -> string(lance_blob(x)))[0] FROM {t} OFFSET 19999",
            "19999",
        ),
    ],
)
def test_sql_keeps_different_blobs_apart(spark, twins, query, expected):
    assert rows(spark.sql(query.format(t=twins))) == [(expected,)]


def test_a_cached_frame_is_not_computed_again_to_write_its_blobs(spark, twins, tmp_path):
    calls = spark.sparkContext.accumulator(0)

    def counted(n):
        calls.add(1)
        return n

    frame = spark.table(str(twins)).where("id % 1000 = 0")
    frame = frame.withColumn("id", f.udf(counted, "long")("id")).cache()
    try:
        assert frame.count() == calls.value == 20
        frame.write.format("pennon").save(str(tmp_path / "copy"))
        assert blobs_of(frame.select("b").distinct()) == BLOBS[::1000]
        assert {row.b.blob_uri for row in frame.collect()} == {""}
        assert calls.value == 20
    finally:
        frame.unpersist()
    copy = lance.dataset(tmp_path / "copy").to_table(blob_handling="all_binary").sort_by("id")
    assert copy["b"].to_pylist() == BLOBS[::1000]


def test_every_way_out_shows_the_descriptor_as_it_is_stored(spark, twins, tmp_path):
    frame = spark.table(str(twins)).where("id = 5001").select("b")
    (stored,) = twins.dataset().take([5001], ["b"])["b"].to_pylist()

    def as_json(batches):
        for batch in batches:
            yield pa.record_batch({"b": [json.dumps(blob) for blob in batch["b"].to_pylist()]})

    frame.write.parquet(str(tmp_path / "parquet"))
    frame.write.json(str(tmp_path / "json"))
    seen = [
        frame.first().b.asDict(),
        frame.tail(1)[0].b.asDict(),
        next(frame.toLocalIterator()).b.asDict(),
        frame.rdd.first().b.asDict(),
        arrow(frame)["b"][0].as_py(),
        frame.select("b.*").first().asDict(),
        frame.select(f.create_map(f.lit(1), f.array("b"))).first()[0][1][0].asDict(),
        json.loads(frame.select(f.to_json("b")).first()[0]),
        json.loads(frame.toJSON().first())["b"],
        json.loads(frame.select(f.udf(lambda b: json.dumps(b.asDict()))("b")).first()[0]),
        json.loads(frame.mapInArrow(as_json, "b string").first().b),
        pq.read_table(tmp_path / "parquet")["b"][0].as_py(),
        json.loads("".join(file.read_text() for file in tmp_path.glob("json/*.json")))["b"],
    ]
    assert seen == [stored] * len(seen)
    assert f"{{0, {stored['position']}, 5, 0, }}" in frame._jdf.showString(1, 0, False)


def test_a_limit_on_blobs_reads_little(spark, twins):
    frame = spark.table(str(twins)).limit(2)
    assert [row.id for row in frame.collect()] == [0, 1]
    assert 0 < metric(frame, "BatchScanExec", "numOutputRows") < 10


def test_descriptors_that_lost_their_table_are_not_compared(spark, twins, tmp_path):
    frame = spark.table(str(twins)).select("b")
    frame.write.parquet(str(tmp_path / "p"))
    structs = spark.read.parquet(str(tmp_path / "p"))
    for query in frame.localCheckpoint().distinct(), frame.join(structs, "b"):
        with pytest.raises(Exception, match="blob_mode=lazy"):
            query.count()
    assert structs.distinct().count() == ROWS


def test_a_function_on_groups_is_keyed_only_by_lazy_blobs(spark, twins):
    def groupings(mode):
        frame = spark.read.option("blob_mode", mode).table(str(twins)).where("id % 5000 = 0")
        one, other = frame.groupBy("b"), frame.select("b").groupBy("b")
        has_arrow = hasattr(one, "applyInArrow")
        apply, make = ("applyInArrow", pa.table) if has_arrow else ("applyInPandas", pd.DataFrame)
        yield getattr(one, apply)(lambda _: make({"n": [1]}), "n long")
        yield getattr(one.cogroup(other), apply)(lambda _, __: make({"n": [1]}), "n long")

    for groups in groupings("descriptor"):
        with pytest.raises(Exception, match="blob_mode=lazy"):
            groups.count()
    assert [groups.count() for groups in groupings("lazy")] == [FILES] * 2


def test_structs_beside_and_around_blobs_can_be_edited(spark, twins):
    frame = spark.table(str(twins)).where("id = 5001").withColumn("s", f.struct("id"))
    inside = f.col("s").withField("b", f.col("b")).dropFields("id")
    assert blobs_of(frame.select(inside.alias("s")).select("s.b")) == [BLOBS[5001]]
    edited = frame.select(f.col("b").withField("x", f.lit(1)).dropFields("position", "blob_id"))
    assert edited.first()[0].asDict() == {"kind": 0, "size": 5, "blob_uri": "", "x": 1}


def test_statements_about_a_table_of_blobs(spark, twins):
    assert [row[0] for row in rows(spark.sql(f"DESCRIBE {twins}"))] == ["id", "b"]
    spark.sql(f"CACHE TABLE {twins}")
    try:
        assert rows(spark.sql(f"SELECT count(DISTINCT b) FROM {twins}")) == [(len(BLOBS),)]
        assert spark.table(str(twins)).first().b.blob_uri == ""
    finally:
        spark.sql(f"UNCACHE TABLE {twins}")
