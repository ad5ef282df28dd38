"""The half of `LanceDataset` that knows of other versions: tags, branches, clones, checks."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pennon import _pennon
from pennon._arguments import Uri, at_least
from pennon._cleanup import Cleaning
from pennon._refs import Branches, Reference, Tags, at, utc_time
from pennon._refs import reference as reference
from pennon.errors import NotFoundError


@dataclass(frozen=True)
class DatasetBasePath:
    """A place other than a table's own folder where some of its files lie."""

    path: str
    name: str | None = None
    is_dataset_root: bool = False
    id: int = 0


class History(Cleaning):
    @property
    def version(self) -> int:
        return self._table.version

    @property
    def latest_version(self) -> int:
        """The newest version in storage now."""
        return _pennon.History(self._table).latest_version()

    def checkout_version(self, version: Reference) -> Any:
        """Another dataset, at a version of this branch, a tag, or `(branch, version)`.

        In the last, `None` means the main branch, or the latest version.
        """
        other = self.__copy__()
        other._table = self._table.checkout(reference(version))
        return other

    def checkout_latest(self) -> None:
        """Moves this dataset to the newest version of its branch."""
        self._move(lambda table: table.checkout(None))

    def versions(
        self, *, offset: int = 0, limit: int | None = None, descending: bool = False
    ) -> list[dict[str, Any]]:
        """Each version's `version`, `timestamp` (local time), `metadata` and `manifest_size`."""
        at_least(0, offset=offset, limit=limit)
        numbers = _pennon.History(self._table).version_numbers()
        return self._describe(sorted(numbers, reverse=descending)[offset:][:limit])

    def get_version(self) -> dict[str, Any]:
        """This version's entry in `versions`."""
        for found in self._describe([self.version]):
            return found
        raise NotFoundError(f"version {self.version} of {self._table.uri} has been removed")

    def _describe(self, numbers: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "version": version,
                "timestamp": utc_time(micros).astimezone().replace(tzinfo=None),
                "metadata": metadata,
                "manifest_size": size,
            }
            for version, micros, metadata, size in _pennon.History(self._table).versions(numbers)
        ]

    def version_refs(self) -> list[dict[str, int]]:
        """Like `versions`, with only the numbers, which costs no more than a listing."""
        return [{"version": number} for number in _pennon.History(self._table).version_numbers()]

    def count_versions(self) -> int:
        return len(self.version_refs())

    @property
    def tags(self) -> Tags:
        return Tags(self._table)

    @property
    def branches(self) -> Branches:
        return Branches(self._table)

    def create_branch(
        self,
        branch: str,
        reference: Reference | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> Any:
        """Begins a branch at `reference`, by default this version, and returns it.

        `storage_options` take the place of this dataset's, in making it and in the result.
        """
        parent = self if storage_options is None else self._reopened(storage_options)
        made = parent.__copy__()
        made._table = _pennon.History(at(parent._table, reference)).create_branch(branch)
        return made

    def shallow_clone(
        self,
        target_path: Uri,
        reference: Reference | None = None,
        storage_options: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Makes a table that begins as the version `reference`, and reads its files in place.

        That version gets a tag, so that cleanup leaves it, until the clone is dropped.
        `storage_options` are the clone's, and `kwargs` are arguments of `pennon.dataset` for it.
        """
        source = at(self._table, reference)
        before = Tags(source).list()
        clone = self._clone(source, target_path, storage_options, kwargs, deep=False)
        if Tags(source).list().keys() <= before.keys():
            warnings.warn(
                f"version {source.version} of {source.uri} could not be tagged, so a cleanup "
                "there may break the clone; ask its owner for a tag, or make a deep clone",
                stacklevel=2,
            )
        return clone

    def deep_clone(
        self,
        target_path: Uri,
        reference: Reference | None = None,
        storage_options: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Like `shallow_clone`, with a copy of every file but external blobs, and no tag."""
        source = at(self._table, reference)
        return self._clone(source, target_path, storage_options, kwargs, deep=True)

    def _clone(
        self,
        source: _pennon.Table,
        uri: Uri,
        storage_options: Mapping[str, str] | None,
        options: dict[str, Any],
        *,
        deep: bool,
    ) -> Any:
        if options:
            self._reopened(self._storage_options, **options)  # Bad ones must leave no clone.
        storage = None if storage_options is None else dict(storage_options)
        clone = self.__copy__()
        clone._table = _pennon.History(source).clone_to(os.fspath(uri), storage, deep)
        clone._storage_options = self._storage_options if storage is None else storage
        return clone._reopened(clone._storage_options, **options) if options else clone

    def _reopened(self, storage_options: Mapping[str, str], **options: Any) -> Any:
        inherited = {
            "default_scan_options": self._scan_defaults,
            "external_blob_prefixes": getattr(self, "_external_prefixes", None),
            "storage_options": storage_options,
        }
        return type(self)(self._table.uri, self.version, **inherited | options)

    def base_paths(self) -> dict[int, DatasetBasePath]:
        """The other places in which this version may have files, by id."""
        return {row[3]: DatasetBasePath(*row) for row in _pennon.History(self._table).base_paths()}

    @staticmethod
    def drop(
        base_uri: Uri,
        storage_options: Mapping[str, str] | None = None,
        ignore_not_found: bool | None = None,
    ) -> None:
        """Deletes a table, with its branches and all else in its folder.

        Raises:
            InvalidInputError: It is not a table, holds another, is a branch, or has a shallow
                clone that needs its files. Nothing was deleted.
            NotFoundError: Nothing is there, unless `ignore_not_found`.
        """
        try:
            _pennon.History.drop_table(os.fspath(base_uri), dict(storage_options or {}))
        except NotFoundError:
            if not ignore_not_found:
                raise

    def restore(self) -> None:
        """Makes the contents of this version the latest, as a new version."""
        self._move(lambda table: _pennon.History(table).restore())

    def validate(self) -> None:
        """Reads every version of this branch whole, and checks every checksum.

        Raises:
            CorruptionError: Lists all the damage, and names the newest intact version.
        """
        _pennon.History(self._table).validate()
