"""What a scan is sorted by."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class ColumnOrdering:
    """One key of `order_by`: a column or nested field, its direction, and where nulls go."""

    column_name: str
    ascending: bool = True
    nulls_first: bool = False


def native_order(keys: Sequence[ColumnOrdering | str]) -> list[tuple[str, bool, bool]]:
    if not isinstance(keys, list | tuple):
        raise TypeError("order_by must be a list of column names or ColumnOrdering")
    order = []
    for key in keys:
        key = ColumnOrdering(key) if isinstance(key, str) else key
        try:
            order.append((key.column_name, bool(key.ascending), bool(key.nulls_first)))
        except AttributeError:
            found = type(key).__name__
            raise TypeError(
                f"order_by must contain column names or ColumnOrdering, not {found}"
            ) from None
    return order
