"""Ways to name a version: `ds.tags`, `ds.branches`, and the references that calls take."""

import builtins
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from pennon import _pennon
from pennon._arguments import at_least
from pennon.errors import NotFoundError

Reference = int | str | tuple[str | None, int | None]
Details = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def reference(version: Reference | None, asof: datetime | str | None = None) -> Any:
    """A version as the extension module takes it."""
    if asof is None:
        match version:
            case None | str() | (None | str(), None):
                pass
            case (None | str(), number) | number if hasattr(number, "__index__"):
                at_least(0, version=number)
            case _:
                raise TypeError(f"a version is a number, a tag or (branch, number): {version!r}")
        return version
    if version is not None:
        raise ValueError("give either version or asof, not both")
    if isinstance(asof, str):
        asof = datetime.fromisoformat(asof.replace("Z", "+00:00"))
    return ((datetime.astimezone(asof, timezone.utc) - _EPOCH) // timedelta(microseconds=1),)


def at(table: _pennon.Table, version: Reference | None) -> _pennon.Table:
    """The version that a caller named, by default the dataset's own."""
    return table if version is None else table.checkout(reference(version))


def utc_time(micros: int | None) -> Any:
    return None if micros is None else _EPOCH + timedelta(microseconds=micros)


def _ordered(refs: dict[str, Details], key: str, order: str | None) -> list[tuple[str, Details]]:
    if order not in (None, "asc", "desc"):
        raise ValueError(f"order must be 'asc' or 'desc', not {order!r}")
    return sorted(refs.items(), key=lambda ref: ref[1][key], reverse=order != "asc")


class Tags:
    """Names for versions of any of a table's branches. Cleanup leaves a tagged version alone."""

    def __init__(self, table: _pennon.Table) -> None:
        self._table, self._past = table, _pennon.History(table)

    def list(self) -> dict[str, Details]:
        """Each tag's `version`, `branch` and other details, by name."""
        return {
            name: {
                "branch": branch,
                "version": version,
                "created_at": utc_time(created),
                "updated_at": utc_time(updated),
                "manifest_size": size,
                "metadata": metadata,
            }
            for name, branch, version, created, updated, size, metadata in self._past.tags()
        }

    def list_ordered(self, order: str | None = None) -> builtins.list[tuple[str, Details]]:
        """Pairs of a name and details, by version: "desc", the default, or "asc"."""
        return _ordered(self.list(), "version", order)

    def get(self, tag: str) -> Details:
        if tag not in (tags := self.list()):
            raise NotFoundError(f"{self._table.uri} has no tag {tag!r}")
        return tags[tag]

    def get_version(self, tag: str) -> int:
        return int(self.get(tag)["version"])

    def create(self, tag: str, reference: Reference | None = None) -> None:
        """Tags a version, another tag or `(branch, version)`; by default, the dataset's own."""
        table = at(self._table, reference)
        _pennon.History(table).create_tag(tag, table.version)

    def update(self, tag: str, reference: Reference | None = None) -> None:
        """Moves a tag to another version."""
        table = at(self._table, reference)
        _pennon.History(table).update_tag(tag, table.version)

    def replace_metadata(self, tag: str, metadata: Mapping[str, str]) -> None:
        self._past.set_tag_metadata(tag, dict(metadata))

    def delete(self, tag: str) -> None:
        self._past.delete_tag(tag)


class Branches:
    """A table's branches, other than the main one. `create_branch` makes one."""

    def __init__(self, table: _pennon.Table) -> None:
        self._past = _pennon.History(table)

    def list(self) -> dict[str, Details]:
        """Each branch's `parent_branch`, `parent_version` and other details, by name."""
        return {
            name: {
                "parent_branch": parent,
                "branch_identifier": identifier,
                "parent_version": version,
                "create_at": created,
                "manifest_size": size,
                "metadata": metadata,
            }
            for name, parent, identifier, version, created, size, metadata in self._past.branches()
        }

    def list_ordered(self, order: str | None = None) -> builtins.list[tuple[str, Details]]:
        """Pairs of a name and details, by `parent_version`: "desc", the default, or "asc"."""
        return _ordered(self.list(), "parent_version", order)

    def replace_metadata(self, branch: str, metadata: Mapping[str, str]) -> None:
        self._past.set_branch_metadata(branch, dict(metadata))

    def delete(self, branch: str) -> None:
        """Deletes a branch and its files. It fails while a tag or another branch needs them."""
        self._past.delete_branch(branch)
