"""The part of `LanceDataset` that searches by text and vector at once."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import at_least
from pennon._filters import Filter
from pennon._reading import Reading
from pennon._scanner import Columns
from pennon._text import TextQuery


class Searching(Reading):
    def search(
        self,
        text: TextQuery | None = None,
        vector: Any = None,
        *,
        filter: Filter | None = None,
        k: int = 10,
        columns: Columns | None = None,
        offset: int | None = None,
        text_columns: Sequence[str] | None = None,
        vector_column: str | None = None,
        metric: str | None = None,
        recall: float | None = None,
        **options: Any,
    ) -> pa.Table:
        """The `k` best rows that pass `filter`, by `text`, by `vector`, or by both.

        Text adds the column `_score`, and a vector `_distance`. With both, the two rankings are
        fused by reciprocal rank, which is the column `_relevance_score`.

        Args:
            text: Any of its words, or a phrase in double quotes; or one of `pennon.query`.
            text_columns: For a plain text. By default those with an index, or else all of text.
            vector_column: By default the only one, or the only one with an index.
            metric, recall: As in `nearest`.

        The other arguments are those of `scanner`.
        """
        at_least(1, k=k)
        if text is None and vector is None:
            raise ValueError("give text=, vector= or both to search for")
        if text_columns is not None and not isinstance(text, str):
            raise ValueError("text_columns is for a text that is a str")
        if vector is None and (vector_column, metric, recall) != (None, None, None):
            raise ValueError("vector_column, metric and recall are for a search with vector=")
        snapshot: Reading = self.__copy__()
        indices = _pennon.Indices(snapshot._table)
        if isinstance(text, str):
            text = {"query": text, "columns": text_columns or indices.usual_text_columns()}
        if vector is not None:
            column = vector_column or indices.usual_vector_column()
            options["nearest"] = {"column": column, "q": vector, "metric": metric, "recall": recall}
        return snapshot.to_table(columns, filter, k, offset, full_text_query=text, **options)
