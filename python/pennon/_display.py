"""How a dataset looks at a prompt and in a notebook."""

from html import escape
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon.errors import UnsupportedError

_COLUMNS, _ROWS, _ITEMS, _CHARACTERS = 30, 5, 4, 60


def as_text(table: _pennon.Table) -> str:
    """Reads nothing but the manifest."""
    fields = list(table.schema)
    lines = [f"LanceDataset({table.uri!r}): {_summary(table)}"]
    lines += [_shortened(f"  {field.name}: {field.type}", 100) for field in fields[:_COLUMNS]]
    return "\n".join(lines + [f"  {note}" for note in _omitted(fields)])


def as_html(table: _pennon.Table) -> str | None:
    """None, for a table whose rows cannot be read, has a notebook show the text instead."""
    fields = list(table.schema)
    shown = fields[:_COLUMNS]
    names = ["`" + field.name.replace("`", "``") + "`" for field in shown]
    try:
        first = range(min(_ROWS, table.count_rows()))
        head = table.take(first, "indices", _pennon.Projection(names))
    except UnsupportedError:
        return None
    rows = [_row("th", [field.name for field in shown])]
    rows.append(_row("td", [str(field.type) for field in shown]))
    rows += [_row("td", [_cell(column[i]) for column in head.columns]) for i in range(len(head))]
    caption = escape(", ".join([f"{table.uri}: {_summary(table)}", *_omitted(fields)]))
    return f"<table><caption>{caption}</caption>{''.join(rows)}</table>"


def _summary(table: _pennon.Table) -> str:
    try:
        rows = table.count_rows()
    except UnsupportedError:
        return f"version {table.version}, in a format that cannot be read"
    return f"version {table.version}, {rows:,} row{'' if rows == 1 else 's'}"


def _omitted(fields: list[pa.Field]) -> list[str]:
    return [f"and {len(fields) - _COLUMNS:,} more columns"] if len(fields) > _COLUMNS else []


def _row(tag: str, cells: list[str]) -> str:
    texts = (escape(_shortened(cell, _CHARACTERS)) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"


def _cell(value: Any) -> str:
    if not value.is_valid:
        return "null"
    if isinstance(value, pa.ListScalar) and len(value) > _ITEMS:
        return f"[{', '.join(map(_cell, value.values[:_ITEMS]))}, … {len(value):,} items]"
    try:
        return str(value.as_py())
    except (OverflowError, ValueError):  # A date or time that Python cannot hold.
        return str(getattr(value, "value", "…"))


def _shortened(text: str, most: int) -> str:
    """The start of the text, with characters that would steer a terminal spelled out."""
    start = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:most])
    return start + "…" * (len(text) > most)
