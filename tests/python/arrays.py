"""Seeded random Arrow types and arrays, in the most awkward layouts that Arrow allows.

Each array comes with a twin: the same values in the offset-based types that a table returns. Both
are put together from the same numpy buffers, so no expected value depends on one of Arrow's casts.
"""

import functools
import itertools

import numpy as np
import pyarrow as pa

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
INTEGERS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
TIMES = [pa.date32(), pa.date64(), pa.time32("s"), pa.time32("ms"), pa.time64("us")]
TIMES += [pa.time64("ns"), pa.timestamp("s"), pa.timestamp("ms", "UTC"), pa.timestamp("ns")]
TIMES += [pa.timestamp("us", "+05:30"), pa.timestamp("us", "Europe/Oslo")]
TIMES += [pa.duration("s"), pa.duration("ns")]
DECIMALS = [pa.decimal128(9, 2), pa.decimal128(38, 10), pa.decimal256(76, 5)]
STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view()]
FIXED = [pa.binary(1), pa.binary(3), pa.binary(16), pa.binary(300)]
VECTORS = [pa.list_(pa.float32(), 4), pa.list_(pa.float32(), 96), pa.list_(pa.uint8(), 3)]
VECTORS += [pa.list_(pa.float16(), 8), pa.list_(pa.bool_(), 5), pa.list_(pa.int64(), 1)]
DICTIONARIES = [pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.int32(), pa.binary())]
DICTIONARIES += [pa.dictionary(pa.uint32(), pa.string_view())]
DICTIONARIES += [
    pa.dictionary(pa.int16(), pa.large_string()),
    pa.dictionary(pa.int64(), pa.int32()),
]
EXTENSIONS = [pa.uuid(), pa.fixed_shape_tensor(pa.float32(), [2, 3])]
FAMILIES = [INTEGERS, FLOATS, TIMES, DECIMALS, STRINGS, STRINGS, BINARIES, FIXED, VECTORS]
FAMILIES += [DICTIONARIES, EXTENSIONS, [pa.bool_(), pa.bool_(), pa.null()]]
LEAVES = list(dict.fromkeys(itertools.chain(*FAMILIES)))
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
BASE_OF_VIEW = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_field(rng, name, depth, version="2.2"):
    """A field nested at most `depth` deep, that this version of the file format can hold."""
    shapes = ["leaf", "leaf", "list", "list", "struct", "struct", "fixed"]
    shape = pick(rng, shapes + ["map"] * (version == "2.2")) if depth else "leaf"

    def inner(name):
        return random_field(rng, name, depth - 1, version)

    if shape == "leaf":
        type_ = pick(rng, pick(rng, FAMILIES))
    elif shape == "list":
        type_ = pick(rng, LISTS)(inner("item"))
    elif shape == "map":
        type_ = pa.map_(pick(rng, [pa.string(), pa.string_view(), pa.int32()]), inner("value"))
    elif shape == "struct":
        type_ = pa.struct([inner(f"f{i}") for i in range(rng.integers(1, 4))])
    else:
        item = inner("item")
        # Lance does not record whether the items of a vector may be null.
        item = item if pa.types.is_struct(item.type) else item.with_nullable(True)
        type_ = pa.list_(item, int(rng.integers(1, 4)))
    required = rng.random() < 0.15 or (shape == "struct" and version == "2.0")
    return pa.field(name, type_, nullable=not required or type_ == pa.null())


def is_list_view(type_):
    return pa.types.is_list_view(type_) or pa.types.is_large_list_view(type_)


def is_large_list(type_):
    return pa.types.is_large_list(type_) or pa.types.is_large_list_view(type_)


def within(type_):
    """The type and all the types inside it."""
    yield type_
    if pa.types.is_dictionary(type_):
        yield type_.value_type
    for i in range(type_.num_fields):
        yield from within(type_.field(i).type)


def retyped(type_, leaves):
    """The type with list views as lists, and each leaf replaced as the dict `leaves` says."""

    def inner(field):
        return field.with_type(retyped(field.type, leaves))

    if pa.types.is_struct(type_):
        return pa.struct([inner(field) for field in type_])
    if pa.types.is_map(type_):
        return pa.map_(inner(type_.key_field), inner(type_.item_field))
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(inner(type_.value_field), type_.list_size)
    if pa.types.is_dictionary(type_):
        return pa.dictionary(type_.index_type, retyped(type_.value_type, leaves))
    if type_.num_fields:
        return (pa.large_list if is_large_list(type_) else pa.list_)(inner(type_.value_field))
    return leaves.get(type_, type_)


def returned(type_):
    """The type in which a table gives back a column of `type_`."""
    return retyped(type_, BASE_OF_VIEW)


def random_nulls(rng, rows):
    """True where a value is null."""
    share = pick(rng, [0, 0, 0, 0, 0.01, 0.1, 0.1, 0.5, 0.5, 0.97, "runs", "runs", 1])
    if share == "runs":
        return np.repeat(rng.random(rows // 700 + 1) < 0.4, 700)[:rows]
    return rng.random(rows) < share


def validity(nulls):
    return pa.py_buffer(np.packbits(~nulls, bitorder="little")) if nulls.any() else None


def random_picks(rng, rows):
    """Numbers below `rows` whose repeats suit one codec or another."""
    shape = pick(rng, ["distinct", "distinct", "distinct", "few", "many", "runs", "one", "drift"])
    distinct = rng.permutation(rows)
    if shape == "runs":
        return np.repeat(distinct[: rows // 10 + 1], 400 if rows > 4000 else 10)[:rows]
    if shape == "drift":
        return np.where(np.arange(rows) < rows // 2, distinct % 3, distinct)
    return distinct % {"distinct": max(rows, 1), "few": 5, "many": 300, "one": 1}[shape]


def random_words(rng, rows):
    """Signed 64-bit numbers of a random magnitude."""
    shape = pick(rng, ["any", "narrow", "narrow", "signed", "rising", "offset", "outliers"])
    wide = rng.integers(-(2**63), 2**63 - 1, rows, endpoint=True)
    narrow = rng.integers(0, 2 ** int(rng.integers(1, 40)), rows)
    if shape == "rising":
        return np.cumsum(narrow % 5)
    if shape == "outliers":
        return np.where(rng.random(rows) < 0.001, wide, narrow % 100)
    values = {"any": wide, "narrow": narrow, "signed": narrow % 99 - 50, "offset": narrow + 2**61}
    return values[shape][random_picks(rng, rows)]


def fixed_width_values(rng, type_, rows):
    words, width = random_words(rng, rows), type_.bit_width // 8
    if pa.types.is_boolean(type_):
        return np.packbits(words & 1, bitorder="little")
    if pa.types.is_floating(type_):
        special = np.array([np.inf, -np.inf, -0.0, np.nan])[words % 4]
        return np.where(words % 53 == 7, special, (words % 100_003 - 50_000) / 7).astype(
            f"f{width}"
        )
    if pa.types.is_decimal(type_):
        limbs = [np.fmod(words, 10 ** min(type_.precision, 18))]
        limbs += [limbs[0] >> 63] * (width // 8 - 1)
        if type_.precision > 30 and rng.random() < 0.5:
            limbs = [words] * (width // 8 - 1) + [words >> 20]
        return np.stack(limbs, axis=1)
    if pa.types.is_fixed_size_binary(type_):
        return words.view("u1").reshape(rows, 8).take(np.arange(width) % 8, axis=1)
    if pa.types.is_time(type_):
        words %= 86_400 * {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[type_.unit]
    if type_ == pa.date64():
        words = words % 50_000 * 86_400_000
    return words.astype(f"i{width}")


def perhaps_unaligned(rng, values):
    data = values.reshape(-1).view("u1")
    if rng.random() < 0.8:
        return pa.py_buffer(data)
    return pa.py_buffer(np.concatenate([np.zeros(1, "u1"), data])).slice(1)


@functools.cache
def corpus(text):
    """A megabyte to cut values from, and the nearest place to cut at or before each byte."""
    rng, size = np.random.default_rng(0), 1 << 20
    if not text:
        return rng.integers(0, 256, size, "u1"), np.arange(size)
    words = ["the", "a", "of", "table", "fragment", "pennant", "søknad", "数据", "🚩", "\0", "42"]
    data = np.frombuffer(" ".join(rng.choice(words, size // 3)).encode()[:size], "u1")
    return data, np.maximum.accumulate(np.where(data & 0xC0 == 0x80, 0, np.arange(size)))


def spans(starts, lengths):
    """The positions in each range in turn, and the offsets that part the ranges."""
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype("i8")
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


def random_cuts(rng, cut_at, rows):
    longest = pick(rng, [4, 14, 14, 40, 40, 250, 700, 50_000])
    longest = max(4, min(longest, 2_000_000 // max(rows, 1)))
    lengths = rng.integers(pick(rng, [0, 0, longest // 2]), longest + 1, rows)
    if rng.random() < 0.15:
        lengths[rng.random(rows) < 3 / max(rows, 1)] = 70_000
    picks = random_picks(rng, rows)
    starts = cut_at[rng.integers(0, len(cut_at) - 70_001, rows)][picks]
    return starts, cut_at[starts + lengths[picks]] - starts


def byte_views(rng, type_, data, starts, lengths, nulls):
    """Views that overlap, point into many buffers, and hold garbage where they are null."""
    shifts = np.concatenate([[0], rng.integers(0, len(data), pick(rng, [0, 2, 40]))])
    buffer = rng.integers(0, len(shifts), len(starts))
    buffer[shifts[buffer] > starts] = 0
    views = np.zeros((len(starts), 4), "u4")
    head = data[starts[:, None] + np.arange(12)] * (np.arange(12) < lengths[:, None])
    views[:, 0], views[:, 1:] = lengths, np.ascontiguousarray(head, "u1").view("u4")
    long = lengths > 12
    views[long, 2], views[long, 3] = buffer[long], (starts - shifts[buffer])[long]
    views[nulls] = rng.integers(0, 2**32, (nulls.sum(), 4))
    buffers = [validity(nulls), perhaps_unaligned(rng, views)]
    buffers += [pa.py_buffer(data[shift:]) for shift in shifts]
    return pa.Array.from_buffers(type_, len(starts), buffers)


def make_bytes(rng, type_, rows, nulls):
    data, cut_at = corpus(type_ in STRINGS or rng.random() < 0.5)
    starts, lengths = random_cuts(rng, cut_at, rows)
    positions, offsets = spans(starts, lengths)
    offsets = offsets.astype("i8" if type_ in (pa.large_string(), pa.large_binary()) else "i4")
    buffers = [validity(nulls), perhaps_unaligned(rng, offsets), pa.py_buffer(data[positions])]
    twin = pa.Array.from_buffers(returned(type_), rows, buffers)
    if type_ in BASE_OF_VIEW:
        return byte_views(rng, type_, data, starts, lengths, nulls), twin
    return twin, twin


def nested(type_, nulls, buffers, children):
    buffers = [validity(nulls), *map(pa.py_buffer, buffers)]
    return pa.Array.from_buffers(type_, len(nulls), buffers, children=children)


def make_list(rng, type_, rows, nulls):
    """Lists and maps. A null may cover items, and so may nothing at all."""
    width = "i8" if is_large_list(type_) else "i4"
    lengths = rng.integers(0, pick(rng, [1, 2, 3, 3, 5, 5]), rows) + (rng.random() < 0.3)
    if rng.random() < 0.2:
        lengths[rng.random(rows) < 0.95] = 0
    if rng.random() < 0.2:
        lengths[rng.random(rows) < 2 / max(rows, 1)] = min(3 * rows, 9000)
    count = int(lengths.sum()) + 7
    items, twin_items = make(rng, type_.field(0), count)
    if is_list_view(type_):
        starts = rng.integers(0, count - lengths + 1)
        positions, offsets = spans(starts, lengths * ~nulls)
        given = nested(type_, nulls, [starts.astype(width), lengths.astype(width)], [items])
        twin_items = twin_items.take(positions)
    else:
        offsets = np.concatenate([[0], np.cumsum(lengths)]) + rng.integers(0, 4)
        given = nested(type_, nulls, [offsets.astype(width)], [items])
    return given, nested(returned(type_), nulls, [offsets.astype(width)], [twin_items])


def make_dictionary(rng, type_, rows, nulls):
    """The dictionary may repeat a value or hold unused ones."""
    size = pick(rng, [1, 3, 20])
    values, twin_values = make(rng, pa.field("", type_.value_type, nullable=False), size)
    keys = (random_picks(rng, rows) % size).astype(f"i{type_.index_type.bit_width // 8}")
    keys = pa.Array.from_buffers(type_.index_type, rows, [validity(nulls), pa.py_buffer(keys)])
    return tuple(pa.DictionaryArray.from_arrays(keys, v) for v in (values, twin_values))


def make_whole(rng, type_, rows, nulls):
    if isinstance(type_, pa.BaseExtensionType):
        pair = make_whole(rng, type_.storage_type, rows, nulls)
        return tuple(pa.ExtensionArray.from_storage(type_, storage) for storage in pair)
    if pa.types.is_null(type_):
        return pa.nulls(rows), pa.nulls(rows)
    if type_ in STRINGS + BINARIES:
        return make_bytes(rng, type_, rows, nulls)
    if pa.types.is_dictionary(type_):
        return make_dictionary(rng, type_, rows, nulls)
    if pa.types.is_struct(type_) or pa.types.is_fixed_size_list(type_):
        count = rows * getattr(type_, "list_size", 1)
        pairs = [make(rng, type_.field(i), count) for i in range(type_.num_fields)]
        given, twins = zip(*pairs, strict=True)
        return nested(type_, nulls, [], given), nested(returned(type_), nulls, [], twins)
    if type_.num_fields:
        return make_list(rng, type_, rows, nulls)
    values = perhaps_unaligned(rng, fixed_width_values(rng, type_, rows))
    return (pa.Array.from_buffers(type_, rows, [validity(nulls), values]),) * 2


def make(rng, field, rows):
    """An array for `field` and its twin. Half of them, at every depth, are slices."""
    before = pick(rng, [0, 0, 3, 13])
    nulls = random_nulls(rng, before + rows + before % 2) & field.nullable
    pair = make_whole(rng, field.type, len(nulls), nulls)
    return tuple(array.slice(before, rows) for array in pair)


def random_table(rng, schema, rows):
    """A table in a few batches, each laid out differently, and its twin."""
    cuts = sorted([0, rows, *rng.integers(0, rows + 1, rng.integers(0, 3) + rows // 10_000 * 4)])
    twin_schema = pa.schema([f.with_type(returned(f.type)) for f in schema], schema.metadata)
    given, twins = [], []
    for count in np.diff(cuts):
        arrays, twin_arrays = zip(*(make(rng, field, int(count)) for field in schema), strict=True)
        given.append(pa.RecordBatch.from_arrays(list(arrays), schema=schema))
        twins.append(pa.RecordBatch.from_arrays(list(twin_arrays), schema=twin_schema))
    return pa.Table.from_batches(given), pa.Table.from_batches(twins)
