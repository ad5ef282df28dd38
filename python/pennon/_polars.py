"""A scan as a Polars lazy frame, through Polars' interface for I/O plug-ins.

Polars applies its own predicate to every batch. The tree made of it only spares reading rows that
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

from pennon._expression import MAX_DEPTH, MIRRORED, joined, kind_of, literal_of
from pennon._pennon import Expr, Filter

if TYPE_CHECKING:
    from pennon._scanner import LanceScanner

_OPERATORS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_JUNCTIONS = {"And": "and", "LogicalAnd": "and", "Or": "or", "LogicalOr": "or"}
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
        names, tree = columns, None
        if predicate is not None:
            # Polars counts `rows` before its predicate.
            if rows is None and scanner._scan.is_filterable:
                tree = _Translator(scanner).tree(predicate)
            names = columns and list(dict.fromkeys([*columns, *predicate.meta.root_names()]))
        narrowed = scanner._narrowed(scanner._only(names or None), Filter(tree), rows)
        for batch in narrowed.to_batches():
            frame = pl.DataFrame(pa.table(batch))
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(columns)

    no_rows = pa.Table.from_batches([], schema)
    return register_io_source(read, schema=pl.DataFrame(no_rows).schema)


class _Unknown(Exception):
    """No exact equivalent is known here."""


class _Translator:
    """Walks an expression beside its JSON, which alone names the operators."""

    def __init__(self, scanner: LanceScanner) -> None:
        self._fields = {field.name: field.type for field in scanner.dataset_schema}

    def tree(self, predicate: pl.Expr) -> Expr | None:
        try:
            node = json.loads(predicate.meta.serialize(format="json"))
        except (pl.exceptions.PolarsError, ValueError, RecursionError):
            return None
        return self._loosely(predicate, node, 0)[0]

    def _loosely(self, expr: pl.Expr, node: Any, depth: int) -> tuple[Expr | None, bool]:
        """A tree that keeps at least the rows that `expr` keeps, and whether it means the same."""
        match node:
            case _ if depth >= MAX_DEPTH:
                return None, False
            case {"BinaryExpr": {"op": str(op), "left": left, "right": right}} if op in _JUNCTIONS:
                sides = zip(_inputs(expr), (left, right), strict=True)
                parts = [self._loosely(side, own, depth + 1) for side, own in sides]
                return joined(_JUNCTIONS[op], parts)
            case {"Function": {"function": {"Boolean": "Not"}, "input": [inner]}}:
                tree, exact = self._loosely(_inputs(expr)[0], inner, depth + 1)
                return (Expr.call("not", tree), True) if tree and exact else (None, False)
        try:
            return self._test(expr, node), True
        except _Unknown:
            return None, False

    def _test(self, expr: pl.Expr, node: Any) -> Expr:
        match node:
            case {"Column": _}:
                path, kind = self._column(node)
                if types.is_boolean(kind):
                    return Expr.column(*path)
            case {"BinaryExpr": {"op": str(op), "left": left, "right": right}} if op in _OPERATORS:
                (first, second), operator = _inputs(expr), _OPERATORS[op]
                if first.meta.root_names():
                    return self._comparison(left, operator, second)
                return self._comparison(right, MIRRORED.get(operator, operator), first)
            case {"Function": {"function": function, "input": [subject, *_]}}:
                return self._call(function, subject, _inputs(expr)[1:])
        raise _Unknown

    def _call(self, function: Any, subject: Any, others: list[pl.Expr]) -> Expr:
        path, kind = self._column(subject)
        column = Expr.column(*path)
        match function, others:
            case {"Boolean": "IsNull"}, []:
                return Expr.call("is_null", column)
            case {"Boolean": "IsNotNull"}, []:
                return Expr.call("not", Expr.call("is_null", column))
            case {"Boolean": {"IsBetween": {"closed": str(ends)}}}, [_, _] if ends in _BOUNDS:
                bounds = zip(_BOUNDS[ends], others, strict=True)
                return Expr.call("and", *(self._comparison(subject, *bound) for bound in bounds))
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [listed]:
                values = _constant(listed)[0]
                if isinstance(values, pa.ListScalar) and values.is_valid:
                    items = _alike(values.values, kind).drop_null()
                    if len(items):
                        return column.is_in(items)
            case {"StringExpr": str(test)}, [text] if test in _TEXT_TESTS:
                return Expr.call(_TEXT_TESTS[test], column, _literal(text, kind))
        raise _Unknown

    def _comparison(self, subject: Any, operator: str, value: pl.Expr) -> Expr:
        path, kind = self._column(subject)
        # Polars orders an enum by its categories.
        if types.is_dictionary(kind) and operator not in ("=", "<>"):
            raise _Unknown
        return Expr.call(operator, Expr.column(*path), _literal(value, kind))

    def _column(self, node: Any) -> tuple[tuple[str, ...], pa.DataType]:
        match node:
            case {"Column": str(name)} if name in self._fields:
                return (name,), self._fields[name]
            case {"Function": {"function": {"StructExpr": {"FieldByName": name}}, "input": [of]}}:
                path, kind = self._column(of)
                if types.is_struct(kind) and name in kind.names:
                    return (*path, name), kind.field(name).type
        raise _Unknown


def _inputs(expr: pl.Expr) -> list[pl.Expr]:
    return list(reversed(expr.meta.pop()))


def _constant(expr: pl.Expr) -> pa.Array:
    """An array of one value."""
    match json.loads(expr.meta.serialize(format="json")):
        case {"Cast": {"expr": {"Literal": _}}} | {"Literal": _}:
            values = pl.select(expr).to_series().to_arrow()
            if len(values) == 1:
                return values
    raise _Unknown


def _literal(expr: pl.Expr, column: pa.DataType) -> Expr:
    return literal_of(_alike(_constant(expr), column)[0])


def _alike(values: pa.Array, column: pa.DataType) -> pa.Array:
    """Only of the column's own kind, since Polars has rules of its own for mixing them."""
    column = column.value_type if types.is_dictionary(column) else column
    values = values.dictionary_decode() if types.is_dictionary(values.type) else values
    kind = kind_of(column)
    if kind is None or kind != kind_of(values.type) or (kind == "float" and values.type != column):
        raise _Unknown
    if types.is_fixed_size_binary(column):
        raise _Unknown
    return values
