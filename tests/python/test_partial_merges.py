"""A merge keeps whatever its source leaves out."""

import copy
import random

import lance
import pandas as pd
import pyarrow as pa
import pytest

import pennon

INNER = pa.struct({"x": pa.int64(), "y": pa.string()})
SCHEMA = pa.schema(
    {"id": pa.int64(), "a": pa.string(), "s": pa.struct({"n": pa.int64(), "in": INNER})}
)
EMPTY = {"id": None, "a": None, "s": {"n": None, "in": {"x": None, "y": None}}}


def full(n):
    return {"id": n, "a": f"a{n}", "s": {"n": n, "in": {"x": -n, "y": f"y{n}"}}}


def overlaid(old, new, empty):
    """What a row should become."""
    if not isinstance(new, dict):
        return new
    old = old or dict.fromkeys(empty)
    return old | {key: overlaid(old[key], value, empty[key]) for key, value in new.items()}


def some_of(value, rng):
    if not isinstance(value, dict):
        return value
    kept = rng.sample(list(value), rng.randint(1, len(value)))
    return {key: None if rng.random() < 0.1 else some_of(value[key], rng) for key in kept}


def upsert(ds, source, **options):
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    return merge.execute(source, **options)


def rows(path):
    return lance.dataset(path).to_table(list(EMPTY)).sort_by("id").to_pylist()


@pytest.mark.parametrize("blobs", [False, True], ids=["moved", "in place"])
@pytest.mark.parametrize("form", ["list", "iterator", "schema"])
def test_each_dict_changes_only_the_keys_that_it_has(tmp_path, form, blobs):
    rng = random.Random(3)
    model = {n: full(n) | ({"s": None} if n % 11 == 0 else {}) for n in range(30_000)}
    table = pa.Table.from_pylist(list(model.values()), SCHEMA)
    table = table.append_column("b", pennon.blob_array([b"b"] * 30_000)) if blobs else table
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=11_000)
    ds.delete("id % 7 = 0")
    model = {n: row for n, row in model.items() if n % 7}
    source = [some_of(full(n + 10**6), rng) | {"id": n} for n in rng.sample(range(31_000), 6000)]
    inserted = sum(row["id"] not in model for row in source)
    for row in copy.deepcopy(source):
        model[row["id"]] = overlaid(model.get(row["id"]), row, EMPTY)
    options = {"schema": ds.schema} if form == "schema" else {}
    counts = upsert(ds, iter(source) if form == "iterator" else source, **options)
    assert (counts["num_inserted_rows"], counts["num_updated_rows"]) == (inserted, 6000 - inserted)
    assert rows(tmp_path) == [model[n] for n in sorted(model)]
    assert ds.version == 3


@pytest.mark.parametrize("with_schema", [False, True])
@pytest.mark.parametrize("make", [dict, pa.table, pd.DataFrame])
def test_columns_and_fields_that_a_source_lacks_are_kept(tmp_path, make, with_schema):
    ds = pennon.write_dataset([full(0), full(1)], tmp_path, SCHEMA)
    source = make({"id": [1], "s": [{"in": {"y": "new"}}]})
    upsert(ds, source, schema=SCHEMA if with_schema else None)
    assert rows(tmp_path) == [full(0), full(1) | {"s": {"n": 1, "in": {"x": -1, "y": "new"}}}]


@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_the_dicts_in_a_column_may_differ(tmp_path, make):
    ds = pennon.write_dataset([full(0), full(1)], tmp_path, SCHEMA)
    upsert(ds, make({"id": [0, 1], "s": [{"n": 7}, {"in": {"x": 8}}]}))
    expected = [{"n": 7, "in": {"x": 0, "y": "y0"}}, {"n": 1, "in": {"x": 8, "y": "y1"}}]
    assert [row["s"] for row in rows(tmp_path)] == expected


def test_a_field_that_takes_no_nulls_may_be_left_out_of_an_update(tmp_path):
    strict = pa.struct([pa.field("must", pa.int64(), False), ("may", pa.int64())])
    schema = pa.schema({"id": pa.int64(), "s": strict})
    ds = pennon.write_dataset([{"id": 0, "s": {"must": 1, "may": 2}}], tmp_path, schema)
    upsert(ds, [{"id": 0, "s": {"may": 3}}])
    with pytest.raises(ValueError, match="must"):
        upsert(ds, [{"id": 1, "s": {"may": 4}}])
    assert lance.dataset(tmp_path).to_table()["s"].to_pylist() == [{"must": 1, "may": 3}]


@pytest.mark.parametrize("with_schema", [False, True])
def test_a_field_left_out_inside_a_list_is_refused_unless_the_row_is_new(tmp_path, with_schema):
    whole = [{"id": n, "l": [{"x": 1, "y": 2}]} for n in range(2)]
    ds = pennon.write_dataset(whole, tmp_path)
    options = {"schema": ds.schema} if with_schema else {}
    for source in [{"id": 0, "l": [{"x": 3}]}], [whole[1], {"id": 0, "l": [{"x": 3}]}]:
        with pytest.raises(ValueError, match=r"leaves out \"l.*y"):
            upsert(ds, source, **options)
    source = [{"id": 0, "l": []}, {"id": 2, "l": [{"x": 3}]}, {"id": 3, "l": [{"x": 4}, {"y": 5}]}]
    upsert(ds, source, **options)
    assert lance.dataset(tmp_path).to_table().sort_by("id")["l"].to_pylist() == [
        [],
        whole[1]["l"],
        [{"x": 3, "y": None}],
        [{"x": 4, "y": None}, {"x": None, "y": 5}],
    ]


def test_two_dicts_for_one_row_are_refused_whatever_their_keys(tmp_path):
    ds = pennon.write_dataset([full(0)], tmp_path, SCHEMA)
    with pytest.raises(ValueError, match=r"(?i)more than one|ambiguous|several"):
        upsert(ds, [{"id": 0, "a": "x"}, {"id": 0, "s": None}])
