"""Changes to rows and columns: what they write, what they refuse, and how they meet rivals."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import lance
import pyarrow as pa
import pytest

import pennon
from pennon.errors import CommitConflictError


@pytest.fixture
def ds(tmp_path):
    table = pa.table({"id": range(30), "n": pa.array(range(30), pa.int8()), "s": ["a", None] * 15})
    return pennon.write_dataset(table, tmp_path / "table", max_rows_per_file=10)


def rows(ds):
    """The latest rows, on which both readers must agree."""
    found = pennon.dataset(ds.uri).to_table().to_pylist()
    assert lance.dataset(ds.uri).to_table().to_pylist() == found
    return found


def column(ds, name):
    return [row[name] for row in rows(ds)]


def upsert(ds, on="id", condition=None):
    return ds.merge_insert(on).when_matched_update_all(condition).when_not_matched_insert_all()


def files(path):
    return {file: file.stat().st_size for file in path.rglob("*") if file.is_file()}


def failing_stream():
    yield pa.record_batch({"x": range(15)})
    raise ValueError("the feed broke")


REFUSED = {
    "no column or field is named": lambda ds: ds.delete("nope = 1"),
    "expected a condition": lambda ds: ds.delete("id + 1"),
    "did not expect": lambda ds: ds.delete("id = 1; id = 2"),
    "at least one column": lambda ds: ds.update({}),
    "to type Int8": lambda ds: ds.update({"n": "n * 5"}, "id > 3"),
    "cannot hold 1.5": lambda ds: ds.update({"n": "1.5"}),
    "ambiguous merge": lambda ds: upsert(ds).execute(pa.table({"id": [3, 3], "n": [1, 2]})),
    "lacks the key": lambda ds: upsert(ds).execute(pa.table({"n": [1]})),
    "which the table lacks": lambda ds: upsert(ds).execute(pa.table({"id": [1], "z": [1]})),
    "row 1": lambda ds: upsert(ds).execute(pa.table({"id": [1, 99], "n": [1, 300]})),
    "no primary key": lambda ds: upsert(ds, None).execute(pa.table({"id": [1]})),
    "neither to update": lambda ds: ds.merge_insert("id").execute(pa.table({"id": [1]})),
    'id = "7"': lambda ds: ds.merge_insert("id").when_matched_fail().execute(pa.table({"id": [7]})),
    "already has a column": lambda ds: ds.add_columns({"n": "id"}),
    "must be nullable": lambda ds: ds.add_columns(pa.field("x", pa.int8(), nullable=False)),
    "fewer rows": lambda ds: ds.add_columns(pa.table({"x": range(29)})),
    "more rows": lambda ds: ds.add_columns(pa.table({"x": range(31)})),
    "returned 1 rows": lambda ds: ds.add_columns(lambda batch: pa.record_batch({"x": [1]})),
    "feed broke": lambda ds: ds.add_columns(failing_stream(), None, pa.schema({"x": pa.int64()})),
    "more than one row": lambda ds: ds.merge(pa.table({"id": [1, 1], "x": [1, 2]}), "id"),
    "null": lambda ds: ds.alter_columns({"path": "s", "nullable": False}),
    "Cannot cast": lambda ds: ds.alter_columns({"path": "s", "data_type": pa.int8()}),
    '"n"': lambda ds: ds.alter_columns({"path": "s", "name": "n"}),
    "give a new name": lambda ds: ds.alter_columns({"path": "s"}),
    "every column": lambda ds: ds.drop_columns(["id", "n", "s"]),
    "nope": lambda ds: ds.drop_columns(["nope"]),
    "above 0": lambda ds: ds.optimize.compact_files(target_rows_per_fragment=0),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refused_change_leaves_no_trace(tmp_path, ds, message):
    before = files(tmp_path)
    with pytest.raises(ValueError, match=message):
        REFUSED[message](ds)
    assert files(tmp_path) == before


def test_every_expression_of_an_update_sees_the_old_row(ds):
    ds.update({"id": "n + 100", "n": "id * 2", "s": "NULL"}, "id IN (4, 25)")
    assert rows(ds)[-2:] == [{"id": 104, "n": 8, "s": None}, {"id": 125, "n": 50, "s": None}]


@pytest.mark.parametrize("where", [None, "id = 0"])
def test_update_takes_literals_for_columns_of_any_type(tmp_path, where):
    types = {"id": pa.int64(), "day": pa.date32(), "at": pa.timestamp("ms", "Asia/Tokyo")}
    types |= {"v": pa.list_(pa.float32(), 2), "kind": pa.dictionary(pa.int8(), pa.string())}
    types |= {"doc": pa.json_(), "f": pa.float32()}
    table = pa.table({name: pa.nulls(1, t) for name, t in types.items()} | {"id": [0]})
    ds = pennon.write_dataset(table, tmp_path)
    values = {"day": "'2030-01-02'", "at": "'2030-01-02 09:00:00'", "v": "[1, 2.5]", "kind": "'k'"}
    ds.update(values | {"doc": "'{\"a\": 1}'", "f": "0.5"}, where)
    [row] = ds.to_table().to_pylist()
    assert row.pop("at").timestamp() == datetime.fromisoformat("2030-01-02T00:00+00:00").timestamp()
    assert json.loads(row.pop("doc")) == {"a": 1}
    assert row == {"id": 0, "day": date(2030, 1, 2), "v": [1, 2.5], "kind": "k", "f": 0.5}


def test_a_key_with_a_null_matches_nothing_and_is_inserted(ds):
    source = pa.table({"s": ["a", None, "b"], "id": [0, 1, 2], "n": [-1, -2, -3]})
    counts = upsert(ds, ["id", "s"]).execute(source)
    assert counts == {"num_inserted_rows": 2, "num_updated_rows": 1, "num_deleted_rows": 0}
    assert column(ds, "n") == [*range(1, 30), -1, -2, -3]


def test_repeated_source_keys_are_fine_while_one_row_wins(ds):
    source = pa.table({"id": [5, 5, 40, 40], "n": [1, 9, 1, 2]})
    upsert(ds, condition="source.n > target.n").execute(source)
    assert [(row["id"], row["n"]) for row in rows(ds)[-3:]] == [(5, 9), (40, 1), (40, 2)]


def test_merge_finds_the_primary_key(tmp_path):
    key = pa.field("k", pa.string(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = pa.schema([key, ("v", pa.int64())])
    ds = pennon.write_dataset(pa.table([["it's", "b"], [1, 2]], schema), tmp_path)
    upsert(ds, None).execute(pa.table([["it's"], [3]], schema))
    assert rows(ds) == [{"k": "b", "v": 2}, {"k": "it's", "v": 3}]


@pytest.mark.parametrize("mode", ["rewrite_rows", "rewrite_columns"])
def test_merge_takes_views_dictionaries_and_json(tmp_path, mode):
    def table(keys, text):
        docs = pa.array([json.dumps([key]).replace(" ", "") for key in keys], pa.json_())
        lists = pa.array([[key] for key in keys], pa.list_(text))
        return pa.table({"k": pa.array(keys, text), "l": lists, "doc": docs})

    ds = pennon.write_dataset(table(["a", "b"], pa.string()).append_column("n", [[1, 2]]), tmp_path)
    source = table(["b", "c"], pa.string_view())
    source = source.set_column(0, "k", pa.array(["b", "c"]).dictionary_encode())
    upsert(ds, "k").write_mode(mode).execute(source)
    expected = table(["a", "b", "c"], pa.string()).append_column("n", [[1, 2, None]])
    assert rows(ds) == expected.to_pylist()


def test_large_changes_in_place_skip_deleted_rows(tmp_path):
    count = 150_000
    schema = pa.schema([pa.field(name, pa.int64(), False) for name in ("id", "n", "other")])
    table = pa.table([range(count)] * 3, schema)
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=100_000)
    ds.delete("id < 3000 OR id % 5 = 0 OR id BETWEEN 95000 AND 102000")
    source = pa.table({"id": range(count - 1, 0, -2), "n": range(1 - count, 0, 2)})
    ds.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns").execute(source)
    ds.add_columns({"sum": "n + other"})
    ids = [i for i in range(3000, count) if i % 5 and not 95_000 <= i <= 102_000]
    for engine in (pennon, lance):
        found = engine.dataset(tmp_path).to_table(["id", "sum"]).to_pydict()
        assert found == {"id": ids, "sum": [0 if i % 2 else 2 * i for i in ids]}


def test_only_what_changes_is_written(tmp_path):
    noise = random.Random(0)
    table = pa.table({"id": range(2000), "wide": [noise.randbytes(500) for _ in range(2000)]})
    ds = pennon.write_dataset(table, tmp_path)
    changes = [
        lambda: ds.delete("id = 1"),
        lambda: ds.update({"id": "-2"}, "id = 2"),
        lambda: ds.update({"id": "id + 1"}),
        lambda: upsert(ds).execute(table.slice(10, 5)),
        lambda: ds.add_columns({"half": "id / 2"}),
        lambda: ds.alter_columns({"path": "half", "data_type": pa.int32()}),
        lambda: ds.alter_columns({"path": "wide", "name": "noise"}),
        lambda: ds.drop_columns(["half"]),
    ]
    for number, change in enumerate(changes):
        before = sum(files(tmp_path).values())
        change()
        assert sum(files(tmp_path).values()) - before < table.nbytes / 40, number


def test_nested_fields_are_renamed_retyped_and_dropped(tmp_path):
    values = [{"a": 1, "b": "x", "l": [{"p": 1.5, "q": 2}]}, None]
    ds = pennon.write_dataset(pa.table({"s": values}), tmp_path)
    ds.alter_columns(
        {"path": "s.a", "name": "z", "data_type": pa.int8()},
        {"path": "s", "name": "t"},
        {"path": "s.l.item.p", "data_type": pa.float32()},
    )
    ds.drop_columns(["t.b", "t.l.item.q"])
    item = pa.struct({"p": pa.float32()})
    assert ds.schema.field("t").type == pa.struct({"z": pa.int8(), "l": pa.list_(item)})
    assert rows(ds) == [{"t": {"z": 1, "l": [{"p": 1.5}]}}, {"t": None}]


@pytest.mark.parametrize(
    ("values", "data_type"),
    [
        (pa.array([300]), pa.int8()),
        (pa.array([1.5]), pa.int64()),
        (pa.array([1e300]), pa.float32()),
        (pa.array([[1.5]]), pa.list_(pa.int64())),
        (pa.array([1500], pa.timestamp("ms", "UTC")), pa.timestamp("s", "UTC")),
        (pa.array([1500], pa.timestamp("s")), pa.date32()),
        (pa.array(["1.25"]).cast(pa.decimal128(5, 2)), pa.decimal128(5, 1)),
    ],
)
def test_retyping_never_changes_a_value(tmp_path, values, data_type):
    ds = pennon.write_dataset(pa.table({"x": values}), tmp_path)
    with pytest.raises(ValueError, match='column "x"'):
        ds.alter_columns({"path": "x", "data_type": data_type})


def test_a_column_becomes_required_once_its_nulls_are_deleted(ds):
    ds.delete("s IS NULL")
    ds.alter_columns({"path": "s", "nullable": False})
    assert column(ds, "s") == ["a"] * 15
    with pytest.raises(ValueError, match="'s'"):
        ds.insert(pa.table({"id": [1]}))


def test_a_struct_gains_null_fields_that_an_update_can_fill(tmp_path):
    ds = pennon.write_dataset(pa.table({"s": [{"a": 1}], "l": [[{"p": 1}]]}), tmp_path)
    gained = pa.struct({"b": pa.string()})
    ds.add_columns(pa.schema({"s": gained, "l": pa.list_(gained)}))
    assert rows(ds) == [{"s": {"a": 1, "b": None}, "l": [{"p": 1, "b": None}]}]
    ds.update({"s": "named_struct('a', s.a + 1, 'b', 'x')"})
    assert column(ds, "s") == [{"a": 2, "b": "x"}]


def test_a_join_counts_null_as_a_key(ds):
    ds.merge(pa.table({"key": ["b", None], "x": [1, 2]}), "s", "key")
    assert column(ds, "x") == [None, 2] * 15


def test_an_update_of_no_rows_makes_no_version(ds):
    assert (ds.update({"n": "0"}, "id < 0"), ds.version) == ({"num_rows_updated": 0}, 1)


def test_rows_outlive_all_their_stored_columns(ds):
    ds.delete("id < 3")
    ds.add_columns([pa.field("later", pa.float32())])
    ds.drop_columns(["id", "n", "s"])
    assert rows(ds) == [{"later": None}] * 27
    ds.add_columns({"one": "1"})
    ds.optimize.compact_files()
    assert rows(ds) == [{"later": None, "one": 1}] * 27


def test_columns_are_added_to_a_table_without_rows(ds):
    ds.truncate_table()
    ds.add_columns({"a": "id * 1.5"})
    ds.add_columns(lambda batch: pa.record_batch({"b": batch["s"]}))
    assert ds.schema.types[3:] == [pa.float64(), pa.string()]


def test_metadata_is_what_pylance_reads(ds):
    ds.update_metadata({"owner": "ops", "old": "x"})
    assert ds.update_metadata({"old": None}) == {"owner": "ops"}
    ds.update_schema_metadata({"a": "1"})
    ds.update_schema_metadata({"b": "2"}, replace=True)
    ds.update_field_metadata({"n": {"unit": "kg"}})
    theirs = lance.dataset(ds.uri)
    assert (theirs.metadata, theirs.schema_metadata) == ({"owner": "ops"}, {"b": "2"})
    assert theirs.schema.field("n").metadata == {b"unit": b"kg"}


def test_what_decides_the_stored_form_cannot_be_changed(tmp_path):
    packed = pa.field("p", pa.struct({"a": pa.int8(), "b": pa.int8()}), True, {"packed": "true"})
    schema = pa.schema([packed, ("m", pa.map_(pa.string(), pa.int8()))])
    ds = pennon.write_dataset(pa.table([[{"a": 1, "b": 2}], [[("k", 1)]]], schema), tmp_path)
    with pytest.raises(ValueError, match="how its stored values are read"):
        ds.update_field_metadata({"p": {}}, replace=True)
    with pytest.raises(ValueError, match="stored as one column"):
        ds.drop_columns(["p.a"])
    with pytest.raises(ValueError, match="map"):
        ds.drop_columns(["m.entries.key"])


def test_compaction_of_early_fragments_keeps_the_order(ds):
    ds.delete("id IN (1, 2, 3, 25)")
    metrics = ds.optimize.compact_files(target_rows_per_fragment=10)
    assert (metrics.fragments_removed, metrics.fragments_added, metrics.files_removed) == (1, 1, 2)
    assert column(ds, "id") == [i for i in range(30) if i not in (1, 2, 3, 25)]
    version = ds.version
    assert ds.optimize.compact_files(target_rows_per_fragment=10).fragments_removed == 0
    assert ds.version == version


def test_compaction_follows_settings_and_sheds_dropped_columns(ds):
    ds.update_config({"lance.compaction.target_rows_per_fragment": "10"})
    assert ds.optimize.compact_files().fragments_removed == 0
    ds.drop_columns(["s"])
    assert ds.optimize.compact_files(excluded_fragment_ids=[1]).fragments_removed == 2
    assert ds.optimize.compact_files(target_rows_per_fragment=15).fragments_added == 2
    assert column(ds, "id") == list(range(30))


@pytest.mark.parametrize("rival", [pennon, lance])
def test_an_overtaken_change_is_worked_out_again(ds, rival):
    rival.dataset(ds.uri).update({"n": "n + 10"}, "id = 3")
    with pytest.raises(CommitConflictError, match="conflict"):
        ds.update({"n": "n + 1"}, "id = 3", conflict_retries=0)
    ds.update({"n": "n + 1"}, "id = 3")
    upsert(rival.dataset(ds.uri)).execute(pa.table({"id": [99], "n": pa.array([1], pa.int8())}))
    assert upsert(ds).execute(pa.table({"id": [99], "n": [2]}))["num_updated_rows"] == 1
    rival.dataset(ds.uri).optimize.compact_files()
    assert ds.delete("id < 29 AND id <> 3") == {"num_deleted_rows": 28}
    assert sorted((row["id"], row["n"]) for row in rows(ds)) == [(3, 14), (29, 29), (99, 2)]


def test_new_columns_are_not_committed_over_new_rows(ds):
    pennon.dataset(ds.uri).insert(pa.table({"id": [30]}))
    with pytest.raises(CommitConflictError):
        ds.add_columns({"twice": "id * 2"})


def test_racing_increments_all_count(ds):
    def increment(engine):
        for _ in range(5):
            engine.dataset(ds.uri).update({"n": "n + 1"}, "id = 0", conflict_retries=100)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, [pennon, pennon, pennon, lance]))
    assert [row["n"] for row in rows(ds) if row["id"] == 0] == [20]


@pytest.mark.parametrize(
    "key",
    [pa.int16(), pa.int32(), pa.timestamp("s"), pa.float64(), pa.large_string(), pa.decimal128(22)],
)
def test_merge_finds_keys_of_any_type_among_many_rows(tmp_path, key):
    def table(numbers, value):
        keys = pa.array([None if n % 50 == 0 else n for n in numbers]).cast(key)
        return pa.table(
            {"k": keys, "part": [str(n % 3) for n in numbers], "v": [value] * len(keys)}
        )

    ds = pennon.write_dataset(table(range(5000), 0), tmp_path, max_rows_per_file=3000)
    counts = upsert(ds, ["part", "k"]).execute(table(range(0, 6000, 10), 1).slice(1))
    assert counts == {"num_inserted_rows": 199, "num_updated_rows": 400, "num_deleted_rows": 0}
    assert ds.count_rows("v = 0") == 4600


def test_now_is_the_time_of_each_call(tmp_path):
    def clock():
        time.sleep(0.002)
        return datetime.now(timezone.utc)

    rows = {"id": range(200_000), "at": pa.repeat(clock(), 200_000)}
    ds = pennon.write_dataset(rows, tmp_path, max_rows_per_file=70_000)
    scanner = ds.scanner({"a": "now()", "b": "current_timestamp"})

    def updated():
        ds.update({"at": "now()"})
        return ds.to_table(["at"])

    for call in [
        lambda: ds.to_table({"a": "now()"}),
        lambda: ds.take([0, 1], {"a": "now()"}),
        scanner.to_table,
        updated,
    ] * 2:
        before, found, after = clock(), call(), clock()
        (moment,) = {value for column in found for value in column.unique().to_pylist()}
        assert before < moment < after

    soon = clock() + timedelta(seconds=1)
    condition = f"now() > TIMESTAMP '{soon.isoformat()}'"
    first, was_early = ds.count_rows(condition), clock() < soon
    time.sleep(max(0, (soon - clock()).total_seconds()) + 0.01)
    assert (first * was_early, ds.count_rows(condition)) == (0, 200_000)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_an_update_in_place_lists_the_fields_above_those_that_it_wrote(tmp_path, version):
    """pylance looks there for the list or struct that it is indexing."""
    rows = {"id": [1], "tags": [["a"]], "place": [{"at": {"x": 1}}], "other": [[0]]}
    ds = pennon.write_dataset(rows, tmp_path, data_storage_version=version)
    merge = ds.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
    merge.execute({"id": [1], "tags": [["b"]], "place": [{"at": {"x": 2}}]})
    listed = lance.dataset(tmp_path).read_transaction(2).operation.fields_modified
    assert set(listed) - {0} == {1, 2, 3, 4, 5}
