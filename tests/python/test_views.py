"""Arrow's view types, on the way in and on the way out."""

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import LISTS, random_table
from comparison import assert_same, assert_same_values

import pennon

VIEWS = [pa.string_view(), pa.binary_view(), pa.list_view(pa.string_view())]
VIEWS += [pa.large_list_view(pa.list_view(pa.int32())), pa.list_(pa.string_view(), 2)]
VIEWS += [pa.struct([("a", pa.binary_view()), ("b", pa.list_view(pa.float32()))])]
VIEWS += [pa.map_(pa.string_view(), pa.string_view()), pa.dictionary(pa.int8(), pa.string_view())]


def data_file(folder):
    [path] = (folder / "data").iterdir()
    return path.read_bytes()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("type_", VIEWS, ids=str)
def test_a_view_column_and_its_twin_give_the_same_file(type_, seed, tmp_path):
    rng = np.random.default_rng([seed, VIEWS.index(type_)])
    given, twin = random_table(rng, pa.schema([("c", type_)]), 8000)
    pennon.write_dataset(given, tmp_path / "view")
    pennon.write_dataset(twin, tmp_path / "twin")
    assert data_file(tmp_path / "view") == data_file(tmp_path / "twin")


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_twins_give_the_same_file_over_many_pages(version, tmp_path):
    words = [f"{row} " * (row % 60) if row % 11 else None for row in range(120_000)]
    for type_ in (pa.string(), pa.string_view()):
        table = pa.table({"c": pa.array(words, type_)})
        ds = pennon.write_dataset(table, tmp_path / str(type_), data_storage_version=version)
        assert ds.stats.column_stats()["c"]["pages"] > 1
    assert data_file(tmp_path / "string") == data_file(tmp_path / "string_view")


def test_list_views_store_only_what_they_refer_to(tmp_path):
    items = np.random.default_rng(0).integers(0, 2**62, 1_000_000)
    starts, sizes = pa.array([900_000, 5, 6, 0, 5], "i4"), pa.array([2, 3, 3, 500_000, 0], "i4")
    mask = pa.array([False, False, False, True, False])
    lists = pa.ListViewArray.from_arrays(starts, sizes, items, mask=mask)
    ds = pennon.write_dataset({"c": lists}, tmp_path)
    assert ds.to_table()["c"].to_pylist() == lists.to_pylist()
    assert len(data_file(tmp_path)) < 4000


def test_more_than_two_gib_of_text_in_one_batch(tmp_path):
    rows, size = 2200, 1 << 20
    text = bytes(range(32, 127)) * (size // 95 + 30)
    views = np.zeros((rows, 4), "u4")
    views[:, 0], views[:, 3] = size, np.arange(rows)
    views[:, 1] = [int.from_bytes(text[row : row + 4], "little") for row in range(rows)]
    buffers = [None, pa.py_buffer(views), pa.py_buffer(text)]
    ds = pennon.write_dataset(
        {"c": pa.Array.from_buffers(pa.string_view(), rows, buffers)}, tmp_path
    )
    assert ds.schema.types == [pa.string()] and rows * size > 2**31
    values = (value for batch in ds.to_batches() for value in batch["c"])
    for row, value in zip(range(rows), values, strict=True):
        assert value.as_buffer() == pa.py_buffer(text).slice(row, size), row
    for reader in (ds, lance.dataset(tmp_path)):
        assert reader.take([rows - 1])["c"][0].as_py().encode() == text[rows - 1 :][:size]
    for path in (tmp_path / "data").iterdir():
        path.unlink()


def as_views(folder, words):
    ds = pennon.write_dataset({"c": words}, folder)
    [array] = ds.to_table(output_schema=pa.schema([("c", pa.string_view())]))["c"].chunks
    assert array.to_pylist() == words
    _, _, buffer, offset = np.frombuffer(array.buffers()[1], "i4").reshape(-1, 4).T
    return array.buffers()[2:], buffer, offset


def test_views_lie_over_the_decoded_buffer(tmp_path):
    """A copy into views would leave out the short values, which a view holds within itself."""
    words = [f"{row}" if row % 2 else f"a value too long to be inline {row}" for row in range(900)]
    [decoded], _, offsets = as_views(tmp_path, words)
    assert decoded.to_pybytes() == "".join(words).encode()
    assert list(offsets[::2]) == list(np.cumsum([0, *map(len, words)])[:-1:2])


def test_views_of_a_dictionary_page_lie_over_the_dictionary(tmp_path):
    kinds = [f"one of a few long values, number {i}" for i in range(5)]
    words = [kinds[i] for i in np.random.default_rng(0).integers(0, 5, 20_000)]
    buffers, buffer, offset = as_views(tmp_path, words)
    assert len(set(zip(buffer, offset, strict=True))) == len(kinds)
    assert sum(map(len, buffers)) < 1000


@pytest.fixture
def people(tmp_path):
    table = {"name": ["Ada", None], "photo": [b"1", b"2"], "tags": [["a"], []], "age": [36, 41]}
    return pennon.write_dataset(table, tmp_path)


def test_views_are_per_column_and_per_read(people):
    stored = people.schema
    wanted = stored.set(2, pa.field("tags", pa.list_(pa.string_view())))
    results = [
        people.to_table(output_schema=wanted),
        people.take([0, 1], output_schema=wanted),
        people.scanner(output_schema=wanted).to_reader().read_all(),
        pa.Table.from_batches(people.to_batches(output_schema=wanted, filter="name != '' OR true")),
    ]
    for result in results:
        assert result.schema == wanted
        assert_same_values(result, people.to_table())
    assert people.to_table().schema == people.take([0]).schema == stored


@pytest.mark.parametrize(
    ("name", "type_", "both"),
    [
        ("age", pa.int32(), "Int64.*Int32|Int32.*Int64"),
        ("name", pa.binary_view(), "Utf8.*BinaryView|BinaryView.*Utf8"),
        ("name", pa.large_string(), r"\bUtf8.*LargeUtf8|LargeUtf8.*\bUtf8"),
        ("photo", pa.string_view(), "Binary.*Utf8View|Utf8View.*Binary"),
    ],
)
def test_any_other_difference_names_the_column_and_both_types(people, name, type_, both):
    wanted = people.schema.set(people.schema.get_field_index(name), pa.field(name, type_))
    for read in (people.to_table, people.scanner, lambda **o: people.take([0], **o)):
        with pytest.raises(ValueError, match=f"{name}.*({both})"):
            read(output_schema=wanted)


@pytest.mark.parametrize("make_list", LISTS, ids=lambda make: make.__name__)
def test_every_path_that_takes_data_takes_views(make_list, tmp_path):
    type_ = pa.struct([("words", make_list(pa.string_view())), ("raw", pa.binary_view())])
    given, twin = random_table(np.random.default_rng(5), pa.schema([("c", type_)]), 60)
    given, twin = (table.append_column("id", [range(60)]) for table in (given, twin))
    ds = pennon.write_dataset(given[:20], tmp_path)
    ds.insert(given[20:40])
    ds.merge_insert("id").when_not_matched_insert_all().execute(given[30:])
    ds.add_columns(given.select(["c"]).rename_columns(["streamed"]))
    ds.merge(given.rename_columns(["joined", "id"]), "id")
    ds.add_columns(lambda batch: {"computed": given["c"].slice(batch["id"][0].as_py(), len(batch))})
    for name in ("streamed", "joined", "computed"):
        twin = twin.append_column(name, twin["c"])
    assert_same(ds.to_table(), twin)
    assert_same(lance.dataset(tmp_path).to_table(), twin)
