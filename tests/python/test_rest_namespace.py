"""The REST client on the wire: against pylance's adapter, through a proxy that fails on command."""

import json
import ssl
import threading
from urllib.parse import parse_qs, urlsplit

import lance.namespace
import pyarrow as pa
import pytest
import trustme
from servers import BUCKET, SECRET, Proxy, s3_options, s3_server

import pennon
from pennon import namespace

DATA = pa.table({"id": [1]})


@pytest.fixture
def proxy(tmp_path):
    adapter = lance.namespace.RestAdapter("dir", {"root": str(tmp_path)}, host="127.0.0.1", port=0)
    with adapter, Proxy(adapter.port) as proxy:
        yield proxy


def connect(proxy, **properties):
    return namespace.connect("rest", {"uri": f"http://127.0.0.1:{proxy.port}"} | properties)


def reply(status=200, **body):
    return status, json.dumps(body).encode()


def test_the_calls_made_for_create_append_overwrite_and_read(proxy):
    named = {"namespace_client": connect(proxy), "table_id": ["a b", "t"]}
    named["namespace_client"].create_namespace(["a b"])

    def calls(action):
        proxy.requests.clear()
        action()
        return [f"{request.method} {urlsplit(request.path).path}" for request in proxy.requests]

    declare, describe = (f"POST /v1/table/a%20b%24t/{verb}" for verb in ("declare", "describe"))
    assert calls(lambda: pennon.write_dataset(DATA, **named)) == [declare]
    assert calls(lambda: pennon.write_dataset(DATA, mode="append", **named)) == [describe]
    assert calls(lambda: pennon.write_dataset(DATA, mode="overwrite", **named)) == [describe]
    assert calls(lambda: pennon.dataset(**named).to_table()) == [describe]
    assert calls(lambda: pennon.dataset(**named).delete("id = 1")) == [describe]


def test_tokens_and_headers_are_sent_and_never_shown(proxy):
    client = connect(proxy, auth_token="token-1234", **{"header.x-team": "key-5678"})
    proxy.fault = lambda request: reply(401, error="no token-1234 or key-5678\x1b[2J here")
    with pytest.raises(namespace.UnauthenticatedError, match="HTTP 401") as raised:
        client.list_tables()
    (request,) = proxy.requests
    assert (request.headers["authorization"], request.headers["x-team"]) == (
        "Bearer token-1234",
        "key-5678",
    )
    assert not any(text in f"{raised.value} {client!r}" for text in ("1234", "5678", "\x1b"))


def test_https_trusts_only_the_given_authority_and_can_present_a_certificate(proxy, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ours = authority.issue_cert("client.test")
    files = {}
    for key, pem in {
        "tls.ssl_ca_cert": authority.cert_pem,
        "tls.cert_file": ours.cert_chain_pems[0],
        "tls.key_file": ours.private_key_pem,
    }.items():
        files[key] = str(tmp_path / key)
        pem.write_to_path(files[key])

    with Proxy(proxy.port, context) as secure:
        address = {"uri": f"https://127.0.0.1:{secure.port}", "max_retries": "0"}
        assert namespace.connect("rest", address | files).list_tables().tables == []
        del files["tls.ssl_ca_cert"]
        with pytest.raises(OSError, match="certificate"):
            namespace.connect("rest", address | files).list_tables()
        assert len(secure.requests) == 1


def test_listings_follow_pages_and_stop_at_a_circle(proxy):
    pages = {
        None: reply(tables=["b"], page_token="x y&z"),
        "x y&z": reply(tables=["a"], page_token=""),
    }
    proxy.fault = lambda request: pages[
        parse_qs(urlsplit(request.path).query).get("page_token", [None])[0]
    ]
    assert connect(proxy).list_tables().tables == ["a", "b"]
    proxy.fault = lambda request: pages[None]
    with pytest.raises(namespace.InternalError, match="never end"):
        connect(proxy).list_tables()


@pytest.mark.parametrize(
    ("inside", "past"),
    [
        ([(32 << 20) - 40], [32 << 20]),
        ([(16 << 20) - 60] * 16, [16 << 20] * 16),
        ([5] * 10_000, [5] * 10_001),
    ],
    ids=["bytes of a reply", "bytes of a listing", "pages"],
)
def test_the_limits_of_a_listing(inside, past, proxy):
    def listed(lengths):
        def page(request):
            at = int(parse_qs(urlsplit(request.path).query).get("page_token", [0])[0])
            token = str(at + 1) if at + 1 < len(lengths) else ""
            return reply(tables=[str(at).ljust(lengths[at], "x")], page_token=token)

        proxy.fault = page
        return [len(name) for name in connect(proxy).list_tables().tables]

    assert listed(inside) == inside
    with pytest.raises(namespace.InternalError, match=r"limit|256 MiB"):
        listed(past)


@pytest.mark.parametrize("fault", [(503, b""), "lose"], ids=str)
def test_only_what_is_safe_is_retried_and_not_for_ever(fault, proxy):
    client = connect(proxy, max_retries=2)
    proxy.fail(fault, lambda request: True, times=2)
    assert client.list_tables().tables == []
    proxy.fault = lambda request: fault
    for call, attempts in (
        (client.describe_table, 3),
        (client.declare_table, 1),
        (client.drop_table, 1),
    ):
        proxy.requests.clear()
        with pytest.raises(namespace.ServiceUnavailableError):
            call(["t"])
        assert len(proxy.requests) == attempts


def test_a_throttled_change_is_retried_and_a_lost_declaration_can_be_resumed(proxy):
    named = {"namespace_client": connect(proxy), "table_id": ["t"]}
    faults = [(429, b""), "lose"]
    proxy.fault = lambda request: faults.pop(0) if faults else None
    with pytest.raises(namespace.ServiceUnavailableError):
        pennon.write_dataset(DATA, **named)
    assert not faults
    assert pennon.write_dataset(DATA, **named).to_table() == DATA


@pytest.mark.parametrize("call", ["list_tables", "describe_table", "declare_table"])
def test_ctrl_c_does_not_wait_for_a_server_that_stalls(proxy, interruptible, call):
    with proxy.stalled(), pytest.raises(KeyboardInterrupt):
        getattr(connect(proxy), call)(["t"])


def test_a_silent_server_times_out(proxy):
    release = threading.Event()
    proxy.fault = lambda request: release.wait() and "drop"
    with pytest.raises(namespace.ServiceUnavailableError, match="timeout"):
        connect(proxy, timeout=0.1, max_retries=0).list_tables()
    release.set()


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[]", b"{}", b'{"location": 5}', b"[" * 100_000, b" " * (33 << 20)],
    ids=lambda body: str(body[:16]),
)
def test_a_reply_that_makes_no_sense_is_an_error(body, proxy):
    proxy.fault = lambda request: (200, body)
    with pytest.raises(namespace.InternalError):
        pennon.dataset(namespace_client=connect(proxy), table_id=["t"])


@pytest.mark.parametrize("mode", ["create", "append", "overwrite", "read"])
def test_managed_versioning_is_refused_by_name(mode, proxy, tmp_path):
    proxy.fault = lambda request: reply(location=str(tmp_path / "t"), managed_versioning=True)
    named = {"namespace_client": connect(proxy), "table_id": ["t"]}
    with pytest.raises(namespace.UnsupportedOperationError, match="managed_versioning"):
        pennon.dataset(**named) if mode == "read" else pennon.write_dataset(
            DATA, mode=mode, **named
        )
    assert not (tmp_path / "t").exists()


def test_storage_options_from_the_server_are_used(proxy):
    with s3_server() as port, Proxy(port) as s3:
        given = s3_options(s3.port, aws_access_key_id="vended", expires_at_millis="9", other="x")
        proxy.fault = lambda request: reply(location=f"s3://{BUCKET}/t", storage_options=given)
        named = {"namespace_client": connect(proxy), "table_id": ["t"]}
        pennon.write_dataset(DATA, storage_options=s3_options(s3.port), **named)
        assert pennon.dataset(**named).to_table() == DATA
        assert all("=vended/" in request.headers["authorization"] for request in s3.requests)
        assert SECRET not in repr(named["namespace_client"].describe_table(["t"]))


def test_https_trusts_the_authorities_of_the_system(proxy, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    with Proxy(proxy.port, tls) as secure:
        properties = {"uri": f"https://127.0.0.1:{secure.port}", "max_retries": 0}
        with pytest.raises(namespace.LanceNamespaceError, match="certificate"):
            namespace.connect("rest", properties).list_tables()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
        assert namespace.connect("rest", properties).list_tables().tables == []
