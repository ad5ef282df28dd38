"""Arguments that many calls share, and pylance's arguments and calls that Pennon lacks."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from pennon.errors import UnsupportedError

if TYPE_CHECKING:
    from pennon._reading import Reading

Uri = str | os.PathLike[str]

# These tune pylance's speed or memory and never change a result, so any value is accepted.
HINTS = frozenset(
    {
        "batch_readahead",
        "binary_copy_read_batch_bytes",
        "block_size",
        "compaction_mode",
        "data_cache_bytes",
        "defer_index_remap",
        "delete_concurrency",
        "fragment_readahead",
        "ignored_scalar_indices",
        "index_cache_size",
        "index_cache_size_bytes",
        "io_buffer_size",
        "io_parallelism",
        "late_materialization",
        "max_page_bytes",
        "max_rows_per_group",
        "memory_pool",
        "metadata_cache_size",
        "metadata_cache_size_bytes",
        "num_threads",
        "prefilter",
        "read_params",
        "scan_in_order",
        "session",
        "use_scalar_index",
        "use_threads",
    }
)

# These are accepted only as `None` or with the value here, which asks for nothing.
NOT_HONOURED: dict[str, object] = {
    "auto_cleanup_options": None,
    "base_store_params": None,
    "checkpoint_file": None,
    "commit_lock": None,
    "commit_message": None,
    "commit_timeout": None,
    "data_storage_version": None,
    "delete_rate_limit": None,
    "detached": False,
    "disable_scoring_autoprojection": False,
    "enable_v2_manifest_paths": True,
    "fast_search": False,
    "format_version": None,
    "fragment_ids": None,
    "full_text_query": None,
    "include_deleted_rows": False,
    "index_segments": None,
    "index_uuid": None,
    "initial_bases": None,
    "keep_one": None,
    "max_data_files_per_fragment": None,
    "max_retries": 20,
    "max_source_bytes": None,
    "max_source_fragments": None,
    "max_source_rows": None,
    "min_bytes_per_file": None,
    "namespace_client_managed_versioning": False,
    "nearest": None,
    "order_by": None,
    "policy": None,
    "progress": None,
    "progress_callback": None,
    "return_transaction": False,
    "row_addr_allowlist": None,
    "row_addr_blocklist": None,
    "scan_stats_callback": None,
    "scope": None,
    "source_budget_mode": None,
    "target_all_bases": False,
    "target_bases": None,
    "train": True,
    "transaction_properties": None,
    "use_legacy_format": False,
}

_SEARCHES = {"nearest": "vector search", "full_text_query": "full-text search"}


def refuse_others(call: str, options: Mapping[str, object]) -> None:
    """Fails unless leaving every one of `options` aside gives what the caller asked for."""
    for name, value in options.items():
        if name in HINTS:
            continue
        if name not in NOT_HONOURED:
            raise TypeError(f"{call}() got an unexpected keyword argument {name!r}")
        if value is not None and value != NOT_HONOURED[name]:
            feature = f"{_SEARCHES[name]} ({name}=)" if name in _SEARCHES else f"{name}="
            raise UnsupportedError(_lacking(f"{feature} in {call}()"))


def unsupported(feature: str) -> Callable[..., NoReturn]:
    """A method that only says that `feature` is missing."""

    def method(*arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError(_lacking(feature))

    method.__doc__ = _lacking(feature)
    return method


def _lacking(feature: str) -> str:
    return f"Pennon does not support {feature}; pylance can work on the same table"


def at_least(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < least:
            raise ValueError(f"{name} must be at least {least}, not {number}")


def locate(
    uri: Uri | Reading | None,
    storage_options: Mapping[str, str] | None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    mode: str = "read",
) -> tuple[str, dict[str, str]]:
    """Where a table is, and the options that reach it. `mode` is "read" or a mode of writing."""
    options = dict(storage_options or {})
    if uri is not None and namespace_client is None and table_id is None:
        if isinstance(uri, str | os.PathLike):
            return os.fspath(uri), options
        if not hasattr(uri, "_table"):
            raise TypeError(f"uri must be a str, a path or a dataset, not {type(uri).__name__}")
        return uri._table.uri, uri._storage_options | options
    if uri is not None or namespace_client is None or table_id is None:
        raise ValueError("give either uri, or both namespace_client and table_id")
    from pennon.namespace import _locate

    return _locate(namespace_client, table_id, mode, options)
