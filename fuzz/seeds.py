"""Writes the fuzz targets' first inputs to fuzz/corpus.

Most come from pylance. Its files have no checksums, so mutations reach the decoders.
"""

import datetime as dt
import importlib
import json
import math
import random
import shutil
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa

import pennon
from pennon import _pennon

HERE = Path(__file__).parent
CORPUS = HERE / "corpus"
RANDOM = random.Random(1)


def columns(rows: int) -> dict[str, pa.Array]:
    def some(make: Any, kind: pa.DataType | None = None) -> pa.Array:
        return pa.array([None if n % 7 == 3 else make(n) for n in range(rows)], kind)

    def words(count: int) -> str:
        return " ".join(RANDOM.choices(["parcel", "glass", "é", "door", str(count)], k=count))

    return {
        "id": pa.array(range(rows)),
        "small": some(lambda n: n // 50 - 1, pa.int8()),
        "same": pa.array(["same"] * rows),
        "nothing": pa.nulls(rows, pa.list_(pa.int32())),
        "x": some(lambda n: [n / 3, math.nan, -0.0, math.inf][n % 4]),
        "flag": some(lambda n: n % 3 == 0),
        "price": some(lambda n: Decimal(n % 9) / 4, pa.decimal128(9, 2)),
        "day": some(lambda n: dt.date(2024, 1, 1 + n % 28)),
        "at": some(lambda n: n * 10**14, pa.timestamp("us", "Europe/Paris")),
        "text": some(lambda n: words(n % 12)),
        "long": some(lambda n: words(60 if n < 3 else 1).encode(), pa.large_binary()),
        "label": some(lambda n: "abc"[n % 3]).dictionary_encode(),
        "tags": some(lambda n: [words(1), None][: n % 3]),
        "grid": some(lambda n: [[n], None, []][: n % 4]),
        "vector": some(lambda n: [n, None if n % 5 else 1], pa.list_(pa.float32(), 2)),
        "point": pa.array([{"a": n, "b": n % 3 / 2} for n in range(rows)]),
        "pairs": some(lambda n: [("k", n)], pa.map_(pa.string(), pa.int16())),
    }


def data_files(scratch: Path) -> Iterator[bytes]:
    settings: list[dict[str, str]] = [
        {},
        {"structural-encoding": "fullzip"},
        {"compression": "zstd", "bss": "on"},
        {"compression": "lz4", "structural-encoding": "fullzip"},
        {"packed": "true"},
    ]
    cases = product([lance, pennon], ["2.0", "2.1", "2.2"], settings, [20, 1500])
    for number, (writer, version, setting, rows) in enumerate(cases):
        if setting and (writer is pennon or rows > 20):
            continue
        metadata = {f"lance-encoding:{key}": value for key, value in setting.items()}
        for name, values in columns(rows).items():
            if (name == "pairs" and version != "2.2") or ("packed" in setting and name != "point"):
                continue
            schema = pa.schema([pa.field(name, values.type, metadata=metadata)])
            path = scratch / f"{number}-{name}"
            writer.write_dataset(pa.table([values], schema), path, data_storage_version=version)
            yield from (file.read_bytes() for file in path.glob("data/*.lance"))


def tables(scratch: Path) -> Iterator[bytes]:
    documents = [json.dumps({"k": [n, -n, n / 2, "x", None]}) for n in range(6)]
    extras = {
        "text": pa.array(list("abcdef")),
        "document": pa.array(documents, pa.json_()),
        "blob": lance.blob_array([b"ab", None, b""] * 2),
    }
    for writer, stable, (name, values) in product([lance, pennon], [False, True], extras.items()):
        path = scratch / f"{writer.__name__}-{stable}-{name}"
        data = pa.table({"id": range(6), name: values})
        writer.write_dataset(data, path, max_rows_per_file=3, enable_stable_row_ids=stable)
        writer.dataset(path).delete("id = 1")
        yield archive(path)
        if name == "text":
            writer.dataset(path).update({"id": "id + 10"}, where="id = 4")
            writer.dataset(path).create_scalar_index("id", "ZONEMAP")
            writer.dataset(path).cleanup_old_versions(dt.timedelta(0))
            writer.dataset(path).tags.create("tag", writer.dataset(path).version)
            yield archive(path)
    kinds = {"BTREE": "text", "BITMAP": "text", "NGRAM": "text", "BLOOMFILTER": "id"}
    for writer, (kind, column) in product(
        [lance, pennon], (kinds | {"LABEL_LIST": "tags"}).items()
    ):
        path = scratch / f"{writer.__name__}-{kind}"
        data = pa.table({name: columns(12)[name] for name in ("id", column)})
        ds = writer.write_dataset(data, path, max_rows_per_file=6)
        small = {"number_of_items": 4} if kind == "BLOOMFILTER" else {}
        config = importlib.import_module(f"{writer.__name__}.indices").IndexConfig
        ds.create_scalar_index(column, config(kind.lower().replace("_", ""), small))
        for _ in range(2 if writer is lance else 1):
            writer.dataset(path).cleanup_old_versions(dt.timedelta(0))
            yield archive(path)
            lance.dataset(path).optimize.compact_files(defer_index_remap=True)
    vectors = [[(n * 7 + at) % 11 for at in range(8)] for n in range(300)]
    data = pa.table({"id": range(300), "vector": pa.array(vectors, pa.list_(pa.float32(), 8))})
    for kind in ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_SQ"]:
        parts = {"num_sub_vectors": 2, "num_bits": 4} if kind == "IVF_PQ" else {}
        ds = lance.write_dataset(data, scratch / kind)
        ds.create_index("vector", kind, num_partitions=2, **parts)
        ds.cleanup_old_versions(dt.timedelta(0))
        yield archive(scratch / kind)
    data = pa.table({"id": range(300), "text": [f"tide w{n % 9} tide" for n in range(300)]})
    for number, options in enumerate([{}, {"format_version": 1}, {"block_size": 256}]):
        ds = lance.write_dataset(data, scratch / f"text-{number}")
        ds.create_scalar_index("text", "INVERTED", with_position=True, **options)
        ds.cleanup_old_versions(dt.timedelta(0))
        yield archive(scratch / f"text-{number}")
    # So many deleted rows are stored as a bitmap.
    lance.write_dataset(pa.table({"id": [0] * 9000 + [7]}), scratch / "bitmap").delete("id = 0")
    yield archive(scratch / "bitmap")


def archive(table: Path) -> bytes:
    files = [path for path in sorted(table.rglob("*")) if path.is_file()]
    heads = [f"\n--next file--\n{path.relative_to(table).as_posix()}\n" for path in files]
    return b"".join(h.encode() + path.read_bytes() for h, path in zip(heads, files, strict=True))


def filters() -> Iterator[bytes]:
    documents = [json.dumps({"a": [n, {"b": "x"}, None], "é": n / 2}) for n in range(12)]
    data = pa.table(columns(12) | {"doc": pa.array(documents, pa.json_())})
    pennon.write_dataset(data, CORPUS / "filter.lance", max_rows_per_file=4)
    yield from (
        sql.encode()
        for sql in [
            "id BETWEEN 2 AND 5 OR NOT flag AND small <> -1",
            "x >= CAST('NaN' AS DOUBLE) OR x < -1e3 OR price IN (0.25, 1, NULL)",
            "day < DATE '2024-01-05' AND `at` > TIMESTAMP '1980-01-01 00:00:00Z'",
            "`at` + INTERVAL '1' DAY > '1990-01-01' OR date_part('year', day) = 2024",
            "text LIKE 'gl_ss%' OR upper(substr(text, 2, 3)) || 'x' ILIKE '%\\%'",
            "CASE WHEN point.a % 2 = 0 THEN id * 3 / small ELSE coalesce(price, 0) END > 1",
            "array_contains(tags, 'door') AND grid[1][1] IS NOT NULL AND length(label) = 1",
            "long = X'ff' OR \"same\" IS DISTINCT FROM 'it''s' OR starts_with(text, 'é')",
            "round(abs(-x), 2) + CAST(text AS DECIMAL(38, 10))",
            "json_exists(doc, '$.a[1].b') AND json_extract(doc, '$.a[*]') != '[]'",
            "json_array_contains(doc, '$[\"a\"]', 2) OR json_get_int(json_get(doc, 'a'), '0') > 3",
            "json_array_length(doc, '$.a[0 to last]') = 3",
        ]
    )


def texts() -> Iterator[bytes]:
    samples = ["The parcels' doors", '"glass door"', "Straße İstanbul ﬁn", "東京の天気 ภาษาไทย"]
    samples += ["книгами βιβλία الكتب", "a_b 3.14 e\u0301"]
    data = {"id": range(6), "text": samples, "plain": samples}
    ds = pennon.write_dataset(data, CORPUS / "text.lance")
    ds.create_scalar_index("text", "INVERTED", remove_stop_words=False)  # As without an index.
    for choice, text in product(range(36), samples):
        yield bytes([choice]) + text.encode()


def descriptions() -> Iterator[bytes]:
    data = pa.table({name: columns(12)[name] for name in ("id", "text", "point")})
    ds = pennon.write_dataset(
        data, CORPUS / "description.lance", max_rows_per_file=4, enable_stable_row_ids=True
    )
    ds.insert(data)
    ds.delete("id = 1")
    ds.update({"id": "id + 20"}, "id = 5")
    ds.add_columns({"twice": "id * 2"})
    ds.create_scalar_index("id", "BTREE")
    ds.optimize.compact_files()
    ds.drop_columns(["twice"])
    ds.update_config({"key": "value"})
    for version in range(1, ds.version + 1):
        yield _pennon.Fragments(ds._table).read_transaction(version).encode()


def imports() -> Iterator[bytes]:
    samples = [path.read_bytes() for path in sorted(HERE.parent.glob("examples/parcels.*"))]
    semicolons = "Title\n\nid;value;day\n1;1.250,5;14/03/24 1:05 PM\n2;NA;\n".encode("utf-16")
    array = b'[{"a": NaN, "size_cm": "[1]"},\n{"a": [18446744073709551616, {}]}]'
    for flags, content in product(range(6), [*samples, semicolons, array]):
        yield bytes([flags]) + content


def replies() -> Iterator[bytes]:
    bodies = [
        {"location": "file:///t", "storage_options": {"a": "b"}, "managed_versioning": False},
        {"tables": ["a"], "namespaces": ["b"], "page_token": "c d", "properties": {"e": "f"}},
        {"error": "no such table, secret", "code": 4},
    ]
    for choice, body in product(range(20), bodies):
        yield bytes([choice]) + json.dumps(body).encode()


def main() -> None:
    for table in CORPUS.glob("*.lance"):
        shutil.rmtree(table)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = {
            "data_file": data_files(Path(scratch)),
            "table": tables(Path(scratch)),
            "filter": filters(),
            "text": texts(),
            "import": imports(),
            "description": descriptions(),
            "rest_reply": replies(),
        }
        for target, inputs in seeds.items():
            (CORPUS / target).mkdir(parents=True, exist_ok=True)
            for number, content in enumerate(inputs):
                (CORPUS / target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main()
