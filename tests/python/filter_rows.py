"""A table to filter: columns that rise with the row, so that zones differ, and awkward values."""

import numpy as np
import pyarrow as pa

WORDS = ["", "alm", "alms", "Alm", "elm", " elm ", "élan", "it's", "50%", "zebra"]


def rows(count):
    random = np.random.default_rng(4)
    ids = np.arange(count)

    def holed(values, data_type=None):
        return pa.array(values, data_type, mask=random.random(count) < 0.1)

    def words():
        return holed(np.array(WORDS, object)[random.integers(len(WORDS), size=count)], pa.string())

    # Only some zones have NaN and infinities, and one has nothing but NaN.
    real = ids / 4 - 5
    odd = (ids < count // 5) & (random.random(count) < 0.2)
    real[odd] = random.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], odd.sum())
    real[ids >= count * 11 // 15] = np.nan
    seconds = np.datetime64("2024-03-01", "s") + ids * 60
    cents = pa.array(ids * 7, pa.int64()).cast(pa.decimal128(20, 0)).view(pa.decimal128(20, 2))
    place = [pa.array(ids, pa.int32()), words()]
    return pa.table(
        {
            "id": ids,
            "tiny": holed(random.integers(-128, 128, count), pa.int8()),
            "huge": holed(ids.astype("u8") * 2 + np.uint64(2**63 - count)),
            "gaps": pa.array(ids, mask=(ids > count // 3) & (ids < count * 3 // 4)),
            "real": holed(real),
            "single": pa.array(real.astype("f4")),
            "price": cents.cast(pa.decimal128(12, 2)),
            "word": words(),
            "raw": words().cast(pa.binary()),
            "category": words().dictionary_encode(),
            "key": pa.array([f"{'k' * 100}{index:06}" for index in ids], pa.large_string()),
            "flag": holed(ids > count // 2),
            "day": holed(seconds.astype("M8[D]")),
            "stamp": holed(seconds),
            "zoned": holed(seconds.astype("M8[us]")).cast(pa.timestamp("us", "Asia/Tokyo")),
            "clock": holed((ids * 7 % 86_400).astype("i4")).cast(pa.time32("s")),
            "place": pa.StructArray.from_arrays(place, ["x", "town"], mask=pa.array(ids % 9 == 0)),
            "tags": [None if i % 11 == 0 else list(range(i % 7, i % 7 + i % 4)) for i in ids],
        }
    )
