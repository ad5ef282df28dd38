"""Whoever made a table chose its URIs, so a reader follows only those that it has allowed."""

import os
import pickle
import subprocess
import sys

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from blob_tables import ANYWHERE, KIB, MIB, contents, noise, table_of, trusting

import pennon

SECRET = b"the reader's own secret"
REFUSED = r"secret\.txt.*external_blob_prefixes"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret.txt").write_bytes(SECRET)
    return tmp_path / "secret.txt"


@pytest.fixture
def downloaded(path, secret):
    lance.write_dataset(table_of([b"own", secret.as_uri()], lance), path, **ANYWHERE)
    return pennon.dataset(path)


def holds_secret(folder):
    return any(SECRET in file.read_bytes() for file in folder.rglob("*") if file.is_file())


READS = [
    "contents(ds)",
    "ds.take_blobs('b', indices=[1])[0].read()",
    "ds.take_blobs('b', indices=[1])[0].size()",
    "ds.read_blob_ranges('b', [(1, 0, 3)], selector='indices')",
    "ds.to_table(blob_handling='all_binary')",
    "ds.take([1], blob_handling='all_binary')",
    "ds.get_fragments()[0].to_table(blob_handling='all_binary')",
    "ds.to_pandas()['b'][1].read()",
    "ds.to_pandas(blob_mode='bytes')",
    "pennon.write_dataset(ds, copy, external_blob_mode='ingest')",
    "contents(pennon.write_dataset(table_of(ds.take_blobs('b', indices=[1])), copy))",
    "contents(pennon.write_dataset(ds, copy))",
    "contents(pennon.write_dataset(ds, copy, **ANYWHERE))",
    "ds.optimize.compact_files(), ds.update({'id': 'id'}), contents(ds)",
    "ds.merge_insert('id').when_matched_update_all().execute(ds), contents(ds)",
    "ds.insert(ds, **ANYWHERE), ds.read_blobs('b', indices=[3])",
]


@pytest.mark.parametrize("read", READS)
def test_no_call_follows_a_uri_that_was_not_allowed(tmp_path, path, downloaded, read):
    names = {**globals(), "copy": tmp_path / "copy"}
    with pytest.raises(ValueError, match=REFUSED):
        eval(read, names | {"ds": downloaded})
    assert not holds_secret(path) and not holds_secret(tmp_path / "copy")


@pytest.mark.parametrize("spelling", ["file://{}", "file:{}", "file://localhost{}", "{}"])
def test_each_spelling_of_a_file_is_a_uri_and_a_prefix(path, secret, spelling):
    pennon.write_dataset(table_of([spelling.format(secret)]), path, **ANYWHERE)
    with pytest.raises(ValueError, match=REFUSED):
        contents(pennon.dataset(path))
    for allowed in secret, secret.parent:
        ds = pennon.dataset(f"file:{path}", external_blob_prefixes=[spelling.format(allowed)])
        assert contents(ds) == [SECRET]


def test_a_dataset_reads_what_it_has_just_written_and_no_more(tmp_path, path, downloaded):
    (tmp_path / "mine").write_bytes(b"mine")
    downloaded.insert(table_of([(tmp_path / "mine").as_uri()]), **ANYWHERE)
    downloaded.delete("id = 9")
    assert downloaded.read_blobs("b", indices=[2])[0][1] == b"mine"
    with pytest.raises(ValueError, match=REFUSED):
        downloaded.read_blobs("b", indices=[1])
    with pytest.raises(ValueError, match="external_blob_prefixes"):
        pennon.dataset(path).read_blobs("b", indices=[2])
    assert contents(pickle.loads(pickle.dumps(trusting(path)))) == [b"own", SECRET, b"mine"]


def test_the_tables_own_folder_is_open_but_leads_nowhere_else(tmp_path, path, secret):
    (path / "media").mkdir(parents=True)
    (path / "media" / "own").write_bytes(b"own")
    (path / "media" / "link").symlink_to(secret)
    (tmp_path / "table-2").mkdir()
    (tmp_path / "table-2" / "secret.txt").write_bytes(SECRET)
    tails = ["/media/own", "/media/link", "/../secret.txt", "/%2e%2e/secret.txt", "-2/secret.txt"]
    pennon.write_dataset(table_of([path.as_uri() + tail for tail in tails]), path, **ANYWHERE)
    ds = pennon.dataset(path)
    assert ds.read_blobs("b", indices=[0])[0][1] == b"own"
    for row in range(1, 5):
        with pytest.raises(ValueError, match=REFUSED):
            ds.read_blobs("b", indices=[row])


def test_a_base_path_of_the_tables_choosing_allows_nothing(tmp_path, path, secret):
    bases = [lance.DatasetBasePath(tmp_path.as_uri(), "home")]
    lance.write_dataset(table_of([secret.as_uri()], lance), path, initial_bases=bases)
    with pytest.raises(ValueError, match=REFUSED):
        contents(pennon.dataset(path))


def test_a_sidecar_that_is_a_link_is_not_followed_out(path, secret):
    lance.write_dataset(table_of([noise(5 * MIB)], lance), path)
    (sidecar,) = path.rglob("*.blob")
    os.truncate(secret, 5 * MIB)
    sidecar.unlink()
    sidecar.symlink_to(secret)
    with pytest.raises(ValueError, match=REFUSED):
        contents(pennon.dataset(path))


@pytest.mark.parametrize(
    "line",
    [
        "export table out/t.parquet",
        "export table out/t.arrow",
        "export table out/",
        "blob table b 1",
    ],
)
def test_the_command_follows_a_uri_only_where_allowed(tmp_path, downloaded, line):
    (tmp_path / "out").mkdir()

    def run(*more):
        command = [sys.executable, "-m", "pennon", *line.split(), *more]
        return subprocess.run(command, cwd=tmp_path, capture_output=True)

    refused = run()
    assert refused.returncode == 4 and b"secret.txt" in refused.stderr
    assert b"--external-blobs" in refused.stderr
    assert not refused.stdout and not list((tmp_path / "out").iterdir())
    allowed = run("--external-blobs", tmp_path)
    assert allowed.returncode == 0, allowed.stderr
    assert allowed.stdout == SECRET or list((tmp_path / "out").iterdir())


CHANGES = {
    "delete": lambda ds: ds.delete("b.size = 0"),
    "expression": lambda ds: ds.delete(pc.field("b", "size") < 1),
    "negated": lambda ds: ds.delete("NOT (b.size > 0)"),
    "update": lambda ds: (ds.update({"id": "-1"}, "b.size = 0"), ds.delete("id = -1")),
    "value": lambda ds: (ds.update({"id": "b.size"}), ds.delete("id = 0")),
    "merge": lambda ds: (
        ds.merge_insert("id").when_not_matched_by_source_delete("b.size = 0").execute([{"id": -1}])
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_never_takes_a_whole_external_file_for_empty(tmp_path, path, secret, change):
    (tmp_path / "empty").write_bytes(b"")
    some = [secret.as_uri(), b"", (tmp_path / "empty").as_uri(), None, noise(70 * KIB)]
    values = [*[b"x"] * 20_000, *some]
    pennon.write_dataset(table_of(values), path, max_rows_per_file=20_001, **ANYWHERE)
    with pytest.raises(ValueError, match=REFUSED):
        CHANGES[change](pennon.dataset(path))
    ds = trusting(path)
    assert ds.version == 1 and ds.count_rows("b.size = 0") == 3
    CHANGES[change](ds)
    assert contents(ds)[20_000:] == [SECRET, None, noise(70 * KIB)]


def test_a_change_that_sets_external_blobs_aside_needs_no_leave(downloaded):
    downloaded.delete("b.kind <> 3 AND b.size < 5")
    assert downloaded.to_table(["id"]) == pa.table({"id": [1]})


def test_a_condition_that_only_pyarrow_can_test_does_not_measure_external_files(path, downloaded):
    is_empty = pc.bit_wise_or(pc.field("b", "size"), pa.scalar(0, pa.uint64())) == 0
    with pytest.raises(ValueError, match="whole external files"):
        trusting(path).delete(is_empty)
    assert lance.dataset(path).count_rows() == 2


def test_the_commands_delete_sees_true_sizes(tmp_path, path, downloaded):
    command = [sys.executable, "-m", "pennon", "delete", path, "--where", "b.size < 5"]
    assert subprocess.run(command, capture_output=True).returncode == 4
    subprocess.run([*command, "--external-blobs", tmp_path], capture_output=True, check=True)
    assert contents(trusting(path)) == [SECRET]
