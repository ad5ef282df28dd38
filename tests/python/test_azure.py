"""Tables on Azure, against Azurite on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import lance
import numpy as np
import pyarrow as pa
import pytest
from azure.storage.blob import generate_container_sas
from servers import AZURE_ACCOUNT, AZURE_KEY, BUCKET, Proxy, azure_options, azure_server

import pennon


@pytest.fixture(scope="module")
def port():
    with azure_server() as port:
        yield port


def test_a_table_is_shared_with_pylance(port):
    uri, options = f"az://{BUCKET}/shared.lance", azure_options(port)
    values = np.random.default_rng(0).integers(0, 2**62, (200_000, 8))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), 8)
    rows = pa.table({"id": np.arange(len(values)), "values": vectors})
    ds = pennon.write_dataset(rows[:190_000], uri, storage_options=options)
    lance.write_dataset(rows[190_000:195_000], uri, mode="append", storage_options=options)

    def append(start):
        pennon.write_dataset(
            rows[start : start + 1000], uri, mode="append", storage_options=options
        )

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(append, range(195_000, 200_000, 1000)))
    ds.checkout_latest()
    ds.create_scalar_index("id", "BTREE")
    ds.delete("id % 3 = 0")
    ds.optimize.compact_files()
    assert ds.cleanup_old_versions(timedelta(0)).old_versions > 5
    for reader in pennon, lance:
        found = reader.dataset(uri, storage_options=options)
        assert found.to_table().sort_by("id") == rows.filter(np.arange(len(rows)) % 3 > 0)
        assert found.to_table(filter="id = 70000") == rows[70_000:70_001]


def test_a_vended_signature_displaces_the_users_key_and_is_renewed(port, monkeypatch):
    ends = datetime.now(timezone.utc) + timedelta(hours=1)
    valid = generate_container_sas(
        AZURE_ACCOUNT, BUCKET, AZURE_KEY, permission="racwdl", expiry=ends
    )
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    with Proxy(None) as catalog:

        def vend(request):
            lasting = {"azure_storage_sas_token": valid}
            ended = {"azure_storage_sas_token": "sig=old", "expires_at_millis": "1"}
            options = ended if len(catalog.requests) == 1 else lasting
            reply = {"location": f"az://{BUCKET}/vended.lance", "storage_options": options}
            return 200, json.dumps(reply).encode()

        catalog.fault = vend
        client = pennon.namespace.RestNamespace(uri=f"http://127.0.0.1:{catalog.port}")
        own = azure_options(port, azure_storage_account_key="d3Jvbmc=")
        named = {"namespace_client": client, "table_id": ["t"], "storage_options": own}
        pennon.write_dataset({"id": [1]}, **named)
        assert pennon.dataset(**named).to_table()["id"].to_pylist() == [1]
