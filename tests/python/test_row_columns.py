"""What a table knows of each row, deleted rows, and a scanner's own calls."""

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from blob_tables import noise, table_of

import pennon
from pennon.errors import InvalidInputError, RetryableConflictError

VERSIONS = ["_row_created_at_version", "_row_last_updated_at_version"]


@pytest.fixture(scope="module", params=[False, True], ids=["addresses", "stable"])
def pair(request, tmp_path_factory):
    """One table, as Pennon and pylance open it."""
    table = {"id": np.arange(30_000), "n": np.arange(30_000) % 7}
    options = {"max_rows_per_file": 9000, "enable_stable_row_ids": request.param}
    ds = pennon.write_dataset(table, tmp_path_factory.mktemp("t"), **options)
    ds.delete("id % 11 = 0 OR id BETWEEN 8000 AND 11000")
    ds.update({"n": "9"}, "id % 1000 = 1")
    ds.insert({"id": [30_000, 30_001], "n": [1, 2]})
    ds.create_scalar_index("n", "BITMAP")
    return ds, lance.dataset(ds.uri)


@pytest.mark.parametrize(
    "call",
    [
        "ds.to_table(['_rowoffset', 'id', *versions], with_row_id=True)",
        "ds.to_table(['id', '_rowoffset'], 'n = 3', limit=2000, offset=900)",
        "ds.to_table({'next': '_rowoffset + 1'}, limit=5, offset=20_000)",
        "ds.to_table(['id'], '_rowoffset IN (0, 7264, 7265, 20000)')",
        "ds.get_fragment(2).to_table(['id', '_rowoffset'])",
        "ds.take([20_000, 3, 9000, 3], ['_rowoffset', 'n', *versions, 'id'])",
        "ds.take([20_000, 3], ['_rowid', 'id', '_rowaddr', '_rowid'])",
        "ds._take_rows([5, 2], ['_rowoffset', 'id'])",
        "ds.to_table(['id', '_rowoffset', *versions], with_row_address=True, **deleted)",
        "ds.to_table(['id'], 'id > 7990', limit=30, offset=4, **deleted)",
        "ds.to_table(['id'], limit=30, offset=8990, **deleted)",
        "ds.to_table(['id'], '_rowid IS NULL', **deleted)",
        "ds.get_fragment(1).to_table(['id'], **deleted)",
        "ds.scanner(['id'], **deleted).count_rows()",
        "ds.scanner(['id'], 'n < 3', offset=7).take([9000, 0, 9000, 41])",
        "ds.scanner(['id']).take(20_000)",
        "ds.get_row_addresses([1, None, 11, 1001, 29_999, 10**12])",
        "ds.get_row_addresses(pa.chunked_array([[1, None], [2001]], pa.int32()))",
        "ds.get_row_addresses([])",
        "list(ds.fragment_ids())",
    ],
)
def test_as_in_pylance(pair, call):
    names = {"versions": VERSIONS * pair[0].has_stable_row_ids, "pa": pa}
    names["deleted"] = {"include_deleted_rows": True, "with_row_id": True}
    ours, theirs = (eval(call, names | {"ds": ds}) for ds in pair)
    assert ours == theirs


def test_any_filter_on_offsets_counts_as_a_take_does(pair):
    ds = pair[0]
    ids = ds.to_table()["id"]
    assert ds.to_table(["id"], "_rowoffset BETWEEN 7000 AND 16000")["id"] == ids[7000:16_001]
    assert ds.to_table(["id"], f"_rowoffset >= {len(ids) - 3}")["id"] == ids[-3:]
    assert ds.to_table(["id"], "_rowoffset % 5000 = 1")["id"] == ids[1::5000]
    assert ds.get_fragment(0).take([4], ["_rowoffset"])[0].to_pylist() == [4]
    fresh, whole = pennon.dataset(ds.uri), pennon.dataset(ds.uri)
    fresh.to_table(filter="_rowoffset = 20000")
    whole.to_table(filter="_rowoffset + 0 = 20000", use_stats=False)
    assert fresh.io_stats_snapshot().read_iops < whole.io_stats_snapshot().read_iops


def test_a_change_by_offset_is_not_tried_again_on_other_rows(tmp_path):
    ds = pennon.write_dataset({"id": range(5)}, tmp_path)
    pennon.dataset(tmp_path).delete("_rowoffset = 1")
    for change in ds.delete, lambda where: ds.update({"id": "9"}, where):
        with pytest.raises(RetryableConflictError):
            change("_rowoffset = 1")
    assert pennon.dataset(tmp_path).to_table()["id"].to_pylist() == [0, 2, 3, 4]


def test_deleted_rows_pass_through_filters_sorts_and_takes(pair):
    ds, options = pair[0], {"include_deleted_rows": True, "with_row_id": True}
    stored = ds.to_table(**options)
    assert stored["_rowid"].null_count == len(stored) - len(ds) > 5000
    threes = stored.filter(pc.field("n") == 3)
    for filter in "n = 3", pc.bit_wise_xor(pc.field("n"), 3) == 0:
        assert ds.to_table(filter=filter, **options) == threes
    for limit in None, 12_000:
        assert ds.to_table(order_by=["n"], limit=limit, **options) == stored.sort_by("n")[:limit]
    assert ds.scanner(**options).take([11, 12, 0]) == stored.take([11, 12, 0])
    with pytest.raises(InvalidInputError, match="with_row_id"):
        ds.scanner(include_deleted_rows=True)


def test_deleted_rows_have_their_blobs_and_are_not_searched(tmp_path):
    values = [noise(size) for size in (300_000, 5, 70)]
    ds = pennon.write_dataset(table_of(values), tmp_path)
    ds.delete("id = 0")
    options = {"include_deleted_rows": True, "with_row_id": True}
    assert ds.to_table(blob_handling="all_binary", **options)["b"].to_pylist() == values
    assert list(ds.to_pandas(blob_mode="bytes", **options)["b"]) == values
    with pytest.raises(InvalidInputError, match="blob_mode"):
        ds.to_pandas(**options)
    with pytest.raises(InvalidInputError, match="deleted rows"):
        ds.scanner(full_text_query={"query": "row", "columns": ["label"]}, **options)


def test_a_scanner_takes_only_rows_that_it_has(pair):
    scanner = pair[0].scanner(filter="id < 5")
    assert scanner.take([]) == scanner.to_table()[:0]
    with pytest.raises(IndexError, match="4 is out of range: the scan has 4"):
        scanner.take([0, 4])
    with pytest.raises(ValueError, match="negative"):
        scanner.take([-1])


def test_a_scanner_takes_from_a_search(tmp_path):
    vectors = pa.array([[n, 0] for n in range(9)], pa.list_(pa.float32(), 2))
    ds = pennon.write_dataset({"id": range(9), "v": vectors}, tmp_path)
    scanner = ds.scanner(["id"], nearest={"column": "v", "q": [8, 0], "k": 3})
    assert scanner.take([2, 0]).to_pydict() == {"id": [6, 8], "_distance": [4, 0]}
    with pytest.raises(IndexError, match="has 3"):
        scanner.take([3])


@pytest.mark.parametrize("deleted", [False, True])
def test_tagged_batches_end_with_their_fragments(pair, deleted):
    ds, options = pair[0], {"include_deleted_rows": deleted, "with_row_id": True}
    found = {}
    for batch, fragment in ds.scanner(**options).scan_batches():
        found.setdefault(fragment.fragment_id, []).append(batch)
    expected = {it.fragment_id: it.to_table(**options) for it in ds.get_fragments()}
    assert {id: pa.Table.from_batches(batches) for id, batches in found.items()} == expected


def test_a_callback_is_told_what_each_run_cost(pair, caplog):
    ds, told = pennon.dataset(pair[0].uri), []
    scanner = ds.scanner(["id"], "id > 29990", scan_stats_callback=told.append)
    ds.io_stats_incremental()
    rows, cost = len(scanner.to_table()), ds.io_stats_incremental()
    assert (told[0].iops, told[0].bytes_read) == (cost.read_iops, cost.read_bytes) > (0, 0)
    scanner.to_reader().read_all()
    assert [stats.all_counts["output_rows"] for stats in told] == [rows, rows]
    assert len(ds.to_table(limit=3, scan_stats_callback=lambda _: 1 / 0)) == 3
    assert "ZeroDivisionError" in caplog.text
