"""Branches, clones and dropping, beside pylance."""

import json
import os
import pickle
import shutil
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest
from servers import BUCKET, Proxy, s3_options, s3_server

import pennon
from pennon.errors import (
    AlreadyExistsError,
    CommitConflictError,
    CorruptionError,
    InvalidInputError,
    NotFoundError,
    PennonError,
    UnsupportedError,
)

NOW = timedelta(0)
LIBRARIES = [pennon, lance]
BOTH = pytest.mark.parametrize("maker", LIBRARIES, ids=["pennon", "pylance"])
drop = pennon.LanceDataset.drop


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids(ds, **options):
    return sorted(ds.to_table(columns=["id"], **options)["id"].to_pylist())


def numbers(ds):
    return [version["version"] for version in ds.versions()]


def contents(folder, but="tree"):
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith(but)}


def three_versions(library, uri, **options):
    ds = library.write_dataset(rows(1, 2), str(uri), **options)
    ds.insert(rows(3))
    ds.delete("id = 1")
    return ds


@BOTH
def test_each_library_follows_the_other_s_branches_and_tags(maker, tmp_path):
    main = three_versions(maker, tmp_path)
    trial = main.create_branch("team/é", 2)
    trial.insert(rows(4))
    trial.tags.create("tried")
    maker.write_dataset(rows(5), main.create_branch("team", "tried"), mode="append")
    main.create_branch("late", (None, None))
    main.branches.replace_metadata("team", {"by": "me"})
    main.tags.replace_metadata("tried", {"why": "ü"})
    ours, theirs = pennon.dataset(tmp_path), lance.dataset(tmp_path)
    assert ours.branches.list() == theirs.branches.list()
    assert ours.tags.list() == theirs.tags.list()
    for order in (None, "asc"):
        assert ours.branches.list_ordered(order) == theirs.branches.list_ordered(order)
    team = ours.branches.list()["team"]
    assert (team["parent_branch"], team["metadata"]) == ("team/é", {"by": "me"})
    assert [version for version, _ in team["branch_identifier"]] == [2, 3]
    assert ours.tags.get("tried")["metadata"] == {"why": "ü"}
    for library in LIBRARIES:
        team = library.dataset(tmp_path).checkout_version(("team", None))
        assert (numbers(team), ids(team)) == ([3, 4], [1, 2, 3, 4, 5])
        assert ids(team.checkout_version(3)) == ids(team.checkout_version("tried")) == [1, 2, 3, 4]
        assert ids(team.checkout_version(("main", None))) == [2, 3]
        assert ids(library.dataset(tmp_path, version="tried")) == [1, 2, 3, 4]
        bases = {(it.name, it.path, it.is_dataset_root) for it in team.base_paths().values()}
        assert bases == {(None, str(tmp_path), True), ("team/é", trial.uri, True)}
    revived = pickle.loads(pickle.dumps(ours.checkout_version(("team", 4))))
    assert (revived.uri, ids(revived)) == (f"{tmp_path}/tree/team", [1, 2, 3, 4, 5])
    for uri in (tmp_path, trial.uri):
        assert ids(pennon.dataset(uri, version=("team/é", 2))) == [1, 2, 3]
        assert ids(pennon.dataset(uri, version=(None, 1))) == [1, 2]
    record = theirs.checkout_version(("team", 3)).read_transaction(3).operation
    assert (record.is_shallow, record.ref_name, record.ref_version) == (True, "team/é", 3)
    ours.tags.update("tried", (None, 1))
    assert ids(theirs.checkout_version("tried")) == [1, 2]


def test_bad_names_and_references_leave_the_table_alone(tmp_path):
    ds = three_versions(pennon, tmp_path)
    ds.create_branch("a")
    before = contents(tmp_path, but="-")
    names = [
        "main",
        "/",
        "x/",
        "/x",
        "x//y",
        "x..y",
        "../x",
        "x/./y",
        "x\\y",
        "x.lock",
        "a/data",
        "a/_versions",
        "%41",
    ]
    for name in [*names, "", "a b", "x" * 212, "é" * 22]:
        for library in LIBRARIES:
            with pytest.raises(OSError, match=r"cannot name|itself|invalid"):
                library.dataset(tmp_path).create_branch(name)
    with pytest.raises(AlreadyExistsError, match="already has a branch"):
        ds.create_branch("a", 1)
    for missing in [("b", None), ("a", 2), 9, "tag"]:
        with pytest.raises(NotFoundError):
            ds.create_branch("c", missing)
    for malformed in [(1, 2), ("a",), ("a", "b"), 1.5]:
        with pytest.raises(TypeError):
            ds.checkout_version(malformed)
    for call in (ds.branches.delete, lambda name: ds.branches.replace_metadata(name, {})):
        with pytest.raises(NotFoundError, match="no branch"):
            call("A")
        with pytest.raises(InvalidInputError):
            call("..")
    assert contents(tmp_path, but="-") == before


@BOTH
def test_a_branch_is_deleted_only_when_nothing_needs_it(maker, tmp_path):
    main = three_versions(maker, tmp_path)
    before, outer = contents(tmp_path), main.create_branch("a")
    outer.insert(rows(4))
    main.create_branch("a/b").insert(rows(5))
    outer.create_branch("child")
    outer.tags.create("kept")
    ds = pennon.dataset(tmp_path)
    for user, release in [("child", ds.branches.delete), ("kept", ds.tags.delete)]:
        with pytest.raises(CommitConflictError, match=user):
            ds.branches.delete("a")
        release(user)
    stale = ds.checkout_version(("a", None))
    ds.branches.delete("a")
    assert os.listdir(tmp_path / "tree" / "a") == ["b"]
    assert ids(lance.dataset(tmp_path).checkout_version(("a/b", None))) == [2, 3, 5]
    assert ids(ds.create_branch("a", 1)) == [1, 2]
    for change in (lambda: stale.insert(rows(6)), lambda: stale.create_branch("c")):
        with pytest.raises(PennonError):
            change()
    (tmp_path / "_refs" / "branches" / "a.json").unlink()
    with pytest.raises(AlreadyExistsError, match="cut short"):
        ds.create_branch("a")
    for name in ("a", "a/b"):
        ds.branches.delete(name)
    assert contents(tmp_path, but="-") == before


def test_branches_of_older_writers_are_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = three_versions(lance, "./t")
    theirs.create_branch("a").insert(rows(4))
    theirs.create_branch("x").insert(rows(5))
    refs, tree = tmp_path / "t" / "_refs" / "branches", tmp_path / "t" / "tree"
    without_id = {k: v for k, v in json.loads((refs / "a.json").read_text()).items() if k[0] != "i"}
    (refs / "a.json").write_text(json.dumps(without_id))
    assert pennon.dataset("t").branches.list() == theirs.branches.list()
    (tree / "a" / "_indices").mkdir()
    (tree / "x").rename(tree / "a" / "_indices" / "x")
    (refs / "x.json").rename(refs / "a%2F_indices%2Fx.json")
    monkeypatch.chdir(tree)  # Their bases are relative to where they were made.
    ds = pennon.dataset(tmp_path / "t", version=("a", None))
    assert ids(ds) == ids(lance.dataset(ds.shallow_clone(tmp_path / "c").uri)) == [2, 3, 4]
    drop(tmp_path / "c")
    inner = contents(tree / "a" / "_indices")
    ds.cleanup_old_versions(NOW, delete_unverified=True)
    ds.branches.delete("a")
    assert contents(tree / "a" / "_indices") == inner != {}


def body(id):
    return bytes([id % 251]) * [0, 5, 50, 500][id % 4]


def media(numbers, managed=False):
    field = lance.blob_field("body", inline_size_threshold=10, dedicated_size_threshold=100)
    vectors = pa.array([[id, id % 7, 1, 0] for id in numbers], pa.list_(pa.float32(), 4))
    columns = {
        "id": pa.array(numbers, pa.int64()),
        "text": pa.array([f"word{id % 50} common" for id in numbers]),
        "vector": vectors,
    }
    schema = pa.schema([*pa.table(columns).schema, field])
    schema = schema.with_metadata({"lance.blob.managed": "true"}) if managed else schema
    return pa.table([*columns.values(), lance.blob_array(map(body, numbers))], schema)


def indexed_media(maker, uri, managed, stable):
    options = {"max_rows_per_file": 1100, "enable_stable_row_ids": stable}
    data = media(range(1500), managed)
    # Few enough of them have files of their own.
    data = data.filter(pa.array(id % 4 < 3 or id < 20 for id in range(1500)))
    ds = (lance if managed else maker).write_dataset(data, uri, **options)
    ds = maker.dataset(uri)
    ds.delete("id % 100 = 1")
    ds.create_scalar_index("id", "BTREE")
    ds.create_scalar_index("text", "INVERTED")
    ds.create_index("vector", "IVF_FLAT", num_partitions=2)
    return ds, {id for id in data["id"].to_pylist() if id % 100 != 1}


def check_media(uri, due):
    for library in LIBRARIES:
        ds = library.dataset(uri)
        order = ds.to_table(columns=["id"])["id"].to_pylist()
        assert sorted(order) == sorted(due)
        assert ids(ds, filter="id < 9") == sorted(id for id in due if id < 9)
        assert ids(ds, full_text_query="word2") == sorted(id for id in due if id % 50 == 2)
        near = {"column": "vector", "q": [700, 0, 1, 0], "k": 1, "nprobes": 2}
        assert ids(ds, nearest=near) == [700]
        some = [at for at, id in enumerate(order) if id < 20 or id > 1490]
        blobs = [blob for _, blob in ds.read_blobs("body", indices=some)]
        assert blobs == [body(order[at]) for at in some]


@pytest.mark.parametrize(
    ("maker", "kind", "managed", "stable"),
    [
        (pennon, "branch", False, True),
        (pennon, "branch", True, False),
        (pennon, "clone", False, False),
        (lance, "branch", False, False),
        (lance, "clone", True, True),
    ],
)
def test_every_change_stays_out_of_the_parent(maker, kind, managed, stable, tmp_path):
    home, copy = tmp_path / "t", tmp_path / "copy"
    parent, due = indexed_media(maker, home, managed, stable)
    if kind == "branch":
        uri = parent.create_branch("a").create_branch("b").uri
    else:
        uri = parent.shallow_clone(str(tmp_path / "clone"), parent.version).uri
    before, ds = contents(home, but="tree/b"), pennon.dataset(uri)
    first, original = ds.version, set(due)
    check_media(uri, due)
    ds.insert(media([1500, 1503]))
    ds.delete("id = 2")
    ds.update({"text": "text || ' again'"}, "id IN (3, 6)")
    upsert = ds.merge_insert("id").when_matched_update_all()
    upsert.when_not_matched_insert_all().execute(media([7, 1502]))
    ds.merge_insert("id").when_matched_update_all().execute(media([10, 11]).select(["id", "text"]))
    ds.add_columns({"twice": "id * 2"})
    ds.alter_columns({"path": "twice", "data_type": pa.int32()})
    ds.drop_columns(["twice"])
    ds.optimize.optimize_indices(num_indices_to_merge=2)
    due = due - {2} | {1500, 1502, 1503}
    check_media(uri, due)
    ds.optimize.compact_files()
    ds.create_scalar_index("id", "ZONEMAP", name="zones")
    compacted = ds.version
    ds.checkout_version(first).restore()
    check_media(uri, original)
    ds.checkout_version(compacted).restore()
    ds.cleanup_old_versions(NOW, delete_unverified=True)
    check_media(uri, due)
    ds.validate()
    assert contents(home, but="tree/b") == before

    ds.checkout_latest()
    ds.deep_clone(copy)
    shutil.rmtree(home)
    shutil.rmtree(uri, ignore_errors=True)
    pennon.dataset(copy).cleanup_old_versions(NOW, delete_unverified=True)
    lance.dataset(copy).cleanup_old_versions(NOW, delete_unverified=True)
    check_media(copy, due)


@pytest.mark.parametrize(("maker", "managed"), [(pennon, False), (lance, True)])
def test_a_deep_clone_has_all_that_came_through_bases(maker, managed, tmp_path):
    ds, due = indexed_media(maker, tmp_path / "t", managed, stable=True)
    ds.create_branch("a").insert(media([1503], managed))
    source = pennon.dataset(tmp_path / "t")
    clone = source.deep_clone(tmp_path / "made", ("a", None), default_scan_options={"limit": 1})
    assert (clone.version, clone.to_table().num_rows, clone.base_paths()) == (6, 1, {})
    assert source.tags.list() == clone.branches.list() == {}
    drop(tmp_path / "t")
    check_media((tmp_path / "made").rename(tmp_path / "moved"), due | {1503})
    assert not lance.dataset(tmp_path / "moved").read_transaction(6).operation.is_shallow
    pennon.dataset(tmp_path / "moved").validate()


def test_external_blobs_stay_references(tmp_path):
    home, outside = tmp_path / "t", tmp_path / "outside"
    for folder in (home, outside):
        folder.mkdir()
        (folder / "file").write_bytes(folder.name.encode())
    blobs = lance.blob_array([(folder / "file").as_uri() for folder in (home, outside)])
    options = {"initial_bases": [lance.DatasetBasePath(str(outside), name="files")]}
    data = pa.table([blobs], pa.schema([lance.blob_field("body")]))
    lance.write_dataset(data, home, allow_external_blob_outside_bases=True, **options)
    ds = pennon.dataset(home, external_blob_prefixes=[outside])
    made = [ds.create_branch("a"), ds.shallow_clone(tmp_path / "s"), ds.deep_clone(tmp_path / "d")]
    for other in [*made, *(lance.dataset(it.uri) for it in made)]:
        assert [blob.read() for blob in other.take_blobs("body", indices=[0, 1])] == [
            b"t",
            b"outside",
        ]
    with pytest.raises(InvalidInputError, match="outside the table's folder"):
        pennon.dataset(tmp_path / "d").read_blobs("body", indices=[0])


def test_a_clone_that_fails_leaves_nothing(tmp_path):
    home, target = tmp_path / "t", tmp_path / "clone"
    ds = pennon.write_dataset(media(range(8)), home, max_rows_per_file=4)
    other = three_versions(pennon, tmp_path / "other")
    before = contents(tmp_path, but="-")
    for clone in (ds.shallow_clone, ds.deep_clone):
        with pytest.raises(AlreadyExistsError):
            clone(other.uri)
        with pytest.raises(InvalidInputError, match="among the files"):
            clone(home / "data" / "inner")
        with pytest.raises(TypeError, match="colour"):
            clone(target, colour="red")
    assert contents(tmp_path, but="-") == before
    sidecar, secret = next(home.glob("data/*/*.blob")), tmp_path / "secret"
    sidecar.rename(secret)
    sidecar.symlink_to(secret)
    with pytest.raises(InvalidInputError, match="the link"):
        ds.deep_clone(target)
    secret.rename(sidecar)
    data = next(home.glob("data/*.lance"))
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(CorruptionError, match=data.name):
        ds.deep_clone(target)
    assert contents(target) == {}


@BOTH
def test_a_shallow_clone_keeps_its_source_until_it_is_dropped(maker, tmp_path):
    home, first, second = tmp_path / "t", tmp_path / "first", tmp_path / "second"
    three_versions(maker, home).create_branch("a", 1).insert(rows(4))
    source = pennon.dataset(home)
    source.shallow_clone(first, ("a", None)).shallow_clone(second)
    (tag,) = source.tags.list().values()
    assert (tag["branch"], tag["version"], *tag["metadata"].values()) == ("a", 2, str(first))
    for uri in (home / "tree" / "a", first, home):
        pennon.write_dataset(rows(9), uri, mode="overwrite").cleanup_old_versions(NOW)
        lance.dataset(uri).cleanup_old_versions(NOW, error_if_tagged_old_versions=False)
    assert ids(lance.dataset(second)) == ids(pennon.dataset(second)) == [1, 2, 4]
    with pytest.raises(CommitConflictError, match="first"):
        source.branches.delete("a")
    for uri, clone in [(home, "first"), (first, "second")]:
        with pytest.raises(InvalidInputError, match=f"clone .*{clone} reads"):
            drop(uri)
    drop(second)
    drop(first)
    assert source.tags.list() == {}
    shutil.rmtree(source.shallow_clone(first, (None, None)).uri)
    drop(home)
    assert os.listdir(tmp_path) == []


@BOTH
def test_only_a_table_is_dropped(maker, tmp_path):
    home = tmp_path / "lake" / "t"
    three_versions(maker, home).create_branch("a")
    three_versions(maker, home / "inner" / "u")
    (home / "notes.txt").write_text("mine")
    (tmp_path / "fake" / "_versions").mkdir(parents=True)
    (tmp_path / "fake" / "_versions" / "1.manifest").write_text("not one")
    before = contents(tmp_path, but="-")
    for path, why in {
        "lake": "not a table",
        "fake": "not a table",
        "lake/t/data": "not a table",
        "lake/t/tree/a": "the branch",
        "lake/t": "another table, inner/u",
    }.items():
        with pytest.raises(ValueError, match=why):
            drop(tmp_path / path, ignore_not_found=True)
    with pytest.raises(NotFoundError):
        drop(tmp_path / "lake" / "tt")
    drop(tmp_path / "lake" / "tt", ignore_not_found=True)
    assert contents(tmp_path, but="-") == before
    drop(home / "inner" / "u")
    (tmp_path / "link").symlink_to(home)
    drop(tmp_path / "link")
    assert (sorted(os.listdir(tmp_path)), os.listdir(tmp_path / "lake")) == (["fake", "lake"], [])


def test_on_s3(tmp_path):
    with s3_server() as port, Proxy(port) as proxy:
        options, uri = s3_options(proxy.port), f"s3://{BUCKET}/a table"
        opened = lambda library, uri: library.dataset(uri, storage_options=options)  # noqa: E731
        local = pennon.write_dataset(media(range(8)), tmp_path / "t")
        local.create_scalar_index("id", "BTREE")
        with pytest.raises(UnsupportedError, match="make a deep one"):
            local.shallow_clone(uri, storage_options=options)
        ds = local.deep_clone(uri, storage_options=options)
        ds.create_branch("é/a").delete("id = 0")
        opened(lance, uri).create_branch("é", ("é/a", None)).delete("id = 1")
        assert ds.branches.list() == opened(lance, uri).branches.list()
        clone = ds.shallow_clone(uri + "2", ("é", None))
        pennon.write_dataset(rows(0), ds, mode="overwrite").cleanup_old_versions(NOW)
        for found in (pickle.loads(pickle.dumps(clone)), opened(lance, clone.uri)):
            assert ids(found, filter="id < 4") == [2, 3]
            assert found.take_blobs("body", indices=[1])[0].read() == body(3)
        assert ids(clone.deep_clone(tmp_path / "back")) == list(range(2, 8))

        denied = (403, b"<Error><Code>AccessDenied</Code></Error>")
        proxy.fault = lambda it: denied if it.method == "PUT" and "_refs" in it.path else None
        with pytest.warns(UserWarning, match="could not be tagged"):
            assert ids(ds.shallow_clone(tmp_path / "reader")) == list(range(8))
        proxy.fault = lambda request: None

        drop(clone.uri, options)
        ds.branches.delete("é")
        assert ids(opened(lance, uri).checkout_version(("é/a", None))) == list(range(1, 8))
        with pytest.raises(ValueError, match="not a table"):
            drop(f"s3://{BUCKET}", options)
        drop(uri, options)
        with pytest.raises(NotFoundError):
            drop(f"s3://{BUCKET}", options)


def test_a_namespace_drops_no_table_that_a_clone_reads(tmp_path):
    client = pennon.namespace.connect("dir", {"root": str(tmp_path)})
    source = pennon.write_dataset({"id": [1, 2]}, namespace_client=client, table_id=["source"])
    clone = source.shallow_clone(client.declare_table(["clone"]).location, 1)
    with pytest.raises(pennon.errors.PennonError, match="shallow clone"):
        client.drop_table(["source"])
    assert lance.dataset(clone.uri).to_table()["id"].to_pylist() == [1, 2]
    client.drop_table(["clone"])
    assert source.tags.list() == {}
    client.drop_table(["source"])
    assert client.list_tables([]).tables == []


@pytest.mark.parametrize("stable", [False, True])
def test_a_large_table_is_branched_and_cloned(tmp_path, stable):
    rng, count = np.random.default_rng(5), 210_000
    words = pa.array([rng.bytes(n).hex() for n in rng.integers(1, 150, 5000)])
    data = pa.table({"id": np.arange(count), "n": rng.integers(100, size=count)})
    data = data.append_column("text", words.take(rng.integers(len(words), size=count)))
    options = {"max_rows_per_file": 70_000, "enable_stable_row_ids": stable}
    main = pennon.write_dataset(data[:200_000], tmp_path / "t", **options)
    main.delete("n < 10")
    branch = main.create_branch("trial")
    branch.delete("n >= 80")
    branch.insert(data[200_000:])
    shallow = branch.shallow_clone(tmp_path / "shallow", ("trial", None))
    deep = branch.deep_clone(tmp_path / "deep", ("trial", None))
    shallow.delete("n = 50")
    shallow.optimize.compact_files()
    main.delete("id % 2 = 0")
    main.optimize.compact_files()
    for ds in (main, branch, shallow):
        ds.cleanup_old_versions(NOW, error_if_tagged_old_versions=False)

    id, n = data["id"].to_numpy(), data["n"].to_numpy()
    tried = (id >= 200_000) | ((n >= 10) & (n < 80))
    for library in LIBRARIES:
        for ds, kept in [
            (library.dataset(main.uri), (id < 200_000) & (n >= 10) & (id % 2 == 1)),
            (library.dataset(main.uri).checkout_version(("trial", None)), tried),
            (library.dataset(deep.uri), tried),
            (library.dataset(shallow.uri), tried & (n != 50)),
        ]:
            picks = rng.integers(kept.sum(), size=300)
            assert ds.to_table() == data.filter(kept)
            assert ds.take(picks) == data.filter(kept).take(picks)
