"""The results of a function that adds columns, kept in SQLite until they are in the table."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import pyarrow as pa

from pennon._arguments import Uri
from pennon.errors import InvalidInputError

Compute = Callable[[pa.RecordBatch], pa.RecordBatch]

# SQLite's limit for one value is a gigabyte.
_PIECE_BYTES = 64 << 20
_APPLICATION_ID = int.from_bytes(b"Penn", "big")
_TABLE = """CREATE TABLE IF NOT EXISTS results (job TEXT, part INTEGER, first INTEGER,
    rows INTEGER, piece INTEGER, bytes BLOB, PRIMARY KEY (part, first, rows, piece))"""


@contextmanager
def resuming(path: Uri, job: str, fragment: int | None, compute: Compute) -> Iterator[Compute]:
    """`compute`, for the batches of a table or a fragment in order, unless `path` has the result.

    `job` says all that the results depend on. Workers on other fragments may share the file.
    """
    part, position = -1 if fragment is None else fragment, 0

    def remembered(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal position
        key, position = (part, position, batch.num_rows), position + batch.num_rows
        query = "SELECT bytes FROM results WHERE (part, first, rows) = (?, ?, ?) ORDER BY piece"
        if known := b"".join(piece for (piece,) in database.execute(query, key)):
            return pa.ipc.open_stream(known).read_next_batch()
        result, sink = compute(batch), pa.BufferOutputStream()
        if result.num_rows == batch.num_rows:  # Otherwise the function is about to be mended.
            with pa.ipc.new_stream(sink, result.schema) as writer:
                writer.write_batch(result)
            data = memoryview(sink.getvalue())
            starts = range(0, len(data), _PIECE_BYTES)
            with database:
                database.executemany(
                    "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)",
                    ((job, *key, at, data[at : at + _PIECE_BYTES]) for at in starts),
                )
        return result

    with ExitStack() as stack:
        try:
            database = stack.enter_context(closing(sqlite3.connect(os.path.abspath(path), 60)))
            _claim(database, job)
        except sqlite3.Error as error:
            message = f"{path} cannot be the checkpoint_file: {error}; choose another, or remove it"
            raise InvalidInputError(message) from None
        yield remembered
        with database:
            database.execute("DELETE FROM results WHERE part = ?", (part,))
    if fragment is None:
        with suppress(FileNotFoundError):
            os.remove(path)


def _claim(database: sqlite3.Connection, job: str) -> None:
    database.execute("BEGIN IMMEDIATE")
    [(owner,)] = database.execute("PRAGMA application_id")
    if owner != _APPLICATION_ID and database.execute("SELECT 1 FROM sqlite_master").fetchall():
        raise sqlite3.DatabaseError("it holds something else")
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(_TABLE)
    if database.execute("SELECT 1 FROM results WHERE job != ? LIMIT 1", (job,)).fetchall():
        raise sqlite3.DatabaseError("it is of another table, version, input, schema or batch size")
    database.commit()
