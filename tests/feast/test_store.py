"""Sources in the registry, and what a retrieval reads."""

import json
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from feast import FeatureView, Field, FileSource
from feast.infra.offline_stores.file_source import SavedDatasetFileStorage
from feast.types import Array, Float32, Float64, Int32, String
from repository import ENTITY, SCHEMA, START, events, frame, repository
from rules import arrow, prices

import pennon
from pennon.errors import InvalidInputError, NotFoundError, SchemaMismatchError
from pennon.feast import LanceSource

STORE = "pennon.feast.PennonOfflineStore"


@pytest.fixture
def repo(tmp_path):
    with repository(tmp_path, STORE, "uri") as repo:
        yield repo


def test_a_source_survives_the_registry(repo):
    named = {"namespace_impl": "dir", "namespace_properties": {"root": "r"}, "table_id": ["a", "t"]}
    described = {
        "field_mapping": {"a": "b"},
        "tags": {"k": "v"},
        "owner": "team",
        "description": "d",
    }
    sources = [
        LanceSource(uri="t", version=3, storage_options={"region": "r"}, timestamp_field="t"),
        LanceSource(tag="best", schema=SCHEMA, timestamp_field="t", **named, **described),
    ]
    for source in sources:
        repo.store.registry.apply_data_source(source, "test")
    assert [repo.store.get_data_source(name) for name in ("t", "a.t")] == sources
    assert sources[0] != LanceSource(
        uri="t", version=4, storage_options={"region": "r"}, timestamp_field="t"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"uri": "t", "table_id": ["t"]},
        {"table_id": ["t"]},
        {"uri": "t", "version": 1, "tag": "x"},
        {"uri": "t", "version": 0},
        {"uri": "memory://user:password@volume/t"},
    ],
)
def test_a_bad_address_is_refused(arguments):
    with pytest.raises(InvalidInputError):
        LanceSource(**arguments)


def test_secrets_reach_the_server_but_not_the_registry(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "secret-1")
    with repository(tmp_path, STORE, "rest") as repo:
        secrets = {"header.x-team": "${TEAM_KEY}", "auth_token": "secret-2"}
        repo.namespace["namespace_properties"] |= secrets
        with pytest.warns(UserWarning, match="will not keep"):
            repo.view(storage_options={"aws_secret_access_key": "secret-3"})
            repo.push(frame(1))
            repo.store.create_saved_dataset(repo.retrieve(events(1)), "saved", repo.storage())
        sent = {(r.headers["x-team"], r.headers["authorization"]) for r in repo.proxy.requests}
        assert sent == {("secret-1", "Bearer secret-2")}
        registry = (tmp_path / "registry.db").read_bytes()
        assert b"${TEAM_KEY}" in registry and b"secret-" not in registry
        monkeypatch.delenv("TEAM_KEY")
        with pytest.raises(InvalidInputError, match="TEAM_KEY is not set"):
            repo.push(frame(2))


def test_features_are_inferred_vectors_included(repo):
    others = {"note": pa.array(["x"], pa.large_string()), "kind": pa.array([1], pa.int32())}
    table = arrow(frame(1))
    repo.write(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | others))
    source = LanceSource(**repo.address("items"), timestamp_field="event_timestamp")
    repo.store.apply([ENTITY, FeatureView(name="items", entities=[ENTITY], source=source)])
    inferred = {field.name: field.dtype for field in repo.store.get_feature_view("items").features}
    assert inferred == {"price": Float64, "vector": Array(Float32), "note": String, "kind": Int32}


def test_only_a_relative_path_starts_at_the_repository(repo):
    repo.write(arrow(frame(1)), "a:/b")
    for uri in "tables/a://b.lance", f"FILE:{repo.path}/tables/a:/b.lance":
        source = LanceSource(uri=uri, timestamp_field="event_timestamp")
        assert "price" in dict(source.get_table_column_names_and_types(repo.store.config))


def test_an_absent_table_is_empty_if_it_has_a_schema_and_an_error_if_not(repo):
    repo.view()
    assert prices(repo.retrieve(events(1))) == [None]
    repo.view("other", schema=None)
    with pytest.raises(NotFoundError, match="give the source a schema="):
        repo.push(frame(1), "other")


def test_only_the_needed_columns_and_times_are_read(repo):
    count, random = 200_000, np.random.default_rng(0)
    times = np.datetime64("2025-01-01", "us") + np.arange(count) * np.timedelta64(43_200_000, "us")
    vectors = pa.FixedSizeListArray.from_arrays(random.random(count * 3, np.float32), 3)
    data = pa.table([np.arange(count) % 100, times, random.random(count), vectors], SCHEMA.names)
    pennon.write_dataset(data.cast(SCHEMA), repo.path / "tables/items.lance")
    repo.view()
    repo.view("recent", "items", ttl=timedelta(days=1))

    def bytes_read(action):
        before = pennon.bytes_read_counter()
        action()
        return pennon.bytes_read_counter() - before

    def retrieval(view, *features):
        return bytes_read(
            lambda: repo.retrieve(
                events(1, day=200 if view == "items" else 50), view, features
            ).to_df()
        )

    everything, one_column = retrieval("items", "price", "vector"), retrieval("items", "price")
    assert one_column < everything - count * 10
    assert retrieval("recent", "price") < one_column / 5
    day = (START + timedelta(days=50), START + timedelta(days=51))
    assert bytes_read(lambda: repo.store.materialize(*day, ["items"])) < everything / 5


def test_an_index_of_the_key_spares_reading_the_other_entities(repo):
    count, random = 200_000, np.random.default_rng(0)
    times = np.full(count, np.datetime64("2025-01-01", "us"))
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(count * 3, np.float32), 3)
    ids = random.permutation(count)
    data = pa.table([ids, times, ids * np.pi, vectors], SCHEMA.names).cast(SCHEMA)
    ds = pennon.write_dataset(data, repo.path / "tables/items.lance")
    ds.create_scalar_index(SCHEMA.names[0], "BTREE")
    repo.view()
    before = pennon.bytes_read_counter()
    found = repo.retrieve(events(7, 150_000, day=200), "items", ["price"]).to_df()
    assert sorted(found["price"]) == [7 * np.pi, 150_000 * np.pi]
    assert pennon.bytes_read_counter() - before < count


def test_a_second_retrieval_opens_no_file_again(repo):
    repo.view()
    for day in range(20):
        repo.push(frame(1, 2, day=day))

    def reads():
        before = pennon.iops_counter()
        assert len(repo.retrieve(events(1, day=30), features=("price",)).to_df()) == 1
        return pennon.iops_counter() - before

    cold = reads()
    assert reads() <= cold - 20


@pytest.mark.parametrize(
    "time",
    [pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo")],
    ids=str,
)
def test_retrieval_equals_the_same_data_in_parquet(time, repo):
    random = np.random.default_rng(1)
    slots = random.permutation(20 * 240)[:1500]
    data = frame(*(slots % 20)).assign(
        event_timestamp=START + pd.to_timedelta(slots // 20, "h"), price=random.random(len(slots))
    )
    data = arrow(data, event_timestamp=time).rename_columns(
        {"price": "cost", "event_timestamp": "at"}
    )
    repo.write(data)
    pq.write_table(data, repo.path / "items.parquet")
    mapped = {
        "field_mapping": {"cost": "price", "at": "event_timestamp"},
        "timestamp_field": "event_timestamp",
    }
    view = repo.view(ttl=timedelta(hours=3), schema=None, **mapped)
    twin = FileSource(path=str(repo.path / "items.parquet"), **mapped)
    repo.store.apply(
        [
            FeatureView(
                name="twin", entities=[ENTITY], ttl=view.ttl, schema=view.features, source=twin
            )
        ]
    )
    entities = pd.DataFrame(
        {
            "id": np.arange(400) % 20,
            "event_timestamp": START + pd.to_timedelta(100 + np.arange(400) // 20, "h"),
        }
    )
    features = [
        f"{name}:{feature}" for name in ("items", "twin") for feature in ("price", "vector")
    ]
    found = repo.store.get_historical_features(
        entities, features, full_feature_names=True
    ).to_arrow()
    assert 0 < found["items__price"].null_count < len(found) == 400
    for feature in "price", "vector":
        assert found[f"items__{feature}"].to_pylist() == found[f"twin__{feature}"].to_pylist()


@pytest.mark.parametrize("keys", [[2, 1, 2], [2.0, 1.0, None], [2, 1, 2**40]], ids=str)
def test_keys_of_any_width_find_their_rows(keys, repo):
    repo.write(arrow(frame(1, 2, 3), id=pa.int32()))
    repo.view()
    found = repo.retrieve(events(*keys)).to_arrow()
    assert found["price"].to_pylist() == [
        n if n in (1, 2) else None for n in found["id"].to_pylist()
    ]


def test_a_push_follows_the_field_mapping_and_never_changes_a_number(repo):
    schema = pa.schema({"cost" if f.name == "price" else f.name: f.type for f in SCHEMA})
    repo.view(
        schema=schema.set(2, pa.field("cost", pa.int32())),
        price=Int32,
        field_mapping={"cost": "price"},
    )
    data = frame(1, 2).rename(columns={"price": "cost"})
    repo.push(data.assign(cost=[5, None], event_timestamp=data.event_timestamp + pd.Timedelta(7)))
    with pytest.raises(SchemaMismatchError, match="'cost'"):
        repo.push(data.assign(cost=[0.5, 1]))
    assert prices(repo.retrieve(events(1, 2))) == [5, None]


def test_file_sources_are_written_and_saved_as_before(repo):
    pq.write_table(arrow(frame(1)).drop_columns("vector"), repo.path / "items.parquet")
    source = FileSource(path=str(repo.path / "items.parquet"), timestamp_field="event_timestamp")
    schema = [Field(name="price", dtype=Float64)]
    repo.store.apply(
        [ENTITY, FeatureView(name="items", entities=[ENTITY], schema=schema, source=source)]
    )
    repo.push(frame(2).drop(columns="vector"))
    job = repo.retrieve(events(1, 2), features=["price"])
    job.persist(SavedDatasetFileStorage(str(repo.path / "saved.parquet")))
    job.persist(repo.storage())
    for saved in pq.read_table(repo.path / "saved.parquet"), repo.table("saved").to_table():
        assert sorted(saved["price"].to_pylist()) == [1.0, 2.0]


FRESH_PROCESS = """
import json, sys
sys.modules.update(lance=None, lance_namespace=None, pyspark=None)
{before}
from feast.infra.data_sources.contrib.lance.lance_source import SavedDatasetLanceStorage as Theirs
from feast import FeatureStore
from feast.saved_dataset import SavedDatasetStorage
from feast.table_format import LanceFormat

print(FeatureStore(".").get_saved_dataset("saved").to_df()["price"].tolist())
record = Theirs(table_format=LanceFormat(version=1), uri="table").to_proto()
assert type(SavedDatasetStorage.from_proto(record)) is Theirs
older = json.loads(record.custom_storage.configuration)
del older["saved_dataset_storage_class"]
record.custom_storage.configuration = json.dumps(older).encode()
assert type(SavedDatasetStorage.from_proto(record)) is Theirs
"""


@pytest.mark.parametrize("before", ["", "import pennon.feast"])
def test_a_saved_dataset_loads_in_a_fresh_process_beside_other_stores(before, repo):
    repo.write(arrow(frame(1, 2)))
    repo.view()
    repo.store.create_saved_dataset(repo.retrieve(events(1)), "saved", repo.storage())
    repo.retrieve(events(2)).persist(repo.storage(), allow_overwrite=True)
    command = [sys.executable, "-c", FRESH_PROCESS.format(before=before)]
    assert json.loads(subprocess.check_output(command, cwd=repo.path)) == [1.0]
