"""Queries for `full_text_query=` and `search`, under pylance's names.

The text of a query is only ever words: nothing in it is an operator.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from pennon._arguments import Extras

_ROWS = Extras(document_granularity="row")


class FullTextQueryType(Enum):
    MATCH = "match"
    MATCH_PHRASE = "match_phrase"
    BOOST = "boost"
    MULTI_MATCH = "multi_match"
    COMBINED_FIELDS = "combined_fields"
    BOOLEAN = "boolean"


class FullTextOperator(Enum):
    """Whether a row needs all the words of a query, or any."""

    AND = "AND"
    OR = "OR"


class Occur(Enum):
    SHOULD = "SHOULD"
    MUST = "MUST"
    MUST_NOT = "MUST_NOT"


class DocumentGranularity(str, Enum):
    """What is scored. Pennon scores whole rows."""

    ROW = "row"
    LIST_ELEMENT = "list_element"


class FullTextQuery:
    """`a & b` matches the rows that both do, and `a | b` those that either does."""

    _type: FullTextQueryType
    # A kind and its parts, as the extension takes them.
    _native: tuple[str, tuple[Any, ...]]

    def query_type(self) -> FullTextQueryType:
        return self._type

    def __and__(self, other: "FullTextQuery") -> "FullTextQuery":
        return self._joined(Occur.MUST, other)

    def __or__(self, other: "FullTextQuery") -> "FullTextQuery":
        return self._joined(Occur.SHOULD, other)

    def _joined(self, occur: Occur, other: "FullTextQuery") -> "FullTextQuery":
        """A chain of one operator stays flat, however long it is."""
        clauses = [(occur, self)]
        if isinstance(self, BooleanQuery) and {own for own, _ in self._clauses} == {occur}:
            clauses = self._clauses
        return BooleanQuery([*clauses, (occur, other)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._native[1]!r}"


def _needs_all(operator: FullTextOperator) -> bool:
    return operator is not FullTextOperator.OR and FullTextOperator(operator).value == "AND"


def _native(query: FullTextQuery) -> tuple[str, tuple[Any, ...]]:
    if not isinstance(query, FullTextQuery):
        raise TypeError(f"a part of a query must be one of pennon.query, not {query!r}")
    return query._native


def _weighted(columns: Sequence[str], boosts: Sequence[float] | None) -> list[tuple[str, float]]:
    if isinstance(columns, str):
        raise TypeError("columns must be a list of names, not a str")
    if not columns or (boosts is not None and len(boosts) != len(columns)):
        raise ValueError("give at least one column, and as many boosts as columns if any")
    return list(zip(columns, [1.0] * len(columns) if boosts is None else boosts, strict=True))


class MatchQuery(FullTextQuery):
    """The rows whose `column` has any of the words of `query`, or with `operator` all of them.

    Args:
        boost: Multiplies the score.
        fuzziness: How many characters of a term may be changed, added or left out. `None` is 0
            for a term of up to two, 1 up to five, and otherwise 2.
        max_expansions: The most terms that a fuzzy query becomes. The nearest are kept, and one
            for each word.
        prefix_length: The first characters of a term, which may not differ.
    """

    _type = FullTextQueryType.MATCH

    def __init__(
        self,
        query: str,
        column: str,
        *,
        boost: float = 1.0,
        fuzziness: int | None = 0,
        max_expansions: int = 50,
        operator: FullTextOperator = FullTextOperator.OR,
        prefix_length: int = 0,
        document_granularity: DocumentGranularity | None = None,
    ) -> None:
        if document_granularity is not None:
            _ROWS.check("MatchQuery", {"document_granularity": document_granularity})
        fuzzy = fuzziness, max_expansions, prefix_length
        self._native = "match", (query, column, _needs_all(operator), boost, *fuzzy)


class PhraseQuery(FullTextQuery):
    """The words of `query` in order, with up to `slop` others between each and the next."""

    _type = FullTextQueryType.MATCH_PHRASE

    def __init__(
        self,
        query: str,
        column: str,
        *,
        slop: int = 0,
        document_granularity: DocumentGranularity | None = None,
    ) -> None:
        _ROWS.check("PhraseQuery", {"document_granularity": document_granularity})
        self._native = "phrase", (query, column, slop)


class BoostQuery(FullTextQuery):
    """What `positive` matches, less the score of `negative` times `negative_boost`."""

    _type = FullTextQueryType.BOOST

    def __init__(
        self, positive: FullTextQuery, negative: FullTextQuery, *, negative_boost: float = 0.5
    ) -> None:
        self._native = "boost", (_native(positive), _native(negative), negative_boost)


class MultiMatchQuery(FullTextQuery):
    """A match in each of `columns`, times its boost. The highest score counts."""

    _type = FullTextQueryType.MULTI_MATCH

    def __init__(
        self,
        query: str,
        columns: Sequence[str],
        *,
        boosts: Sequence[float] | None = None,
        operator: FullTextOperator = FullTextOperator.OR,
    ) -> None:
        each = [
            MatchQuery(query, column, boost=boost, operator=operator)._native
            for column, boost in _weighted(columns, boosts)
        ]
        self._native = "best", (each,)


class CombinedFieldsQuery(FullTextQuery):
    """A match in `columns` taken for one, each as many times as its boost, which is at least 1."""

    _type = FullTextQueryType.COMBINED_FIELDS

    def __init__(
        self,
        query: str,
        columns: Sequence[str],
        *,
        boosts: Sequence[float] | None = None,
        operator: FullTextOperator = FullTextOperator.OR,
    ) -> None:
        self._native = "combined", (query, _weighted(columns, boosts), _needs_all(operator))


class BooleanQuery(FullTextQuery):
    """The sum of all that `MUST` match and any that `SHOULD`, for the rows that none of those match
    which `MUST_NOT`. If none must, one that should has to."""

    _type = FullTextQueryType.BOOLEAN

    def __init__(self, queries: Iterable[tuple[Occur, FullTextQuery]]) -> None:
        self._clauses = [(Occur(occur), query) for occur, query in queries]
        parts = (
            [_native(query) for own, query in self._clauses if own is occur]
            for occur in (Occur.MUST, Occur.SHOULD, Occur.MUST_NOT)
        )
        self._native = "boolean", tuple(parts)
