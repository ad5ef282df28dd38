"""Cutting batches: to an exact number of rows, or where their fragments end."""

from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pennon._retyping import retyped
from pennon.errors import InvalidInputError

# What to make of the pieces of a batch whose dictionary keys cannot number all its values.
Crowded = Callable[[list[pa.RecordBatch]], list[pa.RecordBatch]]


def by_fragment(batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each run of rows of one fragment, with its id. `batch` has `_rowaddr`."""
    marked = batch["_rowaddr"]
    # A deleted row's address lies under its null.
    values = [None, marked.buffers()[1]]
    addresses = pa.Array.from_buffers(marked.type, len(marked), values, offset=marked.offset)
    runs, start = pc.run_end_encode(pc.shift_right(addresses, pa.scalar(32, marked.type))), 0
    for end, fragment in zip(runs.run_ends.to_pylist(), runs.values.to_pylist(), strict=True):
        yield fragment, batch[start:end]
        start = end


def exactly(
    batches: Iterable[pa.RecordBatch], size: int, crowded: Crowded
) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of exactly `size`, but for the last."""
    held: list[pa.RecordBatch] = []
    missing = size
    for batch in batches:
        while len(batch) >= missing:
            head, batch = batch.slice(0, missing), batch.slice(missing)
            yield from joined([*held, head], crowded)
            held, missing = [], size
        if len(batch):
            held.append(batch)
            missing -= len(batch)
    if held:
        yield from joined(held, crowded)


def joined(pieces: list[pa.RecordBatch], crowded: Crowded) -> list[pa.RecordBatch]:
    if len(pieces) == 1:
        return pieces
    try:
        return [pa.concat_batches(pieces)]
    except pa.ArrowInvalid:
        if _with_wide_keys(pieces[0].schema) == pieces[0].schema:
            raise
        return crowded(pieces)


def widened(pieces: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    schema = _with_wide_keys(pieces[0].schema)
    return [pa.concat_batches([piece.cast(schema) for piece in pieces])]


def apart(pieces: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return pieces


def refused(pieces: list[pa.RecordBatch]) -> NoReturn:
    raise InvalidInputError(
        "a batch of this size has more categories than its dictionary's keys can number, and a "
        "reader cannot change their type; use to_batches(), or leave out strict_batch_size"
    )


def _with_wide_keys(schema: pa.Schema) -> pa.Schema:
    return retyped(schema, _wide_keys)


def _wide_keys(kind: pa.DataType) -> pa.DataType:
    if types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    return kind
