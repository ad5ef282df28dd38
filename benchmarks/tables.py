"""Tables for the benchmarks. Each has an integer column that a filter keeps 1% of."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from corpora import dictionary, fashion


@dataclass(frozen=True)
class Table:
    make: Callable[[float], pa.Table]
    key: str = "bucket"
    below: int = 1
    rows_per_file: int | None = None
    deleted_from: int | None = None
    """Rows are deleted after the write where `bucket` is at least this."""


def _keyed(rng: Any, **columns: Any) -> pa.Table:
    rows = len(next(iter(columns.values())))
    return pa.table({"id": np.arange(rows), "bucket": rng.integers(0, 100, rows), **columns})


def _offsets(rng: Any, rows: int, shortest: int, longest: int) -> Any:
    return np.cumsum(np.r_[0, rng.integers(shortest, longest, rows)], dtype=np.int32)


def _prose(rng: Any, offsets: Any) -> tuple[pa.Array, pa.Array]:
    """Texts of Zipf-distributed words, and the same as word numbers."""
    alphabet = np.array(list("etaoinshrdlcumwfgypbvk"))
    odds = 1 / (2 + np.arange(len(alphabet)))
    lengths = rng.integers(2, 10, 30_000)
    words = pa.array(["".join(rng.choice(alphabet, n, p=odds / odds.sum())) for n in lengths])
    numbers = (rng.zipf(1.2, offsets[-1]) % len(words)).astype(np.int32)
    texts = pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(numbers)), " ")
    return texts, pa.ListArray.from_arrays(offsets, numbers)


def lineitem(scale: float) -> pa.Table:
    """TPC-H lineitem at scale factor 0.5: 3 million rows."""
    generator = shutil.which("tpchgen-cli") or Path(sys.executable).with_name("tpchgen-cli")
    with tempfile.TemporaryDirectory() as out:
        arguments = ["parquet", f"-s{scale / 2}", "--tables=lineitem", f"--output-dir={out}"]
        subprocess.run([generator, *arguments], check=True, capture_output=True)
        return without_views(pq.read_table(f"{out}/lineitem.parquet"))


def embeddings(scale: float) -> pa.Table:
    """100,000 vectors of 768 floats."""
    rng, rows = np.random.default_rng(1), int(100_000 * scale)
    floats = rng.standard_normal(rows * 768, dtype=np.float32)
    vector = pa.FixedSizeListArray.from_arrays(floats, 768)
    return pa.table({"id": np.arange(rows), "label": rng.integers(0, 1000, rows), "vector": vector})


def documents(scale: float) -> pa.Table:
    """200,000 texts of about 800 bytes, their tokens, and a nullable struct."""
    rng, rows = np.random.default_rng(2), int(200_000 * scale)
    text, tokens = _prose(rng, _offsets(rng, rows, 10, 240))
    fields = [pa.array(["en", "de", "fr", "ja"]).take(rng.integers(0, 4, rows)), rng.random(rows)]
    missing = pa.array(rng.random(rows) < 0.1)
    meta = pa.StructArray.from_arrays(fields, ["lang", "score"], mask=missing)
    return _keyed(rng, text=text, tokens=tokens, meta=meta)


def wide(scale: float) -> pa.Table:
    """100,000 rows of 300 features."""
    rng, rows = np.random.default_rng(3), int(100_000 * scale)
    floats = {f"f{i}": rng.random(rows, dtype=np.float32) for i in range(150)}
    counts = {f"n{i}": rng.integers(0, 10 * (i + 1), rows) for i in range(150)}
    return _keyed(rng, **floats, **counts)


def sparse(scale: float) -> pa.Table:
    """A million rows of numbers and strings, each column 50% to 99% null."""
    rng, rows = np.random.default_rng(4), int(1_000_000 * scale)
    text, columns = _prose(rng, _offsets(rng, rows, 1, 6))[0], {}
    for percent in (50, 80, 90, 99):
        kinds = {"int": rng.integers(0, 10**6, rows), "float": rng.random(rows), "text": text}
        for kind, values in kinds.items():
            null = rng.random(rows) < percent / 100
            columns[f"{kind}{percent}"] = pc.if_else(null, None, values)
    return _keyed(rng, **columns)


def nested(scale: float) -> pa.Table:
    """200,000 lists of structs of lists of lists, with nulls and empty lists throughout."""
    rng, rows = np.random.default_rng(5), int(200_000 * scale)

    def nulls(count: int) -> pa.Array:
        return pa.array(rng.random(count) < 0.05)

    def lists(count: int, longest: int, items: Callable[[int], Any]) -> pa.Array:
        offsets = _offsets(rng, count, 0, longest)
        return pa.ListArray.from_arrays(offsets, items(offsets[-1]), mask=nulls(count))

    def shapes(count: int) -> pa.Array:
        rings = lists(count, 5, lambda n: lists(n, 9, lambda m: rng.integers(0, 4096, m)))
        label = pa.array([f"class {i}" for i in range(80)]).take(rng.integers(0, 80, count))
        return pa.StructArray.from_arrays([label, rings], ["label", "rings"], mask=nulls(count))

    return _keyed(rng, shapes=lists(rows, 10, shapes))


def books(scale: float) -> pa.Table:
    """4,000 texts of up to 80 KB."""
    rng, rows = np.random.default_rng(6), int(4000 * scale)
    return _keyed(rng, text=_prose(rng, _offsets(rng, rows, 500, 12_000))[0])


def events(scale: float) -> pa.Table:
    """A million rows of times, amounts and short texts."""
    rng, rows = np.random.default_rng(7), int(1_000_000 * scale)
    at = pa.array(1_700_000_000_000 + np.cumsum(rng.integers(0, 500, rows)), pa.timestamp("ms"))
    note = _prose(rng, _offsets(rng, rows, 1, 8))[0]
    return _keyed(rng, at=at, amount=rng.random(rows), note=note)


def _paragraphs() -> list[list[str]]:
    """Without their layout and their source's mark, which would flatter any compression."""
    return [text.replace("[1913 Webster]", "").split() for text in dictionary()]


def definitions(scale: float) -> pa.Table:
    """The paragraphs of a dictionary."""
    texts = [" ".join(paragraph) for paragraph in _paragraphs()]
    return _keyed(np.random.default_rng(8), text=texts[: int(len(texts) * scale)])


def words(scale: float) -> pa.Table:
    """Two million words of that dictionary, in their order."""
    every = [word for paragraph in _paragraphs() for word in paragraph]
    return _keyed(np.random.default_rng(9), word=every[: int(2_000_000 * scale)])


def images(scale: float) -> pa.Table:
    """60,000 images of 784 bytes."""
    pixels = fashion()[: int(60_000 * scale)]
    return _keyed(np.random.default_rng(10), image=[image.tobytes() for image in pixels])


def narrow(scale: float) -> pa.Table:
    """Three million rows of three numbers."""
    rng = np.random.default_rng(11)
    return _keyed(rng, x=rng.random(int(3_000_000 * scale)))


def without_views(table: pa.Table) -> pa.Table:
    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(plain(field.type)) for field in kind])
        if pa.types.is_list(kind) or pa.types.is_list_view(kind):
            return pa.list_(kind.value_field.with_type(plain(kind.value_type)))
        return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)

    return table.cast(pa.schema([field.with_type(plain(field.type)) for field in table.schema]))


TABLES = {
    "lineitem": Table(lineitem, "l_suppkey", 50),
    "embeddings": Table(embeddings, "label", 10),
    "documents": Table(documents),
    "definitions": Table(definitions),
    "words": Table(words),
    "images": Table(images),
    "narrow": Table(narrow),
    "wide": Table(wide),
    "sparse": Table(sparse),
    "nested": Table(nested),
    "books": Table(books),
    "fragments": Table(events, rows_per_file=5000),
    "deletions": Table(events, deleted_from=90),
}


def load(name: str, scale: float) -> pa.Table:
    """The table in batches of 65,536 rows, kept in the temporary folder between runs."""
    path = Path(tempfile.gettempdir(), f"pennon-benchmark-{name}-{scale}.arrow")
    if not path.exists():
        table = TABLES[name].make(scale).combine_chunks()
        with pa.ipc.new_file(path.with_suffix(".part"), table.schema) as file:
            file.write_table(table, max_chunksize=65_536)
        path.with_suffix(".part").rename(path)
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
