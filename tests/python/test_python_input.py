"""Dicts, iterators, numpy arrays and Hugging Face datasets: each is read as it is meant."""

import os
import uuid
from datetime import date, datetime

import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pennon
from pennon.errors import InvalidInputError, SchemaMismatchError
from pennon.fragment import write_fragments

VECTOR = pa.list_(pa.float32(), 2)


def read(path):
    return lance.dataset(path).to_table().to_pylist()


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    for name in "HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY":
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("HF_HOME", os.fspath(tmp_path / "hf"))
    import datasets

    return datasets


def test_an_iterator_of_rows_is_stored_a_row_a_row(tmp_path):
    rows = [{"text": f"r{n:06}", "tokens": [n, n + 1, n + 2] * 2 + [0]} for n in range(140_000)]
    ds = pennon.write_dataset(iter(rows), tmp_path, max_rows_per_file=100_000)
    ds.insert(row for row in rows[:2])
    assert read(tmp_path) == rows + rows[:2]


@pytest.mark.parametrize(
    "row",
    [
        {"a": "xy", "b": "zw"},
        {"a": b"xy", "b": [1, 2]},
        {"a": 1, "b": np.array([1.0, 2.0])},
        {"a": {"x": 1, "y": 2}, "b": [1, 2]},
        {"a": np.int64(1), "b": np.str_("zw")},
        {"a": None, "b": [1, 2]},
    ],
    ids=str,
)
def test_a_dict_with_one_plain_value_is_a_row(tmp_path, row):
    expected = pa.Table.from_pylist([row]).to_pylist()
    for name, data in {"alone": row, "list": [row], "iterator": iter([row])}.items():
        pennon.write_dataset(data, tmp_path / name)
        assert read(tmp_path / name) == expected, name


def test_a_generator_may_fill_one_dict_again(tmp_path):
    def rows():
        row = {}
        for row["n"] in range(3):
            yield row

    assert pennon.write_dataset(rows(), tmp_path).to_table()["n"].to_pylist() == [0, 1, 2]


def test_a_dict_of_lists_is_settled_by_a_schema_or_an_array_or_is_refused(tmp_path):
    given = {"ids": [1, 2], "mask": [1, 0]}
    as_row, as_batch = [given], [{"ids": 1, "mask": 1}, {"ids": 2, "mask": 0}]
    with pytest.raises(InvalidInputError, match=r"one row or a batch.*schema="):
        pennon.write_dataset(iter([given]), tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    for kind, expected in (pa.list_(pa.int64()), as_row), (pa.int64(), as_batch):
        path, schema = tmp_path / str(kind.id), pa.schema(dict.fromkeys(given, kind))
        pennon.write_dataset(iter([given]), path, schema).insert(iter([given]))
        ds = pennon.write_dataset(iter([given]), path, mode="append")
        append = pennon.LanceOperation.Append(write_fragments(iter([given]), path))
        pennon.LanceDataset.commit(path, append, read_version=ds.version)
        assert read(path) == expected * 4
    pennon.write_dataset(iter([given | {"ids": pa.array([1, 2])}]), tmp_path / "array")
    pennon.write_dataset(given, tmp_path / "columns")
    assert read(tmp_path / "array") == read(tmp_path / "columns") == as_batch


def test_a_key_that_comes_late_in_a_stream_is_never_dropped(tmp_path):
    rows = [{"a": n} for n in range(70_000)]
    with pytest.raises(SchemaMismatchError, match="late"):
        pennon.write_dataset(iter([*rows, {"a": 1, "late": 2}]), tmp_path / "far")
    pennon.write_dataset(iter([{"a": 0}, {"a": 1, "late": 2}]), tmp_path / "near")
    assert read(tmp_path / "near") == [{"a": 0, "late": None}, {"a": 1, "late": 2}]


TYPED = [
    (pa.map_(pa.string(), pa.int32()), {"a": 1, "b": None}, [("a", 1), ("b", None)]),
    (pa.map_(pa.int64(), pa.float32()), {1: 0.1}, [(1, float(np.float32(0.1)))]),
    (pa.map_(pa.string(), pa.int32()), {}, []),
    (pa.uint64(), 2**64 - 1, 2**64 - 1),
    (pa.list_(pa.uint64()), [2**63, 1], [2**63, 1]),
    (pa.float32(), 0.1, float(np.float32(0.1))),
    (pa.float16(), 0.1, float(np.float16(0.1))),
    (VECTOR, np.array([0.1, 2]), [float(np.float32(0.1)), 2]),
    (pa.struct({"h": pa.uint64(), "s": pa.float32()}), {"h": 2**63}, {"h": 2**63, "s": None}),
    (pa.list_(pa.map_(pa.string(), pa.int8())), [{"a": 1}], [[("a", 1)]]),
    (pa.uuid(), uuid.UUID(int=7), uuid.UUID(int=7)),
    (pa.json_(), {"a": [1]}, '{"a":[1]}'),
]


@pytest.mark.parametrize(("kind", "value", "stored"), TYPED, ids=str)
def test_dicts_are_typed_by_their_table(tmp_path, kind, value, stored):
    ds = pennon.write_dataset([], tmp_path, pa.schema({"id": pa.int64(), "x": kind}))
    ds.insert([{"id": 0, "x": value}, {"id": 1}])
    ds.insert({"id": [2], "x": [value]})
    ds.insert(iter([{"id": 3, "x": value}]))
    upsert = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    upsert.execute([{"id": 1, "x": value}, {"id": 4, "x": value}])
    assert [row["x"] for row in read(tmp_path)] == [stored] * 5


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.int64(), 1.5),
        (pa.uint64(), -1),
        (pa.float32(), 1e300),
        (pa.float32(), 2**24 + 1),
        (pa.timestamp("s"), datetime(2031, 1, 1, microsecond=5)),
        (pa.list_(pa.string()), "word"),
        (pa.struct({"a": pa.int64()}), {"a": 1, "typo": 2}),
        (VECTOR, [1.0, 2.0, 3.0]),
    ],
    ids=str,
)
def test_typing_by_the_table_changes_no_value(tmp_path, kind, value):
    ds = pennon.write_dataset([], tmp_path, pa.schema({"id": pa.int64(), "x": kind}))
    with pytest.raises((ValueError, TypeError), match="x"):
        ds.insert([{"id": 0, "x": value}])
    assert lance.dataset(tmp_path).version == 1


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.int64(), 1.5),
        (pa.list_(pa.int8()), [1, np.float32(0.5)]),
        (pa.map_(pa.string(), pa.int8()), {"a": 0.5}),
        (pa.list_(pa.string()), "word"),
        (pa.struct({"tags": pa.list_(pa.string())}), {"tags": "word"}),
    ],
    ids=str,
)
def test_a_schema_neither_cuts_fractions_nor_spells_text_out(tmp_path, kind, value):
    schema = pa.schema({"id": pa.int64(), "x": kind})
    for data in [{"id": 1.0, "x": value}], {"id": [1.0], "x": [value]}:
        with pytest.raises((ValueError, TypeError), match="column 'x'"):
            pennon.write_dataset(data, tmp_path, schema)


def test_times_in_dicts_lose_nothing(tmp_path):
    at, span = pd.Timestamp(10**18 + 1, tz="UTC"), pd.Timedelta(1)
    row = {"at": at, "span": span, "l": [{"at": at}]}
    ds = pennon.write_dataset([row], tmp_path / "t")
    ds.insert([row, {"at": None}])
    assert read(tmp_path / "t")[:2] == [row, row]
    with pytest.raises(TypeError, match="mixes dates and datetimes"):
        pennon.write_dataset({"d": [date(2031, 1, 1), datetime(2031, 1, 1, 12)]}, tmp_path / "d")


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_is_a_vector_column(tmp_path, order):
    matrix = np.asarray(np.random.default_rng(0).random((30_000, 6), np.float32), order=order)
    ds = pennon.write_dataset({"v": matrix}, tmp_path, max_rows_per_file=20_000)
    assert ds.schema.field("v").type == pa.list_(pa.float32(), 6)
    ds.insert({"v": matrix[::-3].astype(np.float64)})
    expected = np.concatenate([matrix, matrix[::-3]])
    ds.add_columns({"half": expected[:, ::2]})
    table = lance.dataset(tmp_path).to_table()
    assert np.array_equal(np.stack(table["v"].to_numpy()), expected)
    assert np.array_equal(np.stack(table["half"].to_numpy()), expected[:, ::2])


def test_a_hugging_face_dataset_is_its_arrow_in_its_order(tmp_path, datasets):
    columns = {"ids": [[n, n] for n in range(5000)], "label": [n % 2 for n in range(5000)]}
    features = {"ids": datasets.List(datasets.Value("int16")), "label": datasets.Value("int8")}
    whole = datasets.Dataset.from_dict(columns, datasets.Features(features))
    chosen = whole.shuffle(seed=0).select(range(2500))
    forms = [whole, chosen, chosen.with_format("numpy"), chosen.to_iterable_dataset()]
    for at, data in enumerate([*forms, chosen.select_columns("ids"), whole.select([])]):
        ds = pennon.write_dataset(data, tmp_path / str(at))
        assert ds.schema.field("ids").type == pa.list_(pa.int16())
        assert read(tmp_path / str(at)) == list(data.with_format(None))
    with pytest.raises(InvalidInputError, match="train"):
        pennon.write_dataset(datasets.DatasetDict(train=whole), tmp_path / "splits")
