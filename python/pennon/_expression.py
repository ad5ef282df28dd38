"""pyarrow expressions as SQL that means exactly the same, NaN and nulls included.

Only what can use statistics or is commonly pushed down is translated. For the rest the SQL keeps
more rows than the expression does, and pyarrow itself has the last word.
"""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pennon._blobs import is_descriptor
from pennon._expression_tree import CHAINS, Call, Column, Literal, Node, read

# Both are below what the SQL parser takes.
MAX_DEPTH = 100
MAX_BYTES = 8 << 20

_OPERATORS = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FLOAT_TESTS = {"is_nan": "isnan", "is_inf": "isinf", "is_finite": "isfinite"}
_TEXT_TESTS = {
    "starts_with": "starts_with",
    "ends_with": "ends_with",
    "match_substring": "contains",
}
_NULL_MATCHES, _NULL_IS_SKIPPED = 0, 1


class _Inexact(Exception):
    """SQL has no exact equivalent, or pyarrow would refuse the operands."""


def translate(expression: pc.Expression, schema: pa.Schema) -> tuple[str | None, bool]:
    """SQL that keeps at least the rows that `expression` keeps, and whether it keeps no others."""
    tree = read(expression)
    sql, exact = _Translator(schema).loosely(tree[0], 0) if tree else (None, False)
    return (sql, exact) if sql and len(sql.encode()) <= MAX_BYTES else (None, False)


def columns(expression: pc.Expression, schema: pa.Schema) -> list[str]:
    """The top-level columns that pyarrow needs to evaluate `expression`."""
    tree = read(expression)
    return tree[1] if tree else list(schema.names)


def measured_blobs(expression: pc.Expression, schema: pa.Schema) -> list[str]:
    """As SQL, the blob fields whose size `expression` may look at."""
    tree = read(expression)
    pending: list[Node] = [tree[0]] if tree else [Column((name,)) for name in schema.names]
    named = set()
    while pending:
        node = pending.pop()
        if isinstance(node, Column):
            named.add(node.path)
        elif isinstance(node, Call) and node.name not in ("is_null", "is_valid"):
            pending += node.args
    paths: list[tuple[tuple[str, ...], pa.Field]] = [((field.name,), field) for field in schema]
    found = []
    for path, field in paths:
        if is_descriptor(field):
            size = (*path, "size")
            if "kind" in field.type.names and any(size[: len(own)] == own for own in named):
                found.append(quoted(path))
        elif types.is_struct(field.type):
            paths += [((*path, child.name), child) for child in field.type]
    return found


def quoted(path: tuple[str, ...]) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in path)


class _Translator:
    def __init__(self, schema: pa.Schema) -> None:
        self._row = pa.struct([*schema, ("_rowid", pa.uint64()), ("_rowaddr", pa.uint64())])

    def loosely(self, node: Node, depth: int) -> tuple[str | None, bool]:
        if isinstance(node, Call) and node.name in CHAINS and depth < MAX_DEPTH:
            parts = [self.loosely(arg, depth + 1) for arg in node.args]
            known = [sql for sql, _ in parts if sql]
            if not known or (node.name == "or_kleene" and len(known) < len(parts)):
                return None, False
            return f"({f' {CHAINS[node.name]} '.join(known)})", all(exact for _, exact in parts)
        try:
            return self._condition(node, depth), True
        except _Inexact:
            return None, False

    def _condition(self, node: Node, depth: int) -> str:
        match node:
            case _ if depth >= MAX_DEPTH:
                raise _Inexact
            case Literal(value) if types.is_boolean(value.type):
                return literal_of(value)
            case Column():
                return self._column(node, "boolean")[0]
            case Call("invert", [operand]):
                sql, exact = self.loosely(operand, depth + 1)
                if exact:
                    return f"(NOT {sql})"
            case Call("if_else", [Call("is_valid", [Column() as column]), test, Literal(null)]):
                # How DuckDB sends IN: the test, which is null where the column is.
                sql, exact = self.loosely(test, depth + 1)
                if exact and not null.is_valid:
                    is_null = f"{self._column(column)[0]} IS NULL"
                    return f"((NOT {is_null} AND {sql}) OR ({is_null} AND NULL))"
            case Call(name, [left, right]) if name in _OPERATORS:
                return self._comparison(_OPERATORS[name], _folded(left), _folded(right))
            case Call(name, [Column() as column], options):
                return self._test(name, column, options)
        raise _Inexact

    def _column(self, node: Node, kind: str | None = None) -> tuple[str, pa.DataType]:
        if not isinstance(node, Column):
            raise _Inexact
        data_type: Any = self._row
        for name in node.path:
            index = data_type.get_field_index(name) if types.is_struct(data_type) else -1
            if index < 0:
                raise _Inexact
            data_type = data_type.field(index).type
        if types.is_dictionary(data_type):
            data_type = data_type.value_type
        if kind not in (None, kind_of(data_type)):
            raise _Inexact
        return quoted(node.path), data_type

    def _test(self, name: str, column: Column, options: Any) -> str:
        sql, data_type = self._column(column)
        if name == "is_valid":
            return f"({sql} IS NOT NULL)"
        if name == "is_null":
            if options and options["nan_is_null"].as_py() and types.is_floating(data_type):
                return f"({sql} IS NULL OR isnan({sql}))"
            return f"({sql} IS NULL)"
        if name in _FLOAT_TESTS and kind_of(data_type) == "float":
            return f"{_FLOAT_TESTS[name]}({sql})"
        if name in _TEXT_TESTS and kind_of(data_type) == "text" and options:
            if options["ignore_case"].as_py():
                raise _Inexact
            return f"{_TEXT_TESTS[name]}({sql}, {literal_of(options['pattern'])})"
        if name == "is_in" and options:
            return _membership(sql, data_type, options)
        raise _Inexact

    def _comparison(self, operator: str, left: Node, right: Node) -> str:
        if isinstance(left, Literal):
            left, operator, right = right, _MIRRORED.get(operator, operator), left
        sql, data_type = self._column(left)
        if not isinstance(right, Literal):
            other, other_type = self._column(right)
            if data_type != other_type or kind_of(data_type) in (None, "float"):
                raise _Inexact
            return f"({sql} {operator} {other})"
        if not _comparable(data_type, right.value):
            raise _Inexact
        literal = literal_of(right.value)
        # In pyarrow a NaN is unequal to everything, and is neither less nor greater.
        if kind_of(right.value.type) == "float" and literal == "DOUBLE 'nan'":
            return f"({sql} {'>=' if operator == '<>' else '<'} '-inf')"
        if kind_of(data_type) == "float" and operator in (">", ">=") and right.value.is_valid:
            return f"({sql} {operator} {literal} AND NOT isnan({sql}))"
        return f"({sql} {operator} {literal})"


def _folded(node: Node) -> Node:
    """A cast of a literal as the literal that it gives."""
    match node:
        case Call("cast", [Literal(value)], options) if options:
            try:
                return Literal(value.cast(options["to_type"].type))
            except pa.ArrowException:
                raise _Inexact from None
    return node


def _membership(sql: str, data_type: pa.DataType, options: Any) -> str:
    """Unlike SQL's IN, `is_in` is never null."""
    values, nulls = options["value_set"].values, options["null_matching_behavior"].as_py()
    kind, present = kind_of(data_type), values.drop_null()
    by_value = kind in ("integer", "text", "binary") and kind == kind_of(values.type)
    alike = by_value or values.type == data_type or types.is_null(values.type)
    if kind is None or not alike or nulls not in (_NULL_MATCHES, _NULL_IS_SKIPPED):
        raise _Inexact
    # Floats are looked up by their bits, of which zero and NaN have several.
    if kind == "float" and any(value == 0 or math.isnan(value) for value in present.to_pylist()):
        raise _Inexact
    listed = f"{sql} IN ({','.join(map(literal_of, present))})" if len(present) else "false"
    if values.null_count and nulls == _NULL_MATCHES:
        return f"({listed} OR {sql} IS NULL)"
    return f"({listed} AND {sql} IS NOT NULL)"


def kind_of(data_type: pa.DataType) -> str | None:
    """Types of one kind compare by value, in pyarrow and in SQL."""
    if types.is_timestamp(data_type):
        return "instant" if data_type.tz else "clock"
    if data_type in (pa.string(), pa.large_string(), pa.string_view()):
        return "text"
    if data_type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return "binary"
    tests = {
        "boolean": types.is_boolean,
        "integer": types.is_integer,
        "float": lambda t: types.is_float32(t) or types.is_float64(t),
        "decimal": types.is_decimal128,
        "binary": types.is_fixed_size_binary,
        "clock": types.is_date,
        "time": types.is_time,
        "duration": types.is_duration,
    }
    return next((kind for kind, test in tests.items() if test(data_type)), None)


def _comparable(column: pa.DataType, value: Any) -> bool:
    kinds = kind_of(column), kind_of(value.type)
    if kinds == ("float", "integer"):
        return not value.is_valid or abs(value.as_py()) <= 1 << 24
    mixed = ("integer", "float"), ("integer", "decimal"), ("decimal", "integer")
    return kinds in mixed or (kinds[0] is not None and kinds[0] == kinds[1])


def literal_of(value: Any) -> str:
    kind = kind_of(value.type)
    if not value.is_valid:
        return "NULL"
    if kind == "text":
        return "'" + str(value.as_py()).replace("'", "''") + "'"
    if kind == "binary":
        return f"X'{value.as_py().hex()}'"
    if kind == "float":
        number = value.as_py()
        return f"DOUBLE '{number!r}'"  # A bare fraction would be rounded to a narrower column.
    if kind == "decimal":
        return f"{value.as_py():f}"
    if kind in ("boolean", "integer"):
        return str(value.as_py())
    return _temporal(value, kind)


def _temporal(value: Any, kind: str | None) -> str:
    """From the stored count, which a Python datetime might not hold."""
    count, unit = value.value, getattr(value.type, "unit", "ms")
    if types.is_date32(value.type):
        count, unit = count * 86_400, "s"
    if kind == "time":
        count *= {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[unit]
        return f"arrow_cast({count}, 'Time64(ns)')"
    name = "Duration" if kind == "duration" else "Timestamp"
    zone = ', "UTC"' if kind == "instant" else ""
    return f"arrow_cast({count}, '{name}({unit}{zone})')"
