"""pyarrow expressions as the library's trees that mean exactly the same, NaN and nulls included.

Only what can use statistics or is commonly pushed down is translated. For the rest the tree keeps
more rows than the expression does, and pyarrow itself has the last word.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pennon import _pennon
from pennon._blobs import is_descriptor
from pennon._expression_tree import CHAINS, Call, Column, Literal, Node, read
from pennon._pennon import Expr
from pennon.errors import InvalidInputError

# A level here may be two of the tree, which can have 256.
MAX_DEPTH = 100

_OPERATORS = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FLOAT_TESTS = {"is_nan": "isnan", "is_inf": "isinf", "is_finite": "isfinite"}
_TEXT_TESTS = {
    "starts_with": "starts_with",
    "ends_with": "ends_with",
    "match_substring": "contains",
}
_NULL_MATCHES, _NULL_IS_SKIPPED = 0, 1


class _Inexact(Exception):
    """There is no exact equivalent, or pyarrow would refuse the operands."""


def translate(expression: pc.Expression, schema: pa.Schema) -> tuple[Expr | None, bool]:
    """A tree that keeps at least the rows that `expression` keeps, and whether it keeps no more."""
    tree = read(expression)
    return _Translator(schema).loosely(tree[0], 0) if tree else (None, False)


def columns(expression: pc.Expression, schema: pa.Schema) -> list[str]:
    """The top-level columns that pyarrow needs to evaluate `expression`."""
    tree = read(expression)
    return tree[1] if tree else list(schema.names)


def refuse_unknown_sizes(expression: pc.Expression, table: _pennon.Table) -> None:
    """A descriptor gives 0 for the size of a whole external file, and pyarrow would believe it."""
    for path in _measured_blobs(expression, table.schema):
        kind, size = Expr.column(*path, "kind"), Expr.column(*path, "size")
        is_whole_file = Expr.call("and", kind.is_in(pa.array([3])), size.is_in(pa.array([0])))
        if table.has_any(_pennon.Filter(is_whole_file)):
            raise InvalidInputError(
                f"pyarrow would take the whole external files of {Expr.column(*path)} for empty "
                "blobs; give the condition as SQL"
            )


def _measured_blobs(expression: pc.Expression, schema: pa.Schema) -> list[tuple[str, ...]]:
    """The blob fields whose size `expression` may look at."""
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
                found.append(path)
        elif types.is_struct(field.type):
            paths += [((*path, child.name), child) for child in field.type]
    return found


class _Translator:
    def __init__(self, schema: pa.Schema) -> None:
        self._row = pa.struct([*schema, ("_rowid", pa.uint64()), ("_rowaddr", pa.uint64())])

    def loosely(self, node: Node, depth: int) -> tuple[Expr | None, bool]:
        if isinstance(node, Call) and node.name in CHAINS and depth < MAX_DEPTH:
            return joined(CHAINS[node.name], [self.loosely(arg, depth + 1) for arg in node.args])
        try:
            return self._condition(node, depth), True
        except _Inexact:
            return None, False

    def _exactly(self, node: Node, depth: int) -> Expr:
        tree, exact = self.loosely(node, depth)
        if tree is None or not exact:
            raise _Inexact
        return tree

    def _condition(self, node: Node, depth: int) -> Expr:
        match node:
            case _ if depth >= MAX_DEPTH:
                raise _Inexact
            case Literal(value) if types.is_boolean(value.type):
                return literal_of(value)
            case Column():
                return self._column(node, "boolean")[0]
            case Call("invert", [operand]):
                return Expr.call("not", self._exactly(operand, depth + 1))
            case Call("if_else", [Call("is_valid", [Column() as column]), test, Literal(null)]):
                # How DuckDB sends IN: the test, which is null where the column is.
                if not null.is_valid:
                    is_null = Expr.call("is_null", self._column(column)[0])
                    known = Expr.call(
                        "and", Expr.call("not", is_null), self._exactly(test, depth + 1)
                    )
                    return Expr.call(
                        "or", known, Expr.call("and", is_null, Expr.typed(pa.nulls(1)))
                    )
            case Call(name, [left, right]) if name in _OPERATORS:
                return self._comparison(_OPERATORS[name], _folded(left), _folded(right))
            case Call(name, [Column() as column], options):
                return self._test(name, column, options)
        raise _Inexact

    def _column(self, node: Node, kind: str | None = None) -> tuple[Expr, pa.DataType]:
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
        return Expr.column(*node.path), data_type

    def _test(self, name: str, node: Column, options: Any) -> Expr:
        column, data_type = self._column(node)
        is_null = Expr.call("is_null", column)
        if name == "is_valid":
            return Expr.call("not", is_null)
        if name == "is_null":
            if options and options["nan_is_null"].as_py() and types.is_floating(data_type):
                return Expr.call("or", is_null, Expr.call("isnan", column))
            return is_null
        if name in _FLOAT_TESTS and kind_of(data_type) == "float":
            return Expr.call(_FLOAT_TESTS[name], column)
        if name in _TEXT_TESTS and kind_of(data_type) == "text" and options:
            if options["ignore_case"].as_py():
                raise _Inexact
            return Expr.call(_TEXT_TESTS[name], column, literal_of(options["pattern"]))
        if name == "is_in" and options:
            return _membership(column, data_type, options)
        raise _Inexact

    def _comparison(self, operator: str, left: Node, right: Node) -> Expr:
        if isinstance(left, Literal):
            left, operator, right = right, MIRRORED.get(operator, operator), left
        column, data_type = self._column(left)
        if not isinstance(right, Literal):
            other, other_type = self._column(right)
            if data_type != other_type or kind_of(data_type) in (None, "float"):
                raise _Inexact
            return Expr.call(operator, column, other)
        if not _comparable(data_type, right.value):
            raise _Inexact
        # In pyarrow a NaN is unequal to everything, and is neither less nor greater.
        if kind_of(right.value.type) == "float" and pc.is_nan(right.value).as_py():
            return Expr.call(">=" if operator == "<>" else "<", column, Expr.plain("-inf"))
        test = Expr.call(operator, column, literal_of(right.value))
        if kind_of(data_type) == "float" and operator in (">", ">=") and right.value.is_valid:
            return Expr.call("and", test, Expr.call("not", Expr.call("isnan", column)))
        return test


def joined(junction: str, parts: list[tuple[Expr | None, bool]]) -> tuple[Expr | None, bool]:
    """The "and" or the "or" of trees that may keep too many rows, or be missing."""
    known = [tree for tree, _ in parts if tree]
    if not known or (junction == "or" and len(known) < len(parts)):
        return None, False
    return Expr.call(junction, *known), all(exact for _, exact in parts)


def _folded(node: Node) -> Node:
    """A cast of a literal as the literal that it gives."""
    match node:
        case Call("cast", [Literal(value)], options) if options:
            try:
                return Literal(value.cast(options["to_type"].type))
            except pa.ArrowException:
                raise _Inexact from None
    return node


def _membership(column: Expr, data_type: pa.DataType, options: Any) -> Expr:
    """Unlike SQL's IN, `is_in` is never null."""
    values, nulls = options["value_set"].values, options["null_matching_behavior"].as_py()
    kind, present = kind_of(data_type), values.drop_null()
    by_value = kind in ("integer", "text", "binary") and kind == kind_of(values.type)
    alike = by_value or values.type == data_type or types.is_null(values.type)
    if kind is None or not alike or nulls not in (_NULL_MATCHES, _NULL_IS_SKIPPED):
        raise _Inexact
    # Floats are looked up by their bits, of which zero and NaN have several.
    is_float = kind == "float" and len(present) > 0
    if is_float and pc.any(pc.or_(pc.equal(present, 0), pc.is_nan(present))).as_py():
        raise _Inexact
    listed, is_null = column.is_in(present), Expr.call("is_null", column)
    if values.null_count and nulls == _NULL_MATCHES:
        return Expr.call("or", listed, is_null)
    return Expr.call("and", listed, Expr.call("not", is_null))


def kind_of(data_type: pa.DataType) -> str | None:
    """Types of one kind compare by value, in pyarrow and in the library."""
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


def literal_of(value: Any) -> Expr:
    """Of a pyarrow scalar."""
    if kind_of(value.type) in ("text", "integer") and value.is_valid:
        return Expr.plain(value.as_py())
    return Expr.typed(pa.repeat(value, 1))
