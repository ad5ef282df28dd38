"""Fitting what users give for a blob column to the `schema=` of a write."""

import math
from typing import Any

import pyarrow as pa

from pennon._blobs import is_descriptor
from pennon.blob import BlobType, _is_blob_type, blob_array

_MARKERS = (b"lance-encoding:blob", b"lance-encoding:packed")


def for_values(schema: pa.Schema) -> pa.Schema:
    """`schema` with blobs in place of descriptors, so that a dataset's own schema will do."""
    if not any(map(is_descriptor, schema)):
        return schema
    fields = [_of_values(field) if is_descriptor(field) else field for field in schema]
    return pa.schema(fields, schema.metadata)


def _of_values(field: pa.Field) -> pa.Field:
    if "kind" not in field.type.names:  # The first version, which has no extension type.
        return field.with_type(BlobType().storage_type)
    settings = {key: value for key, value in field.metadata.items() if key not in _MARKERS}
    return pa.field(field.name, BlobType(), field.nullable, settings)


def takes_values(field: pa.Field) -> bool:
    return _is_blob_type(field.type) or is_descriptor(field)


def has_blobs(schema: pa.Schema | None) -> bool:
    return schema is not None and any(map(takes_values, schema))


def columns(given: dict[str, Any], schema: pa.Schema | None) -> dict[str, Any]:
    """`given`, with the columns that `schema` has as blobs built as such."""
    for field in filter(takes_values, schema or ()):
        values = given.get(field.name)
        if isinstance(values, pa.ChunkedArray):
            values = values.combine_chunks()
        if isinstance(values, pa.Array):
            given[field.name] = converted(values, field)
        elif values is not None:
            # pandas marks a missing value with NaN.
            blobs = blob_array(
                None if isinstance(value, float) and math.isnan(value) else value
                for value in values
            )
            given[field.name] = converted(blobs, field)
    return given


def converted(column: pa.Array, field: pa.Field) -> pa.Array:
    """Binary or blobs in the type of `field`, if that is a blob's; else `column` unchanged."""
    if not takes_values(field):
        return column
    given = getattr(column, "storage", column)
    if not pa.types.is_struct(given.type):
        given = pa.StructArray.from_arrays([given], ["data"], mask=given.is_null())
    elif not {"data", "uri"} & set(given.type.names):
        raise pa.ArrowTypeError("descriptors are not blobs")
    storage = given.cast(getattr(field.type, "storage_type", field.type))
    return field.type.wrap_array(storage) if _is_blob_type(field.type) else storage
