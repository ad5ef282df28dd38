"""A scan as a Polars lazy frame, through Polars' interface for I/O plug-ins.

Polars applies its own predicate to every batch. The SQL made of it only spares reading rows that
cannot pass, so whatever is not understood here is left out of it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyarrow import types

from pennon._expression import MAX_BYTES, MAX_DEPTH, kind_of, literal_of, quoted

if TYPE_CHECKING:
    from pennon._scanner import LanceScanner

_OPERATORS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_JUNCTIONS = {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_TEXT_TESTS = {"StartsWith": "starts_with", "EndsWith": "ends_with"}


def lazy_frame(scanner: LanceScanner) -> pl.LazyFrame:
    # Earlier ones hand a plug-in hints that they cannot evaluate, and panic.
    if tuple(map(int, pl.__version__.split(".")[:2])) < (1, 44):
        raise ImportError(f"to_polars needs Polars 1.44 or later, not {pl.__version__}")
    schema = scanner.projected_schema

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, hint: int | None
    ) -> Iterator[pl.DataFrame]:
        names, sql = columns, None
        if predicate is not None:
            sql = _Translator(scanner).sql(predicate)
            names = columns and list(dict.fromkeys([*columns, *predicate.meta.root_names()]))
        narrowed = scanner._narrowed(names or None, sql, rows)
        for batch in narrowed.to_batches():
            frame = pl.DataFrame(pa.table(batch))
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(columns)

    no_rows = pa.Table.from_batches([], schema)
    return register_io_source(read, schema=pl.DataFrame(no_rows).schema)


class _Unknown(Exception):
    """SQL has no exact equivalent that is known here."""


class _Translator:
    """Walks an expression beside its JSON, which alone names the operators."""

    def __init__(self, scanner: LanceScanner) -> None:
        self._fields = {field.name: field.type for field in scanner.dataset_schema}

    def sql(self, predicate: pl.Expr) -> str | None:
        try:
            tree = json.loads(predicate.meta.serialize(format="json"))
        except (pl.exceptions.PolarsError, ValueError, RecursionError):
            return None
        sql, _ = self._loosely(predicate, tree, 0)
        return sql if sql and len(sql.encode()) <= MAX_BYTES else None

    def _loosely(self, expr: pl.Expr, node: Any, depth: int) -> tuple[str | None, bool]:
        """SQL that keeps at least the rows that `expr` keeps, and whether it means the same."""
        match node:
            case _ if depth >= MAX_DEPTH:
                return None, False
            case {"BinaryExpr": {"op": str(op), "left": left, "right": right}} if op in _JUNCTIONS:
                sides = zip(_inputs(expr), (left, right), strict=True)
                parts = [self._loosely(side, own, depth + 1) for side, own in sides]
                known = [sql for sql, _ in parts if sql]
                if len(known) < (1 if _JUNCTIONS[op] == "AND" else 2):
                    return None, False
                return f"({f' {_JUNCTIONS[op]} '.join(known)})", all(exact for _, exact in parts)
            case {"Function": {"function": {"Boolean": "Not"}, "input": [inner]}}:
                sql, exact = self._loosely(_inputs(expr)[0], inner, depth + 1)
                return (f"(NOT {sql})", True) if exact else (None, False)
        try:
            return f"({self._test(expr, node)})", True
        except _Unknown:
            return None, False

    def _test(self, expr: pl.Expr, node: Any) -> str:
        match node:
            case {"Column": _}:
                sql, kind = self._column(node)
                if types.is_boolean(kind):
                    return sql
            case {"BinaryExpr": {"op": str(op), "left": left, "right": right}} if op in _OPERATORS:
                first, second = _inputs(expr)
                if first.meta.root_names():
                    return self._comparison(left, _OPERATORS[op], second)
                mirrored = _OPERATORS[op].translate(str.maketrans("<>", "><"))
                return self._comparison(right, "<>" if op == "NotEq" else mirrored, first)
            case {"Function": {"function": function, "input": [subject, *_]}}:
                return self._call(function, subject, _inputs(expr)[1:])
        raise _Unknown

    def _call(self, function: Any, subject: Any, others: list[pl.Expr]) -> str:
        sql, kind = self._column(subject)
        match function, others:
            case {"Boolean": "IsNull" | "IsNotNull" as test}, []:
                return f"{sql} IS {'NULL' if test == 'IsNull' else 'NOT NULL'}"
            case {"Boolean": {"IsBetween": {"closed": str(ends)}}}, [_, _] if ends in _BOUNDS:
                bounds = zip(_BOUNDS[ends], others, strict=True)
                return " AND ".join(self._comparison(subject, *bound) for bound in bounds)
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [listed]:
                values = _constant(listed)
                if isinstance(values, pa.ListScalar) and values.is_valid:
                    items = [_literal(item, kind) for item in values.values.drop_null()]
                    if items:
                        return f"{sql} IN ({','.join(items)})"
            case {"StringExpr": str(test)}, [text] if test in _TEXT_TESTS:
                return f"{_TEXT_TESTS[test]}({sql}, {_literal(_constant(text), kind)})"
        raise _Unknown

    def _comparison(self, subject: Any, operator: str, value: pl.Expr) -> str:
        sql, kind = self._column(subject)
        # Polars orders an enum by its categories.
        if types.is_dictionary(kind) and operator not in ("=", "<>"):
            raise _Unknown
        return f"{sql} {operator} {_literal(_constant(value), kind)}"

    def _column(self, node: Any) -> tuple[str, pa.DataType]:
        match node:
            case {"Column": str(name)} if name in self._fields:
                return quoted((name,)), self._fields[name]
            case {"Function": {"function": {"StructExpr": {"FieldByName": name}}, "input": [of]}}:
                sql, kind = self._column(of)
                if types.is_struct(kind) and name in kind.names:
                    return f"{sql}.{quoted((name,))}", kind.field(name).type
        raise _Unknown


def _inputs(expr: pl.Expr) -> list[pl.Expr]:
    return list(reversed(expr.meta.pop()))


def _constant(expr: pl.Expr) -> pa.Scalar:
    match json.loads(expr.meta.serialize(format="json")):
        case {"Cast": {"expr": {"Literal": _}}} | {"Literal": _}:
            values = pl.select(expr).to_series().to_arrow()
            if len(values) == 1:
                return values[0]
    raise _Unknown


def _literal(value: pa.Scalar, column: pa.DataType) -> str:
    """Only of the column's own kind, since Polars has rules of its own for mixing them."""
    column = column.value_type if types.is_dictionary(column) else column
    value = value.value if isinstance(value, pa.DictionaryScalar) and value.is_valid else value
    kind = kind_of(column)
    if kind is None or kind != kind_of(value.type) or (kind == "float" and value.type != column):
        raise _Unknown
    if types.is_fixed_size_binary(column):
        raise _Unknown
    return literal_of(value)
