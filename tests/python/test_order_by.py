"""Sorted scans, against pyarrow's stable sort and against pylance."""

import json
import subprocess
import sys

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from arrays import LEAVES, random_field, random_table
from blob_tables import noise, table_of
from comparison import assert_same
from lance.dataset import ColumnOrdering as TheirOrdering

import pennon
from pennon.dataset import ColumnOrdering
from pennon.errors import InvalidInputError, PennonError

ROWS = 76_000
LITTLE = 1 << 18


def down(name, nulls_first=False):
    return ColumnOrdering(name, ascending=False, nulls_first=nulls_first)


def in_order(table, keys):
    """By one key at a time, from the last, since each sort is stable."""
    for key in reversed(keys):
        key = ColumnOrdering(key) if isinstance(key, str) else key
        root, *path = key.column_name.split(".")
        values = pc.struct_field(table[root], path) if path else table[root]
        values = values.combine_chunks()
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        order = "ascending" if key.ascending else "descending"
        nulls = "at_start" if key.nulls_first else "at_end"
        table = table.take(pc.array_sort_indices(values, order=order, null_placement=nulls))
    return table


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """A table with deletions, and its rows."""
    rng = np.random.default_rng(5)

    def some(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.1)

    words = np.array([f"a long common beginning {n:x}" * (n % 3) for n in range(500)])
    inner = [some(rng.integers(-9, 9, ROWS, "i1")), some(rng.random(ROWS))]
    table = {
        "id": np.arange(ROWS),
        "few": some(rng.integers(-3, 3, ROWS)),
        "wide": some(rng.integers(0, 2**64, ROWS, "u8")),
        "x": some(rng.normal(size=ROWS).astype("f4")),
        "word": some(rng.choice(words, ROWS)),
        "kind": pa.array(rng.choice(["z", "m", "a"], ROWS)).dictionary_encode(),
        "s": pa.StructArray.from_arrays(inner, "ab", mask=pa.array(rng.random(ROWS) < 0.1)),
    }
    ds = pennon.write_dataset(table, tmp_path_factory.mktemp("t"), max_rows_per_file=20_000)
    ds.delete("id % 101 = 7 OR (id < 20000 AND id % 3 = 0)")
    return ds, ds.to_table()


ORDERS = [
    ["few"],
    [down("wide", True)],
    [down("x")],
    [down("id")],
    [ColumnOrdering("word", nulls_first=True)],
    ["kind", down("s.a"), down("word", True)],
]


@pytest.mark.parametrize("keys", ORDERS, ids=str)
def test_every_way_of_sorting_gives_the_stable_order(rows, keys):
    ds, table = rows
    expected = in_order(table, keys)
    slow = [
        (["id", "word", "s"], None, 0, None),
        (["id", "kind"], None, 0, LITTLE),
        (["id"], 66_000, 5, LITTLE),
    ]
    for columns, limit, offset, memory in [
        *(slow if keys == ["few"] else []),
        (["wide"], None, 11, LITTLE),
        (table.column_names, 10, 0, None),
        (["id"], 300, 9_000, LITTLE),
        (["id"], 5, ROWS, None),
        (["id"], 0, 0, None),
    ]:
        found = ds.to_table(columns, None, limit, offset, order_by=keys, sort_memory_bytes=memory)
        assert_same(found, expected.select(columns).slice(offset, limit), f"{columns} {limit}")


def test_a_sort_comes_after_filters_and_indices_and_before_the_limit(rows, tmp_path):
    table = rows[1][:20_000].select(["id", "few", "x"])
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=7000)
    ds.create_scalar_index("few", "BTREE")
    expected = in_order(table.filter(pc.field("few") == 1), [down("x")])
    for filter in "few = 1", pc.field("few") == 1, pc.bit_wise_xor(pc.field("few"), 1) == 0:
        scanner = ds.scanner(filter=filter, order_by=[down("x")], limit=50, offset=3)
        assert scanner.to_table() == expected[3:53] and scanner.count_rows() == 50
        assert scanner.head(4) == expected[3:7]
        assert scanner.take([49, 0, 49]) == expected.take([52, 3, 52])
    assert "Sort: x DESC NULLS LAST" in scanner.explain_plan()
    assert ds.get_fragment(1).to_table(order_by=["x"]) == in_order(table[7000:14_000], ["x"])
    chosen = pa.concat_tables([table[14_000:], table[:7000], table[:7000]])
    found = ds.to_table(fragments=[2, 0, 0], order_by=["few"], limit=9000)
    assert found == in_order(chosen, ["few"])[:9000]


def test_keys_are_the_tables_columns_whatever_is_returned(rows):
    ds, table = rows
    found = ds.to_table({"id": "-id"}, "id < 50", order_by=["id"])
    assert found["id"].to_pylist() == [-n for n in table["id"].to_pylist() if n < 50]
    assert ds.head(2, order_by=[down("_rowoffset")]) == table.take([len(table) - 1, len(table) - 2])
    assert ds.to_table([], order_by=["few"]).num_rows == len(table)
    views = pa.schema([("word", pa.string_view())])
    found = ds.to_table(["word"], order_by=["x"], output_schema=views, sort_memory_bytes=LITTLE)
    assert found.schema == views
    assert found["word"].to_pylist() == in_order(table, ["x"])["word"].to_pylist()


@pytest.mark.parametrize("columns", [["id", "word"], ["id", "kind"]])
def test_sorted_batches_are_full_and_within_their_bounds(rows, columns):
    ds, table = rows
    sizes = [len(batch) for batch in ds.to_batches(columns, order_by=["x"], batch_size=7000)]
    assert sizes == [7000] * (len(table) // 7000) + [len(table) % 7000]
    batches = list(ds.to_batches(columns, order_by=["x"], batch_size_bytes=100_000))
    assert sum(map(len, batches)) == len(table)
    assert max(batch.nbytes for batch in batches) < 120_000


def test_only_a_large_sort_needs_temporary_files(rows, tmp_path, monkeypatch):
    ds, _ = rows
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    assert len(ds.to_table(order_by=["word"], limit=20, sort_memory_bytes=LITTLE)) == 20
    with pytest.raises(PennonError, match="TMPDIR"):
        ds.to_table(["id"], order_by=["word"], sort_memory_bytes=LITTLE)


@pytest.mark.parametrize("seed", range(12))
def test_any_type_goes_through_a_sort(seed, tmp_path):
    rng = np.random.default_rng(seed)
    schema = pa.schema([random_field(rng, f"c{n}", 2) for n in range(3)])
    given = random_table(rng, schema, 1500)[0]
    keys = rng.permutation(len(given))
    given = given.append_column("key", pa.array(keys))
    ds = pennon.write_dataset(given, tmp_path, max_rows_per_file=400)
    for name in schema.names:
        found = ds.to_table([name, "key"], order_by=["key"], sort_memory_bytes=1)
        assert_same(found, ds.take(np.argsort(keys), [name, "key"]), name)


def test_each_type_of_key_sorts_as_in_pylance(tmp_path):
    rng = np.random.default_rng(1)
    nested = [pa.list_(pa.int8()), pa.struct([("a", pa.bool_()), ("b", pa.string())])]
    leaves = [it for it in LEAVES if not pa.types.is_dictionary(it) and "view" not in str(it)]
    schema = pa.schema([(f"c{n}", it) for n, it in enumerate(leaves + nested)])
    table = random_table(rng, schema, 200)[1].append_column("id", pa.arange(0, 200))
    ours, theirs = pennon.write_dataset(table, tmp_path), lance.dataset(tmp_path)
    for field in schema:
        key = TheirOrdering(field.name, bool(rng.integers(2)), bool(rng.integers(2)))
        expected = theirs.to_table(["id"], order_by=[key, "id"])
        assert ours.to_table(["id"], order_by=[key]) == expected, (field, key)


def test_blobs_follow_their_rows(tmp_path):
    values = [noise(size) for size in (300_000, 5, 70, 0)]
    ds = pennon.write_dataset(table_of(values), tmp_path, max_rows_per_file=3)
    for limit in None, 3:
        found = ds.to_table(["b"], limit=limit, order_by=["b.size"], blob_handling="all_binary")
        assert found["b"].to_pylist() == sorted(values, key=len)[:limit]


def test_what_a_search_finds_is_sorted_as_in_pylance(tmp_path):
    rng = np.random.default_rng(2)
    vectors = pa.FixedSizeListArray.from_arrays(rng.integers(0, 999, 1200).astype("f4"), 4)
    texts = ["cat " * (n % 3) + "dog " * (n % 7) for n in range(300)]
    table = {"id": rng.permutation(300), "v": vectors, "text": texts}
    ours = pennon.write_dataset(table, tmp_path, max_rows_per_file=110)
    ours.create_scalar_index("text", "INVERTED")
    near = {"column": "v", "q": [1, 2, 3, 4], "k": 20}
    several = near | {"q": [[1, 2, 3, 4], [900, 900, 900, 900]]}
    for search in {"nearest": near}, {"nearest": several}, {"full_text_query": "cat"}:
        options = {"order_by": [TheirOrdering("id", False)], "limit": 7, "offset": 2} | search
        found, expected = (ds.to_table(["id"], **options) for ds in (ours, lance.dataset(tmp_path)))
        assert found.column_names == expected.column_names
        np.testing.assert_allclose(found.to_pandas(), expected.to_pandas(), rtol=1e-5)
    farthest = ours.to_table(["id"], nearest=near, order_by=[down("_distance")])
    assert farthest.to_pylist() == ours.to_table(["id"], nearest=near).to_pylist()[::-1]
    both = {"text": "cat", "vector": [1, 2, 3, 4], "columns": ["id"]}
    assert ours.search(**both, order_by=["id"]) == ours.search(**both).sort_by("id")


@pytest.mark.parametrize(
    ("keys", "error", "named"),
    [
        ("id", TypeError, "list"),
        ([("id", "descending")], TypeError, "tuple"),
        (["id", "nope"], InvalidInputError, "nope"),
        (["id + 1"], InvalidInputError, "id"),
        (["_row_created_at_version"], InvalidInputError, "stable row ids"),
    ],
)
def test_a_wrong_key_is_named_at_once(rows, keys, error, named):
    with pytest.raises(error, match=named):
        rows[0].scanner(order_by=keys)


@pytest.mark.parametrize("command", ["export", "head"])
def test_the_command_sorts(rows, command):
    ds, table = rows
    flags = ["-n", "40", "-c", "id", "--json", "--order-by", "few DESC nulls first, s.b asc"]
    target = ["-"] if command == "export" else []
    call = [sys.executable, "-m", "pennon", command, ds.uri, *target, *flags]
    found = list(map(json.loads, subprocess.check_output(call).splitlines()))
    assert found == in_order(table, [down("few", True), "s.b"]).select(["id"])[:40].to_pylist()
