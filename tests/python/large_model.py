"""A table of millions of rows kept in numpy, and ways to pick rows at the edges of its storage."""

import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A word of deleted rows, chunks, a bitmap's largest array, a zone, the largest chunk, a batch and
# a bitmap's container, a filtered task, and the rows of 64 bits in a page.
SIZES = [64, 1024, 4096, 8192, 16_384, 65_536, 65_536, 65_536, 262_144, 1_048_576]
PATTERNS = ["run", "fragment", "all but one", "every other", "scattered", "few"]
PRIME = 1_000_003


def edge(rng, limit):
    """A number up to `limit` that is on or beside a multiple of a special size, or an end."""
    size = rng.choice([size for size in SIZES if size <= limit] or [1])
    on = limit if rng.random() < 0.1 else size * rng.integers(limit // size + 1)
    return int(np.clip(on + rng.choice([-1, 0, 0, 1]), 0, limit))


def stretches(rng, rows):
    """Slices that cover so many rows, and that end at edges."""
    ends = sorted({0, rows, *(edge(rng, rows) for _ in range(8))})
    return list(map(slice, ends, ends[1:]))


class Words:
    """The values behind the wide columns, by code. Few are long, and they have the last codes."""

    SHORT, LONG = 2000, 20

    def __init__(self, rng):
        lengths = np.r_[rng.integers(0, 12, self.SHORT), rng.integers(500, 30_000, self.LONG)]
        self.texts = pa.array([rng.bytes(length).hex() for length in lengths])
        self.lists = pa.array([rng.integers(-9, 9, n // 4, np.int16) for n in lengths])
        vectors = rng.standard_normal(32 * len(lengths), np.float32)
        self.vectors = pa.FixedSizeListArray.from_arrays(vectors, 32)

    def codes(self, rng, rows):
        """Stretches that are null (-1), constant, of few or many values, or that begin large."""
        codes = np.empty(rows, np.int32)
        for part in (codes[stretch] for stretch in stretches(rng, rows)):
            low, high = [(-1, 0), (7, 8), (-1, 3), (0, self.SHORT), (-1, 50)][rng.integers(5)]
            part[:] = rng.integers(low, high, len(part))
            large = part[: rng.choice([0, 0, 1, 150])]
            large[:] = self.SHORT + rng.integers(self.LONG, size=len(large))
        return codes


def numbers(rng, rows):
    """Stretches that are null (-1), constant, ascending, narrow, or narrow but for one value."""
    values = np.empty(rows, np.int64)
    for part in (values[stretch] for stretch in stretches(rng, rows)):
        kind = rng.integers(6)
        low, high = [(-1, 0), (5, 6), (0, 1), (-1, 4), (0, 2**40), (0, 100)][kind]
        part[:] = rng.integers(low, high, len(part)) + (kind == 2) * np.arange(len(part))
        if kind == 5:
            part[edge(rng, len(part) - 1)] = 2**50
    return values


class Model:
    """`ids` are the live rows in table order. `n`, `code` and `extra` have values by id."""

    def __init__(self, words):
        self.words, self.extra = words, None
        self.ids, self.n, self.code = (np.empty(0, np.int64) for _ in range(3))

    def copy(self):
        return copy.deepcopy(self, {id(self.words): self.words})

    def new_ids(self, rng, rows):
        ids = np.arange(len(self.n), len(self.n) + rows)
        self.n = np.r_[self.n, numbers(rng, rows)]
        self.code = np.r_[self.code, self.words.codes(rng, rows) if self.words else ids]
        if self.extra is not None:
            self.extra = np.r_[self.extra, numbers(rng, rows)]
        return ids

    def table(self, ids, names=None):
        def nullable(values):
            return pa.array(values[ids], mask=values[ids] < 0)

        def text():
            # Some stretches have a text of their own in each row, and others repeat a few.
            own = pc.if_else(ids // 100_000 % 2 == 0, pa.array(ids).cast(pa.string()), "")
            return pc.binary_join_element_wise(self.words.texts.take(nullable(self.code)), own, "")

        columns = {"id": lambda: ids, "n": lambda: nullable(self.n), "odd": lambda: ids % 2 == 1}
        if self.words:
            columns["text"] = text
            columns["list"] = lambda: self.words.lists.take(nullable(self.code))
            columns["vector"] = lambda: self.words.vectors.take(nullable(self.code))
        if self.extra is not None:
            columns["extra"] = lambda: nullable(self.extra)
        return pa.table({name: columns[name]() for name in names or columns})


def pick(rng, pattern, ids, addresses, key):
    """A condition on `key`, which is `id` or `_rowaddr`, and which of the rows meet it."""
    keys = ids if key == "id" else addresses
    fragment = addresses >> 32 == rng.choice(addresses) >> 32
    offsets = addresses[fragment] & 0xFFFF_FFFF
    start, end = sorted(edge(rng, offsets[-1] + 1) for _ in range(2))
    if pattern == "run":
        end = max(end, start + rng.choice(SIZES) + rng.choice([-1, 0, 1]))
    elif pattern == "few":
        # On either side of where a bitmap, or a deletion file, changes its form.
        end = start + 2 * rng.choice([1, 4095, 4096, 4097, 5000, 5001])
    elif pattern == "fragment" or rng.random() < 0.5:
        start, end = 0, 2**32
    inside = keys[fragment][(start <= offsets) & (offsets < end)]
    inside = inside if len(inside) else keys[fragment]
    low, high = inside.min(), inside.max()
    sql, chosen = f"{key} >= {low} AND {key} <= {high}", (low <= keys) & (keys <= high)
    if pattern == "all but one":
        spared = inside[edge(rng, len(inside) - 1)]
        return f"{sql} AND {key} != {spared}", chosen & (keys != spared)
    if pattern in ("every other", "few"):
        return f"{sql} AND {key} % 2 = {low % 2}", chosen & (keys % 2 == low % 2)
    if pattern == "scattered":
        below = int(PRIME * rng.choice([0.0001, 0.0625, 0.5, 0.999]))
        scattered = ids * ids % PRIME * 7919 % PRIME < below
        return f"{sql} AND id * id % {PRIME} * 7919 % {PRIME} < {below}", chosen & scattered
    return sql, chosen
