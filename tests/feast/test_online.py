"""The online store: its values, its writers and its upkeep."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from uuid import UUID

import lance
import numpy as np
import pyarrow as pa
import pytest
from feast import Entity, FeatureService, Field
from feast import types as t
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from online import (
    FEATURES,
    ITEM,
    PENNON,
    SHOP,
    SHOPS,
    events,
    every_kind,
    feature_store,
    frame,
    served,
    view_of,
)
from repository import START
from servers import BUCKET, s3_options, s3_server

import pennon
from pennon.errors import InvalidInputError, SchemaMismatchError

ENGINE = {"batch_engine": {"type": "pennon.feast.PennonComputeEngine"}}
REFERENCES = [f"items:{name}" for name in FEATURES]


def table(store, name="items"):
    return lance.dataset(store.repo_path / f"online/test/{name}.lance")


def answer(store, ids, **options):
    """Every value, status and event time."""
    keys = {"id": [n for n in ids for _ in SHOPS], "shop": SHOPS * len(ids)}
    response = store.get_online_features(REFERENCES, keys, **options)
    results = dict(
        zip(response.proto.metadata.feature_names.val, response.proto.results, strict=True)
    )
    details = {n: (list(r.statuses), list(r.event_timestamps)) for n, r in results.items()}
    return response.to_dict(), details


@pytest.fixture
def store(tmp_path):
    store = feature_store(tmp_path)
    store.apply([ITEM, view_of({"n": t.Int64})])
    return store


def test_seeded_pushes_and_materializations_agree_with_sqlite(tmp_path):
    random, uri = np.random.default_rng(23), tmp_path / "source.lance"
    sqlite = feature_store(tmp_path / "sqlite", {"type": "sqlite", "path": "online.db"})
    ours = [feature_store(tmp_path / "plain"), feature_store(tmp_path / "bulk", **ENGINE)]
    for store in sqlite, *ours:
        store.apply([ITEM, SHOP, every_kind(uri)])
    now = 1
    pushes = random.integers(7, 40, 12).tolist()
    for size in [9_000, *pushes, 6_000, *pushes, 300]:
        rows = events(range(now, now + size), random.integers(0, 3_000, size))
        span = [START + timedelta(seconds=n) for n in (now, now + size - 1)]
        now += size
        if size >= 300:
            pennon.write_dataset(rows, uri, mode="append")
        for store in sqlite, *ours:
            if size >= 300:
                store.materialize(*span)
            else:
                store.write_to_online_store("items", rows.to_pandas())
    ids = list(range(-5, 3_005))
    expected = answer(sqlite, ids)
    assert 8_000 < sum(value is not None for value in expected[0]["count"]) < 10_000
    for store in ours:
        assert answer(store, ids) == expected
        for options in (
            {},
            {"full_feature_names": True},
            {"include_feature_view_version_metadata": True},
        ):
            assert answer(store, [7, -1, 9, 7], **options) == answer(
                sqlite, [7, -1, 9, 7], **options
            )
        stored = table(store)
        stored.validate()
        assert stored.schema.field("count").type == pa.int64()
        found = stored.scanner(filter="_key = '1:70:'")
        assert "ScalarIndexQuery" in found.explain_plan()
        assert found.to_table()["count"].drop_null().to_pylist() == [
            value for value in answer(sqlite, [7])[0]["count"][:1] if value is not None
        ]


def test_an_older_event_never_replaces_a_newer_one(tmp_path):
    store, random = feature_store(tmp_path), np.random.default_rng(1)
    store.apply([ITEM, view_of({"n": t.Int64}, created_timestamp_column="created")])
    best, given = {}, 0
    for size in [20_000, 5, 300, 70_000, 1, 40]:
        ids, seconds, made = (random.integers(0, most, size) for most in (30_000, 3, 2))
        rows = frame(ids, seconds, n=np.arange(given, given + size), created=frame(ids, made)["at"])
        store.write_to_online_store("items", rows)
        for key, *rank in zip(ids, seconds, made, rows["n"], strict=True):
            best[key] = max(best.get(key, rank), rank)
        given += size
    assert served(store, "n", best) == [rank[2] for rank in best.values()]
    assert table(store).count_rows() == len(best)


def test_many_pushes_leave_few_fragments_files_and_reads(tmp_path):
    store = feature_store(tmp_path, PENNON | {"keep_versions_seconds": 0})
    store.apply([ITEM, view_of({"n": t.Int64})])
    random, expected = np.random.default_rng(2), np.zeros(90_000, np.int64)
    store.write_to_online_store("items", frame(range(80_000), n=0))
    store.write_to_online_store("items", frame(range(80_000, 90_000), n=0))
    first_file = table(store).get_fragments()[0].data_files()[0].path
    for push in range(1, 201):
        ids = random.choice(90_000, 60, replace=False)
        store.write_to_online_store("items", frame(ids, push, n=push))
        expected[ids] = push
    assert served(store, "n", range(0, 90_000, 7)) == expected[::7].tolist()
    stored = table(store)
    assert stored.to_table().sort_by("id")["n"].to_pylist() == expected.tolist()
    assert len(stored.get_fragments()) < 16 and len(stored.versions()) < 3
    assert stored.get_fragments()[0].data_files()[0].path == first_file
    assert stored.stats.index_stats("_key_idx")["num_unindexed_rows"] == 0
    assert sum(path.is_file() for path in Path(stored.uri).rglob("*")) < 60


def test_a_version_is_kept_for_a_while_after_it_is_replaced(store, monkeypatch):
    from pennon.feast._online import upkeep

    for push in range(3):
        store.write_to_online_store("items", frame([1], push, n=push))
    ds = pennon.dataset(table(store).uri)
    versions = ds.versions()
    moment = (versions[-1]["timestamp"].timestamp() + versions[-2]["timestamp"].timestamp()) / 2
    monkeypatch.setattr(upkeep.time, "time", lambda: moment)
    upkeep.clean(ds, 0)
    assert ds.versions() == versions[-2:]


WRITER = """
import sys
from feast import FeatureStore
from online import frame
store, writer = FeatureStore(sys.argv[1]), int(sys.argv[2])
print(flush=True)
sys.stdin.readline()
for push in range(25):
    second = 3 * push + writer
    store.write_to_online_store("items", frame([0, 1 + push, 100 + second], second, n=second))
"""


def test_processes_that_write_at_once_lose_and_repeat_no_key_and_are_seen(store):
    assert served(store, "n", [0]) == [None]
    options = {"cwd": Path(__file__).parent, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    path = f"import sys; sys.path = {sys.path!r}\n"
    command = [sys.executable, "-c", path + WRITER, str(store.repo_path)]
    writers = [subprocess.Popen([*command, str(n)], **options) for n in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    seen = []

    def push(number):
        second = 3 * number + 2
        store.write_to_online_store("items", frame([0, 1 + number, 100 + second], second, n=second))
        seen.append((second, served(store, "n", [0])[0]))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(push, range(25)))
    assert [writer.wait(120) for writer in writers] == [0, 0]
    assert all(found >= written for written, found in seen)
    expected = {0: 74} | {1 + n: 3 * n + 2 for n in range(25)} | {100 + n: n for n in range(75)}
    rows = table(store).to_table().sort_by("id")
    assert (rows["id"].to_pylist(), rows["n"].to_pylist()) == (
        list(expected),
        list(expected.values()),
    )


def test_another_writers_commit_is_seen_at_once_on_a_disk(tmp_path):
    store = feature_store(tmp_path, PENNON | {"refresh_seconds": 3600})
    store.apply([ITEM, view_of({"n": t.Int64})])
    store.write_to_online_store("items", frame([1], n=1))
    assert served(store, "n", [1]) == [1]
    table(store).update({"n": "2"})
    assert served(store, "n", [1]) == [2]


def test_a_store_on_s3_follows_other_writers(tmp_path):
    with s3_server() as port:
        settings = {"path": f"s3://{BUCKET}/online", "storage_options": s3_options(port)}
        store = feature_store(tmp_path, PENNON | settings | {"refresh_seconds": 0})
        store.apply([ITEM, view_of({"n": t.Int64})])
        store.write_to_online_store("items", frame([1, 2], n=1))
        assert served(store, "n", [2, 3]) == [1, None]
        uri = f"s3://{BUCKET}/online/test/items.lance"
        pennon.dataset(uri, storage_options=s3_options(port)).update({"n": "2"})
        assert served(store, "n", [2]) == [2]


def test_a_view_can_gain_lose_and_widen_features(store):
    store.write_to_online_store("items", frame([1, 2], n=5))
    store.apply([view_of({"n": t.Float64, "m": t.String})])
    store.refresh_registry()
    assert served(store, "m", [1]) == [None]
    store.write_to_online_store("items", frame([2], 1, n=0.5, m="new"))
    assert (served(store, "n", [1, 2]), served(store, "m", [1, 2])) == ([5.0, 0.5], [None, "new"])
    store.apply([view_of({"m": t.String})])
    store.refresh_registry()
    store.write_to_online_store("items", frame([1, 3], 2, m="last"))
    assert served(store, "m", [1, 2, 3]) == ["last", "new", "last"]


@pytest.mark.parametrize(
    "view",
    [
        view_of({"n": t.Map}),
        view_of({"n": t.Int32}),
        view_of({"n": t.Array(t.Float32)}),
        view_of({"n": t.Int64}, entities=[SHOP]),
    ],
)
def test_a_change_that_would_spoil_the_stored_values_is_refused(store, view):
    store.write_to_online_store("items", frame([1], n=2**40))
    before = table(store).version
    with pytest.raises(SchemaMismatchError, match="new name"):
        store.apply([SHOP, view])
    assert table(store).version == before


def test_deleting_a_view_deletes_its_table_and_no_other(store):
    store.apply([other := view_of({"n": t.Int64}, "other")])
    for name in "items", "other":
        store.write_to_online_store(name, frame([1], n=1))
    store.apply([], objects_to_delete=[other], partial=False)
    assert [path.name for path in (store.repo_path / "online/test").iterdir()] == ["items.lance"]
    foreign = pennon.write_dataset({"id": [1]}, table(store).uri, mode="overwrite")
    with pytest.raises(InvalidInputError, match="not an online table"):
        store.teardown()
    assert pennon.dataset(foreign.uri).count_rows() == 1


def test_a_write_of_some_features_keeps_the_others_and_a_bad_one_changes_nothing(tmp_path):
    store = feature_store(tmp_path)
    store.apply([ITEM, view := view_of({"a": t.Int32, "b": t.Float32})])

    def write(*rows):
        keys = [
            EntityKey(join_keys=["id"], entity_values=[Value(int64_val=row[0])]) for row in rows
        ]
        data = [(key, row[1], START, None) for key, row in zip(keys, rows, strict=True)]
        store._get_provider().online_write_batch(store.config, view, data, None)

    write((1, {"a": Value(int32_val=1)}), (2, {"b": Value(double_val=0.5)}))
    write((1, {"b": Value(float_val=2)}))
    version = table(store).version
    for value in Value(double_val=1.5), Value(int64_val=2**40), Value(string_val="x"):
        with pytest.raises(SchemaMismatchError, match="'a' is stored as int32"):
            write((3, {"b": Value(float_val=1)}), (1, {"a": value}))
    with pytest.raises(InvalidInputError, match="row 0 for the view 'items' has no id"):
        write((None, {"a": Value(int32_val=1)}))
    assert table(store).version == version
    assert (served(store, "a", [1, 2]), served(store, "b", [1, 2])) == ([1, None], [2, 0.5])


@pytest.mark.parametrize("engine", [{}, ENGINE], ids=["local", "bulk"])
@pytest.mark.parametrize(
    "online", [PENNON, {"type": "sqlite", "path": "o.db"}], ids=["ours", "sqlite"]
)
def test_a_view_without_entities_serves_its_latest_row(tmp_path, engine, online):
    store, uri = feature_store(tmp_path, online, **engine), tmp_path / "source.lance"
    pennon.write_dataset(frame([0] * 3, [1, 9, 5], n=[1, 9, 5]), uri)
    store.apply([view_of({"n": t.Int64}, entities=[], uri=uri)])
    store.materialize(START, START + timedelta(days=1))
    assert store.get_online_features(["items:n"], [{"__dummy_id": ""}]).to_dict()["n"] == [9]


def test_a_service_can_be_precomputed(store):
    view = store.get_feature_view("items")
    store.apply([service := FeatureService(name="all", features=[view], precompute_online=True)])
    online, key = store._get_provider().online_store, EntityKey(join_keys=["id"])
    key.entity_values.append(Value(int64_val=1))
    online.write_precomputed_vector(store.config, service.name, "test", key, b"packed")
    assert online.read_precomputed_vectors(store.config, "all", "test", [key]) == [b"packed"]


def test_the_table_of_this_release_is_served_and_updated(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures/0.2.0/feast-online"
    shutil.copytree(fixture, tmp_path / "old/online/test/items.lance")
    old, new = feature_store(tmp_path / "old"), feature_store(tmp_path / "new", {"type": "sqlite"})
    for store in old, new:
        store.apply([ITEM, SHOP, every_kind()])
    new.write_to_online_store("items", events(range(1, 41), range(40)).to_pandas())
    for store in old, new:
        store.write_to_online_store("items", events(range(41, 51), range(35, 45)).to_pandas())
    assert answer(old, list(range(50))) == answer(new, list(range(50)))


def test_vectors_of_no_declared_length_take_that_of_the_first(tmp_path):
    store = feature_store(tmp_path)
    store.apply([ITEM, view_of([Field(name="v", dtype=t.Array(t.Float32), vector_index=True)])])
    store.write_to_online_store("items", frame([1], v=[[1.0, 2.0]]))
    with pytest.raises(SchemaMismatchError, match="vectors of 2 values, and row 0 has 3"):
        store.write_to_online_store("items", frame([2], v=[[1.0, 2.0, 3.0]]))
    store.apply([store.get_feature_view("items")])
    assert served(store, "v", [1, 2]) == [[1.0, 2.0], None]


def test_each_version_of_a_view_has_its_table(tmp_path):
    registry = {"path": str(tmp_path / "r.db"), "enable_online_feature_view_versioning": True}
    store = feature_store(tmp_path, registry=registry)
    for dtype, value in (t.Int64, 1), (t.Map, {"a": 1}):
        store.apply([ITEM, view_of({"n": dtype})])
        store.refresh_registry()
        store.write_to_online_store("items", frame([1], n=[value]))
    assert (served(store, "n", [1], "items@v0"), served(store, "n", [1])) == ([1], [{"a": 1}])
    store.teardown()
    assert not list((tmp_path / "online/test").iterdir())


@pytest.mark.parametrize(
    ("dtype", "key"),
    [
        (t.Bytes, b"a\xff"),
        (t.Int32, 5),
        (t.Bool, True),
        (t.UnixTimestamp, START),
        (t.Uuid, str(UUID(int=3))),
    ],
)
def test_a_key_may_be_of_any_plain_type(tmp_path, dtype, key):
    store, entity = feature_store(tmp_path), Entity(name="k", value_type=dtype.to_value_type())
    store.apply([entity, view_of({"k": dtype, "n": t.Int64}, entities=[entity])])
    store.write_to_online_store("items", frame([1], k=[key], n=3))
    assert store.get_online_features(["items:n"], [{"k": key}]).to_dict()["n"] == [3]


@pytest.mark.parametrize("name", ["_key", "a.b"])
def test_a_name_that_no_column_can_have_is_refused(tmp_path, name):
    store = feature_store(tmp_path)
    store.apply([ITEM, view_of({name: t.Int64})])
    with pytest.raises(InvalidInputError, match=f"{name}.*rename"):
        store.write_to_online_store("items", frame([1], **{name: 1}))


def test_aliases_old_rows_and_empty_lists_are_answered_as_by_sqlite(tmp_path):
    view = view_of({"tags": t.Array(t.Int64)})
    view.ttl = timedelta(hours=1)
    other = view.with_name("other").with_join_key_map({"id": "other_id"})
    service, now = (
        FeatureService(name="both", features=[view.with_name("own"), other]),
        datetime.now(timezone.utc),
    )
    now = now.replace(microsecond=0)  # SQLite keeps no fractions in Feast 0.68.
    times = {1: now, 2: now - timedelta(hours=2), 3: START.replace(year=1960)}
    data = [
        (
            EntityKey(join_keys=["id"], entity_values=[Value(int64_val=key)]),
            {"tags": Value(int64_list_val={"val": range(1, key)})},
            time,
            None,
        )
        for key, time in times.items()
    ]
    answers = []
    for name, online in ("ours", PENNON), ("sqlite", {"type": "sqlite"}):
        store = feature_store(tmp_path / name, online)
        store.apply([ITEM, view, service])
        store._get_provider().online_write_batch(store.config, view, data, None)
        response = store.get_online_features(
            service, {"id": [1, 4, 1], "other_id": [2, 1, 3]}, True
        ).proto
        answers.append(
            dict(zip(response.metadata.feature_names.val, response.results, strict=True))
        )
    assert answers[0] == answers[1] and answers[0]["other__tags"].values[0].int64_list_val.val == [
        1
    ]
