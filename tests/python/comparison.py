"""Exact comparison of tables, whatever form their values are laid out in."""

import bisect

import numpy as np
import pyarrow as pa
from arrays import BASE_OF_VIEW, is_large_list, spans


def from_views(array):
    """Follows views by hand, so that a cast cannot hide a fault in them."""
    _, views, *buffers = array.buffers()
    raw = np.frombuffer(views, "u1", 16 * len(array), 16 * array.offset)
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    lengths, _, buffer, offset = (raw.view("i4").reshape(-1, 4) * valid[:, None]).T
    parts = [raw, *(np.frombuffer(b, "u1") for b in buffers)]
    bases = np.cumsum([len(part) for part in parts])
    long = lengths > 12
    starts = np.where(long, bases[buffer * long] + offset, 16 * np.arange(len(array)) + 4)
    positions, offsets = spans(starts, lengths)
    laid_out = [np.packbits(valid, bitorder="little"), offsets.astype("i4")]
    laid_out.append(np.concatenate(parts)[positions])
    return pa.Array.from_buffers(
        BASE_OF_VIEW[array.type], len(array), [pa.py_buffer(part) for part in laid_out]
    )


def narrowed(array):
    """A large string or binary array with 32-bit offsets."""
    validity, offsets, data = array.buffers()
    offsets = pa.py_buffer(np.frombuffer(offsets or bytes(8), "i8").astype("i4"))
    type_ = pa.string() if array.type == pa.large_string() else pa.binary()
    return pa.Array.from_buffers(type_, len(array), [validity, offsets, data], offset=array.offset)


def plain(array):
    """The values alone, with floats as their bits.

    There is no dictionary, view, extension, fixed-size list or large string in the result.
    """
    type_ = array.type
    if isinstance(type_, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(type_):
        return plain(array.dictionary).take(array.indices)
    if type_ in BASE_OF_VIEW:
        return from_views(array) if len(array) else pa.array([], BASE_OF_VIEW[type_])
    if type_ in (pa.large_string(), pa.large_binary()):
        return narrowed(array)
    if pa.types.is_floating(type_):
        return array.view(pa.type_for_alias(f"uint{type_.bit_width}"))
    if not type_.num_fields:
        return array
    if pa.types.is_struct(type_):
        children = [plain(array.field(i)) for i in range(type_.num_fields)]
        return pa.StructArray.from_arrays(children, type_.names, mask=array.is_null())
    if pa.types.is_fixed_size_list(type_):
        offsets = (np.arange(len(array) + 1) + array.offset) * type_.list_size
    else:
        offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, "i4")
    items = plain(array.values.slice(offsets[0], offsets[-1] - offsets[0]))
    kind = pa.LargeListArray if is_large_list(type_) else pa.ListArray
    return kind.from_arrays(offsets - offsets[0], items, mask=array.is_null())


def plain_table(table):
    columns = [column.chunks or [pa.nulls(0, column.type)] for column in table.columns]
    return pa.table([pa.chunked_array(map(plain, c)) for c in columns], table.column_names)


def first_difference(ours, theirs):
    return bisect.bisect(range(1, len(ours)), False, key=lambda n: ours[:n] != theirs[:n])


def assert_same_values(found, expected, context=""):
    found.validate(full=True)
    assert (found.column_names, len(found)) == (expected.column_names, len(expected)), context
    pairs = zip(
        found.schema, plain_table(found).columns, plain_table(expected).columns, strict=True
    )
    for field, ours, theirs in pairs:
        if not ours.equals(theirs):
            row = first_difference(ours, theirs)
            shown = [str(side[row : row + 1].combine_chunks())[:400] for side in (ours, theirs)]
            raise AssertionError(f"{context}: {field}, row {row}: {shown[0]} is not {shown[1]}")


def assert_same(found, expected, context=""):
    assert found.schema == expected.schema, context
    assert_same_values(found, expected, context)
