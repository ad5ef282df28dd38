"""Opening a table. As in pylance, `pennon.dataset` is both this module and its function."""

from __future__ import annotations

import pennon

TYPE_CHECKING = False  # As in the package itself, which imports this module at once.
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from datetime import datetime
    from os import PathLike
    from typing import Any

# The classes that pylance has here, and not at its top.
_MODULE_OF = {
    "BatchUDF": "udf",
    "Branches": "_refs",
    "DatasetOptimizer": "_optimizer",
    "DeleteResult": "_changing",
    "ExecuteResult": "_merge",
    "FullTextQuery": "query",
    "LanceStats": "_statistics",
    "Tags": "_refs",
    "UpdateResult": "_changing",
}


def dataset(
    uri: str | PathLike[str] | None = None,
    version: int | str | None = None,
    asof: datetime | str | None = None,
    *,
    storage_options: Mapping[str, str] | None = None,
    default_scan_options: Mapping[str, Any] | None = None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    external_blob_prefixes: Iterable[str | PathLike[str]] | None = None,
    session: pennon.Session | None = None,
    **options: Any,
) -> pennon.LanceDataset:
    """Opens the table at `uri`, or the one that `namespace_client` knows as `table_id`.

    `version` is a number or a tag. `asof` picks the newest version committed by that time, which
    is local unless it has a zone. By default the latest version is opened.
    `default_scan_options` are arguments that every scan of the result starts from.
    `external_blob_prefixes` are the folders or URIs, besides the table's own, in which its
    external blobs may be read.
    `session` holds its caches, which are otherwise its own.
    """
    return pennon.LanceDataset(
        uri,
        version,
        asof=asof,
        storage_options=storage_options,
        default_scan_options=default_scan_options,
        namespace_client=namespace_client,
        table_id=table_id,
        external_blob_prefixes=external_blob_prefixes,
        session=session,
        **options,
    )


def __getattr__(name: str) -> Any:
    """Serves `from pennon.dataset import LanceDataset` and its like."""
    if name in _MODULE_OF:
        from importlib import import_module

        return getattr(import_module(f"pennon.{_MODULE_OF[name]}"), name)
    if name not in pennon.__all__:
        raise AttributeError(f"module 'pennon.dataset' has no attribute {name!r}")
    return getattr(pennon, name)
