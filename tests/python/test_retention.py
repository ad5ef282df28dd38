"""Thinning, expiring, explaining, and the cleanup that a table's config asks for."""

import json
import random
import shutil
import time
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from manifests import extend_manifest, field

import pennon

ROW = pa.table({"id": [1]})
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
RULES = [
    {"type": "keep_one", "per_interval": "6h", "older_than": "2days"},
    {"type": "keep_one", "per_interval": "1day", "older_than": "5days"},
    {"type": "remove_all", "older_than": "1week 1day"},
]


def numbers(ds):
    return [version["version"] for version in ds.versions()]


def configure(ds, **settings):
    ds.update_config({f"lance.auto_cleanup.{key}": str(value) for key, value in settings.items()})


@pytest.fixture(scope="module")
def ten_days(tmp_path_factory):
    folder, ages = tmp_path_factory.mktemp("old"), random.Random(0).sample(range(240), 60)
    for hours in sorted(ages, reverse=True):
        lance.write_dataset(ROW, folder, mode="overwrite")
        extend_manifest(folder, field(7, field(1, int(time.time()) - hours * 3600 - 1800)))
    lance.write_dataset(ROW, folder, mode="overwrite")
    return folder


@pytest.fixture
def twins(ten_days, tmp_path):
    copy = lambda library: shutil.copytree(ten_days, tmp_path / library.__name__)  # noqa: E731
    return {library: library.dataset(copy(library)) for library in (pennon, lance)}


@pytest.mark.parametrize(
    "options",
    [
        lambda of: {"keep_one": of.KeepOne(DAY)},
        lambda of: {"keep_one": of.KeepOne(DAY, 3 * DAY), "older_than": 7 * DAY},
        lambda of: {"keep_one": of.KeepOne(DAY), "retain_versions": 40, "delete_rate_limit": 900},
        lambda of: {
            "policy": of.CleanupPolicy(
                [of.KeepOne(6 * HOUR), of.KeepOne(DAY, 5 * DAY), of.RemoveAll(8 * DAY)]
            )
        },
    ],
)
def test_rules_leave_the_versions_that_pylance_leaves(options, twins):
    ours, theirs = twins.values()
    plan = ours.explain_cleanup_old_versions(include_files=True, **options(pennon))
    due = theirs.explain_cleanup_old_versions(include_files=True, **options(lance))
    shown = lambda file: (file.path.split("/")[-1], file.kind, file.unverified, file.size_bytes)  # noqa: E731
    assert sorted(map(shown, plan.candidate_files)) == sorted(map(shown, due.candidate_files))
    assert ours.cleanup_old_versions(**options(pennon)) == plan.stats
    theirs.cleanup_old_versions(**options(lance))
    assert numbers(ours) == numbers(theirs) != list(range(1, 62))


@pytest.mark.parametrize(
    "settings",
    [
        {"interval": 2, "older_than": "3days 12h"},
        {"interval": 2, "older_than": "1h", "retain_versions": 9, "delete_rate_limit": 10000},
        {"policy_interval": 2, "keep_one.per_interval": "1day"},
        {"policy_interval": 2, "policy": json.dumps({"rules": RULES})},
    ],
)
def test_a_config_leaves_the_versions_that_pylance_leaves(settings, twins):
    for ds in twins.values():
        ds.tags.create("old", 3)
        configure(ds, **settings)
        ds.insert(ROW)
        ds.delete("id = 1")
    ours, theirs = twins.values()
    assert numbers(ours) == numbers(theirs) != list(range(1, 65))


@pytest.mark.parametrize("library", [pennon, lance])
@pytest.mark.parametrize(("tags", "forks"), [([4], []), ([], [4]), ([4], [3]), ([2, 7], [])])
def test_thinning_keeps_a_version_beside_those_that_are_pinned(library, tags, forks, tmp_path):
    midnight = (int(time.time()) // 86400 - 10) * 86400
    for hours in 1, 2, 3, 4, 25, 26, 27:
        lance.write_dataset(ROW, tmp_path, mode="overwrite")
        extend_manifest(tmp_path, field(7, field(1, midnight + hours * 3600)))
    ds, rule = library.write_dataset(ROW, tmp_path, mode="overwrite"), library.KeepOne(DAY)
    for version in forks:
        ds.create_branch(f"b{version}", version)
    for version in tags:
        ds.tags.create(f"t{version}", version)
        with pytest.raises((ValueError, OSError), match="tag"):
            ds.cleanup_old_versions(keep_one=rule)
    ds.cleanup_old_versions(keep_one=rule, error_if_tagged_old_versions=False)
    pinned = {*tags, *forks}
    assert set(numbers(ds)) == {*pinned, max({1, 2, 3, 4} - pinned), max({5, 6, 7} - pinned), 8}


def test_bad_rules_remove_nothing(twins):
    ds = twins[pennon]
    keep, remove, policy = pennon.KeepOne, pennon.RemoveAll, pennon.CleanupPolicy
    for options in [
        {"keep_one": keep(DAY, DAY)},
        {"keep_one": keep(timedelta(0))},
        {"keep_one": keep(DAY), "older_than": DAY},
        {"policy": policy([])},
        {"policy": policy([remove(DAY), keep(DAY)])},
        {"policy": policy([keep(DAY, 4 * DAY), keep(DAY, 3 * DAY)])},
        {"policy": policy(), "older_than": DAY},
        {"delete_rate_limit": 0},
    ]:
        with pytest.raises(ValueError):
            ds.cleanup_old_versions(**options)
    for settings in [
        {"interval": 1},
        {"older_than": "0s"},
        {"interval": "often", "older_than": "0s"},
        {"interval": 1, "older_than": "soon", "retain_versions": 1},
        {"interval": 1, "older_than": "0s", "retain_versions": "some"},
        {"interval": 1, "older_than": "0s", "retain_versions": 0},
        {"interval": 1, "older_than": "0s", "policy_interval": 1},
        {"policy_interval": 1, "policy": '{"rules": [{"type": "new", "older_than": "0s"}]}'},
    ]:
        ds.update_config({}, replace=True)
        configure(ds, **settings)
    assert numbers(ds) == list(range(1, ds.version + 1))


def test_expiry_takes_manifests_only(twins, tmp_path):
    ds = twins[pennon]
    ds.tags.create("old", 2)
    ds.create_branch("a", 3).create_branch("b")
    assert ds.expire_versions().versions_removed == 0
    with pytest.raises(ValueError, match="old"):
        ds.expire_versions(before_version=6)
    stats = ds.expire_versions(before_version=6, error_if_tagged_old_versions=False)
    assert (stats.versions_removed, stats.versions_retained, numbers(ds)[:3]) == (3, 58, [2, 3, 6])
    ds.tags.delete("old")
    forks = ds.explain_cleanup_old_versions(DAY).referenced_branches
    assert forks == [pennon.CleanupReferencedBranch(name, 3, True) for name in "ab"]
    days = {it["version"]: it["timestamp"].timestamp() // 86400 for it in ds.versions()}
    last_of_day = {day: version for version, day in days.items() if version < 50}
    ds.expire_versions(before_version=50, keep_one_per=DAY)
    assert set(numbers(ds)) == {3, *last_of_day.values(), *range(50, 62)}
    assert len(list((tmp_path / "pennon" / "data").iterdir())) == 61


def test_every_kind_of_commit_cleans_up_when_it_is_due(tmp_path):
    ds = pennon.write_dataset(ROW, tmp_path)
    ds.optimize.enable_auto_cleanup({"interval": 1, "older_than_seconds": 0})
    for change in [
        lambda: ds.insert(ROW),
        lambda: pennon.write_dataset(ROW, tmp_path, mode="append"),
        lambda: ds.update({"id": "id + 1"}),
        lambda: ds.merge_insert("id").when_not_matched_insert_all().execute(ROW),
        lambda: ds.delete("id = 1"),
        lambda: ds.add_columns({"more": "id"}),
        lambda: ds.insert(ROW),
        lambda: ds.optimize.compact_files(),
        lambda: ds.create_scalar_index("id", "BTREE"),
        lambda: ds.checkout_version(ds.version - 1).restore(),
    ]:
        before = ds.version
        change()
        ds.checkout_latest()
        assert numbers(ds) == [before, before + 1]
    branch = ds.create_branch("a")
    fork = ds.version
    ds.optimize.disable_auto_cleanup()
    for _ in range(3):
        ds.insert(ROW)
        branch.insert(ROW)
    assert (numbers(ds), ds.config()) == (list(range(fork - 1, fork + 5)), {})
    assert numbers(branch) == [fork + 2, fork + 3]
    assert lance.dataset(branch.uri).to_table().num_rows == 7


@pytest.mark.parametrize("cascade", ["true", "false"])
def test_a_cleanup_goes_on_to_branches_only_if_asked(cascade, tmp_path):
    ds = pennon.write_dataset(ROW, tmp_path)
    branch = ds.create_branch("a")
    configure(branch, interval=100, retain_versions=3)
    for _ in range(3):
        branch.insert(ROW)
    configure(ds, interval=1, retain_versions=1, referenced_branch=cascade)
    assert numbers(branch) == ([3, 4, 5] if cascade == "true" else [1, 2, 3, 4, 5])
