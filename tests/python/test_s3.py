"""Tables on S3: against moto on loopback, through a proxy that fails on command."""

import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import boto3
import lance.namespace
import numpy as np
import pyarrow as pa
import pytest
import text_cases
import vector_cases
from servers import BUCKET, SECRET, Proxy, s3_options, s3_server

import pennon
from pennon.errors import NotFoundError, PennonError, UnconfirmedCommitError


@pytest.fixture(scope="module")
def port():
    with s3_server() as port:
        yield port


@pytest.fixture
def proxy(port):
    with Proxy(port) as proxy:
        yield proxy


@pytest.fixture
def options(proxy):
    return s3_options(proxy.port)


@pytest.fixture
def uri():
    return f"s3://{BUCKET}/{uuid.uuid4().hex}.lance"


def rows(start, stop):
    return pa.table({"id": range(start, stop), "text": [f"row {n}" for n in range(start, stop)]})


def ids(uri, options, library=pennon):
    return sorted(library.dataset(uri, storage_options=options).to_table()["id"].to_pylist())


@pytest.mark.parametrize(("writer", "reader"), [(pennon, lance), (lance, pennon)])
def test_each_library_reads_what_the_other_wrote_and_changed(writer, reader, uri, options):
    uri = uri.replace(".lance", " é+%25.lance")
    writer.write_dataset(rows(0, 100), uri, storage_options=options, max_rows_per_file=40)
    table = writer.write_dataset(rows(100, 120), uri, mode="append", storage_options=options)
    table.delete("id < 10")
    table.tags.create("first", 1)
    read = reader.dataset(uri, storage_options=options)
    assert read.to_table() == rows(10, 120)
    assert read.take([105, 0])["id"].to_pylist() == [115, 10]
    assert read.checkout_version("first").count_rows() == 100


def test_compaction_and_cleanup_keep_the_rows(uri, options):
    table = pennon.write_dataset(rows(0, 30), uri, storage_options=options, max_rows_per_file=10)
    table.update({"text": "'new'"}, "id = 3")
    table.optimize.compact_files()
    assert table.cleanup_old_versions(retain_versions=1).old_versions >= 2
    table.validate()
    assert len(table.versions()) == 1
    assert ids(uri, options, lance) == list(range(30))


def test_blobs_of_every_kind(uri, options):
    payloads = [b"hi", os.urandom(200 << 10), os.urandom(5 << 20), None]
    schema = pa.schema([pennon.blob_field("payload")])
    data = pa.table([pennon.blob_array(payloads)], schema)
    pennon.write_dataset(data, uri, storage_options=options)
    for library in pennon, lance:
        table = library.dataset(uri, storage_options=options)
        assert [d and d["kind"] for d in table.to_table()["payload"].to_pylist()] == [0, 1, 2, None]
        assert [blob.read() for blob in table.take_blobs("payload", indices=[2, 0, 1])] == [
            payloads[n] for n in (2, 0, 1)
        ]


def test_racing_writers_of_both_libraries_all_land(uri, options):
    pennon.write_dataset(rows(0, 1), uri, storage_options=options)

    def append(n):
        library = lance if n % 4 == 0 else pennon
        library.write_dataset(rows(n, n + 1), uri, mode="append", storage_options=options)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(1, 13)))
    assert ids(uri, options) == ids(uri, options, lance) == list(range(13))


@pytest.mark.parametrize("fault", [(503, b""), "drop", "lose", "mask", "cut"], ids=str)
def test_every_request_may_fail_once(fault, uri, options, proxy):
    seen = set()

    def first_time(request):
        key = (request.method, request.path, request.headers.get("range", "").split("-")[-1])
        return key not in seen and not seen.add(key)

    pennon.write_dataset(rows(0, 5), uri, storage_options=options)
    hit = proxy.fail(fault, first_time, times=1000)
    pennon.write_dataset(rows(5, 9), uri, mode="append", storage_options=options)
    pennon.dataset(uri, storage_options=options).cleanup_old_versions(retain_versions=1)
    seen.clear()
    assert ids(uri, options) == list(range(9))
    assert any(request.is_commit for request in hit)


@pytest.mark.parametrize("fault", ["lose", "mask"])
def test_a_lost_commit_answer_appends_once_even_if_a_rival_follows(
    fault, uri, options, proxy, port
):
    pennon.write_dataset(rows(0, 1), uri, storage_options=options)
    lost = []

    def choose(request):
        if request.is_commit and not lost:
            lost.append(request)
            return fault
        if len(lost) == 1 and request.path == lost[0].path:
            lost.append(request)
            lance.write_dataset(rows(2, 3), uri, mode="append", storage_options=s3_options(port))
        return None

    proxy.fault = choose
    assert (
        pennon.write_dataset(rows(1, 2), uri, mode="append", storage_options=options).version == 2
    )
    assert lost[0].headers["if-none-match"] == "*"
    assert ids(uri, options) == [0, 1, 2]


def test_a_commit_that_cannot_be_checked_says_so_and_keeps_its_files(uri, proxy, port):
    options = s3_options(proxy.port, client_max_retries="0")
    pennon.write_dataset(rows(0, 1), uri, storage_options=options)

    def outage_from_the_commit_on(request):
        if request.is_commit:
            proxy.fault = lambda request: (503, b"") if request.method == "GET" else None
            return "lose"
        return None

    proxy.fault = outage_from_the_commit_on
    with pytest.raises(UnconfirmedCommitError):
        pennon.write_dataset(rows(1, 2), uri, mode="append", storage_options=options)
    assert ids(uri, s3_options(port)) == [0, 1]


def noise(megabytes):
    values = np.random.default_rng(0).integers(0, 2**64, megabytes << 17, dtype=np.uint64)
    return pa.table({"id": values})


def test_a_large_file_goes_up_in_parts_and_survives_a_lost_completion(uri, options, proxy):
    hit = proxy.fail(
        "lose", lambda request: request.method == "POST" and "uploadId" in request.path
    )
    data = noise(18)
    table = pennon.write_dataset(data, uri, storage_options=options, max_rows_per_file=len(data))
    assert table.to_table() == data
    parts = [len(request.body) for request in proxy.requests if "partNumber" in request.path]
    assert hit and len(parts) == 3 and max(parts) == 8 << 20


def test_a_failed_upload_is_aborted(uri, options, proxy):
    proxy.fail((400, b""), lambda request: "partNumber=2" in request.path)
    with pytest.raises(PennonError, match="400"):
        pennon.write_dataset(noise(10), uri, storage_options=options)
    assert any(r.method == "DELETE" and "uploadId" in r.path for r in proxy.requests)
    with pytest.raises(NotFoundError):
        pennon.dataset(uri, storage_options=options)


@pytest.mark.parametrize("writer", [pennon, lance])
def test_a_cold_take_needs_no_more_round_trips_than_pylance(writer, uri, options, proxy, port):
    numbers = np.random.default_rng(0).integers(0, 2**60, 100_000)
    data = pa.table({"n": numbers, "text": numbers.astype(str), "x": numbers / 3})
    writer.write_dataset(data, uri, storage_options=s3_options(port))
    rounds = {}
    for library in pennon, lance:
        proxy.count_rounds()
        assert library.dataset(uri, storage_options=options).take([77_777]) == data.take([77_777])
        rounds[library] = proxy.rounds()
    assert rounds[pennon] <= min(rounds[lance], 5), rounds


@pytest.mark.parametrize("builder", [pennon, lance])
def test_a_cold_lookup_reads_only_the_pages_that_it_needs(builder, uri, options, proxy):
    keys = np.random.default_rng(0).integers(0, 2**60, 1_000_000)
    table = builder.write_dataset(pa.table({"key": keys}), uri, storage_options=options)
    table.create_scalar_index("key", "BTREE")
    for wanted in (keys[:1], keys[:8]):
        table = pennon.dataset(uri, storage_options=options)
        proxy.count_rounds()
        found = table.to_table(filter=f"key IN ({', '.join(map(str, wanted))})")
        assert found["key"].to_pylist() == wanted.tolist()
        assert proxy.rounds() <= 7
        assert (
            table.io_stats_incremental().read_bytes
            < table.describe_indices()[0].total_size_bytes / 4
        )


@pytest.mark.parametrize("kind", ["IVF_RQ", "IVF_HNSW_SQ"])
def test_a_cold_search_reads_only_the_partitions_that_it_probes(kind, uri, options, proxy):
    values = vector_cases.points(40_000, 256, 1)
    table = pennon.write_dataset(vector_cases.table(values), uri, storage_options=options)
    size = (
        table.create_index("vector", kind, num_partitions=60).describe_indices()[0].total_size_bytes
    )
    table, q = pennon.dataset(uri, storage_options=options), values[5] + 0.1
    true = vector_cases.distances(values, q, "l2")
    proxy.count_rounds()
    vector_cases.assert_exact(vector_cases.search(table, q, 3, nprobes=4), range(40_000), true, 3)
    assert proxy.rounds() <= 12
    proxy.delay = 0
    assert table.io_stats_incremental().read_bytes < size / 2
    vector_cases.assert_exact(
        vector_cases.search(table, q, use_index=False), range(40_000), true, 10
    )


def test_a_cold_search_of_text_reads_only_its_own_lists(uri, options, proxy):
    texts = text_cases.paragraphs() * 40
    table = pennon.write_dataset({"text": texts}, uri, storage_options=options)
    table.create_scalar_index("text", "INVERTED", with_position=True)
    table = pennon.dataset(uri, storage_options=options)
    proxy.count_rounds()
    found = table.search('"raise an exception"', k=3)["text"].to_pylist()
    assert len(found) == 3 and all("exception" in text for text in found)
    assert proxy.rounds() <= 14
    size = table.describe_indices()[0].total_size_bytes
    assert table.io_stats_incremental().read_bytes < size / 2


def test_secrets_are_never_shown(uri, proxy):
    options = s3_options(proxy.port, aws_session_token="test-token-9876")
    table = pennon.write_dataset(rows(0, 1), uri, storage_options=options)
    echo = f"<Error><Code>AccessDenied</Code><Message>{SECRET}</Message><Request>test-token-9876"
    proxy.fault = lambda request: (403, echo.encode())
    with pytest.raises(PennonError, match="AccessDenied") as raised:
        pennon.dataset(uri, storage_options=options)
    shown = f"{raised.value!r} {table!r} {table.scanner()!r}"
    assert SECRET not in shown and "test-token-9876" not in shown


def test_a_missing_table_and_a_missing_bucket_are_named(uri, options):
    with pytest.raises(NotFoundError, match=uri):
        pennon.dataset(uri, storage_options=options)
    with pytest.raises(NotFoundError, match="NoSuchBucket"):
        pennon.write_dataset(rows(0, 1), "s3://no-such-bucket/t", storage_options=options)


def test_a_table_survives_fork_and_pickle(uri, port):
    table = pennon.write_dataset(rows(0, 9), uri, storage_options=s3_options(port))
    assert pickle.loads(pickle.dumps(table)).to_table() == table.to_table()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(table.take([7])["id"][0].as_py())
    )
    child.start()
    child.join(60)
    assert child.exitcode == 7
    assert table.take([8])["id"].to_pylist() == [8]


def test_a_slow_change_of_nothing_does_not_move_a_shared_dataset_back(uri, options, proxy):
    ds, first = pennon.write_dataset(rows(0, 5), uri, storage_options=options), threading.Lock()
    proxy.fault = lambda request: ds.insert(rows(5, 6)) if first.acquire(blocking=False) else None
    assert ds.update({"text": "''"}, "text LIKE '%x'") == {"num_rows_updated": 0}
    assert ds.to_table() == rows(0, 6)


def test_ctrl_c_ends_a_wait_for_the_network(uri, options, proxy, interruptible):
    def interrupt(request):
        if len(proxy.requests) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        return 503, b""

    proxy.fault = interrupt
    with pytest.raises(KeyboardInterrupt):
        pennon.dataset(uri, storage_options=options)
    assert len(proxy.requests) < 10  # It did not sit through its retries.


@pytest.mark.parametrize("call", ["scan", "batches", "take", "insert", "update", "compact"])
def test_ctrl_c_does_not_wait_for_a_store_that_stalls(uri, options, proxy, interruptible, call):
    table = pa.table({"id": np.random.default_rng(0).integers(0, 2**62, 400_000)})
    ds = pennon.write_dataset(table, uri, storage_options=options, max_rows_per_file=100_000)
    assert ds.to_table() == table  # With the files open, the pool's threads do the waiting.
    calls = {
        "scan": ds.to_table,
        "batches": lambda: list(ds.to_batches()),
        "take": lambda: ds.take(range(0, 400_000, 9)),
        "insert": lambda: ds.insert(table, max_rows_per_file=100_000),
        "update": lambda: ds.update({"id": "0"}),
        "compact": ds.optimize.compact_files,
    }
    with proxy.stalled(), pytest.raises(KeyboardInterrupt):
        calls[call]()
    assert (ds.latest_version, ds.to_table()) == (1, table)


def test_ctrl_c_during_a_stalled_commit_says_that_it_is_in_doubt(
    uri, options, proxy, interruptible
):
    ds = pennon.write_dataset(rows(0, 5), uri, storage_options=options)
    stalled = proxy.stalled(lambda request: request.is_commit)
    with stalled, pytest.raises(KeyboardInterrupt) as raised:
        ds.insert(rows(5, 6))
    assert isinstance(raised.value.__cause__, UnconfirmedCommitError)


def test_ctrl_c_ends_a_wait_behind_another_reader_of_an_iterator(
    uri, options, proxy, interruptible
):
    table = pa.table({"id": np.random.default_rng(0).integers(0, 2**62, 400_000)})
    batches = pennon.write_dataset(table, uri, storage_options=options).to_batches()
    asked, release = threading.Event(), threading.Event()

    def hold(request):
        asked.set()
        release.wait(20)

    proxy.fault = hold
    with ThreadPoolExecutor() as other:
        first = other.submit(next, batches)
        asked.wait()
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        assert not first.done()
        release.set()
    assert pa.Table.from_batches([first.result(), *batches]) == table


@pytest.mark.parametrize("writer", [pennon, lance])
def test_a_take_from_a_wide_table_fetches_a_small_part_of_it(writer, uri, port):
    table = pa.table({f"c{n}": np.random.default_rng(n).random(20_000) for n in range(100)})
    writer.write_dataset(table, uri, storage_options=s3_options(port))
    ds = pennon.dataset(uri, storage_options=s3_options(port))
    for row in (12_345, 19_999):
        assert ds.take([row]) == table.take([row])
        assert ds.io_stats_incremental().read_bytes < table.nbytes / 4


def test_a_directory_namespace_on_s3_is_shared_with_pylance(uri, options):
    properties = {"root": uri} | {f"storage.{key}": value for key, value in options.items()}
    ours = pennon.namespace.connect("dir", properties)
    ours.create_namespace(["a"])
    pennon.write_dataset(rows(0, 3), namespace_client=ours, table_id=["a", "t"])
    theirs = lance.namespace.DirectoryNamespace(**properties)
    named = {"namespace_client": theirs, "storage_options": options}
    assert lance.dataset(table_id=["a", "t"], **named).to_table() == rows(0, 3)
    lance.write_dataset(rows(3, 4), table_id=["u"], **named)
    assert pennon.dataset(namespace_client=ours, table_id=["u"]).to_table() == rows(3, 4)
    ours.drop_table(["u"])
    assert ours.list_tables().tables == []
    assert SECRET not in f"{ours!r} {ours.describe_table(['a', 't'])!r}"


def test_an_object_outside_the_table_is_read_only_where_allowed(uri, options, tmp_path):
    other = f"{uri}-private"
    pennon.write_dataset({"b": [1]}, other, storage_options=options)
    (fragment,) = pennon.dataset(other, storage_options=options).get_fragments()
    name = fragment.data_files()[0].path
    (tmp_path / "local").write_bytes(b"local")
    blobs = pennon.blob_array([f"{other}/data/{name}", (tmp_path / "local").as_uri()])
    anywhere = {"allow_external_blob_outside_bases": True}
    pennon.write_dataset({"b": blobs}, uri, storage_options=options, **anywhere)
    for row in 0, 1:
        with pytest.raises(ValueError, match="external_blob_prefixes"):
            pennon.dataset(uri, storage_options=options).read_blobs("b", indices=[row])
    ds = pennon.dataset(uri, storage_options=options, external_blob_prefixes=[other, tmp_path])
    (_, stored), (_, local) = ds.read_blobs("b", indices=[0, 1])
    assert (stored[-4:], local) == (b"LANC", b"local")


def test_pylances_other_keys_are_taken(uri, options, proxy):
    more = {
        "headers.X-Tenant": "north",
        "lance_aimd_max_rate": "40",
        "aws_provider_scheme": "token",
    }
    pennon.write_dataset(rows(0, 3), uri, storage_options=options | more).to_table()
    assert {request.headers["x-tenant"] for request in proxy.requests} == {"north"}
    for key, value in (
        ("headers.x-tenant", "a\nb"),
        ("headers.a b", "c"),
        ("aws_provider_scheme", "x"),
    ):
        with pytest.raises(ValueError, match=key):
            pennon.dataset(uri, storage_options=options | {key: value})


@pytest.mark.parametrize("bucket", ["a--use1-az4--x-s3", "a--use1-az4--xa-s3"])
def test_a_directory_bucket_is_listed_to_the_end(bucket, options, proxy):
    """Unsigned, since a session would be asked of AWS itself."""
    pages = [range(1, 10), [12], [10, 11]]

    def answer(request):
        if "list-type" not in request.path:
            return 403, b""
        page = int(parse_qs(urlsplit(request.path).query).get("continuation-token", [0])[0])
        entry = "<Contents><Key>t/_versions/{}.manifest</Key><Size>9</Size>{}</Contents>"
        time = "<LastModified>2025-01-01T00:00:00Z</LastModified>"
        body = "".join(entry.format(2**64 - 1 - version, time) for version in pages[page])
        body += f"<NextContinuationToken>{page + 1}</NextContinuationToken>" * (page < 2)
        return 200, f"<ListBucketResult>{body}</ListBucketResult>".encode()

    proxy.fault = answer
    with pytest.raises(PennonError, match=f"{2**64 - 1 - 12}.manifest"):
        pennon.dataset(f"s3://{bucket}/t", storage_options=options | {"skip_signature": "true"})


def test_folders_that_other_tools_mark_are_not_tables(options, port):
    root = uuid.uuid4().hex
    properties = {f"storage.{key}": value for key, value in options.items()}
    lake = pennon.namespace.connect("dir", {"root": f"s3://{BUCKET}/{root}", **properties})
    named = {"namespace_client": lake, "table_id": ["t"]}
    pennon.write_dataset(rows(0, 1), **named)
    keys = {key: options[key] for key in ("aws_access_key_id", "aws_secret_access_key")}
    s3 = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", **keys)
    for marker in "t.lance/", "t.lance/data/", "t.lance/_versions/", "u.lance/data_$folder$":
        s3.put_object(Bucket=BUCKET, Key=f"{root}/{marker}")
    assert lake.list_tables().tables == ["t"]
    lake.drop_table(["t"])
    assert lake.list_tables().tables == []
    assert pennon.write_dataset(rows(0, 2), **named).count_rows() == 2
