"""The bytes of batches, files and dictionaries follow the rows in them, however uneven."""

import subprocess
import sys

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrays import LEAVES, random_field, random_table
from comparison import assert_same, assert_same_values, plain_table

import pennon

MIB = 1 << 20
VERSIONS = ["2.0", "2.1", "2.2"]


def stored(path):
    return sum(file.stat().st_size for file in (path / "data").iterdir())


def skewed(shape):
    """300,000 rows of a byte, and about 100 MB in 400 others, which lie together."""
    rng, size = np.random.default_rng(0), 250_000
    large = {
        "random": lambda: [rng.bytes(size) for _ in range(400)],
        "compressible": lambda: [
            bytes([row % 256, row // 256]) * (size // 2) for row in range(400)
        ],
        "repeated": lambda: [rng.bytes(size)] * 400,
        "lists": lambda: [np.full(size // 8, row) for row in range(400)],
    }[shape]()
    small = pa.array([[1]] if shape == "lists" else [b"x"]).take(np.zeros(150_000, int))
    return pa.table({"id": range(300_400), "a": pa.chunked_array([small, pa.array(large), small])})


@pytest.mark.parametrize("shape", ["random", "compressible", "repeated", "lists"])
@pytest.mark.parametrize(("writer", "version"), [(pennon, "2.0"), (pennon, "2.2"), (lance, "2.1")])
def test_batches_are_bounded_by_their_own_bytes(tmp_path, writer, version, shape):
    table = skewed(shape)
    writer.write_dataset(table, tmp_path, data_storage_version=version)
    ds = pennon.dataset(tmp_path)
    for options, most, expected in [
        ({}, 8 * MIB, table),
        ({"batch_size_bytes": MIB}, MIB, table),
        ({"filter": "id % 2 = 0"}, 8 * MIB, table.take(np.arange(0, len(table), 2))),
        ({"offset": 150_100, "limit": 1000}, 8 * MIB, table[150_100:151_100]),
    ]:
        batches = list(ds.to_batches(**options))
        assert pa.Table.from_batches(batches) == expected
        assert max(batch.nbytes for batch in batches) <= 1.01 * most, options
        # Nor is a batch a slice of something far larger, or are the small rows cut as finely.
        assert max(batch.get_total_buffer_size() for batch in batches) <= 64 * MIB, options
        assert len(batches) < 100 + 4 * expected.nbytes / most, options


@pytest.mark.parametrize("shape", ["random", "repeated"])
def test_rewrites_of_uneven_rows(tmp_path, shape):
    table, sizes = skewed(shape), []
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=200_000)
    ds.delete("id % 3 = 0")
    ds.optimize.compact_files(max_bytes_per_file=16 * MIB)
    kept = table.filter(np.arange(len(table)) % 3 != 0)
    assert (
        max(
            sum(file.file_size_bytes for file in part.data_files())
            for part in lance.dataset(tmp_path).get_fragments()
        )
        < 40 * MIB
    )
    ds.add_columns(lambda batch: sizes.append(batch.nbytes) or {"b": batch["a"]}, ["a"])
    assert max(sizes) <= 17 * MIB
    ds.merge_insert("id").when_matched_update_all().execute(table[100_000:200_000])
    ds.update({"id": "id + 0"}, "id >= 149000")
    found = lance.dataset(tmp_path).to_table().sort_by("id")
    assert found == kept.append_column("b", kept["a"])


def test_long_values_that_parquet_stores_once_are_imported_and_exported_in_small_batches(tmp_path):
    """They come to more than the 2 GiB that one array of strings can hold."""
    words = pa.array(["a" * 100_000, "b" * 100_000])
    texts = pa.DictionaryArray.from_arrays(np.arange(22_000, dtype="i4") % 2, words)
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet", store_schema=False)
    command = [sys.executable, "-m", "pennon"]
    subprocess.run([*command, "import", "in.parquet", "t.lance"], cwd=tmp_path, check=True)
    ds = pennon.dataset(tmp_path / "t.lance")
    assert (len(ds), ds.count_rows("text LIKE 'b%'")) == (22_000, 11_000)
    assert ds.take([21_998, 21_999])["text"].to_pylist() == words.to_pylist()

    pennon.write_dataset({"text": texts[:2000]}, tmp_path / "few.lance")
    subprocess.run([*command, "export", "few.lance", "out.arrow"], cwd=tmp_path, check=True)
    with pa.memory_map(str(tmp_path / "out.arrow")) as file, pa.ipc.open_file(file) as exported:
        lengths = [len(exported.get_batch(i)) for i in range(exported.num_record_batches)]
    assert sum(lengths) == 2000 and max(lengths) * 100_000 <= 64 * MIB


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("nullable", [True, False])
def test_a_new_column_holds_nothing_for_deleted_rows(tmp_path, version, nullable):
    ds = pennon.write_dataset({"id": range(150_000)}, tmp_path, data_storage_version=version)
    ds.delete("id NOT IN (1, 70000, 70002)")
    rng, before = np.random.default_rng(0), stored(tmp_path)
    images = pa.array([rng.bytes(3_000_000) for _ in range(3)])
    new = {"image": images, "frames": pa.ListArray.from_arrays(range(4), images)}
    new["clip"] = pa.StructArray.from_arrays([images], ["first"])
    if nullable:
        new["vector"] = pa.FixedSizeListArray.from_arrays(rng.random(3 * 768, "f4"), 768)
    schema = pa.schema(pa.field(name, values.type, nullable) for name, values in new.items())
    ds.add_columns(pa.table(new, schema))
    assert stored(tmp_path) - before < 9 * 3_000_000 + 5 * MIB
    for engine in (pennon, lance):
        assert_same(engine.dataset(tmp_path).to_table(list(new)), pa.table(new, schema))
    ds.validate()


def required(field):
    return field.with_nullable(field.type == pa.null())


@pytest.mark.parametrize("seed", range(12))
def test_columns_of_every_type_are_padded_with_what_pylance_can_read(tmp_path, seed):
    rng, version = np.random.default_rng(seed), VERSIONS[seed % 3]
    fields = [random_field(rng, f"c{i}", int(rng.integers(1, 4)), version) for i in range(6)]
    fields = fields if seed > 5 else [pa.field(f"c{i}", t) for i, t in enumerate(LEAVES)]
    schema = pa.schema(map(required, fields) if seed % 2 else fields)
    ds = pennon.write_dataset({"id": range(40_000)}, tmp_path, data_storage_version=version)
    ds.delete("id < 3 OR id BETWEEN 100 AND 39000 OR id % 4 = 3")
    given, twin = random_table(rng, schema, len(ds))
    ds.add_columns(given)
    found = ds.to_table(schema.names)
    assert plain_table(found).equals(plain_table(twin))
    assert_same_values(lance.dataset(tmp_path).to_table(schema.names), found)
    ds.validate()


@pytest.mark.parametrize("nullable", [True, False])
def test_json_and_blobs_are_padded_too(tmp_path, nullable):
    ds = pennon.write_dataset({"id": range(5000)}, tmp_path)
    ds.delete("id NOT IN (1, 4000)")
    bodies = [np.random.default_rng(0).bytes(50_000), b"short"]
    fields = [pa.field("json", pa.json_(), nullable), lance.blob_field("body", nullable=nullable)]
    columns = [pa.array(["[1]", "{}"], pa.json_()), lance.blob_array(bodies)]
    ds.add_columns(pa.table(columns, pa.schema(fields)))
    assert stored(tmp_path) < 300_000
    for engine in (pennon, lance):
        found = engine.dataset(tmp_path).scanner(blob_handling="all_binary").to_table()
        assert found.to_pydict() == {"id": [1, 4000], "json": ["[1]", "{}"], "body": bodies}
    ds.validate()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_column_may_stop_taking_nulls_though_its_deleted_rows_hold_some(tmp_path, version):
    ds = pennon.write_dataset({"id": range(20_000)}, tmp_path, data_storage_version=version)
    ds.delete("id % 3 = 0")
    ds.add_columns({"twice": "id * 2"})
    ds.alter_columns({"path": "twice", "nullable": False})
    for engine in (pennon, lance):
        found = engine.dataset(tmp_path).to_table()["twice"].to_pylist()
        assert found == [2 * id_ for id_ in range(20_000) if id_ % 3]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("rows", [600_000, 2_500_000], ids=["one page", "pages and fragments"])
def test_a_large_dictionary_is_not_copied_for_each_batch_or_page(tmp_path, version, rows):
    rng, options = np.random.default_rng(0), {"max_rows_per_file": 2_300_000}
    names = pa.array([rng.bytes(30).hex() for _ in range(100_000)])
    names = pa.DictionaryArray.from_arrays(rng.integers(0, len(names), rows, "i4"), names)
    table = pa.table({"id": np.arange(rows), "name": names})
    ds = pennon.write_dataset(
        table.to_reader(1000), tmp_path, data_storage_version=version, **options
    )
    assert stored(tmp_path) < 1.5 * table.nbytes
    for found in (ds.to_table(), pa.Table.from_batches(ds.to_batches(batch_size=20_000))):
        assert found.get_total_buffer_size() < 2 * table.nbytes
        assert_same(found, table)

    # A few rows do not bring the whole dictionary along, into a file or out of one.
    before = stored(tmp_path)
    ds.insert(table[:100], max_rows_per_file=10)
    ds.merge_insert("id").when_matched_update_all().execute(table[500:600].to_reader(10))
    assert stored(tmp_path) - before < 100_000
    assert ds.take([5, 70_000]).get_total_buffer_size() < 10_000
    found = lance.dataset(tmp_path).to_table(offset=rows - 100)
    assert_same(found.sort_by("id"), pa.concat_tables([table[:100], table[500:600]]))


def test_take_by_stable_id_where_the_ids_of_fragments_overlap(tmp_path):
    rng, rows = np.random.default_rng(0), 100_000
    table = pa.table({"id": np.arange(rows), "n": np.zeros(rows, int)})
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=500, enable_stable_row_ids=True)
    for where in (f"id IN (0, {rows - 1})", "id % 3 = 0", "id BETWEEN 20000 AND 70000"):
        ds.update({"n": "n + 1"}, where)
    ds.delete("id % 10 = 7")
    for wanted in (rng.permutation(rows), rng.integers(rows, size=5)):
        found = ds.take_rows(wanted[wanted % 10 != 7]).to_pydict()
        id_ = np.array(found["id"])
        assert found["id"] == wanted[wanted % 10 != 7].tolist()
        changes = [id_ % (rows - 1) == 0, id_ % 3 == 0, (id_ >= 20_000) & (id_ <= 70_000)]
        assert found["n"] == np.sum(changes, axis=0).tolist()


def test_every_call_that_names_the_columns_of_a_wide_table(tmp_path):
    names = [f"Column{number}" for number in range(6000)]
    values = {name: [number, -number] for number, name in enumerate(names)}
    ds = pennon.write_dataset({"id": [0, 1], **values}, tmp_path)
    assert ds.to_table(names[::-1]).to_pydict() == values
    row = ds.take([0], {name: f"{name.lower()} + 1" for name in names}).to_pylist()
    assert row == [{name: number + 1 for number, name in enumerate(names)}]
    ds.update({name: f"-{name}" for name in names}, "id = 1")
    ds.drop_columns(names[::2])
    ds.alter_columns(*({"path": name, "name": name.upper()} for name in names[1::2]))
    expected = {name.upper(): [values[name][0]] * 2 for name in names[1::2]}
    assert lance.dataset(tmp_path).to_table().to_pydict() == {"id": [0, 1], **expected}
