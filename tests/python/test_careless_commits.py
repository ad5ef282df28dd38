"""A commit that would make a broken or a wrong table is refused, and changes nothing."""

import json
from dataclasses import replace

import lance
import pyarrow as pa
import pytest

import pennon
from pennon import LanceOperation as Op
from pennon.errors import PennonError
from pennon.fragment import write_fragments
from pennon.schema import LanceSchema

SCHEMA = pa.schema([pa.field("id", pa.int64(), False), ("a", pa.int64()), ("b", pa.int64())])
ROWS = pa.table([range(30), [None, *range(29)], range(30, 60)], schema=SCHEMA)


def new(ds, rows=ROWS, **changes):
    """A fragment whose file was written for a table of `rows`."""
    [fragment] = write_fragments(rows, ds.uri, mode="overwrite")
    fragment.files = [replace(fragment.files[0], **changes)]
    return fragment


def own(ds):
    return [part.metadata for part in ds.get_fragments()]


def backfill(ds, sql="id"):
    done = [part.merge_columns({"c": sql}) for part in ds.get_fragments()]
    return [fragment for fragment, _ in done], done[0][1]


def of_arrow(*fields):
    return LanceSchema.from_pyarrow(pa.schema(fields))


def without_nulls(schema, column):
    fields = [
        field | {"nullable": field["name"] != column and field["nullable"]}
        for field in schema._data["fields"]
    ]
    return LanceSchema(schema._data | {"fields": fields})


def stale(ds, change):
    """Fragment 0 as it was before a change."""
    before = own(ds)[0]
    change()
    return before


def replacing(ds, rows):
    return Op.DataReplacement(
        [
            Op.DataReplacementGroup(
                1, pennon.fragment.DataFile.create(ds, new(ds, rows).files[0].path)
            )
        ]
    )


ID, A, B = SCHEMA
CASES = {
    "columns in another order": (
        lambda ds: Op.Append([new(ds, ROWS.select(["id", "b", "a"]))]),
        "another schema",
    ),
    "another type": (
        lambda ds: Op.Append([new(ds, ROWS.set_column(1, "a", ROWS["a"].cast("int32")))]),
        "another type",
    ),
    "a column too many": (
        lambda ds: Op.Append([new(ds, ROWS.append_column("c", ROWS["a"]))]),
        "lacks",
    ),
    "a null that is forbidden": (
        lambda ds: Op.Append([new(ds, pa.table({"id": [1, None]}))]),
        "null",
    ),
    "a required column left out": (
        lambda ds: Op.Append([new(ds, fields=[1], column_indices=[1])]),
        "null",
    ),
    "swapped columns": (
        lambda ds: Op.Append([new(ds, column_indices=[0, 2, 1])]),
        "another schema",
    ),
    "no such column": (lambda ds: Op.Append([new(ds, column_indices=[0, 1, 3])]), "no column 3"),
    "no columns": (lambda ds: Op.Append([new(ds, column_indices=[])]), "column index"),
    "no such file": (lambda ds: Op.Append([new(ds, path="absent.lance")]), "absent.lance"),
    "a path that climbs": (lambda ds: Op.Append([new(ds, path="../x.lance")]), "not inside"),
    "another size": (lambda ds: Op.Append([new(ds, file_size_bytes=9)]), "size"),
    "another version": (lambda ds: Op.Append([new(ds, file_minor_version=1)]), "version"),
    "too many rows": (lambda ds: Op.Append([replace(new(ds), physical_rows=31)]), "30 rows"),
    "no files": (lambda ds: Op.Append([replace(new(ds), files=[])]), "needs a data file"),
    "a field twice": (
        lambda ds: Op.Append([replace(new(ds), files=new(ds).files + new(ds).files)]),
        "second home",
    ),
    "a fragment twice": (lambda ds: Op.Append([new(ds)] * 2), "twice"),
    "rows of the table again": (lambda ds: Op.Update(new_fragments=own(ds)[1:]), "twice"),
    "an overwrite with deletions": (lambda ds: Op.Overwrite(SCHEMA, own(ds)), "deletion file"),
    "an overwrite that shifts columns": (
        lambda ds: Op.Overwrite(pa.schema([ID, B]), own(ds)[1:]),
        "another schema",
    ),
    "deleting from no fragment": (lambda ds: Op.Delete([], [9], ""), "no fragment 9"),
    "deleting twice": (lambda ds: Op.Delete(own(ds)[:1], [0], ""), "twice"),
    "undeleting": (
        lambda ds: Op.Delete([stale(ds, lambda: ds.delete("id = 3"))], [], ""),
        "were deleted",
    ),
    "another's deletions": (
        lambda ds: Op.Delete([replace(own(ds)[1], deletion_file=own(ds)[0].deletion_file)], [], ""),
        "_deletions",
    ),
    "old values": (
        lambda ds: Op.Update(updated_fragments=[stale(ds, lambda: ds.update({"a": "0"}))]),
        "old values",
    ),
    "offsets that are none": (lambda ds: Op.Update(updated_fragment_offsets={0: b"x"}), "offsets"),
    "a merge of some fragments": (
        lambda ds: Op.Merge(backfill(ds)[0][1:], backfill(ds)[1]),
        "lacks fragment 0",
    ),
    "a merge of another type": (
        lambda ds: Op.Merge(backfill(ds)[0], backfill(ds, "'x'")[1]),
        "another type",
    ),
    "a merge that leaves nulls": (
        lambda ds: Op.Merge(own(ds), without_nulls(backfill(ds)[1], "c")),
        "null",
    ),
    "a merge that loses a file": (
        lambda ds: Op.Merge(
            [replace(f, files=f.files[1:]) for f in backfill(ds)[0]], backfill(ds)[1]
        ),
        "lacks some columns",
    ),
    "a dropped column's id": (
        lambda ds: (ds.drop_columns(["b"]), Op.Project(of_arrow(ID, A, B.with_name("c"))))[1],
        "has had",
    ),
    "a projection that retypes": (
        lambda ds: Op.Project(of_arrow(ID, A.with_type(pa.float64()))),
        "another type",
    ),
    "a projection that forbids nulls": (
        lambda ds: Op.Project(without_nulls(ds.lance_schema, "a"), True),
        "null",
    ),
    "a projection of nothing": (lambda ds: Op.Project(of_arrow()), "at least one column"),
    "a replacement of other rows": (lambda ds: replacing(ds, ROWS.select(["b"])), "30 rows"),
    "a replacement with nulls": (
        lambda ds: replacing(ds, pa.table({"id": ROWS["a"][:10]})),
        "null",
    ),
    "a rewrite that loses rows": (
        lambda ds: Op.Rewrite([Op.RewriteGroup(own(ds)[1:], [new(ds, ROWS[:19])])]),
        "19 rows of the 20",
    ),
    "a rewrite without ids": (
        lambda ds: Op.Rewrite([Op.RewriteGroup(own(ds)[1:], [new(ds, ROWS[:20])])]),
        "give their ids",
    ),
    "no such version": (lambda ds: Op.Restore(99), "no version 99"),
    "no such field": (
        lambda ds: Op.UpdateConfig(field_metadata_updates={9: Op.UpdateMap({})}),
        "no field 9",
    ),
    "an index without files": (
        lambda ds: Op.CreateIndex(
            [replace(ds.create_index_uncommitted("a", "BTREE"), uuid="1" * 32)], []
        ),
        "1111",
    ),
    "a clone": (lambda ds: Op.Clone(True, None, 1, ds.uri, None), "not committed"),
    "several bases": (lambda ds: Op.Overwrite(SCHEMA, [], [object()]), "initial_bases"),
    "overlays": (lambda ds: Op.Append([replace(new(ds), overlays=[object()])]), "overlays"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused(tmp_path, case):
    ds = pennon.write_dataset(ROWS, tmp_path, max_rows_per_file=10, enable_stable_row_ids=True)
    ds.delete("id = 4")
    make, why = CASES[case]
    operation = make(ds)
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(PennonError, match=why):
        pennon.LanceDataset.commit(ds, operation, ds.version)
    assert sorted(tmp_path.rglob("*")) == files


def test_a_file_that_only_could_hold_nulls_is_accepted(tmp_path):
    ds = pennon.write_dataset(ROWS, tmp_path)
    pennon.LanceDataset.commit(ds, Op.Append([new(ds, pa.table({"id": [70]}))]), 1)
    assert lance.dataset(tmp_path).to_table()[30:].to_pylist() == [{"id": 70, "a": None, "b": None}]


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("writer", [pennon, lance])
def test_sound_files_of_every_layout_are_accepted(tmp_path, writer, version):
    pair = pa.struct([("x", pa.int32()), ("y", pa.float32())])
    columns = [
        (pa.field("pairs", pa.list_(pair)), [{"x": 1, "y": 2}]),
        (pa.field("packed", pair, metadata={"packed": "true"}), {"x": 1, "y": 2}),
        (pa.field("vector", pa.list_(pa.float32(), 2)), [1, 2]),
        (pa.field("kind", pa.dictionary(pa.int8(), pa.string())), "a"),
        (pa.field("deep", pa.struct([("in", pa.large_list(pa.string()))])), {"in": ["a"]}),
        (pa.field("json", pa.json_()), '{"a":1}'),
    ]
    if version == "2.2":
        columns.append((pa.field("map", pa.map_(pa.string(), pair)), [("a", {"x": 1, "y": 2})]))
        columns.append((pa.field("fixed", pa.list_(pair, 1)), [{"x": 1, "y": 2}]))
    rows = pa.table([[value] for _, value in columns], schema=pa.schema(f for f, _ in columns))
    if version == "2.2":
        rows = rows.add_column(1, lance.blob_field("body"), lance.blob_array([b"a"]))
    else:
        body = pa.field("body", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        rows = rows.add_column(1, body, pa.array([b"a"], body.type))
    [written] = writer.fragment.write_fragments(rows, tmp_path, data_storage_version=version)
    fragment = pennon.FragmentMetadata.from_json(json.dumps(written.to_json()))
    ds = pennon.LanceDataset.commit(tmp_path, Op.Overwrite(rows.schema, [fragment]))
    assert ds.data_storage_version == version
    found = pennon.LanceFragment.create_from_file(fragment.files[0].path, ds, 0)
    pennon.LanceDataset.commit(tmp_path, Op.Overwrite(ds.lance_schema, [found]))
    for engine, number in [(pennon, 1), (lance, 1), (pennon, 2), (lance, 2)]:
        read = engine.dataset(tmp_path, version=number).scanner(blob_handling="all_binary")
        assert read.to_table().to_pylist() == [
            rows.drop_columns("body").to_pylist()[0] | {"body": b"a"}
        ]
