"""`pennon.torch` with the real PyTorch. `test_torch.py` runs these."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from manual import pages, run_page
from torch.utils.data import DataLoader

import pennon
from pennon.torch import IterableDataset, MapDataset, to_tensors

ROWS = 203
VECTORS = np.arange(ROWS * 4, dtype="f4").reshape(ROWS, 4)


def image(row):
    return bytes([row]) * (70_000 if row == 5 else row)


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    table = {
        "id": range(ROWS),
        "vector": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 4),
        "name": [f"row {row}" for row in range(ROWS)],
        "image": pennon.blob_array([image(row) for row in range(ROWS)]),
    }
    return pennon.write_dataset(table, tmp_path_factory.mktemp("t"), max_rows_per_file=60)


def ids_in(batches):
    """Checks that every column of every batch belongs to its ids."""
    found = []
    for batch in batches:
        ids = batch["id"].tolist()
        assert torch.equal(batch["vector"], torch.from_numpy(VECTORS[ids]))
        assert list(batch["name"]) == [f"row {row}" for row in ids]
        assert list(batch["image"]) == [image(row) for row in ids]
        found += ids
    return found


def test_vectors_become_tensors_without_a_copy(ds):
    [batch] = ds.take([9, 3, 4], ["id", "vector"]).to_batches()
    tensors = to_tensors(batch.slice(1))
    assert tensors["vector"].tolist() == VECTORS[[3, 4]].tolist()
    assert tensors["vector"].data_ptr() == batch["vector"].values.buffers()[1].address + 16
    assert tensors["id"].data_ptr() == batch["id"].buffers()[1].address + 8


def test_tensor_columns_keep_their_shape():
    cube = np.arange(48, dtype="i2").reshape(2, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(cube.ravel(), 24)
    for permutation, values in [(None, cube), ([2, 0, 1], cube.transpose(0, 3, 1, 2))]:
        type_ = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], permutation=permutation)
        column = pa.ExtensionArray.from_storage(type_, storage)
        assert to_tensors(pa.record_batch({"t": column}))["t"].tolist() == values.tolist()


def test_nulls_are_nan_or_an_error():
    vectors = pa.array([[1, None], None, [3, 4]], pa.list_(pa.float32(), 2))
    found = to_tensors(pa.record_batch({"v": vectors}))["v"]
    assert found.nan_to_num(-1).tolist() == [[1, -1], [-1, -1], [3, 4]]
    with pytest.raises(ValueError, match="'label' has nulls"):
        to_tensors(pa.record_batch({"label": [1, None]}))


@pytest.mark.parametrize("collate", [None, MapDataset.collate])
def test_a_batch_is_fetched_at_once(ds, collate):
    sizes = []
    rows = MapDataset(ds, to_tensor_fn=lambda b: sizes.append(len(b)) or to_tensors(b))
    ids = ids_in(DataLoader(rows, batch_size=100, shuffle=True, collate_fn=collate))
    assert sizes == [100, 100, 3]
    assert ids != sorted(ids) == list(range(ROWS))


def test_single_rows_and_filters(ds):
    rows = MapDataset(ds.uri, columns={"twice": "id * 2"}, filter="id % 50 = 1")
    assert [int(row["twice"]) for row in rows] == [2, 102, 202, 302, 402]
    assert rows[-1] == {"twice": 402}
    with pytest.raises(ValueError, match="nothing"):
        MapDataset(ds, columns=["nothing"])


def test_default_scan_options_choose_the_rows(ds):
    options = {"default_scan_options": {"filter": "id >= 200"}}
    assert ids_in(IterableDataset(ds.uri, 2, dataset_options=options)) == [200, 201, 202]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_each_row_once(ds, method):
    workers = {"num_workers": 2, "multiprocessing_context": method}
    stream = IterableDataset(ds, 16, shuffle=True)
    loader = DataLoader(stream, batch_size=None, persistent_workers=True, **workers)
    first = ids_in(loader)
    assert first == ids_in(stream)
    stream.set_epoch(1)
    second = ids_in(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(ROWS))
    workers["num_workers"] = 1
    rows = DataLoader(MapDataset(ds), batch_size=64, collate_fn=MapDataset.collate, **workers)
    assert ids_in(rows) == list(range(ROWS))


@pytest.mark.parametrize(
    ("batch_size", "drop_last", "kept"), [(16, False, ROWS), (16, True, 192), (67, False, 201)]
)
def test_ranks_get_disjoint_rows_in_equally_many_batches(ds, batch_size, drop_last, kept):
    options = {"shuffle": True, "seed": 7, "drop_last": drop_last, "world_size": 3}
    streams = [IterableDataset(ds, batch_size, rank=rank, **options) for rank in range(3)]
    batches = [list(stream) for stream in streams]
    assert {len(mine) for mine in batches} == {len(streams[0])}
    ids = [row for mine in batches for row in ids_in(mine)]
    assert len(ids) == len(set(ids)) == kept


def test_rank_comes_from_torch_distributed(ds):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
    try:
        assert ids_in(IterableDataset(ds, 100)) == [*range(100, 200), 202]
    finally:
        torch.distributed.destroy_process_group()


def test_later_changes_do_not_move_an_epoch(tmp_path):
    ds = pennon.write_dataset({"id": range(10)}, tmp_path)
    stream = IterableDataset(ds, 10)
    ds.delete("id < 5")
    assert [batch["id"].tolist() for batch in stream] == [list(range(10))]


@pytest.mark.parametrize("page", pages(needs="torch"), ids=lambda page: page.name)
def test_examples_in_the_manual(page, tmp_path):
    run_page(page, tmp_path, needs="torch")
