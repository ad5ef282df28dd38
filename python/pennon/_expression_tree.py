"""Reads a pyarrow expression, which has no accessors, from the form in which it is pickled.

That is an Arrow IPC file. Its schema's metadata lists the nodes in prefix order, with keys that
repeat, and its one row holds the literals and the options of calls.

The one documented form, Substrait, cannot say much that is worth pushing down: comparisons of
unsigned or dictionary columns, of times with a zone, and of durations.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

CHAINS = {"and_kleene": "and", "or_kleene": "or"}


@dataclass
class Column:
    path: tuple[str, ...]


@dataclass
class Literal:
    value: Any
    """A pyarrow scalar."""


@dataclass
class Call:
    """A run of one of `CHAINS` is a single call, however long."""

    name: str
    args: list["Node"] = field(default_factory=list)
    options: Any = None
    """A struct scalar."""


Node = Column | Literal | Call


def read(expression: pc.Expression) -> tuple[Node, list[str]] | None:
    """The tree and the top-level columns that it names, or None if pyarrow cannot pickle it."""
    try:
        reduced: Any = expression.__reduce__()
        file = pa.ipc.open_file(reduced[1][0])
    except pa.ArrowException:
        return None
    values = file.get_batch(0).columns
    entries = _metadata(file.schema)
    open_calls, names = [Call("")], []
    for key, text in entries:
        call = open_calls[-1]
        if key == "call" and text == call.name and text in CHAINS:
            open_calls.append(call)
        elif key == "call":
            open_calls.append(inner := Call(text))
            call.args.append(inner)
        elif key == "end":
            open_calls.pop()
        elif key == "options":
            call.options = values[int(text)][0]
        elif key == "literal":
            call.args.append(Literal(values[int(text)][0]))
        elif key in ("field_ref", "nested_field_ref"):
            path = [text] if key == "field_ref" else [next(entries)[1] for _ in range(int(text))]
            call.args.append(Column(tuple(path)))
            names.append(path[0])
        else:
            return None
    return open_calls[0].args[0], list(dict.fromkeys(names))


def _metadata(schema: pa.Schema) -> Iterator[tuple[str, str]]:
    """The metadata in order, from the schema's flatbuffer: `Schema.metadata` drops repeats."""
    message: bytes = schema.serialize().to_pybytes()[8:]

    def number(code: str, at: int) -> int:
        return int(struct.unpack_from(code, message, at)[0])

    def follow(at: int) -> int:
        return at + number("<I", at)

    def member(table: int, index: int) -> int:
        offsets = table - number("<i", table)
        return follow(table + number("<H", offsets + 4 + 2 * index))

    def text(at: int) -> str:
        return message[at + 4 : at + 4 + number("<I", at)].decode()

    # Member 2 of a Message is its header, and member 2 of that, a Schema, is the metadata.
    pairs = member(member(follow(0), 2), 2)
    for index in range(number("<I", pairs)):
        pair = follow(pairs + 4 + 4 * index)
        yield text(member(pair, 0)), text(member(pair, 1))
