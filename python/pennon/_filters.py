"""A caller's filter, SQL or a pyarrow expression, in the form that the library takes."""

from functools import partial
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from pennon import _pennon

Filter: TypeAlias = str | pc.Expression


def condition(filter: Filter, table: _pennon.Table) -> tuple[str | _pennon.Expr | None, bool]:
    """What keeps at least the rows that `filter` keeps, and whether it keeps no others."""
    if isinstance(filter, str):
        return filter, True
    if not isinstance(filter, pc.Expression):
        raise TypeError(f"filter must be SQL or a pyarrow expression, not {type(filter).__name__}")
    from pennon import _expression

    return _expression.translate(filter, table.schema)


def native_filter(filter: Filter, table: _pennon.Table, *, changes: bool = False) -> _pennon.Filter:
    """pyarrow has the last word where the library cannot say all that an expression does."""
    known, exact = condition(filter, table)
    if exact:
        return _pennon.Filter(known)
    from pennon import _expression

    if changes:
        _expression.refuse_unknown_sizes(filter, table)
    return _pennon.Filter(known, _expression.columns(filter, table.schema), partial(_kept, filter))


def _kept(expression: pc.Expression, batch: pa.RecordBatch) -> pa.Array:
    # No column of a table has a dot in its name.
    numbered = pa.table(batch).append_column("row.number", pa.arange(0, len(batch)))
    return numbered.filter(expression)["row.number"].combine_chunks()
