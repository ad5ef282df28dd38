"""Versions, tags, restoring, cleanup and validation, beside pylance."""

import os
import shutil
import time
from datetime import datetime, timedelta

import lance
import pyarrow as pa
import pytest

import pennon
from pennon.errors import AlreadyExistsError, CorruptionError, NotFoundError

NOW = timedelta(0)
BOTH = pytest.mark.parametrize("writer", [pennon, lance], ids=["pennon", "pylance"])


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids(ds):
    return ds.to_table(columns=["id"])["id"].to_pylist()


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def numbers(ds):
    return [version["version"] for version in ds.versions()]


def five_versions(writer, folder, **options):
    writer.write_dataset(rows(1, 2, 3), folder, **options).delete("id = 1")
    writer.write_dataset(rows(4, 5), folder, mode="overwrite").delete("id = 4")
    writer.write_dataset(rows(6), folder, mode="append")
    return pennon.dataset(folder)


@BOTH
def test_versions_are_described_as_pylance_does(writer, tmp_path):
    ours, theirs = five_versions(writer, tmp_path), lance.dataset(tmp_path)
    for page in ({}, {"offset": 1, "limit": 2}, {"descending": True, "limit": 2}, {"offset": 9}):
        found, expected = ours.versions(**page), theirs.versions(**page)
        for mine, other in zip(found, expected, strict=True):
            assert abs(mine.pop("timestamp") - other.pop("timestamp")) <= timedelta(microseconds=2)
        assert found == expected
    assert (ours.count_versions(), ours.version_refs()) == (5, theirs.version_refs())
    assert ours.checkout_version(2).get_version() == ours.versions()[1]
    kinds = [type(theirs.read_transaction(n).operation).__name__ for n in range(1, 6)]
    assert kinds == ["Overwrite", "Delete", "Overwrite", "Delete", "Append"]


def test_asof_finds_the_version_of_a_moment(tmp_path):
    ds = five_versions(pennon, tmp_path)
    for version in ds.versions():
        moment = version["timestamp"]
        assert pennon.dataset(tmp_path, asof=moment).version == version["version"]
    assert pennon.dataset(tmp_path, asof=datetime.now()).version == 5
    with pytest.raises(ValueError, match="earlier than the first version"):
        pennon.dataset(tmp_path, asof="2001-01-01")


@BOTH
def test_tags_are_shared_with_pylance(writer, tmp_path):
    five_versions(pennon, tmp_path)
    other = lance if writer is pennon else pennon
    writer.dataset(tmp_path).tags.create("v1.0-rc_1", 2)
    writer.dataset(tmp_path, version=3).tags.create("own")
    assert ids(other.dataset(tmp_path, version="v1.0-rc_1")) == [2, 3]
    other.dataset(tmp_path).tags.update("v1.0-rc_1", 4)
    assert ids(writer.dataset(tmp_path, version="v1.0-rc_1")) == [5]
    ours, theirs = pennon.dataset(tmp_path).tags, lance.dataset(tmp_path).tags
    assert (ours.list(), ours.get_version("own")) == (theirs.list(), 3)
    assert ours.list_ordered("asc") == theirs.list_ordered("asc")
    ours.delete("own")
    assert list(theirs.list()) == ["v1.0-rc_1"]


@BOTH
def test_a_tag_may_have_any_letters(writer, tmp_path):
    five_versions(writer, tmp_path)
    writer.dataset(tmp_path).tags.create("été", 2)
    assert [engine.dataset(tmp_path, "été").version for engine in (pennon, lance)] == [2, 2]
    assert list(pennon.dataset(tmp_path).tags.list()) == ["été"]


def test_bad_tags_are_refused(tmp_path):
    tags = five_versions(pennon, tmp_path).tags
    tags.create("kept", 1)
    before = files(tmp_path)
    with pytest.raises(AlreadyExistsError, match="kept"):
        tags.create("kept", 2)
    for call in (
        lambda: tags.create("x", 9),
        lambda: tags.update("x", 1),
        lambda: tags.delete("x"),
    ):
        with pytest.raises(NotFoundError):
            call()
    for name in ("", "../up", "a/b", ".a", "a.", "a..b", "a.lock", "a b"):
        with pytest.raises(ValueError, match="cannot name a tag"):
            tags.create(name, 1)
    assert files(tmp_path) == before


@BOTH
def test_restore_never_gives_an_id_out_twice(writer, tmp_path):
    ds = five_versions(writer, tmp_path, enable_stable_row_ids=True).checkout_version(2)
    ds.restore()
    ds.insert(rows(7))
    theirs = lance.dataset(tmp_path)
    assert (theirs.version, [part.fragment_id for part in theirs.get_fragments()]) == (7, [0, 3])
    assert theirs.to_table(with_row_id=True).to_pydict() == {"id": [2, 3, 7], "_rowid": [1, 2, 6]}


def test_pylance_can_restore_a_version_of_pennons(tmp_path):
    five_versions(pennon, tmp_path)
    lance.dataset(tmp_path, version=2).restore()
    assert ids(pennon.dataset(tmp_path)) == [2, 3]
    pennon.dataset(tmp_path).validate()


@BOTH
@pytest.mark.parametrize(
    "policy",
    [{"older_than": NOW}, {"retain_versions": 3}, {"versions": [1, 3, 5]}, {}],
    ids=str,
)
def test_cleanup_removes_what_pylance_would(writer, policy, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ds = five_versions(writer, ours)
    shutil.copytree(ours, theirs)
    before = files(ours)
    planned = ds.cleanup_old_versions(**policy, dry_run=True)
    assert files(ours) == before
    stats = ds.cleanup_old_versions(**policy)
    expected = lance.dataset(theirs).cleanup_old_versions(**policy, delete_unverified=True)
    assert vars(planned) == vars(stats) == {name: getattr(expected, name) for name in vars(stats)}
    hint = {"_versions/latest_version_hint.json"}
    assert files(ours) - hint == files(theirs) - hint
    ds.validate()


def test_cleanup_stops_at_a_tag_unless_told_to_keep_it(tmp_path):
    ds = five_versions(pennon, tmp_path)
    ds.tags.create("audit", 2)
    with pytest.raises(OSError, match="audit"):
        ds.cleanup_old_versions(NOW)
    assert numbers(ds) == [1, 2, 3, 4, 5]
    ds.cleanup_old_versions(NOW, error_if_tagged_old_versions=False)
    assert (numbers(ds), ids(ds.checkout_version("audit"))) == ([2, 5], [2, 3])
    with pytest.raises(NotFoundError, match="no version 3"):
        ds.checkout_version(3)


def test_cleanup_spares_writes_in_flight_and_strangers(tmp_path):
    ds = five_versions(pennon, tmp_path)
    before = files(tmp_path)
    pennon.fragment.write_fragments(rows(8), tmp_path)
    strangers = ["notes.txt", "data/photo.jpg", "data/album/cover.blob", "_deletions/README"]
    for name in strangers:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    (abandoned,) = (old := files(tmp_path) - before) - set(strangers)
    for name in old:
        os.utime(tmp_path / name, (0, time.time() - 8 * 86400))
    in_flight = pennon.fragment.write_fragments(rows(7), tmp_path)
    ds.cleanup_old_versions(NOW)
    assert abandoned not in files(tmp_path) >= set(strangers)
    ds = pennon.LanceDataset.commit(tmp_path, pennon.LanceOperation.Append(in_flight), 5)
    assert ids(ds) == [5, 6, 7]


def test_cleanup_spares_what_branches_need(tmp_path):
    five_versions(pennon, tmp_path)
    branch = lance.dataset(tmp_path).create_branch("team/try", 2)
    branch = lance.write_dataset(rows(9), branch, mode="append")
    branch.create_branch("deeper")
    branch.tags.create("on-branch", ("team/try", 3))
    ds = pennon.dataset(tmp_path)
    ds.cleanup_old_versions(NOW, delete_unverified=True)
    assert numbers(ds) == [2, 5]
    for name in ("team/try", "deeper"):
        assert ids(lance.dataset(tmp_path).checkout_version((name, None))) == [2, 3, 9]
    assert ids(ds.checkout_version("on-branch")) == [2, 3, 9]


def test_a_clone_is_read_and_changed_without_touching_its_source(tmp_path):
    source, clone = tmp_path / "source", tmp_path / "clone"
    five_versions(pennon, source)
    lance.dataset(source).shallow_clone(str(clone), 2)
    before, ds = files(source), pennon.dataset(clone)
    assert ids(ds) == [2, 3]
    ds.delete("id = 2")
    ds.insert(rows(7))
    assert ids(lance.dataset(clone)) == [3, 7]
    ds.optimize.compact_files()
    ds.cleanup_old_versions(NOW, delete_unverified=True)
    assert (ids(lance.dataset(clone)), files(source)) == ([3, 7], before)


def test_cleanup_removes_replaced_indices_only(tmp_path):
    theirs = lance.write_dataset(rows(*range(100)), tmp_path)
    for _ in range(2):
        theirs.create_scalar_index("id", "BTREE", replace=True)
    assert pennon.dataset(tmp_path).cleanup_old_versions(NOW).index_files_removed > 0
    assert len(os.listdir(tmp_path / "_indices")) == 1
    assert lance.dataset(tmp_path).count_rows("id < 10") == 10


@pytest.mark.parametrize("v2_names", [False, True])
def test_a_stale_hint_never_hides_a_version(v2_names, tmp_path):
    lance.write_dataset(rows(0), tmp_path, enable_v2_manifest_paths=v2_names)
    ds = pennon.dataset(tmp_path)
    for number in range(110):
        ds.update_config({"number": str(number)})
    ds.tags.create("old", 105)
    hint = tmp_path / "_versions" / "latest_version_hint.json"
    assert hint.read_text() == '{"version":111}'
    hint.write_text('{"version":105}')
    assert pennon.dataset(tmp_path).version == 111
    time.sleep(0.02)  # File times advance in ticks.
    name = f"{2**64 - 1 - 106 if v2_names else 106}.manifest"
    (tmp_path / "_versions" / name).unlink()
    assert pennon.dataset(tmp_path).version == lance.dataset(tmp_path).version == 111


@BOTH
def test_validate_names_each_damaged_file_and_the_way_back(writer, tmp_path):
    ds = five_versions(writer, tmp_path)
    ds.validate()
    cut = tmp_path / "data" / lance.dataset(tmp_path).get_fragments()[-1].data_files()[0].path
    cut.write_bytes(cut.read_bytes()[:-1])
    (lost,) = (tmp_path / "_deletions").glob("1-*")
    lost.unlink()
    with pytest.raises(CorruptionError, match="newest intact version is 3") as raised:
        ds.validate()
    assert cut.name in str(raised.value) and lost.name in str(raised.value)
