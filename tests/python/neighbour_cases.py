"""Run by `test_as_lance.py`, in an interpreter that has these libraries and no pylance."""

import importlib
import importlib.metadata

import daft
import daft_lance
import datasets
import lance
import lance_ray
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import ray

import pennon

COUNT = 150_000
IDS = np.arange(COUNT)
ROWS = pa.table(
    {
        "id": IDS,
        "text": pa.array(np.random.default_rng(5).integers(0, 9999, COUNT), mask=IDS % 9 == 0).cast(
            pa.string()
        ),
        "tags": pa.ListArray.from_arrays(np.arange(COUNT + 1, dtype="i4") // 2, IDS[: COUNT // 2]),
    }
)
LIVE = ROWS.filter((IDS % 7 != 3) & ((IDS < 65_000) | (IDS > 66_000)))


@pytest.fixture(scope="module")
def cluster():
    ray.init(num_cpus=4, include_dashboard=False, object_store_memory=300 << 20)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    yield
    ray.shutdown()


@pytest.fixture
def uri(tmp_path):
    """Of a table of `LIVE`."""
    table = pennon.write_dataset(ROWS, tmp_path / "table", max_rows_per_file=70_000)
    table.delete("id % 7 = 3 OR id BETWEEN 65000 AND 66000")
    return table.uri


def assert_rows(found, expected):
    if isinstance(found, str):
        found = pennon.dataset(found).to_table()
    elif isinstance(found, ray.data.Dataset):
        found = pa.concat_tables(found.iter_batches(batch_size=None, batch_format="pyarrow"))
    assert found.column_names == expected.column_names
    assert found.sort_by("id").cast(expected.schema).equals(expected)


def with_twice(rows):
    return rows.append_column("twice", pc.multiply(rows["id"], 2))


def test_lance_is_pennon():
    assert not list(importlib.metadata.distributions(name="pylance"))
    for name in ("blob", "commit", "dataset", "file", "fragment", "optimize", "query", "schema"):
        assert importlib.import_module(f"lance.{name}") is importlib.import_module(f"pennon.{name}")
    assert lance.dataset is pennon.dataset
    assert all(getattr(lance, name) is getattr(pennon, name) for name in pennon.__all__[1:])
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("lance.absent")


def test_ray_reads(cluster, uri):
    assert_rows(ray.data.read_lance(uri), LIVE)
    some = ray.data.read_lance(uri, columns=["id"], filter="id >= 60000")
    assert_rows(some, LIVE.select(["id"]).filter(pc.field("id") >= 60_000))
    pushed = ray.data.read_lance(uri).filter(expr=ray.data.expressions.col("text") == "77")
    assert_rows(pushed, LIVE.filter(pc.field("text") == "77"))


def test_ray_writes(cluster, tmp_path):
    uri = str(tmp_path / "table")
    parts = [ROWS.slice(start, 50_000) for start in range(0, COUNT, 50_000)]
    ray.data.from_arrow(parts[:2]).write_lance(uri, min_rows_per_file=10, max_rows_per_file=30_000)
    ray.data.from_arrow(parts[2]).write_lance(uri, mode="append")
    assert_rows(uri, ROWS)
    ray.data.from_arrow(LIVE).write_lance(uri, mode="overwrite")
    assert_rows(uri, LIVE)


def test_lance_ray_backfills_and_compacts(cluster, uri):
    def twice(batch):
        return pa.record_batch({"twice": pc.multiply(batch["id"], 2)})

    lance_ray.add_columns(uri, transform=twice, read_columns=["id"], concurrency=2)
    assert_rows(uri, with_twice(LIVE))
    assert lance_ray.compact_files(uri, num_workers=1).fragments_removed == 3
    assert_rows(lance_ray.read_lance(uri), with_twice(LIVE))


def test_lance_ray_writes(cluster, tmp_path):
    lance_ray.write_lance(ray.data.from_arrow(ROWS), str(tmp_path / "table"))
    assert_rows(str(tmp_path / "table"), ROWS)


def test_daft_reads(uri):
    assert_rows(daft.read_lance(uri).to_arrow(), LIVE)
    some = daft.read_lance(uri).where(daft.col("id") > 100_000).select("id", "text")
    assert_rows(some.to_arrow(), LIVE.select(["id", "text"]).filter(pc.field("id") > 100_000))
    assert daft.read_lance(uri).count_rows() == len(LIVE)


def test_daft_writes(tmp_path):
    uri = str(tmp_path / "table")
    daft.from_arrow(ROWS[:100_000]).write_lance(uri)
    daft.from_arrow(ROWS[100_000:]).write_lance(uri, mode="append")
    assert_rows(uri, ROWS)
    daft.from_arrow(LIVE).write_lance(uri, mode="overwrite")
    assert_rows(uri, LIVE)


def test_daft_backfills(uri):
    daft_lance.merge_columns(uri, transform={"twice": "id * 2"})
    assert_rows(uri, with_twice(LIVE))


@pytest.mark.parametrize("streaming", [False, True])
def test_hugging_face_loads_a_table(uri, streaming):
    loaded = datasets.load_dataset(uri, split="train", streaming=streaming).with_format("arrow")
    assert_rows(pa.concat_tables(loaded.iter(batch_size=50_000)), LIVE)


def test_hugging_face_finds_the_bytes_of_a_binary_column(tmp_path):
    rows = pa.table({"id": [0, 1], "body": [b"one", b"two"]})
    pennon.write_dataset(rows, tmp_path / "table")
    assert (
        datasets.load_dataset(str(tmp_path / "table"), split="train").to_list() == rows.to_pylist()
    )


def test_hugging_face_loads_single_files(tmp_path):
    with pennon.file.LanceFileWriter(str(tmp_path / "train.lance"), LIVE.schema) as writer:
        writer.write_batch(LIVE)
    assert_rows(datasets.load_dataset(str(tmp_path), split="train").with_format("arrow")[:], LIVE)
