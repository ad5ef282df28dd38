"""Tables as the sources and sinks of streams, which neither lose nor repeat a row."""

import shutil
import subprocess
import sys
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sessions
from fixtures import FOLDER
from sessions import rows
from test_spark_blobs import blob_table, stored

import pennon


def append(table, ids, **options):
    table.write(pa.table({"id": pa.array(ids, pa.int64())}), mode="append", **options)


def ids(path):
    return sorted(lance.dataset(path).to_table(["id"])["id"].to_pylist())


def drain(frame, checkpoint, target, mode="append"):
    """Runs a stream until it has read what there is, into a table or a path."""
    writer = frame.writeStream.option("checkpointLocation", str(checkpoint))
    writer = writer.format("pennon").outputMode(mode).trigger(availableNow=True)
    query = writer.start(str(target)) if isinstance(target, Path) else writer.toTable(str(target))
    query.awaitTermination()


def test_a_stream_reads_each_appended_row_once(spark, new_table, tmp_path, setting):
    setting("spark.sql.files.maxPartitionBytes", "100000")
    source, sink = new_table(), new_table()

    def catch_up():
        frame = spark.readStream.option("max_versions_per_batch", 2).table(str(source))
        drain(frame, tmp_path, sink)

    append(source, range(70_000), max_rows_per_file=30_000)
    source.dataset().delete("id % 2 = 1")
    catch_up()
    append(source, range(70_000, 100_000), max_rows_per_file=20_000)
    source.dataset().optimize.compact_files()
    source.dataset().create_scalar_index("id", "BTREE")
    spark.sql(f"OPTIMIZE {sink}")
    spark.sql(f"""MERGE INTO {source} t USING (SELECT * FROM range(99990, 100010)) s ON t.id = s.id
                  WHEN MATCHED AND t.id < 0 THEN DELETE WHEN NOT MATCHED THEN INSERT *""")
    spark.sql(f"OPTIMIZE {source}")
    catch_up()
    version = sink.dataset().version
    spark.sql(f"VACUUM {source} WITH (retain_versions = 1)")
    catch_up()
    assert ids(sink.path) == [*range(0, 70_000, 2), *range(70_000, 100_010)]
    assert sink.dataset().version == version


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda own: own.delete("id = 0"), "deleted rows"),
        (lambda own: own.update({"id": "9"}, "id = 0"), "updated or deleted rows"),
        (lambda own: own.insert(pa.table({"id": [9]}), mode="overwrite"), "overwrote the table"),
    ],
    ids=["delete", "update", "overwrite"],
)
def test_a_stream_stops_at_a_change_unless_told(spark, table, tmp_path, change, reason):
    def catch_up(**options):
        frame = spark.readStream.format("pennon").options(**options).load(table.path)
        drain(frame, tmp_path / "checkpoint", tmp_path / "sink")

    append(table, [0, 1])
    catch_up()
    append(table, [2])
    change(table.dataset())
    append(table, [3])
    with pytest.raises(Exception, match=f"version 3 of .* {reason}.*skip_changes"):
        catch_up()
    assert ids(tmp_path / "sink") == [0, 1, 2]
    catch_up(skip_changes=True)
    assert ids(tmp_path / "sink") == [0, 1, 2, 3]


def test_a_stream_follows_renamed_and_added_columns(spark, table, tmp_path):
    append(table, [0])
    append(table, [1])
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN id TO key")
    spark.sql(f"ALTER TABLE {table} ADD COLUMN note STRING")
    spark.sql(f"INSERT INTO {table} VALUES (2, 'new')")
    frame = spark.readStream.options(starting_version=2, skip_changes=True).table(str(table))
    drain(frame, tmp_path / "checkpoint", tmp_path / "sink")
    found = lance.dataset(tmp_path / "sink").to_table().sort_by("key")
    assert found.to_pydict() == {"key": [1, 2], "note": [None, "new"]}


def test_a_stream_says_when_it_cannot_go_on(spark, table, tmp_path):
    def catch_up(**options):
        frame = spark.readStream.options(**options).table(str(table))
        drain(frame, tmp_path / "checkpoint", tmp_path / "sink")

    append(table, [0])
    catch_up()
    with pytest.raises(Exception, match="takes starting_version"):
        catch_up(version=1)
    append(table, [1])
    append(table, [2])
    spark.sql(f"VACUUM {table} WITH (retain_versions = 1)")
    with pytest.raises(Exception, match=r"version 2 of .* was cleaned up"):
        catch_up(skip_changes=True)
    shutil.rmtree(table.path)
    append(table, [7])
    append(table, [8])
    with pytest.raises(Exception, match="is not the one that this stream has read"):
        catch_up()
    assert ids(tmp_path / "sink") == [0]


def test_a_batch_that_runs_again_adds_nothing_even_after_a_cleanup(spark, new_table, tmp_path):
    source, sink = new_table(), new_table()
    for batch in range(2):
        append(source, [batch])
        drain(spark.readStream.table(str(source)), tmp_path, sink)
    for mark in (tmp_path / "commits").glob("*1*"):
        mark.unlink()
    append(sink, [50])
    sink.dataset().optimize.compact_files()
    spark.sql(f"VACUUM {sink} WITH (retain_versions = 1)")
    append(source, [2])
    drain(spark.readStream.table(str(source)), tmp_path, sink)
    assert ids(sink.path) == [0, 1, 2, 50]
    assert len(list(Path(sink.path, "data").iterdir())) == 2


def test_complete_mode_replaces_the_rows(spark, table, tmp_path):
    for batch in [[1, 1, 2], [2, 3]]:
        append(table, batch)
        counts = spark.readStream.table(str(table)).groupBy("id").count()
        drain(counts, tmp_path / "checkpoint", tmp_path / "sink", "complete")
    found = lance.dataset(tmp_path / "sink").to_table().sort_by("id")
    assert found.to_pydict() == {"id": [1, 2, 3], "count": [2, 2, 1]}


def test_blobs_are_streamed_to_a_table_and_shown_elsewhere(spark, new_table, tmp_path):
    source, sink = new_table(), new_table()
    for i, blob in enumerate([b"a", bytes(200_000)]):
        source.write(blob_table([blob], i), mode="append", data_storage_version="2.2")
        drain(spark.readStream.table(str(source)), tmp_path, sink)
    assert stored(sink.dataset()) == {0: b"a", 1: bytes(200_000)}
    frame = spark.readStream.table(str(source)).selectExpr("payload", "lance_blob(payload) bytes")
    writer = frame.writeStream.trigger(availableNow=True)
    in_memory = writer.format("memory").queryName("seen").start()
    in_memory.awaitTermination()
    assert "lance-blob:" not in in_memory._jsq.streamingQuery().sink().toDebugString()
    writer.format("parquet").option("checkpointLocation", f"{tmp_path}/other")
    writer.start(f"{tmp_path}/files").awaitTermination()
    seen = spark.table("seen").selectExpr("length(bytes)", "payload.blob_uri")
    assert sorted(rows(seen)) == [(1, ""), (200_000, "")]
    assert set(pq.read_table(tmp_path / "files")["payload"].flatten()[4].to_pylist()) == {""}


def test_a_stream_of_this_release_goes_on(spark, tmp_path):
    """Its last batch is in the sink, and not among the checkpoint's commits."""
    folder = Path(shutil.copytree(FOLDER / "0.2.0" / "stream", tmp_path / "stream"))
    pennon.write_dataset(pa.table({"id": [2]}), folder / "source", mode="append")
    frame = spark.readStream.format("pennon").load(str(folder / "source"))
    drain(frame, folder / "checkpoint", folder / "sink")
    assert ids(folder / "sink") == [0, 1, 2]


def stream_until_killed(folder):
    """The second batch is written, but the checkpoint cannot record that; then Spark is killed."""
    spark = sessions.start("local[2]", folder)
    frame = spark.readStream.format("pennon").load(str(folder / "source"))
    writer = frame.writeStream.format("pennon").option("checkpointLocation", f"{folder}/checkpoint")
    query = writer.start(str(folder / "sink"))
    query.processAllAvailable()
    commits = folder / "checkpoint" / "commits"
    commits.rename(folder / "commits")
    commits.touch()
    pennon.write_dataset(pa.table({"id": range(50_000, 90_000)}), folder / "source", mode="append")
    with pytest.raises(Exception, match="commits"):
        query.awaitTermination()
    spark.sparkContext._gateway.proc.kill()


def test_a_stream_killed_between_its_write_and_its_offset(spark, tmp_path):
    pennon.write_dataset(pa.table({"id": range(50_000)}), tmp_path / "source")
    subprocess.run(
        [sys.executable, "-m", Path(__file__).stem, tmp_path], env=sessions.child(), check=True
    )
    (tmp_path / "checkpoint" / "commits").unlink()
    (tmp_path / "commits").rename(tmp_path / "checkpoint" / "commits")
    assert ids(tmp_path / "sink") == list(range(90_000))
    assert not (tmp_path / "checkpoint" / "commits" / "1").exists()

    pennon.write_dataset(pa.table({"id": [90_000]}), tmp_path / "source", mode="append")
    frame = spark.readStream.format("pennon").load(str(tmp_path / "source"))
    drain(frame, tmp_path / "checkpoint", tmp_path / "sink")
    assert ids(tmp_path / "sink") == list(range(90_001))


if __name__ == "__main__":
    stream_until_killed(Path(sys.argv[1]))
