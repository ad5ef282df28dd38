"""A thorough search of each kind of index equals numpy, whoever builds, changes and reads."""

import lance
import pytest
from conformance import ENGINES, change_and_update, compactions, indexed_tables, upsert
from vector_cases import COLUMNS, assert_searches_equal_numpy, create_indices, rows, used

import pennon

ROWS = 7500
indexed = indexed_tables(rows, ROWS, create_indices)


def merge_segments(ds):
    for start in (ROWS, ROWS + 400):
        ds.insert(rows(range(start, start + 400)))
        ds.optimize.optimize_indices(num_indices_to_merge=0)
    assert ds.stats.index_stats("rq_idx")["num_segments"] == 3


CHANGES = {
    "nothing": lambda ds: None,
    "insert": lambda ds: ds.insert(rows(range(ROWS, ROWS + 1500))),
    "delete": lambda ds: ds.delete("id % 3 != 0 OR id >= 5000"),
    "update another column": lambda ds: ds.update({"other": "4"}, "id % 4 = 0"),
    "upsert": lambda ds: upsert(ds, rows(range(2000, ROWS + 900, 2), 1)),
    "upsert in place": lambda ds: upsert(
        ds, rows(range(2500, 5000, 2), 2).drop_columns(["other"]), "rewrite_columns"
    ),
    "add a column": lambda ds: ds.add_columns({"double": "id * 2"}),
    **compactions(lambda ds: upsert(ds, rows(range(0, ROWS + 500, 70), 3))),
    "add segments": merge_segments,
}
KEEPING_COVERAGE = ["nothing", "delete", "add a column", "compact the first"]


def check(path):
    assert_searches_equal_numpy(pennon.dataset(path), lance.dataset(path))


@pytest.mark.parametrize("changer", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_search_equals_numpy_after(indexed, change, changer, tmp_path):
    options = {"num_indices_to_merge": 3} if change == "add segments" else {}
    options["keeps_coverage"] = change in KEEPING_COVERAGE
    path = change_and_update(indexed, tmp_path, changer, CHANGES[change], check, **options)
    for engine in ENGINES.values():
        assert [name for name in COLUMNS if not used(engine.dataset(path), name)] == []
