"""What the suites of each family of index share: whoever builds, changes and reads, all agree."""

import shutil

import lance
import pytest

import pennon

ENGINES = {"pennon": pennon, "pylance": lance}


def indexed_tables(rows, count, create_indices):
    """A fixture of three fragments, with rows deleted before the indices are built."""
    builds = [(builder, ids) for builder in ENGINES for ids in ("addresses", "stable ids")]

    @pytest.fixture(scope="module", params=builds, ids=", ".join)
    def indexed(request, tmp_path_factory):
        (builder, ids), path = request.param, tmp_path_factory.mktemp("indexed") / "table"
        options = {"max_rows_per_file": count // 3, "enable_stable_row_ids": ids != "addresses"}
        ds = ENGINES[builder].write_dataset(rows(range(count)), path, **options)
        ds.delete("id % 1000 = 7")
        create_indices(ds)
        return path

    return indexed


def upsert(ds, source, mode="auto"):
    merge = ds.merge_insert("id").when_matched_update_all()
    if mode == "auto":
        merge = merge.when_not_matched_insert_all()
    merge.write_mode(mode).execute(source)


def compact_first(ds):
    size = ds.get_fragments()[0].physical_rows
    ds.delete(f"id < {size // 5}")
    assert ds.optimize.compact_files(target_rows_per_fragment=size).fragments_removed == 1


def compactions(touch):
    """Changes that move rows. `touch` changes and adds some before all are compacted."""

    def compact_all(ds, **options):
        touch(ds)
        ds.optimize.compact_files(**options)

    def defer_twice(ds):
        if ds.has_stable_row_ids and isinstance(ds, lance.LanceDataset):
            return compact_first(ds)  # It refuses to defer.
        size = ds.get_fragments()[0].physical_rows * 6 // 5
        ds.delete("id % 5 = 1")
        ds.optimize.compact_files(defer_index_remap=True, target_rows_per_fragment=size)
        ds.delete("id % 5 = 2")
        compact_all(ds, defer_index_remap=True)

    def restore(ds):
        version = ds.version
        compact_all(ds)
        ds.checkout_version(version).restore()

    return {
        "compact the first": compact_first,
        "compact all": compact_all,
        "defer remapping": defer_twice,
        "restore": restore,
    }


def unindexed(engine, path):
    ds = engine.dataset(path)
    names = {index.name for index in ds.describe_indices()} - {"__lance_frag_reuse"}
    return {name: ds.stats.index_stats(name)["num_unindexed_rows"] for name in names}


def change_and_update(indexed, folder, changer, change, check, *, keeps_coverage, **optimize):
    """Checks a copy after one library's change, and after the other has updated its indices."""
    path = shutil.copytree(indexed, folder / "table")
    change(ENGINES[changer].dataset(path))
    check(path)
    assert unindexed(pennon, path) == unindexed(lance, path)
    if changer == "pennon" and keeps_coverage:
        assert set(unindexed(pennon, path).values()) == {0}

    (lance if changer == "pennon" else pennon).dataset(path).optimize.optimize_indices(**optimize)
    check(path)
    for engine in ENGINES.values():
        assert set(unindexed(engine, path).values()) == {0}
        engine.dataset(path).validate()
    return path
