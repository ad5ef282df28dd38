"""A merge whose source exceeds the session's budget gives what a small one would."""

import contextlib
import io
import json
import os
import random
import resource
import signal
import sys
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import LEAVES, random_field, random_table
from comparison import assert_same_values, plain_table
from test_partial_merges import EMPTY, SCHEMA, full, overlaid, some_of, upsert
from test_processes import interrupt_when

import pennon

SEEDS = int(os.environ.get("PENNON_SEEDS", "6"))
MODES = ["rewrite_rows", "rewrite_columns"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not os.listdir(folder)


def cramped(data, path, **options):
    """A new table, whose merges hold a megabyte."""
    pennon.write_dataset(data, path, **options)
    return pennon.dataset(path, session=pennon.Session(0))


def samples(ids, stamp=0, width=600):
    ids = [None if id_ is None else int(id_) for id_ in ids]
    texts = [f"{stamp}:{id_}:".ljust((id_ or 0) * 7 % width, "x") for id_ in ids]
    return pa.table({"id": ids, "stamp": np.broadcast_to(stamp, len(ids)), "text": texts})


def shuffled(ids, seed=0):
    return np.random.default_rng(seed).permutation(ids)


def ballast(rows, total=3 << 20):
    return pa.array([bytes([row % 256]) * (total // rows) for row in range(rows)])


def assert_holds(path, expected):
    for engine in (pennon, lance):
        assert engine.dataset(path).to_table().to_pylist() == expected


def spilled(folder):
    """The sizes of the open files in `folder`."""
    sizes = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sizes += [link.stat().st_size] * (link.readlink().parent == folder)
    return sizes


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_an_upsert_puts_rows_where_they_belong(tmp_path, mode, stable):
    old = samples(shuffled(12_000))
    ds = cramped(old, tmp_path, max_rows_per_file=2500, enable_stable_row_ids=stable)
    ds.delete("id % 11 = 0")
    before = ds.to_table(["id"], with_row_id=True).to_pylist()
    new = samples([None, *shuffled(np.arange(3000, 18_000), 1), None], 1)
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.when_not_matched_by_source_delete("id < 1000").write_mode(mode)
    counts = merge.execute(new.to_reader(700))

    given = {row["id"]: row for row in new.to_pylist()}
    rows = [row for row in old.to_pylist() if row["id"] % 11 and row["id"] >= 1000]
    had = {row["id"] for row in rows}
    if mode == "rewrite_rows":
        rows.sort(key=lambda row: row["id"] in given)
    inserted = [row for row in new.to_pylist() if row["id"] not in had]
    assert_holds(tmp_path, [given.get(row["id"], row) for row in rows] + inserted)
    assert list(counts.values()) == [len(inserted), len(had & given.keys()), len(before) - len(had)]
    if stable:
        after = lance.dataset(tmp_path).to_table(["id"], with_row_id=True).to_pylist()
        ids = {row["id"]: row["_rowid"] for row in after}
        assert all(ids[row["id"]] == row["_rowid"] for row in before if row["id"] in had)


@pytest.mark.parametrize(
    "condition",
    ["source.stamp = target.stamp", "source.text LIKE concat(target.stamp, ':%')"],
)
def test_a_condition_picks_among_rows_with_one_key(tmp_path, condition):
    # Far more pairs than either side has rows.
    keys = shuffled(9000) % 500
    old = samples(keys).set_column(1, "stamp", pa.array(np.arange(9000) % 13)).drop(["text"])
    ds = cramped(old.append_column("text", pa.array(["old"] * 9000)), tmp_path)
    new = pa.concat_tables(samples(range(450), stamp, 1000) for stamp in range(10))
    new = new.take(shuffled(len(new)))
    ds.merge_insert("id").when_matched_update_all(condition).write_mode(MODES[1]).execute(new)
    texts = {(row["id"], row["stamp"]): row["text"] for row in new.to_pylist()}
    expected = [row | {"text": texts.get(tuple(row.values()), "old")} for row in old.to_pylist()]
    assert_holds(tmp_path, expected)


def test_a_condition_on_the_table_alone_and_an_index(tmp_path):
    ds = cramped(samples(range(20_000), width=20), tmp_path, max_rows_per_file=6000)
    ds.create_scalar_index("id", "BTREE")
    expected = ds.to_table().to_pylist()
    for stamp, condition in [(1, "target.id % 2 = 0"), (2, "source.stamp > target.stamp + 1")]:
        new = samples(shuffled(200) * 97, stamp, 40_000)
        ds.merge_insert("id").when_matched_update_all(condition).write_mode(MODES[1]).execute(new)
        for row in new.to_pylist():
            if row["id"] % 2 == stamp - 1:
                expected[row["id"]] = row
    assert_holds(tmp_path, expected)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_columns_of_every_type(tmp_path, seed):
    rng, version = np.random.default_rng(seed), ["2.2", "2.1", "2.0"][seed % 3]
    fields = [random_field(rng, f"c{i}", int(rng.integers(1, 4)), version) for i in range(6)]
    schema = pa.schema(fields if seed else [(f"c{i}", t) for i, t in enumerate(LEAVES)])
    (old, old_twin), (new, new_twin) = (random_table(rng, schema, 60) for _ in range(2))
    ids, options = rng.permutation(60), {"max_rows_per_file": 25, "data_storage_version": version}

    def keyed(table, ids):
        return table.append_column("id", pa.array(ids)).append_column("ballast", ballast(60))

    ds = cramped(pa.table({"id": range(60)}), tmp_path, **options)
    ds.merge(keyed(old, ids), "id")
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.write_mode(MODES[seed % 2]).execute(keyed(new, ids + 20))

    both = pa.concat_tables([plain_table(old_twin), plain_table(new_twin)])
    places = np.argsort(ids)
    places = np.concatenate([places[:20], 60 + places, 60 + np.flatnonzero(ids >= 40)])
    found = ds.to_table(schema.names)
    assert plain_table(found).equals(both.take(np.delete(places, range(60, 80))))
    assert_same_values(lance.dataset(tmp_path).to_table(schema.names), found)


@pytest.mark.parametrize("mode", MODES)
def test_batches_that_leave_out_different_things(tmp_path, mode):
    rng, expected = random.Random(0), {n: full(n) | {"ballast": ""} for n in range(300)}
    schema = SCHEMA.append(pa.field("ballast", pa.string()))
    ds = cramped(pa.Table.from_pylist([*expected.values()], schema), tmp_path, max_rows_per_file=70)
    source = [some_of(full(n + 1000), rng) | {"id": n} for n in rng.sample(range(300), 200)]
    source = [row | {"ballast": str(row["id"]) * 9000} if row["id"] % 3 else row for row in source]
    ds.merge_insert("id").when_matched_update_all().write_mode(mode).execute(iter(source))
    for row in source:
        expected[row["id"]] = overlaid(expected[row["id"]], row, EMPTY | {"ballast": None})
    assert lance.dataset(tmp_path).to_table().sort_by("id").to_pylist() == [*expected.values()]


@pytest.mark.parametrize("mode", MODES)
def test_blobs_and_json(tmp_path, mode):
    schema = pa.schema([("id", pa.int64()), ("j", pa.json_()), pennon.blob_field("b")])

    def content(id_):
        return bytes([id_]) * (id_ * 1500)

    def batch(ids, blob):
        texts = pa.array([json.dumps({"n": len(blob(id_).getvalue())}) for id_ in ids], pa.json_())
        # Nothing but the batch keeps its open files.
        blobs = [blob(id_) if id_ % 7 == 0 else blob(id_).getvalue() for id_ in ids]
        return pa.record_batch([ids, texts, pennon.blob_array(blobs)], schema)

    ds = cramped(batch([*range(60)], lambda _: io.BytesIO(b"old")), tmp_path, max_rows_per_file=25)
    parts = np.split(shuffled(np.arange(10, 90)), 10)
    source = (batch(ids.tolist(), lambda id_: io.BytesIO(content(id_))) for ids in parts)
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.write_mode(mode).execute(source)
    theirs = lance.dataset(tmp_path)
    rows, blobs = theirs.to_table().to_pylist(), theirs.take_blobs("b", indices=range(90))
    assert sorted(row["id"] for row in rows) == [*range(90)]
    for row, blob in zip(rows, blobs, strict=True):
        expected = content(row["id"]) if row["id"] >= 10 else b"old"
        assert (blob.read(), json.loads(row["j"])) == (expected, {"n": len(expected)})


@pytest.mark.parametrize("ordered", [False, True])
def test_a_dictionary_whose_keys_are_all_in_use(tmp_path, ordered):
    ids, names = shuffled(8000), pa.array([f"name {n}" for n in shuffled(128)])
    column = pa.DictionaryArray.from_arrays((ids % 128).astype("i1"), names, ordered=ordered)
    data = samples(ids).append_column("name", column)
    ds = cramped(pa.table({"id": range(8001)}), tmp_path)
    ds.merge(data.to_reader(100), "id")
    upsert(ds, data.to_reader(100))
    unmatched = dict.fromkeys(data.column_names) | {"id": 8000}
    assert_holds(tmp_path, [unmatched, *sorted(data.to_pylist(), key=lambda row: row["id"])])
    assert not ordered or ds.to_table()["name"].chunk(0).dictionary == names


@pytest.mark.parametrize("left_on", ["key", "_rowid", "_rowaddr"])
def test_new_columns_for_a_table_far_longer_than_the_data(tmp_path, left_on):
    keys = pa.array(shuffled(70_000) % 20_000, mask=np.arange(70_000) % 1000 == 0)
    ds = cramped(pa.table({"key": keys}), tmp_path, max_rows_per_file=30_000)
    ds.delete("key % 9 = 0")
    rows = ds.to_table(["key", "_rowid", "_rowaddr"]).to_pylist()
    chosen = random.Random(0).sample(sorted({row[left_on] for row in rows} - {None}), 5000)
    data = samples([*chosen, None], 1)
    ds.merge(data.to_reader(300), left_on, "id")
    given = {row.pop("id"): row for row in data.to_pylist()}
    nothing = {"stamp": None, "text": None}
    assert_holds(tmp_path, [{"key": r["key"]} | given.get(r[left_on], nothing) for r in rows])


def test_a_retry_uses_the_source_again_and_fits_it_anew(tmp_path):
    ds = cramped(samples(range(6000)), tmp_path)
    rival = pennon.dataset(tmp_path)
    rival.delete("id < 100")
    rival.alter_columns({"path": "stamp", "data_type": pa.int32()})
    new = samples(shuffled(8000), 1)
    assert list(upsert(ds, new.to_reader(500)).values()) == [2100, 5900, 0]
    assert lance.dataset(tmp_path).to_table().sort_by("id").to_pylist() == (
        new.sort_by("id").to_pylist()
    )


def test_errors_are_those_of_a_source_that_is_held(tmp_path):
    ds, good = cramped(samples(range(8000)), tmp_path), samples(shuffled(8000), 1)
    repeated = pa.concat_tables([good, good[:1]])
    fractions = good.set_column(1, "stamp", pa.array([1.0] * 7999 + [0.5]))

    def failing():
        yield from good.to_batches(500)
        raise OSError("the source failed")

    for text, change in {
        "ambiguous": lambda ds: upsert(ds, repeated),
        "row 7999": lambda ds: upsert(ds, fractions.to_reader(500)),
        "the source failed": lambda ds: upsert(ds, failing()),
        "already has": lambda ds: ds.merge_insert("id").when_matched_fail().execute(good),
        "more than one": lambda ds: ds.merge(repeated.rename_columns(["id", "a", "b"]), "id"),
    }.items():
        errors = []
        for dataset in (ds, pennon.dataset(tmp_path)):
            with pytest.raises(OSError, match=text) as caught:
                change(dataset)
            errors.append(repr(caught.value))
        assert errors[0] == errors[1]
    assert (ds.latest_version, len(os.listdir(tmp_path / "data"))) == (1, 1)


@linux
@pytest.mark.parametrize("layout", ["plain", "views", "list views", "dictionary"])
def test_a_long_stream_is_let_go_and_takes_its_own_size_on_disk(tmp_path, temporary, layout):
    texts = samples(range(20_000))["text"].combine_chunks()
    column = {
        "plain": lambda: texts,
        "views": lambda: texts.cast(pa.string_view()),
        "list views": lambda: pa.ListViewArray.from_arrays(range(20_000), [1] * 20_000, texts),
        "dictionary": texts.dictionary_encode,
    }[layout]()
    whole, seen = pa.table({"id": range(20_000), "c": column}), {}

    def stream():
        before = pa.total_allocated_bytes()
        for batch in whole.to_batches(200):
            yield batch.append_column("ballast", ballast(200, 50_000))
        seen.update(memory=pa.total_allocated_bytes() - before, disk=spilled(temporary))

    ds = cramped(whole.select(["id"]), tmp_path)
    ds.merge(stream(), "id")
    assert seen["memory"] < 500_000
    assert 0.9 < sum(seen["disk"]) / (whole.get_total_buffer_size() + 5_000_000) < 1.2
    assert ds.to_table(["c"])["c"].to_pylist() == column.to_pylist()
    assert not spilled(temporary)


def test_only_a_large_source_needs_the_temporary_folder(tmp_path, monkeypatch):
    ds, new = cramped(samples(range(10)), tmp_path), samples(range(8000), 1)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    upsert(ds, new[:100])
    with pytest.raises(OSError, match="missing, which TMPDIR can move"):
        upsert(ds, new)
    upsert(pennon.dataset(tmp_path), new)
    assert_holds(tmp_path, new.to_pylist())


@pytest.mark.parametrize("expands", [False, True], ids=["first file", "second file"])
def test_a_full_disk_leaves_the_table_as_it_was(tmp_path, expands):
    ds, texts = cramped(samples(range(8000)), tmp_path), pa.array(["x" * 1000] * 8000)
    new = pa.table({"id": shuffled(8000), "text": texts.dictionary_encode() if expands else texts})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"which TMPDIR can move.*too large"):
            upsert(ds, new)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (ds.latest_version, len(os.listdir(tmp_path / "data"))) == (1, 1)


@linux
def test_ctrl_c_while_the_rows_are_put_in_order(tmp_path, temporary, interruptible):
    ds = cramped(samples(range(100_000), width=20), tmp_path)
    new = samples(shuffled(100_000), 1)
    done = interrupt_when(lambda: len(spilled(temporary)) == 2)
    try:
        with pytest.raises(KeyboardInterrupt):
            upsert(ds, new)
    finally:
        done.set()
    assert (ds.latest_version, len(os.listdir(tmp_path / "data")), spilled(temporary)) == (1, 1, [])


def test_deeply_nested_lists_are_merged(tmp_path):
    value, type_ = 1, pa.int8()
    for _ in range(40):
        value, type_ = [value], pa.list_(type_)
    rows = pa.table({"id": [0, 1], "deep": pa.array([value, None], type_)})
    ds = pennon.write_dataset(rows[1:], tmp_path)
    ds.merge_insert("id").when_not_matched_insert_all().execute(rows)
    assert ds.to_table()["deep"].to_pylist() == [None, value]
