"""The six rules of writing, and the reads, which both offline stores must pass.

A subclass gives the fixture `repo` on its store, with the way of addressing as the parameter.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from feast import FeatureService, FeatureView, Field
from feast.errors import SavedDatasetLocationAlreadyExists
from feast.feature_logging import FeatureServiceLoggingSource, LoggingConfig
from feast.types import Bytes, Int64, String
from repository import ENTITY, SCHEMA, START, events, frame

import pennon
from pennon.errors import InvalidInputError, SchemaMismatchError
from pennon.feast import LanceLoggingDestination, LanceSource, _address


def arrow(data, **types):
    return pa.Table.from_pandas(data).cast(pa.schema({f.name: f.type for f in SCHEMA} | types))


def prices(job):
    return job.to_arrow().sort_by("id")["price"].to_pylist()


class Rules:
    def test_a_pinned_source_reads_its_version_and_refuses_writes(self, repo):
        repo.write(arrow(frame(1))).tags.create("first", 1)
        repo.write(arrow(frame(1, day=1)), mode="append")
        for pin, words in ({"version": 1}, "version 1"), ({"tag": "first"}, "tag 'first'"):
            repo.view(**pin)
            with pytest.raises(InvalidInputError, match=f"pinned to {words}"):
                repo.push(frame(2))
        job = repo.retrieve(events(1))
        assert prices(job) == [1.0]
        with pytest.raises(InvalidInputError, match="pinned"):
            job.persist(repo.storage("items", version=1), allow_overwrite=True)
        assert (repo.table().version, repo.table().count_rows()) == (2, 2)

    def test_an_absent_table_is_created_and_then_appended_to(self, repo):
        repo.view()
        assert repo.files() == []
        repo.push(frame(1, 2))
        repo.push(frame(3, 4, 5).iloc[[2, 0]])
        assert repo.table().schema == SCHEMA
        assert repo.table().to_table() == arrow(frame(1, 2, 5, 3))

    def test_two_first_writers_both_land(self, repo, monkeypatch):
        repo.view()
        view, provider = repo.store.get_feature_view("items"), repo.store._get_provider()
        both_found_nothing, look = threading.Barrier(2, timeout=60), _address.find
        monkeypatch.setattr(
            "pennon.feast._writing.find", lambda *a: (look(*a), both_found_nothing.wait())[0]
        )

        def push(n):
            provider.ingest_df_to_offline_store(view, pa.Table.from_pandas(frame(n)))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(push, [1, 2]))
        assert repo.table().to_table().sort_by("id") == arrow(frame(1, 2))

    def test_a_vectors_width_cannot_change(self, repo):
        repo.write(arrow(frame(1)))
        repo.view(vector_length=0)
        with pytest.raises(SchemaMismatchError, match=r"'vector' has width 4 .* width 3"):
            repo.push(frame(2, width=4))
        repo.write(arrow(frame(1, width=4), vector=pa.list_(pa.float32(), 4)), "wide")
        repo.view("wide", vector_length=4, schema=None)
        with pytest.raises(SchemaMismatchError, match=r"'vector' has width 4 .* width 3"):
            repo.retrieve(events(1), "wide").persist(repo.storage("items"), allow_overwrite=True)
        assert repo.table().version == 1

    def test_an_overwrite_may_change_types_and_leave_out_vectors(self, repo):
        repo.write(arrow(frame(1), price=pa.int64()), "saved")
        repo.write(arrow(frame(1).assign(price="cheap"), price=pa.string()))
        repo.view(price=String, schema=None)
        job = repo.retrieve(events(1), features=["price"])
        job.persist(repo.storage(), allow_overwrite=True)
        saved = repo.table("saved").to_table()
        assert (saved["price"].to_pylist(), "vector" in saved.schema.names) == (["cheap"], False)

    def test_declared_lengths_are_checked_first_and_vectors_stored_fixed(self, repo):
        repo.view(schema=arrow(frame(1), vector=pa.list_(pa.float32())).schema)
        with pytest.raises(SchemaMismatchError, match=r"'vector' has width 2 .*vector_length 3"):
            repo.push(frame(1, width=2))
        ragged = frame(1, 2, 3).assign(vector=[[1.0] * 3, None, [1.0] * 4])
        with pytest.raises(SchemaMismatchError, match="width 4 in row 2"):
            repo.push(ragged)
        assert repo.files() == []
        repo.push(ragged[:2])
        assert repo.table().schema == SCHEMA
        assert repo.table().to_table()["vector"].to_pylist() == [[1.0] * 3, None]

    def test_a_saved_dataset_is_overwritten_only_on_request_and_keeps_its_version(self, repo):
        repo.write(arrow(frame(1, 2)))
        repo.view()
        repo.store.create_saved_dataset(repo.retrieve(events(1, 9)), "first", repo.storage())
        assert repo.table("saved").schema.field("vector").type == SCHEMA.field("vector").type
        with pytest.raises(SavedDatasetLocationAlreadyExists):
            repo.store.create_saved_dataset(repo.retrieve(events(2)), "second", repo.storage())
        assert repo.table("saved").version == 1
        repo.retrieve(events(2)).persist(repo.storage(), allow_overwrite=True)
        assert repo.table("saved").to_table()["price"].to_pylist() == [2.0]
        table = pennon.dataset(repo.table("saved").uri)
        table.cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)
        assert prices(repo.store.get_saved_dataset("first")._retrieval_job) == [1.0, None]

    def test_logged_features_are_appended(self, repo):
        destination = LanceLoggingDestination(**repo.address("log"))
        view = repo.view(price=Int64)
        repo.store.apply(
            [
                FeatureService(
                    name="shop", features=[view], logging_config=LoggingConfig(destination)
                )
            ]
        )
        service = repo.store.get_feature_service("shop")
        schema = FeatureServiceLoggingSource(service, "test").get_schema(repo.store.registry)

        def log(vector):
            row = {"id": 1, "items__vector": vector, "__log_timestamp": START}
            repo.store.write_logged_features(pa.Table.from_pylist([row], schema), service)

        log([1, 2, 3])
        log([4, 5, 6])
        with pytest.raises(SchemaMismatchError, match="items__vector"):
            log([7])
        vectors = repo.table("log").to_table()["items__vector"]
        assert (vectors.type.list_size, vectors.to_pylist()) == (3, [[1, 2, 3], [4, 5, 6]])

    def test_features_are_materialized(self, repo):
        for day in range(3):
            repo.write(arrow(frame(1, day=day)), mode="append" if day else "create")
        repo.view()

        def online():
            found = repo.store.get_online_features(["items:price", "items:vector"], [{"id": 1}])
            return found.to_dict()["price"], len(found.to_dict()["vector"][0])

        repo.store.materialize(START, START + timedelta(days=1, hours=1))
        assert online() == ([1.1], 3)
        repo.store.materialize_incremental(START + timedelta(days=5))
        assert online() == ([1.2], 3)

    @pytest.mark.parametrize("repo", ["rest"], indirect=True)
    def test_the_calls_made_to_a_namespace(self, repo):
        repo.view()

        def calls(action):
            repo.proxy.requests.clear()
            action()
            return [
                r.path.split("?")[0].removeprefix("/v1/table/features%24")
                for r in repo.proxy.requests
            ]

        # Feast asks for the source's columns before it hands over the rows.
        assert calls(lambda: repo.push(frame(1))) == ["items/describe"] * 2 + ["items/declare"]
        assert calls(lambda: repo.push(frame(2))) == ["items/describe"] * 2
        job = repo.retrieve(events(1))
        assert calls(lambda: job.persist(repo.storage())) == [
            "items/describe",
            "saved/describe",
            "saved/declare",
        ]
        folders = {path.relative_to(repo.path / "tables").parts[0] for path in repo.files()}
        assert {folder.split("_")[1] for folder in folders} == {"features$items", "features$saved"}

    def test_blobs_are_served_as_bytes_and_external_ones_only_where_allowed(self, repo):
        (repo.path / "me,dia").mkdir()
        (repo.path / "me,dia/cat.jpg").write_bytes(b"meow")
        photos = [None, b"", bytes(100_000), *(b"%d" % n for n in range(3, 9000)), b"meow"]
        blobs = lance.blob_array([*photos[:-1], (repo.path / "me,dia/cat.jpg").as_uri()])
        data = pa.table({"id": range(9001), "at": [START] * 9001, "photo": blobs})
        options = {"max_rows_per_file": 4000, "allow_external_blob_outside_bases": True}
        lance.write_dataset(data, repo.path / "photos", data_storage_version="2.2", **options)

        def declare(**more):
            source = LanceSource(name="photos", uri="photos", timestamp_field="at", **more)
            schema = [Field(name="photo", dtype=Bytes)]
            view = FeatureView(name="items", entities=[ENTITY], schema=schema, source=source)
            repo.store.apply([ENTITY, view])

        ids = [0, 1, 2, 3, 4003, 8003, 9000]
        declare()
        with pytest.raises(Exception, match=r"cat\.jpg.*external_blob_prefixes"):
            repo.retrieve(events(*ids), features=["photo"]).to_arrow()
        declare(external_blob_prefixes=["me,dia"])
        offline = repo.retrieve(events(*ids), features=["photo"]).to_arrow().sort_by("id")
        repo.store.materialize(START, START + timedelta(hours=1))
        online = repo.store.get_online_features(["items:photo"], [{"id": n} for n in ids])
        assert offline["photo"].to_pylist() == online.to_dict()["photo"] == [photos[n] for n in ids]
