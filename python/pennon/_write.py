"""The options that every call that writes rows accepts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from pennon import _pennon, _progress
from pennon._arguments import Extras, at_least
from pennon._auto_cleanup import AutoCleanupConfig, auto_cleanup_settings
from pennon._progress import Result
from pennon._session import native_session
from pennon.progress import FragmentWriteProgress

_MESSAGE = "__lance_commit_message"

# Those of `write_dataset`, which `insert` and `write_fragments` share.
_EXTRAS = Extras(
    hints="max_rows_per_group data_cache_bytes max_page_bytes",
    unbuilt="base_store_params commit_lock initial_bases storage_options_provider target_bases",
    target_all_bases=False,
    use_legacy_format=False,
)


@dataclass
class Settings:
    max_rows_per_file: int | None = None
    max_bytes_per_file: int | None = None
    data_storage_version: str | None = None
    enable_stable_row_ids: bool = False
    favour_size: bool = False
    external_blob_mode: str = "reference"
    allow_external_blob_outside_bases: bool = False
    blob_pack_file_size_threshold: int | None = None
    session: object = None
    enable_v2_manifest_paths: bool = True
    commit_message: str | None = None
    transaction_properties: Mapping[str, str] | None = None
    auto_cleanup_options: AutoCleanupConfig | None = None
    progress: FragmentWriteProgress | None = None

    @classmethod
    def of(cls, call: str, options: dict[str, Any], extras: Extras = _EXTRAS) -> "Settings":
        """The settings among a call's keyword arguments, which it uses up."""
        given = {field.name: options.pop(field.name, None) for field in fields(cls)}
        extras.check(call, options)
        settings = cls(**{name: value for name, value in given.items() if value is not None})
        at_least(0, max_rows_per_file=settings.max_rows_per_file)
        at_least(0, max_bytes_per_file=settings.max_bytes_per_file)
        at_least(1, blob_pack_file_size_threshold=settings.blob_pack_file_size_threshold)
        return settings

    @property
    def properties(self) -> dict[str, str]:
        message = {} if self.commit_message is None else {_MESSAGE: self.commit_message}
        return {**(self.transaction_properties or {}), **message}

    @property
    def config(self) -> dict[str, str]:
        return (
            {}
            if self.auto_cleanup_options is None
            else auto_cleanup_settings(self.auto_cleanup_options)
        )

    def run(self, write: Callable[..., Result], *arguments: Any) -> Result:
        return _progress.of_fragments(self.progress, lambda: write(*arguments))

    def native(self, mode: str, storage_options: dict[str, str]) -> _pennon.WriteOptions:
        return _pennon.WriteOptions(mode, self, storage_options, native_session(self.session))
