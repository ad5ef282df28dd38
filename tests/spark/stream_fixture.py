"""Writes the stream in `tests/fixtures`, which every later release must go on with.

    python tests/spark/stream_fixture.py FOLDER

Run it on the oldest Spark, whose checkpoints all the others read.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import sessions

import pennon

if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    spark = sessions.start("local[1]", tempfile.mkdtemp())
    for batch in range(2):
        pennon.write_dataset(pa.table({"id": [batch]}), folder / "source", mode="append")
        writer = spark.readStream.format("pennon").load(f"{folder}/source").writeStream
        writer = writer.format("pennon").option("checkpointLocation", f"{folder}/checkpoint")
        writer.trigger(availableNow=True).start(f"{folder}/sink").awaitTermination()
    shutil.rmtree(folder / "checkpoint" / "sources", ignore_errors=True)
    for file in [folder / "checkpoint" / "commits" / "1", *folder.rglob("*.crc")]:
        file.unlink()
