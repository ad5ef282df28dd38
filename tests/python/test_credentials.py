"""Who signs a request: profiles, containers and namespaces. Every service is a mock on loopback."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import time
import uuid
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from urllib.parse import parse_qs

import numpy as np
import pyarrow as pa
import pytest
from servers import BUCKET, Proxy, Vendor, s3_options, s3_server

import pennon
from pennon.errors import InvalidInputError, PennonError
from pennon.namespace import DescribeTableRequest, RestNamespace

DATA = pa.table({"id": [1]})
KEYS = "[{0}]\naws_access_key_id = {0}-key\naws_secret_access_key = test\n"


@pytest.fixture(scope="module")
def port():
    with s3_server() as port:
        yield port


@pytest.fixture
def s3(port):
    with Proxy(port) as proxy:
        yield proxy


@pytest.fixture
def uri():
    return f"s3://{BUCKET}/{uuid.uuid4().hex}.lance"


def from_now(seconds):
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def aws(monkeypatch, tmp_path, s3, uri):
    """A home with two profiles of test keys, and `services`, which stands for all of AWS but S3."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (folder := tmp_path / ".aws").mkdir()
    (folder / "credentials").write_text(KEYS.format("default") + KEYS.format("other"))
    with Proxy(None) as services:
        services.fault = lambda request: (403, b"")
        elsewhere = f"http://127.0.0.1:{services.port}"
        variables = {"HOME": str(tmp_path), "AWS_REGION": "us-east-1"}
        variables["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{s3.port}"
        for name in "URL_STS", "URL_SSO", "URL_SSO_OIDC":
            variables[f"AWS_ENDPOINT_{name}"] = elsewhere
        for name in "METADATA_ENDPOINT", "EC2_METADATA_SERVICE_ENDPOINT":
            variables[f"AWS_{name}"] = elsewhere
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

        def signer(**options):
            pennon.write_dataset(DATA, uri, mode="append", storage_options=options)
            return s3.requests[-1].signer, s3.requests[-1].headers["x-amz-security-token"]

        yield SimpleNamespace(
            folder=folder,
            services=services,
            address=elsewhere,
            signer=signer,
            set=monkeypatch.setenv,
            unset=monkeypatch.delenv,
            configure=lambda text: (folder / "config").write_bytes(text.encode()),
        )


def test_options_outrank_the_environment_which_outranks_the_profile(aws):
    assert aws.signer() == ("default-key", None)
    aws.set("AWS_PROFILE", "other")
    assert aws.signer() == ("other-key", None)
    (aws.folder / "credentials").write_text(KEYS.format("other").replace("other-key", "rotated"))
    assert aws.signer(skip_signature="false") == ("rotated", None)
    for name in "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN":
        aws.set(f"AWS_{name}", "from-environment")
    assert aws.signer() == ("from-environment", "from-environment")
    assert aws.signer(access_key_id="given", secret_access_key="test") == ("given", None)
    assert aws.signer(profile="other") == ("rotated", None)
    with pytest.raises(InvalidInputError, match='no AWS profile "absent"'):
        aws.signer(profile="absent")


def test_the_command_takes_s3_uris(aws, uri, tmp_path):
    (tmp_path / "rows.csv").write_text("id\n41\n42\n")
    command = [sys.executable, "-m", "pennon"]
    subprocess.run([*command, "import", tmp_path / "rows.csv", uri], check=True)
    assert b"42" in subprocess.check_output([*command, "take", uri, "1"])
    assert uri.split("/")[-1].removesuffix(".lance").encode() in subprocess.check_output(
        [*command, "ls", f"s3://{BUCKET}"]
    )


@pytest.mark.parametrize(
    "config",
    [
        "[default] # The usual one\n; region = no\nRegion=eu-west-1\nendpoint_url = {s3}\n",
        "[default]\n  # Indented alike.\n  region = eu-west-1\n  endpoint_url = {s3}\n",
        "[default]\nendpoint_url = {other}\ns3 =\n  endpoint_url = {s3}\nregion = eu-west-1\n"
        "dynamodb =\n  endpoint_url = {other}\n  region = nested\n",
        "[default]\nregion = eu-west-1\nendpoint_url = {other}\nservices = own\n"
        "[services own]\ns3 =\n  endpoint_url = {s3}\n",
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_a_profile_is_read_as_people_save_it(aws, s3, config, windows):
    text = config.format(s3=f"http://127.0.0.1:{s3.port}", other=aws.address)
    aws.configure("\ufeff" + text.replace("\n", "\r\n") if windows else text)
    aws.set("AWS_ENDPOINT_URL", aws.address)
    aws.set("AWS_REGION", "outranked")
    assert aws.signer(profile="default") == ("default-key", None)
    assert "/eu-west-1/s3/" in s3.requests[-1].headers["authorization"]


@pytest.mark.parametrize("file", ["config", "credentials"])
@pytest.mark.parametrize("line", ["= hunter2", "[hunter2", "hunter2"])
def test_a_broken_line_is_named_and_not_shown(aws, file, line):
    (aws.folder / file).write_text(f"[default]\n{line}\n")
    with pytest.raises(InvalidInputError, match="line 2") as raised:
        aws.signer()
    assert str(aws.folder / file) in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_process_is_asked_again_when_its_keys_end(aws, tmp_path):
    (tmp_path / "keys.json").touch()

    def give(key, seconds):
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "test", "SessionToken": "t"}
        (tmp_path / "keys.json").write_text(json.dumps(keys | {"Expiration": from_now(seconds)}))

    aws.configure(f"[profile work]\ncredential_process = cat {tmp_path / 'keys.json'}\n")
    aws.set("AWS_PROFILE", "work")
    for key, seconds, used in [("a", -1, "a"), ("b", 3600, "b"), ("c", 3600, "b")]:
        give(key, seconds)
        assert aws.signer() == (used, "t")


def assumed(request):
    role = parse_qs(request.body.decode())["RoleArn"][0].rpartition("/")[2]
    keys = {"AccessKeyId": role, "SecretAccessKey": "test", "Expiration": from_now(3600)}
    keys["SessionToken"] = f"by-{request.signer}"
    body = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    for name in "Credentials", "AssumeRoleResult", "AssumeRoleResponse":
        body = f"<{name}>{body}</{name}>"
    return 200, body.encode()


def test_roles_are_assumed_in_a_chain(aws):
    role = "[profile {0}]\nrole_arn = arn:aws:iam::123456789012:role/{0}\nsource_profile = {1}\n"
    roles = [("reader", "default"), ("writer", "reader"), ("other", "other")]
    aws.configure("".join(role.format(*pair) for pair in roles))
    aws.services.fault = assumed
    assert aws.signer(profile="writer") == ("writer", "by-reader")
    assert aws.signer(profile="other") == ("other", "by-other-key")


SSO = """[profile work]
sso_session = work
sso_account_id = 123456789012
sso_role_name = Reader
[sso-session work]
sso_region = us-east-1
sso_start_url = http://127.0.0.1/start
"""


def test_single_sign_on_uses_the_token_of_the_last_login(aws):
    aws.configure(SSO)
    (cache := aws.folder / "sso/cache").mkdir(parents=True)
    token = {"accessToken": "login", "expiresAt": from_now(3600)}
    (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps(token))
    keys = {"accessKeyId": "sso", "secretAccessKey": "test", "sessionToken": "t"}
    reply = {"roleCredentials": keys | {"expiration": 4 * 10**12}}
    aws.services.fault = lambda request: (200, json.dumps(reply).encode())
    assert aws.signer(profile="work") == ("sso", "t")
    (request,) = aws.services.requests
    assert request.headers["x-amz-sso_bearer_token"] == "login" and "Reader" in request.path


@pytest.mark.parametrize(
    "config",
    [
        SSO,
        "[profile work]\ncredential_process = false\n",
        "[profile work]\nrole_arn = arn:aws:iam::123456789012:role/x\nsource_profile = default\n",
        "[profile work]\nlogin_session = arn:aws:iam::123456789012:user/x\n",
    ],
)
def test_a_profile_that_cannot_sign_in_is_not_passed_over(aws, s3, config):
    aws.configure(config)
    aws.set("AWS_PROFILE", "work")
    with pytest.raises(PennonError, match='profile "work" could not sign in'):
        aws.signer()
    assert not s3.requests


def test_a_container_has_its_role_and_a_scheme_chooses_it(aws):
    keys = {"AccessKeyId": "task", "SecretAccessKey": "test", "Token": "t"}
    reply = json.dumps(keys | {"Expiration": from_now(3600)}).encode()
    aws.services.fault = lambda request: (200, reply)
    with pytest.raises(InvalidInputError, match="ecs, which needs"):
        aws.signer(aws_provider_scheme="ecs")
    aws.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{aws.address}/role")
    aws.set("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pod")
    assert aws.signer() == ("default-key", None)
    given = {"access_key_id": "given", "secret_access_key": "test"}
    assert aws.signer(aws_provider_scheme="token", **given) == ("given", None)
    assert aws.signer(aws_provider_scheme="ecs", **given) == ("task", "t")
    (aws.folder / "credentials").unlink()
    assert aws.signer() == ("task", "t")
    assert {request.headers["authorization"] for request in aws.services.requests} == {"pod"}


@pytest.fixture
def vendor(s3, uri):
    with Vendor(s3, uri) as vendor:
        vendor.client = RestNamespace(uri=f"http://127.0.0.1:{vendor.port}", max_retries=0)
        # Should nothing be vended, the requests still go to the mock.
        vendor.table = {"table_id": ["t"], "storage_options": s3_options(s3.port, token="mine")}
        yield vendor


class Foreign:
    """A namespace client that is not Pennon's."""

    def __init__(self, client):
        self.describe_table, self.declare_table = client.describe_table, client.declare_table


@pytest.mark.parametrize("wrap", [lambda client: client, Foreign], ids=["own", "foreign"])
def test_vended_keys_are_renewed_also_in_the_middle_of_a_file(vendor, s3, wrap):
    values = np.random.default_rng(0).integers(0, 2**62, (2, 3_000_000))

    def batches():
        for part in values:
            yield pa.record_batch({"id": part})
            time.sleep(vendor.seconds)  # The key ends, but parts on their way are still let in.

    named = {"namespace_client": wrap(vendor.client), **vendor.table}
    ds = pennon.write_dataset(batches(), max_rows_per_file=10**7, **named)
    vendor.expire()
    assert ds.take([5, 3_000_005])["id"].to_pylist() == values[:, 5].tolist()
    assert len({r.signer for r in s3.requests if "partNumber" in r.path}) > 1
    assert all(
        r.signer in vendor.keys and not r.headers["x-amz-security-token"] for r in s3.requests
    )


def test_keys_that_last_are_asked_for_once(vendor):
    vendor.seconds = 3600
    assert (
        pennon.write_dataset(DATA, namespace_client=vendor.client, **vendor.table).to_table()
        == DATA
    )
    assert len(vendor.requests) == 1
    assert not vendor.client.describe_table(
        DescribeTableRequest(["t"], vend_credentials=False)
    ).storage_options
    assert vendor.client.describe_table(
        DescribeTableRequest(["t"], vend_credentials=True)
    ).storage_options


def test_a_pickled_dataset_renews_its_keys_in_another_process(vendor):
    def elsewhere(ds):
        vendor.expire()
        script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).to_table()['id'][0])"
        return subprocess.run(
            [sys.executable, "-c", script], input=pickle.dumps(ds), capture_output=True
        )

    assert (
        elsewhere(pennon.write_dataset(DATA, namespace_client=vendor.client, **vendor.table)).stdout
        == b"1\n"
    )
    foreign = pennon.dataset(namespace_client=Foreign(vendor.client), **vendor.table)
    assert b"client is not in this process" in elsewhere(foreign).stderr


def test_a_renewal_that_fails_says_why_and_is_tried_again(vendor, uri):
    ds = pennon.write_dataset(DATA, namespace_client=vendor.client, **vendor.table)
    vendor.expire()
    vendor.uri += "-moved"
    with pytest.raises(PennonError, match=r"could not be renewed.*somewhere else"):
        ds.insert(DATA)
    vendor.uri = uri
    ds.insert(DATA)
    assert ds.count_rows() == 2


def test_a_vended_google_token_is_sent_and_renewed():
    with Proxy(None) as google, Proxy(None) as catalog:
        google.fault = lambda request: (200, b"<ListBucketResult></ListBucketResult>")

        def vend(request):
            options = {
                "google_storage_token": f"t{len(catalog.requests)}",
                "expires_at_millis": "1",
            }
            return 200, json.dumps(
                {"location": "gs://tables/t", "storage_options": options}
            ).encode()

        catalog.fault = vend
        own = {"google_base_url": f"http://127.0.0.1:{google.port}", "google_bearer_token": "mine"}
        client = RestNamespace(uri=f"http://127.0.0.1:{catalog.port}")
        with pytest.raises(pennon.errors.NotFoundError):
            pennon.dataset(namespace_client=client, table_id=["t"], storage_options=own)
    assert google.requests[0].headers["authorization"] == "Bearer t2"
