"""Each call takes the keyword arguments that pylance has for it, and none of another call's."""

import inspect

import lance
import pyarrow as pa
import pytest
from lance.dataset import DatasetOptimizer

import pennon
from pennon.errors import UnsupportedError

ROWS = pa.table({"id": [1, 2, 3]})
THEIRS = lance.LanceDataset

# pylance's function, how many of its parameters are given here, and Pennon's call.
CALLS = {
    "dataset": (lance.dataset, 1, lambda ds, **more: pennon.dataset(ds.uri, **more)),
    "scanner": (THEIRS.scanner, 1, lambda ds, **more: ds.scanner(**more)),
    "take": (THEIRS.take, 2, lambda ds, **more: ds.take([0], **more)),
    "update": (THEIRS.update, 2, lambda ds, **more: ds.update({"id": "1"}, **more)),
    "cleanup": (THEIRS.cleanup_old_versions, 1, lambda ds, **more: ds.cleanup_old_versions(**more)),
    "compact": (
        DatasetOptimizer.compact_files,
        1,
        lambda ds, **more: ds.optimize.compact_files(**more),
    ),
    "write": (
        lance.write_dataset,
        4,
        lambda ds, **more: pennon.write_dataset(ROWS, ds.uri, mode="append", **more),
    ),
    "write_fragments": (
        lance.fragment.write_fragments,
        2,
        lambda ds, **more: pennon.fragment.write_fragments(ROWS, ds.uri, **more),
    ),
    "index": (
        THEIRS.create_scalar_index,
        3,
        lambda ds, **more: ds.create_scalar_index("id", "ZONEMAP", **more),
    ),
}


@pytest.fixture
def ds(tmp_path):
    return pennon.write_dataset(ROWS, tmp_path)


@pytest.mark.parametrize("name", CALLS)
def test_every_default_of_pylance_is_accepted(ds, name):
    theirs, given, ours = CALLS[name]
    parameters = list(inspect.signature(theirs).parameters.values())[given:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    assert defaults
    ours(ds, **defaults)


@pytest.mark.parametrize("name", CALLS)
def test_another_calls_argument_is_a_type_error(ds, name):
    stranger = "max_rows_per_group" if name == "scanner" else "prefilter"
    with pytest.raises(TypeError, match=stranger):
        CALLS[name][2](ds, **{stranger: 1})
    assert ds.latest_version == 1


def test_an_argument_that_asks_for_something_missing_names_it(ds):
    with pytest.raises(UnsupportedError, match="row_addr_allowlist"):
        ds.scanner(row_addr_allowlist=b"rows")


OBJECTS = {
    "dataset": (lambda ds: ds, {"storage_options_accessor"}),
    # These two only raise in pylance.
    "fragment": (lambda ds: ds.get_fragment(0), {"partition_expression", "physical_schema"}),
    "merge": (lambda ds: ds.merge_insert("id"), set()),
    "optimize": (lambda ds: ds.optimize, set()),
    "stats": (lambda ds: ds.stats, set()),
    "tags": (lambda ds: ds.tags, set()),
    "branches": (lambda ds: ds.branches, set()),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_each_method_of_pylance_is_there_to_work_or_to_refuse(ds, name):
    part, absent = OBJECTS[name]
    theirs = {method for method in dir(part(lance.dataset(ds.uri))) if method[0] != "_"}
    assert theirs - set(dir(part(ds))) == absent


def test_the_dataset_module_has_the_classes_of_its_parts(ds):
    from pennon.dataset import Branches, DatasetOptimizer, LanceStats, Tags

    parts = ds.branches, ds.optimize, ds.stats, ds.tags
    assert [type(part) for part in parts] == [Branches, DatasetOptimizer, LanceStats, Tags]


def test_a_datasets_file_session_sees_its_files(ds):
    (file,) = ds.get_fragments()[0].data_files()
    assert ds.new_file_session().open_reader(f"data/{file.path}").read_all().to_table() == ROWS


LATER = {
    "several base paths": lambda ds: ds.add_bases([]),
    "MemWAL": lambda ds: ds.initialize_mem_wal(),
    "overlay files": lambda ds: pennon.LanceOperation.DataOverlay([]),
    "format 0.1": lambda ds: ds.insert(ROWS, data_storage_version="0.1"),
    "a namespace server": lambda ds: pennon.namespace.RestAdapter("dir", {}),
    "tracing": lambda ds: pennon.tracing.trace_to_chrome(),
}


@pytest.mark.parametrize("feature", LATER)
def test_what_is_left_for_later_is_refused_by_name(ds, feature):
    with pytest.raises(UnsupportedError, match=feature):
        LATER[feature](ds)
    assert ds.latest_version == 1


def test_a_merge_is_executed_under_each_of_its_names(ds):
    def merge():
        return ds.merge_insert("id").when_not_matched_insert_all()

    other = pennon.write_dataset({"id": [3, 4]}, f"{ds.uri}-other")
    assert merge().execute_uncommitted_dataset(other)[1]["num_inserted_rows"] == 1
    assert merge().execute_uncommitted_batches(other.to_table())[1]["num_inserted_rows"] == 1
    assert ds.latest_version == 1
    merge().execute_dataset(other)
    merge().execute_batches(pa.table({"id": [4, 5]}))
    assert ds.to_table()["id"].to_pylist() == [1, 2, 3, 4, 5]
