"""Texts, queries, and BM25 by brute force, for the tests of text search."""

import importlib
import math
import random
from collections import Counter, defaultdict
from functools import cache
from pydoc_data.topics import topics

import numpy as np
import pyarrow as pa
import pytest

# No stemmer changes them and none is a stop word. Many differ by one letter.
WORDS = [a + b + c for c in "xzkpb" for b in "aou" for a in "bcdfghjklmnprtvz"]
ODDS = 1 / np.arange(1, len(WORDS) + 1)


@cache
def paragraphs():
    """Real text: those of Python's language reference."""
    blocks = (" ".join(block.split()) for page in topics.values() for block in page.split("\n\n"))
    return list(dict.fromkeys(blocks))


def sentences(count, seed, longest=30):
    """Some are null, empty, the same as others, or have a word hundreds of times."""
    rng = np.random.default_rng(seed)
    lengths = np.where(rng.random(count) < 0.002, 900, rng.integers(0, longest, count))
    words = iter(rng.choice(WORDS, lengths.sum(), p=ODDS / ODDS.sum()).tolist())
    texts = [" ".join(next(words) for _ in range(length)) for length in lengths]
    return [None if n % 53 == 1 else texts[n - n % 2 * (n % 7 == 0)] for n in range(count)]


def rows(ids, seed=0):
    count, seed = len(ids), seed + ids[0]
    lists = [text and [*text.split(" ", 2), None] for text in sentences(count, seed + 2, 8)]
    return pa.table(
        {
            "id": ids,
            "text": pa.array(sentences(count, seed), pa.string()),
            "doc": [None if t == "" else {"title": t} for t in sentences(count, seed + 1, 6)],
            "tags": pa.array([own if own != "" else [] for own in lists], pa.list_(pa.string())),
            "other": [n % 10 for n in ids],
        }
    )


COLUMNS = ["text", "doc.title", "tags"]


def create_indices(ds):
    for column in COLUMNS:
        ds.create_scalar_index(column, "INVERTED", with_position=True)


def distance(a, b):
    row = range(len(b) + 1)
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[-1] + 1))
    return row[-1]


def weight(holders, documents):
    return math.log(1 + (documents - holders + 0.5) / (holders + 0.5))


def share(frequency, length, mean):
    return 2.2 * frequency / (frequency + 1.2 * (0.25 + 0.75 * length / mean))


class Column:
    def __init__(self, ids, values):
        joined = (" ".join(filter(None, v)) if isinstance(v, list) else v for v in values)
        self.words = {id: text.split() for id, text in zip(ids, joined, strict=True) if text}
        self.tokens, self.holders = sum(map(len, self.words.values())), defaultdict(dict)
        for id, words in self.words.items():
            for word, count in Counter(words).items():
                self.holders[word][id] = count
        self.scores = cache(self.scores)

    def scores(self, word):
        own, count = self.holders.get(word, {}), len(self.words)
        idf, mean = weight(len(own), count), self.tokens / count
        return {id: idf * share(f, len(self.words[id]), mean) for id, f in own.items()}


def summed(parts, required=()):
    total = defaultdict(float)
    for part in parts:
        for id, score in part.items():
            total[id] += score
    return {id: score for id, score in total.items() if all(id in part for part in required)}


def has_phrase(words, phrase, slop):
    ends = {at for at, word in enumerate(words) if word == phrase[0]}
    for due in phrase[1:]:
        ends = {e + g for e in ends for g in range(1, slop + 2) if words[e + g :][:1] == [due]}
    return bool(ends)


class Model:
    """Gives the score of each row that a query matches. A query is a kind and its arguments."""

    def __init__(self, ds):
        table = ds.to_table(["id", *COLUMNS]).to_pydict()
        self.columns = {name: Column(table["id"], table[name]) for name in COLUMNS}

    def __call__(self, query):
        return getattr(self, query[0])(*query[1:])

    def match(self, text, column, all_words=False, boost=1.0, fuzziness=0, prefix=0):
        own, each = self.columns[column], []
        for word in text.split():
            near = [w for w in own.holders if w[:prefix] == word[:prefix]] if fuzziness else [word]
            near = [w for w in near if distance(w[prefix:], word[prefix:]) <= fuzziness]
            each.append(summed(map(own.scores, near)))
        return {id: boost * s for id, s in summed(each, each if all_words else ()).items()}

    def phrase(self, text, column, slop=0):
        words, found = self.columns[column].words, self.match(text, column, True)
        return {id: s for id, s in found.items() if has_phrase(words[id], text.split(), slop)}

    def multi(self, text, boosts, all_words):
        each = [self.match(text, column, all_words, boost) for column, boost in boosts.items()]
        return {id: max(own.get(id, 0) for own in each) for id in summed(each)}

    def combined(self, text, boosts, all_words):
        columns, each = [(self.columns[name], boost) for name, boost in boosts.items()], []
        count = max(len(own.words) for own, _ in columns)
        mean = sum(boost * own.tokens for own, boost in columns) / count
        for word in set(text.split()):
            lists = [(own.holders.get(word, {}), boost) for own, boost in columns]
            idf = weight(max(len(own) for own, _ in lists), count)
            found = summed({id: boost * f for id, f in own.items()} for own, boost in lists)
            length = lambda id: sum(b * len(own.words.get(id, ())) for own, b in columns)  # noqa: E731
            each.append({id: idf * share(f, length(id), mean) for id, f in found.items()})
        return summed(each, each if all_words else ())

    def boost(self, positive, negative, factor):
        against = self(negative)
        return {id: s - factor * against.get(id, 0) for id, s in self(positive).items()}

    def boolean(self, must, should, must_not):
        required, banned = list(map(self, must)), summed(map(self, must_not))
        found = summed([*required, *map(self, should)], required)
        return {id: score for id, score in found.items() if id not in banned}


def built(ds, query):
    """As a class of the library that opened `ds`."""
    own = importlib.import_module(type(ds).__module__.split(".")[0] + ".query")

    def operator(all_words):
        return own.FullTextOperator.AND if all_words else own.FullTextOperator.OR

    def match(text, column, all_words=False, boost=1.0, fuzziness=0, prefix=0):
        options = {"fuzziness": fuzziness, "prefix_length": prefix, "max_expansions": 999}
        return own.MatchQuery(text, column, operator=operator(all_words), boost=boost, **options)

    def several(kind):
        return lambda text, boosts, all_words: kind(
            text, list(boosts), boosts=list(boosts.values()), operator=operator(all_words)
        )

    def boolean(*parts):
        clauses = zip([own.Occur.MUST, own.Occur.SHOULD, own.Occur.MUST_NOT], parts, strict=True)
        return own.BooleanQuery([(occur, built(ds, q)) for occur, all in clauses for q in all])

    kinds = {
        "match": match,
        "phrase": lambda text, column, slop=0: own.PhraseQuery(text, column, slop=slop),
        "multi": several(own.MultiMatchQuery),
        "combined": several(own.CombinedFieldsQuery),
        "boost": lambda a, b, by: own.BoostQuery(built(ds, a), built(ds, b), negative_boost=by),
        "boolean": boolean,
    }
    return kinds[query[0]](*query[1:])


def random_queries(count, seed, depth=2, sloppy_words=3):
    rng = random.Random(seed)

    def words(most):
        pool = rng.choice([WORDS[:6], WORDS[:40], [*WORDS, "absent"]])
        return " ".join(rng.choices(pool, k=rng.randint(1, most)))

    def query(depth, columns):
        column, all_words = rng.choice(columns), rng.random() < 0.3
        some = lambda least: [query(depth - 1, columns) for _ in range(rng.randint(least, 2))]  # noqa: E731
        kinds = ["match", "match", "fuzzy", "phrase"] + ["multi", "combined"] * (len(columns) > 1)
        kind = rng.choice(kinds + ["boost", "must", "should"] * 2 * (depth > 0))
        if kind == "match":
            return kind, words(3 if all_words else 6), column, all_words, rng.choice([1, 1, 0.3, 4])
        if kind == "fuzzy":
            return "match", words(2), column, all_words, 1, 1, rng.choice([0, 1, 2])
        if kind == "phrase":
            slop = rng.choice([0, 0, 1, 3])
            return kind, words(sloppy_words if slop else 3), column, slop
        if kind in ("multi", "combined"):
            return (
                kind,
                words(3),
                {c: rng.choice([1, 2.5]) for c in rng.sample(columns, 2)},
                all_words,
            )
        if kind == "boost":
            return kind, query(depth - 1, columns), query(depth - 1, columns), rng.choice([0.5, 3])
        return "boolean", some(1) if kind == "must" else [], some(kind == "should"), some(0)[:1]

    return [query(depth, rng.choice([COLUMNS, ["text"]])) for _ in range(count)]


def search(ds, query, **options):
    """The score of each row that is found, in order."""
    query = built(ds, query) if isinstance(query, tuple) else query
    found = ds.to_table(["id", "_score"], full_text_query=query, **options)
    scores = dict(zip(*(column.to_numpy().tolist() for column in found.columns), strict=True))
    assert len(scores) == len(found), f"a row came twice for {query}"
    return scores


def assert_scores(found, due, about=None):
    assert found.keys() == due.keys(), about
    assert np.allclose([found[id] for id in due], list(due.values()), 1e-4, 1e-4), about


def assert_best(found, due, limit, about=None):
    best = sorted(due.values(), reverse=True)[:limit]
    assert list(found.values()) == pytest.approx(best, rel=1e-4, abs=1e-4), about
    assert_scores(found, {id: due[id] for id in found}, about)
