"""Random tables go from Pennon to Pennon, from Pennon to pylance, and from pylance to Pennon.

`PENNON_SEEDS=1000 pytest tests/python/test_three_ways.py` searches further than the default.
"""

import functools
import os
import shutil

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import (
    BASE_OF_VIEW,
    LEAVES,
    LISTS,
    pick,
    random_field,
    random_table,
    retyped,
    within,
)
from comparison import assert_same, assert_same_values, plain_table

import pennon

VERSIONS = ["2.0", "2.1", "2.2"]
SEEDS = int(os.environ.get("PENNON_SEEDS", "30"))
VIEW_OF_BASE = {base: view for view, base in BASE_OF_VIEW.items()}
VIEW_OF_BASE |= {pa.large_string(): pa.string_view(), pa.large_binary(): pa.binary_view()}

# Every way that field metadata can steer pylance's writer.
OPTIONS = [
    {"compression": "none"},
    {"compression": "lz4"},
    {"compression": "zstd"},
    {"compression": "zstd", "compression-level": "9", "bss": "on"},
    {"compression": "lz4", "bss": "off", "rle-threshold": "0"},
    {"compression": "fsst"},
    {"rle-threshold": "1"},
    {"minichunk-size": "256"},
    {"minichunk-size": "16000"},
    {"dict-divisor": "1", "dict-size-ratio": "1", "dict-max-size": "1000000"},
    {"dict-values-compression": "zstd", "dict-values-compression-level": "5"},
    {"dict-values-compression": "none"},
    {"structural-encoding": "miniblock"},
    {"structural-encoding": "fullzip"},
    {"structural-encoding": "fullzip", "compression": "lz4"},
    {"structural-encoding": "fullzip", "compression": "zstd"},
]


def every_leaf(rng, version):
    return pa.schema([(f"c{i}", type_) for i, type_ in enumerate(LEAVES)]), 6000, {}


def every_leaf_in_a_list(rng, version):
    fields = [(f"c{i}", pick(rng, LISTS)(type_)) for i, type_ in enumerate(LEAVES)]
    return pa.schema(fields), 2500, {}


def nested(rng, version):
    fields = [random_field(rng, f"c{i}", int(rng.integers(1, 5)), version) for i in range(4)]
    rows = pick(rng, [0, 1, 70, 1500, 1500, 5000])
    return pa.schema(fields), rows, {"max_rows_per_file": pick(rng, [rows // 3 + 1, 1 << 20])}


def steered(rng, version, options):
    metadata = {f"lance-encoding:{key}": value for key, value in options.items()}
    leaves = [pa.bool_(), pa.int16(), pa.int64(), pa.float32(), pa.float64(), pa.decimal128(9, 2)]
    leaves += [pa.string(), pa.string_view(), pa.large_binary(), pa.list_(pa.float32(), 4)]
    fields = [pa.field(f"c{i}", type_, metadata=metadata) for i, type_ in enumerate(leaves)]
    for type_ in (pa.string(), pa.int32()):
        item = pa.field("item", type_, metadata=metadata)
        fields.append(pa.field(f"list_of_{type_}", pa.list_(item), metadata=metadata))
    return pa.schema(fields), 5000, {}


def packed(rng, version):
    children = [pa.int8(), pa.float64(), pa.binary(3), pa.date32()]
    wide = [pa.int64(), pa.binary(300)]
    variable = [pa.string(), pa.int32(), pa.large_binary()]
    fields = []
    for i, types in enumerate([children, wide, variable][: 3 if version == "2.2" else 2]):
        struct = pa.struct([pa.field(f"f{k}", t, nullable=False) for k, t in enumerate(types)])
        fields.append(
            pa.field(f"c{i}", struct, version != "2.0", {"lance-encoding:packed": "true"})
        )
    return pa.schema(fields), 3000, {}


def several_pages(rng, version):
    """Values on either side of the width at which full-zip takes over, alone and in lists."""
    narrow, wide = pa.binary(250), pa.binary(260)
    types = {"narrow": narrow, "wide": wide}
    types |= {f"{name} lists": pa.list_(pa.field("item", t, False)) for name, t in types.items()}
    return pa.schema(pa.field(name, type_, False) for name, type_ in types.items()), 45_000, {}


def cases():
    """The name, the maker, the seed and the file version of each table."""
    for version in VERSIONS:
        yield "several_pages", several_pages, 0, version
        for maker in (every_leaf, every_leaf_in_a_list, packed):
            for seed in range(max(1, SEEDS // 15)):
                yield maker.__name__, maker, seed, version
    for seed in range(SEEDS * 2):
        yield "nested", nested, seed, ["2.0", "2.1", "2.2", "2.2"][seed % 4]
    for seed in range(max(len(OPTIONS) * 2, SEEDS)):
        options = OPTIONS[seed % len(OPTIONS)]
        version = ["2.2", "2.1", "2.0"][seed // len(OPTIONS) % 3]
        yield "steered", functools.partial(steered, options=options), seed, version
    for seed in range(3):
        yield "steered", functools.partial(steered, options=OPTIONS[seed]), seed, "2.0"


CASES = {
    f"{name}-{version}-{seed}": (maker, seed, version) for name, maker, seed, version in cases()
}


def build(case):
    """A source of further choices, a table, its twin, and the options to write them with."""
    maker, seed, version = CASES[case]
    rng = np.random.default_rng([seed, VERSIONS.index(version)])
    schema, rows, options = maker(rng, version)
    return rng, *random_table(rng, schema, rows), options | {"data_storage_version": version}


def is_fixed_list_of_bytes(type_):
    return pa.types.is_fixed_size_list(type_) and type_.value_type in VIEW_OF_BASE


def pylance_round_trips(table, uri, options):
    if any(is_fixed_list_of_bytes(type_) for field in table.schema for type_ in within(field.type)):
        return False  # It accepts the type for as long as there is no value to store.
    # Its Arrow library applies the offset of a sliced struct twice, so it gets no slices.
    whole = [batch.take(np.arange(len(batch))) for batch in table.to_batches(8192)]
    try:
        ds = lance.write_dataset(pa.Table.from_batches(whole, table.schema), uri, **options)
        assert_same(ds.to_table(), table)
    except KeyboardInterrupt:
        raise
    except BaseException:  # Its panics are not `Exception`s.
        return False
    return True


def write_with_pylance(twin, folder, options):
    """Writes, and returns, the columns that pylance itself reads back as they were.

    It lacks fixed-size lists of strings and of lists, and fails on a few rarer shapes.
    """
    twin = twin.append_column("row", pa.array(np.arange(len(twin))))
    if not pylance_round_trips(twin, folder, options):
        names = twin.column_names
        twin = twin.select(
            [n for n in names if pylance_round_trips(twin.select([n]), "memory://", options)]
        )
        shutil.rmtree(folder, ignore_errors=True)
        assert twin.num_columns > 1 and pylance_round_trips(twin, folder, options)
    return twin


def check_reads(rng, ds, twin):
    rows, expected = len(twin), plain_table(twin)
    assert ds.count_rows() == rows
    assert_same_values(ds.to_table(), expected, "scan")
    offset, limit = (int(n) for n in rng.integers(0, rows + 1, 2))
    assert_same_values(ds.to_table(offset=offset, limit=limit), expected.slice(offset, limit))
    for count in (1, 1, 20, rows // 2) if rows else ():
        picked = rng.integers(0, rows, count)
        assert_same_values(ds.take(picked.tolist()), expected.take(picked), f"take {picked}")
    if rows:
        assert_same_values(ds.take([rows - 1, 0]), expected.take([rows - 1, 0]), "take the ends")


def check_pennon_reads(rng, folder, twin):
    ds = pennon.dataset(folder)
    assert ds.schema.equals(twin.schema, check_metadata=True)
    check_reads(rng, ds, twin)
    views = pa.schema([f.with_type(retyped(f.type, VIEW_OF_BASE)) for f in twin.schema])
    as_views, expected = ds.to_table(output_schema=views), plain_table(twin)
    assert as_views.schema == views
    assert_same_values(as_views, expected, "scan as views")
    picked = rng.integers(0, len(twin), 30) if len(twin) else np.zeros(0, int)
    assert_same_values(ds.take(picked, output_schema=views), expected.take(picked), "take as views")
    batches = list(ds.to_batches(batch_size=len(twin) // 5 + 1))
    assert_same(pa.Table.from_batches(batches, ds.schema), twin, "batches")


STORED = {}  # The column statistics of each table written so far, by writer and case.


def write(writer, case, folder):
    """Returns a source of choices, and the table that reading must give."""
    rng, given, twin, options = build(case)
    if writer == "pennon":
        pennon.write_dataset(given, folder, favour_size=rng.random() < 0.3, **options)
    else:
        twin = write_with_pylance(twin, folder, options)
    STORED[writer, case] = pennon.dataset(folder).stats.column_stats()
    return rng, twin


@pytest.mark.parametrize("case", CASES)
def test_both_read_what_pennon_wrote(case, tmp_path):
    rng, twin = write("pennon", case, tmp_path)
    check_pennon_reads(rng, tmp_path, twin)
    check_reads(rng, lance.dataset(tmp_path), twin)


@pytest.mark.parametrize("case", CASES)
def test_pennon_reads_what_pylance_wrote(case, tmp_path):
    rng, twin = write("pylance", case, tmp_path)
    check_pennon_reads(rng, tmp_path, twin)


CODECS = ["flat", "variable", "fsst", "zstd", "fixed-size-list", "packed-struct"]
PAGES = {("constant",), *(("full-zip", codec) for codec in CODECS)}
CODECS += ["bit-packed", "run-length", "dictionary", "byte-stream-split", "lz4"]
PAGES |= {("mini-block", codec) for codec in CODECS}


@pytest.mark.parametrize("writer", ["pennon", "pylance"])
def test_the_tables_reach_every_layout_and_codec_and_a_second_page(writer, tmp_path):
    for case in CASES:
        if (writer, case) not in STORED:
            write(writer, case, tmp_path / case)
    reached = set()
    for case in (case for case in CASES if CASES[case][2] != "2.0"):
        for column in STORED[writer, case].values():
            for layout, *codecs in map(str.split, column["encodings"]):
                reached |= {(layout,), *((layout, codec) for codec in codecs)}
    assert PAGES - reached == set()
    for name in several_pages(None, None)[0].names:
        pages = [STORED[writer, f"several_pages-{v}-0"][name]["pages"] for v in ("2.1", "2.2")]
        assert max(pages) > 1, name
    assert max(column["pages"] for column in STORED[writer, "several_pages-2.0-0"].values()) > 1
    written = sum(len(STORED[writer, case].keys() - {"row"}) for case in CASES if "nested" in case)
    assert written > 0.7 * 4 * sum("nested" in case for case in CASES)
