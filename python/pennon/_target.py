"""What is known of where a write's rows are going, which settles how Python values are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from pennon import _pennon
from pennon.errors import NotFoundError

FindSchema = Callable[[], pa.Schema | None]


@dataclass
class Target:
    schema: pa.Schema | None
    """The caller's `schema=`, to which the rows are converted."""
    find_table: FindSchema
    """Asked only for input that has no types of its own, as it may open the table."""
    partial: bool
    """Whether what the rows leave out must stay left out, as in a merge, and not become null."""

    @cached_property
    def table(self) -> pa.Schema | None:
        """The columns that the rows must fit; `None` for a new table."""
        return self.find_table()

    @cached_property
    def fields(self) -> dict[str, pa.Field]:
        known = self.table if self.schema is None else self.schema
        return {field.name: field for field in known or ()}

    def begin_with(self, first: pa.Schema) -> None:
        """Lets the first batch of a new table stand for the table from here on."""
        if self.find_table is new_table or vars(self).get("table", first) is None:
            self.table, self.find_table = first, lambda: first
            vars(self).pop("fields", None)


def new_table() -> None:
    return None


def new_columns() -> pa.Schema:
    """Columns that are added join a table, but none of its types."""
    return pa.schema([])


def table_at(uri: str, storage_options: dict[str, str], mode: str) -> FindSchema:
    def find() -> pa.Schema | None:
        try:
            return _pennon.Table(uri, None, storage_options, None).schema
        except NotFoundError:
            return None

    return find if mode.lower() == "append" else new_table
