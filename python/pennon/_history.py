"""The half of `LanceDataset` that knows of other versions: tags, restoring, cleanup, checks."""

import builtins
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from pennon import _pennon
from pennon._arguments import Extras, at_least, unsupported
from pennon._reading import Reading
from pennon.errors import NotFoundError, UnsupportedError

Reference = int | str | tuple[str | None, int | None]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

_CLEANUP = Extras(hints="delete_concurrency", unbuilt="delete_rate_limit keep_one policy")


def reference(version: Reference | None, asof: datetime | str | None = None) -> Any:
    """A version as the extension module takes it."""
    if isinstance(version, tuple):
        branch, version = version
        if branch not in (None, "main"):
            raise UnsupportedError(f"Pennon does not support branches, such as {branch!r}")
    if asof is None:
        at_least(0, version=None if isinstance(version, str) else version)
        return version
    if version is not None:
        raise ValueError("give either version or asof, not both")
    if isinstance(asof, str):
        asof = datetime.fromisoformat(asof.replace("Z", "+00:00"))
    return ((datetime.astimezone(asof, timezone.utc) - _EPOCH) // timedelta(microseconds=1),)


def _time(micros: int | None) -> Any:
    return None if micros is None else _EPOCH + timedelta(microseconds=micros)


@dataclass(frozen=True)
class CleanupStats:
    """What `cleanup_old_versions` removed."""

    bytes_removed: int
    old_versions: int
    data_files_removed: int
    transaction_files_removed: int
    index_files_removed: int
    deletion_files_removed: int
    failed_deletes: int = 0  # Always: a file that cannot be removed raises an error.


class Tags:
    """Names for versions. Cleanup leaves a tagged version alone."""

    def __init__(self, table: _pennon.Table) -> None:
        self._table, self._past = table, _pennon.History(table)

    def list(self) -> dict[str, dict[str, Any]]:
        """Each tag's `version` and other details, by name."""
        return {
            name: {
                "branch": branch,
                "version": version,
                "created_at": _time(created),
                "updated_at": _time(updated),
                "manifest_size": size,
                "metadata": metadata,
            }
            for name, branch, version, created, updated, size, metadata in self._past.tags()
        }

    def list_ordered(self, order: str | None = None) -> builtins.list[tuple[str, dict[str, Any]]]:
        """Pairs of a name and details, by version: "desc", the default, or "asc"."""
        if order not in (None, "asc", "desc"):
            raise ValueError(f"order must be 'asc' or 'desc', not {order!r}")
        tags = self.list().items()
        return sorted(tags, key=lambda tag: tag[1]["version"], reverse=order != "asc")

    def get(self, tag: str) -> dict[str, Any]:
        if tag not in (tags := self.list()):
            raise NotFoundError(f"{self._table.uri} has no tag {tag!r}")
        return tags[tag]

    def get_version(self, tag: str) -> int:
        return int(self.get(tag)["version"])

    replace_metadata = unsupported("changing a tag's metadata")

    def create(self, tag: str, reference: Reference | None = None) -> None:
        """Tags the version with this number or tag; by default, the dataset's own."""
        self._past.create_tag(tag, self._number(reference))

    def update(self, tag: str, reference: Reference | None = None) -> None:
        """Moves a tag to another version."""
        self._past.update_tag(tag, self._number(reference))

    def delete(self, tag: str) -> None:
        self._past.delete_tag(tag)

    def _number(self, version: Reference | None) -> int:
        return (
            self._table if version is None else self._table.checkout(reference(version))
        ).version


class History(Reading):
    @property
    def version(self) -> int:
        return self._table.version

    @property
    def latest_version(self) -> int:
        """The newest version in storage now."""
        return _pennon.History(self._table).latest_version()

    def checkout_version(self, version: Reference) -> Any:
        """Another dataset, at the version with this number or tag."""
        other = self.__copy__()
        other._table = self._table.checkout(reference(version))
        return other

    def checkout_latest(self) -> None:
        """Moves this dataset to the newest version."""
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
                "timestamp": _time(micros).astimezone().replace(tzinfo=None),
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

    def restore(self) -> None:
        """Makes the contents of this version the latest, as a new version."""
        self._move(lambda table: _pennon.History(table).restore())

    def cleanup_old_versions(
        self,
        older_than: timedelta | None = None,
        retain_versions: int | None = None,
        *,
        delete_unverified: bool = False,
        error_if_tagged_old_versions: bool = True,
        versions: Iterable[int] | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> CleanupStats:
        """Removes old versions, and the files that only they needed. Writers may go on meanwhile.

        A version goes if it meets every condition given, or, with none, if it is over two weeks
        old. The latest stays, and so does any that a tag or a branch needs.

        Args:
            older_than: Only versions of this age or more.
            retain_versions: Keep this many of the newest.
            versions: Only these.
            delete_unverified: Also remove files of no version that are under seven days old.
                Safe only while nothing is writing.
            error_if_tagged_old_versions: Fail, and remove nothing, if only a tag saves a version.
            dry_run: Only count.
        """
        _CLEANUP.check("cleanup_old_versions", options)
        at_least(1, retain_versions=retain_versions)
        plan = {
            "older_than": older_than,
            "retain_versions": retain_versions,
            "versions": None if versions is None else list(versions),
            "delete_unverified": delete_unverified,
            "error_if_tagged": error_if_tagged_old_versions,
            "dry_run": dry_run,
        }
        return CleanupStats(*_pennon.History(self._table).cleanup(plan))

    def validate(self) -> None:
        """Reads every version whole, and checks every checksum.

        Raises:
            CorruptionError: Lists all the damage, and names the newest intact version.
        """
        _pennon.History(self._table).validate()
