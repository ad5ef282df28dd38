"""File version 2.0, in the encodings and page layouts that small random tables do not reach."""

import random

import lance
import pyarrow as pa
import pytest

import pennon

ROWS = 3000
rng = random.Random(20)


def column(make, kind, nulls=0.2):
    return pa.array([None if rng.random() < nulls else make() for _ in range(ROWS)], kind)


def word():
    return "".join(rng.choices(["lance", "é", " ", "pennon", "0"], k=rng.randrange(12)))


def some(make):
    return lambda: [None if rng.random() < 0.1 else make() for _ in range(rng.randrange(4))]


def pair():
    return {"a": rng.randrange(99), "v": [rng.random(), 1.0]}


PAIR = pa.struct({"a": pa.int16(), "v": pa.list_(pa.float64(), 2)})
COLUMNS = {
    "few strings": (column(lambda: rng.choice(["a", "", "ccc"]), pa.string()), None),
    "zstd": (column(word, pa.string()), {"lance-encoding:compression": "zstd"}),
    "lz4": (column(word, pa.large_string()), {"lance-encoding:compression": "lz4"}),
    "fsst": (column(word, pa.string(), 0), {"lance-encoding:compression": "fsst"}),
    "bits": (column(lambda: [rng.random() < 0.5, None, True], pa.list_(pa.bool_(), 3)), None),
    "all null": (pa.nulls(ROWS, pa.list_(pa.int8(), 2)), None),
    "lists": (column(some(some(word)), pa.list_(pa.large_list(pa.string()))), None),
    "no items": (column(list, pa.list_(PAIR)), None),
    "structs": (column(lambda: [pair()] * rng.randrange(3), pa.list_(PAIR)), None),
    "packed": (column(pair, PAIR, 0), {"lance-encoding:packed": "true"}),
    "categories": (column(word, pa.string()).dictionary_encode(), None),
    "number categories": (column(lambda: rng.randrange(9), pa.int64()).dictionary_encode(), None),
}


def check(ds, table):
    assert ds.to_table().schema == table.schema
    assert ds.to_table().to_pylist() == table.to_pylist()
    for count in 1, 40, 1500:
        rows = rng.choices(range(len(table)), k=count)
        assert ds.take(rows).to_pylist() == table.take(rows).to_pylist()
    assert ds.to_table(offset=1003, limit=77).to_pylist() == table.slice(1003, 77).to_pylist()


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(("writer", "reader"), [(lance, pennon), (pennon, lance), (pennon, pennon)])
def test_each_encoding_reads_equal(tmp_path, name, writer, reader):
    array, metadata = COLUMNS[name]
    table = pa.table([array], schema=pa.schema([pa.field("c", array.type, metadata=metadata)]))
    writer.write_dataset(table.to_reader(701), tmp_path, data_storage_version="2.0")
    check(reader.dataset(tmp_path), table)


@pytest.mark.parametrize(("writer", "reader"), [(lance, pennon), (pennon, lance), (pennon, pennon)])
def test_lists_and_their_items_break_pages_apart(tmp_path, writer, reader):
    rows = 2_300_000
    numbers = pa.arange(0, 2 * rows).cast(pa.int32())
    lists = pa.ListArray.from_arrays(pa.arange(0, 2 * rows + 1, 2), numbers)
    table = pa.table({"s": pa.StructArray.from_arrays([lists, numbers[:rows]], ["l", "n"])})
    options = {"data_storage_version": "2.0", "max_rows_per_file": rows}
    writer.write_dataset(table.to_reader(100_000), tmp_path, **options)
    (file,) = tmp_path.rglob("*.lance")
    assert len(lance.file.LanceFileReader(str(file)).metadata().columns[1].pages) > 1
    picked = rng.sample(range(rows), 500)
    assert reader.dataset(tmp_path).to_table() == table
    assert reader.dataset(tmp_path).take(picked) == table.take(picked)


def test_one_row_costs_only_its_own_bytes(tmp_path):
    table = pa.table({"l": [[str(n) * 50] * 3 for n in range(20_000)]})
    lance.write_dataset(table, tmp_path, data_storage_version="2.0")
    ds = pennon.dataset(tmp_path)
    ds.take([0])
    ds.io_stats_incremental()
    assert ds.take([12_345]) == table.slice(12_345, 1)
    stats = ds.io_stats_incremental()
    assert (stats.read_iops, stats.read_bytes) == (3, 2 * 8 + 4 * 8 + 3 * 250)


def test_a_dictionary_that_fills_its_keys_keeps_its_nulls(tmp_path):
    keys = pa.array([*range(128), None], pa.int8())
    table = pa.table({"d": pa.DictionaryArray.from_arrays(keys, [str(n) for n in range(128)])})
    ds = pennon.write_dataset(table, tmp_path, data_storage_version="2.0")
    assert ds.to_table().to_pylist() == table.to_pylist()


def test_a_null_struct_is_refused_by_name_unless_the_column_is_left_out(tmp_path):
    table = pa.table({"id": [1, 2], "s": [{"a": 1}, None]})
    with pytest.raises(ValueError, match=r'"s" has a null.*2\.0'):
        pennon.write_dataset(table, tmp_path, data_storage_version="2.0")
    pennon.write_dataset(table[:1], tmp_path, data_storage_version="2.0")
    ds = pennon.write_dataset(pa.table({"id": [2]}), tmp_path, mode="append")
    assert ds.to_table() == table


@pytest.mark.parametrize("name", COLUMNS)
def test_damage_to_a_file_without_checksums_is_an_error_or_a_valid_array(tmp_path, name):
    array, metadata = COLUMNS[name]
    schema = pa.schema([pa.field("c", array.type, metadata=metadata)])
    lance.write_dataset(
        pa.table([array[:120]], schema=schema), tmp_path, data_storage_version="2.0"
    )
    (file,) = tmp_path.rglob("*.lance")
    intact, chance, refused = file.read_bytes(), random.Random(name), 0
    for _ in range(150):
        damaged = bytearray(intact)
        first = chance.choice([0, max(0, len(intact) - 400)])
        damaged[chance.randrange(first, len(intact))] ^= chance.choice([1, 8, 128, 255])
        file.write_bytes(damaged)
        try:
            pennon.dataset(tmp_path).to_table().validate(full=True)
            pennon.dataset(tmp_path).take([100, 3, 5]).validate(full=True)
        except pennon.errors.PennonError as error:
            assert "panicked" not in str(error)
            refused += 1
    assert refused
