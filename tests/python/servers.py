"""Servers on loopback for tests and benchmarks: S3, Azure, and a proxy that misbehaves on command.

Run as a program, this serves moto's S3 with a bucket called "tables", or with the argument "azure"
Azurite with such a container. It prints its port, and stops when its standard input closes.
"""

import contextlib
import http.client
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

BUCKET = "tables"
SECRET = "test-secret-0123456789"
AZURE_ACCOUNT, AZURE_KEY = "testaccount", "dGVzdC1rZXk="


def s3_options(port, **more):
    return {
        "aws_endpoint": f"http://127.0.0.1:{port}",
        "aws_region": "us-east-1",
        "aws_access_key_id": "test-key",
        "aws_secret_access_key": SECRET,
        "allow_http": "true",
    } | more


def azure_options(port, **more):
    return {
        "azure_storage_endpoint": f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}",
        "azure_storage_account_name": AZURE_ACCOUNT,
        "azure_storage_account_key": AZURE_KEY,
        "allow_http": "true",
    } | more


@contextlib.contextmanager
def _server(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, *arguments], **pipes) as server:
        yield int(server.stdout.readline())


def s3_server():
    """The port of a new S3 server, in a process of its own."""
    return _server()


def azure_server():
    return _server("azure")


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    arrived: float
    answered: float = float("inf")

    @property
    def signer(self):
        """The id of the AWS key that signed it."""
        return re.search("Credential=([^/]*)", self.headers["authorization"])[1]

    @property
    def is_commit(self):
        return self.method == "PUT" and self.path.endswith(".manifest")


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests to a port, keeps them in `requests`, and holds each back by `delay` seconds.

    `fault(request)` may return a reply as (status, body), or one of:
    "drop" (hang up unheard), "lose" (pass it on, then hang up), "mask" (pass it on, then say 503)
    and "cut" (send half of the reply's body).
    """

    request_queue_size = 512

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream, self.port = upstream, self.server_address[1]
        self.requests, self.delay, self.fault = [], 0, lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *raised):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)

    def fail(self, fault, when, times=1):
        """Gives `fault` to the next `times` requests that `when` accepts; returns those hit."""
        hit, lock = [], threading.Lock()

        def choose(request):
            with lock:
                if len(hit) < times and when(request):
                    hit.append(request)
                    return fault
            return None

        self.fault = choose
        return hit

    @contextlib.contextmanager
    def stalled(self, when=lambda request: True):
        """Presses Ctrl-C at the first request that `when` accepts, and answers none from then on.

        What runs inside must end before the server gives in, which it does after 20 seconds.
        """
        first, release, gave_in = threading.Lock(), threading.Event(), []

        def hold(request):
            if when(request) and first.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            if first.locked() and not release.wait(20):
                gave_in.append(request)
                release.set()
            return "drop" if first.locked() and not gave_in else None

        self.fault = hold
        try:
            yield
        finally:
            self.fault = lambda request: None
            release.set()
        assert not gave_in

    def forward(self, request):
        """The status, headers and body of the real reply."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.upstream)) as server:
            server.request(request.method, request.path, request.body, dict(request.headers))
            reply = server.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def count_rounds(self):
        """Starts afresh, with answers so slow that the requests of one round overlap."""
        self.requests.clear()
        self.delay = 0.3

    def rounds(self):
        """The longest chain of requests of which each arrived after the one before was answered."""
        assert self.delay, "without a delay, requests that were sent together may form a chain"
        count, free = 0, 0.0
        for request in sorted(self.requests, key=lambda request: request.answered):
            if request.arrived >= free:
                count, free = count + 1, request.answered
        return count


class Vendor(Proxy):
    """A REST namespace that has every table at `uri`, and vends brief keys to the S3 proxy `s3`."""

    def __init__(self, s3, uri):
        super().__init__(None)
        self.s3, self.uri, self.seconds = s3, uri, 0.3
        self.keys, self.revoked = [], set()
        self.fault, s3.fault = self.vend, self.admit

    def vend(self, request):
        if "/table/" not in request.path:
            return 404, json.dumps({"code": 1}).encode()
        reply = {"location": self.uri}
        if json.loads(request.body).get("vend_credentials"):
            self.keys.append(key := f"vended-{time.monotonic_ns()}")
            ends = str(int(1000 * (time.time() + self.seconds)))
            options = s3_options(self.s3.port, aws_access_key_id=key, expires_at_millis=ends)
            reply["storage_options"] = options
        return 200, json.dumps(reply).encode()

    def admit(self, request):
        expired = 400, b"<Error><Code>ExpiredToken</Code></Error>"
        return expired if request.signer in self.revoked else None

    def expire(self):
        """Waits for the keys vended so far to end, and has S3 refuse them."""
        keys = list(self.keys)
        time.sleep(self.seconds + 0.01)
        self.revoked.update(keys)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        fault = self.server.fault(request)
        time.sleep(self.server.delay)
        if isinstance(fault, tuple):
            status, headers, body = fault[0], [], fault[1]
        elif fault != "drop":
            status, headers, body = self.server.forward(request)
        if fault == "mask":
            status, headers, body = 503, [], b""
        request.answered = time.monotonic()
        if fault not in ("drop", "lose"):
            self.reply(status, headers, body, len(body) // 2 if fault == "cut" else len(body))
        if fault in ("drop", "lose", "cut"):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    def reply(self, status, headers, body, sent):
        headers = {name.lower(): value for name, value in headers}
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = str(len(body))
        self.send_response_only(status)
        for name in headers.keys() - {"connection", "transfer-encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = serve

    def log_message(self, *arguments):
        pass


def _serve_s3():
    import logging

    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    application, one_at_a_time = create_backend_app("s3"), threading.Lock()

    def atomic(environment, respond):
        # moto checks a put's condition and stores the object in two steps; S3 takes one.
        with one_at_a_time if "HTTP_IF_NONE_MATCH" in environment else contextlib.nullcontext():
            return application(environment, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, atomic, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = http.client.HTTPConnection("127.0.0.1", server.port)
    client.request("PUT", f"/{BUCKET}")
    assert client.getresponse().status == 200
    print(server.port, flush=True)
    sys.stdin.read()


def _serve_azure():
    from azure.storage.blob import BlobServiceClient

    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    program = target / "test-tools/azurite/node_modules/.bin/azurite-blob"
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", "0", "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, **pipes) as server,
    ):
        try:
            port = (
                next(line for line in server.stdout if "listens on" in line).split(":")[-1].strip()
            )
            address = azure_options(port)["azure_storage_endpoint"]
            keys = {"account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY}
            BlobServiceClient(address, keys).create_container(BUCKET)
            print(port, flush=True)
            sys.stdin.read()
        finally:
            server.kill()


if __name__ == "__main__":
    _serve_azure() if sys.argv[1:] == ["azure"] else _serve_s3()
