"""Indices of every type of column: what their files hold, and what is found in them."""

import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from arrays import random_table
from comparison import assert_same
from index_cases import COLUMNS, SERVED, assert_indexed_equals_scanned, rows, used
from lance.file import LanceFileReader, LanceFileWriter
from side_tools import with_pylance

import pennon
from pennon.errors import CorruptionError
from pennon.indices import IndexConfig

HASHED = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]
HASHED += [pa.float32(), pa.float64(), pa.date32(), pa.time64("us"), pa.timestamp("ms", "UTC")]
HASHED += [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]
TYPES = [*HASHED, pa.bool_(), pa.float16(), pa.duration("s"), pa.binary(9), pa.decimal128(30, 2)]
ROWS = 8192


def column(type_, seed=0):
    """Stretches of random values, shuffled together."""
    rng, schema = np.random.default_rng(seed), pa.schema([("v", type_)])
    parts = [random_table(rng, schema, ROWS // 8)[1] for _ in range(8)]
    values = pa.concat_tables(parts).take(rng.permutation(ROWS))["v"]
    return pa.table({"id": range(ROWS), "v": values})


def built(engine, path, table, kind, **options):
    """The files of the index, as pylance reads them."""
    engine.write_dataset(table, path).create_scalar_index("v", kind, **options)
    files = (path / "_indices").glob("*/*")
    return {file.name: LanceFileReader(str(file)).read_all().to_table() for file in files}


def conditions(values):
    field, present = pc.field("v"), values.drop_null()
    yield from (field.is_null(), field.is_valid())
    if values.type == pa.float16():  # pyarrow compares none.
        yield from ("v = 0", "v != 0", "v < 0.5", "v >= -1", "v IN (1, 2, -0.0)")
        return
    yield field.isin(present[:300].combine_chunks())
    for value in present[:12]:
        yield from (field == value, field != value, field < value, field >= value)


def assert_found(path, table):
    ds = pennon.dataset(path)
    for condition in conditions(table["v"]):
        scanned = ds.to_table(["id"], condition, use_scalar_index=False)
        assert ds.to_table(["id"], condition) == scanned, condition
    assert "ScalarIndexQuery" in ds.scanner(filter="v IS NULL").explain_plan()


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_a_btree_that_spills_is_in_the_order_of_pylances(type_, tmp_path):
    table = column(type_)
    ours = built(
        pennon, tmp_path / "a", table, IndexConfig("btree", {"zone_size": 100}), memory_limit=0
    )
    config = lance.indices.IndexConfig("btree", {"zone_size": 100})
    theirs = built(lance, tmp_path / "b", table, config)
    pages = ours["page_data.lance"]
    assert_same(pages.select(["values"]), theirs["page_data.lance"].select(["values"]))
    assert_same(table.select(["v"]).take(pages["ids"]), pa.table({"v": pages["values"]}))
    assert_same(ours["page_lookup.lance"], theirs["page_lookup.lance"])
    for name in "ab":
        assert_found(tmp_path / name, table)


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_a_bitmap_has_the_keys_of_pylances(type_, tmp_path):
    table, file = column(type_), "bitmap_page_lookup.lance"
    ours, theirs = (built(e, tmp_path / e.__name__, table, "BITMAP")[file] for e in (pennon, lance))
    assert_same(ours.select(["keys"]), theirs.select(["keys"]))
    for name in ("pennon", "lance"):
        assert_found(tmp_path / name, table)


@pytest.mark.parametrize("type_", HASHED, ids=str)
def test_a_bloom_filter_has_the_bytes_of_pylances(type_, tmp_path):
    table = column(type_)
    ours, theirs = (built(e, tmp_path / e.__name__, table, "BLOOMFILTER") for e in (pennon, lance))
    assert_same(ours["bloomfilter.lance"], theirs["bloomfilter.lance"])
    config = IndexConfig("bloomfilter", {"number_of_items": 50, "probability": 0.01})
    assert len(built(pennon, tmp_path / "small", table, config)["bloomfilter.lance"]) == 164
    for name in ("lance", "small"):
        assert_found(tmp_path / name, table)


def test_the_ngrams_of_every_character_are_those_of_pylance(tmp_path):
    letters = [chr(code) for code in [*range(1, 0xD800), *range(0xF900, 0x1F200)]]
    table = pa.table({"v": [f"ab{letter}c{n % 10}" for n, letter in enumerate(letters)] + [None]})
    ours, theirs = (
        built(e, tmp_path / e.__name__, table, "NGRAM")["ngram_postings.lance"]
        for e in (pennon, lance)
    )
    assert ours["tokens"] == theirs["tokens"]
    for piece in ["abe", "bss", "abtm", "bi", "abk", "abs", "b1c", "abc0"]:
        sql = f"v ILIKE '%{piece}%'"
        scanned = pennon.dataset(tmp_path / "pennon").count_rows(sql, use_scalar_index=False)
        for name in ("pennon", "lance"):
            assert pennon.dataset(tmp_path / name).count_rows(sql) == scanned, sql


@pytest.mark.parametrize("memory_limit", [None, 0])
def test_numbers_and_their_nulls_are_sorted_across_windows(memory_limit, tmp_path):
    numbers = np.random.default_rng(2).normal(size=300_000).astype(np.float32).round(2) + 0.001
    table = pa.table({"v": pa.array(numbers, mask=abs(numbers) < 0.3)})
    pages = built(pennon, tmp_path, table, "BTREE", memory_limit=memory_limit)["page_data.lance"]
    assert pages["values"] == table.sort_by("v", null_placement="at_start")["v"]
    assert table["v"].take(pages["ids"]) == pages["values"]
    assert len(pages["ids"].unique()) == len(table)


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP", "LABEL_LIST", "NGRAM"])
def test_a_build_that_spills_many_runs_makes_the_same_index(kind, tmp_path):
    """Keys are long and alike, and one of them fills several windows of each run."""
    numbers = np.random.default_rng(1).integers(-3000, 3000, 200_000).clip(0)
    values = pa.array([f"{'x' * 20}{n}" for n in range(3000)]).take(numbers)
    if kind == "LABEL_LIST":
        values = pa.ListArray.from_arrays(np.arange(0, 200_001, 2, np.int32), values)
    table = pa.table({"v": values})
    whole = built(pennon, tmp_path / "whole", table, kind)
    spilt = built(pennon, tmp_path / "spilt", table, kind, memory_limit=0)
    if kind == "BTREE":  # The rows of one value may be in any order.
        pages = spilt.pop("page_data.lance")
        assert pages["values"] == whole["page_data.lance"]["values"]
        in_order = pages.sort_by([("values", "ascending"), ("ids", "ascending")])
        assert in_order == whole.pop("page_data.lance")
    assert spilt == whole


@pytest.mark.parametrize(
    ("type_", "labels", "sql"),
    [
        (pa.large_list(pa.int16()), [1, -2, None], "[-2, 70000]"),
        (pa.list_(pa.float64()), [-0.0, float("nan"), 1.5], "[0]"),
        (pa.list_(pa.int64()), [1, 2, 3], "[1.5, 2]"),
        (pa.list_(pa.decimal128(5, 2)), [Decimal("1.5"), Decimal(2), None], "[1.5]"),
        (pa.list_(pa.dictionary(pa.int32(), pa.string())), ["a", "b", None], "['b', NULL]"),
    ],
    ids=str,
)
def test_labels_of_other_types(type_, labels, sql, tmp_path):
    lists = [None if n % 9 == 8 else (labels * 2)[n % 3 : n % 3 + n % 4] for n in range(99)]
    ds = pennon.write_dataset(pa.table({"id": range(99), "v": pa.array(lists, type_)}), tmp_path)
    ds.create_scalar_index("v", "LABEL_LIST")
    for _ in range(2):
        for call in ["array_has_any", "array_has_all", "NOT array_has_any", "NOT array_has_all"]:
            scanned = ds.to_table(["id"], f"{call}(v, {sql})", use_scalar_index=False)
            assert ds.to_table(["id"], f"{call}(v, {sql})") == scanned, call
        ds.insert(ds.to_table())
        lance.dataset(tmp_path).optimize.optimize_indices()
        ds = pennon.dataset(tmp_path)


def test_labels_in_a_fixed_size_list_that_is_stored_as_a_list(tmp_path):
    pairs = pa.array([["a", "b"], None, ["c", "a"], ["b", "c"]], pa.list_(pa.string(), 2))
    ds = pennon.write_dataset(pa.table({"id": range(4), "v": pairs}), tmp_path)
    ds.create_scalar_index("v", "LABEL_LIST")
    for engine in (pennon, lance):
        scanner = engine.dataset(tmp_path).scanner(["id"], "array_has_any(v, ['a'])")
        assert scanner.to_table()["id"].to_pylist() == [0, 2]
        assert "ScalarIndexQuery" in scanner.explain_plan()


def test_a_deferred_remapping_too_large_for_the_manifest(tmp_path):
    numbers = np.arange(2_000_000)
    table = pa.table({"id": numbers, "key": numbers * 7919 % 1_000_003})
    theirs = lance.write_dataset(table, tmp_path, max_rows_per_file=300_000)
    theirs.create_scalar_index("key", "BTREE")
    theirs.delete("id % 3 = 0")
    theirs.optimize.compact_files(defer_index_remap=True)
    assert list(tmp_path.glob("_indices/*/details.binpb"))
    scanner = pennon.dataset(tmp_path).scanner(filter="key < 500")
    assert scanner.to_table() == table.filter((table["key"].to_numpy() < 500) & (numbers % 3 > 0))
    assert f"Candidates: rows={scanner.count_rows()}," in scanner.explain_plan()


def test_a_btree_whose_pages_are_in_several_files(tmp_path):
    """Only Lance's Rust and Java make one, so it is made here, and pylance vouches for it."""
    table = pa.table({"key": np.random.default_rng(0).permutation(1000)})
    ds = pennon.write_dataset(table, tmp_path)
    segment = ds.create_index_uncommitted("key", "BTREE", zone_size=100)
    folder = tmp_path / "_indices" / segment.uuid
    pages = LanceFileReader(str(folder / "page_data.lance")).read_all().to_table()
    shutil.rmtree(folder)
    firsts, lasts = [0, 100, 200, *range(250, 1000, 100)], [99, 199, *range(249, 999, 100), 999]
    counts = {"null_count": np.zeros(11, np.uint32), "page_idx": np.arange(11, dtype=np.uint32)}
    keys = {"batch_size": "100", "range_partitioned": "true"}
    keys["page_num_per_range_partition"] = "[[4, 3], [7, 8]]"
    lookup = pa.table({"min": firsts, "max": lasts, **counts}, metadata=keys)
    files = {
        "part_4_page_data": pages[:250],
        "part_7_page_data": pages[250:],
        "page_lookup": lookup,
    }
    for name, content in files.items():
        with LanceFileWriter(str(folder / f"{name}.lance"), content.schema) as writer:
            writer.write_batch(content)
    segment.files = None
    ds.commit_existing_index_segments("key_idx", "key", [segment])
    for engine in (pennon, lance):
        scanner = engine.dataset(tmp_path).scanner(filter="key BETWEEN 90 AND 460 OR key = 999")
        assert sorted(scanner.to_table()["key"].to_pylist()) == [*range(90, 461), 999]
        assert "ScalarIndexQuery" in scanner.explain_plan()


OLD_BUILDER = """
import sys, lance
from index_cases import COLUMNS, rows
path, stable = sys.argv[1], sys.argv[2] == "True"
old = lance.__version__.startswith("0.30")
option = "enable_move_stable_row_ids" if old else "enable_stable_row_ids"
ds = lance.write_dataset(rows(range(20_000)), path, max_rows_per_file=10_000, **{option: stable})
ds.delete("id % 1000 = 7 OR id BETWEEN 100 AND 900")
for column, kind in COLUMNS.items():
    if "." not in column and not (old and kind in ("BLOOMFILTER", "ZONEMAP")):
        ds.create_scalar_index(column, kind)
if not (old and stable):  # That release would damage the table.
    ds.update({"colour": "'c3'"}, "id % 70 = 0")
"""


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
@pytest.mark.parametrize("release", ["0.30.0", "0.39.0", "1.0.0", "8.0.0"])
def test_the_indices_of_earlier_releases_of_pylance(release, stable, tmp_path):
    command = [sys.executable, "-c", OLD_BUILDER, tmp_path, str(stable)]
    subprocess.run(command, env=with_pylance(release), cwd=Path(__file__).parent, check=True)
    ds = pennon.dataset(tmp_path)
    indexed = [index.field_names[0] for index in ds.describe_indices()]
    assert len(indexed) >= 5
    assert [column for column in COLUMNS if used(ds, column)] == indexed
    assert_indexed_equals_scanned(ds)
    ds.insert(ds.head(100))
    ds.optimize.compact_files()
    assert_indexed_equals_scanned(ds)
    ds.optimize.optimize_indices()
    assert {index.num_rows_indexed for index in ds.describe_indices()} == {len(ds)}
    assert_indexed_equals_scanned(ds)


@pytest.mark.parametrize("name", ["key", "colour", "labels", "text", "serial"])
def test_damage_to_an_index_is_named_and_never_changes_a_result(name, tmp_path):
    ds = pennon.write_dataset(rows(range(3000)), tmp_path)
    ds.create_scalar_index(name, COLUMNS[name])
    expected, noticed = ds.to_table(["id"], SERVED[name], use_scalar_index=False), 0
    for path in tmp_path.glob("_indices/*/*"):
        whole = path.read_bytes()
        for at in [0, *np.random.default_rng(0).integers(len(whole), size=40), len(whole) - 50]:
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
            try:
                assert pennon.dataset(tmp_path).to_table(["id"], SERVED[name]) == expected
            except CorruptionError as error:
                assert f'index "{name}_idx" is damaged' in str(error)
                with pytest.raises(CorruptionError, match=path.name):
                    ds.validate()
                noticed += 1
        path.write_bytes(whole)
    assert noticed
    path.unlink()
    with pytest.raises(CorruptionError, match=path.name):
        pennon.dataset(tmp_path).count_rows(SERVED[name])
    pennon.dataset(tmp_path).optimize.optimize_indices()
    assert pennon.dataset(tmp_path).to_table(["id"], SERVED[name]) == expected
