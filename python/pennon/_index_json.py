"""Segments to and from the JSON in which the extension module takes and gives them."""

from datetime import datetime, timedelta, timezone
from typing import Any

from pennon.indices import Index, IndexFile

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def time_of(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else _EPOCH + timedelta(milliseconds=milliseconds)


def segment_of(segment: dict[str, Any]) -> Index:
    return Index(
        segment["uuid"],
        segment["name"],
        segment["field_ids"],
        segment["table_version"],
        set(segment["fragment_ids"]),
        segment["format_version"],
        time_of(segment["created_at"]),
        segment["base_id"],
        [IndexFile(*file) for file in segment["files"]],
        (segment["type_url"], bytes(segment["details"])),
        segment["covering_field_ids"],
    )


def segment_as_json(segment: Index) -> dict[str, Any]:
    type_url, details = segment.index_details or ("", b"")
    made = segment.created_at
    return {
        "uuid": str(segment.uuid),
        "name": segment.name,
        "field_ids": segment.fields,
        "covering_field_ids": segment.covering_fields,
        "table_version": segment.dataset_version,
        "fragment_ids": list(segment.fragment_ids),
        "type_url": type_url,
        "details": list(details),
        "format_version": segment.index_version,
        "created_at": made and round(made.timestamp() * 1000),
        "base_id": segment.base_id,
        "files": [(file.path, file.size_bytes) for file in segment.files or ()],
    }
