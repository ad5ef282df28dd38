"""A table with a column for each kind of index, and the conditions that each must answer.

To put another kind through the suite, give it columns in `rows` and an entry in `KINDS`.
"""

import numpy as np
import pyarrow as pa

WORDS = ["harbour", "Pennant", "lance", "tide42", "Ångström", "straße", "NORTH", "a_b%c", "™ark"]
ODD_FLOATS = [float("nan"), -float("nan"), 0.0, -0.0, float("inf"), -float("inf")]


def rows(ids, shift=0):
    """Every value follows from the id and the `shift`."""
    ids = np.asarray(ids, np.int64)
    mixed = (ids + shift) * 2_654_435_761 % 1_000_003

    def column(values, nulls, type=None):
        return pa.array(values, type, mask=(mixed // 7) % nulls == 0)

    def each(value):
        return [value(number) for number in mixed.tolist()]

    def text(n):
        return f"{WORDS[n % 9]} {WORDS[n // 9 % 9]}{n % 1000}"

    def labels(n):
        return [None if (n + i) % 23 == 0 else f"l{(n >> 3 * i) % 40}" for i in range(n % 4)]

    inner = {
        "n": column(mixed % 3000, 11),
        "kind": column(mixed % 6, 13, pa.int8()),
        "tags": column(each(lambda n: [n % 5, n % 7][: n % 3]), 17, pa.list_(pa.int32())),
        "note": column(each(text), 19),
        "code": column(mixed, 23, pa.int32()),
    }
    return pa.table(
        {
            "id": ids,
            # A quarter are null, which is more than a page.
            "key": column(each(lambda n: f"shared/prefix/{n % 20_000:05}"), 4),
            "real": column(each(lambda n: ODD_FLOATS[n % 50] if n % 50 < 6 else n % 999 / 8), 9),
            "colour": column(each(lambda n: f"c{n % 12}"), 10),
            "labels": column(each(labels), 8, pa.list_(pa.string())),
            "text": column(each(text), 15),
            "serial": column(mixed, 5000),
            "day": column(ids + shift, 700),
            "inner": pa.StructArray.from_arrays(
                inner.values(), inner.keys(), mask=pa.array(mixed % 29 == 0)
            ),
            "other": ids % 10,
        }
    )


def key(number):
    return f"'shared/prefix/{number:05}'"


SERIALS = [n for n in rows([5, 8191, 8192, 12_345, 29_999])["serial"].to_pylist() if n]

# For each kind its columns, and for each of those conditions. An index must serve the first.
KINDS = {
    "BTREE": {
        "key": [
            f"key = {key(77)} OR key = {key(19_999)}",
            f"key IN ({', '.join(map(key, range(0, 20_100, 67)))})",
            f"key >= {key(3000)} AND key < {key(15_000)}",
            f"key NOT IN ({key(5)}, {key(9000)})",
            f"NOT (key > {key(100)})",
            f"key IN ({key(77)}, NULL)",
            "key LIKE 'shared/prefix/123%'",
            "key > 'z'",
            "key IS NULL",
        ],
        "real": ["real BETWEEN 3.5 AND 9", "real IS NOT NULL"],
        "inner.n": ["inner.n = 17", "inner.n != 17", "inner.n IS NULL"],
    },
    "BITMAP": {
        "colour": [
            "colour = 'c3'",
            "colour != 'c3'",
            "colour IN ('c1', 'c11', 'mauve')",
            "NOT (colour BETWEEN 'c10' AND 'c4')",
            "colour IS NULL",
            "colour IS NOT NULL",
        ],
        "inner.kind": ["inner.kind = 0", "inner.kind > 0", "inner.kind IS NULL"],
    },
    "LABEL_LIST": {
        "labels": [
            "array_has_any(labels, ['l3', 'l39', 'none'])",
            "array_has_all(labels, ['l3', 'l0'])",
            "array_has(labels, 'l7')",
            "NOT array_has_any(labels, ['l3', 'l4'])",
            "NOT array_has_all(labels, ['l3', 'l0'])",
            "labels IS NULL",
        ],
        "inner.tags": ["array_has(inner.tags, 4)", "NOT array_has(inner.tags, 4)"],
    },
    "NGRAM": {
        "text": [
            "contains(text, 'bour lance1')",
            "contains(text, 'ström')",
            "contains(text, 'aße tide')",
            "contains(text, 'ark')",
            "contains(text, 'th')",
            "contains(text, 'absent')",
            "text LIKE '%nant%e42_7'",
            "text ILIKE '%north PENN%'",
            "regexp_like(text, '(harb|NOR).*ide4277?$')",
            "NOT contains(text, 'lance')",
        ],
        "inner.note": ["contains(inner.note, 'tide4299')"],
    },
    "BLOOMFILTER": {
        "serial": [
            f"serial = {SERIALS[0]}",
            f"serial IN {tuple(SERIALS)}",
            f"serial != {SERIALS[0]}",
            "serial = -1",
            "serial IS NULL",
        ],
        "inner.code": [f"inner.code IN {tuple(SERIALS)}", "inner.code IS NULL"],
    },
    "ZONEMAP": {"day": ["day BETWEEN 8100 AND 8300", "day > 29000", "day IS NULL"]},
}
COLUMNS = {column: kind for kind, columns in KINDS.items() for column in columns}
SERVED = {column: own[0] for columns in KINDS.values() for column, own in columns.items()}
CONDITIONS = [sql for columns in KINDS.values() for own in columns.values() for sql in own] + [
    "colour = 'c3' AND array_has(labels, 'l7')",
    f"key < {key(50)} OR colour = 'c5' AND inner.n < 100",
    f"NOT (key > {key(500)} OR colour = 'c5')",
    "NOT (colour != 'c2' AND inner.kind != 1)",
    "colour = 'c3' AND other = 4",
    "colour = 'c3' OR other = 4",
    f"contains(text, 'harbour7') AND day < 9000 OR serial = {SERIALS[1]}",
]
# pylance orders floats by their bits, and Pennon as SQL does.
FLOATS = ["real = 0", "real != 0", "real <= -0.0", "real > 124", "real = CAST('NaN' AS DOUBLE)"]


def create_indices(ds, kinds=KINDS):
    for column, kind in COLUMNS.items():
        if kind in kinds:
            ds.create_scalar_index(column, kind)


def ids(ds, sql, **options):
    return ds.to_table(["id"], filter=sql, **options)["id"].to_numpy()


def assert_indexed_equals_scanned(ours, theirs=None):
    """In Pennon with the order of rows, their count and a limit; and in pylance, if it is given."""
    for sql in CONDITIONS + FLOATS:
        scanned = ids(ours, sql, use_scalar_index=False)
        assert np.array_equal(ids(ours, sql), scanned), sql
        assert ours.count_rows(sql) == len(scanned), sql
        assert np.array_equal(ids(ours, sql, offset=3, limit=40), scanned[3:43]), sql
        if theirs is not None and sql not in FLOATS:
            assert np.array_equal(np.sort(ids(theirs, sql)), np.sort(scanned)), f"pylance: {sql}"


def used(ds, column):
    """Whether the plan of the column's first condition has its index."""
    plan = ds.scanner(["id"], filter=SERVED[column]).explain_plan()
    return "ScalarIndexQuery" in plan and f"@{column}_idx" in plan
