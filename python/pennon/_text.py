"""The arguments of text searches and text indices, and `tokenize`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pennon import _pennon
from pennon._arguments import Extras
from pennon.query import FullTextQuery

TextQuery = str | FullTextQuery | Mapping[str, Any]

_TOKENIZER = ["base_tokenizer", "language", "max_token_length", "custom_stop_words"]
_TOKENIZER += ["lower_case", "stem", "remove_stop_words", "ascii_folding"]
_TOKENIZER += ["min_ngram_length", "max_ngram_length", "prefix_only"]
_OF_CODE: dict[str, Any] = dict.fromkeys(
    ["index_operators", "preserve_original", "split_identifiers", "split_on_numerics"], False
)
_TOKENIZE = Extras(**_OF_CODE)
_BUILD = Extras(
    hints="num_workers",
    unbuilt="index_uuid",
    block_size=128,
    format_version=2,
    document_granularity="row",
    **_OF_CODE,
)


def native_query(query: TextQuery, columns: Sequence[str] | None = None) -> tuple[str, Any]:
    if isinstance(query, FullTextQuery):
        return query._native
    if isinstance(query, str):
        return "typed", (query, [columns] if isinstance(columns, str) else columns or [])
    if isinstance(query, Mapping):
        return native_query(**query)
    raise TypeError(f"a text query is a str, a dict or one of pennon.query, not {query!r}")


def _taken(options: dict[str, Any], names: Sequence[str]) -> str:
    """As JSON. `None` asks for the default, except that it lifts the limit on a token's length."""
    for key in ("analyzer", "lance_tokenizer"):
        if (name := options.pop(key, None)) not in (None, "text"):
            raise ValueError(f"the tokenizer {name!r} is not supported")
    given = {key: options.pop(key) for key in names if key in options}
    given = {key: it for key, it in given.items() if it is not None or key == "max_token_length"}
    return json.dumps(given, default=list)


def text_options(call: str, options: dict[str, Any]) -> str:
    own = _taken(options, [*_TOKENIZER, "with_position"])
    _BUILD.check(call, options)
    return own


@dataclass(frozen=True)
class FtsToken:
    """A term, and the number of its word, counted from the first that is kept."""

    text: str
    position: int


def tokenize(query: str, **options: Any) -> list[FtsToken]:
    """The terms of a text, as an INVERTED index with these options has them.

    Args:
        base_tokenizer: simple, whitespace, raw or ngram; or for Chinese, Japanese and Thai, icu or
            icu/split.
        language: For stems and stop words; English.
        max_token_length: Words of so many bytes, or more, are dropped; 40, or `None`.
        lower_case, stem, remove_stop_words, ascii_folding: All on, but that n-grams are neither
            stemmed nor taken for stop words.
        custom_stop_words: In place of the language's.
        min_ngram_length, max_ngram_length, prefix_only: The n-grams; of 3 characters, anywhere.
    """
    own = _taken(options, _TOKENIZER)
    _TOKENIZE.check("tokenize", options)
    return [FtsToken(*token) for token in _pennon.tokenize(query, own)]
