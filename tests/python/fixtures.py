"""The tables in `tests/fixtures`, which every later release must open.

    python tests/python/fixtures.py

writes those of the installed release, in a folder of its own. Never replace an existing one, and
never change what `rows` gives for an id.
"""

import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from servers import BUCKET, s3_options, s3_server

import pennon

FOLDER = Path(__file__).parents[1] / "fixtures"
FILE_VERSIONS = ["2.0", "2.1", "2.2"]
WORDS = ["harbour", "pennant", "lance", "tide", "anchor", "north", "signal"]
BLOB_SIZES = [0, 5, 50, 500]


def rows(ids):
    def column(value, type, nulls=0):
        return pa.array([None if nulls and i % nulls == 1 else value(i) for i in ids], type)

    def sentence(i):
        return " ".join(WORDS[(i * n + i // n) % 7] for n in range(1, 7)) + f" {i}"

    point = pa.struct([("x", pa.float64()), ("label", pa.string())])
    return pa.table(
        {
            "id": column(int, pa.int64()),
            "flag": column(lambda i: i % 3 == 0, pa.bool_(), 5),
            "run": column(lambda i: i // 200 - 2, pa.int32()),
            "same": column(lambda i: 7, pa.uint8()),
            "day": column(lambda i: date(2020, 1, 1) + timedelta(i % 40), pa.date32(), 11),
            "price": column(lambda i: Decimal(i % 50) / 4, pa.decimal128(9, 2)),
            "word": column(lambda i: WORDS[i % 7], pa.string(), 13),
            "text": column(sentence, pa.string(), 17),
            "list": column(lambda i: list(range(i % 4)), pa.list_(pa.int16()), 7),
            "point": column(lambda i: {"x": i / 8, "label": WORDS[i % 3]}, point),
            "long": column(lambda i: bytes([i % 256]) * (i % 300 == 0) * 2000, pa.binary()),
        }
    )


def vectors(ids):
    values = [[i + n / 64 for n in range(64)] for i in ids]
    return pa.array(values, pa.list_(pa.float32(), 64))


def blobs():
    return [None, *(bytes([size % 256]) * size for size in BLOB_SIZES)]


def write_rows(uri, file_version):
    """Five versions: a write, an append, a delete, an added column and an index."""
    options = {"data_storage_version": file_version, "enable_stable_row_ids": file_version == "2.2"}
    ds = pennon.write_dataset(rows(range(1000)), uri, **options)
    ds.insert(rows(range(1000, 1100)), favour_size=True)
    ds.tags.create("whole", 2)
    ds.delete("id % 9 = 0")
    ds.add_columns({"twice": "id * 2"})
    ds.create_scalar_index("id", "ZONEMAP")


INDICES = {
    "id": "BTREE",
    "word": "BITMAP",
    "list": "LABEL_LIST",
    "text": "NGRAM",
    "day": "BLOOMFILTER",
}


def write_indices(uri, file_version):
    """Each kind of scalar index, in two segments, with a deleted row and one not indexed."""
    options = {"data_storage_version": file_version, "enable_stable_row_ids": file_version == "2.2"}
    ds = pennon.write_dataset(rows(range(200)).select(INDICES), uri, **options)
    for column, kind in INDICES.items():
        ds.create_scalar_index(column, kind, **{"zone_size": 64} if kind == "BTREE" else {})
    ds.insert(rows(range(200, 220)).select(INDICES))
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    ds.insert(rows([220]).select(INDICES))
    ds.delete("id = 100")
    ds.cleanup_old_versions(timedelta(0))


def write_text_indices(uri, file_version):
    """With and without positions, in two segments, with a deleted row and one not indexed."""
    options = {"data_storage_version": file_version, "enable_stable_row_ids": file_version == "2.2"}
    data = rows(range(421)).select(["id", "text"])
    data = data.append_column("word", pa.array(WORDS[id % 7] for id in range(421)))
    ds = pennon.write_dataset(data[:400], uri, **options)
    ds.create_scalar_index("text", "INVERTED", with_position=True)
    ds.create_scalar_index("word", "INVERTED", base_tokenizer="ngram")
    ds.insert(data[400:420])
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    ds.insert(data[420:])
    ds.delete("id = 100")
    ds.cleanup_old_versions(timedelta(0))


VECTOR_INDICES = {
    "IVF_FLAT": "l2",
    "IVF_SQ": "dot",
    "IVF_PQ": "l2",
    "IVF_RQ": "cosine",
    "IVF_HNSW_SQ": "cosine",
}


def scattered(ids):
    return [[(i * (n + 3) * 37 + i * i * (n + 1)) % 251 / 64 - 2 for n in range(8)] for i in ids]


def write_vector_indices(uri, file_version):
    """A column for each kind, with a deleted row and one not indexed."""

    def table(ids):
        column = pa.array(scattered(ids), pa.list_(pa.float16(), 8))
        return pa.table({"id": ids} | dict.fromkeys(VECTOR_INDICES, column))

    options = {"data_storage_version": file_version, "enable_stable_row_ids": file_version == "2.2"}
    ds = pennon.write_dataset(table(range(200)), uri, **options)
    for kind, metric in VECTOR_INDICES.items():
        own = {"IVF_PQ": {"num_bits": 4, "num_sub_vectors": 8}, "IVF_HNSW_SQ": {"m": 4}}
        ds.create_index(kind, kind, metric=metric, num_partitions=2, **own.get(kind, {}))
    ds.insert(table([200]))
    ds.delete("id = 100")
    ds.cleanup_old_versions(timedelta(0))


def write_media(uri, file_version):
    """Vectors, and blobs of each kind that the file version stores."""
    if file_version == "2.2":
        field = pennon.blob_field("body", inline_size_threshold=10, dedicated_size_threshold=100)
        body = pennon.blob_array(blobs())
    else:
        field = pa.field("body", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        body = pa.array(blobs(), pa.large_binary())
    vector = vectors(range(len(body)))
    table = pa.table([vector, body], pa.schema([("vector", vector.type), field]))
    pennon.write_dataset(table, uri, data_storage_version=file_version)


def exact():
    """Ordered categories and JSON decimals, which are stored since 0.2.0."""
    sizes = pa.DictionaryArray.from_arrays([2, None, 0], ["small", "unused", "large"], ordered=True)
    texts = ["18446744073709551616", "-0.1234567890123456789012", f"[{10**60 + 1}]"]
    return pa.table({"size": sizes, "doc": pa.array(texts, pa.json_())})


def packed():
    """A dictionary that can be read by the item, and bytes under LZ4, by the chunk and singly."""
    noise = random.Random(0).randbytes(1 << 16)

    def images(count, size):
        return [noise[id * size // 2 :][: size // 2] + bytes(size // 2) for id in range(count)]

    words = [noise[id * id % 1999 * 20 :][:20] for id in range(4000)]
    return [pa.table({"value": values}) for values in (words, images(60, 400), images(8, 3000))]


# Branches and clones name their parents in full, so these tables need the same place everywhere.
HISTORY = f"s3://{BUCKET}/history"


def write_history(folder):
    """A commit with a message, a merge, a branch of that, and a shallow clone."""
    with s3_server() as port:
        data, options = rows(range(30)).select(["id", "text"]), s3_options(port)
        ds = pennon.write_dataset(
            data[:20], f"{HISTORY}/source", storage_options=options, commit_message="first"
        )
        ds.merge_insert("id").when_not_matched_insert_all().execute(data)
        ds.create_branch("trial").delete("id < 5")
        ds.shallow_clone(f"{HISTORY}/clone", 1).delete("id >= 10")
        files = pennon.file.LanceFileSession(HISTORY, options)
        for name in files.list():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            files.download_file(name, folder / name)


if __name__ == "__main__":
    write_history(FOLDER / pennon.__version__ / "history")
    pennon.write_dataset(exact(), FOLDER / pennon.__version__ / "exact")
    for number, table in enumerate(packed()):
        pennon.write_dataset(table, FOLDER / pennon.__version__ / f"packed-{number}")
    for version in FILE_VERSIONS:
        write_rows(FOLDER / pennon.__version__ / f"rows-{version}", version)
        write_media(FOLDER / pennon.__version__ / f"media-{version}", version)
        write_indices(FOLDER / pennon.__version__ / f"indices-{version}", version)
        write_vector_indices(FOLDER / pennon.__version__ / f"vectors-{version}", version)
        write_text_indices(FOLDER / pennon.__version__ / f"texts-{version}", version)
